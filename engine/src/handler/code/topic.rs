//! Code in Kafka. A file lies in the code topic as chunks, and counts once the state topic has a
//! complete [`Upload`] for it. Both are stored formats.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{MAX_BYTES, Wasm, is_sha256};
use crate::config::{Config, LiveControl};
use crate::handler::Refusal;
use crate::kafka::{self, Offset, Reader, TopicPartition};

/// Half of a broker's default limit for a record.
pub const CHUNK_BYTES: usize = 512 << 10;

/// By id.
pub type Uploads = BTreeMap<String, Upload>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Upload {
    pub id: String,
    /// As in `cluster:NAME`.
    pub name: String,
    pub sha256: String,
    pub bytes: u64,
    /// Where its chunks lie, among others. `None` until all are stored.
    pub offsets: Option<Range<i64>>,
    /// Milliseconds since the Unix epoch, but later than every upload and mark that its author knew of.
    pub at: i64,
    pub who: String,
    pub why: String,
    pub label: Option<String>,
}

impl Upload {
    pub fn is_valid(&self) -> bool {
        is_sha256(&self.sha256) && self.bytes <= MAX_BYTES
    }

    /// Whether it is a complete upload under this name.
    pub fn is_of(&self, name: &str) -> bool {
        self.name == name && self.offsets.is_some()
    }

    pub fn chunk_keys(&self) -> impl Iterator<Item = String> {
        (0..self.bytes.div_ceil(CHUNK_BYTES as u64)).map(|index| format!("{}/{index}", self.id))
    }
}

pub fn latest_upload<'a>(uploads: &'a Uploads, name: &str) -> Option<&'a Upload> {
    let complete = uploads.values().filter(|upload| upload.is_of(name));
    complete.max_by_key(|upload| upload.at)
}

#[derive(Clone)]
pub struct CodeTopic {
    control: LiveControl,
    partition: TopicPartition,
}

impl CodeTopic {
    pub fn of(config: &Config) -> Option<Self> {
        config.has_control().then(|| Self {
            control: config.control.clone(),
            partition: TopicPartition::new(config.code_topic(), 0),
        })
    }

    /// It blocks.
    pub(super) fn read(&self, upload: &Upload) -> Result<Wasm, Refusal> {
        let bytes = self.join_chunks(upload).map_err(|error| {
            Refusal::Unreachable(format!("cannot read {}: {error}", self.partition.topic))
        })?;
        Wasm::verified(bytes, &upload.sha256)
    }

    fn join_chunks(&self, upload: &Upload) -> Result<Vec<u8>, kafka::Error> {
        let offsets = upload.offsets.clone().unwrap_or_default();
        let mut reader = Reader::new(self.control.current().client())?;
        reader.open(&self.partition, Offset(offsets.start)..Offset(offsets.end))?;
        let mut keys = upload.chunk_keys().peekable();
        let mut bytes = Vec::with_capacity(upload.bytes as usize);
        while let Some(record) = reader.next()? {
            let chunk = record.value().filter(|chunk| chunk.len() <= CHUNK_BYTES);
            if keys
                .next_if(|key| record.key() == Some(key.as_bytes()))
                .is_some()
            {
                bytes.extend_from_slice(chunk.unwrap_or_default());
            }
        }
        Ok(bytes)
    }
}
