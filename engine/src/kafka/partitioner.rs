//! The partition for a record's key, as the `partitioner` property chooses it.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use rdkafka::bindings as rd;

use super::PartitionId;
use crate::config::Properties;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Partitioner {
    hash: Option<Hash>,
    /// A record without a key may go anywhere, rather than where an empty key would.
    spreads_keyless: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hash {
    Murmur2,
    Crc32,
    Fnv1a,
}

impl Partitioner {
    /// The default is the Java client's.
    pub fn of(properties: &Properties) -> Self {
        let name = properties.get("partitioner").unwrap_or("murmur2_random");
        let hash = match name.trim_end_matches("_random") {
            "murmur2" => Some(Hash::Murmur2),
            "consistent" => Some(Hash::Crc32),
            "fnv1a" => Some(Hash::Fnv1a),
            _ => None,
        };
        Self {
            hash,
            spreads_keyless: name.ends_with("_random"),
        }
    }

    /// `None` if any of the `count` partitions will do.
    pub fn partition(self, key: Option<&[u8]>, count: usize) -> Option<PartitionId> {
        let count = i32::try_from(count).ok().filter(|&count| count > 0)?;
        let (partition_of, is_keyless): (unsafe extern "C" fn(_, _, _, _, _, _) -> _, _) =
            match self.hash? {
                Hash::Murmur2 => (rd::rd_kafka_msg_partitioner_murmur2, key.is_none()),
                Hash::Fnv1a => (rd::rd_kafka_msg_partitioner_fnv1a, key.is_none()),
                Hash::Crc32 => (
                    rd::rd_kafka_msg_partitioner_consistent,
                    key.is_none_or(<[u8]>::is_empty),
                ),
            };
        if is_keyless && self.spreads_keyless {
            return None;
        }
        let key = key.unwrap_or_default();
        let start = key.as_ptr().cast::<c_void>();
        // SAFETY: these three read only the key and the count.
        Some(PartitionId(unsafe {
            partition_of(null(), start, key.len(), count, null_mut(), null_mut())
        }))
    }
}
