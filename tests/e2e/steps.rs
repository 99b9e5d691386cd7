//! Several handlers in a row.

use std::iter::repeat_n;

use serde_json::{Value, json};
use wasmill_tests::{Endpoint, Job, Node, Record, Reply, hash, meanwhile, probe};

const PAID: &str =
    r#"{ handler = "builtin:filter", settings.filters = [{ path = "paid", equals = true }] }"#;

const TWICE: &str = r#"{ handler = "builtin:route", allow.topics = ["a", "b"], settings = { every = true, routes = [{ topic = "a" }, { topic = "b" }] } }"#;

fn with_steps(partitions: i32, steps: &[&str]) -> Job {
    let mut job = Job::new(partitions);
    job.replace("second.wasm", probe(0, "none"));
    job.unset("handler")
        .set_toml("steps", &format!("[{}]", steps.join(", ")));
    job
}

/// Two probes that have passed a probation of 5, with one attempt for each message.
fn proven(partitions: i32) -> (Job, Node) {
    let steps = [
        r#"{ handler = "handler.wasm", name = "first" }"#,
        r#"{ handler = "second.wasm" }"#,
    ];
    let mut job = with_steps(partitions, &steps);
    job.set("probation", 5)
        .set("retry.attempts", 1)
        .send(0, repeat_n("echo", 5));
    let node = job.start();
    node.await_messages(5);
    node.await_metric("handler_probation_remaining", |owed| owed == 0.0);
    (job, node)
}

fn runs(node: &Node, step: &str, wasm: &[u8]) {
    let selector = format!("handler_info step={step} hash={}", hash(wasm));
    node.await_metric(&selector, |info| info == 1.0);
}

fn push_to(endpoint: &Endpoint) -> String {
    format!(
        r#"{{ handler = "builtin:http-push", settings.url = "{}" }}"#,
        endpoint.origin
    )
}

#[test]
fn each_step_gets_the_outputs_of_the_one_before_and_has_its_own_figures() {
    for ordering in ["partition", "key", "none"] {
        let mask = r#"{ handler = "builtin:redact", settings.mask = ["mail"] }"#;
        let mut job = with_steps(
            2,
            &[
                PAID,
                mask,
                r#"{ handler = "handler.wasm", settings.tag = "t" }"#,
            ],
        );
        let order =
            |id: u32| json!({ "id": id, "mail": "a", "paid": id.is_multiple_of(3) }).to_string();
        job.set("ordering", ordering).set("probation", 3);
        (0..2).for_each(|partition| job.send(partition, (0..900).map(order)));
        let node = job.start();
        let metrics = node.await_messages(1800);
        let calls = |step| metrics.sum(&format!("step_calls_total step={step} outcome=done"));
        assert_eq!(calls("handler"), 600.0);
        assert!(calls("filter") >= 1800.0 && calls("redact") >= 600.0);
        let fuel = |step| metrics.sum(&format!("step_fuel_total step={step}"));
        assert!(fuel("filter") > 0.0 && metrics.sum("fuel_total") > fuel("filter"));
        let status = job.await_status("the steps' figures", |status| {
            status["subscriptions"][0]["nodes"][0]["steps"][2]["usage"]["done"] == 600
        });
        assert_eq!(
            status["subscriptions"][0]["nodes"][0]["steps"][1]["handler"]["location"],
            "builtin:redact"
        );
        assert!(job.command(&["status", "s"]).stdout.contains("redact"));
        node.stop();
        let outputs = job.outputs();
        assert_eq!(outputs.len(), 600);
        assert!(
            outputs
                .iter()
                .all(|each| each.header("tag") == "t"
                    && each.text().contains(r#""***","paid":true"#))
        );
    }
}

#[test]
fn a_message_fails_as_a_whole_and_its_letter_names_the_step() {
    let first = r#"{ handler = "handler.wasm", name = "split" }"#;
    let mut job = with_steps(
        1,
        &[
            first,
            r#"{ handler = "second.wasm", limits.output = "1KiB" }"#,
        ],
    );
    job.set("retry.attempts", 2).send(
        0,
        ["a", "two-then-noise 5000", "reject no", "b", "retry 1", "c"],
    );
    job.run_to_end();
    assert_eq!(job.output_texts(), ["a", "b", "retry 1", "c"]);
    let letters = job.dead_letters();
    let notes = |letter: &Record| {
        [
            letter.text(),
            letter.header("wasmill.step"),
            letter.header("wasmill.error"),
        ]
        .map(String::from)
    };
    assert_eq!(
        Vec::from_iter(letters.iter().map(notes)),
        [
            [
                "two-then-noise 5000",
                "second",
                "step 2 (second): the handler returned more than `limits.output` (1.0 KiB)"
            ],
            ["reject no", "split", "step 1 (split): no"],
        ]
    );
}

#[test]
fn a_step_has_only_its_own_permissions_and_its_choice_of_topic_holds() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::new(1);
    let (other, origin) = (format!("{}-other", job.output), &endpoint.origin);
    job.kafka.create_topic(&other, 1, &[]);
    let steps = format!(
        r#"[{{ handler = "handler.wasm", allow.topics = "{other}" }},
            {{ handler = "handler.wasm", settings.show_headers = true, allow.http = "{origin}" }}]"#
    );
    job.unset("handler")
        .set_toml("steps", &steps)
        .set("retry.attempts", 1);
    job.send(
        0,
        [
            format!("topic {other}"),
            format!("get {origin}"),
            format!("topic {}", job.dead),
        ],
    );
    job.run_to_end();
    assert_eq!(
        (
            job.kafka.read(&other).len(),
            job.outputs().len(),
            endpoint.count()
        ),
        (1, 0, 0)
    );
    let letters = job.dead_letters();
    assert_eq!(
        Vec::from_iter(letters.iter().map(|each| each.header("wasmill.step"))),
        ["handler", "handler"]
    );
}

#[test]
fn requests_are_made_once_and_the_parts_of_a_message_have_ids_of_their_own() {
    let endpoint = Endpoint::start(|_| Reply::after(3));
    let job = with_steps(
        1,
        &[
            r#"{ handler = "handler.wasm" }"#,
            &push_to(&endpoint),
            &push_to(&endpoint),
        ],
    );
    job.send(
        0,
        ["two-then-noise 3", "drop"]
            .into_iter()
            .chain(repeat_n("echo", 150)),
    );
    job.run_to_end();
    let ids = endpoint.seen().into_iter().map(|seen| {
        seen.headers["wasmill-message-id"]
            .to_str()
            .unwrap()
            .replace(&job.input, "")
    });
    let parts = (1..=3).map(|part| format!(":0:0:{part}"));
    assert_eq!(
        Vec::from_iter(ids),
        Vec::from_iter(parts.chain((2..152).map(|offset| format!(":0:{offset}"))))
    );
}

#[test]
fn the_last_step_gets_the_batch_and_a_split_spares_the_messages_that_never_reached_it() {
    let endpoint =
        Endpoint::start(|seen| Reply::new(if seen.body.contains('!') { 400 } else { 200 }));
    let mut job = with_steps(1, &[PAID, &push_to(&endpoint)]);
    let order = |id: u32| {
        json!({ "id": id, "note": if id == 14 { "!" } else { "" }, "paid": id.is_multiple_of(2) })
            .to_string()
    };
    job.set("batch.max_messages", 10)
        .send(0, (0..30).map(order));
    job.run_to_end();
    let bodies = endpoint
        .seen()
        .into_iter()
        .filter(|seen| !seen.body.contains('!'));
    let batches =
        Vec::from_iter(bodies.map(|seen| serde_json::from_str::<Vec<Value>>(&seen.body).unwrap()));
    assert!(batches.iter().any(|batch| batch.len() > 1));
    let ids = batches
        .iter()
        .flatten()
        .map(|each| each["id"].as_u64().unwrap());
    assert_eq!(
        Vec::from_iter(ids),
        Vec::from_iter((0..30).step_by(2).filter(|&id| id != 14))
    );
    let letters = job.dead_letters();
    assert_eq!(
        Vec::from_iter(letters.iter().map(Record::text)),
        [order(14)]
    );
}

#[test]
fn one_step_reloads_alone_and_a_broken_one_costs_no_message() {
    let (job, node) = proven(4);
    let rebalances = node.metrics().sum("rebalances_total");
    let good = probe(1, "none");
    meanwhile(
        3000,
        || job.keep_busy(&node, 4),
        || {
            job.replace("handler.wasm", &good);
            runs(&node, "first", &good);
            node.await_metric("handler_probation_remaining", |owed| owed == 0.0);
            job.replace("second.wasm", probe(1, "crash"));
            node.await_log("rolled back to the last good version");
        },
    );
    let metrics = node.await_messages(job.sent());
    let rollbacks = |step| {
        metrics.sum(&format!(
            "handler_reloads_total step={step} outcome=rolled_back"
        ))
    };
    assert_eq!((rollbacks("first"), rollbacks("second")), (0.0, 1.0));
    assert_eq!(metrics.sum("rebalances_total"), rebalances);

    let refusal = job.command(&["rollback", "s"]).log;
    assert!(
        refusal.contains("name one of s@first, s@second"),
        "{refusal}"
    );
    job.operate(&["rollback", "s@first"]);
    runs(&node, "first", &probe(0, "none"));
    assert_eq!(
        job.operate(&["versions", "s@second"])["versions"][0]["state"],
        "refused"
    );
    node.stop();
    job.assert_each_once_in_order();
}

#[test]
fn a_new_version_is_rolled_back_when_a_later_step_faults_on_its_outputs() {
    let (mut job, node) = proven(1);
    let steps = r#"[{ handler = "handler.wasm", name = "first", settings.show_headers = true }, { handler = "second.wasm" }]"#;
    job.set_toml("steps", steps).save();
    node.await_metric("handler_probation_remaining step=first", |owed| owed == 5.0);
    let mut record = job.numbered(0, ["echo"]).next().unwrap();
    record.headers.push(("panic ".into(), None));
    job.kafka.send(&job.input, [record]);
    node.await_metric(
        "handler_reloads_total step=first outcome=rolled_back",
        |count| count == 1.0,
    );
    node.await_messages(job.sent());
    node.stop();
    job.assert_each_once_in_order();
}

#[test]
fn a_canary_of_one_step_is_judged_by_that_steps_calls() {
    let (mut job, node) = proven(2);
    job.set("rollout.canary", "50%")
        .set("rollout.min_calls", 20)
        .save();
    node.await_log("the config was reloaded");
    job.replace("second.wasm", probe(1, "slow"));
    meanwhile(
        3000,
        || job.keep_busy(&node, 2),
        || {
            drop(node.await_metric(
                "handler_reloads_total step=second outcome=rolled_back",
                |count| count == 1.0,
            ))
        },
    );
    assert!(node.log().contains("fuel"));
    node.await_messages(job.sent());
    node.stop();
    job.assert_each_once_in_order();
}

#[test]
fn a_step_that_is_added_restarts_the_subscription_and_repeats_nothing() {
    let (mut job, node) = proven(1);
    let steps = r#"[{ handler = "second.wasm", name = "new", settings.tag = "t" }, { handler = "second.wasm" }]"#;
    job.set_toml("steps", steps).save();
    runs(&node, "new", &probe(0, "none"));
    job.send(0, ["echo"]);
    node.await_messages(job.sent());
    node.stop();
    job.assert_each_once_in_order();
    assert_eq!(job.outputs()[5].header("tag"), "t");
}

#[test]
fn test_and_replay_run_all_steps_or_change_one() {
    let job = with_steps(1, &[PAID, r#"{ handler = "second.wasm" }"#]);
    let values = [r#"{"paid":true}"#, r#"{"paid":false}"#];
    job.replace("in.jsonl", values.join("\n"));
    job.replace("deny.wasm", probe(1, "deny"));
    let paths = ["in.jsonl", "second.wasm", "deny.wasm"].map(|name| job.path(name));
    let [input, second, deny] = paths.each_ref().map(|path| path.to_str().unwrap());
    let outputs = |arguments: &[&str]| {
        let exit = job.command(&[&["test", "--input", input, "--json"], arguments].concat());
        let count = |line| {
            serde_json::from_str::<Value>(line).unwrap()["outputs"]
                .as_array()
                .unwrap()
                .len()
        };
        Vec::from_iter(exit.expect_code(0).stdout.lines().map(count))
    };
    assert_eq!(outputs(&["--subscription", "s"]), [1, 0]);
    assert_eq!(outputs(&[second]), [1, 1]);

    job.send(0, values);
    let unclear = job
        .command(&["replay", "s", "--handler", deny])
        .expect_code(2);
    assert!(unclear.log.contains("--step with one of filter, second"));
    let exit = job.command(&[
        "replay",
        "s",
        "--step",
        "second",
        "--handler",
        deny,
        "--json",
    ]);
    let report: Value = serde_json::from_str(&exit.expect_code(1).stdout).unwrap();
    assert_eq!(
        (&report["messages"], &report["different_outcomes"]),
        (&json!(2), &json!(1))
    );
    assert_eq!(
        report["examples"][0]["candidate"]["reason"],
        "step 2 (second): this version rejects all"
    );
}

#[test]
fn a_batch_keeps_its_limits_when_messages_multiply_and_their_parts_stay_together() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = with_steps(1, &[TWICE, &push_to(&endpoint)]);
    job.set("batch.max_messages", 5).send(0, ["{}"; 5]);
    job.run_to_end();
    let seen = endpoint.seen();
    let offsets = Vec::from_iter(seen.iter().map(|seen| &seen.headers["wasmill-offsets"]));
    assert_eq!(offsets, ["0x2,1x2", "2x2,3x2", "4x2"]);
}

#[test]
fn equal_parts_of_a_message_are_signed_with_different_ids() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = with_steps(1, &[TWICE, &push_to(&endpoint)]);
    job.set("http.sign.secret", format!("whsec_{}", "A".repeat(32)))
        .send(0, ["{}"]);
    job.run_to_end();
    let seen = endpoint.seen();
    assert_ne!(seen[0].headers["webhook-id"], seen[1].headers["webhook-id"]);
}
