//! The only code that names rdkafka.
//!
//! The clients use librdkafka's event API through the crate's raw bindings. The safe wrapper cannot
//! answer a rebalance later or report on a commit that it did not wait for, so either would block
//! the poller, and it panics on a header key that is not UTF-8.
#![allow(unsafe_code)]

mod client;
mod consumer;
mod edge;
mod embedded;
mod error;
mod list;
mod producer;
mod queries;
mod reader;
mod record;
mod settings;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use client::Waker;
pub use consumer::{Consumer, ConsumerEvent, Fetched, PartitionQueue};
pub use edge::Edge;
pub use embedded::EmbeddedBroker;
pub use error::{Error, ErrorKind};
pub use producer::{Outgoing, Producer, Topic};
pub use queries::Queries;
pub use reader::Reader;
pub use record::Record;
pub use settings::{Batching, check_properties};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: i32,
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.partition)
    }
}

pub type Offsets = BTreeMap<TopicPartition, i64>;
/// The metadata of commits.
pub type CommitMetadata = BTreeMap<TopicPartition, String>;
