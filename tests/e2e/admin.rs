//! Probes, metrics and TLS.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use wasmill_tests::{Exit, Job, variable, wait_for, wait_until};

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
    let rows = include_str!("../../docs/reference/metrics.md")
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

#[test]
fn the_port_speaks_tls_alone_and_follows_a_renewed_certificate() {
    let ca = PathBuf::from(variable("WASMILL_TEST_CA"));
    let mut job = Job::new(1);
    job.set_top("admin.tls.certificate", "tls.crt")
        .set_top("admin.tls.key", "tls.key");
    for command in ["check", "run"] {
        let missing = job.command(&[command]).expect_code(2).log;
        assert!(
            missing.contains("[admin.tls] cannot be used: cannot read `certificate`"),
            "{missing}"
        );
    }
    job.issue_certificate(&ca, "first");
    let node = job.start();
    let opened = wait_for("the port", || node.entries("the admin port is open").pop());
    let address = opened["address"]
        .as_str()
        .unwrap()
        .replace("127.0.0.1", "localhost");
    let get = |scheme: &str, path: &str| {
        let mut curl = Command::new("curl");
        curl.args(["--verbose", "--fail", "--noproxy", "*", "--cacert"])
            .arg(&ca);
        curl.args(["--header", &format!("origin: https://{address}")]);
        Exit::of(curl.arg(format!("{scheme}://{address}{path}")))
    };
    let serves = |name: &str| {
        let answer = get("https", "/api/v1/status");
        answer.code == Some(0) && answer.log.contains(&format!("subject: CN={name}"))
    };
    let _silent = std::net::TcpStream::connect(&address).unwrap();
    wait_until("the first certificate", || serves("first"));
    assert_ne!(get("http", "/healthz").code, Some(0));

    job.replace("tls.key", "half a renewal");
    wait_until("the refusal", || {
        assert!(serves("first"));
        node.log().contains("the old certificate carries on")
    });
    job.issue_certificate(&ca, "second");
    wait_until("the second certificate", || serves("second"));
    assert!(!node.stop().expect_code(0).log.contains("ERROR"));
}
