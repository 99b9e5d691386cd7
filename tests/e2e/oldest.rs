//! The oldest Apache Kafka that the docs claim.

use wasmill_tests::{Broker, Job, Record, wait_until};

#[test]
fn a_node_consumes_commits_and_obeys_commands() {
    let broker = Broker::launch_with(&["--oldest"]);
    let job = Job::on(broker.kafka(), 2);
    job.command(&["check", "--connect"]).expect_code(0);
    job.send(0, ["one", "retry 1", "reject no"]);
    job.send(1, ["two"]);
    let node = job.start();
    node.await_messages(4);
    job.operate(&["pause", "s"]);
    job.operate(&["resume", "s"]);
    job.operate(&["dlq", "redrive", "s"]);
    assert_eq!(job.status()["subscriptions"][0]["lag"], 0);
    node.stop().expect_code(0);
    assert_eq!(
        [0, 1].map(|partition| job.committed(partition)),
        [Some(3), Some(1)]
    );
    assert_eq!(job.outputs().len(), 3);
    assert_eq!(job.dead_letters()[0].text(), "reject no");
}

#[test]
fn state_commits_in_transactions_and_is_restored() {
    let broker = Broker::launch_with(&["--oldest"]);
    let mut job = Job::on(broker.kafka(), 1);
    job.set("handler", "builtin:dedupe")
        .set("settings.within", "1h");
    let send = |values: &[&str]| {
        job.kafka.send(
            &job.input,
            values.iter().map(|&value| Record::new(0, "k", value)),
        )
    };
    send(&["a", "b", "a"]);
    job.run_to_end();
    std::fs::remove_dir_all(job.path("state")).unwrap();
    send(&["b", "c"]);
    job.run_to_end();
    wait_until("the outputs", || job.outputs().len() >= 3);
    assert_eq!(job.output_texts(), ["a", "b", "c"]);
}
