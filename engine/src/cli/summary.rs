//! What a node has done, for a person to read.

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::HumanCount;

use crate::node::{Counters, MessageOutcome, Snapshot};

pub fn count(counters: &Counters, outcome: MessageOutcome) -> HumanCount {
    HumanCount(counters.messages[outcome as usize])
}

pub fn failed_tries(counters: &Counters) -> HumanCount {
    HumanCount(counters.failed_calls())
}

/// What each subscription has done, on all the nodes in the snapshot.
pub fn tallies(snapshot: &Snapshot) -> BTreeMap<&str, Counters> {
    let mut tallies: BTreeMap<_, Counters> = BTreeMap::new();
    let running = snapshot
        .subscriptions
        .iter()
        .map(|each| (&each.name, &each.status.counters));
    for (name, counters) in running.chain(
        snapshot
            .retired
            .iter()
            .map(|(name, counters)| (name, counters)),
    ) {
        *tallies.entry(&**name).or_default() += counters.clone();
    }
    tallies
}

/// A line for each subscription, and one for the whole.
pub fn table(snapshot: &Snapshot, elapsed: Duration) -> String {
    let mut lines = Vec::new();
    let mut total = 0;
    for (name, counters) in &tallies(snapshot) {
        total += counters.messages.iter().sum::<u64>();
        lines.push(format!(
            "{}: {} done, {} dead-lettered, {} skipped; {} outputs, {} failed attempts",
            name,
            count(counters, MessageOutcome::Done),
            count(counters, MessageOutcome::DeadLettered),
            count(counters, MessageOutcome::Skipped),
            HumanCount(counters.outputs),
            failed_tries(counters),
        ));
    }
    let seconds = elapsed.as_secs_f64();
    lines.push(format!(
        "{} messages in {seconds:.1} s ({} a second)",
        HumanCount(total),
        HumanCount((total as f64 / seconds) as u64)
    ));
    lines.join("\n")
}
