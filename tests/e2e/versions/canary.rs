//! A new version on a share of the partitions.

use std::collections::BTreeSet;
use std::iter::repeat_n;

use wasmill_tests::{Job, Node, probe, wait_until};

use super::{await_states, deploy, good, node};

/// Two nodes with a good version on four partitions, of which a canary takes the first.
fn cluster(duration: &str) -> (Job, [Node; 2]) {
    let mut job = super::job(4);
    job.set("handler", "cluster:code")
        .set("rollout.canary", "25%")
        .set("rollout.for", duration)
        .set("rollout.min_calls", 20);
    deploy(&job, &good(0), "v1").expect_code(0);
    let nodes = ["a", "b"].map(|id| node(&mut job, id));
    nodes
        .iter()
        .for_each(|node| _ = node.await_metric("partitions", |count| count == 2.0));
    on_canary(&job, 5);
    await_states(&job, &["good"]);
    (job, nodes)
}

fn send_to_all(job: &Job, count: usize, text: &str) {
    let records = (0..4).flat_map(|partition| job.numbered(partition, repeat_n(text, count)));
    job.kafka.send(&job.input, records);
}

/// Sends messages to every partition, and returns those on which another version than the first handled them.
fn on_canary(job: &Job, count: usize) -> Vec<String> {
    let before = job.outputs().len();
    send_to_all(job, count, "echo");
    wait_until("their outputs", || {
        job.outputs().len() == before + 4 * count
    });
    let outputs = job.outputs().split_off(before);
    let new = outputs
        .iter()
        .filter(|output| output.header("version") != "0000");
    Vec::from_iter(BTreeSet::from_iter(
        new.map(|output| output.key_text()[..1].to_owned()),
    ))
}

fn reason(job: &Job, states: &[&str]) -> String {
    let all = await_states(job, states);
    all["versions"][0]["reason"].as_str().unwrap().into()
}

#[test]
fn a_canary_takes_its_share_waits_for_traffic_and_is_promoted() {
    let (job, nodes) = cluster("1ms");
    let rebalances = || {
        nodes
            .each_ref()
            .map(|node| node.metrics().sum("rebalances_total"))
    };
    let before = rebalances();
    assert_eq!(
        deploy(&job, &good(1), "v2")
            .expect_code(0)
            .stdout
            .matches("canary")
            .count(),
        2
    );
    assert_eq!(on_canary(&job, 19), ["0"]);
    wait_until("the finding", || {
        job.command(&["status"])
            .stdout
            .contains("too little traffic to decide: the canary has had 19 calls")
    });
    assert_eq!(nodes[0].metrics().sum("handler_canary"), 1.0);

    assert_eq!(on_canary(&job, 1), ["0"]);
    assert!(reason(&job, &["good", "good"]).contains("within the limits"));
    nodes
        .iter()
        .for_each(|node| _ = node.await_handler(&good(1)));
    assert_eq!(on_canary(&job, 1), ["0", "1", "2", "3"]);
    assert_eq!(rebalances(), before);
    job.assert_each_once_in_order();
}

#[test]
fn a_canary_is_rolled_back_for_its_fuel_its_rejects_or_a_crash() {
    let (job, nodes) = cluster("1h");
    let mut states = vec!["good"];
    for (version, flaw, words) in [
        (1, "slow", "times the old version's fuel for each byte"),
        (2, "crash", "this version is broken"),
        (3, "deny", "100.0% of the canary's calls are rejects"),
    ] {
        assert_eq!(job.dead_letters(), []);
        deploy(&job, &probe(version, flaw), flaw).expect_code(0);
        send_to_all(&job, 20, "echo");
        states.insert(0, "refused");
        let reason = reason(&job, &states);
        assert!(reason.contains(words), "{reason}");
        nodes
            .iter()
            .for_each(|node| _ = node.await_metric("handler_canary", |canary| canary == 0.0));
    }
    wait_until("the rest", || {
        (job.outputs().len() + job.dead_letters().len()) as u64 == job.sent()
    });
    assert_eq!(job.dead_letters().len(), 20);
    assert_eq!(on_canary(&job, 1), [""; 0]);
}

#[test]
fn a_canary_outlives_its_nodes_and_ends_by_hand() {
    let (mut job, nodes) = cluster("1h");
    deploy(&job, &good(1), "v2").expect_code(0);
    nodes.into_iter().for_each(|node| _ = node.stop());
    let _later = node(&mut job, "c");
    assert_eq!(on_canary(&job, 1), ["0"]);
    job.operate(&["rollback", "s"]);
    assert_eq!(on_canary(&job, 1), [""; 0]);

    assert!(
        deploy(&job, &good(1), "v2")
            .expect_code(0)
            .stdout
            .contains("canary")
    );
    job.operate(&["promote", "s", "--why", "in a hurry"]);
    assert_eq!(on_canary(&job, 1), ["0", "1", "2", "3"]);
    assert!(reason(&job, &["good", "good"]).contains("in a hurry"));
    job.assert_each_once_in_order();
}

#[test]
fn a_node_without_a_control_connection_judges_a_canary_alone() {
    let mut job = super::job(4);
    job.set_top("commanding.active", false)
        .set_top("workload.active", false);
    let node = job
        .set("rollout.canary", "25%")
        .set("rollout.min_calls", 20)
        .start();
    on_canary(&job, 5);
    job.replace("handler.wasm", probe(1, "slow"));
    node.await_metric("handler_canary", |canary| canary == 1.0);
    assert_eq!(on_canary(&job, 20), ["0"]);
    node.await_log("fuel for each byte");
    let (_, all) = node.api("GET", "/api/v1/subscriptions/s/versions", &[], "");
    assert_eq!(all["versions"][0]["state"], "refused");
}
