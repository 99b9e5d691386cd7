//! Dead letters against ordinary outputs, for the same messages.

use crate::PARTITIONS;
use crate::contender::{Contender, Setup};
use crate::data::{Data, Work};
use crate::race::{Entry, measure, print_heading, print_ratio, tabulate};

pub fn run() {
    let data = Data {
        work: Work::Forward,
        partitions: PARTITIONS,
        count: 1_000_000,
        keys: None,
    };
    let mut job = data.job();
    let names = ["every message passed on", "every message rejected"];
    let works = [Work::Forward, Work::Reject];
    print_heading("1 kB, written whole");
    let [outputs, dead_letters] = tabulate(names, |index| {
        let data = Data {
            work: works[index],
            ..data
        };
        let entry = Entry::on_loopback(names[index], Contender::Wasmill(Setup::default()), 6);
        measure(&mut job, data, &entry)
    });
    print_ratio(
        "rate, dead letters against outputs",
        &dead_letters,
        &outputs,
        |f| f.rate,
    );
    job.kafka.delete_topic(&job.input);
}
