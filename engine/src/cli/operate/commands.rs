//! Sending a command and waiting for its result, and `wasmill commands`.

use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar};

use super::{Format, connect, text, user};
use crate::cli::logging::SCREEN;
use crate::cli::{Error, note};
use crate::cluster::wire::{ALL, Action};
use crate::cluster::{self, CommandRequest, Operator, Purpose, State};

/// Where stderr is no terminal.
const NOTE_PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what each poller, worker and lane of a node is doing
    Trace(Nodes),
    /// Have a node finish its work and take no more, but keep its partitions
    Quiet(Nodes),
    /// Undo `quiet`
    Wake(Nodes),
    /// Stop a node gracefully
    Stop(Nodes),
    /// Pause partitions, on whichever node they are or will be
    Pause {
        #[command(flatten)]
        scope: Scope,
        /// How long, such as "10m". 0 is until a resume
        #[arg(long = "for", value_name = "D", value_parser = crate::cli::duration, default_value = "0")]
        span: Duration,
        /// Leave partitions that are paused already as they are
        #[arg(long)]
        keep_existing: bool,
    },
    /// End a pause
    Resume {
        #[command(flatten)]
        scope: Scope,
        /// Give failing messages all their attempts again, and try them at once
        #[arg(long)]
        reset_attempts: bool,
    },
    /// Move partitions to another offset
    Seek {
        #[command(flatten)]
        scope: Scope,
        /// An offset, a time such as 2026-01-31T09:00:00Z, earliest or latest
        #[arg(long, value_name = "PLACE")]
        to: String,
        /// Only say what would happen, and how many messages would be skipped or handled again
        #[arg(long)]
        dry_run: bool,
        /// End the partitions' pause too
        #[arg(long)]
        resume: bool,
        /// Leave a partition that is past the target where it is
        #[arg(long)]
        unless_past: bool,
    },
    /// Give up on the one message that a partition is stuck on
    Skip {
        #[command(flatten)]
        scope: Scope,
        #[arg(long, value_name = "N")]
        offset: i64,
    },
    /// Trust a handler's canary now, and run it on all partitions
    Promote {
        #[arg(value_name = "SUB")]
        subscription: String,
        #[command(flatten)]
        sending: SendOptions,
    },
    /// End a canary, or go back to an earlier version of a handler, on every node
    Rollback {
        #[arg(value_name = "SUB")]
        subscription: String,
        /// A version's id, its label, or the hash of its code [default: the one before]
        #[arg(long, value_name = "VERSION")]
        to: Option<String>,
        /// Go to it even if the engine has refused it. It is then on probation again
        #[arg(long, requires = "to")]
        force: bool,
        #[command(flatten)]
        sending: SendOptions,
    },
}

#[derive(clap::Args)]
pub struct SendOptions {
    /// The reason, for the history
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    why: String,
    /// How long the command has to take effect, or a redrive to start
    #[arg(long, value_name = "D", value_parser = crate::cli::duration, default_value = "30s")]
    timeout: Duration,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Nodes {
    /// A node's id, as `wasmill status` shows it
    #[arg(required_unless_present = "all")]
    node: Option<String>,
    /// Every node
    #[arg(long, conflicts_with = "node")]
    all: bool,
    #[command(flatten)]
    sending: SendOptions,
}

#[derive(clap::Args)]
pub struct Scope {
    #[arg(value_name = "SUB")]
    subscription: String,
    /// Only this topic
    #[arg(long, value_name = "T")]
    topic: Option<String>,
    /// Only this partition
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    #[command(flatten)]
    sending: SendOptions,
}

pub async fn run(path: &Path, command: &Command) -> Result<(), Error> {
    let node = |nodes: &Nodes| nodes.node.clone().unwrap_or_else(|| ALL.into());
    macro_rules! scoped {
        ($kind:ident, $scope:ident $(, $key:ident: $value:expr)*) => {{
            let subscription = $scope.subscription.clone();
            let topic = $scope.topic.clone();
            let partition = $scope.partition;
            (Action::$kind { subscription, topic, partition $(, $key: $value)* }, &$scope.sending)
        }};
    }
    let (action, sending) = match command {
        Command::Trace(nodes) => (Action::Trace { node: node(nodes) }, &nodes.sending),
        Command::Quiet(nodes) => (Action::Quiet { node: node(nodes) }, &nodes.sending),
        Command::Wake(nodes) => (Action::Wake { node: node(nodes) }, &nodes.sending),
        Command::Stop(nodes) => (Action::Stop { node: node(nodes) }, &nodes.sending),
        Command::Pause {
            scope,
            span,
            keep_existing,
        } => {
            scoped!(Pause, scope, for_ms: millis(*span), keep_existing: *keep_existing)
        }
        Command::Resume {
            scope,
            reset_attempts,
        } => scoped!(Resume, scope, reset_attempts: *reset_attempts),
        Command::Seek {
            scope,
            to,
            dry_run,
            resume,
            unless_past,
        } => {
            scoped!(Seek, scope, to: to.clone(), dry_run: *dry_run, resume: *resume, unless_past: *unless_past)
        }
        Command::Skip { scope, offset } => scoped!(Skip, scope, offset: *offset),
        Command::Promote {
            subscription,
            sending,
        } => (
            Action::Promote {
                subscription: subscription.clone(),
                version: None,
            },
            sending,
        ),
        Command::Rollback {
            subscription,
            to,
            force,
            sending,
        } => (
            Action::Rollback {
                subscription: subscription.clone(),
                to: to.clone(),
                force: *force,
            },
            sending,
        ),
    };
    send(path, action, sending).await
}

fn millis(span: Duration) -> u64 {
    span.as_micros()
        .div_ceil(1000)
        .try_into()
        .unwrap_or(u64::MAX)
}

pub async fn send(
    path: &Path,
    action: Action,
    SendOptions {
        why,
        timeout,
        format,
    }: &SendOptions,
) -> Result<(), Error> {
    let operator = connect(path, Purpose::Command).await?;
    let id = operator
        .send(CommandRequest {
            action,
            who: Some(user()),
            why: why.clone(),
            timeout_ms: Some(millis(*timeout)),
        })
        .await?;
    let command = follow(&operator, &id).await?;
    format.print(&command, |command| text::results(command).join("\n"));
    match command.state {
        State::Done => Ok(()),
        State::Expired => Err(Error::Failed("the command expired".into())),
        _ => Err(Error::Failed("the command failed".into())),
    }
}

/// Waits for the command's end, and meanwhile shows how far a redrive has come.
async fn follow(operator: &Operator, id: &str) -> Result<cluster::Command, Error> {
    let bar = SCREEN.add(ProgressBar::new_spinner());
    let mut noted_at = Instant::now();
    loop {
        let command = operator
            .await_command(id, Duration::from_millis(250))
            .await?;
        if command.state.is_final() {
            bar.finish_and_clear();
            return Ok(command);
        }
        let Some((counts, subscription)) = command
            .progress
            .as_ref()
            .zip(command.request.action.letters_of())
        else {
            continue;
        };
        let progress = match counts.total {
            Some(total) => format!(
                "{} of {} letters",
                HumanCount(counts.ended()),
                HumanCount(total)
            ),
            None => "choosing the letters".into(),
        };
        let line =
            format!("{progress}; `wasmill dlq cancel {subscription}` ends it, and Ctrl-C does not");
        if !bar.is_hidden() {
            bar.set_message(line);
        } else if noted_at.elapsed() >= NOTE_PROGRESS_EVERY {
            noted_at = Instant::now();
            note(line);
        }
    }
}

#[derive(clap::Args)]
pub struct History {
    /// Show this command in full
    id: Option<String>,
    /// How many to show, the newest first
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Only those below this serial number
    #[arg(long, value_name = "SERIAL")]
    before: Option<i64>,
    #[command(flatten)]
    format: Format,
}

pub async fn history(
    path: &Path,
    History {
        id,
        limit,
        before,
        format,
    }: &History,
) -> Result<(), Error> {
    let operator = connect(path, Purpose::History).await?;
    match id {
        Some(id) => format.print(
            &operator.await_command(id, Duration::ZERO).await?,
            |command| {
                format!(
                    "{}\n\n{}",
                    text::history(std::slice::from_ref(command)),
                    text::results(command).join("\n")
                )
            },
        ),
        None => format.print(&operator.history(*before, *limit)?, |commands| {
            text::history(commands)
        }),
    }
    Ok(())
}
