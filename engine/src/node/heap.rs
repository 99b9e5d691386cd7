//! Gives back the memory that librdkafka has freed, and the engine's own large blocks.
//!
//! They are from glibc, which keeps a heap for each thread and returns only the top of each. Without
//! this, every broker thread would hold on to the most that any backlog ever took on it.

use std::ffi::c_int;
use std::time::Duration;

const TRIM_EVERY: Duration = Duration::from_secs(10);

#[allow(unsafe_code)]
unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> c_int;
}

pub async fn keep_trimmed() {
    loop {
        tokio::time::sleep(TRIM_EVERY).await;
        let _ = tokio::task::spawn_blocking(|| malloc_trim(0)).await;
    }
}
