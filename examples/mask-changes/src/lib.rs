//! Turns change-data-capture events into a compacted table of rows, without the private columns.

use serde::Deserialize;
use serde_json::{Map, Value};
use wasmill_sdk::{Message, OrFail, Output, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    mask: Vec<String>,
}

#[derive(Deserialize)]
struct Change {
    op: String,
    after: Option<Map<String, Value>>,
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    let key = message
        .key
        .clone()
        .or_reject("a change needs the row's key")?;
    if message.is_tombstone() {
        return Ok(vec![Output::tombstone(key)]);
    }
    // The parser's own complaint can quote the value, and a reason goes into the log and the dead letter.
    let change = message
        .json::<Change>()
        .ok()
        .or_reject("the value is not a change event")?;
    // A delete's `before` holds the whole row, so only its key goes on.
    if change.op == "d" {
        return Ok(vec![Output::tombstone(key)]);
    }
    let mut row = change.after.or_reject("the change has no `after`")?;
    for (_, value) in row
        .iter_mut()
        .filter(|(column, value)| settings.mask.contains(column) && !value.is_null())
    {
        *value = "***".into();
    }
    Ok(vec![Output::default().with_key(key).with_json(&row)?])
}
wasmill_sdk::export!(handle);
