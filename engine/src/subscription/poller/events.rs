//! Tells the pipeline what has happened, in the clients, on the workers and in the node.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use wasmill_core::command::{CommandId, Instruction};
use wasmill_core::pipeline::{Answer, Event, RedriveEvent};
use wasmill_core::run::{Outcome, RunReport};

use super::{Poller, Request};
use crate::kafka::{ConsumerEvent, Error};
use crate::state::Write;
use crate::subscription::payload::{Output, Payloads};

impl Poller {
    pub(super) fn handle(&mut self, event: Event<Payloads>) {
        self.has_news = true;
        self.pipeline.handle(event, self.now);
    }

    /// A failure that only new clients can fix.
    pub(super) fn fail(&mut self, mut error: Error) {
        error.fatal = true;
        self.handle(Event::KafkaError(error));
    }

    pub(super) fn take_events(&mut self) {
        while let Some(event) = self.fetcher.consumer.poll() {
            self.handle(match event {
                ConsumerEvent::Assigned(partitions) => Event::Assigned(partitions),
                ConsumerEvent::Revoked(partitions) => Event::Revoked(partitions),
                ConsumerEvent::Committed(stored, failure) => Event::Committed(stored, failure),
                ConsumerEvent::Failed(error) => Event::KafkaError(error),
            });
        }
        self.handle(Event::MembershipLost(self.fetcher.consumer.is_lost()));
        for event in self.producers.take_reports() {
            self.handle(event);
        }
        while let Ok(answer) = self.queries.answers.try_recv() {
            self.take_answer(answer);
        }
        while let Ok(answer) = self.steps.answers.try_recv() {
            self.take_transaction_answer(answer);
        }
        while let Ok(report) = self.runs.reports.try_recv() {
            self.take_report(report);
        }
        self.take_state_events();
        if self.runs.has_crashed() {
            self.fail(Error::other("a worker crashed"));
        }
        let has_new_version = self
            .versions
            .iter()
            .any(|each| each.has_changed().unwrap_or(false));
        // Either has the lanes work out their messages' destinations again.
        let learnt = self.shared.formats.schemas_learnt();
        let lacked_schema = self
            .shared
            .lacked_schema_at
            .lock()
            .take_if(|known| *known != learnt);
        if has_new_version || lacked_schema.is_some() {
            self.versions
                .iter_mut()
                .for_each(|each| each.mark_unchanged());
            self.handle(Event::HandlerChanged);
        }
    }

    fn take_state_events(&mut self) {
        let Some(state) = &mut self.state else { return };
        match state.turn(&self.pipeline, self.now) {
            Ok(events) => events.into_iter().for_each(|event| self.handle(event)),
            Err(error) => self.fail(error),
        }
    }

    pub(super) fn take_report(&mut self, report: RunReport<Payloads>) {
        self.now = Instant::now();
        // Writes that the lane does not accept are dropped, and so taken back, before any other run starts.
        if self.state.is_some() && self.runs.is_active(report.id) {
            for result in &report.results {
                if let Outcome::Done(records) = &result.outcome {
                    records
                        .iter()
                        .flat_map(Output::write)
                        .for_each(Write::publish);
                }
            }
        }
        if !report.call_under_way {
            self.runs.forget(report.id);
        }
        self.handle(Event::RunReported(report));
    }

    pub(super) fn take_answer(&mut self, answer: Answer) {
        self.now = Instant::now();
        self.handle(Event::Answer(answer));
    }

    pub(super) fn take_request(&mut self, request: Request) {
        self.now = Instant::now();
        match request {
            Request::Tick => self.next_tick = self.now,
            Request::Command {
                partition,
                command,
                expires,
                reply,
            } => {
                self.commands_taken += 1;
                let id = CommandId(self.commands_taken);
                self.replies.insert(id, reply);
                // A pause that was stored just before the command counts for it.
                self.take_node_settings();
                self.handle(Event::Command(
                    partition,
                    Instruction {
                        id,
                        command,
                        expires,
                    },
                ));
            }
            Request::ResetAttempts(partition) => self.handle(Event::ResetAttempts(partition)),
            Request::Trace {
                max_messages,
                reply,
            } => _ = reply.send(self.pipeline.trace(max_messages)),
            Request::BeginRedrive(steps) => {
                self.redrive = Some(steps);
                self.handle(Event::Redrive(RedriveEvent::Began));
            }
            // Otherwise it began with earlier clients, and has ended with them.
            Request::Redrive(event) if self.redrive.is_some() => self.handle(Event::Redrive(event)),
            Request::Redrive(_) => {}
        }
    }

    pub(super) fn take_node_settings(&mut self) {
        self.set_backlog(self.pipeline.has_backlog());
        let resources = self.shared.resources.clone();
        self.handle(Event::Budget {
            buffer: resources.buffer_share(),
            prefetch: resources.prefetch_share(),
        });
        self.handle(Event::Holds(resources.holds(&self.shared.config.name)));
        if let Some(&deadline) = self.shared.stop.get() {
            self.handle(Event::Stop(deadline));
        }
    }

    pub(super) fn set_backlog(&mut self, has_backlog: bool) {
        let backlogged = &self.shared.resources.backlogged;
        match (
            std::mem::replace(&mut self.has_backlog, has_backlog),
            has_backlog,
        ) {
            (false, true) => _ = backlogged.fetch_add(1, Relaxed),
            (true, false) => _ = backlogged.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}
