//! Rewrites only the parts of a document that a path leads into. The rest is copied as it was
//! written, so numbers keep their digits and keys their order.

use std::fmt;

use serde::de::{Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Error, Result};

use crate::path::Step;
use crate::settings::{Action, Settings};

const MAX_DEPTH: usize = 128;

/// What is left of a rule's path.
type Rule<'a> = (&'a [Step], Action);

/// The redacted document, and the number of fields that changed.
pub fn redact(settings: &Settings, document: &RawValue) -> Result<(String, u64)> {
    let rules: Vec<Rule<'_>> = settings
        .rules
        .iter()
        .map(|(path, action)| (&path.0[..], *action))
        .collect();
    let mut writer = Writer {
        settings,
        text: String::with_capacity(document.get().len()),
        fields: 0,
    };
    writer.value(document.get(), &rules, 0)?;
    Ok((writer.text, writer.fields))
}

struct Writer<'a> {
    settings: &'a Settings,
    text: String,
    fields: u64,
}

impl Writer<'_> {
    fn value(&mut self, json: &str, rules: &[Rule<'_>], depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::custom("it is nested more than 128 deep"));
        }
        let (brackets, members) = match json.as_bytes().first() {
            Some(b'{') if !rules.is_empty() => (
                ['{', '}'],
                serde_json::Deserializer::from_str(json).deserialize_map(Entries)?,
            ),
            Some(b'[') if !rules.is_empty() => (
                ['[', ']'],
                serde_json::from_str::<Vec<&RawValue>>(json)?
                    .into_iter()
                    .map(|item| (None, item))
                    .collect(),
            ),
            _ => {
                self.text.push_str(json);
                return Ok(());
            }
        };
        self.text.push(brackets[0]);
        let start = self.text.len();
        for (index, (key, member)) in members.into_iter().enumerate() {
            let rules = follow(rules, key.as_deref(), index);
            let action = rules
                .iter()
                .filter(|(path, _)| path.is_empty())
                .map(|(_, action)| *action)
                .max();
            if action == Some(Action::Drop) {
                self.fields += 1;
                continue;
            }
            if self.text.len() > start {
                self.text.push(',');
            }
            if let Some(key) = key {
                self.text
                    .extend([serde_json::to_string(&key)?.as_str(), ":"]);
            }
            match action {
                Some(action) if member.get() != "null" => self.replace(member.get(), action)?,
                _ => self.value(member.get(), &rules, depth + 1)?,
            }
        }
        self.text.push(brackets[1]);
        Ok(())
    }

    fn replace(&mut self, json: &str, action: Action) -> Result<()> {
        let replacement = match action {
            Action::Hash if json.starts_with('"') => {
                self.settings.hash(&serde_json::from_str::<String>(json)?)
            }
            Action::Hash => self.settings.hash(json),
            Action::Mask | Action::Drop => self.settings.mask.clone(),
        };
        self.text.push_str(&serde_json::to_string(&replacement)?);
        self.fields += 1;
        Ok(())
    }
}

/// The rules that go on into a member. A key passes through a list, to each of its items.
fn follow<'a>(rules: &[Rule<'a>], key: Option<&str>, index: usize) -> Vec<Rule<'a>> {
    let step = |&(path, action): &Rule<'a>| match (path.split_first()?, key) {
        ((Step::Any, rest), _) => Some((rest, action)),
        ((Step::Key(name), rest), Some(key)) if name == key => Some((rest, action)),
        ((Step::Index(wanted), rest), None) if *wanted == index => Some((rest, action)),
        ((Step::Key(_), _), None) => Some((path, action)),
        _ => None,
    };
    rules.iter().filter_map(step).collect()
}

/// Reads an object as a list, since a map would lose the order and repeated keys.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(Option<String>, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(
        self,
        mut map: A,
    ) -> std::result::Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose())
            .map(|entry| entry.map(|(key, value)| (Some(key), value)))
            .collect()
    }
}
