//! Masks, hashes or drops JSON fields that are named by path. See `docs/reference/builtins.md`.

mod one_pass;
mod path;
mod rewrite;
mod settings;
mod splicer;

use wasmill_sdk::{Failure, Message, OrFail, Output, Result, count, count_with_answer};

use rewrite::Edits;
use settings::{Missing, Settings};

const UNREDACTABLE: &str = "the value cannot be redacted";

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    if message.is_tombstone() {
        return Ok(vec![message.into_output()]);
    }
    let (text, fields) = match one_pass::redact(settings, matching::text(&message)?) {
        Some(redacted) => {
            note_matches(settings, |rule| redacted.matched >> rule & 1 == 1)?;
            (redacted.text, redacted.fields)
        }
        None => search_and_rewrite(settings, &message)?,
    };
    count_with_answer("fields_redacted", fields);
    let output = message.into_output();
    Ok(vec![if fields == 0 {
        output
    } else {
        output.with_value(text)
    }])
}
wasmill_sdk::export!(handle);

/// The redacted value, and the number of fields that changed.
fn search_and_rewrite(settings: &Settings, message: &Message) -> Result<(Vec<u8>, u64)> {
    let depths = settings.rules.iter().map(|rule| rule.path.depth());
    let document = matching::document(message, depths.max().unwrap_or(0))?;
    let mut edits = Edits::default();
    let mut matched = Vec::with_capacity(settings.rules.len());
    for rule in &settings.rules {
        let found = rule
            .path
            .find_widely(document.root())
            .or_reject(UNREDACTABLE)?;
        matched.push(!found.is_empty());
        edits.add(found, rule.action);
    }
    note_matches(settings, |rule| matched[rule])?;
    let (text, fields) = edits.apply(&document, settings).or_reject(UNREDACTABLE)?;
    Ok((text.into(), fields))
}

/// Counts the rules that have found something, and rejects the message if all had to.
fn note_matches(settings: &Settings, has_matched: impl Fn(usize) -> bool) -> Result<()> {
    if !settings.has_counters.replace(true) {
        start_counters(settings);
    }
    let mut missing = None;
    for (index, rule) in settings.rules.iter().enumerate() {
        if has_matched(index) {
            count_with_answer(&rule.counter, 1);
        } else {
            missing.get_or_insert(&rule.written);
        }
    }
    match (missing, settings.missing) {
        (Some(path), Missing::Reject) => Err(Failure::reject(format!(
            "the path {path:?} finds nothing in the value"
        ))),
        _ => Ok(()),
    }
}

/// A count of 0 makes the series, so that a path which never matches shows.
fn start_counters(settings: &Settings) {
    // First, since the engine takes only so many names.
    count("fields_redacted", 0);
    for rule in &settings.rules {
        count(&rule.counter, 0);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use wasmill_sdk::testing;

    use super::*;

    fn settings(settings: Value) -> Result<Settings, String> {
        serde_json::from_value(settings).map_err(|error| error.to_string())
    }

    fn redact(rules: Value, value: &str) -> String {
        let outputs = handle(&settings(rules).unwrap(), Message::new(value)).unwrap();
        String::from_utf8(outputs[0].value.clone().unwrap()).unwrap()
    }

    #[test]
    fn masks_and_drops_and_leaves_the_rest_to_the_byte() {
        let value = r#"{"z":1.10,"user":{"email":"a@b.c","card":4111,"id":123456789012345678901234567890},"a":[ 1 ]}"#;
        assert_eq!(
            redact(
                json!({ "mask": ["user.email"], "drop": ["$.user.card"] }),
                value
            ),
            r#"{"z":1.10,"user":{"email":"***","id":123456789012345678901234567890},"a":[ 1 ]}"#
        );
        assert_eq!(testing::counter("fields_redacted"), 2);
    }

    #[test]
    fn whatever_is_dropped_takes_its_key_and_one_comma_along() {
        let keys = ["a", "b\"\\", "", ":,"];
        for chosen in 1..16 {
            let (dropped, kept): (Vec<usize>, _) = (0..4).partition(|bit| chosen >> bit & 1 == 1);
            let document = |places: &[usize]| {
                let members = places.iter().map(|&place| (keys[place], json!([place])));
                json!([Value::from_iter(members), places])
            };
            let paths = |&place: &usize| {
                [
                    format!("[0][{}]", json!(keys[place])),
                    format!("[1][{place}]"),
                ]
            };
            let rules = json!({ "drop": Vec::from_iter(dropped.iter().flat_map(paths)) });
            let whole = document(&[0, 1, 2, 3]);
            assert_eq!(
                redact(rules.clone(), &whole.to_string()),
                document(&kept).to_string()
            );
            let spaced = redact(
                rules,
                &format!("{whole:#}")
                    .replace("\":", "\" :")
                    .replace("\" :,", "\":,"),
            );
            assert_eq!(spaced.parse::<Value>().unwrap(), document(&kept));
        }
    }

    #[test]
    fn any_set_of_edits_comes_out_the_same_with_whitespace_as_without() {
        let value = r#"{"a":{",":[1,":"],":":null},"":["\":",{"b":2}],"c":3}"#;
        let paths = [
            "a", "a.*", "a.*.*", "a[':']", "['']", "[''].*", "[''].b", "..b", "c",
        ];
        let spaced = format!(" {value}");
        for choice in 1..3_usize.pow(paths.len() as u32) {
            let chosen = |action| {
                let is_chosen = |place| choice / 3_usize.pow(place) % 3 == action;
                let own = (0..).zip(paths).filter(|&(place, _)| is_chosen(place));
                Vec::from_iter(own.map(|(_, path)| path))
            };
            let rules = settings(json!({ "mask": chosen(1), "drop": chosen(2) })).unwrap();
            assert!(one_pass::redact(&rules, value).is_some());
            let [compact, spaced] = [value, &spaced].map(|value| {
                let before = testing::counter("fields_redacted");
                let outputs = handle(&rules, Message::new(value)).unwrap();
                // A value without a change keeps its space.
                let text = outputs[0].value.as_ref().unwrap().trim_ascii().to_vec();
                (text, testing::counter("fields_redacted") - before)
            });
            assert_eq!(compact, spaced, "{:?} {:?}", chosen(1), chosen(2));
        }
    }

    #[test]
    fn what_lies_between_edits_is_kept_whatever_its_length() {
        let rules = json!({ "mask": ["a"], "drop": ["c"] });
        for length in 0..100 {
            let text = "é".repeat(length / 2) + &"x".repeat(length % 2);
            let value = format!(r#"{{"b":"{text}","a":1,"b":"{text}","c":2,"b":"{text}"}}"#);
            let expected = value.replace(":1", r#":"***""#).replace(r#""c":2,"#, "");
            assert_eq!(redact(rules.clone(), &value), expected);
        }
    }

    #[test]
    fn the_depth_limit_is_the_same_with_whitespace_as_without() {
        let rules = settings(json!({ "mask": ["a.b"] })).unwrap();
        for (lists, is_taken) in [(30, true), (31, true), (126, true), (127, false)] {
            for space in ["", " "] {
                let [open, close] = ["[", "]"].map(|bracket| bracket.repeat(lists));
                let value = format!(r#"{space}{{"a":{open}{{"b":1}}{close}}}"#);
                let result = handle(&rules, Message::new(value));
                assert_eq!(result.is_ok(), is_taken, "{lists} {space:?}");
            }
        }
    }

    #[test]
    fn only_what_holds_a_change_loses_its_whitespace() {
        let value = "{\n \"a\" : [ 1 ],\n \"b\": { \"c\": 2 , \"d\": [ ] }\n}";
        assert_eq!(
            redact(json!({ "mask": ["b.c"] }), value),
            r#"{"a":[ 1 ],"b":{"c":"***","d":[ ]}}"#
        );
    }

    #[test]
    fn hashes_text_and_numbers_alike() {
        let sha256_of_123 = "a665a45920422f9d417e4867efdc4fb8a04a1f3fff1fa07e998e86f7f7a27ae3";
        let hashed = redact(json!({ "hash": ["*"] }), r#"{"a":"123","b":123,"c":null}"#);
        assert_eq!(
            hashed,
            format!(r#"{{"a":"{sha256_of_123}","b":"{sha256_of_123}","c":null}}"#)
        );
    }

    #[test]
    fn a_key_makes_the_hash_an_hmac() {
        // Test case 2 of RFC 4231.
        let hashed = redact(
            json!({ "hash": ["a"], "hash_key": "Jefe" }),
            r#"{"a":"what do ya want for nothing?"}"#,
        );
        assert_eq!(
            hashed,
            r#"{"a":"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"}"#
        );
    }

    #[test]
    fn paths_reach_into_lists() {
        let value = r#"{"l":[{"a":1},[{"a":2}],3]}"#;
        for (path, expected) in [
            ("l.a", r#"{"l":[{"a":"x"},[{"a":"x"}],3]}"#),
            ("l[*].a", r#"{"l":[{"a":"x"},[{"a":"x"}],3]}"#),
            ("l[0].a", r#"{"l":[{"a":"x"},[{"a":2}],3]}"#),
            ("l[2]", r#"{"l":[{"a":1},[{"a":2}],"x"]}"#),
            ("l.b.c", value),
        ] {
            assert_eq!(
                redact(json!({ "mask": [path], "mask_with": "x" }), value),
                expected,
                "{path}"
            );
        }
    }

    #[test]
    fn every_kind_of_jsonpath_masks() {
        let value = r#"{"a":1,"b":2,"l":[{"mail":3},{"mail":4,"vip":true}]}"#;
        for (path, expected) in [
            (
                "$..mail",
                r#"{"a":1,"b":2,"l":[{"mail":""},{"mail":"","vip":true}]}"#,
            ),
            (
                "['a','b']",
                r#"{"a":"","b":"","l":[{"mail":3},{"mail":4,"vip":true}]}"#,
            ),
            (
                "l[?@.vip].mail",
                r#"{"a":1,"b":2,"l":[{"mail":3},{"mail":"","vip":true}]}"#,
            ),
            ("l[-1:]", r#"{"a":1,"b":2,"l":[{"mail":3},""]}"#),
        ] {
            assert_eq!(
                redact(json!({ "mask": [path], "mask_with": "" }), value),
                expected
            );
        }
    }

    #[test]
    fn a_key_needs_no_quotes() {
        let paths = ["first-name", "@type", "$id", "a b.0", r"a\,b", "it's"];
        let value = r#"{"first-name":1,"@type":2,"$id":3,"a b":{"0":4},"a,b":5,"it's":6}"#;
        assert_eq!(redact(json!({ "drop": paths }), value), r#"{"a b":{}}"#);
    }

    #[test]
    fn a_path_that_finds_nothing_is_counted_and_can_reject() {
        let value = r#" { "email": "a", "n": 1e999, "\ud800": 1 } "#;
        assert_eq!(redact(json!({ "mask": ["emial"] }), value), value);
        let strict = settings(json!({ "mask": ["emial", "email"], "missing": "reject" }));
        assert_eq!(
            handle(&strict.unwrap(), Message::new(value)),
            Err(Failure::reject(
                r#"the path "emial" finds nothing in the value"#
            ))
        );
        assert_eq!(
            ["matched:emial", "matched:email"].map(testing::counter),
            [0, 1]
        );
    }

    #[test]
    fn each_rule_is_counted_as_itself_whichever_is_stronger() {
        let rules = json!({ "hash": ["h"], "mask": ["m"], "drop": ["d"], "missing": "reject" });
        let rules = settings(rules).unwrap();
        for (value, lacking) in [
            (r#"{"m":1,"d":1}"#, "h"),
            (r#"{"h":1,"d":1}"#, "m"),
            ("{\"d\":1,\"h\":1}\r\n", "m"),
        ] {
            assert!(one_pass::redact(&rules, value).is_some());
            let reason = format!("the path {lacking:?} finds nothing in the value");
            assert_eq!(
                handle(&rules, Message::new(value)),
                Err(Failure::reject(reason))
            );
        }
        assert_eq!(
            ["matched:h", "matched:m", "matched:d"].map(testing::counter),
            [2, 1, 3]
        );
    }

    #[test]
    fn no_spelling_of_a_key_slips_through() {
        let value = r#"{"pin":1,"pin":2,"\u0070in":3,"a.b":4}"#;
        assert_eq!(redact(json!({ "drop": ["pin", r"a\.b"] }), value), "{}");
    }

    #[test]
    fn the_strongest_rule_wins() {
        let rules = json!({ "hash": ["a", "b"], "mask": ["a", "b"], "drop": ["a"] });
        assert_eq!(redact(rules, r#"{"a":1,"b":2}"#), r#"{"b":"***"}"#);
    }

    #[test]
    fn a_tombstone_passes_with_its_key_and_headers() {
        let tombstone = Message::tombstone().with_key("k").with_header("h", "v");
        let outputs = handle(&settings(json!({ "mask": ["a"] })).unwrap(), tombstone);
        assert_eq!(
            outputs,
            Ok(vec![Output::tombstone("k").with_header("h", "v")])
        );
    }

    #[test]
    fn what_cannot_be_redacted_is_rejected_and_not_quoted() {
        let rules = settings(json!({ "mask": ["a"] })).unwrap();
        for value in [
            r#"{"a":"hunter2"#.into(),
            String::new(),
            "[".repeat(200) + r#""hunter2""# + &"]".repeat(200),
        ] {
            let failure = handle(&rules, Message::new(value)).unwrap_err();
            assert!(
                matches!(&failure, Failure::Reject { reason } if !reason.contains("hunter2")),
                "{failure:?}"
            );
        }
    }

    #[test]
    fn settings_that_would_redact_nothing_are_refused() {
        for (rules, complaint) in [
            (json!({}), "at least one path"),
            (json!({ "masks": ["a"] }), "unknown field `masks`"),
            (json!({ "mask": ["a...b"] }), "not a path"),
            (json!({ "mask": ["**.mail"] }), "$..name"),
            (json!({ "mask": ["card*"] }), "$..name"),
            (json!({ "mask": ["a,b"] }), "['a','b']"),
            (json!({ "mask": ["email "] }), "not a path"),
            (json!({ "mask": ["/user/email"] }), "not a path"),
            (json!({ "mask": ["a[x]"] }), "not a path"),
            (json!({ "mask": ["$"] }), "not a path"),
            (
                json!({ "hash": ["a"], "hash_key": "" }),
                "`hash_key` is empty",
            ),
        ] {
            assert!(
                settings(rules).err().unwrap().contains(complaint),
                "{complaint}"
            );
        }
    }
}
