//! Commands under full load, failover, and planning at scale.

use std::time::Instant;

use serde_json::json;
use wasmill_core::cluster::balancer::{self, Rules};
use wasmill_tests::{Job, Signal, wait_for};

pub fn run() {
    println!("| | measured |\n|---|---|");
    trace_under_load();
    failover();
    planning();
}

fn trace_under_load() {
    let mut job = Job::new(8);
    job.set("limits.timeout", "1h");
    (0..8).for_each(|partition| {
        job.send(
            partition,
            ["loop"]
                .into_iter()
                .chain(std::iter::repeat_n("waits", 100_000)),
        )
    });
    let node = job.node("a");
    node.await_metric("handler_count_total name=calls", |calls| calls == 8.0);
    let trace = |_| {
        let start = Instant::now();
        // A trace does not wait long for a worker that a hypervisor keeps from running. Asking again counts in the time.
        let frame = wait_for("a backtrace", || {
            let (_, command) = node.api(
                "POST",
                "/api/v1/commands?wait_ms=30000",
                &[],
                r#"{"action":{"kind":"trace","node":"a"}}"#,
            );
            let call = &command["results"][0]["data"]["subscriptions"][0]["lanes"][7]["messages"]
                [0]["call"];
            call["backtrace"].as_array().unwrap().first().cloned()
        });
        assert_eq!(frame, "probe::burn");
        start.elapsed().as_millis()
    };
    let mut times = Vec::from_iter((0..300).map(trace));
    times.sort_unstable();
    println!(
        "| a trace through Kafka, with every worker spinning | median {} ms, 99th percentile {} ms |",
        times[150], times[296]
    );
}

fn failover() {
    let mut job = Job::new(1);
    job.set_top("workload.consumers_per_subscription", 1)
        .set("commit_interval", "100ms");
    let first = job.node("a");
    first.await_metric("partitions", |count| count == 1.0);
    let second = job.node("b");
    second.await_ready();
    first.signal(Signal::KILL);
    let start = Instant::now();
    job.send(0, ["after"]);
    second.await_metric("workload_assignments", |count| count == 1.0);
    let assigned = start.elapsed().as_secs_f64();
    second.await_messages(1);
    let consuming = start.elapsed().as_secs_f64();
    println!(
        "| from killing the leader to its subscription elsewhere | assigned in {assigned:.1} s, consuming in {consuming:.1} s |"
    );
}

fn planning() {
    let nodes = [balancer::Node {
        workers: 4,
        quiet: false,
    }; 500];
    for (by_cost, name) in [(false, "count"), (true, "cost")] {
        let mut random = fastrand::Rng::with_seed(1);
        let new = |_| balancer::Subscription {
            wanted: 2,
            able: (0..450).collect(),
            cost: random.f64().powi(8),
            ..Default::default()
        };
        let mut plan = Vec::from_iter((0..10_000).map(new));
        let time = |plan: &mut [_]| {
            let start = Instant::now();
            balancer::balance(
                &nodes,
                plan,
                Rules {
                    max_per_node: 200,
                    by_cost,
                },
            );
            start.elapsed().as_millis()
        };
        let first = time(&mut plan);
        plan.iter_mut()
            .for_each(|subscription| subscription.able.extend(450..500));
        let grown = time(&mut plan);
        assert!(
            plan.iter()
                .all(|subscription| subscription.nodes.len() == 2)
        );
        let entries = plan.iter().enumerate().map(|(index, each)| {
            (
                format!("a-team.a-subscription-{index:08}"),
                json!(each.nodes),
            )
        });
        let ids =
            Vec::from_iter((0..500).map(|index| format!("wasmill-7d9f8c6b5d-{index:05}-0a1b2c")));
        let kilobytes =
            json!({ "nodes": ids, "subscriptions": serde_json::Map::from_iter(entries) })
                .to_string()
                .len()
                / 1000;
        println!(
            "| planning 10,000 subscriptions by {name} | {first} ms on 450 nodes, {grown} ms once 50 join; {kilobytes} kB before compression |"
        );
    }
}
