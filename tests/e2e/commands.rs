//! Process commands, the history, and the control connection.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};
use wasmill_tests::{Broker, Job, Record, Signal, wait_for, wait_until};

#[test]
fn a_trace_shows_a_spinning_call_and_a_waiting_one_and_disturbs_neither() {
    let mut job = Job::new(2);
    job.set("limits.timeout", "1h")
        .set_top("node.workers", 1)
        .set("retry.attempts", 1);
    job.send(0, ["loop"]);
    job.send(1, ["first", "sleep 3600000"]);
    let node = job.node("a");
    node.await_metric("handler_count_total name=calls", |calls| calls == 3.0);
    let look = || job.operate(&["trace", "a"])["results"][0]["data"].clone();
    let (first, second) = (look(), look());
    let call = |trace: &Value, lane: usize| {
        trace["subscriptions"][0]["lanes"][lane]["messages"][0]["call"].clone()
    };
    assert_eq!(call(&first, 0)["backtrace"][0], "probe::burn", "{first}");
    assert!(call(&second, 0)["fuel"].as_u64() > call(&first, 0)["fuel"].as_u64());
    assert!(
        call(&second, 1)["waiting_for"]
            .as_str()
            .unwrap()
            .contains("sleep")
    );
    assert_eq!(
        first["workers"],
        json!([{ "name": "worker-1", "calls": [format!("s {}/0@0", job.input)] }])
    );
    assert!(
        job.command(&["trace", "--all"])
            .expect_code(0)
            .stdout
            .contains("at probe::burn")
    );

    node.signal(Signal::TTIN);
    node.await_log("at probe::burn");
    assert_eq!(node.metrics().sum("calls_total"), 1.0);
}

#[test]
fn a_quiet_node_commits_takes_no_more_and_keeps_its_partitions() {
    let mut job = Job::new(2);
    job.set("commit_interval", "1h")
        .set("max_poll_interval", "6s")
        .send(0, ["sleep 30"; 300]);
    let node = job.node("a");
    node.await_messages(5);
    job.operate(&["quiet", "a"]);
    let done = job.committed(0).unwrap();
    job.send(1, ["waits"]);
    job.await_status("the new lag", |status| {
        status["subscriptions"][0]["partitions"][1]["lag"] == 1
    });
    assert_eq!(
        (
            job.outputs().len() as i64,
            &job.status()["nodes"][0]["state"]
        ),
        (done, &json!("quiet"))
    );

    job.operate(&["wake", "a"]);
    assert_eq!(node.await_messages(301).sum("rebalances_total"), 1.0);
    job.assert_each_once_in_order();
    node.signal(Signal::TSTP);
    node.await_metric("quiet", |quiet| quiet == 1.0);
}

#[test]
fn a_stopped_node_hands_its_partitions_on_and_the_history_says_who_and_why() {
    let job = Job::new(2);
    let (first, second) = (job.node("a"), job.node("b"));
    second.await_metric("partitions", |count| count == 1.0);
    job.keep_busy(&second, 2);
    job.operate(&["stop", "a", "--why", "to move it"]);
    first.wait().expect_code(0);
    second.await_metric("partitions", |count| count == 2.0);
    job.keep_busy(&second, 2);
    wait_until("all messages", || job.outputs().len() as u64 >= job.sent());
    job.operate(&["stop", "--all"]);
    second.wait().expect_code(0);
    job.assert_each_once_in_order();

    let history = job.operate(&["commands"]);
    let [last, stop] = &history.as_array().unwrap()[..] else {
        panic!("{history}")
    };
    let told = json!([
        stop["state"],
        stop["request"]["why"],
        stop["acceptances"][0]["by"]["node"],
        last["results"][0]["by"]["node"]
    ]);
    assert_eq!(told, json!(["done", "to move it", "a", "b"]));
    assert!(stop["request"]["who"].as_str().unwrap().contains('@'));
    assert_eq!(
        job.operate(&["commands", "--before", &last["serial"].to_string()]),
        json!([stop])
    );
}

#[test]
fn a_command_for_a_node_that_is_gone_expires_and_never_reaches_its_successor() {
    let mut job = Job::new(1);
    job.set("max_poll_interval", "6s")
        .set_top("workload.dead_after", "5s")
        .send(0, ["one", "two"]);
    let node = job.node("a");
    node.await_messages(2);
    job.operate(&["quiet", "a"]);
    node.signal(Signal::KILL);
    job.command(&["seek", "s", "--to", "earliest", "--timeout", "500ms"])
        .expect_code(1);
    job.await_status("the node to vanish", |status| {
        status["nodes"][0]["state"] == "vanished"
    });

    let stop = job.spawn(&["stop", "a", "--timeout", "8s"]);
    wait_until("the request", || {
        job.operate(&["commands"]).as_array().unwrap().len() == 3
    });
    let successor = job.node("a");
    stop.wait().expect_code(1);
    job.send(0, ["three"]);
    assert_eq!(successor.await_messages(1).sum("commands_total"), 0.0);
    job.assert_each_once_in_order();
    let history = job.operate(&["commands"]);
    assert_eq!([&history[0]["state"], &history[1]["state"]], ["expired"; 2]);
}

#[test]
fn rollback_goes_back_on_every_node_even_after_probation() {
    let mut job = Job::new(2);
    let (old, new) = (
        wasmill_tests::probe(0, "none"),
        wasmill_tests::probe(1, "none"),
    );
    let nodes = [job.set("probation", 0).node("a"), job.node("b")];
    nodes.iter().for_each(|node| _ = node.await_handler(&old));
    assert!(
        job.command(&["rollback", "s"])
            .expect_code(1)
            .stdout
            .contains("knows no version before")
    );
    job.replace("handler.wasm", &new);
    nodes.iter().for_each(|node| _ = node.await_handler(&new));
    assert_eq!(
        job.operate(&["rollback", "s"])["results"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    nodes.iter().for_each(|node| _ = node.await_handler(&old));
    assert_eq!(
        job.status()["subscriptions"][0]["nodes"][1]["handler"]["events"][1]["kind"],
        "rolled_back"
    );
}

#[test]
fn the_control_topics_are_made_right_and_bad_records_in_them_are_passed_over() {
    let mut job = Job::new(1);
    let node = job
        .set_top("commanding.retention", "2d")
        .set_top("commanding.replication_factor", 1)
        .node("a");
    node.await_ready();
    let topics = ["commands", "reports", "state"].map(|topic| format!("{}.{topic}", job.cluster));
    assert_eq!(
        job.kafka.topic_config(&topics[0], "retention.ms"),
        "172800000"
    );
    assert_eq!(
        topics
            .each_ref()
            .map(|topic| job.kafka.topic_config(topic, "cleanup.policy")),
        ["delete", "delete", "compact"]
    );
    for topic in &topics {
        job.kafka.send(
            topic,
            ["garbage", r#"{"v":99}"#].map(|value| Record::new(0, "plan", value)),
        );
    }
    let metrics = node.await_metric("control_records_passed_over_total", |count| count == 6.0);
    node.await_log("unknown version 99");
    job.operate(&["trace", "a"]);
    assert_eq!(
        (
            metrics.sum("messages_total"),
            metrics.series("ready").count()
        ),
        (0.0, 1)
    );
}

#[test]
fn topics_that_cannot_be_made_are_named_with_their_settings_and_the_node_consumes() {
    let mut job = Job::new(1);
    job.set_top("commanding.replication_factor", 3)
        .set_top("workload.dead_after", "5m")
        .send(0, ["one"]);
    let log = job.run_to_end().log;
    assert!(
        log.contains(&format!("{}.state (", job.cluster)) && log.contains("cleanup.policy=compact"),
        "{log}"
    );
}

#[test]
fn with_control_switched_off_there_is_no_control_topic() {
    for (workload, topics) in [(true, [false, true]), (false, [false, false])] {
        let mut job = Job::new(1);
        job.set_top("commanding.active", false)
            .set_top("workload.active", workload)
            .send(0, ["one"]);
        let node = job.node("a");
        node.await_messages(1);
        assert_eq!(
            ["commands", "state"]
                .map(|topic| job.kafka.has_topic(&format!("{}.{topic}", job.cluster))),
            topics
        );
        job.command(&["pause", "s"]).expect_code(2);
        assert_eq!(
            node.api("GET", "/api/v1/commands", &[], "").1["code"],
            "SWITCHED_OFF"
        );
        wait_until("its own status", || {
            node.api("GET", "/api/v1/status", &[], "").1["subscriptions"][0]["partitions"][0]["offset"]
                == 1
        });
    }
}

#[test]
fn commands_work_again_after_the_broker_restarts() {
    let broker = Broker::launch();
    let job = Job::on(broker.kafka(), 1);
    let node = job.node("a");
    node.await_ready();
    broker.command("kill");
    node.await_metric("control_connected", |connected| connected == 0.0);
    broker.command("start");
    node.await_metric("control_connected", |connected| connected == 1.0);
    wait_for("a command to get through", || {
        job.command(&["pause", "s"]).code.filter(|&code| code == 0)
    });
    node.await_metric("partition_paused", |paused| paused == 1.0);
}

/// An address for the broker. The first two connections, which are those of the control clients, get through late.
fn with_late_control(broker: String, delay: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let copy = |from: &TcpStream, to: &TcpStream, delay| {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        std::thread::spawn(move || {
            std::thread::sleep(delay);
            let _ = std::io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Both);
        });
    };
    std::thread::spawn(move || {
        for (index, client) in listener.incoming().enumerate() {
            let (client, broker) = (client.unwrap(), TcpStream::connect(&broker).unwrap());
            copy(&client, &broker, delay * u32::from(index < 2));
            copy(&broker, &client, Duration::ZERO);
        }
    });
    address
}

#[test]
fn a_node_waits_for_a_slow_control_connection_and_so_obeys_a_stored_pause() {
    let mut job = Job::new(1);
    let first = job.node("a");
    first.await_ready();
    job.operate(&["pause", "s"]);
    first.stop();
    job.send(0, ["one"]);

    let address = with_late_control(job.kafka.brokers.clone(), Duration::from_secs(5));
    job.set_top("workload.dead_after", "2s")
        .set_top("kafka.brokers", address);
    let node = job.node("b");
    let metrics = node.await_metric("partition_paused", |paused| paused == 1.0);
    assert_eq!(metrics.sum("messages_total"), 0.0);
}
