//! `/api/v1`, and who may use it.

use serde_json::json;
use wasmill_tests::Job;

const TRACE: &str = r#"{"action":{"kind":"trace","node":"*"},"why":"<b>"}"#;

#[test]
fn any_node_answers_for_the_cluster_and_pages_the_history() {
    let job = Job::new(2);
    let (first, second) = (job.node("a"), job.node("b"));
    [&first, &second]
        .iter()
        .for_each(|node| _ = node.await_metric("partitions", |count| count == 1.0));
    for _ in 0..3 {
        let (status, command) = first.api("POST", "/api/v1/commands?wait_ms=30000", &[], TRACE);
        assert_eq!(
            (status, command["results"].as_array().unwrap().len()),
            (200, 2)
        );
    }
    let get = |path: &str| second.api("GET", &format!("/api/v1/{path}"), &[], "").1;
    let page = get("commands?limit=2");
    let rest = get(&format!("commands?limit=2&before={}", page["next"]));
    assert_eq!(
        json!([
            page["commands"].as_array().unwrap().len(),
            rest["commands"][0]["request"]["why"],
            rest["next"]
        ]),
        json!([2, "<b>", null])
    );
    let id = rest["commands"][0]["request"]["id"].as_str().unwrap();
    assert!(get(&format!("commands/{id}"))["results"][0]["data"]["workers"].is_array());
    assert_eq!(get("status")["nodes"].as_array().unwrap().len(), 2);
    assert_eq!(get("subscriptions/s/offsets")[1]["end"], 0);
}

#[test]
fn every_error_is_json() {
    let job = Job::new(1);
    let node = job.node("a");
    node.await_ready();
    for (method, path, body, expected) in [
        ("POST", "commands", "{", 400),
        (
            "POST",
            "commands",
            r#"{"action":{"kind":"pause","subscription":"s","partiton":0}}"#,
            400,
        ),
        (
            "POST",
            "commands",
            r#"{"action":{"kind":"pause","subscription":"s","partition":9}}"#,
            404,
        ),
        (
            "POST",
            "commands",
            r#"{"action":{"kind":"seek","subscription":"s","to":"-1"}}"#,
            400,
        ),
        ("POST", "commands", &" ".repeat(70_000), 413),
        ("GET", "commands?limit=0", "", 400),
        ("GET", "commands?before=x", "", 400),
        ("GET", "commands/%FF", "", 400),
        ("GET", "commands/none", "", 404),
        ("GET", "subscriptions/none/dead-letters", "", 404),
        ("DELETE", "status", "", 405),
        ("GET", "nothing", "", 404),
    ] {
        let (status, error) = node.api(method, &format!("/api/v1/{path}"), &[], body);
        assert!(
            status == expected && error["code"].is_string() && error["message"].is_string(),
            "{path}: {status} {error}"
        );
    }
    assert_eq!(node.metrics().sum("commands_total"), 0.0);
}

#[test]
fn a_read_token_only_reads() {
    let mut job = Job::new(1);
    let node = job
        .set_top("admin.token", "writer")
        .set_top("admin.read_token", "reader")
        .node("a");
    node.await_ready();
    for (token, expected) in [
        ("", [401; 3]),
        ("write", [401; 3]),
        ("reader", [200, 403, 403]),
        ("writer", [200; 3]),
    ] {
        let headers = [
            ("authorization", &*format!("Bearer {token}")),
            ("host", "wasmill.example.com"),
        ];
        let requests = [
            ("GET", "/api/v1/status", ""),
            ("POST", "/api/v1/commands?wait_ms=30000", TRACE),
            ("DELETE", "/workload-constraints/topic/t", ""),
        ];
        assert_eq!(
            requests.map(|(method, path, body)| node.api(method, path, &headers, body).0),
            expected,
            "{token}"
        );
    }
}

#[test]
fn without_a_token_other_origins_and_host_names_are_turned_away() {
    let job = Job::new(1);
    let node = job.node("a");
    node.await_ready();
    for (headers, expected) in [
        (
            &[("host", "localhost:1"), ("origin", "http://localhost:1")][..],
            200,
        ),
        (
            &[("host", "[::1]:1"), ("sec-fetch-site", "same-origin")],
            200,
        ),
        (
            &[("host", "localhost:1"), ("origin", "http://localhost:2")],
            403,
        ),
        (&[("origin", "null")], 403),
        (&[("sec-fetch-site", "cross-site")], 403),
        (
            &[
                ("host", "localhost.example.com"),
                ("origin", "http://localhost.example.com"),
            ],
            403,
        ),
    ] {
        let requests = [
            ("GET", "/workload-constraints", ""),
            ("POST", "/api/v1/commands?wait_ms=30000", TRACE),
        ];
        assert_eq!(
            requests.map(|(method, path, body)| node.api(method, path, headers, body).0),
            [expected; 2],
            "{headers:?}"
        );
    }
}
