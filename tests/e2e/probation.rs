//! Promise: a broken deploy costs nothing.

use std::iter::repeat_n;

use wasmill_tests::{Job, Node, hash, meanwhile, probe};

/// A node whose first version has passed a probation of 5, and which gives each message one attempt.
fn proven(partitions: i32) -> (Job, Node) {
    let mut job = Job::new(partitions);
    job.set("probation", 5)
        .set("retry.attempts", 1)
        .set("settings.tag", "t")
        .send(0, repeat_n("echo", 5));
    let node = job.start();
    node.await_log("has passed probation");
    (job, node)
}

fn deploy(job: &Job, node: &Node, wasm: &[u8]) {
    job.replace("handler.wasm", wasm);
    node.await_handler(wasm);
}

fn rollbacks(node: &Node, job: &Job) -> f64 {
    node.await_messages(job.sent())
        .sum("handler_reloads_total outcome=rolled_back")
}

#[test]
fn a_version_that_crashes_under_load_is_rolled_back_and_nothing_is_dead_lettered() {
    let (job, node) = proven(4);
    let broken = probe(1, "crash");
    meanwhile(
        3000,
        || job.keep_busy(&node, 4),
        || {
            job.replace("handler.wasm", &broken);
            node.await_log("rolled back to the last good version");
        },
    );
    assert_eq!(rollbacks(&node, &job), 1.0);
    let (metrics, refusal) = (
        node.await_handler(&probe(0, "none")),
        format!("handler_refused hash={}", hash(&broken)),
    );
    assert!(
        metrics
            .series(&refusal)
            .next()
            .unwrap()
            .0
            .contains("this version is broken")
    );
    node.stop();
    job.assert_each_once_in_order();
}

#[test]
fn a_node_that_has_had_no_message_yet_rolls_back_too() {
    let mut job = Job::new(1);
    let node = job.set("retry.attempts", 1).start();
    node.await_handler(&probe(0, "none"));
    deploy(&job, &node, &probe(1, "crash"));
    job.send(0, repeat_n("echo", 5));
    assert_eq!(rollbacks(&node, &job), 1.0);
    node.stop();
    assert_eq!((job.output_texts().len(), job.dead_letters().len()), (5, 0));
}

#[test]
fn the_last_good_version_and_the_refusal_survive_a_restart() {
    let (mut job, node) = proven(1);
    deploy(&job, &node, &probe(1, "crash"));
    job.send(0, ["echo"]);
    assert_eq!(rollbacks(&node, &job), 1.0);
    node.stop();

    // The file is still the broken one, and it is not tried again.
    job.send(0, ["echo"]);
    let log = job.run_to_end().log;
    assert!(
        log.contains("it was rolled back") && !log.contains("rolled back to the last good"),
        "{log}"
    );
    // Nor does a file that cannot load, or one that breaks while no node runs, stop the work.
    for wasm in [b"junk".to_vec(), probe(2, "crash")] {
        job.replace("handler.wasm", wasm);
        job.send(0, ["echo"]);
        job.run_to_end();
    }
    job.assert_each_once_in_order();
    assert!(
        job.outputs()
            .iter()
            .all(|output| output.header("version") == "0000")
    );

    job.set("probation", 0).send(0, ["echo"]);
    job.run_to_end();
    assert_eq!(
        job.dead_letters().len(),
        1,
        "`probation = 0` runs what is configured"
    );
}

#[test]
fn a_poison_message_that_fails_on_both_versions_causes_no_rollback() {
    let (job, node) = proven(1);
    deploy(&job, &node, &probe(1, "none"));
    job.send(0, ["panic poison", "echo"]);
    assert_eq!(rollbacks(&node, &job), 0.0);
    node.stop();
    assert_eq!(
        job.dead_letters()[0].header("wasmill.handler"),
        hash(&probe(1, "none"))
    );
    assert_eq!(job.outputs().last().unwrap().header("version"), "0001");
}

#[test]
fn a_rejection_is_the_new_versions_own_word() {
    let (job, node) = proven(1);
    deploy(&job, &node, &probe(1, "deny"));
    job.send(0, ["echo"]);
    assert_eq!((rollbacks(&node, &job), job.dead_letters().len()), (0.0, 1));
}

#[test]
fn a_limit_that_is_too_tight_is_rolled_back_during_probation_and_not_after() {
    for (successes, rolled_back) in [(4, true), (5, false)] {
        let (mut job, node) = proven(1);
        job.set("limits.fuel", 1_000_000).save();
        node.await_metric("handler_probation_remaining", |owed| owed == 5.0);
        job.send(0, repeat_n("echo", successes).chain(["burn 10000000"]));
        assert_eq!(rollbacks(&node, &job), f64::from(rolled_back));
        assert_eq!(job.dead_letters().is_empty(), rolled_back);
    }
}

#[test]
fn a_damaged_store_is_reported_and_passed_over() {
    let (job, node) = proven(1);
    node.stop();
    let store = job
        .path("state/handlers")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("s.last-good");
    let content = std::fs::read(&store).unwrap();
    std::fs::write(&store, &content[..content.len() - 1]).unwrap();
    job.send(0, ["echo"]);
    assert!(
        job.run_to_end()
            .log
            .contains("the stored last good version cannot be used")
    );
    job.assert_each_once_in_order();
}
