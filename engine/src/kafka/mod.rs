//! The only code that names rdkafka.
//!
//! The clients use librdkafka's event API through the crate's raw bindings. The safe wrapper cannot
//! answer a rebalance later or report on a commit that it did not wait for, so either would block
//! the poller, and it panics on a header key that is not UTF-8.
#![allow(unsafe_code)]

mod access;
mod batch;
mod callbacks;
mod client;
mod consumer;
mod edge;
mod embedded;
mod error;
mod group;
mod headers;
mod list;
mod new_topic;
mod packed;
mod partition_queue;
mod partitioner;
mod producer;
mod queries;
mod reader;
mod record;
mod report;
mod settings;
mod token;
mod topic_handle;
mod topics;
mod transaction;
mod validate;
mod waker;

use std::collections::BTreeMap;

pub use access::Allowed;
pub use batch::{BatchRecord, Contents};
pub use consumer::{Consumer, ConsumerEvent};
pub use edge::Edge;
pub use embedded::EmbeddedBroker;
pub use headers::Headers;
pub use new_topic::{NewTopic, TopicSettings};
pub use packed::{BufferBudget, Fields, Packed, Packer};
pub use partition_queue::{Fetched, PartitionQueue};
pub use partitioner::Partitioner;
pub use producer::Producer;
pub use queries::{LocateError, Queries};
pub use reader::Reader;
pub use record::Record;
pub use report::Token;
pub use settings::{
    Traffic, is_classic, max_record_bytes, metadata_refresh_interval, sink_settings,
    transaction_timeout,
};
pub use topic_handle::{Outgoing, Topic};
pub use transaction::{Membership, Transactions};
pub use validate::{check_control, check_subscription};
pub use waker::Waker;
pub use wasmill_core::action::Position;
pub use wasmill_core::{
    ClientError as Error, ErrorKind, Offset, Offsets, PartitionId, TopicPartition,
};

/// The metadata of commits.
pub type CommitMetadata = BTreeMap<TopicPartition, String>;
