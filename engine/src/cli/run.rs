//! `wasmill run`

use std::path::Path;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};

use super::logging::SCREEN;
use super::session::Session;
use super::{Error, say, summary};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Options {
    /// Exit once the offsets that were the end at the start are committed
    #[arg(long)]
    until_end: bool,
}

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    let config = Config::load(path)?;
    let session = Session::start(config, options.until_end).await?;
    match (session, options.until_end) {
        (Some(session), true) => until_end(session).await,
        (Some(mut session), false) => {
            session.watch(|_| false).await;
            session.stop().await
        }
        (None, true) => Err(unfinished()),
        (None, false) => Ok(()),
    }
}

fn unfinished() -> Error {
    Error::Failed("stopped before the end; run it again to go on from here".into())
}

async fn until_end(mut session: Session) -> Result<(), Error> {
    let start = Instant::now();
    let template = "{wide_bar} {human_pos}/{human_len}  {elapsed} gone, about {eta} left";
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = SCREEN.add(ProgressBar::new(0).with_style(style));
    let mut finished = false;
    let mut obstacle = None;
    session
        .watch(|node| {
            let snapshot = node.snapshot();
            let stuck = snapshot
                .waiting
                .iter()
                .find(|each| each.availability.is_stuck());
            obstacle = stuck.map(|each| format!("subscription `{}`: {}", each.name, each.reason));
            if let Some(progress) = snapshot.progress() {
                bar.set_length(progress.total);
                bar.set_position(progress.total - progress.unhandled);
                finished = progress.uncommitted == 0;
            }
            finished || obstacle.is_some()
        })
        .await;
    bar.finish_and_clear();
    let stopped = session.stop().await;
    say(summary::table(&session.node.snapshot(), start.elapsed()));
    stopped?;
    match obstacle {
        _ if finished => Ok(()),
        Some(obstacle) => Err(Error::Failed(obstacle)),
        None => Err(unfinished()),
    }
}
