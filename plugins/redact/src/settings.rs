//! The `settings` table, and what each action does to a value.

use hmac::{Hmac, Mac};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::path::Path;

/// Where several rules name one field, the greatest applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Hash,
    Mask,
    Drop,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    mask: Vec<Path>,
    hash: Vec<Path>,
    drop: Vec<Path>,
    mask_with: Option<String>,
    hash_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "Table")]
pub struct Settings {
    pub rules: Vec<(Path, Action)>,
    pub mask: String,
    keyed: Option<Hmac<Sha256>>,
}

impl TryFrom<Table> for Settings {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        let lists = [
            (table.mask, Action::Mask),
            (table.hash, Action::Hash),
            (table.drop, Action::Drop),
        ];
        let rules: Vec<_> = lists
            .into_iter()
            .flat_map(|(paths, action)| paths.into_iter().map(move |path| (path, action)))
            .collect();
        if rules.is_empty() {
            return Err("name at least one path in `mask`, `hash` or `drop`");
        }
        let keyed = |key: String| {
            Hmac::new_from_slice(key.as_bytes())
                .ok()
                .filter(|_| !key.is_empty())
                .ok_or("`hash_key` is empty")
        };
        Ok(Self {
            rules,
            mask: table.mask_with.unwrap_or_else(|| "***".into()),
            keyed: table.hash_key.map(keyed).transpose()?,
        })
    }
}

impl Settings {
    pub fn hash(&self, text: &str) -> String {
        let keyed = self
            .keyed
            .clone()
            .map(|mac| mac.chain_update(text).finalize().into_bytes());
        format!("{:x}", keyed.unwrap_or_else(|| Sha256::digest(text)))
    }
}
