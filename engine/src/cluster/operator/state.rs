//! Finds one key's values and timers in a subscription's changelogs.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Serialize;
use wasmill_core::KeyHash;

use super::payload::{Bytes, MAX_FIELD_BYTES};
use super::{Operator, SubscriptionInfo};
use crate::cluster::refusal::Refusal;
use crate::config::changelog_topic;
use crate::kafka::{Edge, ErrorKind, PartitionId, Reader, Record, TopicPartition};
use crate::state::{MAX_KEY_BYTES, Timers, key_prefix, split_name};

const MAX_VALUES: usize = 1000;

/// What is committed for a key.
#[derive(Default, JsonSchema, Serialize)]
pub struct KeyState {
    /// By store, partition and name.
    pub values: Vec<StoredValue>,
    /// Some values are left out, since the key has had more than 1,000.
    pub truncated: bool,
    pub timers: Vec<StoredTimer>,
}

#[derive(JsonSchema, Serialize)]
pub struct StoredValue {
    pub store: String,
    pub partition: PartitionId,
    pub name: String,
    /// The first 64 KiB at most.
    pub value: Bytes,
    pub written_at: Option<i64>,
}

#[derive(JsonSchema, Serialize)]
pub struct StoredTimer {
    pub partition: PartitionId,
    /// The one that has set it, if the subscription has several.
    pub step: Option<String>,
    pub name: String,
    pub clock: TimerClock,
    pub at: i64,
}

#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TimerClock {
    Wall,
    Message,
}

impl Operator {
    /// Without a partition, all are searched.
    pub async fn key_state(
        &self,
        subscription: &str,
        key: &str,
        is_base64: bool,
        partition: Option<i32>,
    ) -> Result<KeyState, Refusal> {
        let key = match is_base64 {
            true => BASE64_STANDARD
                .decode(key)
                .map_err(|_| Refusal::Invalid("the key is not base64".into()))?,
            false => key.into(),
        };
        if key.len() > MAX_KEY_BYTES {
            return Err(Refusal::Invalid(
                "a key with state has at most 16 KiB".into(),
            ));
        }
        self.ask(subscription, move |known| find(known, &key, partition))
            .await
    }
}

fn find(known: &SubscriptionInfo, key: &[u8], partition: Option<i32>) -> Result<KeyState, Refusal> {
    if known.stores.is_empty() {
        return Err(Refusal::Invalid(format!("`{}` has no stores", known.name)));
    }
    let mut reader = known.reader(&known.group)?;
    let inputs = known.select(&reader, None, partition)?;
    let mut state = KeyState::default();
    for (store, ttl_ms) in &known.stores {
        let topic = changelog_topic(&known.group, Some(store));
        let oldest = ttl_ms.map(|ttl| crate::cluster::now().saturating_sub(ttl));
        for &TopicPartition { partition, .. } in &inputs {
            let (prefix, room) = (key_prefix(key), MAX_VALUES - state.values.len());
            let (mut values, mut left_out) = (BTreeMap::new(), BTreeSet::new());
            read_all(&mut reader, &topic, partition, |record| {
                let Some(name) = record.key().and_then(|own| split_name(own, &prefix)) else {
                    return;
                };
                let hash = KeyHash::of(name.as_bytes());
                values.remove(&name);
                left_out.remove(&hash);
                let is_alive = oldest.is_none() || record.timestamp > oldest;
                match record.value().filter(|_| is_alive) {
                    Some(_) if values.len() == room => _ = left_out.insert(hash),
                    Some(value) => {
                        _ = values
                            .insert(name, (Bytes::cut(value, MAX_FIELD_BYTES), record.timestamp))
                    }
                    None => {}
                }
            })?;
            state.truncated |= !left_out.is_empty();
            state
                .values
                .extend(
                    values
                        .into_iter()
                        .map(|(name, (value, written_at))| StoredValue {
                            store: store.clone(),
                            partition,
                            name,
                            value,
                            written_at,
                        }),
                );
        }
    }
    for &TopicPartition { partition, .. } in &inputs {
        let mut last = None;
        read_all(
            &mut reader,
            &changelog_topic(&known.group, None),
            partition,
            |record| {
                if record.key() == Some(key) {
                    last = record.value().and_then(Timers::decode);
                }
            },
        )?;
        state.timers.extend(
            last.into_iter()
                .flat_map(|all| all.timers)
                .map(|timer| StoredTimer {
                    partition,
                    clock: if timer.is_wall {
                        TimerClock::Wall
                    } else {
                        TimerClock::Message
                    },
                    at: timer.at,
                    step: Some(timer.step).filter(|_| known.handlers.len() > 1),
                    name: timer.name,
                }),
        );
    }
    Ok(state)
}

/// A changelog that no node has created yet is empty.
fn read_all(
    reader: &mut Reader,
    topic: &str,
    partition: PartitionId,
    mut take: impl FnMut(&Record),
) -> Result<(), Refusal> {
    let (queries, ids) = (reader.queries(), [TopicPartition::new(topic, partition.0)]);
    match queries.partitions(topic) {
        Ok(partitions) if partitions.contains(&ids[0]) => {}
        Err(error) if error.kind != ErrorKind::UnknownTopic => return Err(error.into()),
        _ => return Ok(()),
    }
    let find = |edge| {
        let found = queries.offsets(&ids, edge)?.remove(&ids[0]);
        found.ok_or_else(|| {
            Refusal::Unavailable(format!("the broker gave no offsets for {}", ids[0]))
        })
    };
    reader.open(&ids[0], find(Edge::Earliest)?..find(Edge::Latest)?)?;
    while let Some(record) = reader.next()? {
        take(&record);
    }
    Ok(())
}
