//! Stops, crashes and outages.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::time::{Duration, Instant};

use wasmill_tests::{Broker, Exit, Job, Node, Record, Signal, wait_until};

/// Sends TERM five times, and expects an exit within `shutdown_timeout` of the first.
#[track_caller]
fn terminate(node: Node, shutdown_timeout: u64) -> Exit {
    let start = Instant::now();
    node.signal(Signal::TERM);
    node.await_log("stopping");
    (0..4).for_each(|_| node.signal(Signal::TERM));
    let exit = node.wait();
    assert!(
        start.elapsed() < Duration::from_secs(shutdown_timeout),
        "it took {:?}",
        start.elapsed()
    );
    exit
}

#[test]
fn stopping_and_starting_under_load_repeats_nothing() {
    let job = Job::new(3);
    job.kafka.send(
        &job.input,
        (0..3).flat_map(|partition| {
            job.numbered(partition, repeat_n(["a", "b", "sleep 3"], 2000).flatten())
        }),
    );
    for signal in [Signal::TERM, Signal::QUIT, Signal::INT] {
        let node = job.start();
        node.await_messages(100);
        node.signal(signal);
        node.wait().expect_code(0);
    }
    assert!(
        job.committed(0) < Some(6000),
        "the stops did not come under load"
    );
    job.run_to_end();
    job.assert_each_once_in_order();
}

#[test]
fn a_stuck_call_is_cancelled_at_the_deadline_while_other_partitions_go_on() {
    for stuck in ["loop", "sleep 3600000"] {
        let mut job = Job::new(2);
        job.set_top("node.shutdown_timeout", "4s")
            .set_top("node.workers", 1)
            .set("limits.timeout", "1h");
        job.send(0, ["first", stuck]);
        let node = job.start();
        node.await_metric("handler_count_total name=calls", |calls| calls == 2.0);
        job.send(1, repeat_n("other", 100));
        node.await_messages(101);
        assert_eq!(node.get("/healthz", None).0, 200);
        terminate(node, 4).expect_code(3);
        assert_eq!(
            (job.committed(0), job.committed(1)),
            (Some(1), Some(100)),
            "{stuck}"
        );
    }
}

#[test]
fn a_stuck_call_that_times_out_in_time_makes_a_clean_stop() {
    let mut job = Job::new(1);
    job.set("limits.timeout", "2s").send(0, ["loop"]);
    let node = job.start();
    node.await_metric("handler_count_total name=calls", |calls| calls >= 1.0);
    assert!(node.stop().log.contains("limits.timeout"));
    assert_eq!(job.committed(0), Some(0));
}

#[test]
fn a_second_interrupt_forces_the_stop() {
    let job = Job::new(1);
    job.send(0, ["sleep 3600000"]);
    let node = job.start();
    node.await_metric("in_flight", |calls| calls == 1.0);
    node.signal(Signal::INT);
    node.await_log("stopping");
    node.signal(Signal::INT);
    node.wait().expect_code(3);
}

#[test]
fn a_deleted_topic_does_not_hold_up_the_exit() {
    let mut job = Job::new(2);
    job.set_top("node.shutdown_timeout", "8s")
        .set("commit_interval", "1h")
        .send(0, repeat_n("sleep 20", 5000));
    let node = job.start();
    node.await_messages(5);
    job.kafka.delete_topic(&job.input);
    assert!(matches!(terminate(node, 8).code, Some(0 | 3)));
}

#[test]
fn a_crash_loses_nothing() {
    let mut job = Job::new(2);
    job.set("max_poll_interval", "6s")
        .set("commit_interval", "50ms");
    job.kafka.send(
        &job.input,
        (0..2).flat_map(|partition| {
            job.numbered(partition, repeat_n(["a", "sleep 1"], 2000).flatten())
        }),
    );
    let node = job.start();
    node.await_metric("commits_total", |commits| commits >= 3.0);
    node.signal(Signal::KILL);
    assert_eq!(node.wait().code, None);
    job.run_to_end();
    assert_eq!(
        BTreeSet::from_iter(job.outputs().iter().map(Record::key_text)).len(),
        8000
    );
}

#[test]
fn a_broker_outage_loses_nothing_and_does_not_hold_up_the_exit() {
    let broker = Broker::launch();
    let mut job = Job::on(broker.kafka(), 2);
    job.set_top("node.shutdown_timeout", "4s")
        .set("commit_interval", "100ms")
        .set("max_poll_interval", "18s");
    job.kafka.send(
        &job.input,
        (0..2).flat_map(|partition| job.numbered(partition, repeat_n("sleep 5", 2000))),
    );
    let node = job.start();
    node.await_messages(100);
    broker.command("kill");
    wait_until("the node to notice", || node.get("/readyz", None).0 == 503);
    node.await_metric("partition_stuck", |stuck| stuck == 2.0);
    assert_eq!(node.get("/healthz", None).0, 200);
    terminate(node, 4).expect_code(3);

    // A node that starts while the broker is down waits for it, and can be stopped meanwhile.
    let [waiting, stopped] = [job.start_until_end(), job.start()];
    stopped.await_log("Kafka reported an error");
    terminate(stopped, 4).expect_code(0);
    broker.command("start");
    waiting.wait().expect_code(0);
    assert_eq!(
        BTreeSet::from_iter(job.outputs().iter().map(Record::key_text)).len(),
        4000
    );
}
