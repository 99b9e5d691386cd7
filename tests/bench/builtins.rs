//! The built-in handlers against the same jobs in Kafka Streams.
//!
//! The input is 4,000,000 orders of 1 kB, of which a third are paid. `filter` passes those, `route`
//! sends the others to a second topic, and `redact` masks the email and drops each item's price.
//! Kafka Streams reads one field into a record for the first two, and a tree for the third.

use crate::PARTITIONS;
use crate::contender::{Contender, Setup};
use crate::data::{Data, Work};
use crate::race::{Entry, print_heading, print_ratio, race};

pub fn run() {
    let data = |work| Data {
        work,
        partitions: PARTITIONS,
        count: 4_000_000,
        keys: None,
    };
    let mut job = data(Work::Filter).job();
    for work in [Work::Filter, Work::Route, Work::Redact] {
        print_heading(&format!("builtin:{}, 1 kB", work.name()));
        let entries = [
            Entry::on_loopback("wasmill", Contender::Wasmill(Setup::default()), 20),
            Entry::on_loopback("Kafka Streams", Contender::Streams, 60),
        ];
        let [wasmill, streams] = race(&mut job, data(work), entries);
        print_ratio("rate, against Kafka Streams", &wasmill, &streams, |f| {
            f.rate
        });
    }
    job.kafka.delete_topic(&job.input);
}
