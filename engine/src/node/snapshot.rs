//! A node's state at one moment, for metrics, probes and summaries.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use wasmill_core::counters::Counters;
use wasmill_core::group::{Phase, Progress};

use super::reload::ConfigReport;
use super::subscriptions::Waiting;
use crate::chain::Usage;
use crate::config;
use crate::handler::{Availability, Handler, Report};
use crate::subscription::{Status, Subscription};

#[derive(Default)]
pub struct Snapshot {
    pub id: String,
    pub workers: usize,
    pub quiet: bool,
    /// It does not know yet which subscriptions it should run.
    pub unassigned: bool,
    pub stopping: bool,
    pub instances: usize,
    pub handler_memory: usize,
    /// What stores and tables take on disk, if there are any.
    pub state_bytes: Option<u64>,
    pub spans: crate::telemetry::SpanCounts,
    pub config: ConfigReport,
    pub subscriptions: Vec<SubscriptionSnapshot>,
    pub waiting: Vec<Waiting>,
    /// The counts of subscriptions that have moved to other nodes.
    pub retired: Vec<(Arc<str>, Counters)>,
}

pub struct SubscriptionSnapshot {
    pub name: Arc<str>,
    /// Other nodes run it, and this one waits for their end.
    pub watching: bool,
    pub status: Status,
    pub handlers: Vec<HandlerSnapshot>,
    /// By the name of each stage. It is empty for a lone handler.
    pub usage: Vec<(String, Usage)>,
}

pub struct HandlerSnapshot {
    pub step: Option<Arc<str>>,
    pub report: Report,
    pub counters: BTreeMap<String, u64>,
    pub counts_refused: u64,
    pub log_bytes_dropped: u64,
}

impl SubscriptionSnapshot {
    pub(super) fn of(subscription: &Subscription) -> Self {
        let config = subscription.config();
        let handlers = config.handlers.iter().zip(subscription.handlers());
        let usage = config.stage_names().into_iter().zip(subscription.usage());
        Self {
            name: config.name.clone(),
            watching: subscription.is_watching(),
            status: subscription.status(),
            handlers: handlers.map(HandlerSnapshot::of).collect(),
            usage: usage
                .filter_map(|(name, usage)| Some((name?.into(), usage)))
                .collect(),
        }
    }
}

impl HandlerSnapshot {
    fn of((config, handler): (&config::Handler, &Arc<Handler>)) -> Self {
        let (counters, counts_refused) = handler.factory.counters.read();
        Self {
            step: config.step.as_ref().map(|step| step.name.clone()),
            report: handler.report(),
            counters,
            counts_refused,
            log_bytes_dropped: handler.factory.log.dropped(),
        }
    }
}

impl Snapshot {
    /// What only a restart would fix. A broker that is down, or a stuck partition, is not that.
    pub fn health_problems(&self, now: Instant) -> Vec<String> {
        self.problems(|status| status.poller_is_stuck(now).then_some("the poller is stuck"))
    }

    pub fn reasons_not_ready(&self) -> Vec<String> {
        if self.stopping || self.unassigned {
            return vec![
                if self.stopping {
                    "stopping"
                } else {
                    "waiting to learn what to run"
                }
                .into(),
            ];
        }
        let mut reasons = self.problems(|status| match status.phase {
            Phase::Running => None,
            Phase::Joining => Some("not in its consumer group yet"),
            Phase::Disconnected => Some("the brokers do not answer"),
            Phase::Stopping => Some("stopping"),
        });
        // Code that is yet to be deployed is no fault of this node, and must not hold up a rolling update.
        let waiting = self
            .waiting
            .iter()
            .filter(|each| each.availability != Availability::NotDeployed);
        reasons.extend(waiting.map(|each| format!("{}: {}", each.name, each.reason)));
        reasons
    }

    fn problems(&self, problem: impl Fn(&Status) -> Option<&'static str>) -> Vec<String> {
        self.subscriptions
            .iter()
            .filter_map(|each| Some(format!("{}: {}", each.name, problem(&each.status)?)))
            .collect()
    }

    /// The progress of `--until-end`, once every subscription knows its end.
    pub fn progress(&self) -> Option<Progress> {
        self.subscriptions
            .first()
            .filter(|_| self.waiting.is_empty())?;
        self.subscriptions
            .iter()
            .try_fold(Progress::default(), |sum, each| {
                let own = each.status.progress?;
                Some(Progress {
                    total: sum.total + own.total,
                    unhandled: sum.unhandled + own.unhandled,
                    uncommitted: sum.uncommitted + own.uncommitted,
                })
            })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_poller_that_stops_turning_makes_the_node_unhealthy() {
        let start = Instant::now();
        let orders = SubscriptionSnapshot {
            name: "orders".into(),
            watching: false,
            status: Status::new(start),
            handlers: Vec::new(),
            usage: Vec::new(),
        };
        let snapshot = Snapshot {
            subscriptions: vec![orders],
            ..Snapshot::default()
        };
        assert!(
            snapshot
                .health_problems(start + Duration::from_secs(29))
                .is_empty()
        );
        assert_eq!(
            snapshot.health_problems(start + Duration::from_secs(31)),
            ["orders: the poller is stuck"]
        );
    }
}
