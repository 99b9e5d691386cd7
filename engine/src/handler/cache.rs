//! Compiled code on disk. An entry is the SHA-256 of its name and code, then the code.
//!
//! The code runs natively, so an entry is used only if no other user could have written it and its
//! checksum holds. Anything else is compiled again.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tracing::{debug, warn};

use super::{files, progress};
use crate::sandbox::{Code, LoadError, Sandbox};

pub struct Cache {
    pub folder: PathBuf,
    /// Another cache, which is only read.
    pub other_folder: Option<PathBuf>,
    pub max_bytes: u64,
}

impl Cache {
    /// The code for `wasm`, whose SHA-256 is `digest`. Trouble with the disk only costs time.
    pub fn compile(&self, sandbox: &Sandbox, digest: &str, wasm: &[u8]) -> Result<Code, LoadError> {
        let name = format!("{digest}-{}", sandbox.fingerprint());
        let path = self.folder.join(&name);
        match load(sandbox, &self.folder, &name) {
            Ok(Some(code)) => {
                debug!(path = %path.display(), "compiled code was found in the cache");
                return Ok(code);
            }
            Ok(None) => {}
            Err(error) => {
                warn!(path = %path.display(), %error, "a cache entry cannot be used, and will be rebuilt")
            }
        }
        let in_other = |folder: &PathBuf| load(sandbox, folder, &name).ok().flatten();
        let code = match self.other_folder.as_ref().and_then(in_other) {
            Some(code) => {
                debug!(name, "compiled code was found in another cache");
                code
            }
            None => progress::compile(sandbox, digest, wasm)?,
        };
        if let Err(error) = self.store(&name, &code) {
            warn!(path = %path.display(), %error, "compiled code cannot be cached");
        }
        Ok(code)
    }

    fn store(&self, name: &str, code: &Code) -> io::Result<()> {
        let code = code.serialize().map_err(io::Error::other)?;
        if (code.len() as u64) < self.max_bytes {
            files::write(
                &self.folder.join(name),
                &[&checksum(name, &code), &code],
                false,
            )?;
        }
        self.evict();
        Ok(())
    }

    /// Keeps the most recently used entries that fit. Another node may be doing the same.
    fn evict(&self) {
        let describe = |entry: std::fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> = self
            .folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(describe)
            .collect();
        entries.sort();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > self.max_bytes {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

fn load(sandbox: &Sandbox, folder: &Path, name: &str) -> io::Result<Option<Code>> {
    let path = folder.join(name);
    let Some(entry) = files::read(&path)? else {
        return Ok(None);
    };
    let sound = entry
        .split_at_checked(32)
        .filter(|(sum, code)| **sum == checksum(name, code));
    let (_, code) = sound.ok_or_else(|| io::Error::other("it is damaged"))?;
    // SAFETY: only this user could write the file, and the checksum shows it to be what `store` wrote.
    #[allow(unsafe_code)]
    let code = unsafe { sandbox.restore(code) }.map_err(io::Error::other)?;
    // Eviction goes by this time. A cache on a read-only disk is still worth reading.
    let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    Ok(Some(code))
}

fn checksum(name: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new()
        .chain_update(name)
        .chain_update(code)
        .finalize()
        .into()
}
