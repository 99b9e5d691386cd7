//! One history for the cluster, with handlers that are files.

use wasmill_tests::{Endpoint, Job, Reply, hash, probe, wait_for, wait_until};

use super::{await_states, good, handle, job, node, prove};

#[test]
fn a_node_that_joins_with_a_refused_file_takes_no_partitions_until_it_is_fixed() {
    let mut job = job(2);
    let first = node(&mut job, "a");
    prove(&job, &["good"]);
    job.replace("handler.wasm", probe(1, "crash"));
    first.await_handler(&probe(1, "crash"));
    handle(&job, 1);
    let refused = &await_states(&job, &["refused", "good"])["versions"][0];
    assert!(
        refused["reason"]
            .as_str()
            .unwrap()
            .contains("this version is broken")
    );

    let second = node(&mut job, "b");
    second.await_metric("handler_waiting", |waiting| waiting == 1.0);
    wait_until("the probe's reason", || {
        let (status, why) = second.get("/readyz", None);
        status == 503 && why.contains("this version is broken")
    });
    job.await_status("b's reason", |status| {
        status["subscriptions"][0]["nodes"][1]["handler"]["waiting"].is_string()
    });
    assert!(
        job.command(&["status"])
            .stdout
            .contains("b takes no partitions")
    );
    job.send(1, ["echo"]);
    handle(&job, 1);
    assert_eq!(first.metrics().sum("rebalances_total"), 1.0);

    job.replace("handler.wasm", good(1));
    second.await_metric("partitions", |count| count == 1.0);
    job.assert_each_once_in_order();
}

#[test]
fn a_rollback_after_an_automatic_one_goes_further_back_on_a_standby_too() {
    let mut job = job(1);
    let nodes = [node(&mut job, "a"), node(&mut job, "b")];
    let await_all = |wasm: &[u8]| nodes.iter().for_each(|node| _ = node.await_handler(wasm));
    await_all(&good(0));
    prove(&job, &["good"]);
    job.replace("handler.wasm", good(1));
    await_all(&good(1));
    prove(&job, &["good", "good"]);
    job.replace("handler.wasm", probe(2, "crash"));
    await_all(&probe(2, "crash"));
    assert_eq!(handle(&job, 1), "0001");
    await_all(&good(1));

    job.operate(&["rollback", "s", "--why", "wrong totals"]);
    await_all(&good(0));
    let all = await_states(&job, &["good", "refused", "rolled_back"]);
    assert!(
        all["versions"][2]["reason"]
            .as_str()
            .unwrap()
            .ends_with("commanded it: wrong totals")
    );
    assert_eq!(handle(&job, 1), "0000");
    let levels = wait_for("both rollbacks in the log", || {
        let entries = nodes[0].entries("rolled back to the last good version");
        (entries.len() == 2)
            .then(|| Vec::from_iter(entries.iter().map(|each| each["level"].clone())))
    });
    assert_eq!(levels, ["ERROR", "WARN"]);

    let crashing = hash(&probe(2, "crash"));
    let refusal = job
        .command(&["rollback", "s", "--to", &crashing])
        .expect_code(1);
    assert!(refusal.stdout.contains("--force"), "{}", refusal.stdout);
    job.operate(&[
        "rollback",
        "s",
        "--to",
        all["versions"][2]["id"].as_str().unwrap(),
    ]);
    await_all(&good(1));
    job.operate(&["rollback", "s", "--to", &crashing, "--force"]);
    assert_eq!(handle(&job, 1), "0001");
    job.assert_each_once_in_order();
}

#[test]
fn versions_that_differ_only_in_settings_have_ids_of_their_own_and_reach_an_empty_disk() {
    let mut job = job(1);
    job.set("allow.topics", ["audit-*"].as_slice());
    let first = node(&mut job, "a");
    prove(&job, &["good"]);
    first.stop();

    // The new node has the code, and takes the good settings from the cluster, but not the wider `allow`.
    job.set("settings.tag", "new")
        .set("limits.fuel", 100_000)
        .unset("allow.topics");
    let second = node(&mut job, "b");
    job.send(0, ["burn 10000000"]);
    handle(&job, 1);
    assert_eq!(job.outputs().last().unwrap().header("tag"), "t");
    let all = await_states(&job, &["refused", "good"]);
    let [new, old] = [0, 1].map(|index| &all["versions"][index]);
    assert!(new["hash"] == old["hash"] && new["id"] != old["id"]);
    assert_eq!(new["why"], "a change of settings.tag, allow, limits");

    job.send(0, ["topic audit-log"]);
    let selector = format!("handler_info version={}", old["id"].as_str().unwrap());
    assert_eq!(second.await_messages(3).sum(&selector), 1.0);
    let letter = &job.dead_letters()[0];
    assert!(letter.header("wasmill.error").contains("allow.topics"));
    assert_eq!(letter.header("wasmill.version"), old["id"]);
}

#[test]
fn nodes_whose_files_differ_each_keep_their_own() {
    let mut job = job(2);
    job.replace("new.wasm", good(1));
    let old = node(&mut job, "a");
    old.await_handler(&good(0));
    let new = node(job.set("handler", "new.wasm"), "b");
    new.await_metric("partitions", |count| count == 1.0);
    job.send(1, ["echo"; 5]);
    let all = prove(&job, &["good", "good"]);
    assert_eq!(all["wanted"], all["versions"][0]["id"]);
    assert_eq!(
        [
            &all["versions"][0]["nodes"][0],
            &all["versions"][1]["nodes"][0]
        ],
        ["b", "a"]
    );

    old.stop();
    let old = node(job.set("handler", "handler.wasm"), "a");
    old.await_metric("partitions", |count| count == 1.0);
    assert_eq!(job.operate(&["versions", "s"])["wanted"], all["wanted"]);
    for node in [old, new] {
        assert_eq!(node.metrics().sum("handler_reloads_total"), 0.0);
    }
}

#[test]
fn a_fault_that_no_version_here_can_judge_is_held_until_the_version_is_promoted() {
    let mut job = job(1);
    let first = node(&mut job, "a");
    prove(&job, &["good"]);
    first.stop();
    job.replace("handler.wasm", good(1));
    let second = node(&mut job, "b");
    job.send(0, ["panic poison"]);
    second.await_metric("partition_stuck", |stuck| stuck == 1.0);
    second.await_log("held until the version is promoted");
    // A version that has proved nothing is no judge of the next.
    job.replace("handler.wasm", good(2));
    let traps = second
        .await_handler(&good(2))
        .sum("calls_total outcome=trap");
    second.await_metric("calls_total outcome=trap", |count| count > traps + 1.0);
    assert_eq!(job.dead_letters(), []);
    job.operate(&["promote", "s"]);
    second.await_messages(1);
    assert_eq!(job.dead_letters().len(), 1);
    assert!(
        job.command(&["promote", "s"])
            .expect_code(1)
            .stdout
            .contains("good already")
    );
}

#[test]
fn a_lost_state_topic_gets_the_history_back_from_a_node() {
    let mut job = job(1);
    let first = node(&mut job, "a");
    prove(&job, &["good"]);
    first.stop();
    job.kafka.delete_topic(&format!("{}.state", job.cluster));
    let _again = node(&mut job, "a");
    await_states(&job, &["good"]);
}

#[test]
fn http_push_keeps_its_url_as_the_fallback_of_a_file() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    job.set("probation", 1)
        .set("retry.attempts", 1)
        .send(0, ["one"]);
    let node = job.start();
    node.await_log("has passed probation");
    job.replace("handler.wasm", probe(1, "crash"));
    job.set("handler", "handler.wasm")
        .unset("settings.url")
        .save();
    node.await_handler(&probe(1, "crash"));
    job.send(0, ["two"]);
    node.await_messages(2);
    assert_eq!((endpoint.count(), job.dead_letters().len()), (2, 0));
}
