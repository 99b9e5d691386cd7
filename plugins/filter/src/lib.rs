//! Passes on only the messages that match. See `docs/reference/builtins.md`.

use matching::{Filter, Match, Subject};
use wasmill_sdk::{Message, Output, Result, count_with_answer};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    filters: Vec<Filter>,
    #[serde(default, rename = "match")]
    mode: Match,
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    if Subject::new(&message).passes(&settings.filters, settings.mode)? {
        return Ok(vec![message.into_output()]);
    }
    count_with_answer("filtered", 1);
    Ok(Vec::new())
}
wasmill_sdk::export!(handle);

#[test]
fn passes_matches_and_tombstones_unchanged_and_counts_the_rest() {
    let settings = serde_json::from_str(r#"{"filters":[{"path":"paid","equals":true}]}"#).unwrap();
    for message in [
        Message::new(r#"{ "paid": true }"#).with_header("h", "1"),
        Message::tombstone().with_key("k"),
    ] {
        assert_eq!(
            handle(&settings, message.clone()),
            Ok(vec![message.into_output()])
        );
    }
    assert_eq!(
        handle(&settings, Message::new(r#"{"paid":false}"#)),
        Ok(vec![])
    );
    assert_eq!(wasmill_sdk::testing::counter("filtered"), 1);
}
