//! Each SDK, built from source by `wasmill build`, and plain WASI commands.

use std::process::{Child, Command, Stdio};

use serde_json::json;
use wasmill_tests::{
    Endpoint, Exit, Project, Reply, checkout, handler, variable, wait_for, wait_until,
};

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

fn source_file(language: &str) -> &'static str {
    match language {
        "rust" => "src/lib.rs",
        "python" => "handler.py",
        "js" => "handler.ts",
        "go" => "handler.go",
        _ => "handler.c",
    }
}

fn conforms(language: &str) {
    let project = Project::built_from(&format!("tests/conformance/{language}"));
    add_cases(&project, "tests/conformance");
    let exit = assert_as_expected(
        &project,
        &["--settings", r#"{"greeting":"héllo","limit":3}"#],
    );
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
}

fn starts_from_nothing(language: &str) {
    let project = Project::new(language);
    project.run(&["build"]).expect_code(0);
    assert_as_expected(&project, &[]);
}

fn example(name: &str) {
    assert_as_expected(&Project::built_from(&format!("examples/{name}")), &[]);
}

fn command(target_and_name: &str) {
    let (project, (target, name)) = (Project::empty(), target_and_name.split_once('/').unwrap());
    project.write(
        "handler.wasm",
        std::fs::read(handler(name, target)).unwrap(),
    );
    add_cases(&project, "tests/commands");
    assert_as_expected(&project, &["--settings", r#"{"limit":3}"#]);
}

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
for_each!(conforms: rust "rust", python "python", js "js", go "go", c "c");
for_each!(starts_from_nothing: rust "rust", python "python", js "js", ts "ts", go "go", c "c");
for_each!(example: rust "mask-changes", python "parse-access-logs", js "split-shipments", go "access-logs", c "decode-sensor-frames");
for_each!(command: zig "wasip1/zig", assemblyscript "wasip1/assemblyscript", preview_2 "wasm32-wasip2/command");
for_each!(makes_requests: python "python", js "js");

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

#[test]
fn a_python_module_that_the_runtime_lacks_is_explained() {
    let project = Project::new("python");
    project.write("handler.py", "import bz2");
    let log = project.run(&["build"]).expect_code(1).log;
    assert!(
        log.contains("lacks these modules") && log.contains("lzma"),
        "{log}"
    );
}

#[test]
fn a_large_handler_shows_that_it_compiles_and_the_next_command_reuses_that() {
    let project = Project::new("go");
    project.run(&["build"]).expect_code(0);
    let checked = project.run(&["check"]).expect_code(0).log;
    assert!(
        checked.contains("compiling the handler") && checked.contains("is compiled"),
        "{checked}"
    );
    assert!(!assert_as_expected(&project, &[]).log.contains("compiling"));
}

#[test]
fn a_go_handler_built_as_a_program_is_refused_with_the_flag_that_it_needs() {
    let project = Project::new("go");
    let mut go = Command::new("go");
    go.args([
        "build",
        "-buildvcs=false",
        "-trimpath",
        "-o",
        "handler.wasm",
        ".",
    ])
    .envs([("GOOS", "wasip1"), ("GOARCH", "wasm")])
    .env("GOCACHE", format!("{}/go-build", variable("WASMILL_CACHE")));
    Exit::of(go.current_dir(&project.folder)).expect_code(0);
    let log = project.run(&["check"]).expect_code(2).log;
    assert!(log.contains("-buildmode=c-shared"), "{log}");
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_watched_build_feeds_the_demo_and_a_broken_save_changes_nothing() {
    let project = Project::new("c");
    let read = |name: &str| std::fs::read_to_string(project.folder.join(name)).unwrap();
    let start = |arguments: &[&str], log: &str| {
        let log = std::fs::File::create(project.folder.join(log)).unwrap();
        let mut command = project.command(arguments);
        Running(
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    };
    let _build = start(&["build", "--watch"], "build.log");
    let first = wait_for("the first build", || {
        std::fs::read(project.folder.join("handler.wasm")).ok()
    });
    let _demo = start(
        &["demo", "--config", "wasmill.toml", "--input", "input.jsonl"],
        "demo.log",
    );
    wait_until("an output and a dead letter", || {
        ["\"total\":900", "must be 1 or more"]
            .iter()
            .all(|text| read("demo.log").contains(text))
    });

    let source = read("handler.c");
    project.write("handler.c", "not C");
    wait_until("the failure", || {
        read("build.log").contains("the build failed")
    });
    assert!(std::fs::read(project.folder.join("handler.wasm")).unwrap() == first);
    project.write(
        "handler.c",
        source.replace("must be 1 or more", "is too small"),
    );
    wait_until("the new version's dead letter", || {
        read("demo.log").contains("is too small")
    });
    assert!(
        !read("demo.log").contains(".reports: "),
        "control records are shown as outputs"
    );
}
