//! What a handler keeps across restarts: its history, and the code of the versions worth keeping.
//!
//! `SUB.last-good` is one line of JSON, and `SUB.code/` has a file for each SHA-256. Neither holds a secret.

mod format_1;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wasmill_core::cluster::versions::VersionId;

pub use format_1::migrate_all;

use super::code::Wasm;
use super::{History, files};
use crate::config;

const FORMAT: u32 = 2;
const EXTENSION: &str = "last-good";

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Stored {
    pub history: History,
    /// The versions that this node's own config has made, by their whole digests, since an id is short enough to forge.
    pub own: BTreeSet<String>,
    pub configured: Option<LastConfigured>,
}

/// What the node was last configured with, and could start.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct LastConfigured {
    pub id: VersionId,
    pub location: String,
    pub sha256: String,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub struct Store {
    pub path: PathBuf,
}

/// serde's own message could quote a setting.
fn damaged<E>(_: E) -> io::Error {
    io::Error::other("it is damaged")
}

impl Store {
    pub fn new(folder: &Path, subscription: &str) -> Self {
        Self {
            path: folder.join(format!("{subscription}.{EXTENSION}")),
        }
    }

    /// A file of format 1 is migrated first, for which `own` is the subscription's present config.
    pub fn read(&self, own: Option<&config::Handler>) -> io::Result<Stored> {
        let Some(content) = files::read(&self.path)? else {
            return Ok(Stored::default());
        };
        if content.starts_with(format_1::START) {
            return format_1::migrate(self, &content, own);
        }
        let file: Versioned<serde_json::Value> =
            serde_json::from_slice(&content).map_err(damaged)?;
        if file.format != FORMAT {
            return Err(io::Error::other(format!(
                "it has format {}, from a later version of wasmill",
                file.format
            )));
        }
        serde_json::from_value(file.content).map_err(damaged)
    }

    /// `None` unless it is there, and whole.
    pub fn code(&self, sha256: &str) -> Option<Wasm> {
        let path = self.code_folder().join(sha256);
        let wasm = Wasm::verified(files::read(&path).ok()??, sha256).ok();
        if wasm.is_none() {
            // It would be taken for a stored copy, and never be written again.
            let _ = std::fs::remove_file(path);
        }
        wasm
    }

    pub fn has(&self, wasm: &Wasm) -> bool {
        self.code_folder().join(&*wasm.sha256).exists()
    }

    /// Adds `code`, and removes all other code that the history has no more use for.
    pub fn write(&self, stored: &Stored, code: &[Wasm]) -> io::Result<()> {
        let folder = self.code_folder();
        for wasm in code.iter().filter(|wasm| !self.has(wasm)) {
            files::write(&folder.join(&*wasm.sha256), &[&wasm.bytes], true)?;
        }
        let json = serde_json::to_vec(&Versioned {
            format: FORMAT,
            content: stored,
        })?;
        files::write(&self.path, &[&json], true)?;

        let mut kept =
            BTreeSet::from_iter(stored.history.worth_keeping().map(|spec| &*spec.sha256));
        kept.extend(code.iter().map(|wasm| &*wasm.sha256));
        kept.extend(stored.configured.iter().map(|last| &*last.sha256));
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if !kept.contains(&*entry.file_name().to_string_lossy()) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    fn code_folder(&self) -> PathBuf {
        self.path.with_extension("code")
    }
}
