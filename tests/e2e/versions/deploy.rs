//! `wasmill deploy`, and handlers that are `cluster:NAME`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use wasmill_tests::{Job, Record, hash, meanwhile, probe, wait_until};

use super::{await_states, deploy, good, handle, node, prove};

fn job(partitions: i32) -> Job {
    let mut job = super::job(partitions);
    job.set("handler", "cluster:code");
    job
}

/// What compaction would leave of a control topic.
fn latest(job: &Job, topic: &str) -> BTreeMap<String, Vec<u8>> {
    let mut latest = BTreeMap::new();
    job.kafka
        .scan(&format!("{}.{topic}", job.cluster), |record| {
            let key = record.key_text().to_owned();
            match record.value {
                Some(value) => latest.insert(key, value),
                None => latest.remove(&key),
            };
        });
    latest
}

fn uploads(job: &Job) -> Vec<Value> {
    let records = latest(job, "state")
        .into_iter()
        .filter(|(key, _)| key.starts_with("upload/"));
    records
        .map(|(_, value)| serde_json::from_slice(&value).unwrap())
        .collect()
}

#[test]
fn a_subscription_waits_for_its_code_and_later_deploys_reach_loaded_nodes_without_a_rebalance() {
    let mut job = job(3);
    let nodes = ["a", "b", "c"].map(|id| node(&mut job, id));
    for node in &nodes {
        node.await_log("run `wasmill deploy code FILE`");
        node.await_ready();
        assert_eq!(node.metrics().sum("handler_waiting"), 1.0);
    }
    job.await_status("three nodes", |status| {
        status["nodes"].as_array().unwrap().len() == 3
    });
    assert!(
        job.command(&["check"])
            .expect_code(0)
            .stdout
            .contains("not checked")
    );
    let first = deploy(&job, &good(0), "v1").expect_code(0).stdout;
    assert_eq!(first.matches("running").count(), 3, "{first}");

    let rebalances = || {
        nodes
            .each_ref()
            .map(|node| node.metrics().sum("rebalances_total"))
    };
    nodes
        .iter()
        .for_each(|node| _ = node.await_metric("partitions", |count| count == 1.0));
    // The node that gave partitions up may not have seen the last round yet. One that commits has.
    for partition in 0..3 {
        job.send(partition, ["echo"]);
        wait_until("a commit", || job.committed(partition) == Some(1));
    }
    let before = rebalances();
    meanwhile(
        3000,
        || job.keep_busy(&nodes[0], 3),
        || {
            deploy(&job, &good(1), "v2").expect_code(0);
            let selector = format!("handler_info label=v2 hash={}", hash(&good(1)));
            assert!(
                nodes
                    .iter()
                    .all(|node| node.metrics().sum(&selector) == 1.0)
            );
        },
    );
    job.assert_each_once_in_order();
    assert_eq!(rebalances(), before);
    assert_eq!(
        job.operate(&["versions", "s"])["versions"][0]["nodes"],
        json!(["a", "b", "c"])
    );
}

#[test]
fn a_node_with_an_empty_disk_gets_the_last_good_code_whether_or_not_the_crash_is_known() {
    let mut job = job(1);
    deploy(&job, &good(0), "v1").expect_code(0);
    let first = node(&mut job, "a");
    prove(&job, &["good"]);
    first.stop();
    deploy(&job, &probe(1, "crash"), "v2").expect_code(0);
    for id in ["b", "c"] {
        let later = node(&mut job, id);
        assert_eq!(handle(&job, 1), "0000");
        assert_eq!(
            later.metrics().sum("calls_total outcome=trap"),
            f64::from(id == "b")
        );
        await_states(&job, &["refused", "good"]);
        later.stop();
    }
    job.assert_each_once_in_order();

    // `replay` compares with the code that runs.
    let candidate = job.path("handler.wasm");
    job.command(&["replay", "s", "--handler", candidate.to_str().unwrap()])
        .expect_code(0);
}

#[test]
fn a_deploy_says_what_the_nodes_refuse_and_overrules_only_an_operators_rollback() {
    let mut job = job(1);
    let node = node(&mut job, "a");
    node.await_ready();
    job.await_status("the node", |status| status["nodes"][0]["id"] == "a");
    deploy(&job, &good(0), "v1").expect_code(0);
    prove(&job, &["good"]);

    let cut_short = deploy(&job, &good(1)[..50_000], "cut").expect_code(2);
    assert!(cut_short.log.contains("cut short"));
    let other = std::fs::read(wasmill_tests::handler("redact", "wasm32-wasip2")).unwrap();
    assert!(
        deploy(&job, &other, "other")
            .expect_code(1)
            .stdout
            .contains("unknown field `tag`")
    );
    assert_eq!(
        await_states(&job, &["refused", "good"])["versions"][0]["label"],
        "other"
    );

    deploy(&job, &good(1), "v2").expect_code(0);
    job.operate(&["rollback", "s", "--to", "v1"]);
    assert_eq!(handle(&job, 1), "0000");
    deploy(&job, &good(1), "v2").expect_code(0);
    assert_eq!(handle(&job, 1), "0001");

    deploy(&job, &probe(2, "crash"), "v3").expect_code(0);
    handle(&job, 1);
    let again = deploy(&job, &probe(2, "crash"), "v3").expect_code(1);
    assert!(
        again.stdout.contains("it was rolled back"),
        "{}",
        again.stdout
    );
    assert_eq!(node.metrics().sum("rebalances_total"), 1.0);
    job.assert_each_once_in_order();
}

#[test]
fn a_half_finished_or_damaged_upload_changes_nothing_and_old_code_is_removed() {
    let mut job = job(1);
    deploy(&job, &good(0), "v1").expect_code(0);
    let node = node(&mut job, "a");
    prove(&job, &["good"]);

    let real = uploads(&job).remove(0);
    let forge = |id: &str, at: i64, offsets: Value| {
        let mut record = real.clone();
        for (key, value) in [
            ("id", json!(id)),
            ("at", json!(at)),
            ("offsets", offsets),
            ("sha256", json!("0".repeat(64))),
        ] {
            record[key] = value;
        }
        job.kafka.send(
            &format!("{}.code", job.cluster),
            [Record::new(0, format!("{id}/0"), good(1))],
        );
        job.kafka.send(
            &format!("{}.state", job.cluster),
            [Record::new(0, format!("upload/{id}"), record.to_string())],
        );
    };
    forge("abandoned", 0, Value::Null);
    forge(
        "damaged",
        real["at"].as_i64().unwrap() + 1,
        json!({ "start": 0, "end": 3 }),
    );
    node.await_log("its code is damaged");
    assert_eq!(handle(&job, 1), "0000");
    node.stop();

    for version in 2..9 {
        deploy(&job, &good(version), "later").expect_code(0);
    }
    let kept = uploads(&job);
    let hashes = BTreeSet::from_iter(
        kept.iter()
            .map(|upload| upload["sha256"].as_str().unwrap()[..12].to_owned()),
    );
    assert_eq!(
        hashes,
        [0, 4, 5, 6, 7, 8]
            .map(|version| hash(&good(version)))
            .into()
    );
    let chunks = BTreeSet::from_iter(latest(&job, "code").into_keys());
    assert_eq!(
        chunks,
        kept.iter()
            .map(|upload| format!("{}/0", upload["id"].as_str().unwrap()))
            .collect()
    );
}

/// The probe with a custom section of bytes that do not compress.
fn padded_to(size: usize) -> Vec<u8> {
    let mut wasm = good(1);
    let length = size - wasm.len() - 6;
    wasm.push(0);
    wasm.extend(
        (0..5).map(|index| (length >> (7 * index)) as u8 & 0x7f | if index < 4 { 0x80 } else { 0 }),
    );
    wasm.extend(b"\x03pad");
    let mut block = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut block);
    while wasm.len() < size {
        wasm.extend_from_slice(&block[..block.len().min(size - wasm.len())]);
    }
    wasm
}

#[test]
fn a_file_of_the_largest_size_passes_a_broker_with_the_default_limit() {
    let mut job = job(1);
    assert!(
        deploy(&job, &padded_to((128 << 20) + 1), "over")
            .expect_code(2)
            .log
            .contains("128 MiB")
    );
    deploy(&job, &padded_to(128 << 20), "largest").expect_code(0);
    assert_eq!(
        job.kafka
            .topic_config(&format!("{}.code", job.cluster), "max.message.bytes"),
        "1048588"
    );
    let _node = node(&mut job, "a");
    assert_eq!(handle(&job, 1), "0001");
}

#[test]
fn a_subscription_with_a_file_takes_no_code_from_kafka() {
    let mut job = job(1);
    deploy(&job, &good(1), "v1").expect_code(0);
    let first = node(&mut job, "a");
    prove(&job, &["good"]);
    first.stop();
    let second = node(job.set("handler", "handler.wasm"), "b");
    second.await_ready();
    let refusal = job.command(&["rollback", "s", "--to", "v1"]).expect_code(1);
    assert!(
        refusal.stdout.contains("its code is not on this node"),
        "{}",
        refusal.stdout
    );
    assert_eq!(handle(&job, 1), "0000");
}

#[test]
fn until_end_fails_while_nothing_is_deployed() {
    let exit = job(1).start_until_end().wait().expect_code(1);
    assert!(exit.log.contains("nothing has been deployed yet"));
}
