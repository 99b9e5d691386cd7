//! The messages that contenders are given. Each has its number as its key.

use wasmill_tests::{Job, Record, handler};
use workloads::{MARK, Work};

#[derive(Clone, Copy)]
pub struct Data {
    pub work: Work,
    pub partitions: i32,
    pub count: u64,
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
            Work::Transform => 1,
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
            Work::Empty => vec![filler; 100],
            Work::Transform => order(id),
            Work::Checksum => vec![filler; 1024],
        }
    }

    pub fn record(self, id: u64) -> Record {
        Record::new((id % self.partitions as u64) as i32, id, self.value(id))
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
