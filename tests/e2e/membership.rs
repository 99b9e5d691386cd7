//! A node is in its group, for the topics of its config, whatever has happened before.

use wasmill_tests::{Broker, Job, Node, Record, wait_until};

fn static_member(job: &mut Job, id: &str) -> Node {
    let node = job.property("group.instance.id", id).node(id);
    node.await_ready();
    node
}

fn static_members_follow_their_topics(property: (&str, &str)) {
    let mut job = Job::new(2);
    job.property(property.0, property.1)
        .set_top("workload.active", false);
    let (old, new) = (job.input.clone(), format!("{}-new", job.input));
    job.kafka.create_topic(&new, 2, &[]);
    let mut nodes = ["a", "b"].map(|id| Some(static_member(&mut job, id)));
    for (topics, partitions) in [(vec![&*old, &*new], 4.0), (vec![&*new], 2.0)] {
        job.set("topics", topics);
        for (node, id) in nodes.iter_mut().zip(["a", "b"]) {
            node.take().unwrap().stop();
            *node = Some(static_member(&mut job, id));
        }
        let held = |node: &Node| node.metrics().sum("partitions");
        wait_until("the config's partitions", || {
            nodes.iter().flatten().map(held).sum::<f64>() == partitions
        });
    }
    job.send(0, ["old"]);
    job.kafka.send(
        &new,
        (0..2).map(|partition| Record::new(partition, "k", "new")),
    );
    wait_until("the new topic's messages", || {
        job.output_texts() == ["new", "new"]
    });
}

#[test]
fn static_members_follow_their_topics_under_the_classic_protocol() {
    static_members_follow_their_topics(("heartbeat.interval.ms", "100"));
}

#[test]
fn static_members_follow_their_topics_under_the_kafka_4_protocol() {
    static_members_follow_their_topics(("group.protocol", "consumer"));
}

#[test]
fn a_node_without_a_partition_is_ready_under_both_protocols() {
    for protocol in ["classic", "consumer"] {
        let mut job = Job::new(1);
        job.property("group.protocol", protocol)
            .set_top("workload.active", false);
        let owner = job.node("a");
        owner.await_metric("partitions", |count| count == 1.0);
        job.node("b").await_ready();
    }
}

#[test]
fn static_members_rejoin_after_an_outage_longer_than_their_session() {
    let broker = Broker::launch();
    let jobs = ["classic", "consumer"].map(|protocol| {
        let mut job = Job::on(broker.kafka(), 1);
        job.property("group.protocol", protocol);
        job.set("max_poll_interval", "6s")
            .set("commit_interval", "100ms");
        // Calls end during the outage, so that commits are waiting when the broker is back.
        job.send(0, std::iter::repeat_n("sleep 500", 30));
        let node = static_member(&mut job, "only");
        node.await_messages(1);
        (job, node)
    });
    broker.command("kill");
    jobs[0].1.await_log("session timed out");
    broker.command("start");
    for (job, node) in jobs {
        wait_until("the last commit", || job.committed(0) == Some(30));
        node.await_ready();
        node.stop();
    }
}
