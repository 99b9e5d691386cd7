//! `wasmill dlq`

use std::path::Path;

use super::commands::{SendOptions, send};
use super::{Format, connect, text};
use crate::cli::Error;
use crate::cluster::wire::Action;
use crate::cluster::{Letters, Purpose, time_text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the newest dead letters. --json has their payloads too
    List {
        #[arg(value_name = "SUB")]
        subscription: String,
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
        /// Leave out this many of the newest
        #[arg(long, value_name = "N", default_value_t = 0)]
        skip: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Give the handler the dead letters that no redrive has reached yet
    Redrive {
        #[arg(value_name = "SUB")]
        subscription: String,
        /// Only this many
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
        #[command(flatten)]
        sending: SendOptions,
    },
}

pub async fn run(path: &Path, command: &Command) -> Result<(), Error> {
    match command {
        Command::List {
            subscription,
            limit,
            skip,
            format,
        } => {
            let letters = connect(path, Purpose::Command)
                .await?
                .dead_letters(subscription, *skip, *limit)
                .await?;
            format.print(&letters, describe);
            Ok(())
        }
        Command::Redrive {
            subscription,
            limit,
            sending,
        } => {
            send(
                path,
                Action::Redrive {
                    subscription: subscription.clone(),
                    limit: *limit,
                },
                sending,
            )
            .await
        }
    }
}

fn describe(Letters { letters, waiting }: &Letters) -> String {
    let rows = letters.iter().map(|letter| {
        let message = &letter.message;
        [
            letter.at.map(time_text).unwrap_or_default(),
            format!("{}/{}@{}", message.topic, message.partition, message.offset),
            message.attempts.to_string(),
            if letter.redriven { "yes" } else { "no" }.into(),
            message.error.clone(),
        ]
    });
    let table = text::table(
        ["TIME", "MESSAGE", "ATTEMPTS", "REDRIVEN", "ERROR"],
        rows,
        "there are no dead letters",
    );
    format!("{table}\n\nRecords in the dead-letter topic that no redrive has reached: {waiting}")
}
