//! Brokers with logins and rules like a managed service's.

mod connect;
mod logins;
mod renewal;
mod rules;

use wasmill_tests::{Broker, Job, Node, wait_until};

fn managed() -> Broker {
    Broker::launch_with(&["--managed"])
}

/// A job whose nodes use the listener in that variable of the broker's.
fn job_at(broker: &Broker, listener: &str) -> Job {
    let mut job = Job::on(broker.kafka(), 2);
    job.set_top("kafka.brokers", broker.variable(listener))
        .property("ssl.ca.location", &broker.variable("WASMILL_TEST_CA"))
        .set("commit_interval", "100ms");
    job
}

fn with_password(job: &mut Job, password: &str) {
    job.replace("password", password);
    job.property("security.protocol", "SASL_SSL")
        .property("sasl.mechanism", "SCRAM-SHA-256")
        .property("sasl.username", "wasmill")
        .property("sasl.password", "${file:password}");
}

/// The consumer, the producer and the control connection all work, and nothing has been repeated.
#[track_caller]
fn assert_all_clients_work(job: &Job, node: &Node) {
    let reports = format!("{}.reports", job.cluster);
    (0..2).for_each(|partition| job.send(partition, ["echo"; 10]));
    job.assert_each_once_in_order();
    wait_until("the control topics", || job.kafka.has_topic(&reports));
    let end = job.kafka.end(&reports, 0);
    wait_until("a report", || job.kafka.end(&reports, 0) > end);
    node.await_metric("control_connected", |connected| connected == 1.0);
    node.await_metric("leader", |leads| leads == 1.0);
}

fn await_logins(broker: &Broker, name: &str, count: usize) {
    wait_until(&format!("logins as {name}"), || {
        broker.read("logins").matches(name).count() >= count
    });
}
