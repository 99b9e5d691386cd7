//! The control connection: clients of its own, on a thread that keeps the view up to date.

mod session;
mod topics;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tracing::warn;

pub use topics::control_topics;

use super::refusal::Refusal;
use super::view::{REMEMBER_MS, View};
use super::wire::{Record, Topic};
use crate::config::Config;
use crate::kafka::{Edge, Error, Offset, Queries, TopicPartition};
use writer::Writer;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Node,
    /// To send a command, which needs no history.
    Command,
    /// To look, which creates no topics.
    Status,
    History,
}

#[derive(Clone, Default)]
pub struct Health {
    /// The view has caught up with the topics, at least once.
    pub loaded: bool,
    pub error: Option<String>,
    /// The brokers answer, but the topics cannot be had.
    pub refused: bool,
    /// A try at connecting has come to nothing. Other errors may pass.
    pub failed: bool,
}

pub struct Clock {
    pub as_of: i64,
    /// Why that is not the present.
    pub error: Option<String>,
}

/// The brokers answer, but some control topics can be neither found nor created.
#[derive(Debug, thiserror::Error)]
#[error(
    "the control topics cannot be had: {cause}. Start a node that may create them, or create them with one partition each: {}",
    .needed.join("; ")
)]
struct TopicsUnavailable {
    cause: Error,
    /// Each topic's name, with the settings that it should have.
    needed: Vec<String>,
}

pub struct Link {
    pub config: Arc<Config>,
    pub(super) purpose: Purpose,
    view: Mutex<View>,
    /// It changes with the view too.
    health: watch::Sender<Health>,
    producer: Mutex<Option<Arc<Writer>>>,
    /// When the view was last known to be up to date, or 0.
    heard_at: AtomicI64,
    pub errors: AtomicU64,
    pub passed_over: AtomicU64,
}

impl Link {
    /// With neither commanding nor workload active it connects to nothing.
    pub fn open(config: Arc<Config>, purpose: Purpose) -> std::io::Result<Arc<Self>> {
        let health = watch::Sender::new(Health {
            loaded: !config.has_control(),
            ..Health::default()
        });
        let link = Arc::new(Self {
            config,
            purpose,
            view: Mutex::default(),
            health,
            producer: Mutex::default(),
            heard_at: AtomicI64::new(0),
            errors: AtomicU64::new(0),
            passed_over: AtomicU64::new(0),
        });
        if link.config.has_control() {
            let weak = Arc::downgrade(&link);
            std::thread::Builder::new()
                .name("link".into())
                .spawn(move || session::keep_connected(&weak))?;
        }
        Ok(link)
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock()
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    /// The time by which the view is judged. It stands still while Kafka cannot be reached, so
    /// that silence is not taken for the death of every node.
    pub fn clock(&self) -> Clock {
        let now = super::now();
        let heard_at = self.heard_at.load(Relaxed);
        let patience = match self.purpose {
            Purpose::Node => self.config.workload.dead_after.0 / 2,
            _ => 2 * session::CHECK_EVERY,
        };
        let is_silent = heard_at > 0 && now - heard_at > patience.as_millis() as i64;
        let silence = || is_silent.then(|| "nothing can be read from the control topics".into());
        let error = self.health().error.or_else(silence);
        Clock {
            as_of: if error.is_some() && heard_at > 0 {
                heard_at
            } else {
                now
            },
            error,
        }
    }

    pub fn changes(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    pub fn topic_name(&self, topic: Topic) -> String {
        topics::name(&self.config, topic)
    }

    /// Waits a few seconds at most for a write to show in the view. Another's may have replaced it.
    pub(super) async fn read_back(&self, is_there: impl Fn(&View) -> bool) -> bool {
        let mut changes = self.changes();
        let wait = async { while !is_there(&self.view()) && changes.changed().await.is_ok() {} };
        tokio::time::timeout(Duration::from_secs(5), wait)
            .await
            .is_ok()
    }

    pub(super) fn write(
        &self,
        record: &Record,
    ) -> impl Future<Output = Result<(), Refusal>> + use<> {
        self.send(record.topic(), &record.key(), Some(&record.encode()))
    }

    /// The record is queued at once, and in order. The future has Kafka's answer.
    pub(super) fn send(
        &self,
        topic: Topic,
        key: &str,
        value: Option<&[u8]>,
    ) -> impl Future<Output = Result<(), Refusal>> + use<> {
        let name = self.topic_name(topic);
        let producer = self.producer.lock().clone();
        let unconnected = || {
            Error::other(
                self.health()
                    .error
                    .unwrap_or_else(|| "it is not connected yet".into()),
            )
        };
        let queued = producer
            .ok_or_else(unconnected)
            .map(|producer| producer.send(&name, key, value));
        async move {
            let result = match queued {
                Ok(report) => report
                    .await
                    .unwrap_or_else(|_| Err(Error::other("the connection was closed"))),
                Err(error) => Err(error),
            };
            result.map_err(|error| Refusal::Unavailable(format!("cannot write to {name}: {error}")))
        }
    }

    pub(super) fn report_error(&self, error: String, refused: bool) {
        self.errors.fetch_add(1, Relaxed);
        self.health.send_if_modified(|health| {
            // An outage comes as many errors, of which the first says enough.
            let is_news =
                health.error.is_none() || (refused && health.error.as_ref() != Some(&error));
            if is_news {
                warn!(
                    error,
                    "the control connection has trouble; consumption carries on"
                );
                health.error = Some(error);
                health.refused = refused;
            }
            is_news
        });
    }

    fn topics(&self) -> Vec<Topic> {
        topics::read_by_link(self.config.commanding.active && self.purpose != Purpose::Status)
            .collect()
    }

    /// `Ok(Err(_))` if the brokers answer, but will not give the topics.
    fn ensure_topics(&self, queries: &Queries) -> Result<Result<(), TopicsUnavailable>, Error> {
        queries.ping()?;
        let mut needed = Vec::new();
        let mut cause = None;
        for topic in self.topics() {
            if let Err(error) = self.ensure_topic(topic, queries) {
                needed.push(self.describe_topic(topic));
                cause = Some(error);
            }
        }
        Ok(match cause {
            Some(cause) => Err(TopicsUnavailable { cause, needed }),
            None => Ok(()),
        })
    }

    /// It blocks.
    pub(super) fn ensure_topic(&self, topic: Topic, queries: &Queries) -> Result<(), Error> {
        let name = self.topic_name(topic);
        queries
            .partitions(&name)
            .map(drop)
            .or_else(|error| match self.purpose {
                Purpose::Node | Purpose::Command => {
                    queries.create_topic(&topics::new_topic(&self.config, topic))
                }
                Purpose::Status | Purpose::History => Err(error),
            })
    }

    /// Its name, with the settings that it should have.
    pub(super) fn describe_topic(&self, topic: Topic) -> String {
        let topic = topics::new_topic(&self.config, topic);
        format!("{} ({})", topic.name, topic.settings())
    }

    /// Where to start reading a topic whose records lie in `first..end`.
    fn start(
        &self,
        topic: Topic,
        id: &TopicPartition,
        first: Offset,
        end: Offset,
        queries: &Queries,
    ) -> Result<Offset, Error> {
        let start = match (topic, self.purpose) {
            (Topic::State | Topic::Code, _) => first,
            (Topic::Commands, Purpose::Command) => end,
            (Topic::Commands, _) => Offset(end.0 - 100_000),
            (Topic::Reports, _) => {
                let since = |millis| {
                    queries.offsets(std::slice::from_ref(id), Edge::Time(super::now() - millis))
                };
                let recent = since(30_000)?;
                let remembered = since(REMEMBER_MS)?;
                // Read at least the last 30 seconds, to see every live node. To see nodes that
                // have gone, read further back, but no more than 2,000 records.
                remembered
                    .get(id)
                    .map_or(end, |&offset| offset.max(Offset(end.0 - 2000)))
                    .min(recent.get(id).map_or(end, |&offset| offset))
            }
        };
        Ok(start.max(first))
    }
}
