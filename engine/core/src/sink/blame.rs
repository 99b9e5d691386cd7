//! Who is to blame when Kafka refuses a batch in a transaction.
//!
//! It refuses a batch as a whole. To find the record, the batch's records are sent again in
//! smaller batches, in a *trial*: a transaction that is aborted whatever the answer.

use std::collections::BTreeSet;

use super::exactly_once::ExactlyOnce;
use super::queue::Queued;
use super::transaction::Contents;
use super::{Deliveries, Obstacle, Sink};
use crate::action::outbox::Outbox;
use crate::payload::{Output, Payloads};
use crate::{ClientError, ErrorKind};

/// Each takes a round trip, and a trial that fails takes a new producer.
const BATCHES_PER_TRIAL: usize = 16;

impl<O: Output> ExactlyOnce<O> {
    /// All records of the messages that have one for this topic.
    fn hand_back_topic(&mut self, topic: &str, obstacle: &Obstacle) -> Vec<Deliveries<O>> {
        let is_for_topic = |record: &Queued<O>| **record.output.topic() == *topic;
        let affected = self.waiting.iter().filter(|record| is_for_topic(record));
        let affected = BTreeSet::from_iter(affected.map(|record| record.token));
        let delivery = |record: Queued<O>| match is_for_topic(&record) {
            true => Deliveries::failed(vec![record], obstacle.clone()),
            false => Deliveries::failed(vec![record], Obstacle::LookingUp),
        };
        let records = self.extract(|record| affected.contains(&record.token));
        records.into_iter().map(delivery).collect()
    }
}

impl<O: Output> Sink<O> {
    pub(super) fn begin_trial_if_due<P: Payloads>(&mut self, out: &mut Outbox<P>) {
        let Some(own) = &mut self.exactly_once else {
            return;
        };
        while own.transaction.can_begin()
            && let Some(batch) = own.suspects.pop()
        {
            let is_tried = |record: &Queued<O>| batch.binary_search(&record.serial).is_ok();
            let tried = own.waiting.iter().filter(|record| is_tried(record));
            let lanes = BTreeSet::from_iter(tried.map(|record| record.token.generation));
            if !lanes.is_empty() {
                own.transaction.begin(
                    Contents {
                        lanes,
                        ..Contents::default()
                    },
                    out,
                );
                own.batch_records = batch.len().div_ceil(BATCHES_PER_TRIAL);
                return self.enqueue(is_tried);
            }
        }
    }

    /// Hands back what has caused an abort, or narrows down what may have.
    pub(super) fn blame<P: Payloads>(&mut self, out: &mut Outbox<P>) -> Option<Vec<Deliveries<O>>> {
        let own = self.exactly_once.as_mut()?;
        let mut failures = std::mem::take(&mut own.failures);
        // One refusal has the producer drop all that it has not sent yet.
        if failures
            .iter()
            .any(|failure| failure.error.kind != ErrorKind::Purged)
        {
            failures.retain(|failure| failure.error.kind != ErrorKind::Purged);
        }
        let failure = failures
            .iter()
            .min_by_key(|failure| failure.records.first())?;
        let first = *failure.records.first()?;
        let error = failure.error.clone();
        out.kafka_error(ClientError::other(format!(
            "an output was refused: {error}"
        )));
        let topic = self.topics.get_mut(&failure.topic)?;
        own.suspects.clear();
        own.bystanders_end = first;
        match error.kind {
            ErrorKind::TooLarge | ErrorKind::RequestTooLarge | ErrorKind::BadRecord
                if failure.records.len() == 1 =>
            {
                let limits = topic.limits?;
                let culprit = own.extract(|record| record.serial == first);
                let refusal = limits.refusal(&culprit.first()?.output, error);
                return Some(vec![Deliveries::failed(
                    culprit,
                    Obstacle::Refused(refusal),
                )]);
            }
            ErrorKind::TooLarge | ErrorKind::RequestTooLarge => {
                topic.note_batch_too_large(failure.bytes)
            }
            ErrorKind::BadRecord => own.suspects.push(failure.records.clone()),
            _ if failures.iter().all(|each| each.topic == failure.topic) => {
                let obstacle = topic.note_failure(failure.partition, error, out.now);
                return Some(own.hand_back_topic(&failure.topic, &obstacle));
            }
            _ => own
                .suspects
                .extend(failures.into_iter().map(|each| each.records)),
        }
        None
    }
}
