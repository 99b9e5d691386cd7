//! Saving the config of a running node.

use std::io::Write;

use wasmill_tests::{Job, Node, meanwhile, probe, wait_until};

fn table(name: &str, job: &Job, handler: &str) -> String {
    format!(
        "[subscriptions.{name}]\ntopics = [{:?}]\noutput = {:?}\nhandler = {handler:?}\n",
        job.input, job.output
    )
}

fn await_subscriptions(node: &Node, count: usize) {
    wait_until("the subscriptions", || {
        node.metrics().series("ready").count() == count
    });
}

fn await_config_refused(node: &Node, refused: bool) {
    node.await_metric("config_refused", |value| value == f64::from(refused));
}

#[test]
fn subscriptions_come_change_and_go_without_disturbing_another() {
    let (mut job, other) = (Job::new(2), Job::new(2));
    let node = job.set_top("include", vec!["more/*.toml"]).start();
    node.await_ready();
    meanwhile(
        3000,
        || {
            [&job, &other]
                .into_iter()
                .for_each(|each| each.keep_busy(&node, 2))
        },
        || {
            job.replace("more/other.toml", table("other", &other, "../handler.wasm"));
            node.await_metric("messages_total subscription=other", |count| count > 0.0);
            job.replace(
                "more/other.toml",
                table("other", &other, "../handler.wasm") + "retry.attempts = 9",
            );
            node.await_metric("rebalances_total subscription=other", |count| count >= 2.0);
        },
    );
    node.await_messages(job.sent() + other.sent());
    std::fs::remove_file(job.path("more/other.toml")).unwrap();
    await_subscriptions(&node, 1);
    let metrics = node.metrics();
    assert_eq!(
        (
            metrics.sum("rebalances_total"),
            metrics.sum("config_reloads_total outcome=loaded")
        ),
        (1.0, 3.0)
    );
    assert_eq!(
        other
            .kafka
            .committed(&job.group.replace(".s", ".other"), &other.input, 0),
        Some(other.sent() as i64 / 2)
    );
    node.stop();
    [job, other].iter().for_each(Job::assert_each_once_in_order);
}

#[test]
fn new_settings_make_a_new_version_without_a_rebalance() {
    let mut job = Job::new(1);
    let node = job.set("settings.tag", "first").start();
    job.replace("tag", "third");
    job.send(0, ["echo"]);
    node.await_messages(1);
    for (version, tag) in [(1.0, "second"), (2.0, "${file:tag}")] {
        job.set("settings.tag", tag).save();
        node.await_metric("handler_reloads_total outcome=loaded", |loads| {
            loads == version
        });
        job.send(0, ["echo"]);
        assert_eq!(node.await_messages(job.sent()).sum("rebalances_total"), 1.0);
    }
    node.stop();
    assert_eq!(
        Vec::from_iter(job.outputs().iter().map(|output| output.header("tag"))),
        ["first", "second", "third"]
    );
}

#[test]
fn an_invalid_file_is_refused_whole() {
    let mut job = Job::new(1);
    let node = job.set("settings.tag", "first").start();
    node.await_ready();
    for (key, cause) in [
        ("retry.attemps", "did you mean `attempts`"),
        ("settings.nope", "unknown field `nope`"),
        ("kafka.nope", "unknown Kafka property"),
    ] {
        job.set("settings.tag", "second").set(key, 1).save();
        node.await_log(cause);
        await_config_refused(&node, true);
        job.unset(key).send(0, ["echo"]);
        node.await_messages(job.sent());
    }
    job.save();
    await_config_refused(&node, false);
    job.send(0, ["echo"]);
    assert_eq!(node.await_messages(4).sum("rebalances_total"), 1.0);
    node.stop();
    assert_eq!(
        Vec::from_iter(job.outputs().iter().map(|output| output.header("tag"))),
        ["first", "first", "first", "second"]
    );
}

#[test]
fn a_config_that_arrives_before_its_handler_is_applied_when_that_does() {
    let mut job = Job::new(1);
    let node = job.start();
    node.await_ready();
    job.set("handler", "v2/handler.wasm").save();
    await_config_refused(&node, true);
    job.replace("v2/handler.wasm", probe(2, "none"));
    node.await_handler(&probe(2, "none"));
    await_config_refused(&node, false);
}

#[test]
fn half_a_config_is_not_applied_while_its_writer_has_it_open() {
    let (job, other) = (Job::new(1), Job::new(1));
    let first = std::fs::read_to_string(job.save()).unwrap();
    let second = table("other", &other, "handler.wasm");
    job.replace("wasmill.toml", first.clone() + &second);
    let node = Node::start(&job.path("wasmill.toml"), &["run"]);
    node.await_ready();

    let mut file = std::fs::File::create(job.path("wasmill.toml")).unwrap();
    file.write_all(first.as_bytes()).unwrap();
    other.send(0, ["sleep 1500"]);
    node.await_messages(1);
    file.write_all((second + "probation = 7").as_bytes())
        .unwrap();
    drop(file);
    let metrics = node.await_metric("config_reloads_total outcome=loaded", |loads| loads == 1.0);
    assert_eq!(metrics.sum("rebalances_total subscription=other"), 1.0);
    assert!(node.entries("removed").is_empty());
}

#[test]
fn keys_that_need_a_restart_are_named_and_left_as_they_were() {
    let mut job = Job::new(1);
    let node = job.start();
    node.await_ready();
    job.set_top("node.cluster", "renamed")
        .set_top("node.workers", 7)
        .set_top("admin.token", "hunter2")
        .save();
    node.await_log("node.cluster, node.workers, admin.token");
    assert_eq!(node.metrics().sum("config_restart_needed"), 3.0);
    job.send(0, ["echo"]);
    node.await_messages(1);
    assert!(!node.stop().log.contains("hunter2"));
    assert_eq!(
        job.committed(0),
        Some(1),
        "the group is still the old cluster's"
    );
}
