//! What the status says when nothing runs, when something is missing, and when nothing is known.

use std::time::SystemTime;

use serde_json::{Value, json};
use wasmill_tests::{Broker, Job, Node, Record, wait_for};

#[track_caller]
fn await_api_status(node: &Node, what: &str, check: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, || {
        Some(node.api("GET", "/api/v1/status", &[], "").1).filter(&check)
    })
}

/// `null` if it is not listed.
fn named<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut all = status["subscriptions"].as_array().into_iter().flatten();
    all.find(|each| each["name"] == name)
        .unwrap_or(&Value::Null)
}

fn an_hour_old(value: &str) -> Record {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    Record {
        timestamp: Some(now - 3_600_000),
        ..Record::new(0, "k", value)
    }
}

fn is_about_an_hour(seconds: f64) -> bool {
    (3600.0..3900.0).contains(&seconds)
}

#[test]
fn a_subscription_whose_only_node_stops_stays_listed_with_its_real_lag_until_it_is_forgotten() {
    let mut job = Job::new(1);
    let watcher = job.node("b");
    let only = job.copy_subscription("lone").node("a");
    await_api_status(&watcher, "an owner", |status| {
        named(status, "lone")["partitions"][0]["owner"] == "a"
    });
    let (_, forecast) = watcher.api("POST", "/api/v1/forecast", &[], r#"{"stop":["a"]}"#);
    assert_eq!(named(&forecast, "lone")["after"], json!([]));
    job.command(&["forget", "lone"]).expect_code(2);
    assert_eq!(
        job.operate(&["stop", "a"])["note"],
        "no node is left to run lone"
    );
    only.wait().expect_code(0);

    job.kafka
        .send(&job.input, (0..100).map(|_| an_hour_old("a")));
    let status = await_api_status(&watcher, "the lag", |status| {
        named(status, "lone")["lag"] == 100
    });
    let lone = named(&status, "lone");
    assert_eq!(
        json!([lone["running"], lone["stale"]]),
        json!([false, false])
    );
    assert!(
        is_about_an_hour(lone["lag_seconds"].as_f64().unwrap()),
        "{lone}"
    );

    // As when the stopped node's reports have aged out, and every other node has been replaced.
    watcher.stop();
    let reports = format!("{}.reports", job.cluster);
    job.kafka
        .delete_records(&reports, 0, job.kafka.end(&reports, 0));
    let newcomer = Node::start(&job.path("b.toml"), &["run"]);
    await_api_status(&newcomer, "the lag", |status| {
        named(status, "lone")["lag"] == 100
    });
    job.command(&["forget", "lone"]).expect_code(0);
    await_api_status(&newcomer, "it to go", |status| {
        named(status, "lone").is_null()
    });
}

#[test]
fn an_outage_of_kafka_shows_the_last_known_state_and_its_age() {
    let broker = Broker::launch();
    let mut job = Job::on(broker.kafka(), 1);
    let node = job.set_top("workload.dead_after", "5s").node("a");
    await_api_status(&node, "figures", |status| {
        named(status, "s")["stale"] == false
    });
    broker.command("kill");
    let age = |status: &Value| status["at"].as_i64().unwrap() - status["as_of"].as_i64().unwrap();
    let status = await_api_status(&node, "more than `dead_after`", |status| age(status) > 6000);
    assert_eq!(
        json!([
            status["stale"],
            status["nodes"][0]["state"],
            named(&status, "s")["stale"]
        ]),
        json!([true, "running", true])
    );
    assert!(status["control_error"].is_string());
}

#[test]
fn a_topic_that_does_not_exist_is_named_until_it_does() {
    let mut job = Job::new(1);
    let absent = format!("{}-absent", job.input);
    let topics = vec![job.input.clone(), absent.clone()];
    let node = job.set("topics", topics).node("a");
    job.await_owner("a");
    assert_eq!(
        job.status()["subscriptions"][0]["missing_topics"],
        json!([absent])
    );
    let shown = job.command(&["status"]).stdout;
    assert!(
        shown.contains(&format!("the topic {absent} does not exist")),
        "{shown}"
    );
    assert_eq!(node.metrics().sum("missing_topics"), 1.0);
    job.kafka.create_topic(&absent, 1, &[]);
    node.await_metric("missing_topics", |count| count == 0.0);
}

#[test]
fn lag_is_given_in_seconds_and_with_the_time_to_catch_up() {
    let mut job = Job::new(1);
    job.kafka
        .send(&job.input, (0..1000).map(|_| an_hour_old("a")));
    let node = job.set("rate_limit", "10/s").node("a");
    let metrics = node.await_metric("catch_up_seconds", |seconds| seconds > 0.0);
    assert!(is_about_an_hour(metrics.sum("lag_seconds")));
    let status = job.await_status("a forecast", |status| {
        named(status, "s")["catch_up_seconds"].as_f64() > Some(0.0)
    });
    assert!(is_about_an_hour(
        named(&status, "s")["lag_seconds"].as_f64().unwrap()
    ));
    job.operate(&["seek", "s", "--to", "latest"]);
    job.await_status("no lag", |status| named(status, "s")["lag_seconds"] == 0.0);
}

#[test]
fn the_forecast_for_a_constraint_is_what_then_happens() {
    let mut job = Job::new(3);
    job.set_top("workload.consumers_per_subscription", 1)
        .set_top("workload.max_subscriptions_per_consumer", 1)
        .copy_subscription("other");
    let _nodes = ["a", "b", "c"].map(|id| job.node(id));
    let placed = |status: &Value, name| named(status, name)["placement"]["nodes"].clone();
    job.await_status("a plan with all three", |status| {
        named(status, "s")["nodes"][2].is_object()
            && ["s", "other"]
                .iter()
                .all(|name| placed(status, name)[0].is_string())
    });
    // Three are asked for, but the other subscription fills one node.
    let set = ["constraints", "set", "--subscription", "s", "3"];
    let forecast = job.operate(&[&set[..], &["--dry-run"]].concat());
    let after = &named(&forecast, "s")["after"];
    assert_eq!(after.as_array().unwrap().len(), 2, "{forecast}");
    assert_eq!(
        job.operate(&["constraints", "list"])["subscriptionConstraints"],
        json!({})
    );
    job.operate(&set);
    job.await_status("the forecast to come true", |status| {
        placed(status, "s") == *after
    });
}
