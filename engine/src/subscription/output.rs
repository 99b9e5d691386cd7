//! The way out to Kafka: which producer a topic uses, and what becomes of delivery reports.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use wasmill_core::lane::Pace;
use wasmill_core::offsets::Delivery;

use super::Shared;
use super::lane::Lane;
use super::topic_ids::TopicIds;
use crate::config::Subscription;
use crate::kafka::{Batching, Error, ErrorKind, Outgoing, Producer, Topic, Waker};

/// A record that Kafka has not answered for in this time shows its partition as stuck.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Fits under Kafka's default `max.message.bytes`.
const DEFAULT_BATCH: usize = 1_000_000;
/// More than the framing of a batch of one record, and of each header.
const RECORD_OVERHEAD: usize = 100;
const HEADER_OVERHEAD: usize = 10;

pub enum Ticket {
    /// The lane has moved on, and its commit waits for this report.
    Pipelined {
        lane: Arc<Lane>,
        offset: i64,
        bytes: usize,
    },
    Awaited(oneshot::Sender<Result<(), Error>>),
}

pub fn failed_delivery(error: &Error) -> Delivery {
    match error.kind {
        ErrorKind::TooLarge | ErrorKind::BadRecord => Delivery::Refused,
        _ => Delivery::Undelivered,
    }
}

/// A topic that was found to exist.
pub struct Route {
    pub name: String,
    pub topic: Topic<Ticket>,
    pub pace: Pace,
    partitions: usize,
    /// The topic's `max.message.bytes`, if the broker told.
    topic_limit: Option<usize>,
    /// The user's `message.max.bytes`.
    producer_limit: Option<usize>,
    compressed: bool,
}

impl Route {
    /// Whether a record is sure enough of being accepted to go out without waiting.
    pub fn is_safe(&self, size: usize, headers: usize) -> bool {
        let limit = self
            .topic_limit
            .unwrap_or(DEFAULT_BATCH)
            .min(self.producer_limit.unwrap_or(usize::MAX));
        size + RECORD_OVERHEAD + headers * HEADER_OVERHEAD <= limit
    }

    /// Why Kafka is sure to refuse a record, going by what was known when the route was made.
    pub fn objection(&self, size: usize, partition: Option<i32>) -> Option<String> {
        match partition {
            Some(partition)
                if !usize::try_from(partition)
                    .is_ok_and(|partition| partition < self.partitions) =>
            {
                Some(format!(
                    "the topic {} has no partition {partition}",
                    self.name
                ))
            }
            _ => self
                .is_too_large(size)
                .then(|| self.explain_too_large(size)),
        }
    }

    /// The broker's limit is on compressed bytes, so with compression only the broker can tell.
    fn is_too_large(&self, size: usize) -> bool {
        let over = |limit: Option<usize>| limit.is_some_and(|limit| size > limit);
        over(self.producer_limit) || (!self.compressed && over(self.topic_limit))
    }

    pub fn explain_too_large(&self, size: usize) -> String {
        let limit = match (self.producer_limit, self.topic_limit) {
            (Some(limit), topic)
                if topic.is_none_or(|topic| limit < topic) && size + RECORD_OVERHEAD > limit =>
            {
                format!("the Kafka property `message.max.bytes` ({limit})")
            }
            (_, Some(limit)) => format!("the topic's `max.message.bytes` ({limit})"),
            (_, None) => "the topic's `max.message.bytes`".into(),
        };
        format!("a record of {size} bytes for {} is over {limit}", self.name)
    }
}

pub struct Outlet {
    config: Arc<Subscription>,
    control: Handle,
    waker: Arc<Waker>,
    routes: Mutex<HashMap<(String, Pace), Arc<Route>>>,
    /// The batch size for topics whose limit is unknown. It shrinks each time that it proves too large.
    guessed_batch: AtomicUsize,
    /// Made when first needed. Most subscriptions have one, and a second once they have been behind.
    producers: Mutex<HashMap<Batching, Arc<Producer<Ticket>>>>,
    /// Held while one is made, or each call in flight would make its own. Loading certificates
    /// is slow, so this is not the lock that the poller takes.
    making: Mutex<()>,
    pub topic_ids: Arc<TopicIds>,
}

impl Outlet {
    /// Call it on the poller's thread.
    pub fn new(shared: &Shared) -> Arc<Self> {
        let (config, control) = (shared.config.clone(), shared.resources.control.clone());
        Arc::new(Self {
            config,
            control,
            waker: Waker::new(),
            routes: Mutex::default(),
            guessed_batch: DEFAULT_BATCH.into(),
            producers: Mutex::default(),
            making: Mutex::default(),
            topic_ids: Arc::default(),
        })
    }

    /// For the poller: passes delivery reports to whoever waits for them. Returns the clients' errors.
    pub fn take_reports(&self) -> Vec<Error> {
        if !self.waker.take() {
            return Vec::new();
        }
        let producers: Vec<_> = self.producers.lock().clone().into_iter().collect();
        let (mut errors, mut reports) = (Vec::new(), Vec::new());
        for (batching, producer) in producers {
            let mut refusal = None;
            errors.extend(producer.poll(|ticket, result| match (ticket, result) {
                (Ticket::Awaited(waiter), result) => drop(waiter.send(result)),
                (
                    Ticket::Pipelined {
                        lane,
                        offset,
                        bytes,
                    },
                    result,
                ) => {
                    let delivery = result
                        .as_ref()
                        .map_or_else(failed_delivery, |()| Delivery::Acknowledged);
                    reports.push((lane, offset, bytes, delivery));
                    if let Err(error) = result {
                        refusal = Some(error);
                    }
                }
            }));
            if let (Batching::UpTo(batch) | Batching::Bulk(batch), Some(ErrorKind::TooLarge)) =
                (batching, refusal.as_ref().map(|error| error.kind))
            {
                self.guessed_batch.fetch_min((batch / 4).max(1), Relaxed);
                self.routes.lock().clear();
            }
            errors.extend(
                refusal.map(|error| Error::other(format!("an output was refused: {error}"))),
            );
        }
        for run in reports.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0)) {
            let lane = &run[0].0;
            let mut state = lane.lock();
            run.iter().for_each(|&(_, offset, bytes, delivery)| {
                state.machine.report(offset, bytes, delivery)
            });
            drop(state);
            lane.runner.notify_one();
            lane.reported.notify_waiters();
            if run.iter().any(|report| report.3 != Delivery::Acknowledged) {
                lane.cleared.notify_waiters();
            }
        }
        errors
    }

    pub fn known_route(&self, name: &str, pace: Pace) -> Option<Arc<Route>> {
        self.routes.lock().get(&(name.into(), pace)).cloned()
    }

    pub async fn find_route(
        self: Arc<Self>,
        name: String,
        pace: Pace,
    ) -> Result<Arc<Route>, Error> {
        self.off_the_workers(move |outlet| {
            let route = Arc::new(outlet.look_up(&name, pace)?);
            Ok(outlet
                .routes
                .lock()
                .entry((name, pace))
                .or_insert(route)
                .clone())
        })
        .await
    }

    /// The topic may be gone, or have a new limit or more partitions.
    pub fn forget(&self, route: &Route) {
        self.routes
            .lock()
            .retain(|(name, _), _| *name != route.name);
    }

    /// Sends one record in a batch of its own, and waits for Kafka's answer.
    pub async fn send_alone<'a, H>(
        self: &Arc<Self>,
        route: &Route,
        record: Outgoing<'a, H>,
    ) -> Result<(), Error>
    where
        H: Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    {
        let known = self.producers.lock().get(&Batching::Single).cloned();
        let producer = match known {
            Some(producer) => producer,
            None => {
                self.off_the_workers(|outlet| outlet.producer(Batching::Single))
                    .await?
            }
        };
        let (waiter, report) = oneshot::channel();
        let result = match producer
            .topic(&route.name)
            .and_then(|topic| topic.send(record, Ticket::Awaited(waiter)))
        {
            Ok(()) => report
                .await
                .unwrap_or_else(|_| Err(Error::other("the producer was closed"))),
            Err(error) => Err(error),
        };
        result.inspect_err(|_| self.forget(route))
    }

    async fn off_the_workers<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let outlet = self.clone();
        self.control
            .spawn_blocking(move || work(&outlet))
            .await
            .map_err(|error| Error::other(error.to_string()))?
    }

    fn look_up(&self, name: &str, pace: Pace) -> Result<Route, Error> {
        let properties = &self.config.kafka;
        // Asking also connects a new producer, so that outputs do not pile up in it meanwhile.
        let queries = self.producer(Batching::at(pace, DEFAULT_BATCH))?.queries();
        let (partitions, topic_limit) = queries.limits(name)?;
        self.topic_ids.watch(&queries, name);
        // The limit applies to a whole batch, so a topic with a low one needs smaller batches.
        let batch = match topic_limit {
            Some(limit) if limit >= DEFAULT_BATCH + RECORD_OVERHEAD => DEFAULT_BATCH,
            Some(limit) => 1 << limit.saturating_sub(RECORD_OVERHEAD).max(1).ilog2(),
            None => self.guessed_batch.load(Relaxed),
        };
        Ok(Route {
            name: name.to_owned(),
            topic: self.producer(Batching::at(pace, batch))?.topic(name)?,
            pace,
            partitions,
            topic_limit,
            producer_limit: properties
                .get("message.max.bytes")
                .and_then(|limit| limit.parse().ok()),
            compressed: properties.compresses(),
        })
    }

    fn producer(&self, batching: Batching) -> Result<Arc<Producer<Ticket>>, Error> {
        let _turn = self.making.lock();
        if let Some(producer) = self.producers.lock().get(&batching) {
            return Ok(producer.clone());
        }
        let producer = Arc::new(Producer::new(
            self.config.client(),
            batching,
            self.waker.clone(),
        )?);
        self.producers.lock().insert(batching, producer.clone());
        // It may have rung before the poller could find it.
        self.waker.wake();
        Ok(producer)
    }
}
