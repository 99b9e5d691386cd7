//! Adds a table's value to each message. See `docs/reference/builtins.md`.

use matching::{Field, Json, Kind, Subject, UNSEARCHABLE};
use serde::Deserialize;
use serde_json::json;
use wasmill_sdk::{Failure, Message, OrFail, Output, Result, Table, count};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    table: String,
    /// Without it, the message's own key.
    key: Option<Field>,
    into: String,
    #[serde(default)]
    missing: Missing,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Missing {
    #[default]
    Pass,
    Drop,
    Retry,
    Reject,
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    if message.is_tombstone() {
        return Ok(vec![message.into_output()]);
    }
    let key = match &settings.key {
        None => message.key.clone(),
        Some(field) => {
            let subject = Subject::new(&message);
            let text = field.find(&subject)?.map(Json::text).transpose();
            text.or_reject(UNSEARCHABLE)?
                .map(|text| text.as_bytes().into())
        }
    };
    let Some(row) = key
        .as_ref()
        .and_then(|key| Table::new(&settings.table).get(key))
    else {
        count("missing", 1);
        let reason = match key {
            Some(_) => format!("the table {:?} has nothing under this key", settings.table),
            None => "the message has no key to look up".into(),
        };
        return match settings.missing {
            Missing::Pass => Ok(vec![message.into_output()]),
            Missing::Drop => Ok(Vec::new()),
            Missing::Retry if key.is_some() => Err(Failure::retry(reason)),
            Missing::Retry | Missing::Reject => Err(Failure::reject(reason)),
        };
    };
    let row =
        str::from_utf8(&row).or_reject("the table's value is not text, so it needs `decode`")?;
    let row =
        Json::parse(row).map_or_else(|_| json!(row).to_string(), |row| row.as_written().into());
    let value = with_member(
        matching::document(&message, 1)?.root(),
        &settings.into,
        &row,
    )?;
    Ok(vec![message.into_output().with_value(value)])
}
wasmill_sdk::export!(handle);

/// The other members stay as they were written. The new one comes last, in place of any of its name.
fn with_member(object: Json<'_>, name: &str, value: &str) -> Result<String> {
    if object.kind() != Kind::Object {
        return Err(Failure::reject("the value is not a JSON object"));
    }
    let mut text = String::from("{");
    for member in object.children() {
        let key = &object.source()[member.key];
        let own_name = Json::parse(key).ok().and_then(Json::string);
        if own_name.as_deref() != Some(name.as_bytes()) {
            text.extend([key, ":", member.value.as_written(), ","]);
        }
    }
    Ok(format!("{text}{}:{value}}}", json!(name)))
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing;

    use super::*;

    fn enrich(key: Option<&str>, missing: &str, message: Message) -> Result<String> {
        testing::fill_table("people", "7", r#" {"due":1.10} "#);
        testing::fill_table("people", "ada", "say \"hi\"");
        let settings = json!({ "table": "people", "key": key, "into": "who", "missing": missing });
        let outputs = handle(&serde_json::from_value(settings).unwrap(), message)?;
        let values = outputs
            .into_iter()
            .flat_map(|output| output.value)
            .flatten();
        Ok(String::from_utf8(values.collect()).unwrap())
    }

    #[test]
    fn the_row_takes_the_place_of_any_member_of_its_name_and_no_number_changes() {
        let message = Message::new(r#"{ "wh\u006f": 1, "id": 7, "n": 1e999, "who": 2 }"#);
        let expected = r#"{"id":7,"n":1e999,"who":{"due":1.10}}"#;
        assert_eq!(enrich(Some("id"), "reject", message).unwrap(), expected);
    }

    #[test]
    fn without_a_path_the_key_is_looked_up_and_text_becomes_a_string() {
        let enriched = enrich(None, "reject", Message::new("{}").with_key("ada"));
        assert_eq!(enriched.unwrap(), r#"{"who":"say \"hi\""}"#);
        let of_list = enrich(None, "pass", Message::new("[]").with_key("ada"));
        assert_eq!(
            of_list,
            Err(Failure::reject("the value is not a JSON object"))
        );
    }

    #[test]
    fn a_missing_row_follows_the_setting() {
        let reason = "the table \"people\" has nothing under this key";
        for (missing, expected) in [
            ("pass", Ok(r#"{ "id": 8 }"#.into())),
            ("drop", Ok(String::new())),
            ("retry", Err(Failure::retry(reason))),
            ("reject", Err(Failure::reject(reason))),
        ] {
            assert_eq!(
                enrich(Some("id"), missing, Message::new(r#"{ "id": 8 }"#)),
                expected
            );
        }
        assert_eq!(testing::counter("missing"), 4);
        let hopeless = enrich(Some("id"), "retry", Message::new("{}"));
        assert_eq!(
            hopeless,
            Err(Failure::reject("the message has no key to look up"))
        );
    }
}
