//! `wasmill test`

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::HumanCount;

use super::trial::input::{self, Format};
use super::trial::verdict::{Outcome, Verdict};
use super::trial::{Costs, Trial, lines, locate, with_settings};
use super::{Error, note, say};
use crate::config::{self, Config, Location};
use crate::sample::bytes::Bytes;
use crate::sandbox::{Header, Message};

#[derive(clap::Args)]
pub struct Options {
    /// The .wasm file, or a name such as builtin:filter, cluster:NAME or oci://HOST/REPOSITORY:TAG
    handler: PathBuf,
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
    /// The handler's settings as a JSON object. Without --subscription, the config is then not read
    #[arg(long, value_name = "JSON")]
    settings: Option<String>,
    /// Let the handler send requests to the origins in its subscription's `allow.http`
    #[arg(long)]
    allow_http: bool,
    /// Print each result as a line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(config: &Path, options: &Options) -> Result<(), Error> {
    let samples = input::samples(&options.input, options.format)?;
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

    let location = locate(&options.handler, config)?;
    let subscription = find_subscription(config, &location, options)?;
    let handler =
        config::Handler::alone(location, subscription.as_ref().map(|found| &found.handler));
    let handler = with_settings(handler, options.settings.as_deref())?;
    let name = subscription.as_ref().map_or("test", |found| &found.name);
    let http = options
        .allow_http
        .then(|| Config::load(config))
        .transpose()?;
    let mut trial = Trial::load(
        &crate::node::lone_loader(http.as_ref())?,
        name,
        handler,
        (config, name),
    )
    .await?;
    let usual_topic = subscription
        .as_ref()
        .and_then(|found| found.topics.names().next())
        .unwrap_or("test");

    let mut costs = Costs::default();
    let mut done = 0;
    let mut unmet = 0;
    let mut repaired_keys = vec![Vec::new(); samples.len()];
    let headers = samples.iter().zip(&mut repaired_keys);
    let headers = headers.map(|((_, sample), spare)| Header::list(|| sample.headers(), spare));
    let headers = Vec::from_iter(headers);
    let messages = samples.iter().zip(&headers).zip(0..);
    let messages = Vec::from_iter(messages.map(|(((_, sample), headers), index)| Message {
        topic: sample.topic.as_deref().unwrap_or(usual_topic),
        partition: sample.partition.unwrap_or(0),
        offset: sample.offset.unwrap_or(index),
        timestamp: sample.timestamp,
        key: sample.key.as_ref().map(Bytes::as_slice),
        value: sample.value.as_ref().map(Bytes::as_slice),
        headers,
        attempt: sample.attempt.unwrap_or(1),
    }));
    let mut parts = messages.chunks(Trial::messages_at_once(subscription.as_deref()));
    let mut verdicts = VecDeque::new();
    for (index, (line, _)) in samples.iter().enumerate() {
        if verdicts.is_empty() {
            let part = parts.next().unwrap_or_default();
            verdicts.extend(trial.call(part, subscription.as_deref()).await?);
        }
        let Some((verdict, cost)) = verdicts.pop_front() else {
            break;
        };
        costs.add(cost);
        done += usize::from(verdict.outcome == Outcome::Done);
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
    note(format!(
        "{done} of {} messages done; {costs}",
        samples.len()
    ));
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

fn find_subscription(
    path: &Path,
    location: &Location,
    options: &Options,
) -> Result<Option<Arc<config::Subscription>>, Error> {
    if let Some(name) = &options.subscription {
        return Ok(Some(Config::load(path)?.subscription(name)?));
    }
    if options.settings.is_some() || (path == super::USUAL_CONFIG && !path.exists()) {
        return Ok(None);
    }
    let real = options.handler.canonicalize().ok();
    let mut found = Config::load(path)?.subscriptions;
    found.retain(|_, each| {
        let own = &each.handler.location;
        own == location
            || (real.is_some() && own.file().and_then(|file| file.canonicalize().ok()) == real)
    });
    if found.len() > 1 {
        let names = Vec::from_iter(found.into_keys()).join(", ");
        return Err(Error::Usage(format!(
            "several subscriptions name this handler: {names}\n  help: choose one with --subscription"
        )));
    }
    Ok(found.into_values().next())
}
