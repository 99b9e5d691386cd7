//! `wasmill test`, `new` and `build`, as far as they go without a toolchain.

use serde_json::{Value, json};

use crate::project::{KAFKA, Outcome, Project};

/// With no filters, this handler echoes each message.
fn echo(project: &Project, more: &[&str]) -> Outcome {
    project.run(
        &[
            &[
                "test",
                "builtin:filter",
                "--settings",
                r#"{"filters":[]}"#,
                "--input",
                "in.jsonl",
            ],
            more,
        ]
        .concat(),
    )
}

#[test]
fn input_may_be_values_records_or_what_kcat_prints() {
    let kcat = r#"{"topic":"t","partition":0,"offset":3,"tstype":"create","ts":-1,"broker":1,"headers":["h","1"],"key":"k","payload":"{\"a\":1}"}"#;
    let project = Project::new();
    project.write(
        "in.jsonl",
        format!(
            "\u{feff}{{\"value\":1,\"unit\":\"kg\"}}\r\n\r\n{kcat}\r\n{{\"value_base64\":\"/w==\"}}"
        ),
    );
    let outcome = echo(&project, &["--json"]);
    let results: Vec<Value> = outcome
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        Value::from_iter(
            results
                .iter()
                .map(|result| json!([result["line"], result["outputs"][0]]))
        ),
        json!([
            [1, { "key": null, "value": { "value": 1, "unit": "kg" } }],
            [3, { "key": "k", "value": { "a": 1 }, "headers": [{ "key": "h", "value": "1" }] }],
            [4, { "key": null, "value_base64": "/w==" }],
        ])
    );
    assert!(
        results
            .iter()
            .all(|result| result["fuel"].as_u64() > Some(0) && result["micros"].is_number())
    );

    assert_eq!(
        echo(
            project.write("expected.jsonl", &outcome.stdout),
            &["--expect", "expected.jsonl"]
        )
        .code,
        0
    );
    let differs = echo(
        project.write("expected.jsonl", outcome.stdout.replace("kg", "lb")),
        &["--expect", "expected.jsonl"],
    );
    assert!(
        differs.code == 1 && differs.stderr.contains("line 1 DIFFERS"),
        "{}",
        differs.stderr
    );
}

#[test]
fn a_lone_payload_is_a_value_and_a_note_says_how_lines_were_read() {
    let project = Project::new();
    project.write(
        "in.jsonl",
        "{\"payload\":{\"id\":1}}\n{\"key\":\"k\",\"payload\":\"v\"}",
    );
    let Outcome { stdout, stderr, .. } = echo(&project, &[]);
    assert!(
        stdout.contains(r#"{"key":null,"value":{"payload":{"id":1}}}"#),
        "{stdout}"
    );
    assert!(stdout.contains(r#"{"key":"k","value":"v"}"#), "{stdout}");
    assert!(
        stderr.contains("1 read as values and 1 as whole records"),
        "{stderr}"
    );
}

#[test]
fn numbers_are_printed_as_written_and_expected_by_their_exact_value() {
    let value = r#"{"id":89490200001234567890,"n":1e999,"price":19.90}"#;
    let project = Project::new();
    let printed = echo(project.write("in.jsonl", value), &["--json"]).stdout;
    assert!(printed.contains(value), "{printed}");
    for (old, new, code) in [("19.90", "1.99e1", 0), ("567890,", "567891,", 1)] {
        project.write("expected.jsonl", printed.replace(old, new));
        assert_eq!(
            echo(&project, &["--expect", "expected.jsonl"]).code,
            code,
            "{new}"
        );
    }
}

#[test]
fn a_number_in_the_config_reaches_a_filter_with_all_its_digits() {
    let project = Project::new();
    let keys = "topics = 't'\noutput = 'o'\nhandler = 'builtin:filter'\nsettings.filters = [{ path = 'n', equals = +12_345_678_901_234_567.89 }]";
    project.write("wasmill.toml", format!("{KAFKA}[subscriptions.s]\n{keys}"));
    project.write(
        "in.jsonl",
        "{\"n\":12345678901234567.89}\n{\"n\":12345678901234567.88}",
    );
    let stdout = project
        .run(&["test", "builtin:filter", "--input", "in.jsonl"])
        .stdout;
    assert!(
        stdout.contains("567.89") && !stdout.contains("567.88"),
        "{stdout}"
    );
}

#[test]
fn a_redaction_that_matches_nothing_gets_a_warning() {
    let project = Project::new();
    project.write("in.jsonl", "{\"a\":1}\n{\"email\":1}");
    let settings = r#"{"mask":["a","emial"]}"#;
    let stderr = project
        .run(&[
            "test",
            "builtin:redact",
            "--input",
            "in.jsonl",
            "--settings",
            settings,
        ])
        .stderr;
    assert!(
        stderr.contains("`emial` matched nothing") && !stderr.contains("`a`"),
        "{stderr}"
    );
}

#[test]
fn a_built_in_handler_goes_through_a_long_list_in_little_memory() {
    let value = format!(r#"{{"r":[{}{{"email":1}}]}}"#, "0,".repeat(500_000));
    for (handler, settings) in [
        ("builtin:redact", "mask = ['r.email', 'r[1:3]']"),
        (
            "builtin:filter",
            "filters = [{ path = 'r[-1].email', equals = 1 }]",
        ),
    ] {
        let keys = "topics = 't'\noutput = 'o'\nlimits.memory = '12MiB'";
        let project = Project::new();
        project.write("in.jsonl", json!({ "value": value }).to_string());
        project.write(
            "wasmill.toml",
            format!("{KAFKA}[subscriptions.s]\n{keys}\nhandler = '{handler}'\nsettings.{settings}"),
        );
        let outcome = project.run(&["test", handler, "--input", "in.jsonl", "--json"]);
        let result: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        assert_eq!(result["outcome"], "done", "{}", result["reason"]);
        assert_eq!(result["outputs"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn text_that_is_not_ascii_passes_whole() {
    let outcome = echo(
        Project::new().write("in.jsonl", r#"{"key":"ключ","value":"Größe 大きさ 🦀"}"#),
        &["--json"],
    );
    let result: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        result["outputs"],
        json!([{ "key": "ключ", "value": "Größe 大きさ 🦀" }])
    );
}

#[test]
fn an_input_over_the_size_limit_is_refused() {
    let project = Project::new();
    std::fs::File::create(project.path("in.jsonl"))
        .unwrap()
        .set_len((1 << 30) + 1)
        .unwrap();
    let outcome = echo(&project, &[]);
    assert!(
        outcome.code == 2 && outcome.stderr.contains("limit of 1 GiB"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_bad_line_is_reported_by_its_number() {
    for (line, complaint) in [
        ("{\"a\":", "not JSON"),
        (r#"{"value_base64":"?"}"#, "not base64"),
        (
            r#"{"topic":"t","partition":0,"offset":1,"value_schema_id":7,"payload":{}}"#,
            "without -s",
        ),
        (
            r#"{"value":1,"headers":["odd"]}"#,
            "`headers` must look like",
        ),
        (
            r#"{"value":1,"heders":{}}"#,
            "a typo for a record's `headers`",
        ),
    ] {
        let outcome = echo(
            Project::new().write("in.jsonl", format!("1\n\n{line}\n")),
            &[],
        );
        assert!(
            outcome.code == 2 && outcome.stderr.contains("in.jsonl:3: "),
            "{}",
            outcome.stderr
        );
        assert!(outcome.stderr.contains(complaint), "{}", outcome.stderr);
    }
}

#[test]
fn a_missing_tool_is_named_with_the_way_to_get_it() {
    for (language, tool, remedy) in [
        ("rust", "rustc", "rustup"),
        ("python", "componentize-py", "pip install"),
        ("ts", "npm", "nodejs.org"),
        ("go", "go", "go.dev"),
        ("c", "clang", "wasi-libc"),
    ] {
        let project = Project::new();
        assert_eq!(project.run(&["new", "shop", "--lang", language]).code, 0);
        let Outcome { code, stderr, .. } = project.run(&["build", "shop"]);
        assert!(
            code == 1
                && stderr.contains(&format!("`{tool}` is missing"))
                && stderr.contains(remedy),
            "{stderr}"
        );
    }
}

#[test]
fn a_new_project_has_its_hidden_files_where_git_and_cargo_look() {
    let project = Project::new();
    assert_eq!(project.run(&["new", "shop", "--lang", "rust"]).code, 0);
    for name in ["gitignore", "cargo/config.toml"] {
        assert!(project.path(&format!("shop/.{name}")).is_file(), "{name}");
        assert!(!project.path(&format!("shop/{name}")).exists(), "{name}");
    }
}

#[test]
fn new_overwrites_nothing() {
    let project = Project::new();
    assert_eq!(
        project
            .write("shop/handler.c", "mine")
            .run(&["new", "shop", "--lang", "c"])
            .code,
        2
    );
    assert_eq!(
        std::fs::read(project.path("shop/handler.c")).unwrap(),
        b"mine"
    );
}

#[test]
fn a_filter_compares_a_top_level_number_as_the_manual_shows() {
    let project = Project::new();
    let lines = [
        r#"{"total":150}"#,
        r#"{"total":50,"part":{"total":150}}"#,
        r#"{"total":"150"}"#,
    ];
    let settings = r#"{"filters":[{"path":"$[?$.total > 100]","exists":true}]}"#;
    let outcome = project.write("in.jsonl", lines.join("\n")).run(&[
        "test",
        "builtin:filter",
        "--settings",
        settings,
        "--input",
        "in.jsonl",
    ]);
    let passed = outcome.stdout.lines().filter(|line| line.contains("total"));
    assert_eq!(passed.count(), 1, "{}", outcome.stdout);
    assert!(outcome.stdout.contains(r#""value":{"total":150}"#));
}

#[test]
fn with_deployed_code_in_the_config_test_and_dev_say_what_to_do() {
    let project = Project::new();
    let subscription = "[subscriptions.s]\ntopics = [\"in\"]\nhandler = \"cluster:orders\"\n";
    project
        .write("wasmill.toml", format!("{KAFKA}\n{subscription}"))
        .write("orders.wasm", include_bytes!("../../embedded/orders.wasm"))
        .write("in.jsonl", "{}");
    let test = project.run(&["test", "orders.wasm", "--input", "in.jsonl"]);
    let dev = project.run(&["dev"]);
    for (outcome, help) in [(test, "pass --subscription"), (dev, "name the file")] {
        assert_eq!(outcome.code, 2);
        assert!(outcome.stderr.contains(help), "{}", outcome.stderr);
    }
}

#[test]
fn a_handler_with_more_counts_than_fit_its_answer_loses_none() {
    let project = Project::new();
    let names = Vec::from_iter((0..90).map(|number| format!("f{number}")));
    let value = Value::from_iter(names.iter().map(|name| (name, 1)));
    project.write("in", format!("{value}\n{value}\n"));
    let settings = json!({ "mask": names }).to_string();
    let arguments = ["test", "builtin:redact", "--input", "in", "--json"];
    let printed = project.run(&[&arguments[..], &["--settings", &settings]].concat());
    let mut expected = Value::from_iter(names.iter().map(|name| (format!("matched:{name}"), 1)));
    expected["fields_redacted"] = 90.into();
    let counters = |line: &str| line.parse::<Value>().unwrap()["counters"].take();
    assert_eq!(
        Vec::from_iter(printed.stdout.lines().map(counters)),
        [expected.clone(), expected]
    );
}
