//! The metrics of stores, timers and tables.

use super::family::{Family, Labels, Sample, label};
use crate::node::{Counters, Snapshot, Status};

pub fn families(snapshot: &Snapshot) -> Vec<Family> {
    let several = |name, help, read: &dyn Fn(&Status) -> Vec<(Labels, Sample)>| {
        Family::by_subscription(name, help, snapshot, &|each| read(&each.status))
    };
    let count = |name, help, read: fn(&Counters) -> u64| {
        several(name, help, &|status| {
            vec![(vec![], Sample::Count(read(&status.counters)))]
        })
    };
    vec![
        Family {
            name: "state_bytes",
            help: "Disk that stores and tables take",
            samples: vec![(vec![], Sample::Gauge(snapshot.state_bytes.unwrap_or(0)))],
        },
        count("state_changes", "Records written to changelogs", |t| {
            t.state_changes
        }),
        count(
            "timers_fired",
            "Timers that fired and were committed",
            |t| t.timers_fired,
        ),
        count("restored_records", "Records read from changelogs", |t| {
            t.restored_records
        }),
        several(
            "restoring_partitions",
            "Partitions that wait for their stores or tables",
            &|status| vec![(vec![], Sample::Gauge(status.restoring.len() as u64))],
        ),
        several(
            "restore_remaining",
            "Offsets of changelogs that those have yet to read",
            &|status| {
                let remaining = status.restoring.values().map(|each| each.remaining);
                vec![(vec![], Sample::Gauge(remaining.sum()))]
            },
        ),
        several(
            "standby_lag",
            "Offsets of changelogs that standby copies lack",
            &|status| {
                let lag = status.standby.as_ref().map_or(0, |standby| standby.lag);
                vec![(vec![], Sample::Gauge(lag))]
            },
        ),
        several(
            "table_lag",
            "Offsets of its topic that a table lacks",
            &|status| {
                let known = status
                    .tables
                    .iter()
                    .filter_map(|table| Some((&table.name, table.lag?)));
                known
                    .map(|(name, lag)| (label("table", name), Sample::Gauge(lag)))
                    .collect()
            },
        ),
        count(
            "table_records_passed_over",
            "Records of tables that had no key or did not decode",
            |t| t.table_records_passed_over,
        ),
    ]
}
