//! The sender's part in a pause or a resume.

use wasmill_core::cluster::pauses::Pauses;

use super::Operator;
use crate::cluster::wire::{Action, PartitionTarget, Pause, Record, Request};
use crate::cluster::{list, time_text};

impl Operator {
    fn pauses_of(&self, subscription: &str) -> Pauses {
        let view = self.link.view();
        view.pauses.get(subscription).cloned().unwrap_or_default()
    }

    /// A pause is cluster state, so it is stored whether or not a node is there to obey it.
    pub fn pause_records(&self, request: &Request) -> Vec<Record> {
        let (subscription, topic, partition, until, keep_existing) = match &request.action {
            Action::Pause {
                subscription,
                topic,
                partition,
                for_ms,
                keep_existing,
            } => (
                subscription,
                topic,
                *partition,
                (*for_ms > 0).then(|| request.at.saturating_add_unsigned(*for_ms)),
                *keep_existing,
            ),
            Action::Resume {
                subscription,
                topic,
                partition,
                ..
            } => (subscription, topic, *partition, Some(0), false),
            _ => return Vec::new(),
        };
        let pauses = self.pauses_of(subscription);
        let is_free = |place: &&PartitionTarget| {
            pauses
                .until(&place.topic, place.partition, request.at)
                .is_none()
        };
        if partition.is_some()
            || (keep_existing && !request.partitions.iter().all(|place| is_free(&place)))
        {
            let places = request
                .partitions
                .iter()
                .filter(|place| !keep_existing || is_free(place));
            return places
                .map(|place| place.pause(subscription, until, &request.id))
                .collect();
        }
        vec![Record::Pause(Pause {
            subscription: subscription.clone(),
            topic: topic.clone(),
            partition,
            until,
            command: request.id.clone(),
        })]
    }

    /// Says so if a pause will end one that was to last longer.
    pub fn shortened_pauses(&self, request: &Request) -> Vec<String> {
        let Action::Pause {
            subscription,
            for_ms: span @ 1..,
            keep_existing: false,
            ..
        } = &request.action
        else {
            return Vec::new();
        };
        let end = request.at.saturating_add_unsigned(*span);
        let pauses = self.pauses_of(subscription);
        let warning = |what: &str, is_such: &dyn Fn(i64) -> bool| {
            let had_one = |place: &&PartitionTarget| {
                pauses
                    .until(&place.topic, place.partition, request.at)
                    .is_some_and(is_such)
            };
            let names = list(
                request
                    .partitions
                    .iter()
                    .filter(had_one)
                    .map(PartitionTarget::id),
            );
            (!names.is_empty()).then(|| {
                format!(
                    "it replaces {what} on {names}, so work there resumes at {}",
                    time_text(end)
                )
            })
        };
        let endless = warning("a pause without end", &|until| until == i64::MAX);
        let longer = warning("a longer pause", &|until| until > end && until < i64::MAX);
        endless.into_iter().chain(longer).collect()
    }
}
