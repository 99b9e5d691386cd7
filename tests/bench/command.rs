//! What a fresh instance for each message costs.

use std::time::Instant;

use wasmill_tests::{Job, Record, handler};

use crate::race::describe;
use crate::{PARTITIONS, rounds};

const COUNT: u64 = 100_000;

pub fn run() {
    let (rates, cpu) = (0..rounds()).map(|_| measure()).unzip();
    println!("| plain command, 100 B | msg/s | CPU, µs a message |\n|---|---|---|");
    println!(
        "| wasmill, Rust | {} | {} |",
        describe(rates, 0),
        describe(cpu, 0)
    );
}

/// Messages a second, and microseconds of CPU for each, from a tenth of the input to nine tenths.
fn measure() -> (f64, f64) {
    let mut job = Job::new(PARTITIONS);
    job.set(
        "handler",
        handler("command", "wasm32-wasip2").to_str().unwrap(),
    );
    job.kafka.send(
        &job.input,
        (0..COUNT).map(|id| Record::new(id as i32 % PARTITIONS, id, [b'x'; 100])),
    );
    let node = job.start();
    let at = |count| {
        (
            node.await_messages(count).sum("messages_total"),
            Instant::now(),
            node.cpu_seconds(),
        )
    };
    let (from, to) = (at(COUNT / 10), at(COUNT * 9 / 10));
    node.await_messages(COUNT);
    node.stop();
    assert!(
        job.output_texts() == vec!["X".repeat(100); COUNT as usize],
        "the outputs are wrong"
    );
    let messages = to.0 - from.0;
    (
        messages / (to.1 - from.1).as_secs_f64(),
        (to.2 - from.2) * 1e6 / messages,
    )
}
