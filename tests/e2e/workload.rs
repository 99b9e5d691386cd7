//! Which nodes run which subscription.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wasmill_tests::{Job, Node, Signal, meanwhile, wait_for, wait_until};

/// Subscriptions `s`, `t` and `u` on one topic, each for one node. Only `s` is checked for loss.
fn three_subscriptions() -> Job {
    let mut job = Job::new(2);
    let input = job.input.clone();
    for name in ["t", "u"] {
        job.set_top(&format!("subscriptions.{name}.topics"), &*input);
        job.set_top(&format!("subscriptions.{name}.handler"), "handler.wasm")
            .set_top(&format!("subscriptions.{name}.on_failure"), "skip");
        job.set_top(
            &format!("subscriptions.{name}.output"),
            format!("{input}-copy"),
        );
    }
    job.kafka.create_topic(&format!("{input}-copy"), 1, &[]);
    job.set_top("workload.consumers_per_subscription", 1)
        .set_top("workload.dead_after", "5s");
    job.set_top("defaults.max_poll_interval", "6s");
    job
}

/// Waits until the nodes that are running have these numbers of subscriptions, in any order.
#[track_caller]
fn await_spread(job: &Job, expected: &[usize]) -> Value {
    job.await_status(&format!("a spread of {expected:?}"), |status| {
        let running = status["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|node| node["state"] == "running");
        let mut counts =
            Vec::from_iter(running.map(|node| node["subscriptions"].as_array().unwrap().len()));
        counts.sort_unstable();
        counts == expected && status["leader"].is_string()
    })
}

fn under_traffic(job: &Job, work: impl FnOnce()) {
    let send = || {
        job.kafka.send(
            &job.input,
            (0..2).flat_map(|partition| job.numbered(partition, ["a"; 3])),
        );
        std::thread::sleep(std::time::Duration::from_millis(100));
    };
    meanwhile(2000, send, work);
    let distinct =
        || BTreeSet::from_iter(job.outputs().into_iter().map(|output| output.key)).len() as u64;
    wait_until("every message", || distinct() == job.sent());
}

fn start(job: &Job) -> Vec<(&'static str, Node)> {
    Vec::from_iter(["a", "b", "c"].map(|id| (id, job.node(id))))
}

fn take_leader(status: &Value, nodes: &mut Vec<(&'static str, Node)>) -> (&'static str, Node) {
    nodes.remove(
        nodes
            .iter()
            .position(|(id, _)| status["leader"] == *id)
            .unwrap(),
    )
}

#[test]
fn a_leader_that_is_killed_is_replaced_and_so_is_its_work() {
    let job = three_subscriptions();
    let mut nodes = start(&job);
    under_traffic(&job, || {
        let (id, leader) = take_leader(&await_spread(&job, &[1, 1, 1]), &mut nodes);
        leader.signal(Signal::KILL);
        assert_ne!(await_spread(&job, &[1, 2])["leader"], id);
    });
    assert_eq!(
        nodes
            .iter()
            .map(|(_, node)| node.metrics().sum("workload_moves_total"))
            .sum::<f64>(),
        1.0
    );
}

#[test]
fn a_leader_that_was_frozen_comes_back_and_there_is_still_one() {
    let job = three_subscriptions();
    let mut nodes = start(&job);
    under_traffic(&job, || {
        let (id, leader) = take_leader(&await_spread(&job, &[1, 1, 1]), &mut nodes);
        leader.signal(Signal::STOP);
        await_spread(&job, &[1, 2]);
        leader.signal(Signal::CONT);
        nodes.push((id, leader));
        await_spread(&job, &[1, 1, 1]);
        wait_until("one leader", || {
            nodes
                .iter()
                .map(|(_, node)| node.metrics().sum("leader"))
                .sum::<f64>()
                == 1.0
        });
    });
}

#[test]
fn clean_stops_hand_over_at_once_and_constraints_outlive_all_nodes() {
    let mut job = three_subscriptions();
    // So long that a wait for it would fail the test.
    job.set_top("workload.dead_after", "5m")
        .set_top("workload.rebalance_interval", "1h");
    let mut nodes = start(&job);
    under_traffic(&job, || {
        take_leader(&await_spread(&job, &[1, 1, 1]), &mut nodes)
            .1
            .stop();
        await_spread(&job, &[1, 2]);
        job.operate(&["constraints", "set", "--topic", &job.input, "2"]);
        let unknown = job
            .command(&["constraints", "set", "--subscription", "future", "5"])
            .expect_code(2);
        assert!(unknown.log.contains("give --topic too"), "{}", unknown.log);
        job.operate(&[
            "constraints",
            "set",
            "--subscription",
            "s",
            "5",
            "--reason",
            "busy",
        ]);
        await_spread(&job, &[3, 3]);
        nodes.drain(..).for_each(|(_, node)| _ = node.stop());
        nodes = start(&job);
        let why = await_spread(&job, &[2, 2, 3])["subscriptions"][0]["placement"]["why"].clone();
        assert_eq!(
            why,
            format!(
                "the constraint on {}$s asks for 5 (busy); only 3 can run it",
                job.input
            )
        );
        job.operate(&["constraints", "remove", "--topic", &job.input]);
        assert_eq!(
            job.operate(&["constraints", "list"])["topicConstraints"],
            json!({})
        );
        await_spread(&job, &[1, 2, 2]);
    });
    job.assert_each_once_in_order();
}

#[test]
fn consumption_goes_on_while_the_control_topics_are_of_no_use() {
    let job = three_subscriptions();
    let nodes = start(&job);
    under_traffic(&job, || {
        await_spread(&job, &[1, 1, 1]);
        job.kafka.set_topic_config(
            &format!("{}.reports", job.cluster),
            "max.message.bytes",
            "10",
        );
        ["state", "commands"]
            .iter()
            .for_each(|topic| job.kafka.delete_topic(&format!("{}.{topic}", job.cluster)));
        nodes.iter().for_each(|(_, node)| {
            _ = node.await_metric("control_errors_total", |errors| errors >= 8.0)
        });
        let sent = job.sent() as usize;
        wait_until("what was sent meanwhile", || job.outputs().len() >= sent);
        job.kafka.set_topic_config(
            &format!("{}.reports", job.cluster),
            "max.message.bytes",
            "1000000",
        );
        await_spread(&job, &[1, 1, 1]);
    });
}

#[test]
fn a_subscription_waits_for_room_and_goes_only_to_a_node_that_has_it() {
    let mut job = three_subscriptions();
    let first = job
        .set_top("workload.max_subscriptions_per_consumer", 2)
        .node("a");
    first.await_metric("workload_missing_places", |missing| missing == 1.0);
    assert!(
        job.command(&["status"])
            .stdout
            .contains("plan: waiting for room")
    );

    let mut older = three_subscriptions();
    older
        .set_top("node.cluster", &*job.cluster)
        .set_top("workload.max_subscriptions_per_consumer", 2);
    for key in ["topics", "handler", "on_failure", "output"] {
        older.set_top(&format!("subscriptions.u.{key}"), ());
    }
    older.replace("handler.wasm", wasmill_tests::probe(1, "none"));
    let _second = older.node("b");
    let status = await_spread(&job, &[1, 2]);
    let [s, _, u] = &status["subscriptions"].as_array().unwrap()[..] else {
        panic!("{status}")
    };
    assert_eq!(
        json!([
            u["placement"]["nodes"],
            u["definitions_differ"],
            s["definitions_differ"],
            s["handlers_differ"]
        ]),
        json!([["a"], false, true, true])
    );
    first.await_metric("workload_missing_places", |missing| missing == 0.0);
}

#[test]
fn the_cost_balancer_parts_two_heavy_subscriptions() {
    let mut job = three_subscriptions();
    job.set_top("workload.balancer", "cost")
        .set_top("workload.rebalance_interval", "1s")
        .set_top("node.workers", 1);
    job.set_top("subscriptions.u.topics", job.dead.clone())
        .send(0, std::iter::repeat_n("burn 20000000", 20_000));
    let first = job.node("a");
    job.await_status("a measured cost", |status| {
        status["nodes"][0]["cores"].as_f64() > Some(0.1)
    });
    let _second = job.node("b");
    job.await_status("the two apart", |status| {
        let [s, t] = [0, 1].map(|index| &status["subscriptions"][index]["placement"]["nodes"]);
        s.is_array() && t.is_array() && s != t
    });
    assert!(first.metrics().sum("workload_moves_total") <= 2.0);
}

#[test]
fn until_end_on_a_node_that_was_given_nothing_waits_for_the_others() {
    let mut job = Job::new(1);
    job.set_top("workload.consumers_per_subscription", 1)
        .set("commit_interval", "100ms")
        .send(0, ["a"; 10]);
    job.operate(&["pause", "s"]);
    let worker = job.node("a");
    worker.await_metric("partitions", |count| count == 1.0);
    let idle = job.start_until_end();
    idle.await_ready();
    job.operate(&["resume", "s"]);
    assert!(idle.wait().expect_code(0).stdout.contains("s: 0 done"));
    assert_eq!(job.committed(0), Some(10));
}

#[test]
fn the_constraint_routes_answer_as_hermes_does() {
    let job = Job::new(1);
    let node = job.node("a");
    let list = || {
        wait_for("the list", || {
            Some(node.api("GET", "/workload-constraints", &[], "")).filter(|answer| answer.0 == 200)
        })
        .1
    };
    let put = |kind: &str, name: &str, constraints: Value| {
        let body = json!({ format!("{kind}Name"): name, "constraints": constraints });
        node.api(
            "PUT",
            &format!("/workload-constraints/{kind}"),
            &[],
            &body.to_string(),
        )
    };
    let nothing = json!({ "topicConstraints": {}, "subscriptionConstraints": {} });
    assert_eq!(list(), nothing);
    let (two, three) = (
        json!({ "consumersNumber": 2 }),
        json!({ "consumersNumber": 3, "reason": "é".repeat(1024) }),
    );
    assert_eq!(
        [
            put("topic", "a.b", three.clone()),
            put("topic", "a.b", two.clone())
        ],
        [(201, Value::Null), (200, Value::Null)]
    );
    assert_eq!(put("subscription", "a.b$c", three.clone()).0, 201);
    for (kind, name, bad) in [
        ("topic", "a.b", json!({ "consumersNumber": 0 })),
        ("topic", "a.b", json!({})),
        (
            "topic",
            "a.b",
            json!({ "consumersNumber": 1, "reason": "é".repeat(1025) }),
        ),
        ("subscription", "a.b", two.clone()),
    ] {
        let (status, error) = put(kind, name, bad);
        assert_eq!((status, &error["code"]), (400, &json!("VALIDATION_ERROR")));
    }
    assert_eq!(
        list(),
        json!({ "topicConstraints": { "a.b": two }, "subscriptionConstraints": { "a.b$c": three } })
    );
    for path in ["topic/a.b", "topic/absent", "subscription/a.b/c"] {
        assert_eq!(
            node.api("DELETE", &format!("/workload-constraints/{path}"), &[], "")
                .0,
            200
        );
    }
    assert_eq!(list(), nothing);
}

#[test]
fn a_node_that_is_given_a_subscription_and_loses_it_at_once_holds_nobody_up() {
    let mut job = Job::new(3);
    // So long that a member that was left behind would fail the test.
    job.set_top("workload.consumers_per_subscription", 1)
        .property("session.timeout.ms", "200000");
    let nodes = start(&job);
    await_spread(&job, &[0, 0, 1]);
    under_traffic(&job, || {
        for count in ["3", "2", "1", "3", "1"] {
            job.operate(&["constraints", "set", "--topic", &job.input, count]);
        }
        await_spread(&job, &[0, 0, 1]);
        wait_until("an owner", || {
            nodes
                .iter()
                .any(|(_, node)| node.metrics().sum("partitions") == 3.0)
        });
    });
    job.assert_each_once_in_order();
}

#[test]
fn nodes_beyond_the_count_of_partitions_are_ready_all_the_same() {
    let mut job = Job::new(1);
    job.set_top("workload.consumers_per_subscription", 3);
    let nodes = start(&job);
    await_spread(&job, &[1, 1, 1]);
    for (_, node) in &nodes {
        node.await_metric("rebalances_total", |count| count >= 1.0);
        node.await_ready();
    }
}
