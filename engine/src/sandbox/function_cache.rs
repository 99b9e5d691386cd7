//! Machine code for single functions, kept from one build of a handler for the next.
//!
//! A handler in Python or JavaScript is an interpreter with the user's program in its data. An edit
//! changes the file, and none of the megabytes of functions that take the time to compile.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmparser::{Parser, Payload};

/// A module with less code than this compiles in a few tenths of a second.
const LARGE_CODE_BYTES: usize = 512 << 10;
/// An interpreter brings a snapshot of its heap. Without one, an edit changes the code, and so the cache's name.
const SNAPSHOT_BYTES: usize = 1 << 20;

/// The compiler chooses the keys: each is a hash of a function and of the settings that compiled it.
#[derive(Default)]
pub struct FunctionCache {
    known: HashMap<Bytes, Bytes>,
    /// What was compiled because it was not known: each key and its code, with lengths before them.
    added: Mutex<Vec<u8>>,
}

impl FunctionCache {
    /// The same for all components that have the same interpreter. `None` if it does not look like one.
    pub fn name_for(wasm: &[u8]) -> Option<String> {
        if !Parser::is_component(wasm) {
            return None;
        }
        let mut hash = None;
        let mut data_bytes = 0;
        for payload in Parser::new(0).parse_all(wasm) {
            match payload.ok()? {
                Payload::CodeSectionStart { range, .. } if range.len() >= LARGE_CODE_BYTES => hash
                    .get_or_insert_with(Sha256::new)
                    .update(wasm.get(range)?),
                Payload::DataSection(data) => data_bytes += data.range().len(),
                _ => {}
            }
        }
        let hash = hash.filter(|_| data_bytes >= SNAPSHOT_BYTES)?;
        Some(format!("{:x}", hash.finalize()))
    }

    /// # Safety
    /// `saved` is exactly what [`FunctionCache::take_added`] returned. It will run as native code.
    #[allow(unsafe_code)]
    pub unsafe fn restore(mut saved: Bytes) -> Self {
        let mut field = || {
            let length = saved.try_get_u32_le().ok()?;
            Some(saved.split_to(length as usize))
        };
        Self {
            known: std::iter::from_fn(|| field().zip(field())).collect(),
            added: Mutex::default(),
        }
    }

    pub fn take_added(&self) -> Vec<u8> {
        std::mem::take(&mut self.added.lock())
    }
}

impl wasmtime::CacheStore for FunctionCache {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.known.get(key).map(|code| Cow::Borrowed(&code[..]))
    }

    fn insert(&self, key: &[u8], code: Vec<u8>) -> bool {
        let mut added = self.added.lock();
        for field in [key, &code] {
            added.put_u32_le(field.len() as u32);
            added.extend_from_slice(field);
        }
        true
    }
}

impl fmt::Debug for FunctionCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a cache of {} functions", self.known.len())
    }
}
