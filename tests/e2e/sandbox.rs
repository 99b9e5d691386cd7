//! Each limit, from both sides.

use std::iter::repeat_n;

use wasmill_tests::{Job, handler};

/// Runs the messages with one attempt each, and returns the errors of those that failed.
/// All others must have come out.
fn errors(job: &mut Job, messages: &[&str]) -> Vec<(String, String)> {
    job.set("retry.attempts", 1)
        .send(0, messages.iter().copied());
    job.run_to_end();
    let dead: Vec<(String, String)> = job
        .dead_letters()
        .iter()
        .map(|dead| (dead.text().into(), dead.header("wasmill.error").into()))
        .collect();
    assert_eq!(job.outputs().len() + dead.len(), messages.len());
    dead
}

/// Only `over` fails, with all of `words` in its error, and `under` works before and after it.
#[track_caller]
fn assert_limit(job: &mut Job, under: &str, over: &str, words: &[&str]) {
    let errors = errors(job, &[under, over, under]);
    assert!(
        matches!(&errors[..], [(message, error)] if message == over && words.iter().all(|word| error.contains(word))),
        "{errors:#?}"
    );
}

#[test]
fn fuel() {
    assert_limit(
        Job::new(1).set("limits.fuel", 5_000_000),
        "burn 1000",
        "burn 10000000",
        &["`limits.fuel` (5000000)", "probe::burn"],
    );
}

#[test]
fn an_endless_loop_ends_at_the_timeout_with_a_backtrace() {
    assert_limit(
        Job::new(1).set("limits.timeout", "2s"),
        "burn 1000",
        "loop",
        &["`limits.timeout` (2s)", "probe::burn"],
    );
}

#[test]
fn the_timeout_covers_a_sleep_in_the_host() {
    assert_limit(
        Job::new(1).set("limits.timeout", "2s"),
        "sleep 50",
        "sleep 3600000",
        &["`limits.timeout` (2s)"],
    );
}

#[test]
fn the_timeout_covers_host_calls_that_burn_no_fuel() {
    assert_limit(
        Job::new(1).set("limits.timeout", "2s"),
        "echo",
        "host-loop",
        &["`limits.timeout` (2s)"],
    );
}

#[test]
fn memory() {
    assert_limit(
        Job::new(1).set("limits.memory", "32MiB"),
        "allocate 28",
        "allocate 33",
        &["`limits.memory` (32.0 MiB)"],
    );
}

#[test]
fn output() {
    assert_limit(
        Job::new(1).set("limits.output", "100kB"),
        "emit 99990",
        "emit 100001",
        &["`limits.output`"],
    );
    assert_limit(
        Job::new(1).set("limits.output", "100kB"),
        "emit 10",
        "emit 50000000",
        &["`limits.output`"],
    );
}

#[test]
fn handles() {
    assert_limit(
        &mut Job::new(1),
        "handles 2000",
        "handles 10001",
        &["10000 handles"],
    );
}

#[test]
fn random_bytes() {
    assert_limit(
        &mut Job::new(1),
        "random 1048576",
        "random 1048577",
        &["1048576"],
    );
}

#[test]
fn a_negative_timestamp_fails_on_a_node_and_in_a_trial_alike() {
    let mut job = Job::new(1);
    assert_limit(
        &mut job,
        "timestamp 1",
        "timestamp -1",
        &["negative timestamp"],
    );
    job.replace("in.jsonl", r#"{"value":"timestamp -1"}"#);
    let [wasm, input] =
        ["handler.wasm", "in.jsonl"].map(|name| job.path(name).to_str().unwrap().to_owned());
    let trial = job.command(&["test", &wasm, "--input", &input, "--json"]);
    assert!(
        trial.stdout.contains("negative timestamp"),
        "{}{}",
        trial.stdout,
        trial.log
    );
}

#[test]
fn a_log_line_is_cut_at_its_limit() {
    let job = Job::new(1);
    job.send(
        0,
        [
            format!("log {}", "a".repeat(8192)),
            format!("log {}", "b".repeat(8193)),
        ],
    );
    let log = job.run_to_end().log;
    assert!(
        log.contains(&"a".repeat(8192))
            && log.contains(&"b".repeat(8000))
            && !log.contains(&"b".repeat(8193))
    );
}

#[test]
fn stack() {
    assert_limit(
        &mut Job::new(1),
        "recurse 1000",
        "recurse 100000000",
        &["crashed", "probe::recurse"],
    );
}

#[test]
fn a_panic_shows_its_message_and_readable_frames_in_both_kinds_of_module() {
    for target in ["wasm32-wasip2", "wasm32-unknown-unknown"] {
        let mut job = Job::new(1);
        job.set("handler", handler("probe", target).to_str().unwrap());
        assert_limit(
            &mut job,
            "echo",
            "panic no such customer",
            &["no such customer", "lib.rs", "\n  at probe::explode\n"],
        );
    }
}

#[test]
fn a_slow_leak_fails_no_message() {
    assert_eq!(
        errors(Job::new(1).set("limits.memory", "8MiB"), &["leak 100"; 500]),
        []
    );
    assert_eq!(errors(&mut Job::new(1), &["handles 100"; 300]), []);
}

#[test]
fn a_leak_is_not_blamed_on_the_message_that_needs_the_room() {
    assert_eq!(
        errors(
            Job::new(1).set("limits.memory", "32MiB"),
            &["leak 10000", "allocate 25"]
        ),
        []
    );
}

#[test]
fn a_handler_sees_no_files_sockets_or_variables() {
    let job = Job::new(1);
    job.send(0, ["peek"]);
    job.run_to_end();
    assert_eq!(job.output_texts(), ["files=false socket=false variables=0"]);
}

#[test]
fn a_gigabyte_of_printing_is_capped_and_counted() {
    let mut job = Job::new(1);
    job.set("limits.timeout", "5m")
        .send(0, ["log hello\nthere", "print 1024"]);
    let node = job.start();
    let dropped = node
        .await_messages(2)
        .sum("handler_log_dropped_bytes_total");
    assert!(
        (dropped - f64::from(1 << 30)).abs() < 200_000.0,
        "{dropped}"
    );
    assert!(
        node.status("VmHWM") < 512 << 10,
        "what was printed has been kept"
    );
    let log = node.stop().log;
    assert!(
        log.len() < 100_000 && log.contains("dropped_bytes"),
        "{} bytes",
        log.len()
    );
    assert!(log.contains(r#""partition":0,"offset":0,"text":"hello\nthere""#));
}

#[test]
fn counters_are_served_up_to_their_limit() {
    let job = Job::new(1);
    job.send(0, repeat_n("count 120", 2));
    let metrics = job.start().await_messages(2);
    assert_eq!(metrics.series("handler_count_total").count(), 100);
    assert_eq!(metrics.sum("handler_count_total name=counter-98"), 2.0);
    assert_eq!(metrics.sum("handler_counts_refused_total"), 42.0);
}

#[test]
fn time_queued_for_a_worker_does_not_count_toward_the_timeout() {
    let mut job = Job::new(9);
    job.set_top("node.workers", 1)
        .set("limits.timeout", "1s")
        .set("retry.attempts", 1);
    job.kafka.send(
        &job.input,
        (0..9).flat_map(|partition| job.numbered(partition, ["loop"])),
    );
    let node = job.start();
    // Nine loops that share one worker each get their full second, instead of a ninth of it.
    assert!(node.await_messages(9).sum("running_seconds_total") >= 8.9);
}

#[test]
fn a_secret_setting_stays_out_of_logs_and_dead_letters() {
    let mut job = Job::new(1);
    job.set("settings.token", "hunter2-hunter2")
        .set("retry.attempts", 1)
        .set("dead_letter_payload", false);
    job.send(0, [format!("reject {}hunter2-hunter2", "x".repeat(8183))]);
    job.send(
        0,
        [
            "log-token",
            "reject bad hunter2-hunter2",
            "panic hunter2-hunter2",
        ],
    );
    let log = job.run_to_end().log;
    assert!(
        log.contains("the token is [secret]") && !log.contains("hunter2"),
        "{log}"
    );
    assert!(
        job.dead_letters()[1..]
            .iter()
            .all(|dead| dead.header("wasmill.error").contains("[secret]"))
    );
}

#[test]
fn plain_commands_get_fresh_memory_however_many_run_at_once() {
    let mut job = Job::new(1);
    job.set(
        "handler",
        handler("command", "wasm32-wasip2").to_str().unwrap(),
    );
    job.set("ordering", "none")
        .set("inflight", 100)
        .set("retry.attempts", 1);
    job.send(
        0,
        repeat_n("count 0", 100).chain(repeat_n("count 2000", 200)),
    );
    let node = job.start();
    node.await_metric("instances", |instances| instances > 64.0);
    node.await_messages(300);
    node.stop();
    assert_eq!(job.output_texts(), ["1"; 300]);
}

#[test]
fn a_message_that_needs_too_much_memory_is_not_tried_on_every_warm_instance() {
    let mut job = Job::new(1);
    job.set("ordering", "none");
    job.set("limits.memory", "32MiB");
    job.set("retry.attempts", 1);
    job.set("probation", 0);
    job.send(0, repeat_n("sleep 1000", 30));
    let node = job.start();
    let warm = node.await_messages(30).sum("instances");
    assert!(warm >= 5.0, "{warm} instances are too few to show anything");

    job.send(0, ["allocate 33"]);
    let calls = node
        .await_messages(31)
        .sum("handler_count_total name=calls");
    let runs = calls - 30.0;
    assert!((1.0..=2.0).contains(&runs), "it ran {runs} times");
    let dead = job.dead_letters();
    assert_eq!(dead.len(), 1);
    assert!(dead[0].header("wasmill.error").contains("`limits.memory`"));
}
