//! `wasmill check --connect`

use wasmill_tests::{Broker, Job, variable};

use super::{job_at, with_password};

#[track_caller]
fn refusal(job: &Job) -> String {
    job.command(&["check", "--connect"]).expect_code(1).log
}

#[test]
fn each_way_of_not_connecting_has_its_own_fix() {
    let mut job = Job::new(1);
    job.set_top("kafka.brokers", variable("WASMILL_TEST_SASL"));
    assert!(refusal(&job).contains("that this listener speaks PLAINTEXT"));
    with_password(&mut job, "hunter2");
    assert!(refusal(&job).contains("fix: set the property `ssl.ca.location`"));
    job.property("ssl.ca.location", &variable("WASMILL_TEST_CA"));
    let wrong_password = refusal(&job);
    assert!(
        wrong_password.contains("fix: check `sasl.username`")
            && !wrong_password.contains("hunter2")
    );
    with_password(&mut job, "wasmill-secret");
    job.command(&["check", "--connect"]).expect_code(0);
    assert!(!job.kafka.has_topic(&format!("{}.state", job.cluster)));
}

#[test]
fn the_fixes_for_missing_acls_and_topics_are_enough_to_run() {
    let broker = Broker::launch_with(&["--authorizer"]);
    let mut job = job_at(&broker, "WASMILL_TEST_SASL");
    with_password(&mut job, "wasmill-secret");
    job.set("delivery", "exactly-once")
        .set_top("commanding.active", false);
    job.kafka.delete_topic(&job.output);
    let describe = format!(
        "--add --allow-principal User:wasmill --operation Describe --topic {}",
        job.input
    );
    broker.tool("org.apache.kafka.tools.AclCommand", &describe);

    // The arguments of each fix that is a command of that tool, after the one that names the brokers.
    let fixes = |log: &str, tool: &str| {
        let start = format!("  fix: {tool} --bootstrap-server ");
        let arguments = |line: &str| Some(line.strip_prefix(&start)?.split_once(' ')?.1.to_owned());
        Vec::from_iter(log.lines().filter_map(arguments))
    };
    let first = refusal(&job);
    for finding in [
        format!(
            "error: no ACL allows Read on the topic {} (input of s)",
            job.input
        ),
        format!("error: no ACL allows Read on the group {}", job.group),
        format!(
            "error: no ACL allows Write on the transactional-id {}.@*",
            job.group
        ),
        format!(
            "warning: no ACL allows Read on the group {}.@redrive",
            job.group
        ),
    ] {
        assert!(first.contains(&finding), "{finding} is not in:\n{first}");
    }
    for arguments in fixes(&first, "kafka-acls.sh") {
        broker.tool("org.apache.kafka.tools.AclCommand", &arguments);
    }
    let second = refusal(&job);
    let [creation] = &fixes(&second, "kafka-topics.sh")[..] else {
        panic!("{second}");
    };
    broker.tool("org.apache.kafka.tools.TopicCommand", creation);
    assert_eq!(job.command(&["check", "--connect"]).expect_code(0).log, "");

    job.send(0, ["echo"]);
    job.run_to_end();
    job.assert_each_once_in_order();
    assert_eq!(job.command(&["check", "--connect"]).expect_code(0).log, "");
}

#[test]
fn the_outputs_of_a_pattern_are_those_of_the_topics_that_it_matches() {
    let mut job = Job::new(1);
    let input = job.input.clone();
    job.set("topics", vec![format!("^{input}.*")])
        .set("output", "{topic}.out");
    assert!(refusal(&job).contains(&format!(
        "the topic {input}.out (output of s) does not exist"
    )));
    job.kafka.create_topic(&format!("{input}.out"), 1, &[]);
    assert_eq!(job.command(&["check", "--connect"]).expect_code(0).log, "");
}

#[test]
fn a_broker_that_advertises_a_dead_address_is_a_problem() {
    let broker = Broker::launch_with(&["--proxied"]);
    let mut job = Job::on(broker.kafka(), 1);
    job.set_top("kafka.brokers", broker.variable("WASMILL_TEST_PROXIED"));
    assert!(refusal(&job).contains("`advertised.listeners`"));
}
