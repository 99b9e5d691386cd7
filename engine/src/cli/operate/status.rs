//! `wasmill status`

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use indicatif::HumanCount;

use super::text::{ago, span, table, word};
use super::{Format, connect};
use crate::cli::{Error, say};
use crate::cluster::status::{OnNode, Partition, Status, Subscription};
use crate::cluster::wire::{HandlerReport, PartitionState, StepReport};
use crate::cluster::{Purpose, time_text};
use crate::node::Usage;

const SURVEY_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    /// Only this subscription
    #[arg(value_name = "SUB")]
    subscription: Option<String>,
    /// Show it again every two seconds
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(
    path: &Path,
    Options {
        subscription,
        watch,
        format,
    }: &Options,
) -> Result<(), Error> {
    let operator = connect(path, Purpose::Status).await?;
    if !operator.link.config.has_control() {
        return Err(Error::Usage(
            "commanding and workload are both off, so nodes send no reports\n  help: ask a node for /api/v1/status"
                .into(),
        ));
    }
    loop {
        let mut status = operator
            .surveyed_status(subscription.as_deref(), SURVEY_PATIENCE)
            .await;
        status
            .subscriptions
            .retain(|each| subscription.as_ref().is_none_or(|only| *only == each.name));
        if let (Some(name), []) = (subscription, &status.subscriptions[..]) {
            return Err(Error::Failed(format!("there is no subscription {name:?}")));
        }
        if *watch && !format.json && std::io::stdout().is_terminal() {
            say("\x1b[2J\x1b[H");
        }
        format.print(&status, describe);
        if !watch {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

fn describe(status: &Status) -> String {
    let leader = status.leader.as_deref().unwrap_or("none");
    let mut parts = vec![format!(
        "cluster {} at {}; leader: {leader}",
        status.cluster,
        time_text(status.at)
    )];
    parts.extend(status.control_error.iter().map(|error| {
        format!(
            "Kafka cannot be reached: {error}\nThis is the last known state, of {}.",
            ago(status.at, status.as_of)
        )
    }));
    let nodes = status.nodes.iter().map(|node| {
        let note = node
            .facts
            .config_refusal
            .as_ref()
            .map(|refusal| format!("its config was refused: {refusal}"));
        [
            node.id.clone(),
            word(&node.state),
            format!(
                "{} s ago",
                (status.at.saturating_sub(node.last_seen) / 1000).max(0)
            ),
            format!("{:.2} of {}", node.cores, node.facts.workers),
            node.subscriptions.len().to_string(),
            node.facts.version.clone(),
            note.unwrap_or_default(),
        ]
    });
    parts.push(table(
        [
            "NODE",
            "STATE",
            "SEEN",
            "CORES",
            "SUBSCRIPTIONS",
            "VERSION",
            "",
        ],
        nodes,
        "no node has reported lately",
    ));
    parts.extend(
        status
            .subscriptions
            .iter()
            .map(|each| subscription(each, status.at)),
    );
    parts.join("\n\n")
}

fn subscription(each: &Subscription, now: i64) -> String {
    let mut head = format!("{}: {}; ", each.name, each.topics.join(", "));
    head.extend((!each.running).then_some("not running; "));
    head += &each.lag.map_or("lag unknown".into(), |lag| {
        format!("lag {}", HumanCount(lag))
    });
    let is_behind = each.lag > Some(0);
    head.extend(
        each.lag_seconds
            .filter(|_| is_behind)
            .map(|seconds| format!(" ({} behind)", span(seconds))),
    );
    head.extend(
        each.as_of
            .filter(|_| each.stale && each.lag.is_some())
            .map(|at| format!(" as of {}", ago(now, at))),
    );
    head += &format!(", {:.0} a second", each.rate);
    if is_behind && each.running && !each.stale {
        head += &each
            .catch_up_seconds
            .map_or(", not catching up".into(), |seconds| {
                format!(", caught up in {}", span(seconds))
            });
    }
    let mut lines = vec![head];
    lines.extend(
        each.missing_topics
            .iter()
            .map(|topic| format!("the topic {topic} does not exist")),
    );
    if let Some(placement) = &each.placement {
        let nodes = if placement.nodes.is_empty() {
            "waiting for room".into()
        } else {
            placement.nodes.join(", ")
        };
        lines.push(format!("plan: {nodes} ({})", placement.why));
    }
    let by_node = |read: fn(&OnNode) -> String| {
        Vec::from_iter(
            each.nodes
                .iter()
                .map(|node| format!("{} on {}", read(node), node.node)),
        )
        .join(", ")
    };
    lines.extend(each.definitions_differ.then(|| {
        format!(
            "definitions differ: {}",
            by_node(|node| node.definition.clone())
        )
    }));
    lines.extend(each.exactly_once.then(|| "delivery: exactly-once".into()));
    lines.extend((!each.stores.is_empty()).then(|| format!("stores: {}", each.stores.join(", "))));
    let steps = each.nodes.first().map_or(&[][..], |first| &first.steps);
    if steps.iter().all(|step| step.handler.is_none()) {
        lines.extend(each.nodes.first().map(|first| match each.handlers_differ {
            true => format!(
                "handlers differ: {}",
                by_node(|node| handler(&node.handler))
            ),
            false => format!("handler: {}", handler(&first.handler)),
        }));
    }
    lines.extend((!steps.is_empty()).then(|| steps_table(steps, &each.nodes)));
    let mut findings = BTreeMap::new();
    for canary in each
        .nodes
        .iter()
        .flat_map(handlers)
        .flat_map(|(_, handler)| &handler.canary)
    {
        findings.extend(
            canary
                .finding
                .as_ref()
                .map(|finding| (&canary.version, finding)),
        );
    }
    lines.extend(
        findings
            .iter()
            .map(|(version, finding)| format!("canary: version {version}; {finding}")),
    );
    for node in &each.nodes {
        if let Some(why) = &node.handler.waiting {
            let why = why.lines().next().unwrap_or_default();
            lines.push(format!("{} takes no partitions: {why}", node.node));
            continue;
        }
        for (what, handler) in handlers(node) {
            lines.extend(handler.refusal.iter().map(|(hash, why)| {
                let why = why.lines().next().unwrap_or_default();
                format!("{} does not run {what} {hash}: {why}", node.node)
            }));
        }
        lines.extend(
            node.work
                .iter()
                .filter(|work| work.probing)
                .map(|_| format!("{} finds the handler unavailable", node.node)),
        );
        let Some(work) = &node.work else { continue };
        lines.extend(super::state::on_node(&node.node, work));
        lines.extend(work.down_destinations.iter().map(|down| {
            let error = down.error.lines().next().unwrap_or_default();
            format!("{} finds {} down: {error}", node.node, down.destination)
        }));
        let unlisted = work
            .destinations_down
            .saturating_sub(work.down_destinations.len() as u64);
        if unlisted > 0 {
            lines.push(format!(
                "{} finds {unlisted} more destinations down",
                node.node
            ));
        }
    }
    let titles = [
        "PARTITION",
        "OWNER",
        "OFFSET",
        "COMMITTED",
        "END",
        "LAG",
        "BEHIND",
        "RATE",
        "STATE",
        "",
    ];
    lines.push(table(
        titles,
        each.partitions.iter().map(|each| partition(each, now)),
        "no partitions",
    ));
    lines.join("\n").replace('\n', "\n  ")
}

/// Each with what to call it.
fn handlers(node: &OnNode) -> Vec<(String, &HandlerReport)> {
    let of_step = |step: &StepReport| format!("the {} step's handler", step.name);
    let steps = node
        .steps
        .iter()
        .filter_map(|step| Some((of_step(step), step.handler.as_ref()?)));
    let mut all = Vec::from_iter(steps);
    if all.is_empty() {
        all.push(("handler".into(), &node.handler));
    }
    all
}

/// The figures are of all nodes together.
fn steps_table(steps: &[StepReport], nodes: &[OnNode]) -> String {
    let row = |step: &StepReport| {
        let on_nodes = || {
            nodes
                .iter()
                .flat_map(|node| &node.steps)
                .filter(|each| each.name == step.name)
        };
        let mut usage = Usage::default();
        on_nodes().for_each(|each| usage += each.usage);
        let runs = on_nodes()
            .filter_map(|each| each.handler.as_ref().map(handler).or(each.schemas.clone()));
        let calls = usage.calls();
        [
            step.name.clone(),
            HumanCount(calls).to_string(),
            HumanCount(calls - usage.done).to_string(),
            HumanCount(usage.fuel / calls.max(1)).to_string(),
            format!("{:.1}", usage.seconds * 1e6 / calls.max(1) as f64),
            Vec::from_iter(BTreeSet::from_iter(runs)).join("; "),
        ]
    };
    let titles = ["STEP", "CALLS", "FAILED", "FUEL/CALL", "µS/CALL", "RUNS"];
    table(titles, steps.iter().map(row), "")
}

/// A node of the first release reports no version.
fn handler(handler: &HandlerReport) -> String {
    let label = handler.label.as_ref().map(|label| format!(", {label:?}"));
    match &handler.version {
        Some(version) => format!(
            "{} (version {version}{})",
            handler.hash,
            label.unwrap_or_default()
        ),
        None if handler.hash.is_empty() => "none".into(),
        None => handler.hash.clone(),
    }
}

fn partition(
    Partition {
        owner,
        report,
        paused,
        paused_until,
    }: &Partition,
    now: i64,
) -> [String; 10] {
    let number = |value: Option<i64>| value.map_or("-".into(), |value| value.to_string());
    let pause = paused.then(|| {
        paused_until.map_or("paused until a resume".into(), |end| {
            format!("paused until {}", time_text(end))
        })
    });
    let trouble = report.trouble.as_ref().map(|trouble| {
        let key = trouble
            .key
            .as_ref()
            .map(|key| format!(", key {key:?}"))
            .unwrap_or_default();
        format!("offset {}{key}: {}", trouble.offset, trouble.error)
    });
    let age = report
        .as_of
        .filter(|_| report.stale)
        .map(|at| format!("as of {}", ago(now, at)));
    let progress = report
        .restoring
        .as_ref()
        .filter(|progress| progress.total > 0);
    let progress = progress.map(|progress| {
        format!(
            "{} of {} offsets to go",
            HumanCount(progress.remaining),
            HumanCount(progress.total)
        )
    });
    let mut state = match report.state {
        PartitionState::Running if report.restoring.is_some() => "restoring".into(),
        state => word(&state),
    };
    let is_stuck = report.trouble.as_ref().is_some_and(|trouble| trouble.stuck);
    state.extend((is_stuck && report.state != PartitionState::Stuck).then_some(", stuck"));
    [
        format!("{}/{}", report.topic, report.partition),
        owner.clone().unwrap_or_else(|| "-".into()),
        number(report.offset),
        number(report.committed),
        number(report.end),
        report.lag.map_or("-".into(), |lag| lag.to_string()),
        report.lag_seconds.map_or("-".into(), span),
        format!("{:.0}", report.rate),
        state,
        Vec::from_iter(age.into_iter().chain(pause).chain(progress).chain(trouble)).join("; "),
    ]
}
