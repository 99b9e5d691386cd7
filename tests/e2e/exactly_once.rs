//! Transactions against real Kafka. The simulator has the rules, and `tests/faults` the faults in numbers.

use std::iter::repeat_n;

use wasmill_tests::{Job, Record, Signal, meanwhile, probe, wait_until};

fn exactly_once(partitions: i32) -> Job {
    let mut job = Job::new(partitions);
    job.set("delivery", "exactly-once");
    job
}

#[test]
fn outputs_letters_and_offsets_commit_together() {
    let job = exactly_once(2);
    job.send(0, ["one", "reject no", "drop", "two-then-noise 1"]);
    let node = job.start();
    node.await_messages(4);
    let metrics = node.await_metric("transactions_total outcome=committed", |count| count > 0.0);
    assert_eq!(metrics.sum("transactions_total outcome=aborted"), 0.0);
    assert!(metrics.sum("transaction_duration_seconds_sum") > 0.0);
    let status = job.command(&["status"]).expect_code(0).stdout;
    assert!(status.contains("delivery: exactly-once"), "{status}");
    node.stop().expect_code(0);
    assert_eq!(job.committed(0), Some(4));
    wait_until("the outputs", || job.outputs().len() == 4);
    assert_eq!(job.dead_letters().len(), 1);
    assert!(job.kafka.end(&job.output, 0) > 4, "there is no marker");
    let last = job
        .command(&["tail", &job.output, "--limit", "2", "--json"])
        .expect_code(0);
    assert_eq!(last.stdout.lines().count(), 2);
}

/// Two nodes join a busy group, and leave it in turn. The first gets this signal.
fn come_and_go(protocol: &str, signal: Signal) {
    let mut job = exactly_once(4);
    job.property("group.protocol", protocol)
        .set("max_poll_interval", "6s")
        .set("commit_interval", "1ms");
    let send = || (0..4).for_each(|partition| job.send(partition, repeat_n("echo", 50)));
    meanwhile(2000, send, || {
        for _ in 0..2 {
            let [first, second] = [job.node("a"), job.node("b")];
            first.await_metric("messages_total", |count| count >= 400.0);
            second.await_metric("messages_total", |count| count >= 400.0);
            first.signal(signal);
            first.wait();
            second.stop();
        }
    });
    let _node = job.node("a");
    job.assert_each_once_in_order();
}

#[test]
fn kills_and_rebalances_repeat_nothing() {
    come_and_go("classic", Signal::KILL);
}

/// A killed member would keep its partitions for the brokers' session timeout.
#[test]
fn rebalances_under_the_consumer_protocol_repeat_nothing() {
    come_and_go("consumer", Signal::TERM);
}

#[test]
fn a_node_frozen_with_outputs_in_hand_writes_none_of_them_and_joins_again() {
    let mut job = exactly_once(1);
    job.set("max_poll_interval", "6s").send(0, ["one"]);
    let frozen = job.node("a");
    frozen.await_messages(1);
    job.send(0, ["sleep 1500"]);
    frozen.await_metric("in_flight", |count| count == 1.0);
    frozen.signal(Signal::STOP);
    job.run_to_end();
    frozen.signal(Signal::CONT);
    job.send(0, ["three"]);
    job.assert_each_once_in_order();
    frozen.stop();
    job.assert_each_once_in_order();
}

#[test]
fn a_node_with_a_known_id_ends_the_transaction_that_it_left_open() {
    let job = exactly_once(1);
    let id = format!("{}.@a", job.group);
    let _open = job.kafka.leave_transaction_open(&id, &job.output);
    job.send(0, ["echo"]);
    let _node = job.node("a");
    job.assert_each_once_in_order();
}

#[test]
fn a_fenced_producer_is_replaced() {
    let job = exactly_once(1);
    job.send(0, ["one"]);
    let node = job.node("a");
    node.await_messages(1);
    let _namesake = job
        .kafka
        .leave_transaction_open(&format!("{}.@a", job.group), &job.dead);
    job.send(0, ["two"]);
    job.assert_each_once_in_order();
    node.await_metric("transactions_total outcome=aborted", |count| count > 0.0);
}

#[test]
fn a_refused_output_fails_its_own_message_and_takes_its_other_outputs_along() {
    let mut job = exactly_once(2);
    // A compacted topic refuses a record without a key, and with it the whole batch.
    job.kafka
        .set_topic_config(&job.output, "cleanup.policy", "compact");
    job.set("retry.attempts", 1)
        .property("compression.type", "lz4");
    let around = |bad| {
        repeat_n("fine", 100)
            .chain([bad])
            .chain(repeat_n("fine", 100))
    };
    job.send(0, around("keyless"));
    job.send(1, around("two-then-noise 3000000"));
    job.run_to_end();
    wait_until("the outputs", || job.outputs().len() >= 400);
    assert_eq!(job.output_texts(), ["fine"; 400]);
    assert_eq!(job.dead_letters().len(), 2);
}

#[test]
fn a_reload_a_pause_a_skip_and_a_seek_all_commit() {
    let mut job = exactly_once(1);
    job.set("on_failure", "block")
        .send(0, ["one", "reject no", "two"]);
    let node = job.node("a");
    node.await_metric("stuck_messages", |count| count == 1.0);
    job.await_owner("a");
    job.operate(&["skip", "s", "--partition", "0", "--offset", "1"]);
    node.await_messages(3);
    job.operate(&["pause", "s"]);
    job.replace("handler.wasm", probe(1, "none"));
    node.await_handler(&probe(1, "none"));
    job.operate(&["seek", "s", "--to", "2", "--partition", "0"]);
    assert_eq!(job.committed(0), Some(2));
    job.operate(&["resume", "s"]);
    wait_until("the repeat", || job.output_texts() == ["one", "two", "two"]);
}

#[test]
fn a_redrive_that_is_killed_again_and_again_repeats_no_output() {
    let mut job = exactly_once(1);
    job.send(0, repeat_n("unmended", 600));
    job.run_to_end();
    job.replace("handler.wasm", probe(1, "fixed"));
    job.set("rate_limit", "200/s")
        .set("commit_interval", "1ms")
        .set("max_poll_interval", "6s");
    for _ in 0..2 {
        let node = job.node("a");
        node.await_ready();
        job.await_owner("a");
        let _redrive = job.spawn(&["dlq", "redrive", "s", "--timeout", "2s"]);
        node.await_messages(50);
        node.signal(Signal::KILL);
    }
    let node = job.node("a");
    node.await_ready();
    job.await_owner("a");
    job.operate(&["dlq", "redrive", "s"]);
    wait_until("the outputs", || job.outputs().len() >= 600);
    assert_eq!(
        Vec::from_iter(job.outputs().iter().map(Record::key_text)),
        Vec::from_iter((0..600).map(|serial| format!("0:{serial}")))
    );
}

#[test]
fn brokers_that_refuse_transactions_get_a_clear_error_and_the_node_is_not_ready() {
    let mut job = exactly_once(1);
    // It is over the brokers' `transaction.max.timeout.ms`.
    let node = job.property("transaction.timeout.ms", "3600000").start();
    node.await_log("cannot start transactions");
    assert_eq!(node.get("/readyz", None).0, 503);
    node.stop().expect_code(0);
}

#[test]
fn check_names_the_acl_and_refuses_what_cannot_work() {
    let mut job = exactly_once(1);
    let acls = job.command(&["check", "--acls"]).expect_code(0).stdout;
    let needed = format!(
        "--transactional-id '{}.@' --resource-pattern-type prefixed --operation Write",
        job.group
    );
    assert!(acls.contains(&needed), "{acls}");
    let refusal = |job: &Job| job.command(&["check"]).expect_code(2).log;
    assert!(refusal(job.set("commit_interval", "1m")).contains("use 5s or less"));
    assert!(
        refusal(job.property("isolation.level", "read_uncommitted")).contains("read_committed")
    );
}
