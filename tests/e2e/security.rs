//! TLS, and each SASL mechanism.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use wasmill_tests::{Job, variable};

const PASSWORD: &str = "wasmill-secret";

fn secured(listener: &str, protocol: &str) -> Job {
    let mut job = Job::new(1);
    job.set_top("kafka.brokers", variable(listener))
        .property("security.protocol", protocol);
    job.property("ssl.ca.location", &variable("WASMILL_TEST_CA"))
        .property("broker.address.family", "v4");
    job
}

fn sasl(mechanism: &str) -> Job {
    let mut job = secured("WASMILL_TEST_SASL", "SASL_SSL");
    job.property("sasl.mechanism", mechanism);
    job
}

#[track_caller]
fn assert_works(job: &Job) {
    job.send(0, ["echo", "reject no"]);
    assert!(!job.run_to_end().log.contains(PASSWORD));
    assert_eq!((job.outputs().len(), job.dead_letters().len()), (1, 1));
}

#[test]
fn tls_works_and_an_unknown_authority_is_refused() {
    let mut job = secured("WASMILL_TEST_TLS", "SSL");
    assert_works(&job);
    job.set_top(r#"kafka.properties."ssl.ca.location""#, ())
        .start()
        .await_log("certificate verify failed");
}

#[test]
fn plain_and_scram() {
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let mut job = sasl(mechanism);
        std::fs::write(job.path("password"), format!("{PASSWORD}\n")).unwrap();
        assert_works(
            job.property("sasl.username", "wasmill")
                .property("sasl.password", "${file:password}"),
        );
    }
}

#[test]
fn a_wrong_password_is_reported_and_not_printed() {
    let mut job = sasl("SCRAM-SHA-256");
    job.property("sasl.username", "wasmill")
        .property("sasl.password", "hunter2");
    let node = job.property("debug", "conf,security").start();
    node.await_log("Authentication failed");
    assert_eq!(node.get("/readyz", None).0, 503);
    assert!(!node.stop().log.contains("hunter2"));
}

#[test]
fn oauthbearer_with_an_unsecured_token() {
    let mut job = sasl("OAUTHBEARER");
    assert_works(
        job.property("enable.sasl.oauthbearer.unsecure.jwt", "true")
            .property("sasl.oauthbearer.config", "principal=wasmill"),
    );
}

#[test]
fn oauthbearer_with_tokens_from_an_oidc_endpoint() {
    let endpoint = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut job = sasl("OAUTHBEARER");
    job.property("sasl.oauthbearer.method", "oidc");
    job.property("sasl.oauthbearer.client.id", "wasmill")
        .property("sasl.oauthbearer.client.secret", PASSWORD);
    job.property(
        "sasl.oauthbearer.token.endpoint.url",
        &format!("http://{}/token", endpoint.local_addr().unwrap()),
    );
    std::thread::spawn(move || {
        endpoint
            .incoming()
            .take(20)
            .for_each(|stream| issue_token(stream.unwrap()))
    });
    assert_works(&job);
}

/// Answers the right client with a token that the broker's test validator accepts.
fn issue_token(stream: std::net::TcpStream) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader
        .by_ref()
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("Content-Length: "))
        .unwrap();
    reader
        .read_exact(&mut vec![0; length.parse().unwrap()])
        .unwrap();
    assert!(head.contains(&format!(
        "Authorization: Basic {}",
        BASE64_STANDARD.encode(format!("wasmill:{PASSWORD}"))
    )));

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let claims = format!(
        r#"{{"sub":"wasmill","iat":{},"exp":{}}}"#,
        now - 5,
        now + 3600
    );
    let [header, claims] =
        [r#"{"alg":"none"}"#, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    let body = format!(r#"{{"access_token":"{header}.{claims}."}}"#);
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    write!(
        reader.get_mut(),
        "{head}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
}
