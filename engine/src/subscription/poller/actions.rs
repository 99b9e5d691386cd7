//! Carries out what the pipeline has decided.

use std::ops::ControlFlow;

use wasmill_core::action::{Action, Ending};
use wasmill_core::pipeline::Event;

use super::Poller;
use crate::kafka::Error;
use crate::subscription::payload::Payloads;

/// Queueing this many records takes a fraction of a run's time. Batches are queued whole.
const RECORDS_PER_TURN: usize = 500;

impl Poller {
    /// Gives the producers the next few batches. Workers would run dry if they got all at once.
    pub(super) fn produce(&mut self) {
        let mut batches = Vec::new();
        let mut records = 0;
        while records < RECORDS_PER_TURN
            && let Some(id) = self.unsent.pop_front()
        {
            if let Some(batch) = self.pipeline.batch(id) {
                records += batch.records().len();
                batches.push((id, batch));
            }
        }
        match self.producers.send(&batches) {
            Ok(answers) => answers.into_iter().for_each(|answer| self.handle(answer)),
            Err(error) => self.fail(error),
        }
    }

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

            Action::Produce(ids) => self.unsent.extend(ids),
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
