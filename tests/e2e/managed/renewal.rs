//! Passwords and certificates that change under a busy node.

use wasmill_tests::{Job, meanwhile, wait_until};

use super::{assert_all_clients_work, await_logins, job_at, managed, with_password};

fn under_load(job: &Job, work: impl FnOnce()) {
    let send = || (0..2).for_each(|partition| job.send(partition, ["echo", "sleep 5"]));
    meanwhile(300, send, work);
}

#[test]
fn a_new_password_reaches_every_client_even_after_the_old_one_has_failed() {
    let broker = managed();
    let mut job = job_at(&broker, "WASMILL_TEST_SASL");
    with_password(&mut job, "wasmill-secret");
    let node = job.start();
    assert_all_clients_work(&job, &node);

    under_load(&job, || {
        let change = "--alter --entity-type users --entity-name wasmill --add-config 'SCRAM-SHA-256=[password=hunter2]'";
        broker.tool("org.apache.kafka.tools.ConfigCommand", change);
        node.await_log("Authentication failed");
        job.replace("password", "hunter2\n");
        node.await_log("the config was reloaded");
    });
    assert_all_clients_work(&job, &node);
    let log = node.stop().expect_code(0).log;
    assert!(
        !log.contains("restart") && !log.contains("hunter2"),
        "{log}"
    );
}

#[test]
fn a_new_client_certificate_reaches_every_client() {
    let broker = managed();
    let mut job = job_at(&broker, "WASMILL_TEST_TLS");
    job.property("security.protocol", "SSL")
        .property("ssl.certificate.location", "tls.crt")
        .property("ssl.key.location", "tls.key");
    job.issue_certificate(&broker.path("ca.pem"), "first");
    let first_key = std::fs::read(job.path("tls.key")).unwrap();
    let node = job.start();
    assert_all_clients_work(&job, &node);

    under_load(&job, || {
        job.issue_certificate(&broker.path("ca.pem"), "second");
        await_logins(&broker, "CN=second", 1);
        wait_until("the new clients", || node.entries("starting").len() >= 3);
    });
    assert_all_clients_work(&job, &node);

    // A pair that does not fit is refused, and the clients carry on.
    let second_key = std::fs::read(job.path("tls.key")).unwrap();
    job.replace("tls.key", first_key);
    node.await_log("the config was refused");
    job.replace("tls.key", second_key);
    node.await_metric("config_refused", |refused| refused == 0.0);

    broker.add_line("revoked", "first");
    broker.command("stop");
    broker.command("start");
    assert_all_clients_work(&job, &node);
    let log = node.stop().expect_code(0).log;
    assert!(!log.contains("only after a restart"), "{log}");
}
