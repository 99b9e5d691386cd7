//! What a handler keeps across restarts: its last good version, and the ones that were rolled back.
//!
//! It is one file, so that it is replaced as a whole: a line of JSON, then the good version's
//! `.wasm`. Later releases must go on reading format 1.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::files;
use super::loader::Wasm;
use crate::config::Terms;

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct StoredHistory {
    pub passed: bool,
    pub terms: Terms,
    pub rolled_back: Vec<RolledBack>,
}

#[derive(Deserialize, Serialize)]
pub struct RolledBack {
    /// The SHA-256 of the file.
    pub sha256: String,
    pub terms: Terms,
    pub reason: String,
}

#[derive(Deserialize, Serialize)]
struct FileHeader<P> {
    format: u32,
    sha256: String,
    past: P,
}

pub struct Store(pub PathBuf);

impl Store {
    pub fn read(&self) -> io::Result<Option<(StoredHistory, Wasm)>> {
        let Some(content) = files::read(&self.0)? else {
            return Ok(None);
        };
        // serde's own message could quote a setting.
        let damaged = || io::Error::other("it is damaged");
        let (head, wasm) = content.split_at(
            content
                .iter()
                .position(|&byte| byte == b'\n')
                .ok_or_else(damaged)?
                + 1,
        );
        let head: FileHeader<serde_json::Value> =
            serde_json::from_slice(head).map_err(|_| damaged())?;
        if head.format != FORMAT {
            return Err(io::Error::other(format!(
                "it has format {}, from a later version of wasmill",
                head.format
            )));
        }
        let wasm = Wasm::new(wasm.into());
        let past = serde_json::from_value(head.past)
            .ok()
            .filter(|_| *wasm.sha256 == head.sha256);
        Ok(Some((past.ok_or_else(damaged)?, wasm)))
    }

    pub fn write(&self, past: &StoredHistory, wasm: &Wasm) -> io::Result<()> {
        let head = serde_json::to_vec(&FileHeader {
            format: FORMAT,
            sha256: wasm.sha256.to_string(),
            past,
        })?;
        files::write(&self.0, &[&head, b"\n", &wasm.bytes], true)
    }
}
