//! The `settings` table, and what each action does to a value.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Reverse;

use hmac::{Hmac, Mac};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use wasmill_json::{Json, Kind, Path, PathSet};

use crate::path;

/// The engine's limit for the name of a counter.
const MAX_COUNTER_NAME: usize = 64;

/// Where several rules name one field, the greatest applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Hash,
    Mask,
    Drop,
}

impl Action {
    #[inline(always)]
    pub fn changes(self, value: Json<'_>) -> bool {
        self == Self::Drop || value.kind() != Kind::Null
    }
}

/// What becomes of a message in which a path finds nothing.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    #[default]
    Pass,
    Reject,
}

pub struct Rule {
    pub written: String,
    pub path: Path,
    pub action: Action,
    /// Counts the messages in which the path finds something.
    pub counter: String,
}

impl Rule {
    /// `number` tells apart the counters of paths that do not fit a counter's name.
    fn new(written: String, action: Action, number: usize) -> Result<Self, String> {
        let is_allowed = |next: char| next.is_ascii_alphanumeric() || "._-:/ $*[]".contains(next);
        let mut counter = format!("matched:{written}");
        if counter.len() > MAX_COUNTER_NAME || !counter.chars().all(is_allowed) {
            counter = format!(
                "{:.56}:{number}",
                counter.replace(|next| !is_allowed(next), "_")
            );
        }
        Ok(Self {
            path: path::parse(&written)?,
            written,
            action,
            counter,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    mask: Vec<String>,
    hash: Vec<String>,
    drop: Vec<String>,
    mask_with: Option<String>,
    hash_key: Option<String>,
    missing: Missing,
}

#[derive(Deserialize)]
#[serde(try_from = "Table")]
pub struct Settings {
    pub rules: Vec<Rule>,
    /// Their paths, the strongest first, each with its rule's index and action.
    pub path_set: Option<PathSet<(usize, Action)>>,
    pub missing: Missing,
    /// As JSON.
    mask: String,
    /// Whether each counter has been named to the engine.
    pub has_counters: Cell<bool>,
    keyed: Option<Hmac<Sha256>>,
}

impl TryFrom<Table> for Settings {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        let lists = [
            (table.mask, Action::Mask),
            (table.hash, Action::Hash),
            (table.drop, Action::Drop),
        ];
        let rules: Vec<_> = lists
            .into_iter()
            .flat_map(|(paths, action)| paths.into_iter().map(move |path| (path, action)))
            .zip(1..)
            .map(|((path, action), number)| Rule::new(path, action, number))
            .collect::<Result<_, _>>()?;
        if rules.is_empty() {
            return Err("name at least one path in `mask`, `hash` or `drop`".into());
        }
        let keyed = |key: String| {
            Hmac::new_from_slice(key.as_bytes())
                .ok()
                .filter(|_| !key.is_empty())
                .ok_or("`hash_key` is empty")
        };
        let mut by_strength = Vec::from_iter(rules.iter().enumerate());
        by_strength.sort_by_key(|(_, rule)| Reverse(rule.action));
        let tagged = by_strength
            .into_iter()
            .map(|(index, rule)| (&rule.path, (index, rule.action)));
        Ok(Self {
            path_set: PathSet::new(tagged),
            rules,
            missing: table.missing,
            mask: Value::from(table.mask_with.as_deref().unwrap_or("***")).to_string(),
            has_counters: false.into(),
            keyed: table.hash_key.map(keyed).transpose()?,
        })
    }
}

impl Settings {
    /// The JSON that stands for a value which is masked or hashed.
    #[inline(never)]
    pub fn replacement(&self, value: Json<'_>, action: Action) -> serde_json::Result<Cow<'_, str>> {
        if action != Action::Hash {
            return Ok(self.mask.as_str().into());
        }
        let json = value.as_written();
        Ok(Cow::Owned(match value.string() {
            Some(Cow::Borrowed(plain)) => self.hash(plain),
            Some(Cow::Owned(_)) => self.hash(serde_json::from_str::<String>(json)?.as_bytes()),
            None => self.hash(json.as_bytes()),
        }))
    }

    fn hash(&self, text: &[u8]) -> String {
        let keyed = self
            .keyed
            .clone()
            .map(|mac| mac.chain_update(text).finalize().into_bytes());
        let mut quoted = vec![b'"'; 66];
        hex::encode_to_slice(
            keyed.unwrap_or_else(|| Sha256::digest(text)),
            &mut quoted[1..65],
        )
        .expect("it has 32 bytes");
        String::from_utf8(quoted).expect("it is ASCII")
    }
}
