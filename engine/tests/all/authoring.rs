//! `wasmill test`, `new` and `build`, as far as they go without a toolchain.

use serde_json::{Value, json};

use crate::project::{Outcome, Project};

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
            r#"{"value":1,"headers":["odd"]}"#,
            "`headers` must look like",
        ),
        (
            r#"{"value":1,"heders":{}}"#,
            "a slip for a record's `headers`",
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
