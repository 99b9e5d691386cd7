//! `wasmill versions`

use std::path::Path;

use super::text::{table, word};
use super::{Format, connect};
use crate::cli::Error;
use crate::cluster::versions::{Version, Versions};
use crate::cluster::{Purpose, time_text};

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "SUB")]
    subscription: String,
    #[command(flatten)]
    format: Format,
}

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    let operator = connect(path, Purpose::Status).await?;
    operator.require_control()?;
    options
        .format
        .print(&operator.versions(&options.subscription)?, describe);
    Ok(())
}

fn describe(all: &Versions) -> String {
    let row = |version: &Version| {
        let is_wanted = all.wanted.as_ref() == Some(&version.id);
        [
            version.id.clone(),
            word(&version.state).replace('_', " ") + if is_wanted { ", wanted" } else { "" },
            version.label.clone().unwrap_or_else(|| "-".into()),
            version.hash.clone(),
            Some(version.nodes.join(","))
                .filter(|nodes| !nodes.is_empty())
                .unwrap_or("-".into()),
            time_text(version.at),
            version.who.clone(),
            version.why.clone(),
        ]
    };
    let titles = [
        "VERSION", "STATE", "LABEL", "CODE", "NODES", "TIME", "WHO", "WHY",
    ];
    let mut text = table(
        titles,
        all.versions.iter().map(row),
        "there are no versions yet",
    );
    let mut notes = Vec::new();
    if let Some(canary) = &all.canary {
        let finding = canary
            .finding
            .as_deref()
            .unwrap_or("no node has judged it yet");
        notes.push(format!("{} is a canary: {finding}", canary.version));
    }
    for version in all
        .versions
        .iter()
        .filter(|version| !version.reason.is_empty())
    {
        let state = word(&version.state).replace('_', " ");
        let reason = Vec::from_iter(version.reason.lines().take(2)).join(" ");
        notes.push(format!("{} is {state}: {reason:.300}", version.id));
    }
    notes.extend(
        all.previous
            .iter()
            .map(|id| format!("a rollback would go to {id}")),
    );
    if !notes.is_empty() {
        text += &format!("\n\n{}", notes.join("\n"));
    }
    text
}
