//! Outgoing HTTP, and `builtin:http-push`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use wasmill_tests::{Endpoint, Job, Record, Reply, variable, wait_until};

fn errors(job: &Job) -> Vec<String> {
    job.dead_letters()
        .iter()
        .map(|dead| dead.header("wasmill.error").into())
        .collect()
}

#[test]
fn only_an_allowed_origin_gets_a_connection_and_no_redirect_is_followed() {
    let other = Endpoint::start(|_| Reply::new(200));
    let target = other.origin.clone();
    let allowed = Endpoint::start(move |_| Reply {
        header: Some(("location", target.clone())),
        ..Reply::new(302)
    });
    let disguised = format!("{}@{}", allowed.origin, &other.origin["http://".len()..]);
    let urls = [
        &allowed.origin,
        &other.origin,
        &allowed.origin.replace("http", "https"),
        &disguised,
    ];
    let mut job = Job::new(1);
    job.set("allow.http", &*allowed.origin)
        .set("retry.attempts", 1)
        .send(0, urls.map(|url| format!("get {url}/")));
    job.run_to_end();
    assert_eq!(job.output_texts(), ["302 0"]);
    assert_eq!(
        errors(&job)
            .iter()
            .map(|error| error.contains("`allow.http`"))
            .collect::<Vec<_>>(),
        [true, true, false]
    );
    assert_eq!(
        [&allowed, &other].map(|endpoint| endpoint.observed.accepted.load(SeqCst)),
        [1, 0]
    );
}

#[test]
fn a_response_is_limited_in_size_and_in_time() {
    let endpoint = Endpoint::start(|seen| match seen.path[1..].parse() {
        Ok(size) => Reply {
            body: "x".repeat(size),
            ..Reply::new(200)
        },
        Err(_) => Reply::after(3_600_000),
    });
    let mut job = Job::new(1);
    job.set("allow.http", &*endpoint.origin)
        .set("limits.http", "100kB")
        .set("limits.timeout", "2s");
    let paths = ["100000", "100000", "100001", "never", "1"];
    job.set("retry.attempts", 1).send(
        0,
        paths.map(|path| format!("get {}/{path}", endpoint.origin)),
    );
    job.run_to_end();
    assert_eq!(job.output_texts(), ["200 100000", "200 100000", "200 1"]);
    let errors = errors(&job);
    assert!(
        errors[0].contains("`limits.http`") && errors[1].contains("`limits.timeout`"),
        "{errors:?}"
    );
}

#[test]
fn one_partition_keeps_inflight_calls_going_on_one_worker_and_no_more() {
    let endpoint = Endpoint::start(|_| Reply::after(500));
    let mut job = Job::pushing(2, &endpoint);
    job.set("ordering", "none")
        .set("inflight", 40)
        .set_top("node.workers", 1)
        .send(0, ["a"; 200]);
    let node = job.start();
    node.await_messages(200);
    assert_eq!(endpoint.observed.calls.peak(), 40);
    job.kafka.send(
        &job.input,
        (0..2).flat_map(|partition| job.numbered(partition, ["a"; 100])),
    );
    assert!(node.await_messages(400).sum("waiting_seconds_total") >= 190.0);
    let observed = &endpoint.observed;
    assert_eq!(
        (
            endpoint.count(),
            observed.calls.peak(),
            observed.accepted.load(SeqCst)
        ),
        (400, 40, 40)
    );
}

#[test]
fn calls_queue_for_a_connection_off_the_clock() {
    let endpoint = Endpoint::start(|_| Reply::after(300));
    let mut job = Job::pushing(1, &endpoint);
    job.set_top("http.max_connections_per_destination", 3)
        .set("ordering", "none")
        .set("limits.timeout", "3s");
    job.set("retry.attempts", 1).send(0, ["a"; 60]);
    job.run_to_end();
    assert_eq!(
        (
            endpoint.count(),
            endpoint.observed.connections.peak(),
            errors(&job)
        ),
        (60, 3, vec![])
    );
}

#[test]
fn tls_needs_a_known_authority_and_http_2_shares_a_connection() {
    for (protocol, calls) in [("h2", 20), ("http/1.1", 1)] {
        let endpoint = Endpoint::with_tls(protocol, move |_| Reply::after(25 * calls));
        let mut job = Job::pushing(1, &endpoint);
        job.set_top("http.max_connections_per_destination", 1)
            .set("ordering", "none")
            .send(0, ["a"; 21]);
        let node = job.start();
        node.await_log("its certificate is not trusted");
        node.stop();
        job.set_top("http.ca_file", variable("WASMILL_TEST_CA"))
            .run_to_end();
        assert_eq!(
            (endpoint.count(), endpoint.observed.calls.peak() as u64),
            (21, calls)
        );
        assert!(
            endpoint
                .seen()
                .iter()
                .all(|seen| seen.is_http2 == (protocol == "h2"))
        );
    }
}

#[test]
fn a_push_carries_the_message_and_its_place_and_nothing_that_it_smuggles() {
    let endpoint = Endpoint::start(|seen| {
        Reply::new(if seen.headers["hermes-retry-count"] == "0" {
            500
        } else {
            204
        })
    });
    let mut job = Job::pushing(2, &endpoint);
    job.set("settings.hermes_headers", true)
        .set("settings.username", "ada")
        .set("settings.password", "hunter2");
    job.set("settings.headers.X-Team", "shop")
        .set("settings.forward_headers", vec!["trace"]);
    let smuggled = "1\r\nadmin: yes";
    let headers = vec![("trace".into(), Some(smuggled.into()))];
    job.kafka.send(
        &job.input,
        [Record {
            headers,
            ..Record::new(1, smuggled, "{\"é\":1}")
        }],
    );
    assert!(!job.run_to_end().log.contains("hunter2"));

    let [first, second] = &endpoint.seen()[..] else {
        panic!("expected two requests")
    };
    assert_eq!(
        (&*second.path, &*second.body),
        ("/in?from=kafka", "{\"é\":1}")
    );
    assert_eq!(
        first.headers["hermes-message-id"],
        second.headers["hermes-message-id"]
    );
    for (name, value) in [
        ("hermes-message-id", &*format!("{}:1:0", job.input)),
        ("hermes-retry-count", "1"),
        ("wasmill-topic", &job.input),
        ("wasmill-partition", "1"),
        ("wasmill-offset", "0"),
        ("wasmill-key", "1%0D%0Aadmin%3A%20yes"),
        ("trace", "1%0D%0Aadmin: yes"),
        ("authorization", "Basic YWRhOmh1bnRlcjI="),
        ("x-team", "shop"),
        ("content-length", "8"),
    ] {
        assert_eq!(second.headers[name], value);
    }
    assert!(!second.headers.contains_key("admin"));
}

#[test]
fn a_status_decides_between_done_retry_and_reject() {
    let endpoint = Endpoint::start(|seen| {
        seen.body
            .parse()
            .map_or(Reply::after(3_600_000), Reply::new)
    });
    let mut job = Job::pushing(1, &endpoint);
    job.set("retry.attempts", 2)
        .set("settings.timeout", "1s")
        .set("settings.status.done", vec![409]);
    job.send(0, ["201", "409", "404", "408", "500", "slow"]);
    job.run_to_end();
    let dead = job.dead_letters();
    assert_eq!(
        Vec::from_iter(
            dead.iter()
                .map(|dead| (dead.text(), dead.header("wasmill.attempts")))
        ),
        [("404", "1"), ("408", "2"), ("500", "2"), ("slow", "2")]
    );
}

#[test]
fn retry_after_is_obeyed() {
    let first = AtomicBool::new(true);
    let endpoint = Endpoint::start(move |_| Reply {
        header: Some(("retry-after", "3".into())),
        ..Reply::new(if first.swap(false, SeqCst) { 429 } else { 200 })
    });
    let job = Job::pushing(1, &endpoint);
    job.send(0, ["a"]);
    job.run_to_end();
    let seen = endpoint.seen();
    assert!(seen.len() == 2 && seen[1].at - seen[0].at >= Duration::from_secs(3));
}

#[test]
fn a_minute_of_outage_costs_no_dead_letter_and_ends_with_the_first_probe_after_it() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let endpoint = Endpoint::start(move |_| {
        if is_down.load(SeqCst) {
            Reply::new(503)
        } else {
            Reply::after(200)
        }
    });
    let mut job = Job::pushing(1, &endpoint);
    job.set("ordering", "key")
        .set("inflight", 20)
        .set("retry.attempts", 1)
        .send(0, ["a"; 500]);
    let node = job.start();
    node.await_metric("probing", |probing| probing == 1.0);
    let start = Instant::now();
    // The gap between probes stops growing at 2 s, so this many mean that it is no longer than that.
    wait_until("a minute of probes", || {
        endpoint.count() >= 35 && start.elapsed() >= Duration::from_secs(60)
    });
    assert!(
        endpoint.count() <= 20 + 5 + start.elapsed().as_secs() as usize / 2,
        "{}",
        endpoint.count()
    );
    down.store(false, SeqCst);
    assert_eq!(node.await_messages(500).sum("probing"), 0.0);
    assert_eq!(
        (
            node.entries("back to full speed").len(),
            endpoint.observed.calls.peak()
        ),
        (1, 20)
    );
    assert_eq!(errors(&job), [""; 0]);
}

#[test]
fn a_refused_connection_is_unavailable() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut job = Job::new(1);
    job.set("handler", "builtin:http-push").set(
        "settings.url",
        format!("http://{}", socket.local_addr().unwrap()),
    );
    job.set("retry.attempts", 1).send(0, ["a"]);
    let node = job.start();
    let metrics = node.await_metric("calls_total outcome=unavailable", |calls| calls >= 3.0);
    assert_eq!(
        (metrics.sum("probing"), metrics.sum("messages_total")),
        (1.0, 0.0)
    );
    node.await_log("the connection was refused");
}

#[test]
fn one_message_that_is_always_unavailable_is_shown_stuck_and_ends_at_its_ttl() {
    let endpoint =
        Endpoint::start(|seen| Reply::new(if seen.body == "poison" { 503 } else { 200 }));
    let mut job = Job::pushing(1, &endpoint);
    job.set("ordering", "none")
        .set("retry.ttl", "15s")
        .set("rate_limit", "50/s")
        .send(0, ["poison"]);
    job.send(0, ["a"; 500]);
    let node = job.start();
    node.await_metric("stuck_messages", |stuck| stuck == 1.0);
    let slowdowns = node.entries("slowing down to probes").len();
    assert_eq!(node.await_messages(501).sum("stuck_messages"), 0.0);
    assert_eq!(
        (
            node.entries("slowing down to probes").len(),
            errors(&job).len()
        ),
        (slowdowns, 1)
    );
}

#[test]
fn one_call_can_make_more_requests_than_it_may_hold_handles() {
    let (mut job, endpoint) = (Job::new(1), Endpoint::start(|_| Reply::new(200)));
    job.set("allow.http", &*endpoint.origin)
        .set("limits.timeout", "90s")
        .set("retry.attempts", 1);
    job.send(0, [format!("get-many {}", endpoint.origin)]);
    job.run_to_end();
    assert_eq!((endpoint.count(), errors(&job)), (10_100, vec![]));
}
