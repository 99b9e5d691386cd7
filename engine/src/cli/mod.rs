//! The command line: one file per command.

mod build;
mod check;
mod demo;
mod describe;
mod dev;
pub mod fuzzing;
mod logging;
mod new;
mod operate;
mod project;
mod replay;
mod run;
mod session;
mod summary;
mod tail;
mod test;
mod trial;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{Problems, Span, SpanError};

const USUAL_CONFIG: &str = "wasmill.toml";

/// A Kafka consumer engine that runs WebAssembly handlers.
#[derive(Parser)]
#[command(name = "wasmill", version)]
#[command(
    after_help = "Exit codes: 0 success, 1 failure, 2 bad usage or config, 3 a stop that had to be forced."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The config file
    #[arg(short, long, global = true, value_name = "FILE", default_value = USUAL_CONFIG)]
    config: PathBuf,
    #[command(flatten)]
    logging: logging::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Show wasmill at work, on an in-memory broker with generated orders or with your own project
    Demo(demo::Options),
    /// Build and run this project on an in-memory broker, and show its outputs again after each save
    Dev(dev::Options),
    /// Run a node
    Run(run::Options),
    /// Check the config and its handlers, and with --connect the brokers too
    Check(check::Options),
    /// Start a handler's project
    New(new::Options),
    /// Build a project's handler.wasm
    Build(build::Options),
    /// Run a handler on sample messages, without a broker
    Test(test::Options),
    /// Compare a candidate with the configured handler on real records, changing nothing
    Replay(replay::Options),
    /// Show a topic's messages, or save them as input for `wasmill test`
    Tail(tail::Options),
    #[command(flatten)]
    Operate(operate::Command),
    #[command(flatten)]
    Describe(describe::Command),
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Config(#[from] Problems),
    #[error("the stop had to be forced, so some messages will be handled again")]
    Forced,
}

impl From<crate::kafka::Error> for Error {
    fn from(error: crate::kafka::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Error {
    fn failed(what: &str) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Failed(format!("{what}: {error}"))
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let usual_level = match &cli.command {
        Command::Run(_) => "info",
        Command::Test(_) => "warn,handler=info,compile=info",
        Command::Demo(options) if options.is_own_project() => "error,handler=info,compile=info",
        Command::Dev(_) => "error,handler=info,compile=info",
        _ => "error,compile=info",
    };
    let log = logging::start(&cli.logging, usual_level);
    let result = execute(&cli);
    drop(log);
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    note(format!("error: {error}"));
    ExitCode::from(match error {
        Error::Failed(_) => 1,
        Error::Usage(_) | Error::Config(_) => 2,
        Error::Forced => 3,
    })
}

fn execute(cli: &Cli) -> Result<(), Error> {
    let control = crate::node::runtime("control", 1).map_err(Error::failed("cannot start"))?;
    let result = control.block_on(async {
        match &cli.command {
            Command::Demo(options) => demo::run(&cli.config, options).await,
            Command::Dev(options) => dev::run(&cli.config, options).await,
            Command::Run(options) => run::run(&cli.config, options).await,
            Command::Operate(command) => operate::run(&cli.config, command).await,
            Command::Check(options) => check::run(&cli.config, options).await,
            Command::Describe(command) => describe::run(command),
            Command::New(options) => new::run(options),
            Command::Build(options) => build::run(options).await,
            Command::Test(options) => test::run(&cli.config, options).await,
            Command::Tail(options) => tail::run(&cli.config, options).await,
            Command::Replay(options) => replay::run(&cli.config, options).await,
        }
    });
    // A query to a broker that is down can block for long, and must not delay the exit.
    control.shutdown_background();
    result
}

/// A flag's duration is spelt as in the config. Only 0 needs no unit.
fn duration(text: &str) -> Result<std::time::Duration, SpanError> {
    text.trim().parse().map(|Span(duration)| duration)
}

/// `println!`, but a closed pipe is no reason to panic.
fn say(line: impl std::fmt::Display) {
    logging::SCREEN.suspend(|| _ = writeln!(std::io::stdout(), "{line}"));
}

/// The same for stderr.
fn note(line: impl std::fmt::Display) {
    logging::SCREEN.suspend(|| _ = writeln!(std::io::stderr(), "{line}"));
}
