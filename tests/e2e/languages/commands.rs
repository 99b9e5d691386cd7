//! Plain WASI commands, in languages that have no SDK.

use serde_json::{Value, json};
use wasmill_tests::{Project, handler};

use super::{add_cases, assert_as_expected};

for_each!(command: zig "wasip1/zig", assemblyscript "wasip1/assemblyscript", kotlin "wasip1/kotlin", preview_2 "wasm32-wasip2/command");

fn project_with(target_and_name: &str) -> Project {
    let (target, name) = target_and_name.split_once('/').unwrap();
    let project = Project::empty();
    project.write(
        "handler.wasm",
        std::fs::read(handler(name, target)).unwrap(),
    );
    project
}

fn command(target_and_name: &str) {
    let project = project_with(target_and_name);
    add_cases(&project, "tests/commands");
    assert_as_expected(&project, &["--settings", r#"{"limit":3}"#]);
}

/// Gives the Kotlin command `order`, and then a plain message, which must be handled as ever.
#[track_caller]
fn assert_kotlin_ends(order: &str, limits: &str, expected: Value) {
    let project = project_with("wasip1/kotlin");
    let keys = "topics = 't'\noutput = 'o'\nhandler = 'handler.wasm'";
    project.write(
        "wasmill.toml",
        format!(
            "kafka.brokers = '127.0.0.1:1'\n[subscriptions.s]\n{keys}\nlimits = {{ {limits} }}"
        ),
    );
    let input = [order, "next"].map(|value| json!({ "value": value }));
    project.write("input.jsonl", format!("{}\n{}", input[0], input[1]));
    project.write("expected.jsonl", format!("{expected}\n{}", done("NEXT")));
    assert_as_expected(&project, &[]);
}

fn done(value: &str) -> Value {
    json!({ "outcome": "done", "outputs": [{ "value": value }] })
}

fn fault(reason: &str) -> Value {
    json!({ "outcome": "fault", "reason": reason })
}

#[test]
fn live_objects_count_against_the_memory_limit_and_garbage_does_not() {
    let limits = "memory = '16MiB', timeout = '60s'";
    assert_kotlin_ends("hoard", limits, fault("`limits.memory`"));
    assert_kotlin_ends("churn", limits, done("churned"));
}

#[test]
fn garbage_collected_code_is_held_to_fuel_and_time() {
    assert_kotlin_ends("spin", "fuel = 10000000", fault("`limits.fuel`"));
    assert_kotlin_ends("spin", "timeout = '2s'", fault("`limits.timeout`"));
}

#[test]
fn an_exception_that_nothing_catches_is_a_fault() {
    assert_kotlin_ends("throw", "", fault("exception"));
}
