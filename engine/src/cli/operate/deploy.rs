//! `wasmill deploy`

use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::text::{table, word};
use super::{Format, connect, user};
use crate::cli::logging::SCREEN;
use crate::cli::{Error, note};
use crate::cluster::versions::{Deployment, NodeOutcome};
use crate::cluster::{MAX_TEXT_CHARACTERS, Purpose};
use crate::config::Name;
use crate::handler::Refusal;
use crate::handler::code::Wasm;

const MAX_LABEL_CHARACTERS: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// As in `handler = "cluster:NAME"`
    name: Name,
    /// The .wasm file
    file: PathBuf,
    /// A name for the version, such as a tag or a commit
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// The reason, for the history
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    why: String,
    /// How long to wait for the nodes. The deploy holds whether or not they answer
    #[arg(long, value_name = "D", value_parser = crate::cli::duration, default_value = "5m")]
    timeout: Duration,
    #[command(flatten)]
    format: Format,
}

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    let is_label = |label: &String| (1..=MAX_LABEL_CHARACTERS).contains(&label.chars().count());
    if !options.label.as_ref().is_none_or(is_label)
        || options.why.chars().count() > MAX_TEXT_CHARACTERS
    {
        return Err(Error::Usage(format!(
            "--label takes 1 to {MAX_LABEL_CHARACTERS} characters, and --why {MAX_TEXT_CHARACTERS} at most"
        )));
    }
    let wasm = read(&options.file).await.map_err(|why| {
        Error::Usage(format!(
            "{} cannot be deployed: {why}",
            options.file.display()
        ))
    })?;
    let operator = connect(path, Purpose::Command).await?;
    operator.require_control()?;

    let style = ProgressStyle::with_template("uploading {wide_bar} {bytes}/{total_bytes}");
    let bar = ProgressBar::new(wasm.bytes.len() as u64)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let bar = SCREEN.add(bar);
    let note_of = (user(), options.why.clone(), options.label.clone());
    let upload = operator
        .upload(&options.name.0, &wasm, note_of, |bytes| bar.inc(bytes))
        .await;
    bar.finish_and_clear();
    let deployment = operator.await_deployment(&upload?, options.timeout).await;
    options.format.print(&deployment, describe);
    if let Err(error) = operator.remove_old_code().await {
        note(format!("warning: old code was not removed: {error}"));
    }

    for (outcome, failure) in [
        (NodeOutcome::Refused, "the code was refused"),
        (
            NodeOutcome::Superseded,
            "a later deploy has taken its place",
        ),
        (
            NodeOutcome::Pending,
            "not every node has answered in time; the deploy holds, and `wasmill versions` shows how it goes",
        ),
    ] {
        if deployment.has(outcome) {
            return Err(Error::Failed(failure.into()));
        }
    }
    Ok(())
}

/// Whether it starts depends on the settings, so that is for the nodes to say.
async fn read(path: &Path) -> Result<Wasm, Refusal> {
    let wasm = Wasm::read(path).await?;
    crate::sandbox::check_form(&wasm.bytes)?;
    Ok(wasm)
}

fn describe(deployment: &Deployment) -> String {
    let Deployment { name, hash, .. } = deployment;
    let rows = deployment.nodes.iter().map(|node| {
        [
            node.node.clone(),
            node.subscription.clone(),
            word(&node.outcome),
            node.version
                .clone()
                .or(node.reason.clone())
                .unwrap_or_default(),
        ]
    });
    let unused =
        format!("no running node has handler = \"cluster:{name}\"; one that starts will take it");
    let nodes = table(
        ["NODE", "SUBSCRIPTION", "OUTCOME", "VERSION"],
        rows,
        &unused,
    );
    format!("uploaded {hash} as cluster:{name}\n{nodes}")
}
