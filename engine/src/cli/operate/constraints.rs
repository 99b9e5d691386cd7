//! `wasmill constraints`

use std::num::NonZeroU32;
use std::path::Path;

use super::{Format, connect, text};
use crate::cli::Error;
use crate::cluster::{Change, ConstraintChange, Operator, Purpose, Subject};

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
    /// Only say where subscriptions would run
    #[arg(long)]
    dry_run: bool,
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
        Command::Set { target, nodes, .. } if target.dry_run => {
            let nodes = u32::try_from(*nodes).ok().and_then(NonZeroU32::new);
            let nodes = nodes
                .ok_or_else(|| Error::Usage("the number of consumers must be 1 or more".into()))?;
            return forecast(&operator, names(target)?, Some(nodes), &target.format);
        }
        Command::Remove(target) if target.dry_run => {
            return forecast(&operator, names(target)?, None, &target.format);
        }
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
    format.print(&constraints.listed(), |_| {
        text::table(
            ["CONSTRAINT", "NODES", "REASON"],
            rows,
            "there are no constraints",
        )
    });
    Ok(())
}

fn forecast(
    operator: &Operator,
    names: Vec<String>,
    nodes: Option<NonZeroU32>,
    format: &Format,
) -> Result<(), Error> {
    let change = Change {
        constraints: names
            .into_iter()
            .map(|name| ConstraintChange { name, nodes })
            .collect(),
        ..Change::default()
    };
    format.print(&operator.forecast(&change)?, |forecast| {
        let nodes = |ids: &[String]| {
            if ids.is_empty() {
                "no node".into()
            } else {
                ids.join(", ")
            }
        };
        let rows = forecast.subscriptions.iter().map(|each| {
            [
                each.name.clone(),
                nodes(&each.before),
                nodes(&each.after),
                each.constraint.clone().unwrap_or_default(),
            ]
        });
        text::table(
            ["SUBSCRIPTION", "RUNS ON", "WOULD RUN ON", "CONSTRAINT"],
            rows,
            "no subscription would be affected",
        )
    });
    Ok(())
}
