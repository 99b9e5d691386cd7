//! What the poller asks the brokers now and then: where the logs end, and whether its topics are still the same.

use std::time::Duration;

use tracing::error;

use super::Poller;
use crate::kafka::{Edge, Error, Offsets};
use crate::subscription::Phase;
use crate::subscription::survey::Goal;

const SURVEY_EVERY: Duration = Duration::from_secs(2);
const CHECK_TOPICS_EVERY: Duration = Duration::from_secs(10);

impl Poller<'_> {
    /// Asks the brokers, since the watermarks that come with fetches freeze while a queue is full.
    pub(super) fn survey(&mut self) -> Result<(), Error> {
        let answer = self
            .survey
            .poll(&self.shared.resources.control, SURVEY_EVERY, || {
                let (queries, own) = (
                    self.consumer.queries(),
                    Vec::from_iter(self.partitions.keys().cloned()),
                );
                let unfinished = self.goal.iter().flat_map(Goal::unfinished);
                let others = Vec::from_iter(
                    unfinished
                        .filter(|id| !self.partitions.contains_key(id))
                        .cloned(),
                );
                let config = self.shared.config.clone();
                move || {
                    let all = config
                        .rate_limit
                        .map(|_| queries.partitions_of(&config.topics))
                        .transpose()?;
                    if own.is_empty() {
                        queries.ping()?;
                    }
                    Ok((
                        queries.offsets(&own, Edge::Latest)?,
                        queries.committed(&others)?,
                        all.map(|(all, _)| all.len()),
                    ))
                }
            });
        let Some(answer) = answer.filter(|_| self.phase != Phase::Joining) else {
            return Ok(());
        };
        self.phase = if answer.is_ok() {
            Phase::Running
        } else {
            Phase::Disconnected
        };
        match answer {
            Ok((ends, committed, all)) => {
                self.all_partitions = all.unwrap_or(self.all_partitions);
                self.partitions
                    .iter_mut()
                    .for_each(|(id, partition)| partition.end = ends.get(id).copied());
                self.goal
                    .iter_mut()
                    .for_each(|goal| goal.advance_all(&committed));
                Ok(())
            }
            Err(error) => self.take_error(Error::other(format!(
                "cannot read the partitions' end offsets: {error}"
            ))),
        }
    }

    /// An outage is the survey's to report.
    pub(super) fn check_topics(&mut self) -> Result<(), Error> {
        if self.partitions.is_empty() {
            return Ok(());
        }
        let answer =
            self.recreated
                .poll(&self.shared.resources.control, CHECK_TOPICS_EVERY, || {
                    let (queries, ids) = (self.consumer.queries(), self.outlet.topic_ids.clone());
                    let inputs = Vec::from_iter(self.partitions.keys().map(|id| id.topic.clone()));
                    move || {
                        inputs.iter().for_each(|topic| ids.watch(&queries, topic));
                        ids.find_changed(&queries)
                    }
                });
        let Some(remade) = answer
            .and_then(Result::ok)
            .filter(|remade| !remade.is_empty())
        else {
            return Ok(());
        };
        self.forget_offsets(&remade);
        Err(Error::other(format!(
            "the topic {} was deleted and made anew",
            remade.join(", ")
        )))
    }

    /// librdkafka reads on at its old offsets in the new topic, so the commits since then may have passed
    /// messages. This blocks, which is harmless only because the clients are about to be replaced.
    fn forget_offsets(&mut self, topics: &[String]) {
        let stale = self
            .partitions
            .extract_if(.., |id, _| topics.iter().any(|topic| **topic == *id.topic));
        let starts = Offsets::from_iter(stale.map(|(id, _)| (id, 0)));
        if !starts.is_empty()
            && let Err(error) = self.consumer.queries().commit(&starts, "")
        {
            let (subscription, error) = (&*self.shared.config.name, error.to_string());
            error!(
                subscription,
                error, "the start of a topic that was made anew may go unread; seek to earliest"
            );
        }
    }
}
