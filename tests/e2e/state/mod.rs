//! Stores, timers and tables against real Kafka. The simulator has the rules, and `tests/faults` the faults in numbers.

mod builtins;
mod recovery;
mod refusals;
mod stores;
mod tables;

use wasmill_tests::{Job, Record, wait_for};

/// The probe adds `offset + 1` to its key's total. Offset 0 sets a timer by the wall clock, and 50 one by the messages' time, and so on in turn.
fn tallying(partitions: i32) -> Job {
    let mut job = Job::new(partitions);
    job.set("settings.tally", true)
        .set_toml("stores.totals", "{}");
    job
}

fn send(job: &Job, partition: i32, messages: &[(&str, &str)]) {
    let records = messages
        .iter()
        .map(|&(key, value)| Record::new(partition, key, value));
    job.kafka.send(&job.input, records);
}

fn await_outputs(job: &Job, count: usize) -> Vec<Record> {
    wait_for("the outputs", || {
        Some(job.outputs()).filter(|all| all.len() >= count)
    })
}

/// Each as `key value total`.
fn await_totals(job: &Job, count: usize) -> Vec<String> {
    let show = |output: &Record| {
        format!(
            "{} {} {}",
            output.key_text(),
            output.text(),
            output.header("total")
        )
    };
    await_outputs(job, count).iter().map(show).collect()
}

/// Key `a` has the total 2 afterwards, and no timer is left.
fn begin(job: &Job) {
    send(job, 0, &[("a", "first")]);
    assert_eq!(await_totals(job, 2), ["a first 1", "a timer 0 2"]);
}
