//! What a node has done, for a person to read.

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::HumanCount;

use crate::node::{Fate, Snapshot, Tally};

pub fn count(tally: &Tally, fate: Fate) -> HumanCount {
    HumanCount(tally.messages[fate as usize])
}

pub fn failed_tries(tally: &Tally) -> HumanCount {
    HumanCount(tally.failed_calls())
}

/// What each subscription has done, on all the nodes in the snapshot.
pub fn tallies(snapshot: &Snapshot) -> BTreeMap<&str, Tally> {
    let mut tallies: BTreeMap<_, Tally> = BTreeMap::new();
    let running = snapshot.subscriptions.iter().map(|each| (&each.name, &each.status.tally));
    for (name, tally) in running.chain(snapshot.retired.iter().map(|(name, tally)| (name, tally))) {
        *tallies.entry(&**name).or_default() += tally.clone();
    }
    tallies
}

/// A line for each subscription, and one for the whole.
pub fn table(snapshot: &Snapshot, elapsed: Duration) -> String {
    let mut lines = Vec::new();
    let mut total = 0;
    for (name, tally) in &tallies(snapshot) {
        total += tally.messages.iter().sum::<u64>();
        lines.push(format!(
            "{}: {} done, {} dead-lettered, {} skipped; {} outputs, {} failed tries",
            name,
            count(tally, Fate::Done),
            count(tally, Fate::DeadLettered),
            count(tally, Fate::Skipped),
            HumanCount(tally.outputs),
            failed_tries(tally),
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
