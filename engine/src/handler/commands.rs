//! An operator's `rollback` and `promote`.
//!
//! Every node gets the command, and may first read the marks that another has made for it. Those
//! carry the command's id, so that it takes effect only once.

use std::sync::Arc;

use wasmill_core::cluster::versions::{Entry, Mark, MarkKind, VersionId};

use super::state::State;
use super::{Handler, History, Refusal, Spec, now_millis};

/// Shorter than this, the start of an id is more likely a slip.
const MIN_PREFIX: usize = 4;

pub struct Command {
    pub id: String,
    pub who: String,
    pub why: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("it no longer has that subscription")]
    NotHere,
    #[error("it knows no version before {0}")]
    NothingEarlier(VersionId),
    #[error("it knows no version yet")]
    NoVersion,
    #[error("no version has the id, label or code {0:.100}; `wasmill versions` lists them")]
    Unknown(String),
    #[error("several versions start with {0}")]
    Ambiguous(String),
    #[error("{0} was refused: {1}; --force tries it again")]
    Refused(VersionId, String),
    #[error("it cannot run {0}: {1}")]
    Unusable(VersionId, Refusal),
    #[error("there is nothing to promote: {0} is good already")]
    GoodAlready(VersionId),
    #[error("a later deploy or command has overtaken it")]
    Overtaken,
    #[error("{0} is no longer the wanted version")]
    NotWanted(VersionId),
}

/// By its id, by its label, or by the start of its id or of its code's hash. Of several with that label or code, the latest.
fn find_version<'a>(history: &'a History, name: &str) -> Result<&'a str, CommandError> {
    let entries = history.newest_first();
    let those = |is_meant: &dyn Fn(&str, &Entry<Spec>) -> bool| {
        let meant = entries.iter().filter(|(id, entry)| is_meant(id, entry));
        Vec::from_iter(meant.map(|&(id, _)| id))
    };
    let starts = |text: &str| name.len() >= MIN_PREFIX && text.starts_with(name);
    let exact = those(&|id, _| id == name);
    let labelled = those(&|_, entry| entry.label() == Some(name));
    if let Some(id) = exact.first().or(labelled.first()) {
        return Ok(id);
    }
    let by_code = those(&|_, entry| starts(&entry.spec.sha256));
    match (&those(&|id, _| starts(id))[..], &by_code[..]) {
        ([id], _) | ([], [id, ..]) => Ok(id),
        ([], []) => Err(CommandError::Unknown(name.into())),
        _ => Err(CommandError::Ambiguous(name.into())),
    }
}

impl State {
    fn rollback_target(
        &self,
        command: &Command,
        to: Option<&str>,
        force: bool,
    ) -> Result<VersionId, CommandError> {
        let history = &self.stored.history;
        let wanted = history.wanted();
        let target = match (history.marked_by(&command.id, MarkKind::Restored), to) {
            (Some(target), _) => return Ok(target.into()),
            (None, Some(name)) => find_version(history, name)?,
            (None, None) => history.previous().ok_or_else(|| {
                wanted.map_or(CommandError::NoVersion, |id| {
                    CommandError::NothingEarlier(id.into())
                })
            })?,
        };
        match self
            .entry(target)
            .and_then(|entry| entry.standing(MarkKind::Refused))
        {
            Some(mark) if !force => {
                let why = mark.why.lines().next().unwrap_or_default();
                Err(CommandError::Refused(target.into(), why.into()))
            }
            _ => Ok(target.into()),
        }
    }

    fn commanded(&self, command: &Command) -> Mark {
        let why = match &*command.why {
            "" => format!("{} commanded it", command.who),
            why => format!("{} commanded it: {why}", command.who),
        };
        Mark {
            who: command.who.clone(),
            command: Some(command.id.clone()),
            ..self.new_mark(&why)
        }
    }

    /// Loading may take long, and what was deployed meanwhile must not be rolled back.
    fn is_overtaken(&self, command: &Command, began_at: i64) -> bool {
        let history = &self.stored.history;
        let target = history.marked_by(&command.id, MarkKind::Restored);
        let restored = target.and_then(|id| history.get(id)?.mark(MarkKind::Restored));
        history.wanted_at() > Some(restored.map_or(began_at, |mark| mark.at))
    }

    /// The wanted version is refused, and so is this node's own, or it would go on running that.
    fn restore(&mut self, target: &Spec, command: &Command) {
        let (history, id) = (&self.stored.history, target.id());
        let own = self.configured.as_ref().map(|own| &*own.id);
        let left = history
            .wanted()
            .into_iter()
            .chain(own)
            .filter(|&other| other != id);
        let left = Vec::from_iter(left.filter_map(|other| history.get(other)).cloned());
        if history.marked_by(&command.id, MarkKind::Restored).is_none() {
            self.set_mark(target, MarkKind::Restored, self.commanded(command));
        }
        if self.entry(&id).is_some_and(Entry::is_forced) {
            return;
        }
        for entry in left {
            if self.objection(&entry.spec.id(), &self.config).is_none() {
                self.set_mark(&entry.spec, MarkKind::RolledBack, self.commanded(command));
            }
        }
    }
}

impl Handler {
    /// Nothing is marked unless this node can run the version, so a rollback cannot stop a cluster.
    pub async fn roll_back_to(
        self: &Arc<Self>,
        command: &Command,
        to: Option<&str>,
        force: bool,
    ) -> Result<String, CommandError> {
        let (target, loaded, began_at) = {
            let state = &self.inner.lock().state;
            let target = state.rollback_target(command, to, force)?;
            let loaded = state.loaded.get(&target).cloned();
            (target, loaded, state.stored.history.next_time(now_millis()))
        };
        let version = match loaded {
            Some(version) => Ok(version),
            None => self.load_version(&target).await,
        };
        let version = version.map_err(|why| CommandError::Unusable(target.clone(), why))?;

        let inner = &mut *self.inner.lock();
        let state = &mut inner.state;
        if state.is_overtaken(command, began_at) {
            return Err(CommandError::Overtaken);
        }
        let before = state.current().map(|current| current.id.clone());
        state.failures.remove(&target);
        state.loaded.insert(target.clone(), version.clone());
        state.restore(&version.spec, command);
        self.settle(inner);
        if inner.state.current() != Some(&version) {
            return Err(CommandError::Overtaken);
        }
        Ok(match before.filter(|before| *before != target) {
            Some(before) => format!("rolled back from {before} to {target}"),
            None => format!("runs {target}"),
        })
    }

    /// Ends a canary or a probation. `name` guards against promoting another version than was meant.
    pub fn promote(
        self: &Arc<Self>,
        command: &Command,
        name: Option<&str>,
    ) -> Result<String, CommandError> {
        let inner = &mut *self.inner.lock();
        let state = &mut inner.state;
        let history = &state.stored.history;
        if let Some(id) = history.marked_by(&command.id, MarkKind::Good) {
            return Ok(format!("promoted {id}"));
        }
        let wanted = history.wanted().ok_or(CommandError::NoVersion)?.to_owned();
        let meant = name.map(|name| find_version(history, name)).transpose()?;
        if let Some(meant) = meant.filter(|&meant| meant != wanted) {
            return Err(CommandError::NotWanted(meant.into()));
        }
        let unproven = history.get(&wanted).filter(|entry| !entry.is_good());
        let Entry { spec, .. } = unproven
            .ok_or_else(|| CommandError::GoodAlready(wanted.clone()))?
            .clone();
        state.set_mark(&spec, MarkKind::Good, state.commanded(command));
        self.settle(inner);
        Ok(format!("promoted {wanted}"))
    }
}
