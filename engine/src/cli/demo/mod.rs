//! `wasmill demo`

mod canary;
mod input;
mod orders;
mod own;
mod stage;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::logging::SCREEN;
use super::session::{self, Session};
use super::{Error, USUAL_CONFIG, say, summary};
use crate::config::Config;
use crate::kafka::{self, EmbeddedBroker};
use crate::node::{Checked, Node, Snapshot};
use orders::Orders;
use own::OwnProject;
use stage::Stage;
pub use stage::refuse_state;

#[derive(clap::Args)]
pub struct Options {
    /// Stop after this long, such as "30s" [default: at Ctrl-C]
    #[arg(long, value_name = "D", value_parser = crate::cli::duration)]
    duration: Option<Duration>,
    /// Run your own config, with these messages in JSON Lines
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
}

impl Options {
    pub fn is_own_project(&self) -> bool {
        self.input.is_some()
    }
}

/// What a demo sends and shows.
trait Scenario {
    fn introduction(&self) -> &'static str;
    /// Lines to show below the addresses.
    fn hints(&self) -> String {
        String::new()
    }
    /// Called many times a second. Returns the live status line, if there is one.
    fn step(
        &mut self,
        broker: &EmbeddedBroker,
        node: &Node,
        snapshot: &Snapshot,
    ) -> Result<Option<String>, kafka::Error>;
}

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    if options.input.is_some() {
        return run_project("demo", path, options.input.clone(), options.duration).await;
    }
    if path != USUAL_CONFIG {
        return Err(Error::Usage(
            "a demo of your own config needs messages: add --input FILE".into(),
        ));
    }
    let stage = Stage::start()?;
    let show = Orders::new(&stage.broker)?;
    let [config, second, third] =
        ["node-a", "node-b", "node-c"].map(|node| stage.load(&show.config(), node));
    present(
        "demo",
        show,
        config?,
        vec![second?, third?],
        &stage.broker,
        options.duration,
    )
    .await
}

/// Runs a config of the user's own, for the command of that name.
pub async fn run_project(
    command: &str,
    path: &Path,
    input: Option<PathBuf>,
    duration: Option<Duration>,
) -> Result<(), Error> {
    let stage = Stage::start()?;
    let config = stage.load(path, command)?;
    let show = OwnProject::new(&config, input, &stage)?;
    present(command, show, config, Vec::new(), &stage.broker, duration).await
}

/// The first node serves the admin port.
async fn present(
    command: &str,
    mut show: impl Scenario,
    config: Config,
    more: Vec<Config>,
    broker: &EmbeddedBroker,
    duration: Option<Duration>,
) -> Result<(), Error> {
    let mut files = format!("  config   {}\n", config.path.display());
    let handlers = config.subscriptions.values().flat_map(|each| each.files());
    files.extend(handlers.map(|path| format!("  handler  {}\n", path.display())));
    for topic in crate::cluster::control_topics(&config) {
        broker.create_topic(&topic.name, 1)?;
    }
    let Some(mut session) = Session::start(config, false).await? else {
        return Ok(());
    };
    let mut others = Vec::new();
    for config in more {
        others.push(session::join(Checked::for_running(config).await?, false)?);
    }
    let nodes = Vec::from_iter(others.iter().map(|member| member.node.clone()));
    let whole = |first: &Node| {
        let mut snapshot = first.snapshot();
        for other in nodes.iter().map(|node| node.snapshot()) {
            snapshot.subscriptions.extend(other.subscriptions);
            snapshot.retired.extend(other.retired);
        }
        snapshot
    };
    say(format!(
        "wasmill {command}: {}\n\n  \
         broker   {}  (in memory: nothing is kept afterwards)\n  \
         console  http://{}  (and /metrics, /api/v1/status)\n\
         {files}{}\n\
         Save a file and watch the change. Ctrl-C stops it.\n",
        show.introduction(),
        broker.address(),
        session.admin,
        show.hints(),
    ));

    let start = Instant::now();
    let live = SCREEN.add(ProgressBar::new_spinner());
    let mut news = Vec::new();
    let mut shown = 0;
    let mut failure = None;
    session
        .watch(|node| {
            for member in others.extract_if(.., |member| member.node.must_stop()) {
                tokio::spawn(async move { session::leave(&member).await });
            }
            let snapshot = whole(node);
            let elapsed = start.elapsed();
            let latest = reload_news(&snapshot);
            latest
                .iter()
                .filter(|line| !news.contains(*line))
                .for_each(say);
            news = latest;
            match show.step(broker, node, &snapshot) {
                Ok(Some(status)) if !SCREEN.is_hidden() => live.set_message(status),
                Ok(Some(status))
                    if std::mem::replace(&mut shown, elapsed.as_secs()) < elapsed.as_secs() =>
                {
                    say(status)
                }
                Ok(_) => {}
                Err(error) => failure = Some(error),
            }
            failure.is_some() || duration.is_some_and(|duration| elapsed >= duration)
        })
        .await;
    live.finish_and_clear();
    let others = tokio::task::JoinSet::from_iter(
        others
            .into_iter()
            .map(|member| async move { session::leave(&member).await }),
    );
    let stopped = session.stop().await;
    others.join_all().await;
    say(summary::table(&whole(&session.node), start.elapsed()));
    failure.map_or(stopped, |error| Err(error.into()))
}

/// A line for each thing that a saved file has led to.
fn reload_news(snapshot: &Snapshot) -> Vec<String> {
    let mut news = Vec::from_iter(
        snapshot
            .config
            .refusal
            .iter()
            .map(|reason| format!("The config was refused: {reason}")),
    );
    if snapshot.config.loads > 0 {
        news.push(format!(
            "The config was reloaded (change {}).",
            snapshot.config.loads
        ));
    }
    news.extend(
        snapshot
            .config
            .needs_restart
            .iter()
            .map(|key| format!("`{key}` takes effect only after a restart.")),
    );
    let handlers = snapshot.subscriptions.iter().flat_map(|each| {
        let handlers = each.handlers.iter();
        handlers.map(|own| {
            (
                crate::config::handler_name(&each.name, own.step.as_deref()),
                &own.report,
            )
        })
    });
    for (name, handler) in handlers {
        news.extend(handler.refusal.iter().map(|(_, reason)| {
            format!("The handler of `{name}` was refused, and the old one carries on: {reason}")
        }));
        if handler.loads > 0 && handler.refusal.is_none() && handler.canary.is_none() {
            news.push(format!(
                "Version {} of the handler runs ({}).",
                handler.loads + 1,
                handler.version.as_deref().unwrap_or_default()
            ));
        }
    }
    news.sort();
    news.dedup();
    news
}
