//! Counts and sums each key's messages in tumbling windows. See `docs/reference/builtins.md`.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use matching::{Field, Millis, Subject};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use wasmill_sdk::{Clock, Failure, Message, OrFail, Output, Result, Store, Timer, count};

/// A window has one name here and as a timer, and is stored as it will be emitted.
const OPEN: Store = Store::new("window");
/// Each open window is one of its key's timers, of which there may be 500.
const MAX_GRACE_IN_WINDOWS: i64 = 400;
/// A sum is exact, so one number such as 1e999999 would give it a million digits.
const MAX_DIGITS: usize = 400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    size: Millis,
    #[serde(default)]
    grace: Millis,
    #[serde(default)]
    sum: Vec<Field>,
    #[serde(default)]
    late: Late,
}

#[derive(Deserialize)]
#[serde(try_from = "Written")]
struct Settings(Written);

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Self, String> {
        written.sum.sort_by(|a, b| a.written.cmp(&b.written));
        written.sum.dedup_by(|a, b| a.written == b.written);
        match written.grace.0.checked_div(written.size.0) {
            None => Err("`size` must be 1ms or more".into()),
            Some(0..=MAX_GRACE_IN_WINDOWS) => Ok(Self(written)),
            Some(_) => Err(format!(
                "`grace` may be at most {MAX_GRACE_IN_WINDOWS} times `size`"
            )),
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Late {
    #[default]
    Drop,
    Reject,
}

#[derive(Default, Deserialize, Serialize)]
struct Window {
    start: i64,
    end: i64,
    count: u64,
    sum: BTreeMap<String, Box<RawValue>>,
}

fn handle(Settings(settings): &Settings, message: Message) -> Result<Vec<Output>> {
    let time = message
        .timestamp
        .ok_or_else(|| Failure::reject("the message has no timestamp"))?;
    let start = time - time.rem_euclid(settings.size.0);
    let end = start.saturating_add(settings.size.0);
    let closes_at = end.saturating_add(settings.grace.0);
    if closes_at <= Clock::Message.now() {
        count("late", 1);
        return match settings.late {
            Late::Drop => Ok(Vec::new()),
            Late::Reject => Err(Failure::reject(format!(
                "its window, from {start} to {end}, is closed"
            ))),
        };
    }
    let name = format!("{start}-{end}");
    let mut window = OPEN.get_json(&name)?.unwrap_or_else(|| {
        Clock::Message.set_timer(&name, closes_at);
        Window {
            start,
            end,
            ..Window::default()
        }
    });
    window.count += 1;
    let subject = Subject::new(&message);
    for field in &settings.sum {
        let so_far = window.sum.get(&field.written).map_or("0", |sum| sum.get());
        let mut sum: BigDecimal = so_far.parse().or_reject("the stored sum is no number")?;
        if !message.is_tombstone() {
            sum += amount(field, &subject)?;
        }
        let sum = RawValue::from_string(sum.to_plain_string())?;
        window.sum.insert(field.written.clone(), sum);
    }
    OPEN.put_json(&name, &window)?;
    Ok(Vec::new())
}

/// A decoded decimal may be a string.
fn amount(field: &Field, subject: &Subject<'_>) -> Result<BigDecimal> {
    let Some(found) = field.find(subject)? else {
        return Ok(0.into());
    };
    let text = found.text().ok().filter(|text| text.len() <= MAX_DIGITS);
    let number = text.and_then(|text| text.parse::<BigDecimal>().ok());
    let is_modest =
        |number: &BigDecimal| number.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64;
    number.filter(is_modest).ok_or_else(|| {
        Failure::reject(format!(
            "the path {:?} finds no number of up to {MAX_DIGITS} digits",
            field.written
        ))
    })
}

fn close(_: &Settings, timer: Timer) -> Result<Vec<Output>> {
    let Some(window) = OPEN.get_json::<Window>(&timer.name)? else {
        return Ok(Vec::new());
    };
    OPEN.delete(&timer.name);
    let mut output = timer.into_output().with_json(&window)?;
    // A window over these outputs then finds each in the right place.
    output.timestamp = Some(window.end - 1);
    Ok(vec![output])
}
wasmill_sdk::export!(handle, timer = close);

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing;

    use super::*;

    fn settings(json: &str) -> Settings {
        serde_json::from_str(json).unwrap()
    }

    fn add(settings: &Settings, key: &str, time: i64, value: &str) -> Result<Vec<Output>> {
        let mut message = Message::new(value).with_key(key);
        message.timestamp = Some(time);
        testing::call(message, |message| handle(settings, message))
    }

    fn closed_by(settings: &Settings, time: i64) -> Vec<String> {
        let outputs = testing::advance_to(time, |timer| close(settings, timer)).unwrap();
        let text = |bytes: Option<Vec<u8>>| String::from_utf8(bytes.unwrap()).unwrap();
        let show = |output: Output| format!("{} {}", text(output.key), text(output.value));
        outputs.into_iter().map(show).collect()
    }

    #[test]
    fn each_key_and_window_is_emitted_once_with_exact_sums() {
        let settings = settings(r#"{"size":"1s","grace":"500ms","sum":["n","n"]}"#);
        for (key, time, value) in [
            ("a", 0, r#"{"n":0.1}"#),
            ("b", 1000, r#"{"n":1e2}"#),
            ("a", 1499, r#"{"n":null}"#),
            ("a", 999, r#"{"n":"0.20"}"#),
        ] {
            assert_eq!(add(&settings, key, time, value), Ok(vec![]));
        }
        assert!(closed_by(&settings, 1499).is_empty());
        assert_eq!(
            closed_by(&settings, 1500),
            [r#"a {"start":0,"end":1000,"count":2,"sum":{"n":0.30}}"#]
        );
        assert_eq!(
            closed_by(&settings, 9000),
            [
                r#"a {"start":1000,"end":2000,"count":1,"sum":{"n":0}}"#,
                r#"b {"start":1000,"end":2000,"count":1,"sum":{"n":100}}"#
            ]
        );
    }

    #[test]
    fn a_late_message_is_counted_and_follows_the_setting() {
        let [dropping, rejecting] =
            [r#"{"size":"1s"}"#, r#"{"size":"1s","late":"reject"}"#].map(settings);
        add(&dropping, "b", 1000, "").unwrap();
        assert_eq!(add(&dropping, "a", 999, ""), Ok(vec![]));
        let refusal = Failure::reject("its window, from 0 to 1000, is closed");
        assert_eq!(add(&rejecting, "a", 999, ""), Err(refusal));
        assert_eq!(testing::counter("late"), 2);
        assert_eq!(closed_by(&dropping, 9000).len(), 1);
    }

    #[test]
    fn what_is_no_number_of_a_sane_size_is_rejected_and_not_counted() {
        let settings = settings(r#"{"size":"1s","sum":["n"]}"#);
        for value in [
            r#"{"n":"x"}"#,
            r#"{"n":1e999999999}"#,
            r#"{"n":1e-999}"#,
            r#"{"n":[1]}"#,
        ] {
            let refusal = Failure::reject("the path \"n\" finds no number of up to 400 digits");
            assert_eq!(add(&settings, "a", 0, value), Err(refusal), "{value}");
        }
        assert!(closed_by(&settings, 9000).is_empty());
    }

    #[test]
    fn settings_that_cannot_work_are_refused() {
        for (json, error) in [
            (r#"{"size":"0s"}"#, "1ms or more"),
            (r#"{"size":"5"}"#, "is not a duration"),
            (r#"{"size":"1s","grace":"1h"}"#, "at most 400 times"),
        ] {
            let found = serde_json::from_str::<Settings>(json)
                .err()
                .unwrap()
                .to_string();
            assert!(found.contains(error), "{found}");
        }
    }
}
