//! Logs go to stderr through a bounded queue, so a slow reader can lose lines but cannot stall a node.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use tracing::{Level, Metadata};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{LevelFilter, ParseError, Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::cluster::journal::Journal;

const QUEUED_LINES: usize = 8192;
/// These have much to say, and none of it is for users. Anyone who reaches the admin port can fail a handshake.
const LIBRARIES: &str = "aws_=off,cranelift=warn,fjall=warn,lsm_tree=warn,regalloc2=warn,tls_listener=off,wasmtime=warn";

/// Progress bars live here, so that other output can step around them.
pub static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// How log lines are written
    #[arg(
        long,
        global = true,
        env = "WASMILL_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: Format,
    /// off, error, warn, info, debug or trace, or a filter such as "warn,handler=debug" [default for run: info]
    #[arg(long, global = true, env = "WASMILL_LOG", value_name = "FILTER", value_parser = filter)]
    log_level: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Debug, thiserror::Error)]
enum FilterError {
    #[error("the levels are off, error, warn, info, debug and trace")]
    UnknownLevel,
    #[error(transparent)]
    Malformed(ParseError),
}

/// Levels are checked first, because `Targets` takes a misspelt level for the name of a module,
/// which silences everything else.
fn filter(text: &str) -> Result<String, FilterError> {
    let has_level = |part: &str| {
        part.rsplit('=')
            .next()
            .is_some_and(|level| level.parse::<LevelFilter>().is_ok())
    };
    if !text.split(',').all(has_level) {
        return Err(FilterError::UnknownLevel);
    }
    text.parse::<Targets>()
        .map(|_| text.into())
        .map_err(FilterError::Malformed)
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let write = || std::io::stderr().write_all(line).map(|()| line.len());
        if SCREEN.is_hidden() {
            write()
        } else {
            SCREEN.suspend(write)
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Dropping the guard writes what is still queued.
pub fn start(options: &Options, usual_level: &str) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(QUEUED_LINES)
        .thread_name("log")
        .finish(Stderr);
    let level = options.log_level.as_deref().unwrap_or(usual_level);
    let shown: Targets = format!("{LIBRARIES},{level}").parse().unwrap_or_default();
    // The journal, which goes into the node's reports, gets these lines whatever the log level.
    // One filter serves all layers: with per-layer filters, a library that only asks whether a
    // level is enabled makes the thread's next line disappear.
    let kept = Targets::new()
        .with_target("wasmill", Level::WARN)
        .with_target("handler", Level::INFO);
    let most = shown
        .iter()
        .map(|(_, level)| level)
        .chain(shown.default_level())
        .fold(LevelFilter::INFO, Ord::max);
    let is_shown = move |line: &Metadata<'_>| shown.would_enable(line.target(), line.level());
    let logs = tracing_subscriber::fmt::layer().with_writer(writer.with_filter(is_shown.clone()));
    let wanted =
        filter_fn(move |line| is_shown(line) || kept.would_enable(line.target(), line.level()));
    let logs = match options.log_format {
        Format::Text => logs
            .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
        Format::Json => logs.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(logs)
        .with(Journal)
        .with(wanted.with_max_level_hint(most))
        .init();
    guard
}
