//! Each SDK's HTTP client.

use serde_json::json;
use wasmill_tests::{Endpoint, Project, Reply};

use super::{EXPECT, assert_as_expected};

for_each!(makes_requests: python "python", js "js", go "go", c "c");

fn makes_requests(language: &str) {
    let endpoint = Endpoint::start(|seen| Reply {
        header: Some(if seen.path == "/302" {
            ("location", "/200".into())
        } else {
            ("retry-after", "2".into())
        }),
        body: seen.body.to_uppercase(),
        ..Reply::new(seen.path[1..].parse().unwrap())
    });
    let (project, origin) = (
        Project::built_from(&format!("tests/http/{language}")),
        &endpoint.origin,
    );
    let keys =
        format!("topics = 't'\noutput = 'o'\nhandler = 'handler.wasm'\nsettings.url = '{origin}'");
    project.write(
        "wasmill.toml",
        format!(
            "kafka.brokers = '127.0.0.1:1'\n[subscriptions.s]\n{keys}\nallow.http = '{origin}'"
        ),
    );
    let large = "x".repeat(200_000);
    let cases = [
        (
            200,
            "hé",
            json!({ "outcome": "done", "outputs": [{ "value": "HÉ" }] }),
        ),
        (
            200,
            &large,
            json!({ "outcome": "done", "outputs": [{ "value": large.to_uppercase() }] }),
        ),
        (
            503,
            "a",
            json!({ "outcome": "unavailable", "after_ms": 2000 }),
        ),
        (404, "a", json!({ "outcome": "reject", "reason": "404" })),
        (302, "a", json!({ "outcome": "reject", "reason": "302" })),
    ];
    let input = cases
        .iter()
        .map(|(status, value, _)| json!({ "key": format!("/{status}"), "value": value }));
    project.write(
        "input.jsonl",
        String::from_iter(input.map(|line| format!("{line}\n"))),
    );
    project.write(
        "expected.jsonl",
        String::from_iter(cases.iter().map(|case| format!("{}\n", case.2))),
    );
    project.run(&EXPECT).expect_code(1);
    assert_eq!(endpoint.count(), 0);
    assert_as_expected(&project, &["--allow-http"]);
    assert_eq!(
        Vec::from_iter(endpoint.seen().iter().map(|seen| &seen.headers["x-from"])),
        ["sdk"; 5]
    );
}
