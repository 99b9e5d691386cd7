//! What ordering by key costs, against ordering by partition.

use crate::PARTITIONS;
use crate::contender::{Contender, Ordering, Setup};
use crate::data::{Data, Work};
use crate::race::{Entry, print_heading, print_ratio, race};

pub fn run() {
    compare("JSON transform", Work::Transform, 750_000);
    compare("empty handler", Work::Empty, 5_000_000);
}

fn compare(title: &str, work: Work, count: u64) {
    for keys in [None, Some(1000)] {
        let data = Data {
            work,
            partitions: PARTITIONS,
            count,
            keys,
        };
        let mut job = data.job();
        match keys {
            None => print_heading(&format!("{title}, a key for each message")),
            Some(keys) => print_heading(&format!("{title}, {keys} keys in rotation")),
        }
        let entries = [
            entry("by partition", Ordering::Partition),
            entry("by key", Ordering::Key),
        ];
        let [by_partition, by_key] = race(&mut job, data, entries);
        print_ratio(
            "CPU, by key against by partition",
            &by_key,
            &by_partition,
            |f| f.cpu,
        );
        job.kafka.delete_topic(&job.input);
    }
}

fn entry(name: &'static str, ordering: Ordering) -> Entry {
    let setup = Setup {
        ordering,
        ..Setup::default()
    };
    Entry::on_loopback(name, Contender::Wasmill(setup), 10)
}
