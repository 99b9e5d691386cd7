//! Compiled code on disk. An entry is the SHA-256 of its name and code, then the code: that of
//! a whole handler, or of the functions that its next build is likely to have too.
//!
//! The code runs natively, so an entry is used only if no other user could have written it and its
//! checksum holds. Anything else is compiled again.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tracing::{debug, warn};

use super::{files, progress};
use crate::sandbox::{Code, FunctionCache, LoadError, Sandbox};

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
        // SAFETY: `find` gives what was stored under this name, which is serialised code.
        #[allow(unsafe_code)]
        let restore = |code: Bytes| unsafe { sandbox.restore(&code) };
        if let Some(code) = self.find(&name, restore) {
            return Ok(code);
        }
        let code = progress::report(digest, wasm, || self.compile_functions(sandbox, wasm))?;
        self.store(&name, &code.serialize()?);
        Ok(code)
    }

    /// Compiles only the functions that no earlier build had.
    fn compile_functions(&self, sandbox: &Sandbox, wasm: &[u8]) -> Result<Code, LoadError> {
        let Some(name) = FunctionCache::name_for(wasm) else {
            return sandbox.compile(wasm);
        };
        let name = format!("{name}-{}.functions", sandbox.fingerprint());
        // SAFETY: `find` gives what was stored under this name, just below.
        #[allow(unsafe_code)]
        let restore = |saved| Ok(unsafe { FunctionCache::restore(saved) });
        if let Some(functions) = self.find(&name, restore) {
            let functions = Arc::new(functions);
            let code = sandbox.compile_with(wasm, functions.clone());
            let new_bytes = functions.take_added().len();
            debug!(new_bytes, "an earlier build's functions were reused");
            return code;
        }
        let functions = Arc::new(FunctionCache::default());
        let code = sandbox.compile_with(wasm, functions.clone())?;
        self.store(&name, &functions.take_added());
        Ok(code)
    }

    /// What is found only in the other cache is copied into this one.
    fn find<T>(&self, name: &str, restore: impl Fn(Bytes) -> Result<T, LoadError>) -> Option<T> {
        let path = self.folder.join(name);
        let restore = |code| restore(code).map_err(io::Error::other);
        match load(&self.folder, name).and_then(|code| code.map(restore).transpose()) {
            Ok(Some(found)) => {
                debug!(path = %path.display(), "compiled code was found in the cache");
                return Some(found);
            }
            Ok(None) => {}
            Err(error) => {
                warn!(path = %path.display(), %error, "a cache entry cannot be used, and will be rebuilt")
            }
        }
        let code = load(self.other_folder.as_ref()?, name).ok()??;
        let found = restore(code.clone()).ok()?;
        debug!(name, "compiled code was found in another cache");
        self.store(name, &code);
        Some(found)
    }

    fn store(&self, name: &str, code: &[u8]) {
        let path = self.folder.join(name);
        if (code.len() as u64) < self.max_bytes
            && let Err(error) = files::write(&path, &[&checksum(name, code), code], false)
        {
            warn!(path = %path.display(), %error, "compiled code cannot be cached");
        }
        self.evict();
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

/// Only this user could have written the result, and its checksum shows it to be what `store` wrote.
fn load(folder: &Path, name: &str) -> io::Result<Option<Bytes>> {
    let path = folder.join(name);
    let Some(entry) = files::read(&path)?.map(Bytes::from) else {
        return Ok(None);
    };
    let sound = entry
        .split_at_checked(32)
        .filter(|(sum, code)| **sum == checksum(name, code));
    let (_, code) = sound.ok_or_else(|| io::Error::other("it is damaged"))?;
    // Eviction goes by this time. A cache on a read-only disk is still worth reading.
    let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    Ok(Some(entry.slice_ref(code)))
}

fn checksum(name: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new()
        .chain_update(name)
        .chain_update(code)
        .finalize()
        .into()
}
