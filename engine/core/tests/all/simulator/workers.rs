//! The workers, and a handler that does what each message's script says.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use wasmill_core::counters::CallOutcome;
use wasmill_core::pipeline::Event;
use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;
use wasmill_core::policy::probation::Backup;
use wasmill_core::policy::retry::HandlerFailure;
use wasmill_core::run::{CallResult, Outcome, RUN_TIME, Run, RunId, RunReport};

use super::payload::{Build, Failure, Message, Models, Output, Undecided, Version};
use super::{NodeId, OUTPUT, Timer, World};

const PROBATION: u32 = 3;

pub struct RunTask {
    pub run: Run<Models>,
    pub waiting: VecDeque<Message>,
    /// The message whose call is under way, or those of a batch.
    pub in_call: Vec<Message>,
    pub version: Option<Version>,
    results: Vec<CallResult<Output>>,
    elapsed: Duration,
    /// No further call is made.
    pub is_ending: bool,
}

impl World {
    /// Deploys a new version on every node.
    pub fn reload(&mut self, is_broken: bool) {
        let build = Build {
            number: self.random.u64(1..),
            is_broken,
        };
        for id in self.node_ids() {
            let mut probation = self.nodes[&id].probation.borrow_mut();
            let good = match probation.remaining() {
                0 => Backup::Ready(*probation.current()),
                _ => probation.backup().clone(),
            };
            probation.switch(build, good, PROBATION);
            drop(probation);
            self.deliver(id, Event::HandlerChanged);
        }
    }

    pub(super) fn start_run(&mut self, id: NodeId, mut run: Run<Models>) {
        self.after(self.setup.contention, Timer::Work(id, run.id));
        let waiting = std::mem::take(&mut run.messages).into();
        let runs = &mut self.nodes.get_mut(&id).unwrap().runs;
        let task = RunTask {
            run,
            waiting,
            in_call: Vec::new(),
            version: None,
            results: Vec::new(),
            elapsed: Duration::ZERO,
            is_ending: false,
        };
        runs.insert(task.run.id, task);
        self.ledger.run_started(runs.len());
    }

    /// Ends the call that is under way, if one is, and starts the next.
    pub(super) fn work(&mut self, id: NodeId, run: RunId) {
        let Some(mut task) = self
            .nodes
            .get_mut(&id)
            .and_then(|node| node.runs.remove(&run))
        else {
            return;
        };
        if task.run.is_batch {
            return self.work_on_batch(id, task);
        }
        if let Some((message, version)) = task.in_call.pop().zip(task.version.as_ref()) {
            let failure = self.failure_of(&message);
            let mut result = self.result(&message, failure, version.build);
            let was_called = self.use_state(id, &message, version, &mut result);
            let says_something = was_called && !version.build.is_broken;
            self.ledger
                .call_ended(&message, says_something.then_some(failure));
            task.elapsed += self.time_of(&message);
            task.is_ending |= !task
                .run
                .continues_after(version, &result.outcome, task.elapsed);
            task.results.push(result);
        }
        let Some(message) = task.waiting.pop_front_if(|_| !task.is_ending) else {
            self.ledger.given_back += task.waiting.len();
            let report = RunReport {
                id: run,
                version: task.version,
                results: task.results,
                batch: None,
                call_under_way: false,
            };
            return self.deliver(id, Event::RunReported(report));
        };
        if task.version.is_none() {
            task.version = Some(self.version(id, task.run.second_opinion));
        }
        self.note(format_args!(
            "node {id} calls {} at {}/{}",
            message.id, message.partition, message.offset
        ));
        self.ledger.call_began(&[message], self.now);
        task.in_call.push(message);
        let time = self.time_of(&message);
        let is_slow = time > RUN_TIME;
        let has_company = !task.waiting.is_empty() || !task.results.is_empty();
        let report = (is_slow && has_company).then(|| RunReport {
            id: run,
            version: task.version.clone(),
            results: std::mem::take(&mut task.results),
            batch: None,
            call_under_way: true,
        });
        task.is_ending |= is_slow;
        self.nodes.get_mut(&id).unwrap().runs.insert(run, task);
        self.after(time, Timer::Work(id, run));
        if let Some(report) = report {
            self.deliver(id, Event::RunReported(report));
        }
    }

    pub(super) fn version(&self, id: NodeId, second_opinion: bool) -> Version {
        let shared = &self.nodes[&id].probation;
        let mut probation = shared.borrow_mut();
        let good = probation
            .second_opinion()
            .filter(|_| second_opinion)
            .copied();
        let build = good.unwrap_or(*probation.current());
        let counts = good.is_none() && probation.began(&build);
        let undecided = counts.then(|| Undecided {
            probation: shared.clone(),
            build,
        });
        Version {
            build,
            undecided: Rc::new(RefCell::new(undecided)),
            dismissals: Rc::default(),
        }
    }

    pub(super) fn roll_back(&mut self, id: NodeId, version: &Version) {
        let probation = self.nodes[&id].probation.clone();
        let mut probation = probation.borrow_mut();
        if probation.condemns(&version.build) {
            let good = *probation.backup().version().unwrap();
            probation.switch(good, Backup::None, 0);
            self.after(Duration::ZERO, Timer::Deliver(id, Event::HandlerChanged));
        }
    }

    fn outage_for(&self, message: &Message) -> Option<&(Failure, Duration)> {
        self.outages.get(&message.script.destination?)
    }

    pub(super) fn time_of(&self, message: &Message) -> Duration {
        self.outage_for(message)
            .map_or(message.script.time, |&(_, time)| time)
    }

    pub(super) fn failure_of(&self, message: &Message) -> Option<Failure> {
        let script = message.script;
        let fails = !self.is_handler_fixed
            && script.failures > 0
            && self.ledger.failures(message) < script.failures;
        let outage = self.outage_for(message).map(|&(failure, _)| failure);
        outage.or(fails.then_some(script.failure))
    }

    pub(super) fn result(
        &self,
        message: &Message,
        failure: Option<Failure>,
        build: Build,
    ) -> CallResult<Output> {
        let script = message.script;
        let output = |index| Output {
            topic: OUTPUT.into(),
            message: message.id,
            index: Some(index),
            key: script.key.map(|key| key + index as u32),
            size: script.output_size,
            flaw: script.flaw.filter(|_| {
                index + script.flawed_outputs >= script.outputs && !self.is_handler_fixed
            }),
            change: None,
            visible: None,
        };
        let outcome = match failure {
            _ if build.is_broken => {
                Outcome::Faulted(CallOutcome::Trap, "the build is broken".into())
            }
            None => Outcome::Done((0..script.outputs).map(output).collect()),
            Some(Failure::Retry | Failure::TimedOut) => {
                Outcome::Failed(HandlerFailure::Retry { after: None }, "later".into())
            }
            Some(Failure::Reject | Failure::Unreadable) => {
                Outcome::Failed(HandlerFailure::Reject, "never".into())
            }
            Some(Failure::Unavailable | Failure::Forbidden | Failure::Unreachable) => {
                Outcome::Failed(HandlerFailure::Unavailable { after: None }, "down".into())
            }
            Some(Failure::Trap) => Outcome::Faulted(CallOutcome::Trap, "trapped".into()),
        };
        let time = self.time_of(message);
        let waiting = script.destination.map_or(Duration::ZERO, |_| time);
        let cost = Cost {
            fuel: (time - waiting).as_nanos() as u64,
            running: time - waiting,
            waiting,
        };
        let contact = match failure {
            Some(Failure::Forbidden) => Contact::Forbidden,
            Some(Failure::Unreachable) => Contact::Unreachable,
            Some(Failure::TimedOut) => Contact::Unanswered,
            _ if script.destination.is_some() => Contact::Answered,
            _ => Contact::None,
        };
        CallResult {
            outcome,
            cost: (failure != Some(Failure::Unreadable)).then_some(cost),
            age: None,
            contact,
        }
    }
}
