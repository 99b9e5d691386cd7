//! Which topic an output goes to. A run has few, so each is checked only once.

use std::sync::Arc;

use crate::config::{DestinationError, Subscription};
use crate::subscription::cluster::Cluster;
use crate::subscription::version::Version;

/// A handler that names more in one run has the others checked every time.
const MAX_KNOWN: usize = 16;

#[derive(Clone)]
pub(super) struct OutputTopic {
    /// As the sink knows it.
    pub name: Arc<str>,
    /// It is not the subscription's `output`.
    pub is_chosen: bool,
}

struct Known {
    input: Arc<str>,
    chosen: Option<String>,
    topic: OutputTopic,
}

/// For the outputs of one version.
#[derive(Default)]
pub(super) struct OutputTopics(Vec<Known>);

impl OutputTopics {
    /// `input` is the topic of the output's message, and `chosen` the one that the handler has named.
    pub fn resolve(
        &mut self,
        config: &Subscription,
        version: &Version,
        input: &Arc<str>,
        chosen: Option<&str>,
    ) -> Result<OutputTopic, DestinationError> {
        let is_same = |known: &&Known| known.chosen.as_deref() == chosen && known.input == *input;
        if let Some(known) = self.0.iter().find(is_same) {
            return Ok(known.topic.clone());
        }
        let topic = check(config, version, input, chosen)?;
        if self.0.len() < MAX_KNOWN {
            self.0.push(Known {
                input: input.clone(),
                chosen: chosen.map(Into::into),
                topic: topic.clone(),
            });
        }
        Ok(topic)
    }
}

fn check(
    config: &Subscription,
    version: &Version,
    input: &str,
    chosen: Option<&str>,
) -> Result<OutputTopic, DestinationError> {
    let usual = config.output.as_ref().map(|output| output.for_topic(input));
    let name = match (chosen, version.steps()) {
        // The chain has held each step to its own `allow.topics`.
        (Some(chosen), [_, _, ..]) => chosen,
        (chosen, steps) => steps[0].config().destination(chosen, usual.as_deref())?,
    };
    let is_chosen = usual.as_deref() != Some(name);
    if is_chosen {
        config.refuse_feedback(name)?;
    }
    Ok(OutputTopic {
        name: Cluster::output_topic(config, name),
        is_chosen,
    })
}
