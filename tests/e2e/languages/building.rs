//! Building a handler again and again, and builds that go wrong.

use std::process::{Child, Command, Stdio};

use wasmill_tests::{Exit, Project, variable, wait_for, wait_until};

use super::{EXPECT, assert_as_expected};

for_each!(an_edit_reuses_the_interpreters_code: python "python", js "js");

fn an_edit_reuses_the_interpreters_code(language: &str) {
    let project = Project::new(language);
    project.run(&["build"]).expect_code(0);
    assert_as_expected(&project, &[]);

    let source = if language == "js" {
        "handler.js"
    } else {
        "handler.py"
    };
    for name in [source, "expected.jsonl"] {
        let text = std::fs::read_to_string(project.folder.join(name)).unwrap();
        project.write(name, text.replace("total", "amount"));
    }
    project.run(&["build"]).expect_code(0);
    let verbose = ["--log-level", "wasmill::handler=debug"];
    let log = project
        .run(&[&EXPECT[..], &verbose].concat())
        .expect_code(0)
        .log;
    let entries = project.state_dir().join("compiled").read_dir().unwrap();
    let first_build = entries
        .map(|entry| entry.unwrap().path())
        .find(|path| path.extension().is_some_and(|ending| ending == "functions"));
    let first_bytes = first_build.unwrap().metadata().unwrap().len();
    let (_, rest) = log.split_once("new_bytes=").expect(&log);
    let new_bytes: u64 = rest.lines().next().unwrap().parse().expect(&log);
    assert!(new_bytes < first_bytes / 3, "{first_bytes}: {log}");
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

#[test]
fn dev_builds_shows_outputs_follows_each_save_and_serves_kcat() {
    let project = Project::new("c");
    let read = |name: &str| std::fs::read_to_string(project.folder.join(name)).unwrap();
    let source = read("handler.c");
    project.write("handler.c", "not C");
    let unbuilt = Exit::of(&mut project.command(&["dev", "--duration", "100ms"]));
    assert!(unbuilt.expect_code(1).log.contains("no build succeeded"));
    let log = std::fs::File::create(project.folder.join("dev.log")).unwrap();
    let mut dev = project.command(&["dev"]);
    dev.stdin(Stdio::null())
        .stdout(log.try_clone().unwrap())
        .stderr(log);
    let _dev = Running(dev.spawn().unwrap());
    let shows = |text: &str| wait_until(text, || read("dev.log").contains(text));
    shows("waiting for a change");

    project.write("handler.c", &source);
    shows("must be 1 or more");
    project.write("handler.c", "not C");
    shows("the last handler that was built carries on");
    project.write(
        "handler.c",
        source.replace("must be 1 or more", "is too small"),
    );
    shows("is too small");

    let order = |price: u32| format!(r#"{{"id":"z","quantity":1,"price":{price}}}"#);
    project.write("input.jsonl", order(4711));
    shows("\"total\":4711");
    let with_header = format!(r#"{{"value":{},"headers":{{"shop":"web"}}}}"#, order(1));
    project.write("input.jsonl", with_header);
    shows(r#""headers":[{"key":"shop","value":"web"}]"#);

    let hint = |label: &str| {
        let log = read("dev.log");
        log.lines()
            .find_map(|line| line.strip_prefix(label))
            .unwrap()
            .to_owned()
    };
    let shell = |line: String| {
        Exit::of(Command::new("sh").args(["-c", &line]))
            .expect_code(0)
            .stdout
    };
    shell(format!("echo '{}' | {}", order(815), hint("  send ")));
    shows("\"total\":815");
    assert!(shell(format!("{} -e", hint("  read "))).contains("\"total\":815"));
}

#[test]
fn c_may_use_errno() {
    let project = Project::new("c");
    project.write(
        "last_error.c",
        "#include <errno.h>\nint last_error(void) { return errno; }\n",
    );
    project.run(&["build"]).expect_code(0);
}
