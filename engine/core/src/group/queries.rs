//! What a member asks the brokers: where to start, where the logs end, and whether its topics are still the same.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Goal, Group, Phase};
use crate::action::notice::Notice;
use crate::action::outbox::Outbox;
use crate::action::{Action, Ending, Query, TopicNames};
use crate::checkpoint::metadata::Metadata;
use crate::lane::Lanes;
use crate::payload::Payloads;
use crate::{ClientError, Offsets, TopicId, TopicIds, TopicPartition};

const RETRY_AFTER: Duration = Duration::from_secs(1);
const SURVEY_EVERY: Duration = Duration::from_secs(2);
pub(super) const CHECK_TOPICS_EVERY: Duration = Duration::from_secs(10);

/// A question that is asked again and again, but never twice at once.
pub(super) struct Poll {
    due: Instant,
    is_under_way: bool,
}

impl Poll {
    pub fn new(due: Instant) -> Self {
        Self {
            due,
            is_under_way: false,
        }
    }

    pub fn start_if_due<P: Payloads>(&mut self, out: &mut Outbox<P>) -> bool {
        let starts = !self.is_under_way && out.is_due(self.due);
        self.is_under_way |= starts;
        starts
    }

    pub fn ask_again(&mut self, now: Instant) {
        *self = Self::new(now + RETRY_AFTER);
    }

    pub fn hurry(&mut self, now: Instant) {
        self.due = now;
    }
}

impl<P: Payloads> Group<P> {
    pub(super) fn ask_if_due(&mut self, out: &mut Outbox<P>) {
        if self
            .starting
            .as_mut()
            .is_some_and(|poll| poll.start_if_due(out))
        {
            out.push(Action::Query(Query::Start));
        }
        if self
            .discovery
            .as_mut()
            .is_some_and(|poll| poll.start_if_due(out))
        {
            out.push(Action::Query(Query::Topics));
        }
        // The watermarks that come with fetches freeze while a partition is not fetched.
        if self.survey.start_if_due(out) {
            let unfinished = self.goal.iter().flat_map(|goal| goal.unfinished());
            let others = unfinished.filter(|id| !self.partitions.contains_key(id));
            out.push(Action::Query(Query::Survey {
                own: self.partitions.keys().cloned().collect(),
                others: others.cloned().collect(),
                count_partitions: self.config.rate_limit.is_some(),
                awaits_assignment: self.phase == Phase::Joining && !self.subscription.is_empty(),
            }));
        }
        let mut partitions = self.partitions.values();
        if partitions.any(|partition| partition.went_back_at.is_some()) {
            self.topic_check.hurry(out.now);
        }
        if !self.topics.is_empty() && self.topic_check.start_if_due(out) {
            self.topic_check_began = out.now;
            out.push(Action::Query(Query::TopicIds(
                self.topics.keys().cloned().collect(),
            )));
        }
    }

    /// Subscribes, now that the group has its starting offsets.
    pub fn started(&mut self, answer: Result<Start, ClientError>, out: &mut Outbox<P>) {
        let start = match answer {
            Ok(start) => start,
            Err(error) => {
                self.starting
                    .iter_mut()
                    .for_each(|poll| poll.ask_again(out.now));
                return out.kafka_error(error);
            }
        };
        if start.goal.is_some() && !start.missing.is_empty() {
            return out.end(Ending::MissingTopics(start.missing));
        }
        for topic in &start.missing {
            out.notice(Notice::TopicMissing(topic.clone()));
        }
        self.missing_topics = start.missing;
        self.starting = None;
        self.all_partitions = start.partitions;
        self.goal = self.goal.take().or(start.goal);
        self.check_topic_ids(&start.topic_ids, out);
        if self.config.watches_only {
            self.phase = Phase::Running;
        } else {
            self.plan_discovery(out.now);
            self.subscribe(start.topics, out);
            // librdkafka does not join before one of its topics exists.
            self.subscribed_at.take_if(|_| start.partitions == 0);
        }
    }

    pub fn surveyed(&mut self, answer: Result<Survey, ClientError>, lanes: &mut Lanes<P>) {
        let out = &mut lanes.cx.out;
        let is_complete = answer.as_ref().map_or(true, |survey| {
            self.partitions
                .keys()
                .all(|id| survey.ends.contains_key(id))
        });
        self.survey = Poll::new(
            out.now
                + if is_complete {
                    SURVEY_EVERY
                } else {
                    RETRY_AFTER / 10
                },
        );
        match &answer {
            Ok(survey) => self.missing_topics.clone_from(&survey.missing),
            Err(_) => self.lapses.last_outage = Some(out.now),
        }
        let is_spare = answer.as_ref().is_ok_and(|survey| survey.is_spare);
        if self.phase == Phase::Joining && !is_spare {
            return;
        }
        let survey = match answer {
            Ok(survey) => survey,
            Err(error) => {
                self.phase = Phase::Disconnected;
                return out.kafka_error(ClientError::other(format!(
                    "cannot read the partitions' end offsets: {error}"
                )));
            }
        };
        self.phase = Phase::Running;
        self.all_partitions = survey.partitions.unwrap_or(self.all_partitions);
        for (id, end) in survey.ends {
            if let Some(partition) = self.partitions.get_mut(&id) {
                partition.set_end(end, lanes);
            }
        }
        for (id, offset) in survey.committed {
            self.goal
                .iter_mut()
                .for_each(|goal| goal.advance(&id, None, Some(offset)));
        }
    }

    /// An outage is the survey's to report.
    pub fn topics_checked(&mut self, answer: Result<TopicIds, ClientError>, out: &mut Outbox<P>) {
        self.topic_check = Poll::new(out.now + CHECK_TOPICS_EVERY);
        if self.check_topic_ids(&answer.unwrap_or_default(), out) {
            for partition in self.partitions.values_mut() {
                let began = self.topic_check_began;
                partition.went_back_at.take_if(|at| *at <= began);
            }
        }
    }

    pub fn watch_topics(&mut self, names: impl Iterator<Item = Arc<str>>) {
        for name in names {
            self.topics.entry(name).or_default();
        }
    }

    /// Returns false, and has the clients replaced, if a topic was recreated since they first met it.
    ///
    /// Its leader epochs start again at 0, and librdkafka ignores a leader whose epoch is lower than
    /// one it has seen. It may also have read on at its old offsets. But those commits carry the old
    /// id, so whoever is assigned such a partition next starts it over, and only that once.
    pub fn check_topic_ids(&mut self, found: &TopicIds, out: &mut Outbox<P>) -> bool {
        let mut recreated = Vec::new();
        for (name, &id) in found {
            let known = self
                .topics
                .entry(name.clone())
                .or_default()
                .get_or_insert(id);
            recreated.extend(id.replaces(*known).then_some(&**name));
        }
        if !recreated.is_empty() {
            let error = ClientError::other(format!(
                "the topic {} was deleted and recreated",
                recreated.join(", ")
            ));
            out.end(Ending::ReplaceClients(error));
        }
        recreated.is_empty()
    }

    pub(super) fn topic_id(&self, name: &str) -> Option<TopicId> {
        *self.topics.get(name)?
    }
}

#[derive(Default)]
pub struct Start {
    /// Those that the config names, and those that its patterns find.
    pub topics: TopicNames,
    /// Topics that are named in the config, but do not exist.
    pub missing: Vec<String>,
    pub partitions: usize,
    pub topic_ids: TopicIds,
    /// Only under `--until-end`.
    pub goal: Option<Goal>,
}

#[derive(Default)]
pub struct CommittedOffsets {
    /// A partition without an offset is left out.
    pub metadata: BTreeMap<TopicPartition, Metadata>,
    /// Read after the offsets.
    pub topic_ids: TopicIds,
}

#[derive(Default)]
pub struct Survey {
    pub ends: Offsets,
    pub committed: Offsets,
    pub partitions: Option<usize>,
    /// Topics that are named in the config, but do not exist.
    pub missing: Vec<String>,
    /// The group has this member, and has given all of its partitions to others.
    pub is_spare: bool,
}
