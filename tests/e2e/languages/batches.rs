//! One batch handler for each SDK, and the cases that all must pass.

use wasmill_tests::{Job, Project, Record, checkout};

use super::assert_as_expected;

for_each!(conforms: rust "rust", python "python", js "js", go "go", c "c");
for_each!(starts_from_nothing: rust "rust", python "python", js "js", ts "ts", go "go", c "c");

fn starts_from_nothing(language: &str) {
    let project = Project::new_with(language, &["--batch"]);
    project.run(&["build"]).expect_code(0);
    assert_as_expected(&project, &[]);
}

fn conforms(language: &str) {
    let project = Project::built_from(&format!("tests/conformance/batch/{language}"));
    for name in ["input.jsonl", "expected.jsonl", "wasmill.toml"] {
        let file = checkout("tests/conformance/batch").join(name);
        project.write(name, std::fs::read(file).unwrap());
    }
    assert_as_expected(&project, &[]);
    assert_handles_a_backlog(&project);

    project.write("input.jsonl", r#"{"value":"alone"}"#);
    project.write(
        "expected.jsonl",
        r#"{"outcome":"done","outputs":[{"value":"alone 0/1"}]}"#,
    );
    assert_as_expected(&project, &["--settings", "{}"]);
}

fn assert_handles_a_backlog(project: &Project) {
    let failures = ["reject", "crash", "reject-all", "retry", "retry-all"];
    let value = |serial: usize| match serial % 300 {
        150 => failures[serial / 300].to_owned(),
        _ => serial.to_string(),
    };
    let mut job = Job::new(1);
    job.set("handler", project.folder.join("handler.wasm").to_str())
        .set_top("node.state_dir", project.state_dir().to_str())
        .set("batch.max_messages", 200)
        .set("retry.attempts", 2)
        .set("probation", 0)
        .send(0, (0..1500).map(value));
    job.run_to_end();
    let outputs = job.output_texts();
    assert!(outputs.iter().any(|text| text.ends_with("/200")));
    assert_eq!(
        Vec::from_iter(outputs.iter().map(|text| text.split(' ').next().unwrap())),
        Vec::from_iter((0..1500).filter(|serial| serial % 300 != 150).map(value))
    );
    assert_eq!(
        Vec::from_iter(job.dead_letters().iter().map(Record::text)),
        failures
    );
}
