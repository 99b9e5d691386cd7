//! Amazon MSK's IAM, and tokens from a file. The broker demands a new login every 2 s.

use wasmill_tests::{Broker, Endpoint, Job, Reply};

use super::{assert_all_clients_work, await_logins, job_at, managed};

const NO_METADATA_SERVICE: (&str, &str) = ("AWS_EC2_METADATA_DISABLED", "true");
const SECRET: &str = "hunter2/of+aws";

fn iam_job(broker: &Broker) -> Job {
    let mut job = job_at(broker, "WASMILL_TEST_SASL");
    job.set_top("kafka.aws_msk_iam.region", "eu-west-1");
    job
}

fn keys(id: &'static str, secret: &'static str) -> [(&'static str, &'static str); 4] {
    [
        NO_METADATA_SERVICE,
        ("AWS_ACCESS_KEY_ID", id),
        ("AWS_SECRET_ACCESS_KEY", secret),
        ("AWS_SESSION_TOKEN", "hunter2+of/a=session"),
    ]
}

#[test]
fn a_node_and_the_cli_log_in_with_iam_and_say_why_they_cannot() {
    let broker = managed();
    broker.add_line("aws-keys", &format!("AKIDGOOD {SECRET}"));
    let mut job = iam_job(&broker);
    job.set("delivery", "exactly-once")
        .property("debug", "conf,security");
    let good = keys("AKIDGOOD", SECRET);
    let node = job.spawn_with(&good, &["run", "--log-level", "debug"]);
    assert_all_clients_work(&job, &node);
    for command in [
        &["status"][..],
        &["pause", "s"],
        &["tail", &job.output],
        &["check", "--connect"],
    ] {
        job.spawn_with(&good, command).wait().expect_code(0);
    }
    let log = node.stop().expect_code(0).log;
    // The second is how every token starts.
    assert!(!log.contains("hunter2") && !log.contains("aHR0cHM6Ly9r"));

    job.set_top("kafka.properties.\"debug\"", ());
    let check = |variables: &[_]| {
        job.spawn_with(variables, &["check", "--connect"])
            .wait()
            .expect_code(1)
            .log
    };
    let wrong = check(&keys("AKIDGOOD", "wrong"));
    assert!(
        wrong.contains("cannot log in") && wrong.contains("kafka-cluster:Connect"),
        "{wrong}"
    );
    let none = check(&[NO_METADATA_SERVICE]);
    assert!(none.contains("no AWS credentials"), "{none}");
}

#[test]
fn iam_tokens_follow_credentials_that_expire() {
    let broker = managed();
    let job = iam_job(&broker);
    let program = r#"printf '{"Version":1,"AccessKeyId":"%s","SecretAccessKey":"%s","Expiration":"%s"}' \
        "$(cat ~/id)" "$1" "$(date -u -d '4 seconds' +%FT%TZ)""#;
    job.replace("credentials.sh", program);
    let profile = format!("[default]\ncredential_process = sh ~/credentials.sh {SECRET}");
    job.replace(".aws/config", profile);
    let use_key = |id: &str| {
        broker.add_line("aws-keys", &format!("{id} {SECRET}"));
        job.replace("id", id);
    };
    use_key("AKIDFIRST");
    let node = job.spawn_with(&[NO_METADATA_SERVICE, ("PATH", "/usr/bin:/bin")], &["run"]);
    assert_all_clients_work(&job, &node);

    use_key("AKIDSECOND");
    await_logins(&broker, "AKIDSECOND", 1);
    std::fs::write(broker.path("aws-keys"), format!("AKIDSECOND {SECRET}\n")).unwrap();
    await_logins(&broker, "AKIDSECOND", 20);
    assert_all_clients_work(&job, &node);
}

#[test]
fn a_role_is_assumed_once_for_all_clients_and_under_one_name() {
    let broker = managed();
    broker.add_line("aws-keys", &format!("ASIAROLE {SECRET}"));
    let sts = Endpoint::start(|_| Reply {
        body: format!(
            "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASIAROLE</AccessKeyId>\
             <SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken>t</SessionToken>\
             <Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
        ),
        ..Reply::new(200)
    });
    let mut job = iam_job(&broker);
    job.set_top(
        "kafka.aws_msk_iam.role_arn",
        "arn:aws:iam::123456789012:role/reader",
    );
    let variables = [
        &keys("AKIDUSER", "other")[..],
        &[("AWS_ENDPOINT_URL", &sts.origin)],
    ]
    .concat();
    job.spawn_with(&variables, &["check"]).wait().expect_code(0);
    assert_eq!(sts.count(), 0);

    job.send(0, ["echo"]);
    job.spawn_with(&variables, &["run", "--until-end"])
        .wait()
        .expect_code(0);
    job.assert_each_once_in_order();
    let [request] = &sts.seen()[..] else {
        panic!("{} requests", sts.count());
    };
    assert!(
        request
            .body
            .contains("role%2Freader&RoleSessionName=wasmill")
    );
}

#[test]
fn a_token_file_is_read_again_when_it_is_renewed() {
    let broker = managed();
    let mut job = job_at(&broker, "WASMILL_TEST_SASL");
    job.set_top("kafka.oauth_token_file", "token");
    broker.add_line("tokens", "hunter2.first");
    job.replace("token", "\u{feff}hunter2.first\r\n");
    let node = job.start();
    assert_all_clients_work(&job, &node);

    std::fs::write(broker.path("tokens"), "hunter2.second\n").unwrap();
    job.replace("token", "hunter2.second");
    await_logins(&broker, "second", 20);
    assert_all_clients_work(&job, &node);
    assert!(!node.stop().expect_code(0).log.contains("hunter2"));
}
