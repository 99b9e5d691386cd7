//! `[batch]`, through `builtin:http-push`. The simulator has the rules, and `languages` the SDKs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};
use wasmill_tests::{Endpoint, Job, Record, Reply, Seen, wait_until};

fn elements(seen: &Seen) -> Vec<Value> {
    serde_json::from_str(&seen.body).unwrap()
}

fn numbers(count: u32) -> impl Iterator<Item = String> {
    (0..count).map(|number| number.to_string())
}

#[test]
fn a_backlog_goes_in_full_batches_that_say_which_offsets_they_hold() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    job.set_toml("batch", "{ max_messages = 100, max_wait = '2s' }")
        .send(0, numbers(250));
    let metrics = job.start().await_messages(250);
    let seen = endpoint.seen();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|seen| &seen.headers["wasmill-offsets"])),
        ["0-99", "100-199", "200-249"]
    );
    assert_eq!(
        Vec::from_iter(seen.iter().flat_map(elements)),
        Vec::from_iter(0..250)
    );
    assert_eq!(seen[0].headers["wasmill-topic"], job.input);
    assert_eq!(metrics.sum("batch_messages_total"), 250.0);
    assert_eq!(metrics.sum("batch_duration_seconds_count"), 3.0);
}

#[test]
fn a_batch_that_is_too_large_or_refused_is_split_and_its_guilty_message_can_be_redriven() {
    let is_strict = Arc::new(AtomicBool::new(true));
    let refuses = is_strict.clone();
    let accepted = move |seen: &Seen| match elements(seen) {
        many if many.len() > 30 => 413,
        some if refuses.load(SeqCst)
            && (some.contains(&json!(41)) || some.contains(&json!(77))) =>
        {
            422
        }
        _ => 200,
    };
    let status = accepted.clone();
    let endpoint = Endpoint::start(move |seen| Reply::new(status(seen)));
    let mut job = Job::pushing(1, &endpoint);
    job.set_toml("batch", "{ max_messages = 101, max_wait = '1s' }")
        .send(0, numbers(100).chain(["not JSON".into()]));
    let node = job.start();
    node.await_messages(101);
    let seen = endpoint.seen();
    let stored = seen.iter().filter(|seen| accepted(seen) == 200);
    assert_eq!(
        Vec::from_iter(stored.flat_map(elements)),
        Vec::from_iter((0..100).filter(|number| ![41, 77].contains(number)))
    );
    let letters = job.dead_letters();
    assert_eq!(
        Vec::from_iter(letters.iter().map(Record::text)),
        ["41", "77", "not JSON"]
    );
    assert!(
        letters
            .iter()
            .all(|letter| letter.header("wasmill.attempts") == "1")
    );

    is_strict.store(false, SeqCst);
    job.await_status("the node", |status| {
        status["subscriptions"][0]["partitions"][0]["owner"].is_string()
    });
    job.command(&["dlq", "redrive", "s", "--error", "422"])
        .expect_code(0);
    let last = endpoint.seen().pop().unwrap();
    assert_eq!(last.body, "[41,77]");
    assert_eq!(last.headers["wasmill-offsets"], "41,77");
}

#[test]
fn a_stop_sends_the_open_batch() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    job.set("batch.max_wait", "100s")
        .set("settings.batch_format", "ndjson")
        .send(0, numbers(3));
    let node = job.start();
    node.await_metric("buffered_bytes", |bytes| bytes >= 3.0 * 96.0);
    assert_eq!(endpoint.count(), 0);
    node.stop().expect_code(0);
    assert_eq!(endpoint.seen()[0].body, "0\n1\n2\n");
    assert_eq!(job.committed(0), Some(3));
}

#[test]
fn a_reload_turns_batches_on_and_replay_runs_them() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    job.send(0, ["1"]);
    let node = job.start();
    node.await_messages(1);
    job.set_toml("batch", "{ max_messages = 2, max_wait = '5s' }")
        .save();
    wait_until("the restart", || {
        node.entries("partitions assigned").len() > 1
    });
    job.send(0, ["2", "3"]);
    node.await_messages(3);
    let bodies = || Vec::from_iter(endpoint.seen().into_iter().map(|seen| seen.body));
    assert_eq!(bodies(), ["1", "[2,3]"]);

    let candidate = json!({ "url": endpoint.origin, "batch_format": "ndjson" }).to_string();
    let replayed = job.operate(&["replay", "s", "--allow-http", "--settings", &candidate]);
    assert_eq!(replayed["messages"], 3);
    assert_eq!(bodies()[2..], ["[1,2]", "1\n2\n", "[3]", "3\n"]);
}

#[test]
fn a_rollback_to_a_version_with_batches_brings_their_format_back() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    job.set_toml("batch", "{}")
        .set("probation", 1)
        .send(0, ["1"]);
    let node = job.start();
    node.await_messages(1);
    job.unset("batch").save();
    wait_until("the restart", || {
        node.entries("partitions assigned").len() > 1
    });
    job.send(0, ["2"]);
    node.await_messages(2);
    job.command(&["rollback", "s"]).expect_code(0);
    job.send(0, ["3", "4"]);
    node.await_messages(4);
    let bodies = Vec::from_iter(endpoint.seen().into_iter().map(|seen| seen.body));
    assert_eq!(bodies, ["[1]", "2", "[3]", "[4]"]);
}

#[test]
fn check_refuses_batches_for_a_handler_that_takes_one_message() {
    let mut job = Job::new(1);
    let refused = job
        .set("handler", "builtin:filter")
        .set_toml("settings", r#"{ filters = [{ path = "a", equals = 1 }] }"#)
        .set_toml("batch", "{}")
        .command(&["check"])
        .expect_code(2);
    assert!(
        refused.log.contains("one message at a time"),
        "{}",
        refused.log
    );
}
