//! Puts the next commit together: offsets alone, or a transaction with the records that they stand for.

use std::collections::BTreeMap;

use super::Pipeline;
use super::redrive::SealedLetters;
use crate::action::{Action, TransactionOffsets};
use crate::group::Commits;
use crate::payload::Payloads;
use crate::sink::{Contents, DeliveryToken, Serial};
use crate::{ClientError, Generation, Offset};

/// What a transaction would commit.
struct Plan {
    commits: Commits,
    letters: Option<SealedLetters>,
    /// For each lane in it, the first offset that it leaves out.
    ends: BTreeMap<Generation, Offset>,
}

fn is_below(ends: &BTreeMap<Generation, Offset>, token: DeliveryToken) -> bool {
    ends.get(&token.generation)
        .is_some_and(|&end| token.offset < end)
}

impl<P: Payloads> Pipeline<P> {
    pub(super) fn commit_if_due(&mut self) {
        let Self { group, lanes, .. } = self;
        if !group.is_commit_due(self.redrive.is_some(), lanes) {
            return;
        }
        if lanes.cx.sink.is_exactly_once() {
            return self.begin_transaction();
        }
        let offsets = group.begin_commit(group.uncommitted(None, lanes), lanes);
        if !offsets.is_empty() {
            lanes.cx.out.push(Action::Commit(offsets));
        }
    }

    fn begin_transaction(&mut self) {
        let mut plan = self.plan(None);
        for partition in self.group.partitions.values() {
            let end = plan.ends.get(&partition.generation).copied();
            let (lane, cx) = self.lanes.get_mut(partition.generation);
            if lane.note_sealed_end(end.unwrap_or_default()) {
                cx.out.wake_at(cx.out.now);
            }
        }
        let sink = &self.lanes.cx.sink;
        let mut bound = sink.bound(|token| is_below(&plan.ends, token));
        if bound.is_some() {
            // A part can take more metadata than the whole.
            let part = self.plan(bound);
            if sink.has_records(bound, |token| is_below(&part.ends, token)) {
                plan = part;
            } else {
                bound = None;
            }
        }
        let Plan {
            commits,
            letters,
            ends,
        } = plan;
        let contents = Contents {
            lanes: ends.keys().copied().collect(),
            expires: letters.as_ref().map(|letters| letters.expires),
            offsets: TransactionOffsets {
                consumed: self.group.begin_commit(commits, &self.lanes),
                letters: letters.map(|letters| letters.commit),
            },
        };
        let cx = &mut self.lanes.cx;
        cx.sink
            .seal(contents, bound, |token| is_below(&ends, token), &mut cx.out);
    }

    fn plan(&self, bound: Option<Serial>) -> Plan {
        let commits = self.group.uncommitted(bound, &self.lanes);
        let letters = self
            .redrive
            .as_ref()
            .and_then(|redrive| redrive.seal(bound, &self.lanes));
        let ends = commits
            .values()
            .map(|commit| (commit.generation, commit.checkpoint.end));
        let timers = commits.values().filter_map(|commit| commit.timers);
        let ends = ends.chain(timers.map(|generation| (generation, Offset(i64::MAX))));
        let ends = ends.chain(
            letters
                .iter()
                .map(|letters| (letters.generation, letters.end)),
        );
        Plan {
            ends: ends.collect(),
            commits,
            letters,
        }
    }

    pub(super) fn take_transaction_step(&mut self, answer: Result<(), ClientError>) {
        if answer.is_ok() && self.lanes.cx.sink.note_if_committed() {
            return self.deliver_committed();
        }
        self.end_transaction_step(answer);
    }

    pub(super) fn deliver_committed(&mut self) {
        let Some((deliveries, are_last)) = self.lanes.cx.sink.next_committed() else {
            return;
        };
        self.lanes.deliver(deliveries);
        if are_last {
            return self.end_transaction_step(Ok(()));
        }
        let out = &mut self.lanes.cx.out;
        out.wake_at(out.now);
    }

    fn end_transaction_step(&mut self, answer: Result<(), ClientError>) {
        let lanes = &mut self.lanes;
        let redrive = self
            .redrive
            .as_mut()
            .filter(|redrive| redrive.is_in_transaction(lanes));
        if let Some(outcome) = lanes.take_transaction_step(answer) {
            redrive
                .into_iter()
                .for_each(|redrive| redrive.save_before_more(lanes));
            self.group.take_transaction_outcome(outcome, lanes);
        }
    }
}
