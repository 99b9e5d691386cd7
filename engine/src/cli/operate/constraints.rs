//! `wasmill constraints`

use std::path::Path;

use super::{Format, connect, text};
use crate::cli::Error;
use crate::cluster::{Purpose, Subject};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show all constraints
    List(Format),
    /// Have a topic's subscriptions, or one subscription, run on this many nodes
    Set {
        #[command(flatten)]
        target: Target,
        #[arg(value_name = "NODES")]
        nodes: i64,
        /// Why, for whoever finds it later
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Go back to the default
    Remove(Target),
}

#[derive(clap::Args)]
pub struct Target {
    /// The topic. It may be left out for a subscription that the config or a node has
    #[arg(long, value_name = "T", required_unless_present = "subscription")]
    topic: Option<String>,
    /// Only this subscription
    #[arg(long, value_name = "SUB")]
    subscription: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(path: &Path, command: &Command) -> Result<(), Error> {
    let operator = connect(path, Purpose::Command).await?;
    let names = |Target {
                     topic,
                     subscription,
                     ..
                 }: &Target|
     -> Result<Vec<String>, Error> {
        Ok(match (topic, subscription) {
            (Some(topic), Some(name)) => vec![format!("{topic}${name}")],
            (None, Some(name)) => operator.constraint_names(name).map_err(|refusal| {
                Error::Usage(format!(
                    "{refusal}; if it does not exist yet, give --topic too"
                ))
            })?,
            (topic, None) => topic.iter().cloned().collect(),
        })
    };
    match command {
        Command::List(_) => {}
        Command::Set {
            target,
            nodes,
            reason,
        } => {
            for name in names(target)? {
                operator
                    .set_constraint(Subject::of(&name), &name, *nodes, reason.clone())
                    .await?;
            }
        }
        Command::Remove(target) => {
            for name in names(target)? {
                operator.remove_constraint(&name).await?;
            }
        }
    }
    let (Command::List(format)
    | Command::Set {
        target: Target { format, .. },
        ..
    }
    | Command::Remove(Target { format, .. })) = command;
    let constraints = operator.constraints()?;
    let rows = constraints.0.values().map(|each| {
        [
            each.name.clone(),
            each.nodes.to_string(),
            each.reason.clone().unwrap_or_default(),
        ]
    });
    format.print(&constraints.to_json(), |_| {
        text::table(
            ["CONSTRAINT", "NODES", "REASON"],
            rows,
            "there are no constraints",
        )
    });
    Ok(())
}
