//! Rewrites only the objects and lists that hold a change. The rest is copied as it was written.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde_json::{Error, Result, Value};
use wasmill_json::{Json, Kind, TooDeep};

use crate::settings::{Action, Settings};

/// What to do with values of one document, by the address at which each starts.
#[derive(Default)]
pub struct Edits(BTreeMap<usize, Action>);

fn address(value: Json<'_>) -> usize {
    value.as_written().as_ptr().addr()
}

impl Edits {
    pub fn add(&mut self, values: Vec<Json<'_>>, action: Action) {
        for value in values {
            if action == Action::Drop || value.kind() != Kind::Null {
                let strongest = self.0.entry(address(value)).or_insert(action);
                *strongest = action.max(*strongest);
            }
        }
    }

    /// The redacted document, and the number of fields that changed.
    pub fn apply(&self, document: Json<'_>, settings: &Settings) -> Result<(String, u64)> {
        let mut writer = Writer {
            edits: self,
            settings,
            text: String::with_capacity(document.as_written().len()),
            fields: 0,
        };
        writer.value(document, 0)?;
        Ok((writer.text, writer.fields))
    }

    fn any_within(&self, value: Json<'_>) -> bool {
        let span = address(value)..address(value) + value.as_written().len();
        self.0.range(span).next().is_some()
    }
}

struct Writer<'a> {
    edits: &'a Edits,
    settings: &'a Settings,
    text: String,
    fields: u64,
}

impl Writer<'_> {
    fn value(&mut self, value: Json<'_>, depth: usize) -> Result<()> {
        if !self.edits.any_within(value) {
            self.text.push_str(value.as_written());
            return Ok(());
        }
        let depth = TooDeep::descend(depth).map_err(Error::custom)?;
        let [opening, closing] = match value.kind() {
            Kind::Object => ['{', '}'],
            _ => ['[', ']'],
        };
        let members = value
            .members()
            .into_iter()
            .map(|(key, value)| (Some(key), value));
        let items = value.items().into_iter().map(|item| (None, item));
        self.text.push(opening);
        let start = self.text.len();
        for (key, child) in members.chain(items) {
            let action = self.edits.0.get(&address(child)).copied();
            self.fields += u64::from(action.is_some());
            if action == Some(Action::Drop) {
                continue;
            }
            if self.text.len() > start {
                self.text.push(',');
            }
            if let Some(key) = key {
                self.text.extend([key.as_written(), ":"]);
            }
            match action {
                Some(action) => self.replace(child, action)?,
                None => self.value(child, depth)?,
            }
        }
        self.text.push(closing);
        Ok(())
    }

    fn replace(&mut self, value: Json<'_>, action: Action) -> Result<()> {
        let json = value.as_written();
        let replacement = match action {
            Action::Hash if value.kind() == Kind::String => {
                self.settings.hash(&serde_json::from_str::<String>(json)?)
            }
            Action::Hash => self.settings.hash(json),
            Action::Mask | Action::Drop => self.settings.mask.clone(),
        };
        self.text.push_str(&Value::from(replacement).to_string());
        Ok(())
    }
}
