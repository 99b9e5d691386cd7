//! A broker that refuses settings of topics, and drops large requests.

use wasmill_tests::{Job, wait_until};

use super::{assert_all_clients_work, managed};

#[test]
fn control_topics_get_the_settings_that_are_allowed_and_the_others_are_named() {
    let broker = managed();
    let mut job = Job::named("strict", broker.kafka(), 2);
    job.set("commit_interval", "100ms");
    let state = format!("{}.state", job.cluster);
    let checked = job.command(&["check", "--connect"]).expect_code(0).log;
    assert!(
        checked.contains(&format!(
            "{state} will be created without max.message.bytes=8388608, segment.ms=600000"
        )),
        "{checked}"
    );
    assert!(!job.kafka.has_topic(&state));

    let node = job.start();
    assert_all_clients_work(&job, &node);
    job.operate(&["pause", "s"]);
    let warnings = node.entries("the brokers refuse some settings");
    assert_eq!(warnings.len(), 3);
    assert_eq!(
        warnings[0]["left_out"],
        "max.message.bytes=8388608, segment.ms=600000"
    );
    let settings = ["cleanup.policy", "message.timestamp.type"]
        .map(|name| job.kafka.topic_config(&state, name));
    assert_eq!(settings, ["compact", "LogAppendTime"]);
}

#[test]
fn without_compaction_the_setting_is_named_and_consumption_carries_on() {
    let broker = managed();
    let mut job = Job::named("basic", broker.kafka(), 1);
    job.set_top("workload.dead_after", "2s");
    let refusal = "even with only cleanup.policy=compact, which it needs";
    assert!(
        job.command(&["check", "--connect"])
            .expect_code(1)
            .log
            .contains(refusal)
    );
    job.send(0, ["echo"]);
    let node = job.start();
    node.await_log(refusal);
    job.assert_each_once_in_order();
}

/// The broker takes requests of up to 200,000 bytes, and its topics records of 1 MiB.
fn survives_dropped_requests(delivery: &str) {
    let broker = managed();
    let mut job = Job::on(broker.kafka(), 1);
    job.set("delivery", delivery).send(0, ["emit 10000"; 100]);
    let node = job.start();
    job.assert_each_once_in_order();

    job.send(0, ["before", "emit 500000", "after"]);
    wait_until("the last output", || {
        job.output_texts()
            .last()
            .is_some_and(|text| text == "after")
    });
    wait_until("the letter", || !job.dead_letters().is_empty());
    node.stop().expect_code(0);
    assert_eq!(job.output_texts()[100..], ["before", "after"]);
    let [letter] = &job.dead_letters()[..] else {
        panic!("there are several letters");
    };
    assert_eq!(letter.text(), "emit 500000");
    assert!(
        letter
            .header("wasmill.error")
            .contains("socket.request.max.bytes")
    );
}

#[test]
fn a_dropped_batch_is_split_and_a_dropped_record_fails_its_message() {
    survives_dropped_requests("at-least-once");
}

#[test]
fn the_same_holds_in_transactions() {
    survives_dropped_requests("exactly-once");
}
