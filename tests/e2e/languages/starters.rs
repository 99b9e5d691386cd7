//! What a new user begins with: the starters, the examples and the README.

use serde_json::json;
use wasmill_tests::{Project, checkout};

use super::assert_as_expected;

// `building` tries the starters for Python and JavaScript.
for_each!(starts_from_nothing: rust "rust", ts "ts", go "go", c "c");
for_each!(example: rust "mask-changes", python "parse-access-logs", js "split-shipments", go "access-logs", c "decode-sensor-frames");

fn starts_from_nothing(language: &str) {
    let project = Project::new(language);
    project.run(&["build"]).expect_code(0);
    assert_as_expected(&project, &[]);
}

fn example(name: &str) {
    assert_as_expected(&Project::built_from(&format!("examples/{name}")), &[]);
}

#[test]
fn the_readmes_handler_changes_no_number_in_a_new_project() {
    let readme = std::fs::read_to_string(checkout("README.md")).unwrap();
    let (_, handler) = readme.split_once("```rust\n").unwrap();
    let (handler, _) = handler.split_once("```").unwrap();
    let project = Project::new("rust");
    let preamble = "use wasmill_sdk::{Message, Output, Result};\n#[derive(serde::Deserialize)]\nstruct Settings { currency: String }";
    project.write("src/lib.rs", format!("{preamble}\n{handler}"));
    project.run(&["build"]).expect_code(0);

    let mut random = fastrand::Rng::with_seed(1);
    let doubles = std::iter::repeat_with(|| f64::from_bits(random.u64(..)))
        .filter(|double| double.is_finite());
    let doubles = Vec::from_iter(doubles.take(1000).map(|double| format!("{double:?}"))).join(",");
    let fields = format!(
        r#""iccid":89490200001234567890,"sum":12345678901234567.89,"price":19.90,"all":[{doubles}]"#
    );
    let expected = format!(r#"{{{fields},"currency":"EUR"}}"#);
    project.write("input.jsonl", format!("{{{fields}}}"));
    project.write(
        "expected.jsonl",
        json!({ "outcome": "done", "outputs": [{ "value": expected }] }).to_string(),
    );
    assert_as_expected(&project, &[]);
}
