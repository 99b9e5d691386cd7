//! `wasmill dev`

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::build::Builder;
use super::project::Language;
use super::{Error, demo, note};
use crate::config::{Config, Location};

const USUAL_INPUT: &str = "input.jsonl";

#[derive(clap::Args)]
pub struct Options {
    /// The messages to send, in JSON Lines [default: input.jsonl beside the config, if it exists]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Stop after this long, such as "30s" [default: at Ctrl-C]
    #[arg(long, value_name = "D", value_parser = super::duration)]
    duration: Option<Duration>,
}

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    if !path.exists() {
        return Err(Error::Usage(format!(
            "there is no {}\n  help: run this in a project's folder, or start one with: wasmill new NAME --lang LANGUAGE",
            path.display()
        )));
    }
    // A config that cannot run here is refused before a build is waited for.
    let config = Config::load(path)?;
    demo::refuse_state(&config)?;
    refuse_deployed_code(&config)?;
    let folder = path.parent().filter(|folder| *folder != "");
    let folder = folder.unwrap_or(Path::new("."));
    let usual_input = Some(folder.join(USUAL_INPUT)).filter(|file| file.exists());
    let input = options.input.clone().or(usual_input);
    let node = demo::run_project("dev", path, input, options.duration);
    // A project with only built-in handlers has nothing to build.
    let Ok(language) = Language::of(folder) else {
        return node.await;
    };
    let mut builder = Builder::start(folder, language)?;
    if !builder.build_after_change().await? {
        let patience = options.duration.unwrap_or(Duration::MAX);
        tokio::time::timeout(patience, await_good_build(&mut builder))
            .await
            .map_err(|_| Error::Failed("no build succeeded within --duration".into()))??;
    }
    let keep_building = async {
        loop {
            if !builder.build_after_change().await? {
                note("the last handler that was built carries on");
            }
        }
    };
    tokio::select! {
        ended = node => ended,
        failed = keep_building => failed,
    }
}

async fn await_good_build(builder: &mut Builder) -> Result<(), Error> {
    loop {
        note("waiting for a change; Ctrl-C ends it");
        if builder.build_after_change().await? {
            return Ok(());
        }
    }
}

fn refuse_deployed_code(config: &Config) -> Result<(), Error> {
    let subscriptions = config.subscriptions.values();
    let mut handlers = subscriptions.flat_map(|each| &each.handlers);
    match handlers.find(|each| matches!(each.location, Location::Cluster(_))) {
        Some(deployed) => Err(Error::Usage(format!(
            "{} is deployed code, which the in-memory broker does not have\n  help: name the file instead, as in handler = \"handler.wasm\"",
            deployed.location
        ))),
        None => Ok(()),
    }
}
