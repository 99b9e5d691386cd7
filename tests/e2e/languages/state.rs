//! Stores, timers and tables in each SDK.

use wasmill_tests::{Project, checkout};

use super::assert_as_expected;

for_each!(conforms: rust "rust", python "python", js "js", go "go", c "c");

fn conforms(language: &str) {
    let project = Project::built_from(&format!("tests/conformance/state/{language}"));
    for name in [
        "wasmill.toml",
        "input.jsonl",
        "expected.jsonl",
        "people.jsonl",
    ] {
        let path = checkout("tests/conformance/state").join(name);
        project.write(name, std::fs::read(path).unwrap());
    }
    assert_as_expected(&project, &["--table", "people=people.jsonl"]);
}
