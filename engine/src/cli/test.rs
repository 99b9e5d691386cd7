//! `wasmill test`

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::HumanCount;
use wasmill_core::policy::cost::Cost;

use super::trial::input::{self, Format};
use super::trial::verdict::{Outcome, Verdict};
use super::trial::{Costs, Job, Trial, lines, locate};
use super::{Error, note, say};
use crate::chain::Input;
use crate::config::{self, Config, Location};
use crate::sample::bytes::Bytes;
use crate::sandbox::{Header, Message};

#[derive(clap::Args)]
pub struct Options {
    /// The .wasm file, or a name such as builtin:filter, cluster:NAME or oci://HOST/REPOSITORY:TAG [default: all steps of --subscription]
    #[arg(required_unless_present = "subscription")]
    handler: Option<PathBuf>,
    /// Messages, in JSON Lines: bare values or whole records. - is stdin
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// Results to compare with, one a line, in the form that --json prints
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// How to read the input's lines
    #[arg(long, default_value = "auto")]
    format: Format,
    /// Take settings and limits from this subscription [default: the one that names the handler]
    #[arg(long, value_name = "SUB")]
    subscription: Option<String>,
    /// The step that the handler and --settings stand for [default: the one that names the handler]
    #[arg(long, value_name = "NAME", requires = "subscription")]
    step: Option<String>,
    /// The handler's settings as a JSON object. Without --subscription, the config is then not read
    #[arg(long, value_name = "JSON")]
    settings: Option<String>,
    /// A table's records, in JSON Lines, each with its `key` and `value`. It may be repeated
    #[arg(long = "table", value_name = "NAME=FILE", value_parser = table)]
    tables: Vec<(String, PathBuf)>,
    /// Let the handler send requests to the origins in its subscription's `allow.http`
    #[arg(long)]
    allow_http: bool,
    /// Check outputs against the schema registry's schemas, too
    #[arg(long)]
    registry: bool,
    /// Print each result as a line of JSON
    #[arg(long)]
    json: bool,
}

fn table(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, file) = text
        .split_once('=')
        .ok_or("write it as in customers=customers.jsonl")?;
    Ok((name.into(), file.into()))
}

pub async fn run(config: &Path, options: &Options) -> Result<(), Error> {
    let location = options
        .handler
        .as_ref()
        .map(|handler| locate(handler, config));
    let location = location.transpose()?;
    let subscription = find_subscription(config, location.as_ref(), options)?;
    let job = job(subscription.as_ref(), location, options)?;
    let samples = input::samples(&options.input, options.format, job.state().has_stores())?;
    let expected = options
        .expect
        .as_deref()
        .map(|path| lines::read(path, Verdict::parse))
        .transpose()?;
    if let Some(expected) = expected
        .as_ref()
        .filter(|expected| expected.len() != samples.len())
    {
        return Err(Error::Failed(format!(
            "there are {} messages, but {} expected results",
            samples.len(),
            expected.len()
        )));
    }

    let skips_registry = job.formats.encodes_by_registry() && !options.registry;
    let name = subscription.as_ref().map_or("test", |found| &found.name);
    let http = options
        .allow_http
        .then(|| Config::load(config))
        .transpose()?;
    let loader = crate::node::lone_loader(http.as_ref())?;
    let lacks_settings = subscription.is_none() && options.settings.is_none() && config.exists();
    let mut trial = match Trial::load(&loader, name, job, config).await {
        Err(Error::Config(problems)) if lacks_settings => {
            return Err(Error::Usage(format!(
                "{problems}\n  help: no subscription names this handler, so it got no settings; pass --subscription or --settings"
            )));
        }
        loaded => loaded?,
    };
    for (name, file) in &options.tables {
        let lack = || Error::Usage(format!("the subscription has no table {name:?}"));
        trial
            .state
            .as_ref()
            .ok_or_else(lack)?
            .fill_table(name, file)?;
    }
    let usual_topic = subscription
        .as_ref()
        .and_then(|found| found.topics.names().next())
        .unwrap_or("test");

    let mut costs = Costs::default();
    let mut done = 0;
    let mut unmet = 0;
    let mut repaired_keys = Vec::new();
    let headers = Header::lists(&samples, |(_, sample)| sample.headers(), &mut repaired_keys);
    let messages = samples.iter().zip(&headers).zip(0..);
    let messages = Vec::from_iter(messages.map(|(((_, sample), headers), index)| Input {
        message: Message {
            topic: sample.topic.as_deref().unwrap_or(usual_topic),
            partition: sample.partition.unwrap_or(0),
            offset: sample.offset.unwrap_or(index),
            timestamp: sample.timestamp,
            key: sample.key.as_ref().map(Bytes::as_slice),
            value: sample.value.as_ref().map(Bytes::as_slice),
            headers,
            attempt: sample.attempt.unwrap_or(1),
        },
        is_decoded: sample.is_decoded(),
        message_time: 0,
        is_wake_up: false,
    }));
    let mut parts = messages.chunks(trial.messages_at_once());
    let mut verdicts = VecDeque::new();
    for (index, (line, sample)) in samples.iter().enumerate() {
        if verdicts.is_empty() {
            let part = parts.next().unwrap_or_default();
            match sample.advance {
                Some(by) => {
                    verdicts.push_back((trial.advance(by, usual_topic).await?, Cost::default()))
                }
                None => verdicts.extend(trial.call(part).await?),
            }
        }
        let Some((verdict, cost)) = verdicts.pop_front() else {
            break;
        };
        if sample.advance.is_none() {
            costs.add(cost);
            done += usize::from(verdict.outcome == Outcome::Done);
        }
        let micros = cost.time().as_nanos() as f64 / 1000.0;
        if options.json {
            let json = verdict.to_json().with("line", line);
            say(json.with("fuel", cost.fuel).with("micros", micros));
        } else {
            say(format!(
                "line {line}: {}",
                verdict.describe(format!(
                    "  ({} fuel, {micros:.0} µs)",
                    HumanCount(cost.fuel)
                ))
            ));
        }
        if let Some((at, expected)) = expected
            .as_ref()
            .map(|all| &all[index])
            .filter(|(_, expected)| !verdict.meets(expected))
        {
            unmet += 1;
            note(format!(
                "line {line} DIFFERS from line {at} of the expected results: {}",
                expected.describe("")
            ));
        }
    }
    note(format!("{done} of {} messages done; {costs}", costs.calls));
    if skips_registry {
        note("outputs were not checked against the registry's schemas; --registry does that");
    }
    for path in trial.unmatched_paths() {
        note(format!(
            "warning: the path `{path}` matched nothing in any message"
        ));
    }
    match (expected, unmet) {
        (None, _) => {}
        (Some(_), 0) => note("all as expected"),
        (Some(_), _) => {
            return Err(Error::Failed(format!(
                "{unmet} of {} results differ from what was expected",
                samples.len()
            )));
        }
    }
    Ok(())
}

fn job(
    subscription: Option<&Arc<config::Subscription>>,
    location: Option<Location>,
    options: &Options,
) -> Result<Job, Error> {
    let mut job = match (subscription, &location) {
        (Some(subscription), _) => Job::of(subscription),
        (None, Some(location)) => {
            let mut job = Job::of_handler(config::Handler::alone(location.clone(), None));
            options
                .tables
                .iter()
                .for_each(|(name, _)| job.add_table(name));
            job
        }
        (None, None) => {
            return Err(Error::Usage(
                "name a handler, or pass --subscription".into(),
            ));
        }
    };
    job.asks_registry = options.registry;
    if location.is_none() && options.step.is_none() && options.settings.is_none() {
        return Ok(job);
    }
    let step = job.find_step(options.step.as_deref(), location.as_ref())?;
    Ok(job
        .changed(step, location, options.settings.as_deref())?
        .only(step))
}

fn find_subscription(
    path: &Path,
    location: Option<&Location>,
    options: &Options,
) -> Result<Option<Arc<config::Subscription>>, Error> {
    if let Some(name) = &options.subscription {
        return Ok(Some(Config::load(path)?.subscription(name)?));
    }
    if options.settings.is_some() || (path == super::USUAL_CONFIG && !path.exists()) {
        return Ok(None);
    }
    let mut found = Config::load(path)?.subscriptions;
    let names_it = |handler: &config::Handler| {
        location.is_some_and(|code| handler.location.is_same_code(code))
    };
    found.retain(|_, each| each.handlers.iter().any(names_it));
    if found.len() > 1 {
        let names = Vec::from_iter(found.into_keys()).join(", ");
        return Err(Error::Usage(format!(
            "several subscriptions name this handler: {names}\n  help: choose one with --subscription"
        )));
    }
    Ok(found.into_values().next())
}
