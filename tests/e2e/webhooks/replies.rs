use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use wasmill_tests::{Endpoint, Job, Reply, wait_until};

use super::errors;

#[test]
fn an_accepted_request_is_not_sent_again_for_a_large_reply() {
    let endpoint = Endpoint::start(|seen| match &*seen.body {
        "body" => Reply {
            body: "x".repeat(17 << 20),
            ..Reply::new(200)
        },
        _ => Reply {
            header: Some(("x-large", "x".repeat(100 << 10))),
            ..Reply::new(200)
        },
    });
    let job = Job::pushing(1, &endpoint);
    job.send(0, ["body", "header", "body", "body"]);
    job.run_to_end();
    assert_eq!((endpoint.count(), errors(&job)), (4, vec![]));
}

#[test]
fn an_accepted_request_is_not_sent_again_for_a_reply_that_is_malformed_and_never_ends() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut job = Job::new(1);
    job.set("handler", "builtin:http-push")
        .set(
            "settings.url",
            format!("http://{}", listener.local_addr().unwrap()),
        )
        .set("limits.timeout", "3s")
        .set("retry.attempts", 1)
        .send(0, ["a", "b"]);
    let server = std::thread::spawn(move || {
        let answer = |socket: std::io::Result<std::net::TcpStream>| {
            let mut socket = socket.unwrap();
            BufReader::new(&socket)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            socket
                .write_all(
                    b"HTTP/1.1 200 OK\r\nx a: 1\r\nb : 2\r\n 3\r\ncontent-length: 9\r\n\r\nx",
                )
                .unwrap();
            socket
        };
        Vec::from_iter(listener.incoming().take(2).map(answer))
    });
    job.run_to_end();
    assert_eq!((server.join().unwrap().len(), errors(&job)), (2, vec![]));
}

#[test]
fn a_revoked_credential_dead_letters_nothing_and_a_forbidden_message_only_itself() {
    let status = Arc::new(AtomicU16::new(401));
    let usual = status.clone();
    let endpoint = Endpoint::start(move |seen| {
        Reply::new(if seen.body == "forbidden" {
            403
        } else {
            usual.load(SeqCst)
        })
    });
    let mut job = Job::pushing(1, &endpoint);
    job.set("ordering", "none")
        .set("inflight", 4)
        .set("retry.attempts", 1)
        .send(0, ["forbidden"].into_iter().chain(["a"; 50]));
    let node = job.start();
    for refusal in [401, 403] {
        status.store(refusal, SeqCst);
        let before = endpoint.count();
        wait_until("several refusals", || endpoint.count() >= before + 4);
        assert_eq!(node.metrics().sum("messages_total"), 0.0);
    }
    status.store(200, SeqCst);
    node.await_messages(51);
    assert_eq!(errors(&job), ["the server answered 403"]);
}

#[test]
fn a_status_setting_wins_over_the_rule_for_403() {
    let endpoint = Endpoint::start(|seen| Reply::new(seen.body.parse().unwrap()));
    let mut job = Job::pushing(1, &endpoint);
    job.set("settings.status.unavailable", vec![403])
        .set("settings.status.reject", vec![401])
        .set("ordering", "none")
        .send(0, ["403", "401", "200", "200"]);
    let node = job.start();
    node.await_messages(3);
    let metrics = node.await_metric("calls_total outcome=unavailable", |calls| calls >= 4.0);
    assert_eq!(metrics.sum("messages_total"), 3.0);
    assert_eq!(errors(&job), ["the server answered 401"]);
}
