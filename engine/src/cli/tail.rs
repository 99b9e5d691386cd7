//! `wasmill tail`

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use super::{Error, note};
use crate::cluster::messages::{Bytes, test_input};
use crate::cluster::time_text;
use crate::config::{Config, is_topic_name};
use crate::format::{View, Viewer};
use crate::kafka::{
    self, Edge, ErrorKind, LocateError, Offset, Offsets, Reader, Record, TopicPartition,
};

const USUAL_LIMIT: usize = 10;
/// The most of a key or a value that is shown to a person.
const MAX_SHOWN_BYTES: usize = 2048;
const FOLLOW_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, clap::Args)]
pub struct Options {
    topic: String,
    /// Start at this offset or time, or at "earliest" or "latest" [default: the last messages]
    #[arg(long, value_name = "PLACE")]
    from: Option<Edge>,
    /// How many messages to show [default: 10, and with --from all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only this partition
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// Go on showing messages as they arrive
    #[arg(short, long)]
    follow: bool,
    /// Show the bytes of keys and values that have a schema, and do not decode them
    #[arg(long)]
    raw: bool,
    /// Read the topic that this subscription writes, where `output_kafka` has one of the same name as an input
    #[arg(long, value_name = "SUB")]
    output_of: Option<String>,
    /// Print whole messages as JSON Lines, which `wasmill test --input` reads
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
enum TailError {
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
    #[error(transparent)]
    Place(#[from] LocateError),
    #[error(transparent)]
    Output(#[from] io::Error),
}

type Ranges = BTreeMap<TopicPartition, Range<Offset>>;

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    let (path, options) = (path.to_owned(), options.clone());
    let ended = tokio::task::spawn_blocking(move || tail(&path, &options)).await;
    ended.map_err(|error| Error::Failed(error.to_string()))?
}

fn tail(path: &Path, options: &Options) -> Result<(), Error> {
    let topic = &options.topic;
    if !is_topic_name(topic) {
        return Err(Error::Usage(format!("{topic:?} is not a topic name")));
    }
    let config = Config::load_for_operator(path)?;
    let writer = options.output_of.as_ref();
    let writer = writer.map(|name| config.subscription(name)).transpose()?;
    // A subscription may have brokers or credentials of its own.
    let all = || config.subscriptions.values();
    let as_input = all().find(|each| each.topics.matches(topic));
    let as_output = all().find(|each| each.outputs().contains(topic));
    let control = config.control.current();
    let client = match (&writer, as_input, as_output) {
        (Some(writer), ..) | (None, None, Some(writer)) => writer.output_client(),
        (None, Some(reader), _) => reader.client(),
        (None, None, None) => control.client(),
    };
    let mut reader = Reader::new(client)?;
    let mut partitions = reader
        .queries()
        .partitions(topic)
        .map_err(|error| match error.kind {
            ErrorKind::UnknownTopic => Error::Failed(format!("there is no topic {topic}")),
            _ => Error::Failed(format!(
                "cannot read {topic}: {}",
                reader.reported_error().unwrap_or(error)
            )),
        })?;
    let count = partitions.len();
    partitions.retain(|id| options.partition.is_none_or(|only| only == id.partition.0));
    if partitions.is_empty() {
        return Err(Error::Usage(format!(
            "{topic} has no such partition; it has {count}"
        )));
    }
    let formats = (!options.raw).then(|| match &writer {
        Some(writer) => writer.formats.of_outputs(),
        None => config.formats_of_topic(topic),
    });
    let viewer = Viewer::new(&formats.unwrap_or_default());
    match show(&mut reader, &partitions, viewer, options) {
        Ok(0) => note("there are no messages there"),
        Ok(_) => {}
        Err(TailError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(TailError::Output(error)) => {
            return Err(Error::Failed(format!("cannot write: {error}")));
        }
        Err(error) => {
            return Err(Error::Failed(format!("cannot read {topic}: {error}")));
        }
    }
    Ok(())
}

/// Returns how many messages it has printed.
fn show(
    reader: &mut Reader,
    partitions: &[TopicPartition],
    viewer: Viewer,
    options: &Options,
) -> Result<usize, TailError> {
    let queries = reader.queries();
    let limit = options
        .limit
        .or(options.from.is_none().then_some(USUAL_LIMIT));
    let mut printer = Printer {
        viewer,
        json: options.json,
        printed: 0,
        // Without --from, the limit is only how far back to start.
        most: limit
            .filter(|_| options.from.is_some())
            .unwrap_or(usize::MAX),
    };
    let mut ranges = first_ranges(reader, partitions, options.from, limit.unwrap_or(0))?;
    if let Some(limit) = limit {
        let merged = merged(reader, &ranges, limit)?;
        let older = if options.from.is_none() {
            merged.len().saturating_sub(limit)
        } else {
            0
        };
        for (id, record) in merged.iter().skip(older).take(limit) {
            printer.print(id, record)?;
        }
    } else {
        printer.print_all(reader, &ranges)?;
    }
    while options.follow && printer.printed < printer.most {
        std::thread::sleep(FOLLOW_EVERY);
        for (id, end) in queries.offsets(partitions, Edge::Latest)? {
            ranges.entry(id).and_modify(|range| *range = range.end..end);
        }
        printer.print_all(reader, &ranges)?;
    }
    Ok(printer.printed)
}

/// Without `from`, the `last` so many messages of each partition.
fn first_ranges(
    reader: &mut Reader,
    partitions: &[TopicPartition],
    from: Option<Edge>,
    last: usize,
) -> Result<Ranges, LocateError> {
    let queries = reader.queries();
    let starts: Option<Offsets> = from
        .map(|edge| queries.locate(partitions, edge))
        .transpose()?;
    let firsts = queries.offsets(partitions, Edge::Earliest)?;
    let mut ranges = Ranges::new();
    for (id, end) in queries.offsets(partitions, Edge::Latest)? {
        let first = firsts.get(&id).copied().unwrap_or_default();
        let start = match &starts {
            Some(starts) => starts.get(&id).copied().unwrap_or(end),
            None => reader.start_of_last(&id, first..end, last)?,
        };
        ranges.insert(id, start.max(first)..end);
    }
    Ok(ranges)
}

/// Up to `limit` messages of each partition, by their timestamps as far as each partition's order allows.
fn merged(
    reader: &mut Reader,
    ranges: &Ranges,
    limit: usize,
) -> Result<Vec<(TopicPartition, Record)>, kafka::Error> {
    let mut queues = Vec::new();
    for (id, range) in ranges {
        queues.push((id, VecDeque::from(reader.read(id, range.clone(), limit)?)));
    }
    let next = || {
        let filled = queues.iter_mut().filter(|(_, records)| !records.is_empty());
        let (id, records) = filled.min_by_key(|(_, records)| records[0].timestamp)?;
        Some(((*id).clone(), records.pop_front()?))
    };
    Ok(std::iter::from_fn(next).collect())
}

struct Printer {
    viewer: Viewer,
    json: bool,
    printed: usize,
    most: usize,
}

impl Printer {
    /// One partition after another.
    fn print_all(&mut self, reader: &mut Reader, ranges: &Ranges) -> Result<(), TailError> {
        for (id, range) in ranges {
            reader.open(id, range.clone())?;
            while self.printed < self.most
                && let Some(record) = reader.next()?
            {
                self.print(id, &record)?;
            }
        }
        Ok(())
    }

    fn print(&mut self, id: &TopicPartition, record: &Record) -> io::Result<()> {
        self.printed += 1;
        let views = self.viewer.view(record);
        for view in &views {
            if let View::Failed(error) = view {
                note(format!(
                    "{id}@{} is shown as it is, since {}",
                    record.offset,
                    shown(error.as_bytes())
                ));
            }
        }
        if self.json {
            return writeln!(io::stdout(), "{}", test_input(id, record, &views));
        }
        let [key, value] = &views;
        let time = record.timestamp.map(time_text).unwrap_or_default();
        let mut head = format!("{id}@{} {time}", record.offset);
        head.extend(
            key.json()
                .or(record.key())
                .map(|key| format!("  key {}", shown(key))),
        );
        for (name, value) in record.headers() {
            head += &format!("  {}={}", shown(name), value.map_or("(none)".into(), shown));
        }
        if let View::Decoded { schema, .. } = value {
            head += &format!("  ({})", shown(schema.as_bytes()));
        }
        let value = value
            .json()
            .or(record.value())
            .map_or("(tombstone)".into(), shown);
        writeln!(io::stdout(), "{head}\n  {value}")
    }
}

/// On one line, and with nothing that could steer the terminal.
fn shown(bytes: &[u8]) -> String {
    let Bytes {
        text, base64, size, ..
    } = Bytes::cut(bytes, MAX_SHOWN_BYTES);
    let mut shown = match (text, base64) {
        (Some(text), _) => text.replace(char::is_control, " "),
        (None, base64) => format!("(base64) {}", base64.unwrap_or_default()),
    };
    shown.extend(
        (size > MAX_SHOWN_BYTES).then(|| format!(" (cut at {MAX_SHOWN_BYTES} of {size} bytes)")),
    );
    shown
}
