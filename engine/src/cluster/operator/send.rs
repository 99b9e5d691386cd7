//! Sends a command: to which nodes, for which partitions, and with what warnings.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Operator;
use super::forecast::Change;
use crate::cluster::refusal::Refusal;
use crate::cluster::view::LastReport;
use crate::cluster::wire::{ALL, Action, NodeRun, PartitionTarget, Record, Request};
use crate::cluster::{list, new_id, now};
use crate::config::split_handler_name;

const USUAL_TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;
pub const MAX_TEXT_CHARACTERS: usize = 1024;

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Order")]
#[serde(deny_unknown_fields)]
pub struct CommandRequest {
    pub action: Action,
    /// The sender's own word, in up to 1,024 characters.
    pub who: Option<String>,
    /// For the history, in up to 1,024 characters.
    #[serde(default)]
    pub why: String,
    /// How long it has to take effect, from 1 ms to 1 h. The default is 30 s. A redrive or a discard only has to start by then.
    pub timeout_ms: Option<u64>,
}

impl Operator {
    /// Returns the command's id, once its request is in the log.
    pub async fn send(&self, order: CommandRequest) -> Result<String, Refusal> {
        self.require_commanding()?;
        let who = order.who.unwrap_or_else(|| "the API".into());
        let timeout_ms = order.timeout_ms.unwrap_or(USUAL_TIMEOUT_MS);
        let is_too_long = |text: &str| text.chars().count() > MAX_TEXT_CHARACTERS;
        if is_too_long(&who)
            || is_too_long(&order.why)
            || !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms)
        {
            return Err(Refusal::Invalid(
                "`who` and `why` take 1024 characters at most, and the timeout 1 ms to 1 h".into(),
            ));
        }
        let partitions = self.partitions_for(&order.action).await?;
        let id = new_id();
        let at = now();
        let mut request = Request {
            id: id.clone(),
            at,
            expires_at: at + timeout_ms as i64,
            who,
            why: order.why,
            targets: self.targets_for(&order.action)?,
            action: order.action,
            partitions,
            warnings: Vec::new(),
        };
        request.warnings = self.warnings(&request)?;
        if matches!(request.action, Action::Seek { .. }) && request.targets.is_empty() {
            self.seek_unaided(request).await?;
        } else {
            self.write_request(request).await?;
        }
        self.link
            .read_back(|view| view.history.get(&id).is_some())
            .await;
        Ok(id)
    }

    /// A pause is stored before its request is sent. A resume is stored after its request, so that
    /// a node resets the attempts before it resumes.
    async fn write_request(&self, request: Request) -> Result<(), Refusal> {
        let stored = self.pause_records(&request);
        let is_resume = matches!(request.action, Action::Resume { .. });
        let sent = vec![Record::Request(request)];
        let steps = if is_resume {
            [sent, stored]
        } else {
            [stored, sent]
        };
        for records in steps {
            for written in Vec::from_iter(records.iter().map(|record| self.link.write(record))) {
                written.await?;
            }
        }
        Ok(())
    }

    async fn partitions_for(&self, action: &Action) -> Result<Vec<PartitionTarget>, Refusal> {
        let (Action::Pause {
            subscription,
            topic,
            partition,
            ..
        }
        | Action::Resume {
            subscription,
            topic,
            partition,
            ..
        }
        | Action::Seek {
            subscription,
            topic,
            partition,
            ..
        }
        | Action::Skip {
            subscription,
            topic,
            partition,
            ..
        }) = action.clone()
        else {
            return Ok(Vec::new());
        };
        let action = action.clone();
        self.ask(&subscription, move |known| {
            super::seek::resolve(known, topic.as_deref(), partition, &action)
        })
        .await
    }

    fn targets_for(&self, action: &Action) -> Result<Vec<NodeRun>, Refusal> {
        match action {
            Action::Trace { node }
            | Action::Quiet { node }
            | Action::Wake { node }
            | Action::Stop { node } => self.node_targets(node),
            Action::Rollback {
                subscription,
                to: None,
                force: false,
            } => self.holders(subscription),
            Action::Rollback { subscription, .. } | Action::Promote { subscription, .. } => {
                let is_old =
                    |node: &LastReport| has(node, subscription) && !node.knows_all_commands();
                let old = list(self.targets(is_old).into_iter().map(|target| target.node));
                if !old.is_empty() {
                    return Err(Refusal::Invalid(format!(
                        "nodes of the first release know only a plain rollback; upgrade {old} first"
                    )));
                }
                self.holders(subscription)
            }
            Action::Redrive {
                subscription,
                letters,
                ..
            } => Ok(vec![self.letters_target(subscription, letters, true)?]),
            Action::Discard {
                subscription,
                letters,
                ..
            } => Ok(vec![self.letters_target(subscription, letters, false)?]),
            Action::Cancel {
                subscription,
                command,
            } => Ok(vec![self.cancel_target(subscription, command.as_deref())?]),
            // A node of the first release would take a dry run for a seek, so the sender answers.
            Action::Seek {
                subscription,
                dry_run: true,
                ..
            } if !self
                .targets(|node| runs(node, subscription) && !node.knows_all_commands())
                .is_empty() =>
            {
                Ok(Vec::new())
            }
            Action::Pause { subscription, .. }
            | Action::Resume { subscription, .. }
            | Action::Seek { subscription, .. }
            | Action::Skip { subscription, .. } => {
                Ok(self.targets(|node| runs(node, subscription)))
            }
        }
    }

    /// The nodes that have the handler of this name.
    fn holders(&self, name: &str) -> Result<Vec<NodeRun>, Refusal> {
        self.know_handler(name)?;
        let holders = self.targets(|node| has(node, name));
        some(holders, "no running node has that subscription")
    }

    fn warnings(&self, request: &Request) -> Result<Vec<String>, Refusal> {
        let Action::Stop { .. } = request.action else {
            return Ok(self.shortened_pauses(request));
        };
        let change = Change {
            stop: request
                .targets
                .iter()
                .map(|target| target.node.clone())
                .collect(),
            ..Change::default()
        };
        let stranded = list(self.forecast(&change)?.stranded());
        Ok(Vec::from_iter(
            (!stranded.is_empty()).then(|| format!("no node is left to run {stranded}")),
        ))
    }

    fn targets(&self, wanted: impl Fn(&LastReport) -> bool) -> Vec<NodeRun> {
        let now = self.link.clock().as_of;
        let view = self.link.view();
        view.alive(now)
            .filter(|last_report| last_report.report.facts.commanding && wanted(last_report))
            .map(|last_report| last_report.node_run())
            .collect()
    }

    /// A node that is gone is sent the command all the same, under its last run, and the command expires.
    fn node_targets(&self, node: &str) -> Result<Vec<NodeRun>, Refusal> {
        if node == ALL {
            return some(
                self.targets(|_| true),
                "no node that takes commands is running",
            );
        }
        match self.link.view().nodes.get(node) {
            Some(last_report) if !last_report.report.facts.commanding => {
                Err(Refusal::Off("that node has `commanding.active = false`"))
            }
            Some(last_report) => Ok(vec![last_report.node_run()]),
            None => Ok(vec![NodeRun {
                node: format!("{node:.120}"),
                run: String::new(),
            }]),
        }
    }
}

fn has(node: &LastReport, handler: &str) -> bool {
    let (subscription, _) = split_handler_name(handler);
    let report = node.report.subscriptions.get(subscription);
    let mut handlers = report
        .into_iter()
        .flat_map(|report| report.handlers(subscription));
    handlers.any(|(name, _)| *name == *handler)
}

fn runs(node: &LastReport, subscription: &str) -> bool {
    let report = node.report.subscriptions.get(subscription);
    report.is_some_and(|report| report.work.is_some())
}

fn some(targets: Vec<NodeRun>, otherwise: &str) -> Result<Vec<NodeRun>, Refusal> {
    if targets.is_empty() {
        Err(Refusal::Unknown(otherwise.into()))
    } else {
        Ok(targets)
    }
}
