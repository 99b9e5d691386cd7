//! Outputs that go to another cluster.

use wasmill_tests::{Broker, Job, Kafka, Record, wait_until};

fn texts(kafka: &Kafka, topic: &str) -> Vec<String> {
    kafka
        .read(topic)
        .iter()
        .map(|record| record.text().into())
        .collect()
}

#[test]
fn outputs_go_there_under_any_name_and_dead_letters_stay() {
    let broker = Broker::launch();
    let other = broker.kafka();
    let mut job = Job::new(1);
    let (input, dead) = (job.input.clone(), job.dead.clone());
    job.set("output_kafka.brokers", other.brokers.clone())
        .set("topics", vec![format!("^{input}$")])
        .set("output", &*input)
        .set("allow.topics", vec![&*dead]);
    let missing = job.command(&["check", "--connect"]).expect_code(1).log;
    assert!(
        missing.contains(&format!(
            "{input} (output of s) does not exist on {}",
            other.brokers
        )),
        "{missing}"
    );
    other.create_topic(&input, 1, &[]);
    other.create_topic(&dead, 1, &[]);
    job.set("topics", vec![&*input]).set("output", "{topic}");
    assert_eq!(job.command(&["check", "--connect"]).expect_code(0).log, "");

    let chosen = format!("topic {dead}");
    job.send(0, ["one", "unmended", &chosen, "two"]);
    let node = job.start();
    node.await_messages(4);
    assert_eq!(texts(&other, &input), ["one", "two"]);
    assert_eq!(texts(&other, &dead), [chosen]);
    assert_eq!(texts(&job.kafka, &dead), ["unmended"]);
    assert_eq!(job.kafka.end(&input, 0), 4);

    let tail = job.command(&["tail", &input, "--output-of", "s", "--json"]);
    assert_eq!(tail.expect_code(0).stdout.lines().count(), 2);
    let (_, page) = node.get(
        &format!("/api/v1/subscriptions/s/messages?topic={dead}&partition=0"),
        None,
    );
    assert!(
        page.contains("topic t") && !page.contains("unmended"),
        "{page}"
    );

    let fixed = wasmill_tests::probe(1, "fixed");
    job.replace("handler.wasm", &fixed);
    node.await_handler(&fixed);
    job.operate(&["dlq", "redrive", "s"]);
    assert_eq!(texts(&other, &input), ["one", "two", "unmended"]);
}

#[test]
fn nothing_is_committed_while_that_cluster_is_down() {
    let broker = Broker::launch();
    let other = broker.kafka();
    let mut job = Job::new(1);
    other.create_topic(&job.output, 1, &[]);
    job.set("output_kafka.brokers", other.brokers.clone())
        .set("commit_interval", "10ms");
    let node = job.start();
    job.send(0, ["first"]);
    wait_until("the commit", || job.committed(0) == Some(1));

    broker.command("kill");
    job.send(0, ["second", "third"]);
    node.await_log("`output_kafka`: ");
    node.await_metric("call_duration_seconds_count", |calls| calls >= 2.0);
    node.signal(wasmill_tests::Signal::KILL);
    node.wait();
    assert_eq!(job.committed(0), Some(1));

    broker.command("start");
    job.run_to_end();
    let outputs = other.read(&job.output);
    assert_eq!(
        Vec::from_iter(outputs.iter().map(Record::text)),
        ["first", "second", "third"]
    );
    assert_eq!(job.outputs(), []);
}

#[test]
fn that_clusters_limit_does_not_hold_for_dead_letters_and_nor_does_a_default_login() {
    let mut job = Job::new(1);
    let same_broker = job.kafka.brokers.replace("127.0.0.1", "localhost");
    job.set_top("defaults.output_kafka.brokers", "elsewhere")
        .set_top("defaults.output_kafka.oauth_token_file", "missing")
        .set("output_kafka.brokers", same_broker)
        .set(r#"output_kafka.properties."message.max.bytes""#, 10_000);
    job.send(0, ["x".repeat(20_000), "small".into()]);
    job.run_to_end();
    assert_eq!(job.output_texts(), ["small"]);
    assert!(
        job.dead_letters()[0]
            .header("wasmill.error")
            .contains("`message.max.bytes` (10000)")
    );
}
