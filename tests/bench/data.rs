//! The messages that contenders are given. Each has a number, which its output shows.

use wasmill_tests::{Job, Record, handler};
use workloads::{MARK, Work};

#[derive(Clone, Copy)]
pub struct Data {
    pub work: Work,
    pub partitions: i32,
    pub count: u64,
    /// How many keys there are: a multiple of `partitions`, so that each key stays in one.
    /// With `None`, each message has its number as its key.
    pub keys: Option<u64>,
}

pub fn order(id: u64) -> Vec<u8> {
    let item = |index| {
        format!(
            r#"{{"sku":"sku-{:08}","quantity":{},"cents":{}}}"#,
            id + index,
            index + 1,
            id % 9000
        )
    };
    let (items, note) = (Vec::from_iter((0..12).map(item)).join(","), "n".repeat(350));
    format!(r#"{{"id":{id},"email":"customer@example.com","note":"{note}","items":[{items}]}}"#)
        .into()
}

impl Data {
    /// How many messages there are to each output. Being prime, it spreads them over the partitions.
    pub fn stride(self) -> u64 {
        match self.work {
            Work::Empty => 10_007,
            Work::Transform | Work::Forward | Work::Reject => 1,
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
            Work::Transform | Work::Forward | Work::Reject => order(id),
            Work::Checksum => vec![filler; 1024],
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
        job.set(
            "handler",
            handler("workloads", "wasm32-wasip2").to_str().unwrap(),
        );
        job.set("settings.work", serde_json::to_value(self.work).unwrap());
        job.kafka
            .send(&job.input, (0..self.count).map(|id| self.record(id)));
        job
    }
}
