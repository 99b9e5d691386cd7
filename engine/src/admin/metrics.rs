//! The one list of metric names. A test holds `docs/metrics.md` against what this serves.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::cluster::ClusterMetrics;
use crate::node::{
    CallOutcome, Counters, Histogram, MessageOutcome, PartitionStatus, Phase, Snapshot,
    SubscriptionSnapshot, now_millis,
};

type Labels = Vec<(&'static str, String)>;

enum Sample {
    Count(u64),
    Seconds(f64),
    Gauge(u64),
    Level(f64),
    Histogram(f64, Vec<(f64, u64)>),
}

struct Family {
    name: &'static str,
    help: &'static str,
    samples: Vec<(Labels, Sample)>,
}

fn histogram<const OF_SECONDS: bool>(histogram: &Histogram<OF_SECONDS>) -> Sample {
    Sample::Histogram(histogram.sum, histogram.buckets())
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.into())]
}

/// The start of a reason, on one line. The log has all of it.
fn reason_label(reason: &str) -> Labels {
    label("reason", &plain_label(reason))
}

fn plain_label(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    format!("{:.250}", words.join(" "))
}

fn waiting(snapshot: &Snapshot) -> Vec<(Labels, Sample)> {
    let stuck = snapshot
        .waiting
        .iter()
        .filter(|each| each.availability.is_stuck());
    let stuck = stuck.map(|each| (&each.name, &*each.reason, 1));
    let running = snapshot
        .subscriptions
        .iter()
        .map(|each| (&each.name, "", 0));
    let sample = |(name, reason, value): (&Arc<str>, &str, u64)| {
        (
            [label("subscription", name), reason_label(reason)].concat(),
            Sample::Gauge(value),
        )
    };
    stuck.chain(running).map(sample).collect()
}

fn by_outcome(names: &[&str], counts: &[u64]) -> Vec<(Labels, Sample)> {
    names
        .iter()
        .zip(counts)
        .map(|(name, &count)| (label("outcome", name), Sample::Count(count)))
        .collect()
}

fn families(snapshot: &Snapshot, cluster: &ClusterMetrics) -> Vec<Family> {
    use Sample::{Count, Gauge, Seconds};
    let node = |name, help, labels, value| Family {
        name,
        help,
        samples: vec![(labels, Gauge(value))],
    };
    let several = |name, help, read: &dyn Fn(&SubscriptionSnapshot) -> Vec<(Labels, Sample)>| {
        let samples = snapshot.subscriptions.iter().flat_map(|each| {
            read(each).into_iter().map(|(labels, sample)| {
                ([label("subscription", &each.name), labels].concat(), sample)
            })
        });
        Family {
            name,
            help,
            samples: samples.collect(),
        }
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
        several("calls", "Tries of the handler", &|s| {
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
        partition(
            "failing_messages",
            "Messages that wait for another try",
            |p| Some(p.failing as u64),
        ),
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
        counters("kafka_errors", "Errors from the Kafka clients", |t| {
            Count(t.kafka_errors)
        }),
        several("handler_info", "The handler that runs", &|s| {
            let text = |text: &Option<String>| text.clone().unwrap_or_default();
            let labels = vec![
                ("hash", s.handler.hash.clone()),
                ("version", text(&s.handler.version)),
                ("label", plain_label(&text(&s.handler.label))),
            ];
            vec![(labels, Gauge(1))]
        }),
        several("handler_canary", "1 while this version is a canary", &|s| {
            let version = s.handler.canary.as_ref().map(|canary| &*canary.version);
            vec![(
                label("version", version.unwrap_or_default()),
                Gauge(version.is_some().into()),
            )]
        }),
        Family {
            name: "handler_waiting",
            help: "1 while a subscription has no version to run on this node",
            samples: waiting(snapshot),
        },
        one(
            "handler_since_timestamp_seconds",
            "When that version began to run",
            |s| Gauge(s.handler.since),
        ),
        one(
            "handler_probation_remaining",
            "Successes that it still owes",
            |s| Gauge(s.handler.probation_remaining.into()),
        ),
        several("handler_reloads", "Changes of the handler", &|s| {
            by_outcome(
                &["loaded", "refused", "rolled_back"],
                &[s.handler.loads, s.handler.refusals, s.handler.rollbacks],
            )
        }),
        several(
            "handler_refused",
            "1 while the configured version does not run",
            &|s| {
                let (hash, reason) = s
                    .handler
                    .refusal
                    .as_ref()
                    .map_or(("", ""), |(hash, reason)| (hash, reason));
                vec![(
                    [label("hash", hash), reason_label(reason)].concat(),
                    Gauge(s.handler.refusal.is_some().into()),
                )]
            },
        ),
        several("handler_count", "The handler's own counters", &|s| {
            s.counters
                .iter()
                .map(|(name, &count)| (label("name", name), Count(count)))
                .collect()
        }),
        one(
            "handler_counts_refused",
            "Counter updates refused for their name or number",
            |s| Count(s.counts_refused),
        ),
        one(
            "handler_log_dropped_bytes",
            "Handler log bytes over the limit",
            |s| Count(s.log_bytes_dropped),
        ),
    ]
}

struct Families(Vec<Family>);

impl fmt::Debug for Families {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|family| family.name))
            .finish()
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for Family {
            name,
            help,
            samples,
        } in &self.0
        {
            let kind = match samples.first() {
                None => continue,
                Some((_, Sample::Count(_) | Sample::Seconds(_))) => MetricType::Counter,
                Some((_, Sample::Gauge(_) | Sample::Level(_))) => MetricType::Gauge,
                Some((_, Sample::Histogram(..))) => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, sample) in samples {
                // The encoder writes label values as they are.
                let escape = |value: &str| {
                    value
                        .replace('\\', r"\\")
                        .replace('"', "\\\"")
                        .replace('\n', r"\n")
                };
                let labels: Labels = labels
                    .iter()
                    .map(|(name, value)| (*name, escape(value)))
                    .collect();
                let mut metric = family.encode_family(&labels)?;
                match sample {
                    Sample::Count(count) => {
                        metric.encode_counter::<NoLabelSet, _, u64>(count, None)
                    }
                    Sample::Seconds(seconds) => {
                        metric.encode_counter::<NoLabelSet, _, u64>(seconds, None)
                    }
                    Sample::Level(value) => metric.encode_gauge(value),
                    Sample::Gauge(value) => metric.encode_gauge(value),
                    Sample::Histogram(sum, buckets) => metric.encode_histogram::<NoLabelSet>(
                        *sum,
                        buckets.iter().map(|bucket| bucket.1).sum(),
                        buckets,
                        None,
                    ),
                }?;
            }
        }
        Ok(())
    }
}

pub fn render(snapshot: &Snapshot, cluster: &ClusterMetrics) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("wasmill");
    let mut page = String::new();
    registry.register_collector(Box::new(Families(families(snapshot, cluster))));
    text::encode(&mut page, &registry).map(|()| page)
}
