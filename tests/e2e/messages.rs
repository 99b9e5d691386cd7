//! `wasmill tail`, and the messages that the API shows.

use serde_json::{Value, json};
use wasmill_tests::{Job, Record, wait_until};

/// 2026-01-15T08:00:00Z
const START: i64 = 1_768_464_000_000;

/// Ten messages, a second apart, in two partitions in turn. Each one's value is its number.
fn job() -> Job {
    let job = Job::new(2);
    let record = |serial: i64| Record {
        timestamp: Some(START + serial * 1000),
        ..Record::new(serial as i32 % 2, "k", serial.to_string())
    };
    job.kafka.send(&job.input, (0..10).map(record));
    job
}

fn values(lines: &str) -> String {
    let value = |line| {
        serde_json::from_str::<Value>(line).unwrap()["value"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    Vec::from_iter(lines.lines().map(value)).join(" ")
}

#[test]
fn tail_shows_the_last_messages_or_those_from_a_place_and_follows() {
    let job = job();
    let tail = |flags: &[&str]| {
        values(
            &job.command(&[&["tail", &job.input, "--json"], flags].concat())
                .expect_code(0)
                .stdout,
        )
    };
    assert_eq!(tail(&["--limit", "3"]), "7 8 9");
    assert_eq!(tail(&["--from", "earliest", "--limit", "3"]), "0 1 2");
    assert_eq!(tail(&["--from", "3", "--partition", "1"]), "7 9");
    assert_eq!(
        tail(&["--from", "2026-01-15T08:00:07Z", "--limit", "50"]),
        "7 8 9"
    );
    assert_eq!(tail(&["--from", "latest"]), "");
    job.command(&["tail", "no-such-topic"]).expect_code(1);
    job.command(&["tail", &job.input, "--partition", "2"])
        .expect_code(2);

    let following = job.spawn(&[
        "tail", &job.input, "--json", "--follow", "--from", "5", "--limit", "1",
    ]);
    job.send(0, ["new"]);
    assert_eq!(values(&following.wait().expect_code(0).stdout), "new");
}

#[test]
fn saved_messages_reach_wasmill_test_byte_for_byte_and_shown_ones_are_cut_and_harmless() {
    let job = Job::new(1);
    let payloads: [&[u8]; 4] = [
        b"\xff\x00\x1b[2J",
        b"\x1b[2J\n",
        br#"{"n": 1.10}"#,
        &[b'x'; 100_000],
    ];
    let record = |value: &[u8]| Record {
        headers: vec![("h".into(), Some(value[..2].into())), ("none".into(), None)],
        ..Record::new(0, "k", value)
    };
    job.kafka.send(&job.input, payloads.map(record));
    let shown = job.command(&["tail", &job.input]).expect_code(0).stdout;
    assert!(
        !shown.contains('\x1b') && shown.contains("cut at 2048 of 100000 bytes"),
        "{shown}"
    );

    let saved = job
        .command(&["tail", &job.input, "--json"])
        .expect_code(0)
        .stdout;
    job.replace("saved.jsonl", &saved);
    let tried = job.command(&[
        "test",
        job.path("handler.wasm").to_str().unwrap(),
        "--json",
        "--input",
        job.path("saved.jsonl").to_str().unwrap(),
    ]);
    let lines = |text: &str| {
        Vec::from_iter(
            text.lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()),
        )
    };
    let results = lines(&tried.expect_code(0).stdout);
    assert_eq!(lines(&saved)[0]["value_base64"], "/wAbWzJK");
    assert_eq!(results.len(), payloads.len());
    for (result, message) in results.iter().zip(lines(&saved)) {
        for field in ["key", "value", "value_base64", "headers"] {
            assert_eq!(result["outputs"][0][field], message[field], "{field}");
        }
    }

    let node = job.node("a");
    node.await_ready();
    let query = format!("topic={}&partition=0", job.input);
    assert_eq!(
        node.get(
            &format!("/api/v1/subscriptions/s/messages.jsonl?{query}"),
            None
        ),
        (200, saved)
    );
    let (_, page) = node.api(
        "GET",
        &format!("/api/v1/subscriptions/s/messages?{query}&from=3"),
        &[],
        "",
    );
    let value = &page["messages"][0]["value"];
    assert_eq!(
        json!([value["text"].as_str().unwrap().len(), value["size"]]),
        json!([65_536, 100_000])
    );
}

#[test]
fn the_api_shows_only_a_subscriptions_own_topics_and_only_to_a_token_that_may_read_them() {
    let mut job = job();
    job.set_top("admin.token", "writer")
        .set_top("admin.read_token", "reader");
    for (read_messages, for_reader) in [(false, 403), (true, 200)] {
        let node = job.set_top("admin.read_messages", read_messages).node("a");
        node.await_ready();
        wait_until("the outputs", || job.outputs().len() == 10);
        for route in ["messages", "messages.jsonl"] {
            let status = |topic: &str, token| {
                node.get(
                    &format!("/api/v1/subscriptions/s/{route}?topic={topic}&partition=0"),
                    token,
                )
                .0
            };
            let tokens = [None, Some("reader"), Some("writer")];
            assert_eq!(
                tokens.map(|token| status(&job.output, token)),
                [401, for_reader, 200]
            );
            assert_eq!(
                status(&format!("{}.state", job.cluster), Some("writer")),
                404
            );
        }
        node.stop();
    }
}
