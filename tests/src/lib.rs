//! Drives the `wasmill` binary against real Kafka, from outside. It shares no code with the engine.
#![allow(clippy::unwrap_used)]

mod broker;
mod certificate;
mod endpoint;
mod job;
mod kafka;
mod node;
mod project;
mod registry;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

pub use broker::Broker;
pub use endpoint::{Endpoint, Reply, Seen};
pub use job::Job;
pub use kafka::{Kafka, Record};
pub use node::{Exit, Metrics, Node};
pub use project::{Project, checkout};
pub use registry::Registry;
pub use rustix::process::Signal;

const PATIENCE: Duration = Duration::from_secs(90);

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: start this with tests/run"))
}

/// A handler that `tests/run` has built for `target`.
pub fn handler(name: &str, target: &str) -> PathBuf {
    PathBuf::from(variable("CARGO_TARGET_DIR"))
        .join(target)
        .join("handler")
        .join(format!("{name}.wasm"))
}

/// The probe as another version. `flaw` is `none`, `crash`, `deny`, `slow`, or `fixed` for the `unmended` command.
pub fn probe(version: u32, flaw: &str) -> Vec<u8> {
    let mut wasm = std::fs::read(handler("probe", "wasm32-wasip2")).unwrap();
    for (old, new) in [
        ("<version:0000>", format!("<version:{version:04}>")),
        ("<flaw:none >", format!("<flaw:{flaw:5}>")),
    ] {
        let at = wasm
            .windows(old.len())
            .position(|window| window == old.as_bytes())
            .unwrap();
        wasm[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    wasm
}

/// What the engine calls a handler with this content.
pub fn hash(wasm: &[u8]) -> String {
    format!("{:.12x}", Sha256::digest(wasm))
}

/// Runs `work` while another thread repeats `step`, up to `limit` times.
pub fn meanwhile(limit: usize, step: impl Fn() + Sync, work: impl FnOnce()) {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..limit)
                .take_while(|_| !finished.load(Ordering::SeqCst))
                .for_each(|_| step())
        });
        let _finish = Finish(&finished);
        work();
    });
}

/// Polls until `check` has an answer.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = check() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(100)),
        );
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}
