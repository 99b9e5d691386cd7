use serde_json::json;
use wasmill_tests::{Job, Record, probe, wait_until};

use super::{await_outputs, await_totals, begin, send, tallying};

#[test]
fn only_a_message_that_succeeds_changes_its_own_keys_state_through_a_reload() {
    for ordering in ["partition", "key"] {
        let mut job = tallying(1);
        job.set("ordering", ordering)
            .set("retry.attempts", 3)
            .set_toml("stores.totals", "{ max_value = '1KiB' }");
        let node = job.start();
        begin(&job);
        let failures = ["retry 2", "reject no", "panic now", "fill 2000", "drop"];
        send(&job, 0, &failures.map(|value| ("a", value)));
        send(&job, 0, &[("a", "keyless"), ("b", "other")]);
        job.kafka.send(
            &job.input,
            [Record {
                key: None,
                ..Record::new(0, "", "lost")
            }],
        );
        node.await_messages(9);
        job.replace("handler.wasm", probe(1, "none"));
        node.await_handler(&probe(1, "none"));
        send(&job, 0, &[("a", "last")]);

        let outputs = await_outputs(&job, 6);
        let mut totals = Vec::from_iter(
            outputs[2..]
                .iter()
                .map(|each| (each.text(), each.header("total"))),
        );
        totals.sort();
        assert_eq!(
            totals,
            [
                ("keyless", "17"),
                ("last", "27"),
                ("other", "8"),
                ("retry 2", "4")
            ]
        );
        let errors = Vec::from_iter(
            job.dead_letters()
                .iter()
                .map(|each| each.header("wasmill.error").to_owned()),
        );
        assert_eq!(errors.len(), 4);
        for words in ["`max_value` is 1", "the message has no key"] {
            assert!(
                errors.iter().any(|error| error.contains(words)),
                "{errors:?}"
            );
        }
        let metrics = node.await_metric("messages_total", |count| count == 10.0);
        assert_eq!(metrics.sum("timers_fired_total"), 1.0);
        assert_eq!(metrics.sum("outputs_total"), 6.0);
    }
}

#[test]
fn a_timer_by_message_time_outlives_its_node_and_waits_for_a_message_of_any_key() {
    let job = tallying(1);
    let at = |timestamp, key, value| Record {
        timestamp: Some(timestamp),
        ..Record::new(0, key, value)
    };
    let start = 1_700_000_000_000;
    job.kafka.set_topic_config(&job.input, "retention.ms", "-1");
    job.kafka
        .set_topic_config(&job.output, "retention.ms", "-1");
    job.kafka
        .send(&job.input, (0..50).map(|_| at(start, "a", "drop")));
    job.kafka.send(
        &job.input,
        [at(start, "b", "set"), at(start + 999, "c", "drop")],
    );
    let node = job.node("one");
    assert_eq!(await_totals(&job, 2).len(), 2);

    let state = job.operate(&["state", "get", "s", "b"]);
    assert_eq!(state["values"][0]["value"]["text"], "51");
    assert_eq!(
        state["timers"],
        json!([{ "partition": 0, "step": null, "name": "50", "clock": "message", "at": start + 1000 }])
    );
    let text = job
        .command(&["state", "get", "s", "Yg==", "--base64"])
        .expect_code(0)
        .stdout;
    assert!(
        text.contains("totals  total") && text.contains("2023-11-14T22:13:21Z"),
        "{text}"
    );
    node.stop().expect_code(0);

    std::fs::remove_dir_all(job.path("state/state")).unwrap();
    let _node = job.node("two");
    job.kafka.send(
        &job.input,
        [at(start - 5, "c", "old"), at(start + 1000, "c", "drop")],
    );
    assert_eq!(await_totals(&job, 4)[2..], ["c old 105", "b timer 50 102"]);
    let outputs = job.outputs();
    assert_eq!(outputs[2].header("time"), (start + 999).to_string());
    assert_eq!(outputs[3].timestamp, Some(start + 1000));
    assert_eq!(
        job.operate(&["state", "get", "s", "b"])["timers"],
        json!([])
    );
}

#[test]
fn a_timer_that_keeps_failing_becomes_a_dead_letter_and_is_gone() {
    let mut job = tallying(1);
    // Without an `output`, the timer's has nowhere to go.
    job.unset("output").set("retry.attempts", 2);
    send(&job, 0, &[("a", "drop")]);
    let _node = job.start();
    wait_until("a letter", || !job.dead_letters().is_empty());
    let letters = job.dead_letters();
    assert_eq!(
        (letters[0].key_text(), letters[0].header("wasmill.offset")),
        ("a", "-1")
    );
    let state = job.operate(&["state", "get", "s", "a"]);
    assert_eq!(
        (&state["values"][0]["value"]["text"], &state["timers"]),
        (&json!("1"), &json!([]))
    );
    assert_eq!(
        job.operate(&["dlq", "list", "s"])["letters"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_value_is_gone_after_its_time_to_live() {
    let mut job = Job::new(1);
    job.set("settings.tally", true)
        .set("stores.totals.ttl", "500ms");
    send(&job, 0, &[("a", "first")]);
    let _node = job.start();
    assert_eq!(await_totals(&job, 2), ["a first 1", "a timer 0 1"]);
    let changelog = format!("{}.store.totals", job.group);
    assert_eq!(
        job.kafka.topic_config(&changelog, "cleanup.policy"),
        "compact,delete"
    );
    wait_until("its end", || {
        job.operate(&["state", "get", "s", "a"])["values"] == json!([])
    });
}

#[test]
fn a_replay_has_state_of_its_own() {
    let job = tallying(1);
    job.replace("candidate.wasm", probe(1, "fixed"));
    let node = job.start();
    begin(&job);
    send(
        &job,
        0,
        &[("a", "unmended"), ("a", "third"), ("b", "fourth")],
    );
    await_outputs(&job, 4);
    node.stop();
    let changelog = format!("{}.store.totals", job.group);
    let end = job.kafka.end(&changelog, 0);

    let candidate = job.path("candidate.wasm");
    let arguments = [
        "replay",
        "s",
        "--json",
        "--from",
        "1",
        "--handler",
        candidate.to_str().unwrap(),
    ];
    let report: serde_json::Value = job
        .command(&arguments)
        .expect_code(1)
        .stdout
        .parse()
        .unwrap();
    let totals = ["configured", "candidate"]
        .map(|side| &report["examples"][1][side]["outputs"][0]["headers"][0]["value"]);
    assert_eq!(json!(totals), json!(["3", "5"]), "{report}");
    assert_eq!(job.kafka.end(&changelog, 0), end);
}

#[test]
fn a_timer_whose_output_cannot_be_written_fails_no_message_of_its_key() {
    let mut job = tallying(1);
    job.unset("output").set("retry.attempts", 2);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let at = |timestamp| Record {
        timestamp: Some(timestamp),
        ..Record::new(0, "a", "drop")
    };
    job.kafka.send(
        &job.input,
        (0..60).map(|offset| at(now + i64::from(offset > 50) * 1000)),
    );
    let node = job.start();
    wait_until("both timers' letters", || job.dead_letters().len() >= 2);
    node.await_metric("messages_total outcome=done", |count| count == 60.0);
    assert!(
        job.dead_letters()
            .iter()
            .all(|letter| letter.header("wasmill.offset") == "-1")
    );
}

#[test]
fn a_timer_outlives_its_handlers_move_into_steps() {
    let mut job = Job::new(1);
    job.set("handler", "builtin:window")
        .set("settings.size", "1m");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let at = |timestamp| {
        [Record {
            timestamp: Some(timestamp),
            ..Record::new(0, "a", "1")
        }]
    };
    job.kafka.send(&job.input, at(now - 120_000));
    job.run_to_end();
    let steps =
        "[{ handler = 'builtin:dedupe' }, { handler = 'builtin:window', settings.size = '1m' }]";
    job.unset("handler")
        .unset("settings.size")
        .set_toml("steps", steps);
    job.kafka.send(&job.input, at(now));
    job.run_to_end();
    assert!(await_outputs(&job, 1)[0].text().contains(r#""count":1"#));
    assert_eq!(job.dead_letters(), []);
}

#[test]
fn a_fallback_whose_store_has_left_the_config_waits_for_it_and_dead_letters_nothing() {
    let mut job = tallying(1);
    let node = job.set("probation", 1).set("retry.attempts", 1).start();
    begin(&job);
    node.await_log("has passed probation");

    let broken = probe(1, "crash");
    job.replace("broken.wasm", &broken);
    job.set("handler", "broken.wasm")
        .unset("stores.totals")
        .set_toml("stores.sums", "{}")
        .save();
    node.await_handler(&broken);
    send(&job, 0, &[("a", "second")]);
    node.await_log("there is no store");

    job.set_toml("stores.totals", "{}").save();
    assert_eq!(await_totals(&job, 3)[2], "a second 4");
    assert!(job.dead_letters().is_empty());
}
