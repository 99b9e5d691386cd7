//! Each SDK, built from source by `wasmill build`, and plain WASI commands.

/// Makes a test of `$check` for each argument.
macro_rules! for_each {
    ($check:ident: $($name:ident $argument:literal),*) => {
        mod $check {$(
            #[test]
            fn $name() {
                super::$check($argument);
            }
        )*}
    };
}

mod batches;
mod building;
mod commands;
mod conformance;
mod requests;
mod starters;
mod state;

use serde_json::json;
use wasmill_tests::{Exit, Project, checkout};

const EXPECT: [&str; 6] = [
    "test",
    "handler.wasm",
    "--input",
    "input.jsonl",
    "--expect",
    "expected.jsonl",
];

#[track_caller]
fn assert_as_expected(project: &Project, more: &[&str]) -> Exit {
    let exit = project.run(&[&EXPECT[..], more].concat()).expect_code(0);
    assert!(exit.log.contains("all as expected"), "{}", exit.log);
    exit
}

/// Gives the project the cases in `folder`, and one more with a value of 3 MB.
fn add_cases(project: &Project, folder: &str) {
    let large = "0123456789".repeat(300_000);
    for (name, last) in [
        ("input.jsonl", json!({ "value": large })),
        (
            "expected.jsonl",
            json!({ "outcome": "done", "outputs": [{ "value": large }] }),
        ),
    ] {
        project.write(
            name,
            std::fs::read_to_string(checkout(folder).join(name)).unwrap() + &last.to_string(),
        );
    }
}
