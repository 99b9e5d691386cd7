//! Promise: a broken deploy costs nothing, on any node, also one that joins later.

mod canary;
mod deploy;
mod history;
mod oci;
mod secrets;

use std::iter::repeat_n;

use serde_json::Value;
use wasmill_tests::{Exit, Job, Node, probe, wait_for, wait_until};

/// A version passes after 5 messages, and a fault that is blamed on a message dead-letters it.
fn job(partitions: i32) -> Job {
    let mut job = Job::new(partitions);
    job.set("probation", 5)
        .set("retry.attempts", 1)
        .set("settings.tag", "t")
        .set_top("workload.consumers_per_subscription", 3)
        .property("heartbeat.interval.ms", "100");
    job
}

fn good(version: u32) -> Vec<u8> {
    probe(version, "none")
}

/// A node whose `state_dir` is its own, and empty the first time.
fn node(job: &mut Job, id: &str) -> Node {
    job.set_top("node.state_dir", format!("state-{id}"))
        .node(id)
}

fn deploy(job: &Job, wasm: &[u8], label: &str) -> Exit {
    job.replace("upload.wasm", wasm);
    let file = job.path("upload.wasm");
    job.command(&["deploy", "code", file.to_str().unwrap(), "--label", label])
}

/// Sends messages to the first partition, and returns the `version` header of the last one's output.
fn handle(job: &Job, count: usize) -> String {
    job.send(0, repeat_n("echo", count));
    wait_until("their outputs", || job.outputs().len() as u64 >= job.sent());
    job.outputs().last().unwrap().header("version").into()
}

/// Waits until the versions have these states, the newest first.
#[track_caller]
fn await_states(job: &Job, states: &[&str]) -> Value {
    wait_for(&format!("the states {states:?}"), || {
        let all: Value =
            serde_json::from_str(&job.command(&["versions", "s", "--json"]).stdout).ok()?;
        let found = all["versions"]
            .as_array()?
            .iter()
            .map(|each| &each["state"]);
        found.eq(states).then(|| all.clone())
    })
}

/// Has the wanted version pass its probation.
fn prove(job: &Job, states: &[&str]) -> Value {
    handle(job, 5);
    await_states(job, states)
}
