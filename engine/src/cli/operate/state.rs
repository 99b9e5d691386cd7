//! `wasmill state`

use std::path::Path;

use indicatif::HumanCount;

use super::text::{table, word};
use super::{Format, connect};
use crate::cli::Error;
use crate::cluster::state::{KeyState, StoredTimer, StoredValue};
use crate::cluster::wire::Work;
use crate::cluster::{Purpose, time_text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show one key's values and timers, as they are committed
    Get {
        #[arg(value_name = "SUB")]
        subscription: String,
        /// The messages' key, as it is in Kafka
        key: String,
        /// The key is given in base64
        #[arg(long)]
        base64: bool,
        /// Search only this partition
        #[arg(long, value_name = "N")]
        partition: Option<i32>,
        #[command(flatten)]
        format: Format,
    },
}

pub async fn run(path: &Path, command: &Command) -> Result<(), Error> {
    let Command::Get {
        subscription,
        key,
        base64,
        partition,
        format,
    } = command;
    let operator = connect(path, Purpose::Status).await?;
    let state = operator
        .key_state(subscription, key, *base64, *partition)
        .await?;
    format.print(&state, describe);
    Ok(())
}

fn describe(state: &KeyState) -> String {
    let value = |stored: &StoredValue| {
        let base64 = stored
            .value
            .base64
            .as_ref()
            .map(|text| format!("base64 {text}"));
        [
            stored.store.clone(),
            stored.name.clone(),
            stored.partition.to_string(),
            stored.written_at.map_or("-".into(), time_text),
            stored.value.size.to_string(),
            stored.value.text.clone().or(base64).unwrap_or_default(),
        ]
    };
    let timer = |timer: &StoredTimer| {
        let step = timer.step.as_ref().map(|step| format!("{step}/"));
        [
            step.unwrap_or_default() + &timer.name,
            timer.partition.to_string(),
            word(&timer.clock),
            time_text(timer.at),
        ]
    };
    let titles = ["STORE", "NAME", "PARTITION", "WRITTEN", "BYTES", "VALUE"];
    let mut parts = vec![table(titles, state.values.iter().map(value), "no values")];
    parts.extend(
        state
            .truncated
            .then(|| "there are more values than these".into()),
    );
    parts.push(table(
        ["TIMER", "PARTITION", "CLOCK", "DUE"],
        state.timers.iter().map(timer),
        "no timers",
    ));
    parts.join("\n\n")
}

/// What `wasmill status` says of one node's tables and standby copies.
pub fn on_node(node: &str, work: &Work) -> Vec<String> {
    let tables = work.tables.iter().map(|table| {
        let mut facts = Vec::from_iter((!table.ready).then(|| "loading".to_owned()));
        facts.extend(table.lag.map(|lag| format!("lag {}", HumanCount(lag))));
        facts.extend(table.error.clone());
        format!("table {} on {node}: {}", table.name, facts.join(", "))
    });
    let standby = work.standby.iter().map(|standby| {
        format!(
            "standby on {node}: {} partitions, lag {}",
            standby.partitions,
            HumanCount(standby.lag)
        )
    });
    tables.chain(standby).collect()
}
