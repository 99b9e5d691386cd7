//! Where outputs go, and what happens when Kafka will not have them.

use std::collections::BTreeSet;
use std::iter::repeat_n;

use wasmill_tests::{Job, Record, wait_until};

fn own_output(job: &mut Job, partitions: i32, config: &[(&str, &str)]) {
    job.output = format!("{}-own", job.input);
    job.kafka.create_topic(&job.output, partitions, config);
    job.set("output", "{topic}-own");
}

#[test]
fn a_record_over_the_brokers_limit_fails_its_own_message_and_names_the_limit() {
    let mut job = Job::new(1);
    job.set("retry.backoff", "1ms").send(
        0,
        [
            "before",
            "emit 2000000",
            "emit 1048570",
            "emit 1048000",
            "after",
        ],
    );
    job.run_to_end();
    assert_eq!(
        Vec::from_iter(job.outputs().iter().map(Record::key_text)),
        ["0:0", "0:3", "0:4"]
    );
    let dead = job.dead_letters();
    assert_eq!(dead.len(), 2);
    assert!(
        dead.iter().all(|dead| dead
            .header("wasmill.error")
            .contains("`max.message.bytes` (1048588)")),
        "{dead:?}"
    );
}

#[test]
fn a_topic_with_a_low_limit_takes_any_number_of_small_records() {
    let mut job = Job::new(1);
    own_output(&mut job, 1, &[("max.message.bytes", "5000")]);
    job.send(0, repeat_n("emit 1000", 2000));
    job.run_to_end();
    job.assert_each_once_in_order();
}

#[test]
fn a_late_refusal_fails_only_the_guilty_message() {
    let mut job = Job::new(2);
    // A compacted topic refuses a record without a key, and with it the whole batch.
    own_output(&mut job, 1, &[("cleanup.policy", "compact")]);
    job.set("retry.attempts", 1);
    for partition in 0..2 {
        job.send(
            partition,
            repeat_n("fine", 100)
                .chain(["keyless"])
                .chain(repeat_n("fine", 100)),
        );
    }
    job.run_to_end();
    assert_eq!(
        Vec::from_iter(job.dead_letters().iter().map(Record::text)),
        ["keyless", "keyless"]
    );
    assert_eq!(
        BTreeSet::from_iter(job.outputs().iter().map(Record::key_text)).len(),
        400
    );
}

#[test]
fn order_holds_as_a_partition_falls_behind_and_catches_up() {
    let job = Job::new(1);
    job.send(0, repeat_n("x".repeat(300), 25_000));
    let node = job.start();
    for backlog in [25_000, 1] {
        node.await_messages(job.sent());
        job.send(0, repeat_n("x".repeat(300), backlog));
    }
    node.await_messages(job.sent());
    node.stop();
    job.assert_each_once_in_order();
}

#[test]
fn a_handler_writes_only_to_allowed_topics_and_partitions_that_exist() {
    let mut job = Job::new(1);
    let [audit, missing, other] =
        ["audit-1", "audit-2", "other"].map(|name| format!("{}-{name}", job.input));
    [&audit, &other]
        .into_iter()
        .for_each(|topic| job.kafka.create_topic(topic, 1, &[]));
    job.set("allow.topics", vec!["*-audit-*"])
        .set("retry.attempts", 1);
    job.send(
        0,
        [&audit, &missing, &other].map(|topic| format!("topic {topic}")),
    );
    job.send(0, ["partition 0", "partition 1", "partition -1"]);
    job.run_to_end();
    assert_eq!(
        (
            job.kafka.read(&audit).len(),
            job.kafka.read(&other).len(),
            job.output_texts()
        ),
        (1, 0, vec!["partition 0".into()])
    );
    let dead = job.dead_letters();
    assert_eq!(dead.len(), 4);
    for (dead, words) in dead.iter().zip([
        "does not exist",
        "`allow.topics`",
        "no partition 1",
        "no partition -1",
    ]) {
        assert!(dead.header("wasmill.error").contains(words), "{dead:?}");
    }
}

#[test]
fn a_missing_output_topic_holds_the_lane_and_fails_no_message() {
    let mut job = Job::new(1);
    job.output = format!("{}-s", job.input);
    job.set("output", "{topic}-{subscription}")
        .send(0, ["one", "two"]);
    let node = job.start();
    node.await_metric("partition_stuck", |stuck| stuck == 1.0);
    job.kafka.create_topic(&job.output, 1, &[]);
    assert_eq!(node.await_messages(2).sum("calls_total"), 2.0);
    node.stop();
    job.assert_each_once_in_order();
}

#[test]
fn an_output_topic_that_is_made_anew_gets_new_clients() {
    let mut job = Job::new(1);
    job.set("commit_interval", "10ms").send(0, ["one"]);
    let node = job.start();
    wait_until("the commit", || job.committed(0) == Some(1));
    job.kafka.delete_topic(&job.output);
    job.kafka.create_topic(&job.output, 1, &[]);
    node.await_log(&format!(
        "the topic {} was deleted and recreated",
        job.output
    ));
    job.send(0, ["two"]);
    wait_until("the output", || job.output_texts() == ["two"]);
}

#[test]
fn keys_are_partitioned_as_the_java_client_does() {
    let mut job = Job::new(1);
    own_output(&mut job, 7, &[]);
    // Kafka's own murmur2 of each key.
    let hashes = [
        ("21", -973_932_308),
        ("foobar", -790_332_482),
        ("abc", 479_470_107),
    ];
    job.kafka
        .send(&job.input, hashes.map(|(key, _)| Record::new(0, key, "v")));
    job.run_to_end();
    let outputs = job.outputs();
    for (key, hash) in hashes {
        assert_eq!(
            outputs
                .iter()
                .find(|output| output.key_text() == key)
                .unwrap()
                .partition,
            (hash & i32::MAX) % 7
        );
    }
}

#[test]
fn a_limit_that_is_lowered_while_running_is_learnt() {
    let mut job = Job::new(1);
    own_output(&mut job, 1, &[]);
    job.send(0, ["first"]);
    let node = job.start();
    node.await_messages(1);
    job.kafka
        .set_topic_config(&job.output, "max.message.bytes", "5000");
    job.send(0, repeat_n("emit 1000", 20_000));
    wasmill_tests::wait_until("the commit", || job.committed(0) == Some(20_001));
    assert_eq!(node.metrics().sum("rewinds_total"), 1.0);
    assert_eq!(
        (
            BTreeSet::from_iter(job.outputs().iter().map(Record::key_text)).len(),
            job.dead_letters()
        ),
        (20_001, vec![])
    );
}

#[test]
fn outputs_that_were_stored_before_a_refused_one_are_not_written_again() {
    let mut job = Job::new(1);
    own_output(&mut job, 1, &[("max.message.bytes", "5000")]);
    // With compression, only the broker can tell that a record is too large.
    job.property("compression.type", "lz4");
    job.set("retry.attempts", 4);
    job.set("retry.backoff", "1ms");
    job.send(0, ["before", "two-then-noise 20000", "after"]);
    job.run_to_end();
    assert_eq!(job.output_texts(), ["before", "first", "second", "after"]);
    let dead = job.dead_letters();
    assert_eq!(dead.len(), 1);
    assert_eq!(dead[0].text(), "two-then-noise 20000");
    assert_eq!(dead[0].header("wasmill.attempts"), "4");
}

#[test]
fn partitions_that_are_added_to_the_output_topic_come_into_use() {
    let mut job = Job::new(1);
    own_output(&mut job, 4, &[]);
    job.send(0, repeat_n("echo", 50));
    let node = job.start();
    node.await_messages(job.sent());
    job.kafka.grow_topic(&job.output, 12);
    wait_until("outputs in every new partition", || {
        job.send(0, repeat_n("echo", 50));
        node.await_messages(job.sent());
        (4..12).all(|partition| job.kafka.end(&job.output, partition) > 0)
    });
    node.stop();
    job.assert_each_once(&job.output);
}
