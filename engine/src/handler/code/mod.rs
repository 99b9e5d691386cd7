//! A handler's code, and the places that it is read from.

mod registry;
mod topic;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

pub use topic::{CHUNK_BYTES, CodeTopic, Upload, Uploads, latest_upload};

use super::files;
use super::refusal::{Refusal, off_the_runtime};
use crate::config::{Location, builtin};

const MAX_BYTES: u64 = 128 << 20;

/// The content of a handler's file. It is kept, since the file may be gone when it is needed.
#[derive(Clone)]
pub struct Wasm {
    pub bytes: Arc<[u8]>,
    pub sha256: Arc<str>,
}

impl Wasm {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self {
            sha256: format!("{:x}", Sha256::digest(&bytes)).into(),
            bytes: bytes.into(),
        }
    }

    /// The name of this content in logs, metrics and dead letters.
    pub fn hash(&self) -> &str {
        &self.sha256[..12]
    }

    /// For bytes that must have this SHA-256.
    pub(super) fn verified(bytes: Vec<u8>, sha256: &str) -> Result<Self, Refusal> {
        let wasm = Self::new(bytes);
        if *wasm.sha256 != *sha256 {
            return Err(Refusal::Damaged);
        }
        Ok(wasm)
    }

    pub async fn read(path: &Path) -> Result<Self, Refusal> {
        let (path, _turn) = (path.to_owned(), files::turn().await);
        off_the_runtime(move || read(&path).map(Self::new)).await
    }
}

/// What a location holds now.
pub enum Latest {
    Here(Wasm),
    /// Its SHA-256. The node may have the code already.
    Remote(String),
}

/// Reads code from any location.
#[derive(Clone, Default)]
pub struct Sources {
    /// `None` without a control connection.
    pub topic: Option<CodeTopic>,
    pub uploads: Arc<Uploads>,
}

impl Sources {
    pub async fn latest(&self, location: &Location) -> Result<Latest, Refusal> {
        match location {
            Location::File(path) => Wasm::read(path).await.map(Latest::Here),
            Location::Builtin(name) => {
                let code = builtin::code(name).ok_or(Refusal::NotHere)?;
                Ok(Latest::Here(Wasm::new(code.into())))
            }
            Location::Cluster(name) => match latest_upload(&self.uploads, name) {
                Some(upload) => Ok(Latest::Remote(upload.sha256.clone())),
                None => Err(Refusal::NotDeployed(name.clone())),
            },
            Location::Registry(artifact) => registry::resolve(artifact).await.map(Latest::Remote),
        }
    }

    /// Code that the location holds, or once did. It is taken from no other, whoever names it.
    pub async fn fetch(&self, location: &Location, sha256: &str) -> Result<Wasm, Refusal> {
        match location {
            Location::File(_) | Location::Builtin(_) => Err(Refusal::NotHere),
            Location::Cluster(name) => {
                let uploads = self.uploads.values().filter(|upload| upload.is_of(name));
                let same = uploads.filter(|upload| upload.sha256 == sha256);
                let upload = same.max_by_key(|upload| upload.at).cloned();
                let (topic, upload) = self.topic.clone().zip(upload).ok_or(Refusal::NotHere)?;
                off_the_runtime(move || topic.read(&upload)).await
            }
            Location::Registry(artifact) => registry::pull(artifact, sha256).await,
        }
    }

    pub async fn read(&self, location: &Location) -> Result<Wasm, Refusal> {
        match self.latest(location).await? {
            Latest::Here(wasm) => Ok(wasm),
            Latest::Remote(sha256) => self.fetch(location, &sha256).await,
        }
    }
}

/// A digest from outside goes into paths and URLs.
pub fn is_sha256(text: &str) -> bool {
    text.len() == 64
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn read(path: &Path) -> Result<Vec<u8>, Refusal> {
    let before = path.metadata()?;
    // Opening a pipe would wait for ever.
    if !before.is_file() {
        return Err(std::io::Error::other("it is not a file").into());
    }
    let file = std::fs::File::open(path)?;
    let mut wasm = Vec::new();
    let opened = file.metadata()?.modified()?;
    if before.len() > MAX_BYTES
        || (&file).take(MAX_BYTES + 1).read_to_end(&mut wasm)? as u64 > MAX_BYTES
    {
        return Err(Refusal::TooLarge);
    }
    if file.metadata()?.modified()? != opened {
        return Err(std::io::Error::other("it changed while it was being read").into());
    }
    Ok(wasm)
}
