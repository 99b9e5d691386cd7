//! Obeys the same words as the commands in Zig and AssemblyScript, and `count`.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

static RUNS: AtomicU32 = AtomicU32::new(0);

fn main() -> std::io::Result<()> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    let text = String::from_utf8_lossy(&input);
    let output = match text.split_once(' ').unwrap_or((&text, "")) {
        #[cfg(target_env = "p2")]
        ("exit", code) => {
            eprint!("told to exit");
            // On this target `std::process::exit` reports only success or failure.
            wasip2::cli::exit::exit_with_code(code.parse().unwrap_or(1));
            Vec::new()
        }
        ("env", name) => std::env::var(name).unwrap_or_default().into(),
        // After a sleep of so many milliseconds, how many runs this memory has seen.
        ("count", millis) => {
            RUNS.fetch_add(1, Relaxed);
            std::thread::sleep(Duration::from_millis(millis.parse().unwrap_or(0)));
            RUNS.load(Relaxed).to_string().into()
        }
        ("drop", "") => Vec::new(),
        _ => input.to_ascii_uppercase(),
    };
    std::io::stdout().write_all(&output)?;
    std::io::stdout().flush()
}
