//! Takes the steps of the pipeline's transactions, each on a thread where it may block.

use std::sync::Arc;

use tokio::sync::{Notify, mpsc};
use wasmill_core::action::{TransactionOffsets, TransactionStep};
use wasmill_core::pipeline::Event;

use super::Poller;
use super::changes::Changes;
use super::producers::Producers;
use crate::config::redrive_group;
use crate::kafka::{self, Error, ErrorKind, Membership, Producer, Traffic, Transactions, Waker};
use crate::subscription::Shared;

/// [`TransactionStep::Init`] comes with its producers.
pub type Answer = Result<Option<Producers>, Error>;

pub struct Steps {
    pub answers: mpsc::UnboundedReceiver<Answer>,
    sender: mpsc::UnboundedSender<Answer>,
}

impl Steps {
    pub fn new() -> Self {
        let (sender, answers) = mpsc::unbounded_channel();
        Self { answers, sender }
    }
}

impl Poller {
    pub(super) fn take_transaction_step(&mut self, step: TransactionStep) {
        match step {
            TransactionStep::Init => {
                let (shared, woken) = (self.shared.clone(), self.woken.clone());
                self.in_background(move || init(&shared, &woken).map(Some));
            }
            TransactionStep::Begin => {
                self.producers.changes = Changes::default();
                self.call(Transactions::begin);
            }
            TransactionStep::SendOffsets(offsets) => self.send_offsets(offsets),
            TransactionStep::Commit => {
                let changes = std::mem::take(&mut self.producers.changes);
                self.call(|transactions| {
                    transactions.commit()?;
                    changes.write_to_disk()
                });
            }
            TransactionStep::Abort => self.call(Transactions::abort),
        }
    }

    pub(super) fn take_transaction_answer(&mut self, answer: Answer) {
        let answer = answer.map(|new| new.into_iter().for_each(|new| self.producers = new));
        let transactions = self.producers.transactions.as_ref();
        if transactions.is_some_and(Transactions::has_lost_connection) {
            self.handle(Event::ProducerDisconnected);
        }
        self.handle(Event::Transaction(answer));
    }

    fn send_offsets(&self, TransactionOffsets { consumed, letters }: TransactionOffsets) {
        // Taken later, it could be one under which the partitions are another member's.
        let membership = (!consumed.is_empty()).then(|| self.fetcher.consumer.membership());
        let config = self.shared.config.clone();
        self.call(move |transactions| {
            if let Some(membership) = membership {
                transactions.send_offsets(&consumed, &membership?)?;
            }
            letters.map_or(Ok(()), |letters| {
                let readers = Membership::none_in(&redrive_group(&config.group))?;
                transactions.send_offsets(&[letters], &readers)
            })
        });
    }

    fn call(&self, call: impl FnOnce(&Transactions) -> Result<(), Error> + Send + 'static) {
        let transactions = self.producers.transactions.clone();
        self.in_background(move || {
            call(&transactions.ok_or_else(|| Error::other("a producer is missing"))?)?;
            Ok(None)
        });
    }

    /// An open transaction holds readers up, so this does not wait its turn as a query does.
    fn in_background(&self, work: impl FnOnce() -> Answer + Send + 'static) {
        let sender = self.steps.sender.clone();
        let control = &self.shared.resources.control;
        let work = control.spawn_blocking(work);
        // librdkafka does not always keep to a call's timeout.
        let patience = 2 * kafka::transaction_timeout(&self.shared.config.kafka);
        control.spawn(async move {
            let mut silence = Error::other("the producer has not answered");
            silence.fatal = true;
            let answer = tokio::time::timeout(patience, work).await;
            _ = sender.send(answer.ok().and_then(Result::ok).unwrap_or(Err(silence)));
        });
    }
}

fn init(shared: &Shared, woken: &Arc<Notify>) -> Result<Producers, Error> {
    let config = &shared.config;
    let id = format!(
        "{}{}",
        config.transactional_id_prefix(),
        shared.resources.node_id
    );
    let waker = Waker::for_task(woken);
    let producer = Producer::new(config.client(), Traffic::Transactions(&id), waker.clone())?;
    let transactions = producer.transactions(kafka::transaction_timeout(&config.kafka));
    transactions.init().map_err(|error| {
        let advice = match error.kind {
            ErrorKind::Denied => "",
            _ => {
                "; the brokers must be reachable and support transactions, and be at least as many \
                 as their `transaction.state.log.replication.factor`"
            }
        };
        Error::other(format!(
            "`delivery = \"exactly-once\"` cannot start transactions as {id}: {error}{advice}"
        ))
    })?;
    Ok(Producers::transactional(producer, transactions, waker))
}
