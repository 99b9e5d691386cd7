//! Secrets belong to a node's config, and to no version.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use sha2::{Digest, Sha256};
use wasmill_tests::{Exit, Job, probe, wait_until};

use super::{await_states, good, handle, job, prove};

/// The probe writes `tag` to a header, and anything from a file is a secret.
fn await_secret(job: &Job, secret: &str) {
    wait_until("the secret", || {
        handle(job, 1);
        job.outputs().last().unwrap().header("tag") == secret
    });
}

#[track_caller]
fn assert_stored_nowhere(job: &Job, secrets: &[&str]) {
    let topics = ["commands", "reports", "state"].map(|topic| format!("{}.{topic}", job.cluster));
    let records = Vec::from_iter(topics.iter().flat_map(|topic| job.kafka.read(topic)));
    for secret in secrets {
        let grep = Exit::of(
            Command::new("grep")
                .args(["-rl", secret])
                .arg(job.path("state")),
        );
        assert_eq!((grep.code, &*grep.stdout), (Some(1), ""), "{secret}");
        assert!(
            records.iter().all(|record| !record.text().contains(secret)),
            "{secret}"
        );
    }
}

#[test]
fn a_renewed_secret_is_no_new_version_and_reaches_whichever_runs() {
    let mut job = job(1);
    job.replace("secret", "first-secret");
    job.set("settings.tag", "${file:secret}")
        .set("settings.token", "literal-secret");
    let node = job.start();
    prove(&job, &["good"]);

    job.replace("secret", "second-secret");
    await_secret(&job, "second-secret");
    let metrics = node.metrics();
    for name in ["handler_reloads_total", "handler_probation_remaining"] {
        assert_eq!(metrics.sum(name), 0.0, "{name}");
    }

    job.replace("handler.wasm", probe(1, "crash"));
    node.await_handler(&probe(1, "crash"));
    job.replace("secret", "third-secret");
    await_secret(&job, "third-secret");
    await_states(&job, &["refused", "good"]);
    job.replace("handler.wasm", "junk");
    job.replace("secret", "fourth-secret");
    await_secret(&job, "fourth-secret");

    assert_eq!(node.metrics().sum("rebalances_total"), 1.0);
    node.stop();
    job.assert_each_once_in_order();
    assert_stored_nowhere(
        &job,
        &[
            "first-secret",
            "second-secret",
            "fourth-secret",
            "literal-secret",
        ],
    );
}

fn write_format_1(path: &Path, crashing: &[u8]) {
    let terms = |secret: &str| {
        json!({
            "settings": json!({ "tag": secret, "token": "abc" }).to_string(), "secrets": [secret],
            "allow_topics": [], "allow_http": [], "timeout_micros": 30_000_000, "fuel": null,
            "memory_bytes": 256 << 20, "output_bytes": 16 << 20, "log_bytes": 64 << 10, "http_bytes": 16 << 20,
        })
    };
    let sha256 = |wasm: &[u8]| format!("{:x}", Sha256::digest(wasm));
    let rolled_back = json!({ "sha256": sha256(crashing), "terms": terms("older-secret"), "reason": "it crashed" });
    let past =
        json!({ "passed": true, "terms": terms("revoked-secret"), "rolled_back": [rolled_back] });
    let head = format!(
        r#"{{"format":1,"sha256":"{}","past":{past}}}"#,
        sha256(&good(0))
    );
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, [head.as_bytes(), b"\n", &good(0)].concat()).unwrap();
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
}

#[test]
fn the_first_releases_store_keeps_its_versions_and_loses_its_secrets() {
    let mut job = job(1);
    let crashing = probe(1, "crash");
    let own = format!("{}/s.last-good", job.cluster);
    for name in [
        &*own,
        "other-cluster/removed.last-good",
        "other-cluster/.tmpDraft",
    ] {
        write_format_1(&job.path("state/handlers").join(name), &crashing);
    }
    job.replace("handler.wasm", &crashing);
    job.replace("secret", "present-secret");
    let node = job
        .set("settings.tag", "${file:secret}")
        .set("settings.token", "xyz")
        .start();
    await_secret(&job, "present-secret");
    await_states(&job, &["refused", "good"]);
    assert_eq!(node.metrics().sum("calls_total outcome=trap"), 0.0);
    node.stop();
    assert!(
        job.path("state/handlers/other-cluster/removed.last-good")
            .exists()
    );
    assert_stored_nowhere(
        &job,
        &[
            "revoked-secret",
            "older-secret",
            "present-secret",
            r#"token.":."abc"#,
        ],
    );
}

#[test]
fn a_secret_that_init_refuses_and_one_that_a_fallback_lacks_are_both_reported() {
    let mut job = job(1);
    let node = job.set("settings.token", "first-secret").start();
    prove(&job, &["good"]);
    job.set("settings.token", 5).save();
    node.await_metric("config_refused", |refused| refused == 1.0);

    job.unset("settings.token").save();
    node.await_log("a version cannot be loaded");
    job.replace("handler.wasm", probe(1, "crash"));
    node.await_handler(&probe(1, "crash"));
    assert_eq!(handle(&job, 1), "0000");
    wait_until("the warning", || {
        job.command(&["status"])
            .stdout
            .contains("would not after a restart")
    });
}
