//! What traces cost: while they are off, at the default sample, and with the collector down.

use wasmill_tests::{Endpoint, Reply};

use crate::PARTITIONS;
use crate::contender::{Contender, Setup, baseline};
use crate::data::{Data, Work};
use crate::race::{Entry, print_heading, print_ratio, race_some};

pub fn run() {
    compare("JSON transform", Work::Transform, 1_500_000);
    compare("empty handler", Work::Empty, 10_000_000);
}

fn compare(title: &str, work: Work, count: u64) {
    let data = Data {
        work,
        partitions: PARTITIONS,
        count,
        keys: None,
    };
    let [up, down] = [200, 503].map(|status| Endpoint::start(move |_| Reply::new(status)));
    let entry = |name, setup| Entry::on_loopback(name, Contender::Wasmill(setup), 20);
    let tracing_to = |collector: &Endpoint| Setup {
        collector: Some(collector.origin.clone()),
        ..Setup::default()
    };
    let entries = [
        baseline().map(|setup| entry("the baseline", setup)),
        Some(entry("traces off", Setup::default())),
        Some(entry("the default sample", tracing_to(&up))),
        Some(entry("the collector is down", tracing_to(&down))),
    ];
    let mut job = data.job();
    print_heading(title);
    let [baseline, off, sampled, failing] = race_some(&mut job, data, entries);
    assert!(up.count() > 0 && down.count() > 0, "no span was sent");
    print_ratio("CPU, off against the baseline", &off, &baseline, |f| f.cpu);
    print_ratio("CPU, sampled against off", &sampled, &off, |f| f.cpu);
    print_ratio("CPU, collector down against off", &failing, &off, |f| f.cpu);
    job.kafka.delete_topic(&job.input);
}
