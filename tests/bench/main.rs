//! The benchmark. `tests/benchmark` builds it and starts Kafka.
//!
//! `docs/how-it-works/performance.md` has the figures, and each module's comment has its method.
//! The profiles there are shares of the node's CPU time, from `perf record -e cpu-clock`.
#![allow(clippy::unwrap_used)]

mod bare;
mod builtins;
mod cdc;
mod checksums;
mod command;
mod contender;
mod control;
mod data;
mod deploy;
mod exactly_once;
mod idle;
mod languages;
mod latency;
mod memory;
mod network;
mod ordering;
mod prediction;
mod proxy;
mod push;
mod race;
mod rejects;
mod reload;
mod state;
mod thousand;
mod throughput;
mod tracing;

const PARTITIONS: i32 = 4;

fn main() {
    let parts: [(&str, fn()); _] = [
        ("empty", throughput::empty),
        ("transform", throughput::transform),
        ("builtins", builtins::run),
        ("cdc", cdc::run),
        ("exactly-once", exactly_once::run),
        ("state", state::count),
        ("restore", state::restore),
        ("latency", latency::run),
        ("network", network::throughput),
        ("network-latency", network::latency),
        ("ordering", ordering::run),
        ("rejects", rejects::run),
        ("checksums", checksums::run),
        ("tracing", tracing::run),
        ("workers", throughput::workers),
        ("scale", throughput::scale),
        ("memory", memory::run),
        ("prediction", prediction::run),
        ("reload", reload::run),
        ("deploy", deploy::run),
        ("languages", languages::run),
        ("command", command::run),
        ("push", push::run),
        ("tenants", push::tenants),
        ("control", control::run),
        ("idle", idle::run),
        ("thousand", thousand::run),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if wanted.first().is_some_and(|word| word == "bare") {
        return bare::main(&wanted[1..]);
    }
    let names = parts.map(|(name, _)| name);
    assert!(
        wanted.iter().all(|name| names.contains(&name.as_str())),
        "the parts are {names:?}"
    );
    for (name, run) in parts
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        println!("\n## {name}\n");
        let before = ticks();
        run();
        let after = ticks();
        let (stolen, all) = (after.0 - before.0, after.1 - before.1);
        println!(
            "\nThe hypervisor withheld {:.0}% of the cores' time.",
            100.0 * stolen / all
        );
    }
}

/// The time that the cores had work but were not run, and all their time.
fn ticks() -> (f64, f64) {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let kinds: Vec<f64> = stat
        .split_whitespace()
        .skip(1)
        .take(8)
        .map(|ticks| ticks.parse().unwrap())
        .collect();
    (kinds[7], kinds.iter().sum())
}

/// How often each contender runs.
fn rounds() -> usize {
    std::env::var("ROUNDS").map_or(3, |rounds| rounds.parse().unwrap())
}

/// Every round runs each of `N` in turn, so that a slow spell of the machine falls on all alike. Returns each one's rounds.
fn take_turns<T, const N: usize>(mut run: impl FnMut(usize) -> T) -> [Vec<T>; N] {
    let mut results = [(); N].map(|()| Vec::new());
    for _ in 0..rounds() {
        results
            .iter_mut()
            .enumerate()
            .for_each(|(index, rounds)| rounds.push(run(index)));
    }
    results
}

/// The least, the median and the greatest.
fn spread(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [
        values[0],
        values[values.len() / 2],
        values[values.len() - 1],
    ]
}
