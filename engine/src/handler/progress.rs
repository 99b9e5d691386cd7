//! Says that a long compilation is under way.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tracing::info;

use crate::sandbox::{Code, LoadError};

/// A smaller file takes a second or two at most.
const LARGE_BYTES: usize = 2 << 20;
const REPORT_EVERY: Duration = Duration::from_secs(5);

pub fn report(
    digest: &str,
    wasm: &[u8],
    compile: impl FnOnce() -> Result<Code, LoadError>,
) -> Result<Code, LoadError> {
    if wasm.len() < LARGE_BYTES {
        return compile();
    }
    let handler = format!("{digest:.12}");
    let handler = handler.as_str();
    let megabytes = wasm.len() / 1_000_000;
    info!(target: "compile", handler, megabytes, "compiling the handler, which is done once for each build");
    let start = Instant::now();
    let (under_way, ended) = mpsc::channel::<()>();
    let code = std::thread::scope(|scope| {
        // Without a thread for it, there is only less to read.
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                info!(target: "compile", handler, seconds = start.elapsed().as_secs(), "still compiling");
            }
        });
        let _under_way = under_way;
        compile()
    })?;
    info!(target: "compile", handler, seconds = start.elapsed().as_secs(), "the handler is compiled");
    Ok(code)
}
