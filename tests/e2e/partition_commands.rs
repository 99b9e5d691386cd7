//! `pause`, `resume`, `seek` and `skip`.

use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use wasmill_tests::{Endpoint, Job, Record, Reply, Signal, wait_until};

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
    assert_eq!(
        job.operate(&["seek", "s", "--to", "latest"])["partitions"][0]["skipped"],
        4
    );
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
fn skip_cancels_a_running_call_and_says_so_truly() {
    let mut job = Job::new(1);
    job.set("limits.timeout", "1h")
        .send(0, ["a", "sleep 3600000", "b"]);
    let node = job.node("a");
    node.await_metric("handler_count_total name=calls", |calls| calls == 2.0);
    job.await_owner("a");
    let skip = job.operate(&["skip", "s", "--partition", "0", "--offset", "1"]);
    assert_eq!(skip["partitions"][0]["message"], "offset 1 is skipped");
    assert_eq!(
        node.await_messages(3).sum("messages_total outcome=skipped"),
        1.0
    );
    assert_eq!(job.output_texts(), ["a", "b"]);
}

#[test]
fn a_paused_partition_still_shows_its_error_and_a_message_that_retention_has_deleted_can_be_skipped()
 {
    let mut job = Job::new(1);
    job.set("on_failure", "block")
        .send(0, ["reject no good", "b"]);
    let _node = job.node("a");
    wait_until("a stuck partition", || {
        partition(&job, 0)["state"] == "stuck"
    });
    let pause = job.operate(&["pause", "s"]);
    assert_eq!(
        pause["partitions"][0]["message"],
        "paused, and still stuck on offset 0"
    );
    let shown = job.command(&["status"]).expect_code(0).stdout;
    assert!(
        shown.contains("paused, stuck") && shown.contains("no good"),
        "{shown}"
    );

    job.operate(&["resume", "s"]);
    job.kafka.delete_records(&job.input, 0, 1);
    job.operate(&["skip", "s", "--partition", "0", "--offset", "0"]);
    wait_until("the next", || job.output_texts() == ["b"]);
}

#[test]
fn a_seek_says_which_partitions_moved_when_the_owner_of_another_is_dead() {
    let job = Job::new(2);
    job.send(0, ["a"]);
    job.send(1, ["a"]);
    let nodes = [job.node("a"), job.node("b")];
    let owners = |status: &Value| {
        [0, 1].map(|index| status["subscriptions"][0]["partitions"][index]["owner"].clone())
    };
    let status = job.await_status("a partition each", |status| {
        ["a", "b"]
            .iter()
            .all(|id| owners(status).contains(&json!(id)))
            && status["subscriptions"][0]["lag"] == 0
    });
    nodes[1].signal(Signal::KILL);
    let seek = job
        .command(&["seek", "s", "--to", "earliest", "--timeout", "3s", "--json"])
        .expect_code(1);
    let seek: Value = serde_json::from_str(&seek.stdout).unwrap();
    assert_eq!(seek["state"], "failed");
    assert_eq!(
        [0, 1].map(|index| seek["partitions"][index]["effect"].clone()),
        owners(&status).map(|owner| if owner == "a" { "done" } else { "unowned" })
    );
}

#[test]
fn a_seek_and_its_preview_count_the_messages_skipped_and_repeated_with_and_without_an_owner() {
    let mut job = Job::new(1);
    job.set("on_failure", "block").set("commit_interval", "1h");
    job.send(0, ["a", "b", "reject", "c", "d"]);
    let node = job.node("a");
    wait_until("a stuck partition", || {
        partition(&job, 0)["state"] == "stuck"
    });
    let counts = |flags: &[&str]| {
        let result = &job.operate(&[&["seek", "s", "--to"], flags].concat())["partitions"][0];
        json!([result["skipped"], result["repeated"]])
    };
    let future = "2999-01-01T00:00:00Z";
    // Nothing is committed yet, so only the owner knows.
    assert_eq!(counts(&[future, "--dry-run"]), json!([3, 0]));
    assert_eq!(counts(&["earliest", "--dry-run"]), json!([0, 2]));
    node.stop();
    assert_eq!(job.output_texts(), ["a", "b"]);
    assert_eq!(counts(&[future, "--dry-run"]), json!([3, 0]));
    let shown = job
        .command(&["seek", "s", "--to", future])
        .expect_code(0)
        .stdout;
    assert!(
        shown.contains("moved from 2 to 5; 3 skipped, 0 handled again"),
        "{shown}"
    );
}

#[test]
fn a_pause_says_that_it_ends_one_without_end() {
    let job = Job::new(2);
    job.operate(&["pause", "s", "--partition", "1"]);
    let note = |flags: &[&str]| {
        job.operate(&[&["pause", "s", "--for", "30s"], flags].concat())["note"].to_string()
    };
    assert!(!note(&["--keep-existing"]).contains("replaces"));
    let note = note(&[]);
    assert!(
        note.contains(&format!("replaces a pause without end on {}/1,", job.input)),
        "{note}"
    );
}
