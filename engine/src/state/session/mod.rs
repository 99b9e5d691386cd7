//! The state as the calls of one run see it.
//!
//! A chain [opens](Session::open) it for a few messages, [enters](Session::enter) each before its
//! calls, and [settles](Session::settle) them in order once it knows which have succeeded.

mod access;
mod journal;

use std::ops::Range;
use std::sync::Arc;

use super::change::Key;
use super::record::{KeyBytes, MAX_KEY_BYTES};
use super::{Change, Clocks, DiskError, Shard, Tables, Timer, Timers, Write};
use crate::config::{self, OwnStore};
use journal::Journal;

/// What a message's state goes by.
pub struct Scope {
    pub key: Option<KeyBytes>,
    pub message_time: i64,
}

/// One message's part in the session.
struct Account {
    scope: Scope,
    /// The key as handlers see it, if it is decoded.
    decoded_key: Option<Vec<u8>>,
    /// Its lines of the journal.
    lines: Range<usize>,
    written_bytes: usize,
    /// The last change that it has read before that was committed.
    relies_on: Option<Arc<Change>>,
}

/// The present key's timers. They go into the journal as one record, when its message is left.
#[derive(Clone)]
struct Draft {
    timers: Timers,
    is_changed: bool,
    fired: u64,
}

/// The handler whose calls are under way.
#[derive(Default)]
struct Step {
    name: Arc<str>,
    is_alone: bool,
    own_store: Option<OwnStore>,
    max_bytes: usize,
}

/// What to go back to if the call under way fails.
#[derive(Default)]
pub struct Savepoint {
    lines: usize,
    written_bytes: usize,
    draft: Option<Draft>,
}

pub struct Session {
    /// `None` without stores.
    shard: Option<Arc<Shard>>,
    tables: Arc<Tables>,
    journal: Journal,
    /// It stands still from one opening to the next, so that all agree on which timers are due.
    wall: i64,
    accounts: Vec<Account>,
    present: usize,
    step: Step,
    /// An earlier step has given the present message another key.
    is_rekeyed: bool,
    draft: Option<Draft>,
    /// The timer whose calls are under way.
    firing: Option<Timer>,
    before_call: Savepoint,
}

impl Session {
    pub fn new(shard: Option<Arc<Shard>>, tables: Arc<Tables>) -> Self {
        Self {
            journal: Journal::default(),
            shard,
            tables,
            wall: 0,
            accounts: Vec::new(),
            present: 0,
            step: Step::default(),
            is_rekeyed: false,
            draft: None,
            firing: None,
            before_call: Savepoint::default(),
        }
    }

    pub fn has_stores(&self) -> bool {
        self.shard.is_some()
    }

    /// The first message is entered.
    pub fn open(&mut self, scopes: impl Iterator<Item = Scope>, wall: i64) {
        let end = self.journal.len();
        let account = |scope| Account {
            scope,
            decoded_key: None,
            lines: end..end,
            written_bytes: 0,
            relies_on: None,
        };
        self.accounts.clear();
        self.accounts.extend(scopes.map(account));
        self.present = 0;
        self.draft = None;
        self.wall = wall;
    }

    pub fn set_decoded_key(&mut self, message: usize, key: &[u8]) {
        self.accounts[message].decoded_key = Some(key.into());
    }

    pub fn begin_step(&mut self, handler: &config::Handler, is_alone: bool) {
        self.step = Step {
            name: handler.name_as_step(),
            is_alone,
            own_store: handler.own_store(),
            max_bytes: handler.limits.output.0,
        };
    }

    /// With stores, a message is never entered again once a later one has been.
    pub fn enter(&mut self, message: usize, is_rekeyed: bool) {
        if message != self.present {
            self.leave();
            self.present = message;
            self.accounts[message].lines = self.journal.len()..self.journal.len();
        }
        self.is_rekeyed = is_rekeyed;
        self.before_call = self.savepoint();
    }

    fn leave(&mut self) {
        let changed = self.draft.take().filter(|draft| draft.is_changed);
        if let Some(change) = changed.and_then(|draft| self.timers_change(draft)) {
            self.journal.push(change);
        }
        self.accounts[self.present].lines.end = self.journal.len();
    }

    fn timers_change(&self, mut draft: Draft) -> Option<Change> {
        let account = &self.accounts[self.present];
        let known = draft.timers.decoded_key.take();
        draft.timers.decoded_key = account.decoded_key.clone().or(known);
        let changelog = self.shard.as_ref()?.timers_index();
        let key = Key::new(account.scope.key.as_ref()?);
        let mut change = Change::new(changelog, key, draft.timers.encode().as_deref(), self.wall);
        change.fired = draft.fired;
        Some(change)
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint {
            lines: self.journal.len(),
            written_bytes: self.accounts[self.present].written_bytes,
            draft: self.draft.clone(),
        }
    }

    pub fn go_back(&mut self, savepoint: Savepoint) {
        self.journal.truncate(savepoint.lines);
        self.accounts[self.present].written_bytes = savepoint.written_bytes;
        self.draft = savepoint.draft;
    }

    /// The present message has failed, so no later one may see what it has written.
    pub fn discard(&mut self) {
        self.journal
            .truncate(self.accounts[self.present].lines.start);
        self.draft = None;
    }

    /// Gives `take` the writes of each message that has succeeded, and forgets those of the others.
    /// A message that has failed after its calls must be the last. For each, `outcomes` says whether it has outputs.
    pub fn settle(&mut self, outcomes: &[Option<bool>], mut take: impl FnMut(usize, Write)) {
        let Some(shard) = self.shard.clone() else {
            return;
        };
        self.leave();
        let mut end = self.accounts[0].lines.start;
        for (message, (account, has_outputs)) in self.accounts.iter().zip(outcomes).enumerate() {
            let Some(has_outputs) = has_outputs else {
                continue;
            };
            // Without a record it would be finished at once, and stay so if what it has read is taken back.
            let relies_on = account
                .relies_on
                .as_ref()
                .filter(|_| !has_outputs && account.lines.is_empty());
            let repeated = relies_on.map(|read| read.repeated());
            for change in self
                .journal
                .net(account.lines.clone())
                .cloned()
                .chain(repeated)
            {
                take(message, Write::new(shard.clone(), change));
            }
            end = end.max(account.lines.end);
        }
        self.journal.truncate(end);
    }

    fn clocks(&self, message: usize) -> Clocks {
        Clocks {
            wall: self.wall,
            message: self.accounts[message].scope.message_time,
        }
    }

    fn uncommitted(&self, shard: &Shard, changelog: usize, key: Key<'_>) -> Option<Arc<Change>> {
        let own = self.journal.get(changelog, key).cloned();
        own.or_else(|| shard.uncommitted(changelog, key))
    }

    /// Those of that message's key, as the messages before the present one have left them.
    fn stored_timers(&self, message: usize) -> Result<Timers, DiskError> {
        let key = self.accounts[message].scope.key.as_deref();
        let key = key.filter(|key| key.len() <= MAX_KEY_BYTES);
        let Some((shard, key)) = self.shard.as_ref().zip(key) else {
            return Ok(Timers::default());
        };
        let (changelog, key) = (shard.timers_index(), Key::new(key));
        let entry = match self.journal.get(changelog, key) {
            Some(change) => change.entry(),
            None if !shard.has_timers() => None,
            None => match shard.uncommitted(changelog, key) {
                Some(change) => change.entry(),
                None => shard.committed(changelog, key.bytes)?,
            },
        };
        Ok(entry
            .and_then(|entry| Timers::decode(&entry.bytes))
            .unwrap_or_default())
    }

    fn draft(&mut self) -> Result<&mut Draft, DiskError> {
        let draft = match self.draft.take() {
            Some(draft) => draft,
            None => Draft {
                timers: self.stored_timers(self.present)?,
                is_changed: false,
                fired: 0,
            },
        };
        Ok(self.draft.insert(draft))
    }

    /// Whether a timer of its key has to fire before the present message. A disk that fails shows when it is fired.
    pub fn has_due_timer(&mut self) -> bool {
        let clocks = self.clocks(self.present);
        self.has_stores()
            && !self
                .draft()
                .is_ok_and(|draft| draft.timers.first_due(clocks).is_none())
    }

    /// Takes the present key's next due timer, and returns it with the key as handlers see it.
    pub fn fire(&mut self) -> Result<Option<(Timer, Vec<u8>)>, DiskError> {
        let clocks = self.clocks(self.present);
        let key = self.accounts[self.present].scope.key.clone();
        let draft = self.draft()?;
        let timer = draft
            .timers
            .first_due(clocks)
            .map(|index| draft.timers.timers.remove(index));
        draft.is_changed |= timer.is_some();
        draft.fired += u64::from(timer.is_some());
        let shown = timer.as_ref().and_then(|_| {
            draft
                .timers
                .decoded_key
                .clone()
                .or(key.map(|key| key.to_vec()))
        });
        self.firing.clone_from(&timer);
        Ok(timer.zip(shown))
    }

    pub fn end_firing(&mut self) {
        self.firing = None;
    }

    /// What would remove these timers of the present key, and change nothing else.
    pub fn dismissal(&self, tried: &[Timer]) -> Option<Write> {
        let mut timers = self.stored_timers(self.present).ok()?;
        timers.timers.retain(|timer| !tried.contains(timer));
        let change = self.timers_change(Draft {
            timers,
            is_changed: true,
            fired: 0,
        });
        Some(Write::new(self.shard.clone()?, Arc::new(change?)))
    }
}
