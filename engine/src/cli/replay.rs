//! `wasmill replay`

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::json;
use wasmill_core::policy::cost::Cost;

use super::trial::verdict::{Outcome, Verdict};
use super::trial::{Costs, Job, Trial, locate};
use super::{Error, note, say};
use crate::chain::Input;
use crate::config::{self, Config, Subscription};
use crate::kafka::{self, Edge, Offset, Offsets, Reader, Record, TopicPartition};
use crate::sample::object::Object;
use crate::sandbox::{Header, Message};

#[derive(clap::Args)]
pub struct Options {
    /// The subscription whose topics, settings and handler are used
    #[arg(value_name = "SUB")]
    subscription: String,
    /// The candidate .wasm file [default with --settings: the configured one]
    #[arg(long, value_name = "FILE", required_unless_present = "settings")]
    handler: Option<PathBuf>,
    /// The candidate's settings as a JSON object, in place of the configured ones
    #[arg(long, value_name = "JSON")]
    settings: Option<String>,
    /// Of several steps, the one that the candidate replaces
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// The last N offsets of each partition, before --to [default without --from: 100]
    #[arg(long, value_name = "N", conflicts_with = "from")]
    last: Option<u32>,
    /// Start at this offset or time, or at "earliest"
    #[arg(long, value_name = "PLACE")]
    from: Option<Edge>,
    /// Stop before this offset or time
    #[arg(long, value_name = "PLACE", default_value = "latest")]
    to: Edge,
    /// Only this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only this partition
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// How many differences to show in full
    #[arg(long, value_name = "N", default_value_t = 10)]
    show: usize,
    /// Let both handlers send requests to the origins in `allow.http`, with all that this may do
    #[arg(long)]
    allow_http: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    let config = Config::load(path)?;
    let subscription = config.subscription(&options.subscription)?;
    kafka::check_subscription(&subscription).map_err(config::Problems::from)?;
    let loader = crate::node::lone_loader(options.allow_http.then_some(&config))?;
    let mut job = Job::of(&subscription);
    job.asks_registry = true;
    let location = options
        .handler
        .as_ref()
        .map(|handler| locate(handler, path));
    let location = location.transpose()?;
    let step = job.find_step(options.step.as_deref(), location.as_ref())?;
    let changed = job
        .clone()
        .changed(step, location, options.settings.as_deref())?;
    let mut configured = Trial::load(&loader, "configured", job, path).await?;
    let mut candidate = Trial::load(&loader, "candidate", changed, path).await?;
    if let Some((own, other)) = configured.state.as_mut().zip(candidate.state.as_mut()) {
        own.read_tables(&subscription).await?;
        other.share_tables(own);
    }
    let mut reader = Reader::new(subscription.client())?;
    let unreadable = |reader: &Reader, error: kafka::Error| {
        let reported_error = reader
            .reported_error()
            .map(|reported_error| format!(" ({reported_error})"))
            .unwrap_or_default();
        Error::Failed(format!("cannot read the topics: {error}{reported_error}"))
    };

    let mut messages = 0;
    let mut different_outcomes = 0;
    let mut different_outputs = 0;
    let mut failed_in_both = 0;
    let mut retried_in_both = 0;
    let mut first_failure = None;
    let mut examples = Vec::new();
    let mut old_costs = Costs::default();
    let mut new_costs = Costs::default();
    for (id, offsets) in
        ranges(&reader, &subscription, options).map_err(|error| unreadable(&reader, error))?
    {
        reader
            .open(&id, offsets)
            .map_err(|error| unreadable(&reader, error))?;
        loop {
            let records = next_records(&mut reader, &configured);
            let records = records.map_err(|error| unreadable(&reader, error))?;
            if records.is_empty() {
                break;
            }
            let old = call(&mut configured, &id, &records).await?;
            let new = call(&mut candidate, &id, &records).await?;
            for (record, ((old, old_cost), (new, new_cost))) in
                records.iter().zip(old.into_iter().zip(new))
            {
                let offset = record.offset;
                old_costs.add(old_cost);
                new_costs.add(new_cost);
                messages += 1;
                if old.outcome != new.outcome || !old.same_outputs(&new) {
                    if old.outcome == new.outcome {
                        different_outputs += 1;
                    } else {
                        different_outcomes += 1;
                    }
                    if examples.len() < options.show {
                        examples.push((id.clone(), offset, old, new));
                    }
                } else if new.outcome != Outcome::Done {
                    failed_in_both += 1;
                    retried_in_both += usize::from(new.outcome == Outcome::Retry);
                    first_failure.get_or_insert(new);
                }
            }
        }
    }

    if options.json {
        let side = |trial: &Trial, costs: &Costs| json!({ "hash": trial.hash(), "fuel": costs.fuel(), "micros": costs.micros() });
        let examples = examples.iter().map(|(id, offset, old, new)| {
            Object::default()
                .with("topic", &*id.topic)
                .with("partition", id.partition)
                .with("offset", offset)
                .with("configured", old.to_json())
                .with("candidate", new.to_json())
        });
        say(Object::default()
            .with("messages", messages)
            .with("different_outcomes", different_outcomes)
            .with("different_outputs", different_outputs)
            .with("failed_in_both", failed_in_both)
            .with("examples", Vec::from_iter(examples))
            .with("configured", side(&configured, &old_costs))
            .with("candidate", side(&candidate, &new_costs)));
    } else {
        for (id, offset, old, new) in &examples {
            say(format!(
                "{id} offset {offset}\n  configured: {}\n  candidate: {}",
                old.describe(""),
                new.describe("")
            ));
        }
        say(format!(
            "{messages} messages: {different_outcomes} differ in outcome, {different_outputs} in outputs, and {failed_in_both} fail in both"
        ));
        say(format!(
            "configured ({}): {old_costs}\ncandidate  ({}): {new_costs}",
            configured.hash(),
            candidate.hash()
        ));
    }
    for path in candidate.unmatched_paths() {
        note(format!(
            "warning: the candidate's path `{path}` matched nothing in any message"
        ));
    }
    let denies_http = !options.allow_http
        && subscription
            .handlers
            .iter()
            .any(config::Handler::may_send_requests);
    // That is the outcome of a request that was denied.
    if denies_http && retried_in_both > 0 {
        return Err(Error::Failed(format!(
            "both handlers want to try {retried_in_both} of {messages} messages again, so for those nothing was compared\n  help: requests are denied without --allow-http"
        )));
    }
    if let Some(failure) = first_failure.filter(|_| failed_in_both == messages) {
        return Err(Error::Failed(format!(
            "both handlers fail on every message, so nothing was compared. The first: {}",
            failure.describe("")
        )));
    }
    match (messages, different_outcomes + different_outputs) {
        (0, _) => Err(Error::Failed(
            "there are no messages in that range, so nothing was compared".into(),
        )),
        (_, 0) => Ok(()),
        _ => Err(Error::Failed("the candidate behaves differently".into())),
    }
}

/// One record, or a batch's worth.
fn next_records(reader: &mut Reader, trial: &Trial) -> Result<Vec<Record>, kafka::Error> {
    let max_bytes = trial
        .batch_limits()
        .map_or(usize::MAX, |batch| batch.max_bytes);
    let mut records = Vec::new();
    let mut bytes = 0;
    while records.len() < trial.messages_at_once()
        && bytes < max_bytes
        && let Some(record) = reader.next()?
    {
        bytes += record.size();
        records.push(record);
    }
    Ok(records)
}

async fn call(
    trial: &mut Trial,
    partition: &TopicPartition,
    records: &[Record],
) -> Result<Vec<(Verdict, Cost)>, Error> {
    let mut repaired_keys = Vec::new();
    let headers = Header::lists(records, Record::headers, &mut repaired_keys);
    let inputs = records.iter().zip(&headers).map(|(record, headers)| {
        Input::from(Message {
            topic: &partition.topic,
            partition: partition.partition.0,
            offset: record.offset.0,
            timestamp: record.timestamp,
            key: record.key(),
            value: record.value(),
            headers,
            attempt: 1,
        })
    });
    trial.call(&Vec::from_iter(inputs)).await
}

fn ranges(
    reader: &Reader,
    subscription: &Subscription,
    options: &Options,
) -> Result<Vec<(TopicPartition, Range<Offset>)>, kafka::Error> {
    let queries = reader.queries();
    let (mut partitions, missing) = queries.partitions_of(&subscription.topics)?;
    if let Some(topic) = missing
        .iter()
        .find(|topic| options.topic.as_ref().is_none_or(|only| only == *topic))
    {
        return Err(kafka::Error::other(format!(
            "the topic {topic} does not exist"
        )));
    }
    partitions.retain(|id| {
        options
            .topic
            .as_ref()
            .is_none_or(|only| **only == *id.topic)
            && options.partition.is_none_or(|only| only == id.partition.0)
    });
    let earliest = queries.offsets(&partitions, Edge::Earliest)?;
    let latest = queries.offsets(&partitions, Edge::Latest)?;
    let find = |edge| queries.offsets(&partitions, edge);
    let from = options.from.map(find).transpose()?;
    let to = find(options.to)?;
    let range = |(id, end): (TopicPartition, Offset)| {
        // A time after the last message stands for the end.
        let within = |offsets: &Offsets| offsets.get(&id).map_or(end, |&offset| offset.min(end));
        let start = from.as_ref().map_or(
            Offset(within(&to).0 - i64::from(options.last.unwrap_or(100))),
            within,
        );
        let range = start.max(within(&earliest))..within(&to);
        (id, range)
    };
    Ok(latest.into_iter().map(range).collect())
}
