//! The operator's commands. They talk to Kafka, and so need no node's address.

mod commands;
mod constraints;
mod deploy;
mod letters;
mod state;
mod status;
mod text;
mod versions;

use std::path::Path;
use std::time::Duration;

use super::{Error, say};
use crate::cluster::{Link, Operator, Purpose, Refusal};
use crate::config::Config;
pub use text::trace as describe_trace;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the nodes, subscriptions and partitions of the cluster
    Status(status::Options),
    /// Show the history of commands
    Commands(commands::History),
    /// Put a handler's code in Kafka, and wait until every node runs it or has refused it
    Deploy(deploy::Options),
    /// Show the versions of a subscription's handler, and what became of each
    Versions(versions::Options),
    #[command(flatten)]
    Send(commands::Command),
    /// List, redrive or discard a subscription's dead letters
    #[command(subcommand)]
    Dlq(letters::Command),
    /// Look into a subscription's stores
    #[command(subcommand)]
    State(state::Command),
    /// List or change how many nodes a topic or a subscription gets
    #[command(subcommand)]
    Constraints(constraints::Command),
    /// Stop listing a subscription that no running node has. Its offsets stay
    Forget {
        #[arg(value_name = "SUB")]
        subscription: String,
    },
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    fn print<T: serde::Serialize>(&self, value: &T, describe: impl FnOnce(&T) -> String) {
        // Keys, errors and reasons come from outside, and must not steer the terminal.
        let plain = |text: String| text.replace(|c: char| c.is_control() && c != '\n', " ");
        say(if self.json {
            serde_json::json!(value).to_string()
        } else {
            plain(describe(value))
        });
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(_) | Refusal::Off(_) => Self::Usage(refusal.to_string()),
            Refusal::Unknown(_) | Refusal::Unavailable(_) => Self::Failed(refusal.to_string()),
        }
    }
}

pub async fn run(path: &Path, command: &Command) -> Result<(), Error> {
    match command {
        Command::Status(options) => status::run(path, options).await,
        Command::Commands(options) => commands::history(path, options).await,
        Command::Deploy(options) => deploy::run(path, options).await,
        Command::Versions(options) => versions::run(path, options).await,
        Command::Send(command) => commands::run(path, command).await,
        Command::Dlq(command) => letters::run(path, command).await,
        Command::State(command) => state::run(path, command).await,
        Command::Constraints(command) => constraints::run(path, command).await,
        Command::Forget { subscription } => {
            connect(path, Purpose::Command)
                .await?
                .forget(subscription)
                .await?;
            say(format!("{subscription} is no longer listed"));
            Ok(())
        }
    }
}

/// Who gives a command, for the history.
fn user() -> String {
    let user = std::env::var("USER")
        .unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw()));
    format!(
        "{user}@{}",
        rustix::system::uname().nodename().to_string_lossy()
    )
}

pub(super) async fn connect(path: &Path, purpose: Purpose) -> Result<Operator, Error> {
    let link = Link::open(Config::load_for_operator(path)?.into(), purpose)
        .map_err(Error::failed("cannot start"))?;
    let _ = tokio::time::timeout(
        CONNECT_TIMEOUT,
        link.changes()
            .wait_for(|health| health.loaded || health.failed),
    )
    .await;
    match link.health() {
        health if health.loaded => Ok(Operator::new(link, None)),
        health => Err(Error::Failed(format!(
            "cannot reach the cluster: {}",
            health.error.unwrap_or_else(|| "it timed out".into())
        ))),
    }
}
