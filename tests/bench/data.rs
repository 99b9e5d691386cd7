//! The messages that contenders are given. Each has a number, which its output shows.

use std::path::Path;

use wasmill_tests::{Job, Record, handler};
use workloads::MARK;

/// A job of the `workloads` handler, or of a built-in one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Empty,
    Transform,
    /// The transform, through a view of the JSON.
    View,
    Checksum,
    Forward,
    Reject,
    /// Passes the orders that are paid.
    Filter,
    /// Sends the orders that are paid to the output, and the others to a second topic.
    Route,
    /// Masks the email, and drops the price of each item.
    Redact,
    /// Filters and redacts change events in Avro.
    Cdc,
    /// Counts each key's messages in a store.
    Count,
}

impl Work {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Sets the job's handler and its settings. `own` is a build of `workloads`.
    pub fn configure(self, job: &mut Job, own: &Path) {
        let paid = r#"filters = [{ path = "paid", equals = true }]"#;
        let output = job.output.clone();
        let unpaid = unpaid_topic(&output);
        let builtin = format!("builtin:{}", self.name());
        let (handler, settings) = match self {
            Self::Cdc => return crate::cdc::configure(job),
            Self::Filter => (&*builtin, paid.into()),
            Self::Route => (
                &*builtin,
                format!(r#"routes = [{{ topic = "{output}", {paid} }}, {{ topic = "{unpaid}" }}]"#),
            ),
            Self::Redact => (
                &*builtin,
                r#"mask = ["email"], drop = ["items[*].cents"]"#.into(),
            ),
            _ => (
                own.to_str().unwrap(),
                format!(r#"work = "{}""#, self.name()),
            ),
        };
        job.set("handler", handler)
            .set_toml("settings", &format!("{{ {settings} }}"))
            .set(
                "stores.counts.max_value",
                (self == Self::Count).then_some("2KiB"),
            )
            .set(
                "allow.topics",
                (self == Self::Route).then(|| vec![output, unpaid]),
            );
    }
}

#[derive(Clone, Copy)]
pub struct Data {
    pub work: Work,
    pub partitions: i32,
    pub count: u64,
    /// How many keys there are: a multiple of `partitions`, so that each key stays in one.
    /// With `None`, each message has its number as its key.
    pub keys: Option<u64>,
}

pub fn unpaid_topic(output: &str) -> String {
    format!("{output}-unpaid")
}

/// One in so many messages passes a filter.
pub const PAID: u64 = 3;

pub fn order(id: u64) -> Vec<u8> {
    write_order(id, "customer@example.com", true, "")
}

pub fn transformed(id: u64) -> Vec<u8> {
    let total = (1..=12).sum::<u64>() * (id % 9000);
    write_order(id, "***", true, &format!(r#","total":{total}"#))
}

fn write_order(id: u64, email: &str, has_cents: bool, more: &str) -> Vec<u8> {
    let cents = has_cents.then(|| format!(r#","cents":{}"#, id % 9000));
    let cents = cents.unwrap_or_default();
    let item = |index| {
        format!(
            r#"{{"sku":"sku-{:08}","quantity":{}{cents}}}"#,
            id + index,
            index + 1
        )
    };
    let items = Vec::from_iter((0..12).map(item)).join(",");
    let note = "n".repeat(350);
    format!(r#"{{"id":{id},"email":"{email}","note":"{note}","items":[{items}]{more}}}"#).into()
}

fn paid_field(id: u64) -> String {
    format!(r#","paid":{}"#, id.is_multiple_of(PAID))
}

impl Data {
    /// How many messages there are to each output. Being prime, it spreads them over the partitions.
    pub fn stride(self) -> u64 {
        match self.work {
            Work::Empty => 10_007,
            Work::Filter | Work::Route | Work::Cdc => PAID,
            Work::Transform
            | Work::View
            | Work::Forward
            | Work::Reject
            | Work::Redact
            | Work::Count => 1,
            Work::Checksum => 101,
        }
    }

    pub fn value(self, id: u64) -> Vec<u8> {
        let filler = if id.is_multiple_of(self.stride()) {
            MARK
        } else {
            b'x'
        };
        match self.work {
            Work::Empty if filler == MARK => format!("{}{id:099}", char::from(MARK)).into_bytes(),
            Work::Empty => vec![filler; 100],
            Work::Transform | Work::View | Work::Forward | Work::Reject => order(id),
            Work::Filter | Work::Route | Work::Redact => {
                write_order(id, "customer@example.com", true, &paid_field(id))
            }
            Work::Cdc => crate::cdc::event(id, false),
            Work::Checksum => vec![filler; 1024],
            Work::Count => format!("{id} ").into(),
        }
    }

    /// The value of a message's output, for one that has an output.
    pub fn output(self, id: u64) -> Vec<u8> {
        match self.work {
            Work::Transform | Work::View => transformed(id),
            Work::Redact => write_order(id, "***", false, &paid_field(id)),
            Work::Cdc => crate::cdc::event(id, true),
            Work::Count => format!("{id} {}", self.keys.map_or(0, |keys| id / keys) + 1).into(),
            _ => self.value(id),
        }
    }

    pub fn key(self, id: u64) -> u64 {
        self.keys.map_or(id, |keys| id % keys)
    }

    /// The number of the message that an output came from. Where keys repeat, it is the first number in the value.
    pub fn id_of(self, output: &Record) -> u64 {
        if self.keys.is_none() {
            return output.key_text().parse().unwrap();
        }
        let mut numbers = output.text().split(|letter: char| !letter.is_ascii_digit());
        let first = numbers.find(|digits| !digits.is_empty());
        first.unwrap().parse().unwrap()
    }

    pub fn record(self, id: u64) -> Record {
        let partition = (id % self.partitions as u64) as i32;
        Record::new(partition, self.key(id), self.value(id))
    }

    /// A job whose input holds these messages, and whose handler does this work.
    pub fn job(self) -> Job {
        let mut job = Job::new(self.partitions);
        self.work
            .configure(&mut job, &handler("workloads", "wasm32-wasip2"));
        job.kafka
            .send(&job.input, (0..self.count).map(|id| self.record(id)));
        job
    }
}
