//! The transaction coordinator. The ledger hears of a record only when its transaction commits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use wasmill_core::action::{TransactionOffsets, TransactionStep};
use wasmill_core::checkpoint::metadata::Metadata;
use wasmill_core::pipeline::Event;
use wasmill_core::sink::BatchFailure;
use wasmill_core::{ClientError, ErrorKind, PartitionId, TopicPartition};

use super::broker::ProduceRequest;
use super::payload::Output;
use super::state::WAKE_UP;
use super::{Leniency, NodeId, TRANSACTION_TIMEOUT, Timer, World};

#[derive(Default)]
struct Open {
    number: u64,
    records: Vec<(Output, PartitionId)>,
    offsets: TransactionOffsets,
    has_failed: bool,
}

#[derive(Default)]
pub struct Transactions {
    open: BTreeMap<NodeId, Open>,
    /// Producers whose transaction has expired.
    fenced: BTreeSet<NodeId>,
    /// Producers that have skipped the sequence numbers of a failed batch.
    out_of_sequence: BTreeSet<NodeId>,
    pub begun: u64,
    pub producers_made: u32,
    pub are_unsupported: bool,
    /// So many of the next commits take effect, and are answered with an error.
    pub lost_replies: u32,
    /// So many of the next steps are held up past the timeout, as by a frozen process.
    pub frozen_steps: u32,
    /// So many of the next batches get no answer.
    pub silent_batches: u32,
    /// When `failing_commits` last cost each producer a transaction.
    refused_at: BTreeMap<NodeId, Instant>,
}

impl Transactions {
    /// Reading such a partition's offset has to wait.
    pub fn has_pending(&self, partitions: &[TopicPartition]) -> bool {
        let mut pending = self.open.values().flat_map(|open| &open.offsets.consumed);
        pending.any(|commit| partitions.contains(&commit.partition))
    }

    pub fn is_any_open(&self) -> bool {
        !self.open.is_empty()
    }
}

fn fatal(text: &str) -> ClientError {
    let mut error = ClientError::other(text);
    error.fatal = true;
    error
}

impl World {
    /// `generation` is that of the node's membership when it took the step.
    pub(super) fn transaction_step(
        &mut self,
        id: NodeId,
        generation: Option<u64>,
        step: TransactionStep,
    ) {
        if self.transactions.frozen_steps > 0 {
            self.transactions.frozen_steps -= 1;
            self.ledger.excuse(Leniency::Duplicates);
            self.ledger.transaction_stalled();
            return self.after(
                TRANSACTION_TIMEOUT,
                Timer::Transaction {
                    id,
                    generation,
                    step,
                },
            );
        }
        self.note(format_args!("node {id}: {step:?}"));
        let answer = self.take_step(id, generation, step);
        self.after_latency(Timer::Deliver(id, Event::Transaction(answer)));
    }

    fn take_step(
        &mut self,
        id: NodeId,
        generation: Option<u64>,
        step: TransactionStep,
    ) -> Result<(), ClientError> {
        let all = &mut self.transactions;
        match step {
            TransactionStep::Init if all.are_unsupported => return Err(fatal("unsupported")),
            TransactionStep::Init => {
                all.open.remove(&id);
                all.fenced.remove(&id);
                all.producers_made += 1;
                all.out_of_sequence.remove(&id);
            }
            _ if all.fenced.contains(&id) => return Err(fatal("fenced")),
            TransactionStep::Begin => {
                assert!(!all.out_of_sequence.contains(&id));
                all.begun += 1;
                let number = all.begun;
                let open = Open {
                    number,
                    ..Open::default()
                };
                assert!(
                    all.open.insert(id, open).is_none(),
                    "two transactions at once"
                );
                self.after(TRANSACTION_TIMEOUT, Timer::Expire(id, number));
            }
            TransactionStep::SendOffsets(offsets) => {
                assert!(!all.open[&id].has_failed);
                if !offsets.consumed.is_empty() {
                    self.check_offsets(id, generation, &offsets)?;
                }
                self.transactions.open.get_mut(&id).unwrap().offsets = offsets;
            }
            TransactionStep::Abort => _ = all.open.remove(&id).unwrap(),
            TransactionStep::Commit => {
                let open = all.open.remove(&id).unwrap();
                self.apply(id, open);
                if self.transactions.lost_replies > 0 {
                    self.transactions.lost_replies -= 1;
                    return Err(ClientError::other("the connection was cut"));
                }
            }
        }
        Ok(())
    }

    fn check_offsets(
        &mut self,
        id: NodeId,
        generation: Option<u64>,
        offsets: &TransactionOffsets,
    ) -> Result<(), ClientError> {
        let limit = self.broker.metadata_limit;
        let present = self.coordinator.generation(id);
        if generation.is_none() || present.is_none() {
            return Err(ClientError::new(ErrorKind::NotAMember, "unknown member"));
        }
        if self.broker.failing_commits > 0 {
            self.transactions.refused_at.insert(id, self.now);
        }
        if generation != present || self.broker.failing_commits > 0 {
            self.broker.failing_commits = self.broker.failing_commits.saturating_sub(1);
            return Err(ClientError::other("illegal generation"));
        }
        if offsets
            .consumed
            .iter()
            .any(|commit| commit.metadata.len() > limit)
        {
            return Err(ClientError::new(ErrorKind::MetadataTooLarge, "too large"));
        }
        Ok(())
    }

    fn apply(&mut self, id: NodeId, mut open: Open) {
        assert!(!open.has_failed);
        for (record, _) in open
            .records
            .extract_if(.., |(record, _)| record.message == WAKE_UP)
        {
            self.note(format_args!("committed: {record:?}"));
            record
                .change
                .into_iter()
                .for_each(|change| self.stores.commit(change));
        }
        for (record, partition) in &open.records {
            self.note(format_args!("committed in {partition}: {record:?}"));
            self.ledger.stored(record, *partition);
        }
        let letters = open
            .offsets
            .letters
            .map(|commit| Metadata::decode(commit.offset, &commit.metadata).checkpoint);
        self.ledger
            .transaction_committed(open.records.iter().map(|(record, _)| record), letters);
        for commit in open.offsets.consumed {
            self.store_commit(id, commit);
        }
        for partition in 0..self.setup.partitions {
            let checkpoint = self.broker.checkpoint(partition).unwrap_or_default();
            self.ledger
                .check_remembered(self.broker.messages(partition), &checkpoint);
        }
    }

    /// Each refusal makes a node write its transaction again, which over a slow link can take all of a
    /// hand-over's time. Calls then repeat. The ledger still allows no record twice.
    pub(super) fn hand_over_ran_out(&mut self, id: NodeId) {
        let began = self.now - self.setup.config.budget;
        if self.transactions.refused_at.get(&id) > Some(&began) {
            self.ledger.excuse(Leniency::Duplicates);
        }
    }

    pub(super) fn expire(&mut self, id: NodeId, number: u64) {
        let all = &mut self.transactions;
        if all.open.get(&id).is_some_and(|open| open.number == number) {
            all.open.remove(&id);
            all.fenced.insert(id);
            self.ledger.transaction_stalled();
        }
    }

    pub(super) fn produce_in_transaction(&mut self, request: ProduceRequest) {
        if self.transactions.silent_batches > 0 {
            self.transactions.silent_batches -= 1;
            self.ledger.excuse(Leniency::Duplicates);
            return self.ledger.transaction_stalled();
        }
        let broker = &mut self.broker;
        let Some(open) = self.transactions.open.get_mut(&request.node) else {
            assert!(
                self.transactions.fenced.contains(&request.node),
                "a record outside a transaction"
            );
            // Such a batch never gets an answer.
            return;
        };
        let error = if open.has_failed {
            Some(ClientError::new(ErrorKind::Purged, "purged"))
        } else if broker.failing_batches > 0 || broker.outputs_are_down(self.now) {
            broker.failing_batches = broker.failing_batches.saturating_sub(1);
            Some(ClientError::other("timed out"))
        } else {
            broker.objection(&request)
        };
        open.has_failed |= error.is_some();
        self.transactions
            .out_of_sequence
            .extend(open.has_failed.then_some(request.node));
        let partition = request.partition.partition;
        open.records.extend(
            request
                .records
                .into_iter()
                .map(|record| (record, partition)),
        );
        let result = error.map_or(Ok(()), |error| Err(BatchFailure { stored: 0, error }));
        self.note(format_args!(
            "a batch for {} gets {result:?}",
            request.partition
        ));
        self.after_latency(Timer::Deliver(
            request.node,
            Event::Produced(request.batch, result),
        ));
    }
}
