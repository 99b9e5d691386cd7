//! The command log, and what state each command is in.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::wire::{Action, Answer, NodeRun, Request};

/// The most bytes of records that are kept in memory. The oldest commands go first.
const MAX_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Requested,
    Accepted,
    Done,
    Failed,
    Expired,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Requested | Self::Accepted)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Command {
    /// The offset of the request, by which the history is paged.
    pub serial: i64,
    pub state: State,
    /// What has gone wrong or is worth knowing, beyond the results.
    pub note: String,
    pub request: Request,
    pub acceptances: Vec<Answer>,
    pub results: Vec<Answer>,
}

impl Command {
    /// Works out `state` and `note`. Expiry needs no record: it follows from the time, and from who is alive.
    pub fn judged(mut self, now: i64, is_gone: impl Fn(&NodeRun) -> bool) -> Self {
        let Self {
            request,
            acceptances,
            results,
            ..
        } = &self;
        let has = |answers: &[Answer], target: &NodeRun| {
            answers.iter().any(|answer| answer.by.run == target.run)
        };
        let outcomes = || results.iter().flat_map(|result| &result.outcome.partitions);
        let covered =
            BTreeSet::from_iter(outcomes().map(|outcome| (&outcome.topic, outcome.partition)));
        let unowned = Vec::from_iter(
            request
                .partitions
                .iter()
                .filter(|place| !covered.contains(&(&place.topic, place.partition))),
        );
        // Once every partition's owner has answered, the others have nothing to add.
        let matters = request.partitions.is_empty() || !unowned.is_empty();
        let silent = Vec::from_iter(
            request
                .targets
                .iter()
                .filter(|target| matters && !has(results, target)),
        );
        let may_answer = |target: &&NodeRun| {
            now <= request.expires_at || (has(acceptances, target) && !is_gone(target))
        };
        let failed = results.iter().any(|result| result.outcome.failed)
            || outcomes().any(|outcome| outcome.failed);
        let is_stored = matches!(request.action, Action::Pause { .. } | Action::Resume { .. });
        let stored = if is_stored {
            "; it is stored, and holds for whichever node runs them"
        } else {
            ""
        };

        if silent.iter().any(may_answer) {
            self.state = if acceptances.is_empty() {
                State::Requested
            } else {
                State::Accepted
            };
            self.note = String::new();
        } else if !silent.is_empty() {
            let names = list(silent.iter().map(|target| target.node.clone()));
            self.state = State::Expired;
            self.note = format!("no result came from {names}{stored}");
        } else if !unowned.is_empty() && !results.iter().any(|result| result.outcome.failed) {
            let names = list(
                unowned
                    .iter()
                    .map(|place| format!("{}/{}", place.topic, place.partition)),
            );
            self.state = if is_stored && !failed {
                State::Done
            } else {
                State::Failed
            };
            self.note = format!("no node owns {names}{stored}");
        } else {
            self.state = if failed { State::Failed } else { State::Done };
            self.note = String::new();
        }
        self
    }
}

fn list(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names
        .len()
        .checked_sub(11)
        .map(|more| format!("and {} more", more + 1));
    Vec::from_iter(names.take(10).chain(more)).join(", ")
}

#[derive(Default)]
pub struct History {
    /// Each with the bytes of its records.
    commands: BTreeMap<i64, (Command, usize)>,
    serials: HashMap<String, i64>,
    bytes: usize,
}

impl History {
    /// Returns false for a request that is known already.
    pub fn add_request(&mut self, serial: i64, request: Request, bytes: usize) -> bool {
        if *self.serials.entry(request.id.clone()).or_insert(serial) != serial {
            return false;
        }

        self.commands.insert(
            serial,
            (
                Command {
                    serial,
                    state: State::Requested,
                    note: String::new(),
                    request,
                    acceptances: Default::default(),
                    results: Default::default(),
                },
                bytes,
            ),
        );
        self.grow(bytes);
        true
    }

    pub fn add_answer(&mut self, answer: Answer, is_result: bool, bytes: usize) {
        if let Some((command, size)) = self
            .serials
            .get(&answer.id)
            .and_then(|serial| self.commands.get_mut(serial))
        {
            let answers = if is_result {
                &mut command.results
            } else {
                &mut command.acceptances
            };
            // A write that timed out may have arrived all the same.
            answers.retain(|known| known.by != answer.by);
            answers.push(answer);
            *size += bytes;
            self.grow(bytes);
        }
    }

    fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        while self.bytes > MAX_BYTES
            && let Some((_, (oldest, size))) = self.commands.pop_first()
        {
            self.serials.remove(&oldest.request.id);
            self.bytes -= size;
        }
    }

    pub fn get(&self, id: &str) -> Option<&Command> {
        Some(&self.commands.get(self.serials.get(id)?)?.0)
    }

    /// The newest first.
    pub fn before(&self, serial: i64) -> impl Iterator<Item = &Command> {
        self.commands
            .range(..serial)
            .rev()
            .map(|(_, (command, _))| command)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// A skip on `t/0`, sent to nodes `a` and `b`, that expires at 100.
    fn state(
        accepted: &[&str],
        results: &[(&str, Value)],
        now: i64,
        gone: bool,
    ) -> (State, String) {
        let node_run = |node: &str| json!({ "node": node, "run": node });
        let request = json!({
            "id": "1", "at": 0, "expires_at": 100, "who": "", "why": "", "targets": [node_run("a"), node_run("b")],
            "action": { "kind": "skip", "subscription": "s", "offset": 1 }, "partitions": [{ "topic": "t", "partition": 0 }],
        });
        let answer = |node, partitions| {
            from_value(
                json!({ "id": "1", "by": node_run(node), "at": 1, "partitions": partitions }),
            )
            .unwrap()
        };
        let mut history = History::default();
        history.add_request(0, from_value(request).unwrap(), 0);
        accepted
            .iter()
            .for_each(|node| history.add_answer(answer(node, json!([])), false, 0));
        results.iter().for_each(|(node, partitions)| {
            history.add_answer(answer(node, partitions.clone()), true, 0)
        });
        let command = history.get("1").unwrap().clone().judged(now, |_| gone);
        (command.state, command.note)
    }

    #[test]
    fn a_command_expires_unless_a_living_node_has_accepted_it() {
        assert_eq!(state(&[], &[], 100, false).0, State::Requested);
        assert_eq!(
            state(&[], &[], 101, false),
            (State::Expired, "no result came from a, b".into())
        );
        assert_eq!(state(&["a"], &[], 101, false).0, State::Accepted);
        assert_eq!(state(&["a"], &[], 101, true).0, State::Expired);
    }

    #[test]
    fn the_owners_word_ends_a_partition_command_and_its_absence_fails_it() {
        let owned = json!([{ "topic": "t", "partition": 0, "failed": false, "message": "" }]);
        assert_eq!(state(&["a"], &[("a", owned)], 1, false).0, State::Done);
        assert_eq!(
            state(&[], &[("a", json!([])), ("b", json!([]))], 1, false),
            (State::Failed, "no node owns t/0".into())
        );
    }
}
