//! The link's thread: it connects, reads the control topics into the view, and connects again after a failure.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::{Health, Link, Purpose, Writer};
use crate::cluster::view::View;
use crate::cluster::wire::Topic;
use crate::config::Control;
use crate::kafka::{
    self, Consumer, ConsumerEvent, Edge, Error, ErrorKind, Fetched, Offset, PartitionQueue,
    TopicPartition,
};

const RETRY_AFTER: Duration = Duration::from_secs(2);
/// A node reads its own reports back, so this much silence means that the connection is of no use.
const SILENCE: Duration = Duration::from_secs(20);
/// librdkafka only logs that an assigned topic was deleted, so the link asks.
pub(super) const CHECK_EVERY: Duration = Duration::from_secs(5);

pub(super) fn keep_connected(link: &Weak<Link>) {
    loop {
        let result = stay_connected(link);
        let Some(link) = link.upgrade() else { return };
        *link.producer.lock() = None;
        result.unwrap_or_else(|error| link.report_error(error.to_string(), false));
        link.health.send_modify(|health| health.failed = true);
        drop(link);
        let resume = Instant::now() + RETRY_AFTER;
        while Instant::now() < resume {
            std::thread::park_timeout(RETRY_AFTER / 10);
        }
    }
}

/// With new clients for each change of credentials. The old producer serves until the new view has caught up.
fn stay_connected(link: &Weak<Link>) -> Result<(), Error> {
    let mut old_producer = None;
    while let Some(session) = Session::open(link, old_producer)? {
        old_producer = session.run(link)?;
    }
    Ok(())
}

struct TopicReader {
    topic: Topic,
    queue: PartitionQueue,
    position: Offset,
    /// The end when the session began.
    goal: Offset,
}

/// One pair of clients. It reads the topics into a new view, which replaces the old one once it has caught up.
struct Session {
    tails: Vec<TopicReader>,
    consumer: Consumer,
    producer: Arc<Writer>,
    /// That of the session before, while it has records to answer for.
    old_producer: Option<Arc<Writer>>,
    control: Arc<Control>,
    /// Until then: that view, and the last report of each run, since only that is worth parsing.
    loading: Option<(View, HashMap<Vec<u8>, kafka::Record>)>,
}

impl Session {
    fn open(link: &Weak<Link>, old_producer: Option<Arc<Writer>>) -> Result<Option<Self>, Error> {
        let Some(link) = link.upgrade() else {
            return Ok(None);
        };
        let control = link.config.control.current();
        let consumer = Consumer::new(control.client())?;
        let producer = Writer::new(&control)?;
        let queries = consumer.queries();
        let explained = |error| consumer.reported_error().unwrap_or(error);
        if let Err(why) = link.ensure_topics(&queries).map_err(explained)? {
            link.report_error(why.to_string(), true);
            return Ok(None);
        }
        let ids = Vec::from_iter(
            link.topics()
                .iter()
                .map(|&topic| TopicPartition::new(link.topic_name(topic), 0)),
        );
        // A topic that was just made may have no leader yet.
        let edge = |edge| {
            let again = |error| {
                (0..20)
                    .find_map(|_| {
                        std::thread::sleep(Duration::from_millis(50));
                        queries
                            .ping()
                            .map(|()| queries.offsets(&ids, edge).ok().map(Ok))
                            .unwrap_or_else(|error| Some(Err(error)))
                    })
                    .unwrap_or(Err(error))
            };
            queries.offsets(&ids, edge).or_else(again)
        };
        let firsts = edge(Edge::Earliest)?;
        let ends = edge(Edge::Latest)?;
        let mut tails = Vec::new();
        let mut starts = Vec::new();
        for (topic, id) in link.topics().into_iter().zip(&ids) {
            let [first, goal] =
                [&firsts, &ends].map(|offsets| offsets.get(id).copied().unwrap_or_default());
            let position = link.start(topic, id, first, goal, &queries)?;
            tails.push(TopicReader {
                topic,
                queue: consumer.split(id)?,
                position,
                goal,
            });
            starts.push((id.clone(), kafka::Position::at(position)));
        }
        consumer.assign(&starts)?;
        Ok(Some(Self {
            tails,
            consumer,
            producer: producer.into(),
            old_producer,
            control,
            loading: Some(Default::default()),
        }))
    }

    /// Returns its producer if it has ended to make way for new clients.
    fn run(mut self, weak: &Weak<Link>) -> Result<Option<Arc<Writer>>, Error> {
        let mut heard_at = Instant::now();
        let mut checked_at = Instant::now();
        while let Some(link) = weak.upgrade() {
            if let Some(old) = &self.old_producer {
                old.poll();
            }
            self.old_producer
                .take_if(|old| self.loading.is_none() && old.is_idle());
            if self.old_producer.is_none() && link.config.control.has_replaced(&self.control) {
                return Ok(Some(self.producer));
            }
            let mut has_answered = false;
            if checked_at.elapsed() >= CHECK_EVERY {
                let queries = self.consumer.queries();
                let found = link
                    .topics()
                    .into_iter()
                    .try_for_each(|topic| queries.partitions(&link.topic_name(topic)).map(drop));
                match found {
                    Err(error) if error.kind == ErrorKind::UnknownTopic => return Err(error),
                    Err(_) => {}
                    // A node has its own reports to go by. For a command, there may be none.
                    Ok(()) => has_answered = link.purpose != Purpose::Node,
                }
                checked_at = Instant::now();
            }
            let failure = |event| {
                if let ConsumerEvent::Failed(error) = event {
                    Some(error)
                } else {
                    None
                }
            };
            let mut errors = self.producer.poll();
            errors.extend(std::iter::from_fn(|| self.consumer.poll()).filter_map(failure));
            for error in errors {
                if error.fatal || error.kind == ErrorKind::UnknownTopic {
                    return Err(error);
                }
                link.report_error(error.to_string(), false);
            }
            let busy = self.read(&link)?;
            let caught_up = self.tails.iter().all(|tail| tail.position >= tail.goal);
            let loaded = self
                .loading
                .take_if(|_| caught_up)
                .map(|(mut view, reports)| {
                    let mut reports = Vec::from_iter(reports.into_values());
                    reports.sort_by_key(|record| record.offset);
                    reports
                        .iter()
                        .for_each(|record| apply(&link, &mut view, Topic::Reports, record));
                    let mut present = link.view();
                    // If the state topic was lost, the last plan holds until the leader has written it again.
                    if view.plan.is_none() && present.plan.is_some() {
                        view.plan = present.plan.take();
                        view.plan_is_overwritten = true;
                    }
                    *present = view;
                    *link.producer.lock() = Some(self.producer.clone());
                });
            if busy || has_answered || loaded.is_some() {
                heard_at = Instant::now();
                link.health.send_if_modified(|health| {
                    if self.loading.is_some() {
                        return false;
                    }
                    link.heard_at.store(crate::cluster::now(), Relaxed);
                    if health.error.is_some() {
                        info!("the control connection works again");
                    }
                    *health = Health {
                        loaded: true,
                        ..Health::default()
                    };
                    true
                });
            } else if link.purpose == Purpose::Node && heard_at.elapsed() > SILENCE {
                return Err(Error::other("nothing can be read from the control topics"));
            } else {
                drop(link);
                std::thread::park_timeout(Duration::from_millis(250));
            }
        }
        Ok(None)
    }

    /// Returns whether there were any records.
    fn read(&mut self, link: &Link) -> Result<bool, Error> {
        let mut fetched = VecDeque::new();
        let mut any = false;
        for tail in &mut self.tails {
            while !fetched.is_empty() || tail.queue.is_ready() {
                match fetched.pop_front() {
                    None => fetched.extend(tail.queue.fetch()),
                    Some(Fetched::Failed(error)) => return Err(error),
                    Some(Fetched::End(offset) | Fetched::Record(kafka::Record { offset, .. }))
                        if offset < tail.position =>
                    {
                        return Err(Error::other("a control topic was truncated or recreated"));
                    }
                    Some(Fetched::End(end)) => tail.position = end,
                    Some(Fetched::Record(record)) => {
                        tail.position = record.offset.next();
                        any = true;
                        match &mut self.loading {
                            Some((_, reports)) if tail.topic == Topic::Reports => {
                                _ = reports.insert(record.key().unwrap_or_default().into(), record)
                            }
                            Some((view, _)) => apply(link, view, tail.topic, &record),
                            None => apply(link, &mut link.view(), tail.topic, &record),
                        }
                    }
                }
            }
        }
        Ok(any)
    }
}

fn apply(link: &Link, view: &mut View, topic: Topic, record: &kafka::Record) {
    if let Err(reason) = view.apply(
        topic,
        record.offset.0,
        record.timestamp.unwrap_or(0),
        record.key().unwrap_or_default(),
        record.value(),
    ) {
        link.passed_over.fetch_add(1, Relaxed);
        warn!(
            topic = link.topic_name(topic),
            offset = record.offset.0,
            reason = reason.to_string(),
            "a control record was passed over"
        );
    }
}
