//! `dlq list`, `redrive`, `discard` and `cancel`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wasmill_tests::{Job, Record, probe, wait_for};

fn list(job: &Job, flags: &[&str]) -> Value {
    job.operate(&[&["dlq", "list", "s"], flags].concat())
}

/// The oldest first.
fn states(job: &Job) -> Vec<Value> {
    let list = list(job, &[]);
    let letters = list["letters"].as_array().unwrap().iter().rev();
    letters.map(|letter| letter["state"].clone()).collect()
}

/// Makes letters of so many messages, and then fixes the handler.
fn with_letters(partitions: i32, count: usize) -> Job {
    let job = Job::new(partitions);
    job.send(0, vec!["unmended"; count]);
    job.run_to_end();
    job.replace("handler.wasm", probe(1, "fixed"));
    job
}

#[test]
fn a_redrive_feeds_the_handler_and_not_the_topic_and_remembers_how_far_it_got() {
    for payload in [true, false] {
        let mut job = Job::new(2);
        job.set("dead_letter_payload", payload).send(
            1,
            ["unmended", "fine", "reject always", "unmended", "unmended"],
        );
        let node = job.node("a");
        node.await_messages(5);
        job.await_owner("a");
        job.kafka
            .send(&job.dead, [Record::new(0, "k", "not a dead letter")]);
        let list = job.operate(&["dlq", "list", "s", "--limit", "2", "--skip", "1"]);
        let letter = &list["letters"][1];
        let value = if payload {
            json!("reject always")
        } else {
            Value::Null
        };
        assert_eq!(
            json!([
                letter["message"]["offset"],
                letter["message"]["error"],
                letter["value"]["text"]
            ]),
            json!([2, "always", value])
        );

        let mended = probe(1, "fixed");
        job.replace("handler.wasm", &mended);
        node.await_handler(&mended);
        let redrive = |flags: &[&str]| {
            let counts =
                &job.operate(&[&["dlq", "redrive", "s"], flags].concat())["results"][0]["data"];
            json!([counts["done"], counts["dead_lettered"]])
        };
        assert_eq!(
            [redrive(&["--limit", "1"]), redrive(&[]), redrive(&[])],
            [json!([1, 0]), json!([2, 1]), json!([0, 1])]
        );
        assert_eq!(
            Vec::from_iter(job.outputs().iter().map(Record::key_text)),
            ["1:1", "1:0", "1:3", "1:4"]
        );
        let again = job.dead_letters().pop().unwrap();
        assert_eq!(
            (
                again.header("wasmill.offset"),
                again.headers.len(),
                job.kafka.end(&job.input, 1)
            ),
            ("2", 8, 5)
        );
        assert_eq!(job.operate(&["dlq", "list", "s"])["waiting"], 1);
    }
}

#[test]
fn a_redrive_carries_on_after_a_late_refusal() {
    let mut job = Job::new(1);
    job.set("retry.attempts", 1).set("probation", 0);
    job.send(
        0,
        ["burn 20000"; 150]
            .into_iter()
            .chain(["keyless"])
            .cycle()
            .take(500),
    );
    job.replace("handler.wasm", probe(1, "deny"));
    job.run_to_end();
    // A compacted topic refuses a record without a key, and with it the whole batch.
    job.output = format!("{}-own", job.input);
    job.kafka
        .create_topic(&job.output, 1, &[("cleanup.policy", "compact")]);
    job.set("output", "{topic}-own")
        .set("ordering", "none")
        .replace("handler.wasm", probe(2, "none"));
    let _node = job.node("a");
    job.await_owner("a");
    job.operate(&["dlq", "redrive", "s"]);
    assert_eq!(
        BTreeSet::from_iter(job.outputs().iter().map(Record::key_text)).len(),
        497
    );
    assert_eq!(
        BTreeSet::from_iter(job.dead_letters()[500..].iter().map(Record::key_text)).len(),
        3
    );
}

#[test]
fn a_stop_in_the_middle_of_a_redrive_repeats_nothing() {
    let mut job = Job::new(1);
    job.set("limits.timeout", "50ms")
        .set("retry.attempts", 1)
        .send(0, ["sleep 200"; 30]);
    job.run_to_end();
    let node = job
        .set("limits.timeout", "30s")
        .set("probation", 0)
        .node("a");
    job.await_owner("a");
    let redrive = job.spawn(&["dlq", "redrive", "s", "--timeout", "2s"]);
    node.await_metric("handler_count_total name=calls", |calls| calls >= 3.0);
    node.stop();
    redrive.wait().expect_code(1);
    let _node = job.node("a");
    job.await_owner("a");
    job.operate(&["dlq", "redrive", "s"]);
    assert_eq!(
        Vec::from_iter(job.outputs().iter().map(Record::key_text)),
        Vec::from_iter((0..30).map(|serial| format!("0:{serial}")))
    );
}

#[test]
fn interleaved_letters_that_each_need_a_retry_are_redriven_once_and_in_order() {
    let mut job = Job::new(4);
    job.set("retry.attempts", 1);
    job.set("retry.backoff", "1ms");
    for partition in 0..4 {
        job.send(partition, ["retry 1"; 500]);
    }
    job.run_to_end();

    // In a new topic, each letter follows one from another partition.
    let mut letters = job.dead_letters();
    letters.sort_by_key(|letter| letter.header("wasmill.offset").parse::<i64>().unwrap());
    job.dead = format!("{}-interleaved", job.input);
    job.kafka.create_topic(&job.dead, 1, &[]);
    job.kafka.send(&job.dead, letters);
    job.set("dead_letter", "{topic}-interleaved");
    job.set("retry.attempts", 2);

    let _node = job.node("a");
    job.await_owner("a");
    let redrive = job.operate(&["dlq", "redrive", "s", "--timeout", "80s"]);
    assert_eq!(redrive["results"][0]["data"]["done"], 2000);
    job.assert_once_in_order(&job.output);
    assert_eq!(job.operate(&["dlq", "list", "s"])["waiting"], 0);
}

#[test]
fn a_redrive_keeps_to_the_rate_limit_and_ends_after_its_node_has_lost_every_partition() {
    let mut job = Job::new(1);
    job.send(0, ["unmended"; 100]);
    job.run_to_end();
    job.replace("handler.wasm", probe(1, "fixed"));
    job.set("rate_limit", "10/s");
    let first = job.ranked_node("b");
    job.await_owner("b");

    let start = Instant::now();
    let redrive = job.spawn(&["dlq", "redrive", "s", "--timeout", "80s"]);
    first.await_metric("handler_count_total name=calls", |calls| calls >= 1.0);
    let _second = job.ranked_node("a");
    first.await_metric("partitions", |count| count == 0.0);
    assert!(
        job.outputs().len() < 100,
        "the hand-over came too late to show anything"
    );
    redrive.wait().expect_code(0);
    assert!(
        start.elapsed() >= Duration::from_secs(9),
        "100 tries at 10 a second"
    );
    job.assert_once_in_order(&job.output);
}

#[test]
fn only_one_redrive_runs_in_the_cluster_and_it_shows_its_progress_and_can_be_cancelled() {
    let mut job = with_letters(1, 300);
    job.set("rate_limit", "10/s");
    let first = job.ranked_node("b");
    job.await_owner("b");
    let redrive = job.spawn(&["dlq", "redrive", "s", "--json"]);
    redrive.await_log(" of 300 letters");
    let second = job.ranked_node("a");
    job.await_owner("a");
    for verb in ["redrive", "discard"] {
        let refused = job.command(&["dlq", verb, "s"]).expect_code(1).stdout;
        assert!(
            refused.starts_with("a: another redrive or discard is under way"),
            "{refused}"
        );
    }

    job.operate(&["dlq", "cancel", "s"]);
    let redrive: Value = serde_json::from_str(&redrive.wait().expect_code(1).stdout).unwrap();
    let counts = &redrive["results"][0]["data"];
    let done = job.outputs().len();
    assert_eq!(
        json!([counts["cancelled"], counts["done"]]),
        json!([true, done])
    );
    assert_eq!(list(&job, &[])["waiting"], 300 - done);
    job.command(&["dlq", "cancel", "s"]).expect_code(1);

    first.stop();
    second.stop();
    let _third = job.unset("rate_limit").node("c");
    job.await_owner("c");
    job.operate(&["dlq", "redrive", "s"]);
    job.assert_once_in_order(&job.output);
}

#[test]
fn a_redrive_goes_to_a_node_that_is_not_quiet() {
    let mut job = with_letters(1, 3);
    let nodes = [job.ranked_node("a"), job.ranked_node("b")];
    nodes.iter().for_each(|node| node.await_ready());
    job.await_owner("a");
    job.operate(&["quiet", "a"]);
    assert_eq!(
        job.operate(&["dlq", "redrive", "s"])["results"][0]["by"]["node"],
        "b"
    );
    job.assert_once_in_order(&job.output);
}

#[test]
fn letters_are_chosen_by_id_error_and_time_and_each_keeps_its_state_through_a_restart() {
    let job = Job::new(1);
    job.send(
        0,
        [
            "unmended",
            "reject always",
            "reject spam",
            "unmended",
            "unmended",
        ],
    );
    job.run_to_end();
    job.replace("handler.wasm", probe(1, "fixed"));
    let node = job.node("a");
    job.await_owner("a");
    let id = |offset| format!("{}/0@{offset}", job.dead);
    let dlq = |words: &[&str]| {
        job.operate(&[&["dlq"], words].concat())["results"][0]["data"]["total"].clone()
    };

    assert_eq!(dlq(&["redrive", "s", "--since", "2999-01-01T00:00:00Z"]), 0);
    assert_eq!(
        dlq(&[
            "redrive",
            "s",
            "--id",
            &id(3),
            "--id",
            &id(1),
            "--since",
            "1h"
        ]),
        2
    );
    assert_eq!(dlq(&["discard", "s", "--error", "spam"]), 1);
    assert_eq!(dlq(&["discard", "s", "--id", &id(4)]), 1);
    let refused = job
        .command(&["dlq", "redrive", "s", "--id", &id(0), "--id", &id(3)])
        .expect_code(1)
        .stdout;
    assert!(
        refused.contains(&id(3)) && refused.contains("no letter was touched"),
        "{refused}"
    );
    job.command(&["dlq", "discard", "s", "--error", ""])
        .expect_code(2);
    node.stop();
    assert_eq!(
        states(&job),
        [
            "waiting",
            "failed_again",
            "discarded",
            "handled",
            "discarded",
            "waiting"
        ]
    );
    assert_eq!(
        list(&job, &["--error", "mended", "--state", "waiting"])["letters"][0]["id"],
        id(0)
    );

    let _node = job.node("a");
    job.await_owner("a");
    assert_eq!(dlq(&["redrive", "s", "--group", "not mended yet"]), 1);
    assert_eq!(dlq(&["redrive", "s", "--id", &id(4)]), 1);
    assert_eq!(
        Vec::from_iter(job.outputs().iter().map(Record::key_text)),
        ["0:3", "0:0", "0:4"]
    );
}

#[test]
fn subscriptions_that_share_a_topic_each_have_their_own_letters() {
    let mut job = Job::new(1);
    job.copy_subscription("other").send(0, ["reject it"; 3]);
    let node = job.node("a");
    node.await_messages(6);
    job.await_owner("a");
    assert_eq!(list(&job, &[])["waiting"], 3);
    job.operate(&["dlq", "discard", "other"]);
    let waiting = ["s", "other"].map(|name| job.operate(&["dlq", "list", name])["waiting"].clone());
    assert_eq!(waiting, [3, 0]);
}

#[test]
fn what_the_first_release_has_redriven_is_not_redriven_again() {
    let job = with_letters(1, 4);
    // The second failed again, and that release kept only its group's offset.
    job.kafka.send(
        &job.dead,
        [job.dead_letters().remove(1)].map(|letter| Record {
            timestamp: None,
            ..letter
        }),
    );
    job.kafka
        .commit(&format!("{}.@redrive", job.group), &job.dead, 0, 2, b"");
    assert_eq!(
        states(&job),
        ["handled", "failed_again", "waiting", "waiting", "waiting"]
    );
    let _node = job.node("a");
    job.await_owner("a");
    job.operate(&["dlq", "redrive", "s", "--limit", "1"]);
    assert_eq!(
        states(&job),
        ["handled", "failed_again", "handled", "waiting", "waiting"]
    );
    assert_eq!(
        job.kafka
            .committed(&format!("{}.@redrive", job.group), &job.dead, 0),
        Some(3)
    );
}

#[test]
fn a_hundred_thousand_letters_are_paged_grouped_and_chosen() {
    let job = with_letters(1, 1);
    let model = job.dead_letters().remove(0);
    let letter = |serial: usize| {
        let mut letter = model.clone();
        let error = if serial % 100 == 1 {
            "rare\nand more"
        } else {
            "common"
        };
        for (name, value) in [
            ("wasmill.error", error.into()),
            ("wasmill.offset", serial.to_string()),
        ] {
            letter
                .headers
                .iter_mut()
                .find(|(key, _)| key == name)
                .unwrap()
                .1 = Some(value.into());
        }
        letter
    };
    job.kafka.send(&job.dead, (1..100_000).map(letter));
    let node = job.node("a");
    job.await_owner("a");
    let page = |query: &str| {
        let path = format!("/api/v1/subscriptions/s/dead-letters?{query}");
        wait_for("a page", || {
            Some(node.api("GET", &path, &[], "")).filter(|(status, _)| *status == 200)
        })
        .1
    };
    let last = page("skip=99998");
    assert_eq!(
        json!([last["matching"], last["letters"][1]["offset"]]),
        json!([100_000, 0])
    );
    let groups = last["groups"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(groups.map(|group| json!([group["error"], group["counts"]["waiting"]]))),
        [
            json!(["common", 98_999]),
            json!(["rare", 1000]),
            json!(["not mended yet", 1])
        ]
    );

    job.operate(&["dlq", "redrive", "s", "--error", "and more"]);
    job.operate(&["dlq", "discard", "s", "--error", "common"]);
    assert_eq!(job.outputs().len(), 1000);
    assert_eq!(
        page("")["counts"],
        json!({ "waiting": 1, "handled": 1000, "failed_again": 0, "discarded": 98_999 })
    );
}

#[test]
fn a_traced_letter_without_a_payload_is_redriven_from_the_input() {
    let collector = wasmill_tests::Endpoint::start(|_| wasmill_tests::Reply::new(200));
    let mut job = Job::new(1);
    job.set_top("telemetry.otlp_endpoint", &*collector.origin)
        .set_top("telemetry.sample", 1)
        .set("dead_letter_payload", false)
        .send(0, ["unmended"]);
    let node = job.start();
    node.await_messages(1);
    assert!(job.dead_letters()[0].header("traceparent").ends_with("-01"));
    let fixed = probe(1, "fixed");
    job.replace("handler.wasm", &fixed);
    node.await_handler(&fixed);
    job.operate(&["dlq", "redrive", "s"]);
    assert_eq!(job.output_texts(), ["unmended"]);
}
