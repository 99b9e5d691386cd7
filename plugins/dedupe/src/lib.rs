//! Drops a message whose id was seen under its key. See `docs/reference/builtins.md`.

use matching::{Field, Millis, Subject, UNSEARCHABLE};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use wasmill_sdk::{Clock, Failure, Message, OrFail, Output, Result, Store, count};

/// The engine gives it `within` as its time to live.
const SEEN: Store = Store::new("dedupe");
const DAY: Millis = Millis(86_400_000);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    within: Option<Millis>,
    id: Option<Field>,
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    let Some(value) = &message.value else {
        return Ok(vec![message.into_output()]);
    };
    let digest = match &settings.id {
        None => Sha256::digest(value),
        Some(field) => {
            let subject = Subject::new(&message);
            let lack = || Failure::reject(format!("the path {:?} finds no id", field.written));
            let id = field.find(&subject)?.ok_or_else(lack)?;
            Sha256::digest(id.text().or_reject(UNSEARCHABLE)?.as_bytes())
        }
    };
    let name = format!("{digest:.32x}");
    let time = message.timestamp.unwrap_or_else(|| Clock::Message.now());
    let Millis(within) = settings.within.unwrap_or(DAY);
    let last: Option<i64> = SEEN.get_json(&name)?;
    if last.is_some_and(|last| time.abs_diff(last) < within.unsigned_abs()) {
        count("duplicates", 1);
        return Ok(Vec::new());
    }
    SEEN.put_json(&name, &last.max(Some(time)))?;
    Ok(vec![message.into_output()])
}
wasmill_sdk::export!(handle);

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing;

    use super::*;

    fn passes(settings: &str, key: &str, second: i64, mut message: Message) -> Result<bool> {
        let settings = serde_json::from_str(settings).unwrap();
        message.timestamp = Some(second * 1000);
        let outputs = testing::call(message.with_key(key), |message| handle(&settings, message))?;
        Ok(!outputs.is_empty())
    }

    #[test]
    fn an_id_is_dropped_under_its_own_key_until_its_time_is_over() {
        let settings = r#"{"id":"id","within":"10s"}"#;
        for (key, second, value, expected) in [
            ("a", 20, r#"{"id":1,"n":1}"#, true),
            ("a", 21, r#"{"n":2,"id":1}"#, false),
            ("b", 22, r#"{"id":1}"#, true),
            ("a", 23, r#"{"id":2}"#, true),
            ("a", 15, r#"{"id":1}"#, false),
            ("a", 1, r#"{"id":1}"#, true),
            ("a", 29, r#"{"id":1}"#, false),
            ("a", 30, r#"{"id":1}"#, true),
        ] {
            assert_eq!(
                passes(settings, key, second, Message::new(value)),
                Ok(expected),
                "{second}"
            );
        }
        assert_eq!(testing::counter("duplicates"), 3);
    }

    #[test]
    fn without_a_path_any_bytes_are_an_id_and_tombstones_always_pass() {
        let twice = |message: Message| [0, 1].map(|at| passes("{}", "a", at, message.clone()));
        assert_eq!(twice(Message::new([0xff])), [Ok(true), Ok(false)]);
        assert_eq!(twice(Message::tombstone()), [Ok(true), Ok(true)]);
    }

    #[test]
    fn a_message_without_one_id_is_rejected() {
        for (value, reason) in [
            (r#"{"a":null}"#, "the path \"*\" finds no id"),
            (r#"{"a":1,"b":2}"#, "the path \"*\" finds several values"),
        ] {
            let result = passes(r#"{"id":"*"}"#, "a", 0, Message::new(value));
            assert_eq!(result, Err(Failure::reject(reason)));
        }
    }
}
