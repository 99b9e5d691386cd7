//! Where a group starts, and topics that change under it.

use std::iter::repeat_n;

use wasmill_tests::{Broker, Job, Record, wait_until};

#[test]
fn a_group_that_starts_from_latest_remembers_where_that_was() {
    let mut job = Job::new(2);
    job.set("start_from", "latest").send(0, ["old"]);
    job.run_to_end();
    job.send(0, ["new"]);
    job.send(1, ["new"]);
    job.run_to_end();
    assert_eq!(job.output_texts(), ["new", "new"]);
}

#[test]
fn a_group_can_start_from_a_time() {
    let mut job = Job::new(2);
    let at = |partition, seconds: i64| Record {
        timestamp: Some(seconds * 1000),
        ..Record::new(partition, "k", seconds.to_string())
    };
    job.kafka
        .send(&job.input, [at(0, 59), at(0, 60), at(0, 61), at(1, 10)]);
    job.set("start_from", "1970-01-01T01:01:00+01:00")
        .run_to_end();
    assert_eq!(job.output_texts(), ["60", "61"]);
}

#[test]
fn new_partitions_and_matching_topics_are_read_from_their_start() {
    for protocol in ["classic", "consumer"] {
        let mut job = Job::new(1);
        let input = job.input.clone();
        job.set("topics", vec![format!(r"^{input}($|-\d)")])
            .set("start_from", "latest");
        job.property("group.protocol", protocol)
            .property("topic.metadata.refresh.interval.ms", "500")
            .send(0, ["old"]);
        let node = job.start();
        node.await_metric("partitions", |count| count == 1.0);
        job.kafka.grow_topic(&input, 2);
        job.send(1, ["added partition"]);
        node.await_messages(1);
        for suffix in ["other", "2-eu"] {
            job.kafka.create_topic(&format!("{input}-{suffix}"), 1, &[]);
            job.kafka
                .send(&format!("{input}-{suffix}"), [Record::new(0, "k", suffix)]);
        }
        node.await_messages(2);
        node.stop();
        assert_eq!(
            job.output_texts(),
            ["added partition", "2-eu"],
            "{protocol}"
        );
    }
}

#[test]
fn run_waits_for_a_missing_topic_and_until_end_fails() {
    let mut job = Job::new(1);
    job.input += "-later";
    let input = job.input.clone();
    job.set("topics", input.clone())
        .property("topic.metadata.refresh.interval.ms", "500");
    assert!(
        job.start_until_end()
            .wait()
            .expect_code(1)
            .log
            .contains(&format!("the topic {input} does not exist"))
    );
    let node = job.start();
    node.await_log("does not exist yet");
    job.kafka.create_topic(&input, 1, &[]);
    job.send(0, ["one"]);
    node.await_messages(1);
}

#[test]
fn deleted_messages_are_reported_and_reading_resumes_at_the_earliest() {
    let job = Job::new(1);
    job.send(0, ["handled"]);
    job.run_to_end();
    job.send(0, repeat_n("deleted", 7).chain(["kept"]));
    job.kafka.delete_records(&job.input, 0, 8);
    let node = job.start();
    assert_eq!(node.await_messages(1).sum("offsets_lost_total"), 7.0);
    assert!(node.stop().log.contains(r#""expected":1,"resumed_at":8"#));
    assert_eq!(job.output_texts(), ["handled", "kept"]);
}

#[test]
fn an_offset_past_the_end_of_the_log_starts_again_from_the_earliest() {
    use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
    let job = Job::new(1);
    job.send(0, ["one", "two"]);
    let consumer: BaseConsumer = job
        .kafka
        .client(&[("group.id", &job.group)])
        .create()
        .unwrap();
    let mut offsets = rdkafka::TopicPartitionList::new();
    offsets
        .add_partition_offset(&job.input, 0, rdkafka::Offset::Offset(1000))
        .unwrap();
    wait_until("the stale commit", || {
        consumer.commit(&offsets, CommitMode::Sync).is_ok()
    });
    assert!(job.run_to_end().log.contains("past the end of the log"));
    job.assert_each_once_in_order();
    assert_eq!(job.committed(0), Some(2));
}

#[test]
fn an_input_topic_that_is_made_anew_is_read_from_its_start() {
    let mut job = Job::new(1);
    job.set("commit_interval", "10ms").send(0, ["one", "two"]);
    let _node = job.start();
    wait_until("the commit", || job.committed(0) == Some(2));
    job.kafka.delete_topic(&job.input);
    job.kafka.create_topic(&job.input, 1, &[]);
    job.send(0, ["three", "four", "five"]);
    let missing = |texts: Vec<String>| {
        ["three", "four", "five"]
            .iter()
            .any(|text| !texts.contains(&text.to_string()))
    };
    wait_until("the new topic's messages", || !missing(job.output_texts()));
}

#[test]
fn commits_advance_on_time_when_a_filter_drops_everything() {
    let mut job = Job::new(1);
    job.set("commit_interval", "100ms")
        .send(0, repeat_n("drop", 1000));
    let _node = job.start();
    wait_until("the commit", || job.committed(0) == Some(1000));
}

#[test]
fn a_recreated_topic_is_not_read_again_by_a_node_that_had_no_partition_meanwhile() {
    let mut job = Job::new(1);
    job.set("commit_interval", "10ms");
    job.property("topic.metadata.refresh.interval.ms", "500");
    job.send(0, ["one", "two"]);
    let standby = job.ranked_node("b");
    wait_until("the commit", || job.committed(0) == Some(2));
    let owner = job.ranked_node("a");
    owner.await_metric("partitions", |count| count == 1.0);
    standby.await_metric("partitions", |count| count == 0.0);

    job.kafka.delete_topic(&job.input);
    job.kafka.create_topic(&job.input, 1, &[]);
    let new = ["three", "four", "five"].map(String::from);
    job.send(0, new.clone());
    wait_until("the new topic's messages", || {
        job.output_texts().ends_with(&new)
    });
    wait_until("their commit", || job.committed(0) == Some(3));
    let handled = job.outputs().len();
    owner.stop();

    // A node checks its topics every 10 seconds, and this work lasts longer.
    job.send(0, repeat_n("sleep 1000", 11));
    wait_until("the last commit", || job.committed(0) == Some(14));
    standby.stop();
    assert_eq!(job.output_texts()[handled..], ["sleep 1000"; 11]);
    assert_eq!(job.committed(0), Some(14));
}

#[test]
fn a_pattern_waits_for_a_match_and_leaves_out_its_own_outputs_and_the_control_topics() {
    for protocol in ["classic", "consumer"] {
        let mut job = Job::new(1);
        job.input = format!("{}.orders", job.cluster);
        job.output = format!("{}-clean", job.input);
        job.kafka.create_topic(&job.output, 1, &[]);
        job.set("topics", format!(r"^{}\.", job.cluster))
            .set("output", "{topic}-clean");
        job.property("group.protocol", protocol)
            .property("topic.metadata.refresh.interval.ms", "500");
        let node = job.start();
        node.await_log("no topic matches");
        node.await_ready();
        job.kafka.create_topic(&job.input, 1, &[]);
        job.send(0, ["one"]);
        assert_eq!(node.await_messages(1).sum("partitions"), 1.0);
        job.kafka.delete_topic(&job.input);
        node.await_metric("partitions", |count| count == 0.0);
        node.await_ready();
        node.stop();
        assert_eq!(job.output_texts(), ["one"], "{protocol}");
    }
}

#[test]
fn an_output_that_a_pattern_would_read_again_fails_its_message() {
    let mut job = Job::new(1);
    let input = job.input.clone();
    job.kafka.create_topic(&format!("{input}-de"), 1, &[]);
    job.set("topics", format!("^{input}(-de)?$"))
        .set("handler", "builtin:route")
        .set("allow.topics", format!("{input}-*"))
        .set_toml(
            "settings.routes",
            &format!("[{{ topic = '{input}-{{land}}' }}]"),
        )
        .send(0, [r#"{"land":"de"}"#]);
    job.run_to_end();
    assert!(
        job.dead_letters()[0]
            .header("wasmill.error")
            .contains("circle for ever")
    );
    assert_eq!(job.kafka.end(&format!("{input}-de"), 0), 0);
}

#[test]
fn a_batch_that_is_damaged_on_the_brokers_disk_is_neither_handled_nor_passed() {
    use std::os::unix::fs::FileExt;
    let broker = Broker::launch();
    let job = Job::on(broker.kafka(), 1);
    for value in ["before", "sound", "after"] {
        job.send(0, [value]);
    }
    let segment = broker.segment(&job.input);
    let bytes = std::fs::read(&segment).unwrap();
    let at = bytes
        .windows(5)
        .position(|bytes| bytes == b"sound")
        .unwrap() as u64;
    let file = std::fs::File::options().write(true).open(segment).unwrap();
    file.write_all_at(b"w", at).unwrap();

    let node = job.start();
    node.await_metric("partition_stuck", |stuck| stuck == 1.0);
    node.await_metric("kafka_errors_total", |errors| errors >= 3.0);
    assert_eq!(job.output_texts(), ["before"]);
    file.write_all_at(b"s", at).unwrap();
    node.await_messages(3);
    assert!(node.stop().log.contains("CRC"));
    assert_eq!(job.output_texts(), ["before", "sound", "after"]);
}
