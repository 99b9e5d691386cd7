//! Which cluster a record goes to.
//!
//! The sink knows a topic by its name alone, and both clusters may have one of the same name. So a
//! topic of `output_kafka` gets an ending that no real name can have, which errors then show too.

use std::sync::Arc;

use crate::config::{Client, Subscription};

const ENDING: &str = " (output_kafka)";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cluster {
    Input,
    Output,
}

impl Cluster {
    /// The sink's name for a topic that outputs go to.
    pub fn output_topic(config: &Subscription, name: &str) -> Arc<str> {
        match config.output_kafka {
            Some(_) => [name, ENDING].concat().into(),
            None => name.into(),
        }
    }

    /// The cluster and the real name, for a topic of the sink.
    pub fn of(topic: &str) -> (Self, &str) {
        match topic.strip_suffix(ENDING) {
            Some(name) => (Self::Output, name),
            None => (Self::Input, topic),
        }
    }

    pub fn client(self, config: &Subscription) -> Client<'_> {
        match self {
            Self::Input => config.client(),
            Self::Output => config.output_client(),
        }
    }
}
