//! The list of metric names. A test holds `docs/reference/metrics.md` against what this serves.

mod family;
mod handlers;
mod state;

use std::fmt;

use crate::cluster::ClusterMetrics;
use crate::node::{
    CallOutcome, Counters, MessageOutcome, PartitionStatus, Phase, Snapshot, SubscriptionSnapshot,
    now_millis,
};
use family::{Family, Labels, Sample, by_outcome, histogram, reason_label};

fn families(snapshot: &Snapshot, cluster: &ClusterMetrics) -> Vec<Family> {
    use Sample::{Count, Gauge, Seconds};
    let node = |name, help, labels, value| Family {
        name,
        help,
        samples: vec![(labels, Gauge(value))],
    };
    let several = |name, help, read: &dyn Fn(&SubscriptionSnapshot) -> Vec<(Labels, Sample)>| {
        Family::by_subscription(name, help, snapshot, read)
    };
    let one = |name, help, read: fn(&SubscriptionSnapshot) -> Sample| {
        several(name, help, &|each| vec![(vec![], read(each))])
    };
    let counters = |name, help, read: fn(&Counters) -> Sample| {
        several(name, help, &|each| {
            vec![(vec![], read(&each.status.counters))]
        })
    };
    let by_partition = |name, help, read: &dyn Fn(&PartitionStatus) -> Option<Sample>| {
        let sample = |each: &PartitionStatus| {
            Some((
                vec![
                    ("topic", each.id.topic.to_string()),
                    ("partition", each.id.partition.to_string()),
                ],
                read(each)?,
            ))
        };
        several(name, help, &|each| {
            each.status.partitions.iter().filter_map(sample).collect()
        })
    };
    let partition = |name, help, read: fn(&PartitionStatus) -> Option<u64>| {
        by_partition(name, help, &|each| read(each).map(Gauge))
    };
    let count = |name, help, value| Family {
        name,
        help,
        samples: vec![(vec![], Count(value))],
    };
    let config = &snapshot.config;
    let identity = vec![
        ("node", snapshot.id.clone()),
        ("version", env!("CARGO_PKG_VERSION").into()),
    ];
    vec![
        node("node_info", "This node's id and version", identity, 1),
        node(
            "instances",
            "Handler instances that exist",
            vec![],
            snapshot.instances as u64,
        ),
        node(
            "handler_memory_bytes",
            "Memory of all handler instances",
            vec![],
            snapshot.handler_memory as u64,
        ),
        count(
            "spans_recorded",
            "Spans of sampled attempts",
            snapshot.spans.recorded,
        ),
        count(
            "spans_exported",
            "Spans that the collector has taken",
            snapshot.spans.exported,
        ),
        Family {
            name: "config_reloads",
            help: "Changes of the config",
            samples: by_outcome(&["loaded", "refused"], &[config.loads, config.refusals]),
        },
        node(
            "config_refused",
            "1 while the config file is not in force",
            reason_label(config.refusal.as_deref().unwrap_or("")),
            config.refusal.is_some().into(),
        ),
        node(
            "config_restart_needed",
            "Changed keys that wait for a restart",
            vec![],
            config.needs_restart.len() as u64,
        ),
        node(
            "quiet",
            "1 while the node is quiet",
            vec![],
            snapshot.quiet.into(),
        ),
        node(
            "control_connected",
            "1 while the control connection works",
            vec![],
            cluster.connected.into(),
        ),
        count(
            "control_errors",
            "Errors on the control connection",
            cluster.errors,
        ),
        count(
            "control_records_passed_over",
            "Control records that were garbled or of an unknown version",
            cluster.passed_over,
        ),
        count(
            "commands",
            "Commands that this node accepted",
            cluster.commands,
        ),
        node(
            "leader",
            "1 while this node leads",
            vec![],
            cluster.leads.into(),
        ),
        node(
            "workload_assignments",
            "Subscriptions that the plan gives this node",
            vec![],
            cluster.assigned as u64,
        ),
        count(
            "workload_moves",
            "Nodes that this one, as leader, added to subscriptions that were placed before",
            cluster.moves,
        ),
        node(
            "workload_missing_places",
            "Places that the plan cannot fill, on the leader",
            vec![],
            cluster.missing as u64,
        ),
        several("messages", "Messages that came to an end", &|s| {
            by_outcome(&MessageOutcome::NAMES, &s.status.counters.messages)
        }),
        several("calls", "Attempts by the handler", &|s| {
            by_outcome(&CallOutcome::NAMES, &s.status.counters.calls)
        }),
        counters("input_bytes", "Bytes of finished messages", |t| {
            Count(t.input_bytes)
        }),
        counters("outputs", "Records that the handler emitted", |t| {
            Count(t.outputs)
        }),
        counters("output_bytes", "Bytes of those records", |t| {
            Count(t.output_bytes)
        }),
        partition("lag", "Offsets not yet handled", PartitionStatus::lag),
        by_partition("lag_seconds", "Age of the oldest unhandled message", &|p| {
            p.lag_seconds(now_millis()).map(Sample::Level)
        }),
        by_partition(
            "catch_up_seconds",
            "Time until the lag is 0, while it shrinks",
            &|p| p.catch_up_seconds.map(Sample::Level),
        ),
        one(
            "missing_topics",
            "Topics that are named and do not exist",
            |s| Gauge(s.status.missing_topics.len() as u64),
        ),
        partition(
            "committed_lag",
            "Offsets not yet committed",
            PartitionStatus::committed_lag,
        ),
        partition(
            "partition_stuck",
            "1 while a partition cannot move on",
            |p| Some((p.stuck > 0).into()),
        ),
        partition("partition_paused", "1 while a partition is paused", |p| {
            Some(p.paused.into())
        }),
        partition("stuck_messages", "Messages that cannot move on", |p| {
            Some(p.stuck as u64)
        }),
        partition("failing_messages", "Messages that wait for a retry", |p| {
            Some(p.failing as u64)
        }),
        one(
            "rate_limit_per_second",
            "This node's share of the rate limit",
            |s| Sample::Level(s.status.rate_limit.unwrap_or(0.0)),
        ),
        one("partitions", "Partitions assigned to this node", |s| {
            Gauge(s.status.partitions.len() as u64)
        }),
        one(
            "in_flight",
            "Running messages and unacknowledged outputs",
            |s| Gauge(s.status.partitions.iter().map(|p| p.in_flight as u64).sum()),
        ),
        one("buffered_bytes", "Input held by lanes", |s| {
            Gauge(
                s.status
                    .partitions
                    .iter()
                    .map(|p| p.buffered_bytes as u64)
                    .sum(),
            )
        }),
        one(
            "prefetched_bytes",
            "Input fetched ahead of the lanes",
            |s| {
                Gauge(
                    s.status
                        .partitions
                        .iter()
                        .map(|p| p.prefetched_bytes as u64)
                        .sum(),
                )
            },
        ),
        one(
            "ready",
            "1 while in the group and in touch with the brokers",
            |s| Gauge((s.status.phase == Phase::Running).into()),
        ),
        one("probing", "1 while slowed to probes", |s| {
            Gauge(s.status.probing.into())
        }),
        one(
            "destinations_down",
            "Destinations that get only probes",
            |s| Gauge(s.status.down_destinations.len() as u64),
        ),
        counters(
            "batch_duration_seconds",
            "Time of a call for a batch",
            |t| histogram(&t.batch_duration),
        ),
        counters("batch_messages", "Messages in those calls", |t| {
            Count(t.batch_messages)
        }),
        counters(
            "batch_splits",
            "Batches that failed as a whole, and were split",
            |t| Count(t.batch_splits),
        ),
        counters("too_old", "Messages skipped for `max_age`", |t| {
            Count(t.too_old)
        }),
        counters(
            "call_duration_seconds",
            "Running and waiting time of a call",
            |t| histogram(&t.call_duration),
        ),
        counters(
            "message_age_seconds",
            "From a message's timestamp to its end",
            |t| histogram(&t.message_age),
        ),
        counters("fuel", "Fuel burnt by calls", |t| Count(t.fuel)),
        counters(
            "running_seconds",
            "Time that calls spent on a worker",
            |t| Seconds(t.running_seconds),
        ),
        counters(
            "waiting_seconds",
            "Time that calls spent waiting on the host",
            |t| Seconds(t.waiting_seconds),
        ),
        counters("predicted_cost_seconds", "Time predicted for calls", |t| {
            Seconds(t.predicted_seconds)
        }),
        counters(
            "actual_cost_seconds",
            "Time that the same calls took",
            |t| Seconds(t.actual_seconds),
        ),
        counters(
            "prediction_error_ratio",
            "A prediction's distance from the actual time, over that time",
            |t| histogram(&t.prediction_error),
        ),
        counters("iterator_stops", "Stops of the adaptive iterator", |t| {
            Count(t.iterator_stops)
        }),
        counters(
            "refetched_messages",
            "Messages freed by a stop or a rewind",
            |t| Count(t.refetched),
        ),
        counters("rewinds", "Rewinds after Kafka refused an output", |t| {
            Count(t.rewinds)
        }),
        counters(
            "offsets_lost",
            "Offsets deleted before they were handled",
            |t| Count(t.offsets_lost),
        ),
        counters("rebalances", "Assignments and revokes", |t| {
            Count(t.rebalances)
        }),
        counters("commits", "Commits that Kafka accepted", |t| {
            Count(t.commits)
        }),
        counters("commit_failures", "Commits that failed", |t| {
            Count(t.commit_failures)
        }),
        several("transactions", "Transactions that came to an end", &|s| {
            let t = &s.status.counters;
            let counts = [
                t.transactions_committed,
                t.transactions_aborted,
                t.transactions_lost,
            ];
            by_outcome(&["committed", "aborted", "lost"], &counts)
        }),
        counters(
            "transaction_duration_seconds",
            "Time from a transaction's start to its commit or abort",
            |t| histogram(&t.transaction_duration),
        ),
        counters("kafka_errors", "Errors from the Kafka clients", |t| {
            Count(t.kafka_errors)
        }),
    ]
}

pub fn render(snapshot: &Snapshot, cluster: &ClusterMetrics) -> Result<String, fmt::Error> {
    let mut all = families(snapshot, cluster);
    all.extend(handlers::families(snapshot));
    all.extend(state::families(snapshot));
    family::render(all)
}
