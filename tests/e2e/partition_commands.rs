//! `pause`, `resume`, `seek`, `skip` and `dlq`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use wasmill_tests::{Endpoint, Job, Record, Reply, Signal, probe, wait_until};

fn partition(job: &Job, index: usize) -> Value {
    job.status()["subscriptions"][0]["partitions"][index].clone()
}

#[test]
fn a_pause_follows_its_partition_to_another_node_and_back_and_then_runs_out() {
    let job = Job::new(1);
    let first = job.node("a");
    first.await_metric("partitions", |count| count == 1.0);
    let start = Instant::now();
    job.operate(&["pause", "s", "--partition", "0", "--for", "10s"]);
    job.send(0, ["waits"]);
    let second = job.node("b");
    second.await_ready();
    first.stop();
    second.await_metric("partitions", |count| count == 1.0);
    let first = job.node("a");
    second.stop();
    first.await_metric("partitions", |count| count == 1.0);
    wait_until("the message", || !job.outputs().is_empty());
    assert!(start.elapsed() >= Duration::from_secs(10));
    job.assert_each_once_in_order();
}

#[test]
fn a_pause_is_stored_without_a_node_and_shows_the_growing_lag() {
    let job = Job::new(2);
    assert!(
        job.operate(&["pause", "s", "--topic", &job.input])["note"]
            .as_str()
            .unwrap()
            .contains("no node owns")
    );
    job.send(0, ["a"; 1000]);
    let node = job.node("a");
    let lag = |lag: u64| {
        job.await_status("the lag", |status| {
            status["subscriptions"][0]["lag"] == lag
                && status["subscriptions"][0]["partitions"][0]["owner"] == "a"
        })
    };
    lag(1000);
    job.send(0, ["a"; 1000]);
    lag(2000);

    job.operate(&["resume", "s", "--partition", "1"]);
    job.operate(&["pause", "s", "--for", "1h", "--keep-existing"]);
    assert_eq!(
        [0, 1].map(|index| partition(&job, index)["paused_until"].is_null()),
        [true, false]
    );
    assert_eq!(
        (&partition(&job, 1)["state"], job.outputs().len()),
        (&json!("paused"), 0)
    );
    job.operate(&["resume", "s"]);
    node.await_messages(2000);
    job.assert_each_once_in_order();
}

#[test]
fn a_pause_ends_the_requests_to_a_failing_endpoint_and_a_resume_can_reset_the_attempts() {
    let endpoint = Endpoint::start(|_| Reply::new(500));
    let mut job = Job::pushing(1, &endpoint);
    job.set("ordering", "none")
        .set("retry.attempts", "unlimited")
        .set("retry.max_backoff", "100ms")
        .send(0, ["a"; 5]);
    let _node = job.node("a");
    job.await_status("a stuck partition", |status| {
        status["subscriptions"][0]["partitions"][0]["state"] == "stuck"
    });
    assert_eq!(
        partition(&job, 0)["trouble"]["error"],
        "the server answered 500"
    );

    let first_tries = || {
        endpoint
            .seen()
            .iter()
            .filter(|seen| seen.headers["wasmill-retry-count"] == "0")
            .count()
    };
    for (flags, lag, expected) in [(&[][..], 6, 6), (&["--reset-attempts"], 7, 13)] {
        job.operate(&["pause", "s"]);
        let requests = endpoint.count();
        job.send(0, ["a"]);
        wait_until("the lag to be reported", || {
            partition(&job, 0)["lag"] == lag
        });
        assert_eq!(endpoint.count(), requests);
        job.operate(&[&["resume", "s"], flags].concat());
        wait_until("more tries", || {
            endpoint.count() >= requests + 30 && first_tries() >= expected
        });
        assert_eq!(first_tries(), expected);
    }
}

#[test]
fn a_seek_back_survives_a_crash() {
    let mut job = Job::new(1);
    job.set("max_poll_interval", "6s")
        .set("commit_interval", "1h")
        .send(0, ["a", "b", "c"]);
    let node = job.node("a");
    node.await_messages(3);
    job.operate(&["pause", "s"]);
    assert_eq!(
        job.operate(&["seek", "s", "--to", "1"])["results"][0]["partitions"][0]["message"],
        "moved from 3 to 1"
    );
    node.signal(Signal::KILL);
    assert_eq!(job.committed(0), Some(1));
    let node = job.node("a");
    node.await_metric("partition_paused", |paused| paused == 1.0);
    job.operate(&["resume", "s"]);
    node.await_messages(2);
    wait_until("the replay", || {
        job.output_texts() == ["a", "b", "c", "b", "c"]
    });
}

#[test]
fn a_seek_keeps_to_the_watermarks_and_to_its_options() {
    let job = Job::new(1);
    let second = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - 100;
    let record = |index: i64| Record {
        timestamp: Some((second + index) * 1000),
        ..Record::new(0, "k", index.to_string())
    };
    job.kafka.send(&job.input, (0..5).map(record));
    job.kafka.delete_records(&job.input, 0, 1);
    for outside in ["0", "6", "yesterday"] {
        job.command(&["seek", "s", "--to", outside]).expect_code(2);
    }
    job.operate(&["seek", "s", "--to", "latest"]);
    assert_eq!(
        (job.committed(0), &partition(&job, 0)["committed"]),
        (Some(5), &json!(5)),
        "with no node"
    );

    let node = job.node("a");
    node.await_metric("partitions", |count| count == 1.0);
    job.operate(&["pause", "s"]);
    let seek = |flags: &[&str]| {
        job.operate(&[&["seek", "s", "--to"], flags].concat())["results"][0]["partitions"][0]["message"].clone()
    };
    assert_eq!(seek(&["earliest", "--dry-run"]), "would move from 5 to 1");
    assert_eq!(seek(&["2", "--unless-past"]), "left at 5, which is past 2");
    assert_eq!(seek(&["earliest"]), "moved from 5 to 1");
    let time = std::process::Command::new("date")
        .args(["-uIseconds", &format!("-d@{}", second + 3)])
        .output()
        .unwrap()
        .stdout;
    assert_eq!(
        seek(&[
            str::from_utf8(&time).unwrap().trim(),
            "--unless-past",
            "--resume"
        ]),
        "moved from 1 to 3"
    );
    wait_until("the rest", || job.output_texts() == ["3", "4"]);
}

#[test]
fn a_seek_on_a_busy_partition_takes_effect_between_messages_and_only_at_its_owner() {
    let mut job = Job::new(2);
    job.set("ordering", "key")
        .set("inflight", 3)
        .send(0, ["sleep 100"; 5000]);
    let nodes = [job.node("a"), job.node("b")];
    nodes
        .iter()
        .for_each(|node| _ = node.await_metric("partitions", |count| count == 1.0));
    let seek = job.operate(&["seek", "s", "--partition", "0", "--to", "4999"]);
    let outcomes = seek["results"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|result| result["partitions"].as_array().unwrap());
    let [outcome] = Vec::from_iter(outcomes)[..] else {
        panic!("{seek}")
    };
    let handled: usize = outcome["message"]
        .as_str()
        .unwrap()
        .split(' ')
        .nth(2)
        .unwrap()
        .parse()
        .unwrap();
    wait_until("the end", || job.committed(0) == Some(5000));
    assert_eq!(job.outputs().len(), handled + 1);
}

#[test]
fn skip_gives_up_on_the_named_offset_and_no_other() {
    let mut job = Job::new(1);
    job.set("on_failure", "block")
        .set("commit_interval", "1h")
        .send(0, ["a", "reject one", "reject two", "b"]);
    let skip = |offset: &str| job.command(&["skip", "s", "--partition", "0", "--offset", offset]);
    assert!(skip("1").expect_code(1).stdout.contains("no node owns"));
    let node = job.node("a");
    wait_until("the first", || partition(&job, 0)["trouble"]["offset"] == 1);
    assert!(skip("2").expect_code(1).stdout.contains("not being tried"));
    skip("1").expect_code(0);
    assert_eq!(job.committed(0), Some(2));
    wait_until("the second", || {
        partition(&job, 0)["trouble"]["error"] == "two"
    });
    skip("1").expect_code(1);
    job.operate(&["pause", "s"]);
    skip("2").expect_code(0);
    job.operate(&["resume", "s"]);
    assert_eq!(
        node.await_messages(4).sum("messages_total outcome=skipped"),
        2.0
    );
    wait_until("the rest", || job.output_texts() == ["a", "b"]);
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
        job.await_status("an owner", |status| {
            status["subscriptions"][0]["partitions"][0]["owner"] == "a"
        });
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
            ("2", 7, 5)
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
    job.await_status("an owner", |status| {
        status["subscriptions"][0]["partitions"][0]["owner"] == "a"
    });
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
    job.await_status("an owner", |status| {
        status["subscriptions"][0]["partitions"][0]["owner"] == "a"
    });
    let redrive = job.spawn(&["dlq", "redrive", "s", "--timeout", "2s"]);
    node.await_metric("handler_count_total name=calls", |calls| calls >= 3.0);
    node.stop();
    redrive.wait().expect_code(1);
    let _node = job.node("a");
    job.await_status("an owner", |status| {
        status["subscriptions"][0]["partitions"][0]["owner"] == "a"
    });
    job.operate(&["dlq", "redrive", "s"]);
    assert_eq!(
        Vec::from_iter(job.outputs().iter().map(Record::key_text)),
        Vec::from_iter((0..30).map(|serial| format!("0:{serial}")))
    );
}

fn await_owner(job: &Job, node: &str) {
    job.await_status("an owner", |status| {
        status["subscriptions"][0]["partitions"][0]["owner"] == node
    });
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
    await_owner(&job, "a");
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
    await_owner(&job, "b");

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
