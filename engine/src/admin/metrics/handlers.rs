//! The metrics of each handler, and of each stage that messages pass.

use std::sync::Arc;

use super::family::Sample::{Count, Gauge, Seconds};
use super::family::{Family, Labels, Sample, by_outcome, label, plain_label, reason_label};
use crate::node::{HandlerSnapshot, Snapshot, Usage};

type Samples = Vec<(Labels, Sample)>;

fn labelled(
    subscription: &str,
    step: Option<&str>,
    samples: Samples,
) -> impl Iterator<Item = (Labels, Sample)> {
    let mut own = label("subscription", subscription);
    own.extend(step.map(|step| ("step", step.into())));
    let samples = samples.into_iter();
    samples.map(move |(labels, sample)| ([own.clone(), labels].concat(), sample))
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

pub fn families(snapshot: &Snapshot) -> Vec<Family> {
    let several = |name, help, read: &dyn Fn(&HandlerSnapshot) -> Samples| {
        let samples = snapshot.subscriptions.iter().flat_map(|each| {
            let handlers = each.handlers.iter();
            handlers
                .flat_map(|handler| labelled(&each.name, handler.step.as_deref(), read(handler)))
        });
        Family {
            name,
            help,
            samples: samples.collect(),
        }
    };
    let one = |name, help, read: fn(&HandlerSnapshot) -> Sample| {
        several(name, help, &|each| vec![(vec![], read(each))])
    };
    let by_step = |name, help, read: fn(&Usage) -> Samples| {
        let samples = snapshot.subscriptions.iter().flat_map(|each| {
            let stages = each.usage.iter();
            stages.flat_map(move |(step, usage)| labelled(&each.name, Some(step), read(usage)))
        });
        Family {
            name,
            help,
            samples: samples.collect(),
        }
    };
    vec![
        by_step(
            "step_calls",
            "Calls of one step, or of decoding or encoding",
            |usage| {
                by_outcome(
                    &["done", "retry", "reject", "fault"],
                    &[usage.done, usage.retries, usage.rejects, usage.faults],
                )
            },
        ),
        by_step("step_fuel", "Their fuel", |usage| {
            vec![(vec![], Count(usage.fuel))]
        }),
        by_step("step_seconds", "Their time", |usage| {
            vec![(vec![], Seconds(usage.seconds))]
        }),
        several("handler_info", "The handler that runs", &|s| {
            let text = |text: &Option<String>| text.clone().unwrap_or_default();
            let labels = vec![
                ("hash", s.report.hash.clone()),
                ("version", text(&s.report.version)),
                ("label", plain_label(&text(&s.report.label))),
            ];
            vec![(labels, Gauge(1))]
        }),
        several("handler_canary", "1 while this version is a canary", &|s| {
            let version = s.report.canary.as_ref().map(|canary| &*canary.version);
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
            |s| Gauge(s.report.since),
        ),
        one(
            "handler_probation_remaining",
            "Successes that it still owes",
            |s| Gauge(s.report.probation_remaining.into()),
        ),
        several("handler_reloads", "Changes of the handler", &|s| {
            by_outcome(
                &["loaded", "refused", "rolled_back"],
                &[s.report.loads, s.report.refusals, s.report.rollbacks],
            )
        }),
        several(
            "handler_refused",
            "1 while the configured version does not run",
            &|s| {
                let (hash, reason) = s
                    .report
                    .refusal
                    .as_ref()
                    .map_or(("", ""), |(hash, reason)| (hash, reason));
                vec![(
                    [label("hash", hash), reason_label(reason)].concat(),
                    Gauge(s.report.refusal.is_some().into()),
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
