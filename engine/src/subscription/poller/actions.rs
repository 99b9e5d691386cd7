//! Carries out what the pipeline has decided.

use std::ops::ControlFlow;

use wasmill_core::action::{Action, Ending};
use wasmill_core::pipeline::Event;

use super::Poller;
use crate::kafka::Error;
use crate::subscription::payload::Payloads;

impl Poller {
    pub(super) fn carry_out_actions(&mut self) -> ControlFlow<Ending> {
        while let Some(action) = self.pipeline.next_action() {
            match self.carry_out(action) {
                Ok(flow) => flow?,
                Err(error) => self.fail(error),
            }
        }
        ControlFlow::Continue(())
    }

    fn carry_out(&mut self, action: Action<Payloads>) -> Result<ControlFlow<Ending>, Error> {
        match action {
            Action::Subscribe(topics) => self
                .fetcher
                .consumer
                .subscribe(topics.iter().map(|topic| &**topic))?,
            Action::Assign(positions) => self.fetcher.assign(&positions)?,
            Action::Unassign(partitions) => {
                self.state
                    .iter_mut()
                    .for_each(|state| state.release(&partitions));
                self.fetcher.unassign(&partitions)?;
            }
            Action::Seek(positions) => {
                for partition in self.fetcher.seek(&positions)? {
                    self.handle(Event::SeekFailed(partition));
                }
            }
            Action::Pause(partitions) => self.fetcher.pause(partitions)?,
            Action::Unload(partition) => {
                self.fetcher
                    .unload(partition, &mut self.pipeline, self.now)?;
                self.has_news = true;
            }
            Action::Commit(commits) => self.fetcher.consumer.commit(&commits)?,

            Action::Produce(ids) => {
                let batches = ids
                    .into_iter()
                    .filter_map(|id| Some((id, self.pipeline.batch(id)?)));
                for answer in self.producers.send(&Vec::from_iter(batches))? {
                    self.handle(answer);
                }
            }
            Action::Transaction(step) => self.take_transaction_step(step),
            Action::Query(query) => self.queries.ask(query, self.producers.pool()),

            Action::Restore(restore) => {
                if let Some(state) = &mut self.state {
                    state.restore(restore);
                }
                self.has_news = true;
            }

            Action::StartRun(run) => {
                let session = self
                    .state
                    .as_ref()
                    .map(|state| state.session(&run.partition));
                self.runs.start(run, session);
            }
            Action::RecallRun(id) => self.runs.recall(id),
            Action::CancelRun(id) => self.runs.cancel(id),
            Action::Succeeded(version) => version.report_success(),
            Action::JudgeFault { fault, version } => {
                self.handle(Event::FaultJudged(fault, version.judge_fault()));
            }
            Action::RollBack { version, reason } => version.roll_back(&reason),

            // Whoever has asked may have stopped waiting.
            Action::Reply(id, result) => {
                if let Some((reply, result)) = self.replies.remove(&id).zip(result) {
                    self.publish();
                    let _ = reply.send(result);
                }
            }
            Action::Redrive(step) => {
                if let Some(steps) = &self.redrive {
                    let _ = steps.send(step);
                }
            }
            Action::Log(notice) => self.log.write(notice),
            Action::End(ending) => return Ok(ControlFlow::Break(ending)),
        }
        Ok(ControlFlow::Continue(()))
    }
}
