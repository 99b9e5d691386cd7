//! Puts the pipeline's questions to the brokers, in the background.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use wasmill_core::TopicIds;
use wasmill_core::action::{Query, TopicLookup, TopicNames};
use wasmill_core::checkpoint::metadata::Metadata;
use wasmill_core::group::{CommittedOffsets, Goal, Start, Survey};
use wasmill_core::pipeline::Answer;
use wasmill_core::topic_limits::TopicInfo;

use super::membership;
use super::producer_pool::{ProducerId, ProducerPool};
use crate::config::StartFrom;
use crate::kafka::{
    self, CommitMetadata, Edge, Error, ErrorKind, Offsets, Queries, TopicPartition,
};
use crate::subscription::Shared;
use crate::subscription::cluster::Cluster;
use crate::subscription::resources::Priority;

/// Dropping this forgets the questions that are open.
pub struct BackgroundQueries {
    pub answers: mpsc::UnboundedReceiver<Answer>,
    sender: mpsc::UnboundedSender<Answer>,
    brokers: Brokers,
    tasks: JoinSet<()>,
}

impl BackgroundQueries {
    pub fn new(shared: &Arc<Shared>, queries: Queries) -> Self {
        let (sender, answers) = mpsc::unbounded_channel();
        Self {
            answers,
            sender,
            brokers: Brokers {
                shared: shared.clone(),
                queries,
            },
            tasks: JoinSet::new(),
        }
    }

    pub fn ask(&mut self, query: Query, producers: &Arc<ProducerPool>) {
        while self.tasks.try_join_next().is_some() {}
        let answer = self.brokers.clone().answer(query, producers.clone());
        let sender = self.sender.clone();
        self.tasks
            .spawn(async move { _ = sender.send(answer.await) });
    }
}

#[derive(Clone)]
struct Brokers {
    shared: Arc<Shared>,
    queries: Queries,
}

impl Brokers {
    async fn answer(self, query: Query, producers: Arc<ProducerPool>) -> Answer {
        use Priority::{Periodic, Urgent};
        let resources = self.shared.resources.clone();
        match query {
            Query::Start => Answer::Start(resources.blocking(Urgent, move || self.start()).await),
            Query::Committed(partitions) => Answer::Committed(
                resources
                    .blocking(Urgent, move || self.committed(&partitions))
                    .await,
            ),
            Query::Topics => {
                Answer::Topics(resources.blocking(Periodic, move || self.topics()).await)
            }
            Query::Survey {
                own,
                others,
                count_partitions,
                awaits_assignment,
            } => Answer::Survey(
                resources
                    .blocking(Periodic, move || {
                        self.survey(&own, &others, count_partitions, awaits_assignment)
                    })
                    .await,
            ),
            Query::TopicIds(names) => Answer::TopicIds(
                resources
                    .blocking(Periodic, move || self.queries.topic_ids(&names))
                    .await,
            ),
            Query::OutputTopic(lookup) => {
                let name = lookup.name.clone();
                let priority = if lookup.thorough { Urgent } else { Periodic };
                let info = resources
                    .blocking(priority, move || self.output_topic(&lookup, &producers))
                    .await;
                Answer::OutputTopic(name, info)
            }
        }
    }

    fn start(&self) -> Result<Start, Error> {
        let (partitions, missing) = self.queries.partitions_of(&self.shared.config.topics)?;
        let mut committed = self.decode(&partitions, self.of_any_owner(&partitions)?)?;
        if committed.metadata.is_empty() && !partitions.is_empty() {
            self.commit_starting_offsets(&partitions)?;
            committed = self.decode(&partitions, self.of_any_owner(&partitions)?)?;
        }
        let goal = self
            .shared
            .resources
            .until_end
            .then(|| self.goal(&partitions, &committed))
            .transpose()?;
        if !self.shared.watching {
            membership::vacate_outdated_place(&self.shared.config, &self.queries, &partitions)?;
        }
        self.shared.has_started.store(true, Relaxed);
        Ok(Start {
            topics: self.topics_among(&partitions),
            missing,
            partitions: partitions.len(),
            topic_ids: committed.topic_ids,
            goal,
        })
    }

    fn topics(&self) -> Result<TopicNames, Error> {
        Ok(self.topics_among(&self.queries.all_partitions()?))
    }

    /// A topic that is named counts even if it does not exist yet.
    fn topics_among(&self, partitions: &[TopicPartition]) -> TopicNames {
        let wanted = &self.shared.config.topics;
        let mut topics = TopicNames::from_iter(partitions.iter().map(|id| id.topic.clone()));
        topics.retain(|topic| wanted.matches(topic));
        topics.extend(wanted.names().map(Into::into));
        topics
    }

    /// From then on a partition without an offset can only be one that was added later, and so starts at the earliest.
    fn commit_starting_offsets(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        // If the offsets have gone with their topic since the start, "latest" would skip messages.
        let has_started = self.shared.has_started.load(Relaxed);
        let start_from = if has_started {
            StartFrom::Earliest
        } else {
            self.shared.config.start_from
        };
        let edge = if start_from == StartFrom::Earliest {
            Edge::Earliest
        } else {
            Edge::Latest
        };
        let mut start = self.queries.offsets(partitions, edge)?;
        if let StartFrom::Time(time) = start_from {
            start.extend(self.queries.offsets(partitions, Edge::Time(time))?);
        }
        match self.queries.commit(&start, "") {
            // Another node has got there first.
            Err(error) if error.kind == ErrorKind::NotAMember => Ok(()),
            result => result,
        }
    }

    fn goal(
        &self,
        partitions: &[TopicPartition],
        committed: &CommittedOffsets,
    ) -> Result<Goal, Error> {
        let earliest = self.queries.offsets(partitions, Edge::Earliest)?;
        let mut goal = Goal::default();
        for (partition, end) in self.queries.offsets(partitions, Edge::Latest)? {
            let first = earliest.get(&partition).copied().unwrap_or_default();
            let metadata = committed.metadata.get(&partition);
            let topic_id = committed.topic_ids.get(&partition.topic).copied();
            let is_of_this_topic =
                metadata.is_none_or(|metadata| metadata.checkpoint_for(topic_id).is_some());
            goal.add(
                partition,
                first..end,
                metadata.map(|metadata| metadata.checkpoint.offset),
                is_of_this_topic,
            );
        }
        Ok(goal)
    }

    fn committed(&self, partitions: &[TopicPartition]) -> Result<CommittedOffsets, Error> {
        self.decode(
            partitions,
            self.queries.committed_with_metadata(partitions)?,
        )
    }

    /// For partitions that other nodes may be committing all the while.
    fn of_any_owner(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<(Offsets, CommitMetadata), Error> {
        let config = &self.shared.config;
        match config.is_exactly_once {
            true => self.queries.committed_so_far(&config.group, partitions),
            false => self.queries.committed_with_metadata(partitions),
        }
    }

    fn decode(
        &self,
        partitions: &[TopicPartition],
        (offsets, texts): (Offsets, CommitMetadata),
    ) -> Result<CommittedOffsets, Error> {
        let decode = |(partition, offset)| {
            let metadata =
                Metadata::decode(offset, texts.get(&partition).map_or("", String::as_str));
            (partition, metadata)
        };
        let metadata = BTreeMap::from_iter(offsets.into_iter().map(decode));
        let topics =
            BTreeSet::from_iter(partitions.iter().map(|partition| partition.topic.clone()));
        let topic_ids = match self.queries.topic_ids(&Vec::from_iter(topics)) {
            // These brokers may never tell ids, and no commit needs one.
            Err(_)
                if metadata
                    .values()
                    .all(|metadata| metadata.topic_id.is_none()) =>
            {
                TopicIds::new()
            }
            found => found?,
        };
        Ok(CommittedOffsets {
            metadata,
            topic_ids,
        })
    }

    fn survey(
        &self,
        own: &[TopicPartition],
        others: &[TopicPartition],
        count_partitions: bool,
        awaits_assignment: bool,
    ) -> Result<Survey, Error> {
        let all = count_partitions
            .then(|| self.queries.partitions_of(&self.shared.config.topics))
            .transpose()?;
        if own.is_empty() {
            self.queries.ping()?;
        }
        Ok(Survey {
            ends: self.queries.offsets(own, Edge::Latest)?,
            committed: self.of_any_owner(others)?.0,
            partitions: all.map(|(partitions, _)| partitions.len()),
            missing: self.missing_topics(own),
            is_spare: awaits_assignment
                && membership::is_spare(&self.shared.config, &self.queries)?,
        })
    }

    /// A topic of which this member has a partition needs no asking about.
    fn missing_topics(&self, own: &[TopicPartition]) -> Vec<String> {
        let is_missing = |name: &&str| {
            own.iter().all(|id| *id.topic != **name)
                && self
                    .queries
                    .partitions(name)
                    .is_err_and(|error| error.kind == ErrorKind::UnknownTopic)
        };
        let names = self.shared.config.topics.names();
        names.filter(is_missing).map(Into::into).collect()
    }

    /// The producers themselves ask, since each refuses a partition that it has not heard of.
    fn output_topic(
        &self,
        lookup: &TopicLookup,
        producers: &ProducerPool,
    ) -> Result<TopicInfo, Error> {
        let (cluster, name) = Cluster::of(&lookup.name);
        let producer =
            |index| producers.get_or_make(ProducerId { cluster, index }, &self.shared.config);
        let queries = producer(0)?.queries();
        let properties = cluster.client(&self.shared.config).kafka;
        let mut info = TopicInfo {
            leaders: queries.leaders(name)?,
            max_record_bytes: kafka::max_record_bytes(properties),
            compressed: properties.compresses(),
            ..TopicInfo::default()
        };
        let needed = if self.shared.config.is_exactly_once {
            1
        } else {
            info.producers()
        };
        for index in 1..needed.max(lookup.producers) {
            producer(index)?.queries().leaders(name)?;
        }
        info.has_second_producer = lookup.wants_second_producer
            && producer(1)
                .and_then(|second| reach_leaders(&second.queries(), name))
                .is_ok();
        if lookup.thorough {
            let broker = info.leaders.iter().flatten().next();
            info.max_message_bytes = broker.and_then(|&broker| queries.size_limit(name, broker));
            info.id = queries
                .topic_ids(&[name.into()])
                .ok()
                .and_then(|mut ids| ids.remove(name));
        }
        Ok(info)
    }
}

/// Any broker tells of a topic's partitions, but only their leaders tell where they end.
fn reach_leaders(queries: &Queries, topic: &str) -> Result<(), Error> {
    queries
        .offsets(&queries.partitions(topic)?, Edge::Latest)
        .map(drop)
}
