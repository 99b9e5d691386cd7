//! From a node's snapshots to the subscriptions of its report, with rates between one and the next.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::cluster::wire::{
    DownDestination, FailingMessage, PartitionReport, PartitionState, STALE_AFTER, StepReport,
    SubscriptionReport, Work,
};
use crate::node::{
    HandlerReport, MessageOutcome, PartitionStatus, Phase, Snapshot, Status, Wanted,
};

/// A report is one record, whose size is limited.
const MAX_DESTINATIONS: usize = 20;
/// Rates over less than this would be mostly noise.
const MIN_SPAN: Duration = Duration::from_millis(900);
const AVERAGE_OVER: f64 = 30.0;

type Base = BTreeMap<String, (SubscriptionReport, Clocks)>;

/// In seconds: how long a subscription's calls have run, and for how long it has been measured.
#[derive(Clone, Copy, Default)]
struct Clocks {
    running: f64,
    measured: f64,
}

#[derive(Default)]
pub struct Reporter {
    /// What the rates are measured from, and when that was.
    base: Option<(Instant, Base)>,
}

impl Reporter {
    pub fn subscriptions(
        &mut self,
        catalog: &[Wanted],
        snapshot: &Snapshot,
        now: Instant,
    ) -> BTreeMap<String, SubscriptionReport> {
        let running = BTreeMap::from_iter(
            snapshot
                .subscriptions
                .iter()
                .filter(|each| !each.watching)
                .map(|each| (&each.name, each)),
        );
        let span = self.base.as_ref().map_or(MIN_SPAN, |(at, _)| now - *at);
        let seconds = (span >= MIN_SPAN).then_some(span.as_secs_f64());
        let describe = |wanted: &Wanted| {
            let config = &wanted.config;
            let running = running.get(&config.name);
            let status = running.map(|each| &each.status);
            let before = self
                .base
                .as_ref()
                .and_then(|(_, base)| base.get(&*config.name));
            let earlier = before.iter().flat_map(|(report, _)| &report.partitions);
            let earlier =
                BTreeMap::from_iter(earlier.map(|each| ((&*each.topic, each.partition), each)));
            let partitions = status.iter().flat_map(|status| &status.partitions);
            let report = SubscriptionReport {
                topics: config.topics.as_written().map(Into::into).collect(),
                left_out: config.topics.left_out().map(Into::into).collect(),
                group: config.group.clone(),
                dead_letter: config
                    .dead_letter
                    .as_ref()
                    .map(|template| template.as_str().to_owned()),
                // A node without this config cannot reach those of another cluster.
                outputs: if config.writes_elsewhere() {
                    Vec::new()
                } else {
                    config.outputs()
                },
                missing_topics: status
                    .map(|status| status.missing_topics.clone())
                    .unwrap_or_default(),
                exactly_once: config.is_exactly_once,
                stores: config.state.stores(),
                definition: config.definition.0.clone(),
                handler: HandlerReport {
                    waiting: wanted.waiting(),
                    ..wanted.handlers[0].report()
                },
                steps: StepReport::all(wanted, running.map_or(&[], |each| &each.usage)),
                work: status.map(|status| {
                    work(
                        status,
                        before.and_then(|(report, clocks)| Some((report.work.as_ref()?, *clocks))),
                        seconds,
                    )
                }),
                partitions: partitions
                    .map(|each| {
                        let before = earlier.get(&(&*each.id.topic, each.id.partition.0));
                        PartitionReport {
                            restoring: status
                                .and_then(|status| status.restoring.get(&each.id).cloned()),
                            ..partition(each, before.copied(), seconds, snapshot.quiet)
                        }
                    })
                    .collect(),
            };
            let measured = before.map_or(0.0, |(_, clocks)| clocks.measured) + span.as_secs_f64();
            let clocks = status.map(|status| Clocks {
                running: status.counters.running_seconds,
                measured: if status.phase == Phase::Running {
                    measured
                } else {
                    0.0
                },
            });
            (
                config.name.to_string(),
                (report, clocks.unwrap_or_default()),
            )
        };
        let all = BTreeMap::from_iter(catalog.iter().map(describe));
        let reports = all
            .iter()
            .map(|(name, (report, _))| (name.clone(), report.clone()))
            .collect();
        if seconds.is_some() {
            self.base = Some((now, all));
        }
        reports
    }
}

fn round(rate: f64) -> f64 {
    (rate.max(0.0) * 100.0).round() / 100.0
}

fn down_destinations(status: &Status) -> Vec<DownDestination> {
    let listed = status.down_destinations.iter().take(MAX_DESTINATIONS);
    let listed = listed.map(|down| DownDestination {
        destination: format!("{:.300}", down.name),
        since: crate::cluster::now() - down.outage.since.elapsed().as_millis() as i64,
        error: format!("{:.300}", down.outage.reason),
    });
    listed.collect()
}

fn work(status: &Status, before: Option<(&Work, Clocks)>, seconds: Option<f64>) -> Work {
    let counters = &status.counters;
    let mut work = Work {
        ready: status.phase == Phase::Running,
        probing: status.probing,
        done: counters.messages[MessageOutcome::Done as usize],
        dead_lettered: counters.messages[MessageOutcome::DeadLettered as usize],
        skipped: counters.messages[MessageOutcome::Skipped as usize],
        calls: counters.calls.iter().sum(),
        failed_calls: counters.failed_calls(),
        fuel: counters.fuel,
        call_seconds: counters.running_seconds + counters.waiting_seconds,
        predicted_seconds: counters.predicted_seconds,
        actual_seconds: counters.actual_seconds,
        iterator_stops: counters.iterator_stops,
        destinations_down: status.down_destinations.len() as u64,
        down_destinations: down_destinations(status),
        tables: status.tables.clone(),
        standby: status.standby.clone(),
        ..before.map(|(work, _)| work.clone()).unwrap_or_default()
    };
    if let (Some((old, Clocks { running, measured })), Some(seconds)) = (before, seconds) {
        let rate = |new: u64, old: u64| new.saturating_sub(old) as f64 / seconds;
        let ended = |work: &Work| work.done + work.dead_lettered + work.skipped;
        work.rate = round(rate(ended(&work), ended(old)));
        work.failure_rate = round(rate(work.failed_calls, old.failed_calls));
        // A plain mean at first, or a subscription that has just arrived would seem to cost nothing.
        let gain = (seconds / (measured + seconds).min(AVERAGE_OVER)).min(1.0);
        work.cores += gain * ((counters.running_seconds - running).max(0.0) / seconds - work.cores);
        work.fuel_rate += gain * (rate(work.fuel, old.fuel) - work.fuel_rate);
    }
    work
}

fn partition(
    status: &PartitionStatus,
    before: Option<&PartitionReport>,
    seconds: Option<f64>,
    quiet: bool,
) -> PartitionReport {
    let measured = || Some(round((status.done?.0 - before?.offset?) as f64 / seconds?));
    let clock = crate::cluster::now();
    let end_age = status.surveyed_at.map(|at| at.elapsed());
    PartitionReport {
        topic: status.id.topic.to_string(),
        partition: status.id.partition.0,
        state: if status.paused {
            PartitionState::Paused
        } else if quiet {
            PartitionState::Quiet
        } else if status.stuck > 0 {
            PartitionState::Stuck
        } else if status.failing > 0 {
            PartitionState::Retrying
        } else {
            PartitionState::Running
        },
        offset: status.done.map(i64::from),
        committed: status.committed.map(i64::from),
        end: status.end.map(i64::from),
        lag: status.lag(),
        lag_seconds: status.lag_seconds(clock).map(round),
        catch_up_seconds: status.catch_up_seconds.map(round),
        as_of: end_age.map(|age| clock - age.as_millis() as i64),
        stale: end_age.is_some_and(|age| age > STALE_AFTER),
        rate: measured()
            .or(before.map(|before| before.rate))
            .unwrap_or(0.0),
        in_flight: status.in_flight,
        trouble: status.worst_failure.as_ref().map(FailingMessage::shortened),
        restoring: None,
    }
}
