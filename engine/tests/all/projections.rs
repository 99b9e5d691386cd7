//! `builtin:filter` and `redact` are shown only some fields of an Avro value, and nobody can tell.

use serde_json::{Value, json};

use crate::project::{KAFKA, Project};

const SCHEMA: &str = r#"{"type": "record", "name": "Event", "fields": [
    {"name": "id", "type": "long"},
    {"name": "user", "type": ["null", {"type": "record", "name": "User", "fields": [
        {"name": "land", "type": "string"}, {"name": "age", "type": "int"},
        {"name": "mail", "type": ["null", "string"], "default": null}]}]},
    {"name": "friends", "type": {"type": "array", "items": "User"}},
    {"name": "tags", "type": {"type": "map", "values": "string"}},
    {"name": "note", "type": "string"}]}"#;

/// In Avro, with a user from there.
fn event(land: Option<&str>, note: &[u8]) -> Value {
    let text = |text: &[u8]| [&[2 * text.len() as u8], text].concat();
    let user = |land: &str| [&text(land.as_bytes())[..], &[60, 2], &text(b"a@b.c")].concat();
    let own = land.map_or(vec![0], |land| [vec![2], user(land)].concat());
    let tags = [
        &[4],
        &text(b"a")[..],
        &text(b"1"),
        &text(b"b"),
        &text(b"2"),
        &[0],
    ]
    .concat();
    let bytes = [
        vec![14],
        own,
        vec![2],
        user("FR"),
        vec![0],
        tags,
        text(note),
    ]
    .concat();
    json!({ "value_base64": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes) })
}

/// What `test` says of each event. A handler that is `disguised` has the same code, but is not known for a built-in one.
fn results(steps: &[(&str, &str)], encodes: bool, disguised: bool) -> Vec<Value> {
    let project = Project::new();
    let empty_section = b"\0\x02\x01x";
    project.write(
        "filter.wasm",
        [
            &include_bytes!("../../embedded/filter.wasm")[..],
            empty_section,
        ]
        .concat(),
    );
    project.write(
        "redact.wasm",
        [
            &include_bytes!("../../embedded/redact.wasm")[..],
            empty_section,
        ]
        .concat(),
    );
    let mut config = format!(
        "{KAFKA}[subscriptions.s]\ntopics = 'in'\noutput = 'out'\ndecode.value = 'event.avsc'\n"
    );
    if encodes {
        config += "encode.value = 'event.avsc'\n";
    }
    for (name, settings) in steps {
        let handler = if disguised {
            format!("{name}.wasm")
        } else {
            format!("builtin:{name}")
        };
        config += &format!(
            "[[subscriptions.s.steps]]\nhandler = '{handler}'\nsettings = {{ {settings} }}\n"
        );
    }
    let events = [
        event(Some("DE"), b"n"),
        event(Some("US"), b"n"),
        event(None, b"n"),
        event(Some("US"), b"\xff"),
    ];
    project
        .write("wasmill.toml", config)
        .write("event.avsc", SCHEMA)
        .write(
            "in.jsonl",
            events.map(|event| format!("{event}\n")).concat(),
        );
    let outcome = project.run(&[
        "test",
        "--subscription",
        "s",
        "--input",
        "in.jsonl",
        "--json",
    ]);
    let results = Vec::from_iter(
        outcome
            .stdout
            .lines()
            .map(|line| line.parse::<Value>().unwrap()),
    );
    assert_eq!(results.len(), 4, "{}", outcome.stderr);
    let without_cost = |mut result: Value| {
        result
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["fuel", "micros"].contains(&&**key));
        result
    };
    results.into_iter().map(without_cost).collect()
}

#[test]
fn every_result_is_as_with_the_whole_value() {
    let german = (
        "filter",
        "filters = [{ path = 'user.land', equals = 'DE' }]",
    );
    let masked = (
        "filter",
        "filters = [{ path = 'user.mail', equals = '***' }]",
    );
    let mask = (
        "redact",
        "mask = ['user.mail', 'friends.mail'], drop = ['tags.a']",
    );
    let misfit = ("redact", "mask = ['user.age']");
    for (steps, encodes, shown) in [
        (&[german][..], false, "a@b.c"),
        (&[german, mask], true, r#""tags":{"b":"2"}"#),
        (&[mask, masked, misfit], false, r#""age":"***""#),
        (&[misfit], true, "field `user.age`"),
    ] {
        let projected = results(steps, encodes, false);
        assert_eq!(projected, results(steps, encodes, true));
        assert!(projected[0].to_string().contains(shown), "{}", projected[0]);
        assert!(
            projected[3].to_string().contains("field `note`"),
            "{}",
            projected[3]
        );
    }
}
