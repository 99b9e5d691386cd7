//! What `check.crcs` costs.

use crate::PARTITIONS;
use crate::contender::{Contender, Setup};
use crate::data::{Data, Work};
use crate::race::{Entry, print_heading, print_ratio, race};

pub fn run() {
    let data = Data {
        work: Work::Transform,
        partitions: PARTITIONS,
        count: 750_000,
        keys: None,
    };
    let entry = |name, checks_crcs| {
        let setup = Setup {
            checks_crcs,
            ..Setup::default()
        };
        Entry::on_loopback(name, Contender::Wasmill(setup), 10)
    };
    let mut job = data.job();
    print_heading("JSON transform");
    let [with, without] = race(
        &mut job,
        data,
        [entry("checked", true), entry("unchecked", false)],
    );
    print_ratio("CPU, checked against unchecked", &with, &without, |f| f.cpu);
    job.kafka.delete_topic(&job.input);
}
