//! `wasmill dlq`

use std::path::Path;

use indicatif::HumanCount;

use super::commands::{SendOptions, send};
use super::{Format, connect, text};
use crate::cli::Error;
use crate::cluster::letters::{LetterQuery, LetterState, Letters};
use crate::cluster::wire::{Action, LetterId, Selection};
use crate::cluster::{Purpose, now, time_text};
use crate::config::StartFrom;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show dead letters, the newest first. --json has their payloads too
    List {
        #[command(flatten)]
        choice: Choice,
        /// Only those in this state
        #[arg(long)]
        state: Option<LetterState>,
        /// Count them by error
        #[arg(long)]
        groups: bool,
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
        /// Leave out this many of the newest
        #[arg(long, value_name = "N", default_value_t = 0)]
        skip: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Give waiting letters to the handler again
    Redrive(Work),
    /// Mark waiting letters as not to be redriven. They stay in their topic
    Discard(Work),
    /// End the redrive or discard that is under way
    Cancel {
        #[arg(value_name = "SUB")]
        subscription: String,
        #[command(flatten)]
        sending: SendOptions,
    },
}

#[derive(clap::Args)]
pub struct Choice {
    #[arg(value_name = "SUB")]
    subscription: String,
    /// Only this letter, as `dlq list` names it. It may be repeated
    #[arg(long = "id", value_name = "ID", value_delimiter = ',')]
    ids: Vec<LetterId>,
    /// Only those whose error holds this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    error: Option<String>,
    /// Only those with this error, exactly as `dlq list --groups` shows it
    #[arg(long, value_name = "ERROR", allow_hyphen_values = true)]
    group: Option<String>,
    /// Only those written at this time or later: one such as 2026-01-31T09:00:00Z, or "2h" for that long ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<i64>,
    /// Only those written before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<i64>,
}

#[derive(clap::Args)]
pub struct Work {
    #[command(flatten)]
    choice: Choice,
    /// Only this many: the oldest, one partition after another
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    #[command(flatten)]
    sending: SendOptions,
}

fn time(text: &str) -> Result<i64, &'static str> {
    match (text.trim().parse(), crate::cli::duration(text)) {
        (Ok(StartFrom::Time(time)), _) => Ok(time),
        (_, Ok(ago)) => Ok(now().saturating_sub(ago.as_millis().try_into().unwrap_or(i64::MAX))),
        _ => {
            Err("give a time with its zone, such as 2026-01-31T09:00:00Z, or a duration such as 2h")
        }
    }
}

impl Choice {
    fn selection(&self) -> Selection {
        Selection {
            ids: self.ids.clone(),
            error: self.error.clone(),
            group: self.group.clone(),
            since: self.since,
            until: self.until,
        }
    }
}

pub async fn run(path: &Path, command: &Command) -> Result<(), Error> {
    let (action, sending) = match command {
        Command::List {
            choice,
            state,
            groups,
            limit,
            skip,
            format,
        } => {
            let query = LetterQuery {
                selection: choice.selection(),
                state: *state,
                skip: *skip,
                limit: *limit,
            };
            let operator = connect(path, Purpose::Command).await?;
            let letters = operator.dead_letters(&choice.subscription, query).await?;
            let table = if *groups { by_error } else { one_by_one };
            format.print(&letters, |letters| {
                format!("{}\n\n{}", table(letters), totals(letters))
            });
            return Ok(());
        }
        Command::Redrive(Work {
            choice,
            limit,
            sending,
        }) => {
            let action = Action::Redrive {
                subscription: choice.subscription.clone(),
                limit: *limit,
                letters: choice.selection(),
            };
            (action, sending)
        }
        Command::Discard(Work {
            choice,
            limit,
            sending,
        }) => {
            let action = Action::Discard {
                subscription: choice.subscription.clone(),
                limit: *limit,
                letters: choice.selection(),
            };
            (action, sending)
        }
        Command::Cancel {
            subscription,
            sending,
        } => {
            let action = Action::Cancel {
                subscription: subscription.clone(),
                command: None,
            };
            (action, sending)
        }
    };
    send(path, action, sending).await
}

fn one_by_one(letters: &Letters) -> String {
    let rows = letters.letters.iter().map(|letter| {
        let message = &letter.message;
        [
            letter.id.to_string(),
            letter.at.map(time_text).unwrap_or_default(),
            format!("{}/{}@{}", message.topic, message.partition, message.offset),
            message.attempts.to_string(),
            text::word(&letter.state).replace('_', " "),
            message.error.clone(),
        ]
    });
    text::table(
        ["ID", "TIME", "MESSAGE", "ATTEMPTS", "STATE", "ERROR"],
        rows,
        "there are no such dead letters",
    )
}

fn by_error(letters: &Letters) -> String {
    let rows = letters.groups.iter().map(|group| {
        [
            group.counts.waiting.to_string(),
            group.counts.handled.to_string(),
            group.counts.failed_again.to_string(),
            group.counts.discarded.to_string(),
            group.last_at.map(time_text).unwrap_or_default(),
            group.error.clone(),
        ]
    });
    let titles = [
        "WAITING",
        "HANDLED",
        "FAILED AGAIN",
        "DISCARDED",
        "LAST",
        "ERROR",
    ];
    let mut table = text::table(titles, rows, "there are no such dead letters");
    table.extend(
        (letters.more_groups > 0).then(|| format!("\nand {} more errors", letters.more_groups)),
    );
    table
}

fn totals(letters: &Letters) -> String {
    let counts = &letters.counts;
    let [waiting, handled, failed_again, discarded] = [
        counts.waiting,
        counts.handled,
        counts.failed_again,
        counts.discarded,
    ]
    .map(HumanCount);
    let mut text = format!(
        "{waiting} waiting, {handled} handled, {failed_again} failed again, {discarded} discarded"
    );
    text.extend((!letters.complete).then_some(", among the topic's newest 1,000,000 records"));
    text.extend(
        letters
            .command
            .iter()
            .map(|id| format!("\nthe command {id} is at work on them")),
    );
    text
}
