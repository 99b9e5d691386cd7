//! `ordering`, `inflight` and `rate_limit`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use wasmill_tests::{Endpoint, Job, Record, Reply, wait_until};

/// Sends `count` records to each partition. `make` gives a key and a command for each serial.
pub fn send(job: &Job, partitions: i32, count: u64, make: impl Fn(u64) -> (u64, String)) {
    let record = |partition, serial| {
        let (key, value) = make(serial);
        let headers = vec![("serial".into(), Some(serial.to_string().into()))];
        Record {
            headers,
            ..Record::new(partition, format!("{partition}:{key}"), value)
        }
    };
    job.kafka.send(
        &job.input,
        (0..count)
            .flat_map(|serial| (0..partitions).map(move |partition| record(partition, serial))),
    );
}

/// The number of distinct outputs and of repeats, once it is shown that each key's first outputs are in order.
pub fn distinct_and_repeated(job: &Job) -> (usize, usize) {
    let (mut seen, mut last, outputs) = (BTreeSet::new(), BTreeMap::new(), job.outputs());
    for output in &outputs {
        let serial: u64 = output.header("serial").parse().unwrap();
        if seen.insert((output.key_text(), serial)) {
            assert!(
                last.insert(output.key_text(), serial) < Some(serial),
                "{output:?} is out of order"
            );
        }
    }
    (seen.len(), outputs.len() - seen.len())
}

#[test]
fn keys_keep_their_order_through_retries_and_a_stop_repeats_nothing() {
    let mut job = Job::new(1);
    job.set("ordering", "key")
        .set("retry.backoff", "5ms")
        .set("retry.attempts", 3);
    let commands = [
        "sleep 20", "a", "retry 2", "sleep 3", "b", "retry 1", "sleep 40",
    ];
    send(&job, 1, 3000, |serial| {
        (serial * serial % 23, commands[serial as usize % 7].into())
    });
    let node = job.start();
    node.await_messages(500);
    node.stop();
    let stopped_at = job.committed(0).unwrap() as usize;
    assert!(stopped_at < 3000 && distinct_and_repeated(&job) == (stopped_at, 0));
    job.run_to_end();
    assert_eq!(distinct_and_repeated(&job), (3000, 0));
}

#[test]
fn a_key_that_always_fails_holds_the_commit_but_no_other_key_and_no_instance() {
    let mut job = Job::new(1);
    job.set("ordering", "key")
        .set("inflight", 1)
        .set("on_failure", "block")
        .set("commit_interval", "10ms");
    job.set_top("node.max_instances", 1);
    send(&job, 1, 1000, |serial| {
        (
            serial % 5,
            if serial % 5 == 3 { "unmended" } else { "fine" }.into(),
        )
    });
    let node = job.start();
    node.await_messages(800);
    let metrics = node.await_metric("lag", |lag| lag == 997.0);
    assert_eq!(
        (
            metrics.sum("stuck_messages"),
            metrics.sum("partition_stuck")
        ),
        (1.0, 1.0)
    );
    assert_eq!(node.entries("the partition is stuck")[0]["key"], "0:3");
    wait_until("the commit", || job.committed(0) == Some(3));

    job.replace("handler.wasm", wasmill_tests::probe(1, "fixed"));
    node.await_messages(1000);
    node.stop();
    assert_eq!(
        (distinct_and_repeated(&job), job.committed(0)),
        ((1000, 0), Some(1000))
    );
}

#[test]
fn a_refused_output_fails_only_its_own_message() {
    let mut job = Job::new(1);
    job.kafka
        .set_topic_config(&job.output, "cleanup.policy", "compact");
    job.set("ordering", "key").set("retry.attempts", 1);
    send(&job, 1, 300, |serial| {
        (
            serial % 7,
            if serial == 150 { "keyless" } else { "sleep 2" }.into(),
        )
    });
    job.run_to_end();
    let serials: BTreeSet<_> = job
        .outputs()
        .iter()
        .map(|output| output.header("serial").to_owned())
        .collect();
    assert_eq!(
        (serials.len(), job.dead_letters().len(), job.committed(0)),
        (299, 1, Some(300))
    );
}

/// Half of the messages have one key, and from the 200th on that key is slow. Returns the repeats.
fn hand_over_after_a_spike(active: bool) -> usize {
    let mut job = Job::new(2);
    job.set("ordering", "key")
        .set("max_poll_interval", "6s")
        .set("adaptive_iterator.active", active);
    let command = |serial| {
        if serial >= 200 && serial % 2 == 0 {
            "sleep 100"
        } else {
            "cheap"
        }
    };
    send(&job, 2, 600, |serial| {
        (serial % 2 * serial, command(serial).into())
    });
    let first = job.start();
    first.await_messages(450);
    let second = job.start();
    second.await_metric("partitions", |partitions| partitions == 1.0);
    assert!(
        job.committed(0) < Some(600),
        "the hand-over came too late to show anything"
    );
    wait_until("the end", || {
        (0..2).all(|partition| job.committed(partition) == Some(600))
    });
    let (distinct, repeats) = distinct_and_repeated(&job);
    assert_eq!(distinct, 1200);
    repeats
}

#[test]
fn a_hand_over_after_a_spike_on_a_hot_key_repeats_nothing() {
    assert_eq!(hand_over_after_a_spike(true), 0);
}

#[test]
fn without_the_iterator_the_same_hand_over_repeats_nothing_either() {
    assert_eq!(hand_over_after_a_spike(false), 0);
}

#[test]
fn nodes_share_a_rate_limit_by_their_partitions() {
    let endpoint = Endpoint::start(|_| Reply::new(500));
    let mut job = Job::pushing(3, &endpoint);
    job.set("rate_limit", "1800/min")
        .set("ordering", "none")
        .set("retry.attempts", 2)
        .set("on_failure", "skip");
    let nodes = [job.start(), job.start()];
    wait_until("the shares", || {
        let shares = nodes
            .each_ref()
            .map(|node| node.metrics().sum("rate_limit_per_second").round());
        shares == [10.0, 20.0] || shares == [20.0, 10.0]
    });
    job.kafka.send(
        &job.input,
        (0..3).flat_map(|partition| job.numbered(partition, ["a"; 25])),
    );
    wait_until("both tries of each message", || endpoint.count() == 150);
    let seen = endpoint.seen();
    assert!(
        seen[149].at - seen[0].at >= Duration::from_secs(4),
        "150 tries at 30 a second"
    );
}
