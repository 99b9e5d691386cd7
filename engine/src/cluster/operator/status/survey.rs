//! Asks the brokers about partitions that no living node reports on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Partition, Status, Subscription};
use crate::cluster::now;
use crate::cluster::operator::seek::Range;
use crate::cluster::operator::{Operator, SubscriptionInfo};
use crate::cluster::refusal::Refusal;
use crate::cluster::wire::{PartitionReport, PartitionState, STALE_AFTER};
use crate::kafka::{Offset, TopicPartition};

/// Each takes a client of its own to ask about, so only so many are asked about for one status.
const MAX_SURVEYS: usize = 20;
const FRESH_FOR_MS: i64 = 1000;
/// The age of a message takes a fetch. Those that there is no time for are left to the next survey.
const TIME_FOR_AGES: Duration = Duration::from_secs(1);

/// By partition: the offset that it stands at, and the timestamp of the first message from there.
type Timestamps = BTreeMap<TopicPartition, (Offset, Option<i64>)>;

struct Survey {
    at: i64,
    ranges: Vec<Range>,
    missing_topics: Vec<String>,
    timestamps: Timestamps,
}

#[derive(Default)]
struct Known {
    asked_at: i64,
    survey: Option<Survey>,
}

#[derive(Default)]
pub struct Surveys {
    known: Mutex<BTreeMap<String, Known>>,
    /// Held while the brokers are being asked.
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Range {
    fn id(&self) -> TopicPartition {
        TopicPartition::new(self.topic.as_str(), self.partition.0)
    }

    fn position(&self) -> Option<Offset> {
        self.committed.max(self.earliest)
    }
}

impl Survey {
    fn take(
        known: &SubscriptionInfo,
        owned: &BTreeSet<TopicPartition>,
        mut timestamps: Timestamps,
    ) -> Result<Self, Refusal> {
        let mut reader = known.reader(&known.group)?;
        let queries = reader.queries();
        let (mut ids, missing_topics) = queries.partitions_of(&known.topics)?;
        ids.retain(|id| !owned.contains(id));
        let at = now();
        let mut ranges = Range::of(&ids, &queries)?;
        // Where a group that has never run will start is up to `start_from`.
        if !known.starts_at_earliest
            && owned.is_empty()
            && ranges.iter().all(|range| range.committed.is_none())
        {
            ranges.iter_mut().for_each(|range| range.earliest = None);
        }
        let start = Instant::now();
        for range in &ranges {
            let id = range.id();
            let Some((position, end)) = range
                .position()
                .zip(range.end)
                .filter(|(position, end)| position < end)
            else {
                continue;
            };
            if timestamps
                .get(&id)
                .is_some_and(|&(offset, _)| offset == position)
            {
                continue;
            }
            timestamps.remove(&id);
            // Describing a topic takes fewer ACLs than reading it.
            if start.elapsed() < TIME_FOR_AGES
                && let Ok(first) = reader.read(&id, position..end, 1)
            {
                timestamps.insert(
                    id,
                    (position, first.first().and_then(|record| record.timestamp)),
                );
            }
        }
        Ok(Self {
            at,
            ranges,
            missing_topics,
            timestamps,
        })
    }

    fn partition(&self, range: &Range, now: i64) -> Partition {
        let lag = range
            .end
            .zip(range.position())
            .map(|(end, position)| end.since(position));
        let timestamp = self
            .timestamps
            .get(&range.id())
            .and_then(|&(_, timestamp)| timestamp);
        let age = timestamp.map(|timestamp| self.at.saturating_sub(timestamp).max(0) as f64 / 1e3);
        let report = PartitionReport {
            topic: range.topic.clone(),
            partition: range.partition.0,
            state: PartitionState::Unowned,
            offset: range.position().map(i64::from),
            committed: range.committed.map(i64::from),
            end: range.end.map(i64::from),
            lag,
            lag_seconds: if lag == Some(0) { Some(0.0) } else { age },
            catch_up_seconds: (lag == Some(0)).then_some(0.0),
            as_of: Some(self.at),
            stale: now - self.at > STALE_AFTER.as_millis() as i64,
            rate: 0.0,
            in_flight: 0,
            trouble: None,
            restoring: None,
        };
        Partition {
            owner: None,
            report,
            paused: false,
            paused_until: None,
        }
    }
}

impl Subscription {
    fn needs_survey(&self) -> bool {
        self.partitions.is_empty()
            || self
                .partitions
                .iter()
                .any(|partition| partition.owner.is_none())
    }
}

impl Partition {
    fn id(&self) -> TopicPartition {
        TopicPartition::new(self.report.topic.as_str(), self.report.partition)
    }
}

impl Surveys {
    /// Puts the brokers' figures in the place of older ones that a partition's last owner left.
    pub(super) fn fill_in(&self, subscription: &mut Subscription, now: i64) {
        let mut all = self.known.lock();
        if !subscription.needs_survey() {
            all.remove(&subscription.name);
            return;
        }
        let Some(survey) = all
            .get(&subscription.name)
            .and_then(|known| known.survey.as_ref())
        else {
            return;
        };
        let surveyed = survey
            .ranges
            .iter()
            .map(|range| (range.id(), survey.partition(range, now)));
        let mut partitions = BTreeMap::from_iter(surveyed);
        let is_newer = |partition: &Partition| {
            partition.owner.is_some() || partition.report.as_of > Some(survey.at)
        };
        partitions.extend(
            subscription
                .partitions
                .drain(..)
                .filter(is_newer)
                .map(|partition| (partition.id(), partition)),
        );
        subscription.partitions = partitions.into_values().collect();
        subscription
            .missing_topics
            .clone_from(&survey.missing_topics);
        subscription.as_of = Some(survey.at);
    }
}

impl Operator {
    /// The status, once the brokers have been asked about what no node runs, or after `patience`.
    /// With `only`, they are asked about that subscription alone.
    pub async fn surveyed_status(&self, only: Option<&str>, patience: Duration) -> Status {
        let status = self.status();
        let is_wanted =
            |each: &&Subscription| each.needs_survey() && only.is_none_or(|only| only == each.name);
        let owned = |each: &Subscription| {
            let owned = each
                .partitions
                .iter()
                .filter(|partition| partition.owner.is_some());
            (
                each.name.clone(),
                BTreeSet::from_iter(owned.map(Partition::id)),
            )
        };
        let wanted = Vec::from_iter(status.subscriptions.iter().filter(is_wanted).map(owned));
        if wanted.is_empty() || status.stale {
            return status;
        }
        let operator = self.clone();
        let ask = async move {
            let turn = operator.surveys.asking.clone().lock_owned().await;
            // It goes on after `patience`, for the next status.
            let _ = tokio::spawn(async move {
                operator.survey(wanted).await;
                drop(turn);
            })
            .await;
        };
        let _ = tokio::time::timeout(patience, ask).await;
        self.status()
    }

    /// Those that were asked about longest ago go first.
    async fn survey(&self, mut wanted: Vec<(String, BTreeSet<TopicPartition>)>) {
        let asked_at = |name: &String| {
            self.surveys
                .known
                .lock()
                .get(name)
                .map_or(0, |known| known.asked_at)
        };
        wanted.retain(|(name, _)| now() - asked_at(name) >= FRESH_FOR_MS);
        wanted.sort_by_cached_key(|(name, _)| asked_at(name));
        for (name, owned) in wanted.into_iter().take(MAX_SURVEYS) {
            let timestamps = {
                let mut all = self.surveys.known.lock();
                let known = all.entry(name.clone()).or_default();
                known.asked_at = now();
                known
                    .survey
                    .as_ref()
                    .map(|survey| survey.timestamps.clone())
                    .unwrap_or_default()
            };
            // After a failure, the last figures stay, and show their age.
            if let Ok(survey) = self
                .ask(&name, move |known| Survey::take(known, &owned, timestamps))
                .await
            {
                self.surveys.known.lock().entry(name).or_default().survey = Some(survey);
            }
        }
    }
}
