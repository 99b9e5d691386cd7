//! A thousand subscriptions on one node: idle, and then each with 2 messages a second that have an output.
//!
//! They all read one topic, and all write another.

use std::time::{Duration, Instant};

use wasmill_tests::{Job, Node, wait_until};

const SUBSCRIPTIONS: u32 = 1000;
const PER_SECOND: u32 = 2;
const WATCH: Duration = Duration::from_secs(30);

pub fn run() {
    let mut job = Job::new(1);
    job.set_top("workload.max_subscriptions_per_consumer", SUBSCRIPTIONS);
    for index in 1..SUBSCRIPTIONS {
        job.copy_subscription(&format!("s{index}"));
    }
    let start = Instant::now();
    let node = job.start();
    wait_until("all to run", || {
        node.metrics().sum("partitions") == f64::from(SUBSCRIPTIONS)
    });
    println!(
        "All had their partition after {:.0} s.\n",
        start.elapsed().as_secs_f64()
    );
    println!(
        "| {SUBSCRIPTIONS} subscriptions | peak memory, MiB | cores | threads |\n|---|---|---|---|"
    );
    watch("idle", &node, || ());

    // The first output of each makes its producer.
    let send = || job.send(0, ["x".repeat(100)]);
    let await_all = || node.await_messages(job.sent() * u64::from(SUBSCRIPTIONS));
    send();
    await_all();
    watch("with traffic", &node, send);
    await_all();
    node.stop().expect_code(0);
    let outputs = job.kafka.end(&job.output, 0) as u64;
    assert_eq!(outputs, job.sent() * u64::from(SUBSCRIPTIONS));
}

fn watch(name: &str, node: &Node, step: impl Fn()) {
    let (start, before) = (Instant::now(), node.cpu_seconds());
    let mut due = start;
    while start.elapsed() < WATCH {
        step();
        due += Duration::from_secs(1) / PER_SECOND;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
    let cores = (node.cpu_seconds() - before) / start.elapsed().as_secs_f64();
    let (memory, threads) = (node.status("VmHWM") / 1024, node.status("Threads"));
    println!("| {name} | {memory} | {cores:.2} | {threads} |");
}
