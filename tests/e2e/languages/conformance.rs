//! One handler for each SDK, and the cases that all must pass.

use std::process::Command;

use wasmill_tests::{Exit, Job, Project, Record, checkout, variable};

use super::{EXPECT, add_cases, assert_as_expected};

const SETTINGS: [&str; 2] = ["--settings", r#"{"greeting":"héllo","limit":3}"#];

for_each!(conforms: rust "rust", python "python", js "js", go "go", c "c");
for_each!(built_by_the_first_release: rust "rust", go "go", c "c");

fn conforms(language: &str) {
    let project = Project::built_from(&format!("tests/conformance/{language}"));
    assert_conforms(&project, language);
}

#[test]
fn c_conforms_when_built_with_a_current_wasi_sdk() {
    let project = Project::copy_of("tests/conformance/c");
    let mut build = project.command(&["build"]);
    build.env("WASI_SDK_PATH", variable("WASMILL_TEST_WASI_SDK"));
    Exit::of(&mut build).expect_code(0);
    assert_conforms(&project, "c");
}

fn built_by_the_first_release(language: &str) {
    let folder = "tests/compat/handlers-1";
    let archive = checkout(&format!("{folder}/{language}.wasm.xz"));
    let unpacked = Command::new("xz").arg("-dc").arg(archive).output().unwrap();
    assert!(unpacked.status.success());
    let project = Project::empty();
    project.write("handler.wasm", unpacked.stdout);
    add_cases(&project, folder);
    assert_as_expected(&project, &SETTINGS);
    assert_handles_a_backlog(&project);
}

fn assert_conforms(project: &Project, language: &str) {
    add_cases(project, "tests/conformance");
    let exit = assert_as_expected(project, &SETTINGS);
    assert!(exit.log.contains("hello from the handler"), "{}", exit.log);
    let crash = exit
        .stdout
        .lines()
        .skip_while(|line| !line.contains(": fault"))
        .skip(1);
    let start = Vec::from_iter(crash.take(2)).join("\n");
    let source = std::fs::read_to_string(project.folder.join(source_file(language))).unwrap();
    let line = 1 + source
        .lines()
        .position(|line| line.contains("something broke"))
        .unwrap();
    let place = format!("{}:{line}", source_file(language));
    assert!(
        start.lines().next().unwrap().contains("something broke") && start.contains(&place),
        "{start}"
    );
    let refused = project
        .run(&[&EXPECT[..], &["--settings", "{}"]].concat())
        .expect_code(2);
    assert!(refused.log.contains("greeting"), "{}", refused.log);
    if language != "js" {
        add_cases(project, "tests/conformance/view");
        assert_as_expected(project, &SETTINGS);
    }
    assert_handles_a_backlog(project);
}

/// `wasmill test` makes packs of one message. A node makes long ones, which these keys interrupt.
fn assert_handles_a_backlog(project: &Project) {
    let key = |serial: usize| match serial % 500 {
        300 => "reject",
        350 => "none",
        400 => "crash",
        450 => "retry",
        _ => "echo",
    };
    let value = |serial: usize| format!("{serial} {}", "é".repeat(serial % 70));
    let record = |serial| Record::new(0, key(serial), value(serial));
    let values_of = |keys: &[&str]| {
        let serials = (0..3000).filter(|&serial| keys.contains(&key(serial)));
        Vec::from_iter(serials.map(value))
    };

    let mut job = Job::new(1);
    job.set("handler", project.folder.join("handler.wasm").to_str())
        .set_top("node.state_dir", project.state_dir().to_str())
        .set_toml("settings", "{ greeting = 'hello', limit = 3 }")
        .set("retry.attempts", 1)
        .set("probation", 0);
    job.kafka.send(&job.input, (0..3000).map(record));
    job.run_to_end();
    assert_eq!(job.output_texts(), values_of(&["echo"]));
    let letters = job.dead_letters();
    assert_eq!(
        Vec::from_iter(letters.iter().map(Record::text)),
        values_of(&["reject", "crash", "retry"])
    );
}

fn source_file(language: &str) -> &'static str {
    match language {
        "rust" => "src/lib.rs",
        "python" => "handler.py",
        "js" => "handler.ts",
        "go" => "handler.go",
        _ => "handler.c",
    }
}
