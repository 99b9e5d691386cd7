//! `wasmill replay`, and the built-in `filter` and `route`.

use serde_json::{Value, json};
use wasmill_tests::{Endpoint, Job, Record, Reply, probe};

fn replay(job: &Job, more: &[&str], code: i32) -> Value {
    let candidate = job.path("candidate.wasm");
    let exit = job.command(
        &[
            &[
                "replay",
                "s",
                "--json",
                "--handler",
                candidate.to_str().unwrap(),
            ],
            more,
        ]
        .concat(),
    );
    serde_json::from_str(&exit.expect_code(code).stdout).unwrap()
}

#[test]
fn a_replay_shows_the_differences_and_leaves_no_trace() {
    let mut job = Job::new(1);
    job.replace("candidate.wasm", probe(1, "fixed"));
    let record = |(minute, value): (i64, _)| Record {
        timestamp: Some(4_102_444_800_000 + minute * 60_000),
        ..Record::new(0, "k", value)
    };
    job.kafka.set_topic_config(
        &job.input,
        "message.timestamp.after.max.ms",
        "9223372036854775807",
    );
    job.kafka.send(
        &job.input,
        (0..).zip(["a", "unmended", "b", "c", "d"]).map(record),
    );

    let report = replay(&job, &[], 1);
    let counts = |report: &Value| {
        json!([
            report["messages"],
            report["different_outcomes"],
            report["different_outputs"]
        ])
    };
    assert_eq!(
        (counts(&report), &report["examples"][0]["offset"]),
        (json!([5, 1, 0]), &json!(1))
    );
    assert!(report["candidate"]["fuel"].as_u64() > Some(0));
    assert_eq!(counts(&replay(&job, &["--last", "3"], 0)), json!([3, 0, 0]));
    assert_eq!(
        counts(&replay(&job, &["--from", "1", "--to", "3"], 1)),
        json!([2, 1, 0])
    );
    assert_eq!(
        counts(&replay(&job, &["--from", "2100-01-01T00:03:00Z"], 0)),
        json!([2, 0, 0])
    );
    assert_eq!(
        counts(&replay(job.set("settings.tag", "t"), &[], 1)),
        json!([5, 1, 4])
    );
    assert_eq!(
        (job.committed(0), job.outputs(), job.dead_letters()),
        (None, vec![], vec![])
    );
}

#[test]
fn a_replay_makes_requests_only_if_asked() {
    let (mut job, endpoint) = (Job::new(1), Endpoint::start(|_| Reply::new(200)));
    job.replace("candidate.wasm", probe(1, "none"));
    job.set("allow.http", &*endpoint.origin)
        .send(0, [format!("get {}", endpoint.origin)]);
    assert_eq!(replay(&job, &[], 1)["failed_in_both"], 1);
    let log = job
        .command(&["replay", "s", "--settings", "{}"])
        .expect_code(1)
        .log;
    assert!(
        log.contains("nothing was compared") && log.contains("--allow-http"),
        "{log}"
    );
    assert_eq!(endpoint.count(), 0);
    replay(&job, &["--allow-http"], 0);
    assert_eq!(endpoint.count(), 2);
    job.send(0, ["echo", "panic"]);
    replay(&job, &[], 1);
    replay(&job, &["--last", "2"], 0);
    replay(&job, &["--last", "1"], 1);
}

#[test]
fn a_candidate_may_differ_only_in_its_settings() {
    let mut job = Job::new(1);
    job.set("handler", "builtin:redact")
        .set("settings.mask", vec!["a"]);
    job.send(0, [r#"{"a":1,"n":19.90}"#]);
    let replay = |settings| job.command(&["replay", "s", "--json", "--settings", settings]);
    replay(r#"{"mask":["$..a"]}"#).expect_code(0);
    let exit = replay(r#"{"mask":["b"]}"#).expect_code(1);
    assert!(
        exit.stdout.contains(r#"{"a":1,"n":19.90}"#),
        "{}",
        exit.stdout
    );
    assert!(exit.log.contains("`b` matched nothing"), "{}", exit.log);
}

#[test]
fn a_redaction_that_matches_nothing_shows_in_a_metric() {
    let mut job = Job::new(1);
    job.set("handler", "builtin:redact")
        .set("settings.mask", vec!["emial", "l[*].a"]);
    job.send(0, [r#"{"email":"x","l":[{"a":1}]}"#]);
    let metrics = job.start().await_messages(1);
    let counts = |path| {
        let selector = format!("handler_count_total name=matched:{path}");
        Vec::from_iter(metrics.series(&selector).map(|(_, count)| count))
    };
    assert_eq!(["emial", "l[*].a"].map(counts), [[0.0], [1.0]]);
}

#[test]
fn route_sends_each_message_to_the_topic_that_its_content_names() {
    let mut job = Job::new(1);
    let (prefix, special) = (job.input.clone(), format!("{}-de", job.input));
    job.kafka.create_topic(&special, 1, &[]);
    job.set("handler", "builtin:route")
        .set("allow.topics", format!("{prefix}-*"))
        .set("settings.otherwise", "output");
    job.set_toml(
        "settings.routes",
        &format!("[{{ topic = '{prefix}-{{land}}' }}]"),
    )
    .set("retry.attempts", 1);
    job.send(0, [r#"{"land":"de"}"#, "{}", r#"{"land":"../x"}"#]);
    job.run_to_end();
    assert_eq!(
        (
            job.kafka.read(&special).len(),
            job.output_texts(),
            job.dead_letters().len()
        ),
        (1, vec!["{}".into()], 1)
    );
}

#[test]
fn commits_advance_while_a_filter_drops_nearly_everything() {
    let mut job = Job::new(1);
    job.set("handler", "builtin:filter")
        .set_toml("settings.filters", "[{ path = '$', equals = 7 }]");
    job.set("ordering", "key")
        .set("commit_interval", "100ms")
        .send(0, (0..30_000).map(|number| number.to_string()));
    let node = job.start();
    wasmill_tests::wait_until("the commit", || job.committed(0) == Some(30_000));
    assert_eq!(
        node.await_messages(30_000)
            .sum("handler_count_total name=filtered"),
        29_999.0
    );
    assert_eq!(job.output_texts(), ["7"]);
}
