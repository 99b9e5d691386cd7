//! A handler that takes batches. A call takes as long as its slowest message, and `Setup::time_per_item` for each.
//!
//! The first message that fails decides how: for all if it traps or its id is even, and else each for itself.

use wasmill_core::pipeline::Event;
use wasmill_core::policy::cost::Cost;
use wasmill_core::run::{BatchCall, RunReport};

use super::payload::{Failure, Message};
use super::workers::RunTask;
use super::{NodeId, Timer, World};

impl World {
    pub(super) fn work_on_batch(&mut self, id: NodeId, mut task: RunTask) {
        let run = task.run.id;
        if !task.in_call.is_empty() {
            let report = self.end_batch(task);
            return self.deliver(id, Event::RunReported(report));
        }
        if task.is_ending {
            return self.deliver(id, Event::RunReported(RunReport::uncalled(run)));
        }
        task.version = Some(self.version(id, task.run.second_opinion));
        task.in_call = task.waiting.drain(..).collect();
        let ids = Vec::from_iter(task.in_call.iter().map(|message| message.id));
        self.note(format_args!("node {id} calls {ids:?}"));
        self.ledger.call_began(&task.in_call, self.now);
        self.after(self.time_of_batch(&task.in_call), Timer::Work(id, run));
        self.nodes.get_mut(&id).unwrap().runs.insert(run, task);
    }

    fn time_of_batch(&self, messages: &[Message]) -> std::time::Duration {
        let slowest = messages.iter().map(|message| self.time_of(message)).max();
        slowest.unwrap() + self.setup.time_per_item * messages.len() as u32
    }

    fn end_batch(&mut self, task: RunTask) -> RunReport<super::payload::Models> {
        let messages = &task.in_call;
        let build = task.version.as_ref().unwrap().build;
        let failures = Vec::from_iter(messages.iter().map(|message| self.failure_of(message)));
        let first = failures.iter().position(Option::is_some);
        let for_all = first
            .filter(|&index| {
                failures[index] == Some(Failure::Trap) || messages[index].id.is_multiple_of(2)
            })
            .and_then(|index| failures[index]);
        let is_split = messages.len() > 1
            && matches!(
                for_all,
                Some(Failure::Trap | Failure::Reject | Failure::Unreadable)
            );
        let cost = Cost {
            waiting: self.time_of_batch(messages),
            ..Cost::default()
        };
        let mut results = Vec::new();
        for (index, (message, &own)) in messages.iter().zip(&failures).enumerate() {
            let mut result = self.result(message, for_all.or(own), build);
            result.cost = Some(cost.share(messages.len()));
            results.push(result);
            let says_nothing = build.is_broken || is_split || (for_all.is_some() && own.is_none());
            self.ledger
                .call_ended(message, (!says_nothing).then_some(own));
            let earlier = messages.iter().zip(&failures).take(index);
            let failed = earlier.filter_map(|(earlier, failure)| failure.map(|_| earlier));
            self.ledger.allow_repeat_after(message, failed);
        }
        RunReport {
            id: task.run.id,
            version: task.version,
            results,
            batch: Some(BatchCall {
                cost,
                failed_as_whole: for_all.is_some() || build.is_broken,
            }),
            call_under_way: false,
        }
    }
}
