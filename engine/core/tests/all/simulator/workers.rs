//! The workers, and a handler that does what each message's script says.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use wasmill_core::counters::CallOutcome;
use wasmill_core::lane::{CallResult, Outcome, RUN_TIME, Run, RunId, RunReport};
use wasmill_core::pipeline::Event;
use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::probation::Backup;
use wasmill_core::policy::retry::HandlerFailure;

use super::payload::{Build, Failure, Message, Models, Output, Undecided, Version};
use super::{NodeId, OUTPUT, Timer, World};

const PROBATION: u32 = 3;

pub struct RunTask {
    run: Run<Models>,
    waiting: VecDeque<Message>,
    /// The message whose call is under way.
    pub in_call: Option<Message>,
    version: Option<Version>,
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
            in_call: None,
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
        if let Some((message, version)) = task.in_call.take().zip(task.version.as_ref()) {
            let result = self.result(&message, version.build);
            task.elapsed += message.script.time;
            task.is_ending |= !task
                .run
                .continues_after(version, &result.outcome, task.elapsed);
            task.results.push(result);
        }
        let Some(message) = task.waiting.pop_front().filter(|_| !task.is_ending) else {
            let report = RunReport {
                id: run,
                version: task.version,
                results: task.results,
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
        self.ledger.call_began(&message);
        task.in_call = Some(message);
        let is_slow = message.script.time > RUN_TIME;
        let has_company = !task.waiting.is_empty() || !task.results.is_empty();
        let report = (is_slow && has_company).then(|| RunReport {
            id: run,
            version: task.version.clone(),
            results: std::mem::take(&mut task.results),
            call_under_way: true,
        });
        task.is_ending |= is_slow;
        self.nodes.get_mut(&id).unwrap().runs.insert(run, task);
        self.after(message.script.time, Timer::Work(id, run));
        if let Some(report) = report {
            self.deliver(id, Event::RunReported(report));
        }
    }

    fn version(&self, id: NodeId, second_opinion: bool) -> Version {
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

    fn result(&mut self, message: &Message, build: Build) -> CallResult<Output> {
        let script = message.script;
        let fails = !self.is_handler_fixed && self.ledger.failures(message) < script.failures;
        let failure = fails.then_some(script.failure);
        let output = |index| Output {
            topic: OUTPUT.into(),
            message: message.id,
            index: Some(index),
            key: script.key.map(|key| key + index as u32),
            size: script.output_size,
            flaw: script.flaw.filter(|_| {
                index + script.flawed_outputs >= script.outputs && !self.is_handler_fixed
            }),
        };
        let outcome = match failure {
            _ if build.is_broken => {
                Outcome::Faulted(CallOutcome::Trap, "the build is broken".into())
            }
            None => Outcome::Done((0..script.outputs).map(output).collect()),
            Some(Failure::Retry) => {
                Outcome::Failed(HandlerFailure::Retry { after: None }, "later".into())
            }
            Some(Failure::Reject | Failure::Unreadable) => {
                Outcome::Failed(HandlerFailure::Reject, "never".into())
            }
            Some(Failure::Unavailable) => {
                Outcome::Failed(HandlerFailure::Unavailable { after: None }, "down".into())
            }
            Some(Failure::Trap) => Outcome::Faulted(CallOutcome::Trap, "trapped".into()),
        };
        self.ledger
            .call_ended(message, (!build.is_broken).then_some(failure));
        let cost = Cost {
            fuel: script.time.as_nanos() as u64,
            running: script.time,
            waiting: Duration::ZERO,
        };
        CallResult {
            outcome,
            cost: (failure != Some(Failure::Unreadable)).then_some(cost),
            age: None,
        }
    }
}
