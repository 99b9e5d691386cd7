//! Probes and metrics.

use std::collections::BTreeSet;

use wasmill_tests::Job;

#[test]
fn the_metrics_that_are_served_are_the_ones_that_are_documented() {
    let mut job = Job::new(1);
    let table = job.dead.clone();
    job.unset("handler")
        .set("tables.rows.topic", table)
        .set_toml("steps", r#"[{ handler = "handler.wasm" }]"#)
        .set("commit_interval", "1h")
        .send(0, ["one", "two", "burn 100000"]);
    let node = job.start();
    node.await_messages(3);
    let metrics = node.await_metric("committed_lag", |lag| lag == 3.0);
    assert!(metrics.sum("fuel_total") > 100_000.0);
    assert_eq!(
        (
            metrics.sum("outputs_total"),
            metrics.sum("call_duration_seconds_count")
        ),
        (3.0, 3.0)
    );

    let families = metrics
        .0
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let served: BTreeSet<String> = families
        .map(|(name, kind)| name.to_owned() + if kind == "counter" { "_total" } else { "" })
        .collect();
    let rows = include_str!("../../docs/metrics.md")
        .lines()
        .filter(|line| line.starts_with("| `wasmill_"));
    assert_eq!(
        served,
        rows.map(|row| row.split('`').nth(1).unwrap().to_owned())
            .collect()
    );
}

#[test]
fn a_token_guards_the_metrics_but_not_the_probes() {
    let mut job = Job::new(1);
    let node = job.set_top("admin.token", "open-sesame").start();
    node.await_ready();
    assert_eq!(node.get("/healthz", None), (200, "ok\n".into()));
    assert_eq!(
        [None, Some("open"), Some("open-sesame")].map(|token| node.get("/metrics", token).0),
        [401, 401, 200]
    );
    assert!(!node.stop().log.contains("sesame"));
}
