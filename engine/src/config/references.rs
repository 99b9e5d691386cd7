//! Takes secrets out of a handler's settings, and puts a node's own in.
//!
//! A *reference* is the JSON pointer of a setting that is stored as `null`. The text is never parsed
//! into numbers, so those keep their digits.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use serde_json::value::RawValue;

use super::secrets::{Secrets, is_secret_name};

/// No config nests deeper, so nothing below this can be a reference.
const MAX_DEPTH: usize = 200;
const SECRET_WORDS: [&str; 9] = [
    "auth",
    "bearer",
    "cookie",
    "dsn",
    "keys",
    "salt",
    "sig",
    "signature",
    "webhook",
];
const NUMERIC_SECRETS: [&str; 7] = [
    "key", "pass", "passcode", "password", "pwd", "secret", "token",
];

/// The pointer of a member or an item of `parent`.
pub(super) fn pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The settings without their secrets and without the values at `also`, and the references to those.
pub(super) fn strip(
    settings: &str,
    secrets: &Secrets,
    also: &BTreeSet<String>,
) -> (String, BTreeSet<String>) {
    let mut references = BTreeSet::new();
    let stripped = rewrite(settings, &mut |pointer, key, value| {
        let text = serde_json::from_str::<String>(value).unwrap_or_default();
        let is_reference = also.contains(pointer)
            || is_named_as_secret(key, value)
            || has_credentials(&text)
            || secrets.hide(&text) != text;
        references.extend(is_reference.then(|| pointer.to_owned()));
        is_reference.then(|| "null".into())
    });
    (stripped, references)
}

/// What is stored is kept for long, so this suspects more names than the hiding of log text does.
pub(super) fn suggests_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    is_secret_name(&name) || words.any(|word| SECRET_WORDS.contains(&word))
}

/// A number such as `max_tokens` or `token_ttl` is about secrets at most.
fn is_named_as_secret(key: &str, json: &str) -> bool {
    let key = key.to_ascii_lowercase();
    match json.bytes().next() {
        Some(b't' | b'f') => false,
        Some(b'-' | b'0'..=b'9') => NUMERIC_SECRETS.iter().any(|word| key.ends_with(word)),
        _ => suggests_secret(&key),
    }
}

/// Whether the text is a URL with a user, or with a parameter such as `api_key`.
fn has_credentials(text: &str) -> bool {
    let Some((_, rest)) = text.split_once("://") else {
        return false;
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let authority = location.split('/').next().unwrap_or_default();
    let mut parameters = query.split('&').filter_map(|pair| pair.split_once('='));
    authority.contains('@') || parameters.any(|(name, _)| suggests_secret(name))
}

/// Fails with a reference that `own` has no value for. Nothing is expanded.
pub(super) fn fill<'a>(
    stripped: &str,
    references: &'a BTreeSet<String>,
    own: &str,
) -> Result<String, &'a str> {
    if references.is_empty() {
        return Ok(stripped.into());
    }
    let mut values = BTreeMap::new();
    rewrite(own, &mut |pointer, _, value| {
        values.extend(
            references
                .get(pointer)
                .map(|found| (&**found, value.to_owned())),
        );
        None
    });
    match references
        .iter()
        .find(|each| !values.contains_key(each.as_str()))
    {
        Some(missing) => Err(missing),
        None => Ok(rewrite(stripped, &mut |pointer, _, _| {
            values.remove(pointer)
        })),
    }
}

/// The names of the settings that differ.
pub(super) fn differences(old: &str, new: &str) -> BTreeSet<String> {
    let [old, new] = [old, new]
        .map(|json| serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap_or_default());
    let differs = |key: &&String| {
        old.get(*key).map(|value| value.get()) != new.get(*key).map(|value| value.get())
    };
    old.keys()
        .chain(new.keys())
        .filter(differs)
        .cloned()
        .collect()
}

/// Is given the pointer, the key and the JSON of a value, and may answer with JSON to put in its place.
type Visitor<'a> = dyn FnMut(&str, &str, &str) -> Option<String> + 'a;

fn rewrite(json: &str, visit: &mut Visitor<'_>) -> String {
    rewrite_below("", json, MAX_DEPTH, visit)
}

fn rewrite_below(parent: &str, json: &str, depth: usize, visit: &mut Visitor<'_>) -> String {
    if depth == 0 {
        return json.into();
    }
    let mut child = |key: &str, value: &RawValue| {
        let pointer = pointer(parent, key);
        visit(&pointer, key, value.get())
            .unwrap_or_else(|| rewrite_below(&pointer, value.get(), depth - 1, visit))
    };
    if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) {
        let members = members
            .iter()
            .map(|(key, value)| format!("{}:{}", json!(key), child(key, value)));
        format!("{{{}}}", Vec::from_iter(members).join(","))
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        let items = items.iter().enumerate();
        let items = items.map(|(index, item)| child(&index.to_string(), item));
        format!("[{}]", Vec::from_iter(items).join(","))
    } else {
        json.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: &str = r#"{"a/b":["x","has hunter2"],"bypass":true,"db":"pg://u:pw@h/d","n":1.10000000000000000001,"region":"eu","tokens":["t"]}"#;

    fn stripped() -> (String, BTreeSet<String>) {
        let secrets = Secrets::from_iter(["hunter2".into()]);
        strip(SETTINGS, &secrets, &["/region".into()].into())
    }

    #[test]
    fn secrets_go_by_name_by_value_and_by_form_and_come_back_as_they_were() {
        let (json, references) = stripped();
        assert_eq!(
            json,
            r#"{"a/b":["x",null],"bypass":true,"db":null,"n":1.10000000000000000001,"region":null,"tokens":null}"#
        );
        assert_eq!(fill(&json, &references, SETTINGS).unwrap(), SETTINGS);
    }

    #[test]
    fn a_literal_secret_is_known_by_its_name_or_its_url() {
        let references = |json: serde_json::Value| {
            strip(&json.to_string(), &Secrets::default(), &BTreeSet::new()).1
        };
        for secret in [
            json!({ "headers": { "Cookie": "a" } }),
            json!({ "headers": { "X-Auth": "a" } }),
            json!({ "api_keys": ["a"] }),
            json!({ "password": 1234 }),
            json!({ "url": "https://host/x?page=1&api_key=a" }),
            json!({ "url": "https://a@host" }),
        ] {
            assert_eq!(references(secret.clone()).len(), 1, "{secret}");
        }
        let plain = json!({ "max_tokens": 5, "author": "a", "url": "https://host/@a?from=kafka" });
        assert_eq!(references(plain), BTreeSet::new());
    }

    #[test]
    fn only_references_come_from_the_node_and_a_missing_one_is_named() {
        let references = BTreeSet::from(["/token".into()]);
        let stored = r#"{"note":"${HOME}","token":null}"#;
        assert_eq!(
            fill(stored, &references, r#"{"note":"new","token":"renewed"}"#).unwrap(),
            r#"{"note":"${HOME}","token":"renewed"}"#
        );
        assert_eq!(fill(stored, &references, "{}"), Err("/token"));
    }
}
