//! What has become of each message, and the promises that must hold all the while:
//!
//! 1. Nothing is lost: a commit passes only messages that have ended.
//! 2. Nothing repeats without a fault. Under exactly-once, no fault repeats a record.
//! 3. Order holds, in calls and in outputs.
//! 4. A slow handler never costs group membership.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::command::{CommandError, CommandOutcome};
use wasmill_core::config::{Config, Ordering};
use wasmill_core::counters::MessageOutcome;
use wasmill_core::payload::Message as _;
use wasmill_core::policy::retry::OnFailure;
use wasmill_core::{Offset, PartitionId};

use super::Setup;
use super::payload::{Failure, Message, Output};
use super::state::WAKE_UP;

/// What a fault or a command excuses. Each includes those before it. None excuses a loss.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Leniency {
    Nothing,
    /// Kafka refuses some outputs, so their messages and later ones may be called again.
    RepeatedCalls,
    Duplicates,
    /// A member that was expelled works on until it hears of that.
    TwoOwners,
    /// The log or the position was changed.
    Disorder,
}

/// The messages that must run in order: a partition's, or those of one of its keys.
type Chain = (usize, Option<u32>);

#[derive(Debug)]
struct Account {
    message: Message,
    /// The one before it in its chain.
    previous: Option<usize>,
    calls_under_way: u32,
    successes: u32,
    failures: u32,
    /// How often each output was stored.
    stored: Vec<u32>,
    letters: u32,
    is_given_up: bool,
    /// It was in a batch behind a message of its chain that failed.
    may_repeat: bool,
    /// It need not end: it was skipped, sought past or deleted.
    is_waived: bool,
    is_settled: bool,
}

pub struct Ledger {
    config: Config,
    /// The partition number that a redrive's letters have.
    letters_partition: usize,
    leniency: Leniency,
    /// It is exactly-once, and no seek or change of the log has gone back.
    is_exact: bool,
    /// A partition's next owner may have had to wait for its timeout.
    has_stalled_transaction: bool,
    has_skips: bool,
    /// Letters whose records are committed, and which have no mark yet.
    unmarked: BTreeSet<Offset>,
    accounts: Vec<Account>,
    unsettled: usize,
    last_of_chain: BTreeMap<Chain, usize>,
    /// For each output key, the last that was stored for the first time, as its message and index.
    last_output: BTreeMap<(Chain, Option<u32>, PartitionId), (usize, usize)>,

    /// The message of each call, in the order in which they began.
    pub calls: Vec<usize>,
    /// The same, call by call, with the time at which each began.
    pub batches: Vec<(Instant, Vec<usize>)>,
    /// How many outputs each partition has got.
    pub outputs: BTreeMap<PartitionId, usize>,
    pub most_runs: usize,
    /// Messages that a worker got, and had no time or room to call.
    pub given_back: usize,
    pub fetched: usize,
    pub seeks: usize,
    pub sent_bytes: usize,
    pub replies: Vec<Result<CommandOutcome, CommandError>>,
    /// For each redrive, whether it got to its end.
    pub redrives: Vec<bool>,
}

impl Ledger {
    pub(super) fn new(setup: &Setup) -> Self {
        Self {
            config: setup.config,
            letters_partition: setup.partitions,
            leniency: Leniency::Nothing,
            is_exact: setup.config.lane.is_exactly_once,
            unmarked: BTreeSet::new(),
            has_stalled_transaction: false,
            has_skips: false,
            accounts: Vec::new(),
            unsettled: 0,
            last_of_chain: BTreeMap::new(),
            last_output: BTreeMap::new(),
            calls: Vec::new(),
            batches: Vec::new(),
            outputs: BTreeMap::new(),
            most_runs: 0,
            given_back: 0,
            fetched: 0,
            seeks: 0,
            sent_bytes: 0,
            replies: Vec::new(),
            redrives: Vec::new(),
        }
    }

    pub fn excuse(&mut self, leniency: Leniency) {
        if leniency > self.leniency {
            self.leniency = leniency;
        }
    }

    pub(super) fn went_back(&mut self) {
        self.excuse(Leniency::Disorder);
        self.is_exact = false;
    }

    /// Whether some messages may have gone unread.
    pub(super) fn has_gaps(&self) -> bool {
        self.leniency == Leniency::Disorder || self.has_skips
    }

    pub fn message_count(&self) -> usize {
        self.accounts.len()
    }

    /// How many messages have not ended.
    pub fn unsettled(&self) -> usize {
        self.unsettled
    }

    pub fn first_unsettled(&self) -> Option<Message> {
        self.accounts
            .iter()
            .find(|account| !account.is_settled)
            .map(|account| account.message)
    }

    /// A message that has not ended, although neither it nor any before it in its chain `is_stuck`.
    pub fn first_starved(&self, is_stuck: impl Fn(&Message) -> bool) -> Option<Message> {
        let is_held_up = |account: &Account| {
            let mut chain = std::iter::successors(Some(account), |account| {
                Some(&self.accounts[account.previous?])
            });
            chain.any(|account| is_stuck(&account.message))
        };
        self.accounts
            .iter()
            .find(|account| !account.is_settled && !is_held_up(account))
            .map(|account| account.message)
    }

    pub fn calls_of(&self, message: usize) -> usize {
        self.calls
            .iter()
            .filter(|&&called| called == message)
            .count()
    }

    pub fn is_dead_lettered(&self, message: usize) -> bool {
        self.accounts[message].letters > 0
    }

    pub fn times_stored(&self, message: usize) -> &[u32] {
        &self.accounts[message].stored
    }

    pub(super) fn failures(&self, message: &Message) -> u32 {
        self.accounts[message.id].failures
    }

    fn chain(&self, message: &Message) -> Option<Chain> {
        let ordering = if message.partition == self.letters_partition {
            Ordering::Key
        } else {
            self.config.lane.ordering
        };
        match ordering {
            Ordering::Partition => Some((message.partition, None)),
            Ordering::Key => message.script.key.map(|key| (message.partition, Some(key))),
            Ordering::None => None,
        }
    }

    /// A message that `is_rewritten` lies below an offset that was read or committed, and so may go unread after a crash or a seek.
    pub(super) fn add(&mut self, message: &Message, is_rewritten: bool) {
        if message.script.flaw.is_some() {
            self.excuse(Leniency::RepeatedCalls);
        }
        let previous = self
            .chain(message)
            .and_then(|chain| self.last_of_chain.insert(chain, message.id));
        self.accounts.push(Account {
            message: *message,
            previous,
            calls_under_way: 0,
            successes: 0,
            failures: 0,
            stored: vec![0; message.script.outputs],
            letters: 0,
            is_given_up: false,
            may_repeat: false,
            is_waived: false,
            is_settled: false,
        });
        self.unsettled += 1;
        self.change(message.id, |account| account.is_waived = is_rewritten);
    }

    fn change(&mut self, message: usize, change: impl FnOnce(&mut Account)) {
        let account = &mut self.accounts[message];
        change(account);
        let is_done = account.successes > 0 && !account.stored.contains(&0);
        if !account.is_settled && (is_done || account.letters > 0 || account.is_waived) {
            account.is_settled = true;
            self.unsettled -= 1;
        }
    }

    pub(super) fn forget(&mut self, message: &Message) {
        self.change(message.id, |account| account.is_waived = true);
    }

    pub(super) fn allow_skip(&mut self, message: &Message) {
        self.has_skips = true;
        self.forget(message);
    }

    pub(super) fn skipped(&mut self, message: &Message) {
        assert_eq!(self.config.retry.on_failure, OnFailure::Skip);
        if message.id != WAKE_UP {
            self.given_up(message);
            self.forget(message);
        }
    }

    pub(super) fn given_up(&mut self, message: &Message) {
        let account = &mut self.accounts[message.id];
        assert!(
            account.failures > 0
                || message.script.flaw.is_some()
                || self.config.retry.ttl.is_some(),
            "given up, though it never failed: {account:?}"
        );
        account.is_given_up = true;
    }

    pub(super) fn run_started(&mut self, runs: usize) {
        assert!(
            runs <= self.config.lane.inflight,
            "more calls at once than `inflight`"
        );
        self.most_runs = self.most_runs.max(runs);
    }

    pub(super) fn allow_repeat_after<'a>(
        &mut self,
        message: &Message,
        mut failed: impl Iterator<Item = &'a Message>,
    ) {
        let chain = self.chain(message);
        let is_behind = chain.is_some() && failed.any(|earlier| self.chain(earlier) == chain);
        self.accounts[message.id].may_repeat |= is_behind;
    }

    pub(super) fn call_began(&mut self, messages: &[Message], now: Instant) {
        if messages[0].id == WAKE_UP {
            return;
        }
        assert!(messages.is_sorted_by_key(|message| message.offset));
        let first = messages[0].script.destination;
        assert!(messages.iter().all(|each| each.script.destination == first));
        let limits = self.config.lane.batch.filter(|_| messages.len() > 1);
        assert!(limits.is_none_or(|limits| {
            messages.len() <= limits.max_messages
                && messages.iter().map(|each| each.script.size).sum::<usize>() <= limits.max_bytes
        }));
        let ids = Vec::from_iter(messages.iter().map(|message| message.id));
        for (index, message) in messages.iter().enumerate() {
            self.message_called(message, &ids[..index]);
        }
        self.batches.push((now, ids));
    }

    fn message_called(&mut self, message: &Message, before_in_batch: &[usize]) {
        self.calls.push(message.id);
        let account = &self.accounts[message.id];
        if self.leniency == Leniency::Nothing {
            assert!(
                (account.successes == 0 || account.may_repeat) && account.letters == 0,
                "called again after it had ended: {account:?}"
            );
        }
        if self.leniency < Leniency::TwoOwners {
            assert_eq!(
                account.calls_under_way, 0,
                "in two calls at once: {account:?}"
            );
        }
        let previous = account.previous.filter(|id| !before_in_batch.contains(id));
        if let Some(previous) = previous.map(|previous| &self.accounts[previous]) {
            let is_handled = previous.successes > 0 || previous.is_given_up || previous.is_waived;
            assert!(
                is_handled || self.leniency == Leniency::Disorder,
                "{message:?} overtook {previous:?}"
            );
            assert!(
                previous.calls_under_way == 0 || self.leniency >= Leniency::TwoOwners,
                "{message:?} ran beside {previous:?}"
            );
        }
        self.accounts[message.id].calls_under_way += 1;
    }

    /// `ended` is `None` if the call says nothing of the message: it was cancelled, or the build is broken.
    pub(super) fn call_ended(&mut self, message: &Message, ended: Option<Option<Failure>>) {
        if message.id == WAKE_UP {
            return;
        }
        let rejects_are_final = self.config.retry.on_failure != OnFailure::Block;
        self.change(message.id, |account| {
            account.calls_under_way -= 1;
            match ended {
                Some(None) => account.successes += 1,
                Some(Some(failure)) => {
                    account.failures += 1;
                    account.is_given_up |= rejects_are_final
                        && matches!(failure, Failure::Reject | Failure::Unreadable);
                }
                None => {}
            }
        });
    }

    pub(super) fn stored(&mut self, record: &Output, partition: PartitionId) {
        self.change(record.message, |account| match record.index {
            Some(index) => account.stored[index] += 1,
            None => account.letters += 1,
        });
        let account = &self.accounts[record.message];
        let times = record
            .index
            .map_or(account.letters, |index| account.stored[index]);
        assert!(
            times == 1 || (self.leniency >= Leniency::Duplicates && !self.is_exact),
            "written twice: {record:?} of {account:?}"
        );
        let Some(index) = record.index else { return };
        *self.outputs.entry(partition).or_default() += 1;
        // Records without a key have no order, and a message that was given up has lost its place.
        let has_place = record.key.is_some() && !account.is_given_up && !account.is_waived;
        if let Some(chain) = self
            .chain(&account.message)
            .filter(|_| times == 1 && has_place)
        {
            let last = self
                .last_output
                .insert((chain, record.key, partition), (record.message, index));
            let is_in_order = last < Some((record.message, index));
            assert!(
                is_in_order || self.leniency == Leniency::Disorder,
                "{record:?} was stored after {last:?}"
            );
        }
    }

    pub(super) fn committed(&mut self, log: &[Message], checkpoint: &Checkpoint, is_seek: bool) {
        self.is_exact &= !is_seek;
        let is_passed = |message: &&Message| {
            let is_same_message = message.offset < checkpoint.offset
                || Some(message.epoch) <= checkpoint.leader_epoch;
            is_same_message && checkpoint.is_finished(message.offset, message.key_hash())
        };
        for message in log.iter().filter(is_passed) {
            if is_seek {
                self.forget(message);
            }
            let account = &self.accounts[message.id];
            assert!(account.is_settled, "{checkpoint:?} passes {account:?}");
        }
    }

    /// A message has all of its outputs or its letter, and the commit of a redrive names its own letters.
    pub(super) fn transaction_committed<'a>(
        &mut self,
        records: impl Iterator<Item = &'a Output>,
        letters: Option<Checkpoint>,
    ) {
        let mut redriven = BTreeSet::new();
        for account in records.map(|record| &self.accounts[record.message]) {
            let is_whole = account
                .stored
                .iter()
                .all(|&times| times + account.letters == 1);
            assert!(is_whole || !self.is_exact, "torn: {account:?}");
            let Message {
                partition, offset, ..
            } = account.message;
            redriven.extend((partition == self.letters_partition).then_some(offset));
        }
        let named = letters.iter().flat_map(|letters| {
            (0..letters.end.0)
                .map(Offset)
                .filter(|&offset| letters.is_finished(offset, None))
        });
        assert_eq!(BTreeSet::from_iter(named), redriven);
        assert!(
            redriven.is_empty() || self.unmarked.is_empty(),
            "unmarked letters are forgotten"
        );
        self.unmarked.append(&mut redriven);
    }

    pub(super) fn marked(&mut self, endings: &[(Offset, MessageOutcome)]) {
        endings
            .iter()
            .for_each(|(offset, _)| _ = self.unmarked.remove(offset));
    }

    /// Whoever starts from this checkpoint must not handle a message again whose records are committed.
    pub(super) fn check_remembered(&self, log: &[Message], checkpoint: &Checkpoint) {
        for message in log
            .iter()
            .filter(|message| self.is_exact && message.offset >= checkpoint.offset)
        {
            let account = &self.accounts[message.id];
            let has_records = account.letters > 0 || account.stored.contains(&1);
            assert!(
                !has_records || checkpoint.is_finished(message.offset, message.key_hash()),
                "{checkpoint:?} owes {account:?}"
            );
        }
    }

    pub(super) fn transaction_stalled(&mut self) {
        self.has_stalled_transaction = true;
        assert!(
            self.leniency >= Leniency::Duplicates,
            "a transaction was held open"
        );
    }

    pub(super) fn answered_rebalance(&self, took: Duration) {
        assert!(
            took < self.config.max_poll_interval || self.has_stalled_transaction,
            "a rebalance was answered only after {took:?}"
        );
    }

    pub(super) fn stopped(&self, is_clean: bool) {
        assert!(
            is_clean || self.leniency >= Leniency::Duplicates,
            "a stop had to be forced"
        );
    }
}
