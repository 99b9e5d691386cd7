//! Which topics the member subscribes to, and what it means when Kafka fences it.

use std::time::{Duration, Instant};

use super::queries::Poll;
use super::{Group, Phase};
use crate::action::notice::Notice;
use crate::action::outbox::Outbox;
use crate::action::{Action, Ending, TopicNames};
use crate::payload::Payloads;
use crate::{ClientError, ErrorKind};

/// Requests from before an outage may be answered this long after it.
const OUTAGE_AFTERMATH: Duration = Duration::from_secs(10);

/// Reasons for which Kafka may fence a static member that has no namesake.
///
/// When its session lapses, librdkafka forgets its member id. The coordinator, which may have been
/// down meanwhile, still knows the old id, and takes the two for different consumers.
#[derive(Default)]
pub(super) struct Lapses {
    /// It has lost its partitions, and had no assignment since.
    pub has_lost_partitions: bool,
    pub last_outage: Option<Instant>,
}

impl<P: Payloads> Group<P> {
    pub fn client_failed(&mut self, error: ClientError, out: &mut Outbox<P>) {
        let Lapses {
            has_lost_partitions,
            last_outage,
        } = self.lapses;
        let may_be_own_doing = has_lost_partitions
            || self.phase == Phase::Disconnected
            || last_outage.is_some_and(|at| out.now < at + OUTAGE_AFTERMATH);
        if error.fatal && error.kind == ErrorKind::Fenced && !may_be_own_doing {
            return out.end(Ending::Fenced(error));
        }
        out.kafka_error(error);
    }

    /// An outage is the survey's to report.
    pub fn topics_found(&mut self, answer: Result<TopicNames, ClientError>, out: &mut Outbox<P>) {
        self.plan_discovery(out.now);
        if let Ok(topics) = answer
            && topics != self.subscription
            && self.stop.is_none()
        {
            self.subscribe(topics, out);
        }
    }

    pub(super) fn plan_discovery(&mut self, now: Instant) {
        let interval = self.config.topic_discovery;
        self.discovery = interval.map(|interval| Poll::new(now + interval));
    }

    pub(super) fn subscribe(&mut self, topics: TopicNames, out: &mut Outbox<P>) {
        if topics.is_empty() {
            // There is no group to join, and so nothing to wait for.
            self.phase = Phase::Running;
            out.notice(Notice::NoTopicMatches);
        } else if self.subscription.is_empty() {
            self.phase = Phase::Joining;
            self.subscribed_at = Some(out.now);
        }
        if topics != self.subscription {
            self.subscription = topics.clone();
            out.push(Action::Subscribe(topics));
        }
    }
}
