//! Nodes that come and go.

use std::iter::repeat_n;

use wasmill_tests::{Job, Signal, meanwhile, wait_until};

/// Adds and removes a second node while messages keep arriving.
fn churn(rounds: usize, properties: &[(&str, &str)]) {
    let mut job = Job::new(4);
    job.set("max_poll_interval", "30s")
        .set("commit_interval", "20ms");
    properties
        .iter()
        .for_each(|(name, value)| _ = job.property(name, value));
    let first = job.start();
    meanwhile(
        3000,
        || job.keep_busy(&first, 4),
        || {
            for _ in 0..rounds {
                first.await_metric("partitions", |count| count == 4.0);
                let second = job.start();
                second.await_messages(1);
                second.stop();
            }
        },
    );
    wait_until("all to be committed", || {
        (0..4)
            .map(|partition| job.committed(partition).unwrap())
            .sum::<i64>()
            == job.sent() as i64
    });
    let metrics = first.await_metric("in_flight", |count| count == 0.0);
    assert!(metrics.sum("rebalances_total") >= 2.0 * rounds as f64);
    let log = first.stop().log;
    assert!(!log.contains("partitions lost"), "{log}");
    job.assert_each_once_in_order();
}

#[test]
fn a_second_node_joins_and_leaves_20_times_with_cooperative_rebalancing() {
    churn(20, &[("heartbeat.interval.ms", "100")]);
}

#[test]
fn a_second_node_joins_and_leaves_with_eager_rebalancing() {
    churn(
        4,
        &[
            ("heartbeat.interval.ms", "100"),
            ("partition.assignment.strategy", "range"),
        ],
    );
}

#[test]
fn a_second_node_joins_and_leaves_with_the_kafka_4_protocol() {
    churn(3, &[("group.protocol", "consumer")]);
}

#[test]
fn a_call_that_outlasts_the_hand_over_is_cancelled_and_the_node_stays_a_member() {
    let mut job = Job::new(2);
    job.set("max_poll_interval", "6s")
        .set("adaptive_iterator.safety_margin", 50)
        .set("limits.timeout", "1h");
    (0..2).for_each(|partition| job.send(partition, ["first", "sleep 3600000"]));
    let first = job.start();
    first.await_metric("handler_count_total name=calls", |calls| calls == 4.0);
    let second = job.start();
    second.await_metric("handler_count_total name=calls", |calls| calls == 1.0);
    assert_eq!(
        (
            first.entries("work was cancelled").len(),
            first.entries("partitions lost").len()
        ),
        (1, 0)
    );
    assert_eq!(job.output_texts(), ["first", "first"]);
}

#[test]
fn a_node_frozen_past_its_session_commits_nothing_stale_and_joins_again() {
    let mut job = Job::new(1);
    job.set("max_poll_interval", "6s")
        .set("commit_interval", "1h")
        .send(0, ["one"]);
    let frozen = job.start();
    frozen.await_messages(1);
    frozen.signal(Signal::STOP);
    job.send(0, ["two", "three"]);
    job.run_to_end();
    frozen.signal(Signal::CONT);
    wait_until("a second assignment", || {
        frozen.entries("partitions assigned").len() == 2
    });
    assert_eq!(job.committed(0), Some(3));
    job.send(0, ["four"]);
    wait_until("the node to work again", || {
        job.output_texts().contains(&"four".into())
    });
}

#[test]
fn a_static_member_restarts_without_a_rebalance_and_a_twin_fences_it() {
    let mut job = Job::new(2);
    job.property("heartbeat.interval.ms", "100");
    let steady = job.property("group.instance.id", "steady").node("steady");
    steady.await_ready();
    let restarting = job
        .property("group.instance.id", "restarting")
        .node("restarting");
    restarting.await_metric("partitions", |count| count == 1.0);
    let assigned = steady.entries("partitions assigned").len();

    restarting.stop();
    let restarted = job.node("restarting");
    restarted.await_metric("partitions", |count| count == 1.0);
    assert_eq!(
        (
            steady.entries("partitions assigned").len(),
            steady.entries("partitions revoked").len()
        ),
        (assigned, 1)
    );

    let _twin = job.set_top("workload.active", false).node("twin");
    assert!(
        restarted
            .wait()
            .expect_code(1)
            .log
            .contains("the same `group.instance.id`")
    );
}

#[test]
fn until_end_waits_for_partitions_that_another_node_has() {
    let mut job = Job::new(1);
    job.property("heartbeat.interval.ms", "100")
        .set("commit_interval", "100ms")
        .send(0, repeat_n("sleep 50", 100));
    let owner = job.start();
    owner.await_messages(1);
    job.run_to_end();
    assert_eq!(job.committed(0), Some(100));
    owner.stop();
    job.assert_each_once_in_order();
}
