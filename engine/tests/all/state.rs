//! What `check`, `test` and `demo` make of stores and tables.

use serde_json::{Value, json};

use crate::project::{Project, with};

#[test]
fn what_cannot_work_with_state_is_refused_with_the_reason() {
    let more = |keys: &str| format!("[subscriptions.more]\n{keys}");
    let window = "handler = 'builtin:window'\nsettings.size = '1m'";
    let step = "{ handler = 'builtin:window', settings.size = '1m'";
    let mistakes = [
        "stores.a = {}\nordering = 'none'".into(),
        "stores.a = {}\ndelivery = 'at-least-once'".into(),
        "stores.a = {}\nbatch.max_messages = 10".into(),
        "stores.a = {}\ngroup = 'no topic'".into(),
        "stores.a = {}\ngroup = 'g'\noutput = 'g.store.a'".into(),
        "stores.a.ttl = '0s'".into(),
        "stores.'a/b' = {}".into(),
        "tables.a = {}".into(),
        "tables = { a.topic = 't', b.topic = 't' }".into(),
        more(&format!("topics = ['a', 'b']\n{window}")),
        more(&format!("topics = '^a'\n{window}")),
        more(&format!("topics = 'a'\n{window}\nstores.window.ttl = '1d'")),
        more(&format!("topics = 'a'\nsteps = [{step}}}, {step}}}]")),
        more(&format!(
            "topics = 'a'\nsteps = [{step}, name = 'x' }}, {step}, name = 'y' }}]"
        )),
        more("topics = 'a'\nhandler = 'builtin:enrich'\nsettings = { table = 't', into = 'x' }"),
    ];
    let report = |mistake: &String| {
        format!(
            "> {}\n{}",
            mistake.replace('\n', "\n> "),
            with(mistake).refusal()
        )
    };
    insta::assert_snapshot!(Vec::from_iter(mistakes.iter().map(report)).join("\n"));
}

#[test]
fn changelogs_and_tables_get_their_acls_and_the_demo_refuses_them() {
    let project = with("group = 'g'\nstores.a = {}\ntables.b.topic = 'rows'");
    let script = project.run(&["check", "--acls"]).stdout;
    for name in [
        "--topic 'g.store.a'",
        "--topic 'g.timers'",
        "--topic 'rows'",
        "--transactional-id",
    ] {
        assert!(script.contains(name), "{script}");
    }
    let demo = project.write("in", "{}").run(&["demo", "--input", "in"]);
    assert!(
        demo.code == 2 && demo.stderr.contains("has stores or tables"),
        "{}",
        demo.stderr
    );
}

#[test]
fn a_test_needs_no_config_for_a_window_and_moves_its_clock_by_a_line() {
    let project = Project::new();
    let run = |input: &str| {
        project.write("in", input);
        project.run(&[
            "test",
            "builtin:window",
            "--settings",
            r#"{"size":"1m"}"#,
            "--input",
            "in",
            "--json",
        ])
    };
    let input = "\u{feff}{\"key\":\"a\",\"value\":1}\r\n{\"advance\": \"59s\"}\r\n\r\n{ \"advance\":\"1s\" }\r\n";
    let printed = run(input).stdout;
    let timers = Vec::from_iter(
        printed
            .lines()
            .map(|line| line.parse::<Value>().unwrap()["timers"].take()),
    );
    let value = json!({ "start": 0, "end": 60_000, "count": 1, "sum": {} });
    let output = json!({ "timestamp": 59_999, "key": "a", "value": value });
    let fired = json!({ "name": "0-60000", "key": "a", "outcome": "done", "outputs": [output] });
    assert_eq!(json!(timers), json!([null, null, [fired]]));

    let refused = run("1\n{\"advance\": 5}");
    assert!(
        refused.code == 2 && refused.stderr.contains("in:2: `advance`"),
        "{}",
        refused.stderr
    );
}

#[test]
fn a_table_is_read_from_a_file_and_a_record_without_a_key_is_refused() {
    let project = Project::new();
    project.write("in", "{\"id\":7}\n{\"advance\":\"1h\"}");
    let run = |rows: &str| {
        let settings = r#"{"table":"t","key":"id","into":"row"}"#;
        project.write("rows", rows).run(&[
            "test",
            "builtin:enrich",
            "--settings",
            settings,
            "--input",
            "in",
            "--table",
            "t=rows",
        ])
    };
    let printed = run("{\"key\":7,\"value\":1}\n{\"key\":\"7\",\"value\":[2]}").stdout;
    assert!(
        printed.contains(r#"{"id":7,"row":[2]}"#) && printed.contains(r#"{"advance":"1h"}"#),
        "{printed}"
    );
    assert!(
        run("{\"value\":1}")
            .stderr
            .contains("rows:1: a table's record needs a `key`")
    );
}

#[test]
fn a_window_over_windows_loses_none_however_far_the_clock_jumps() {
    let project = with(
        "[subscriptions.more]\ntopics = 'a'\noutput = 'b'\nsteps = [\n\
         { name = 'minutes', handler = 'builtin:window', settings.size = '1m' },\n\
         { name = 'hours', handler = 'builtin:window', settings = { size = '1h', grace = '1s', sum = ['count'] } }]",
    );
    let at =
        |minute: u64| json!({ "key": "k", "value": 1, "timestamp": minute * 60_000 }).to_string();
    project.write("in", [0, 59, 59, 6000].map(at).join("\n"));
    let printed = project
        .run(&["test", "--subscription", "more", "--input", "in"])
        .stdout;
    assert!(
        printed.contains(r#""count":2,"end":3600000,"start":0,"sum":{"count":3}"#),
        "{printed}"
    );
}
