//! The engine against the bare loop, Kafka Streams and Quix Streams, on a backlog.

use wasmill_tests::Project;
use workloads::Work;

use crate::PARTITIONS;
use crate::contender::{Contender, Setup};
use crate::data::Data;
use crate::race::{Entry, measure, print_heading, print_ratio, race, tabulate};

fn entry(name: &'static str, contender: Contender, seconds: u64) -> Entry {
    Entry {
        name,
        contender,
        seconds,
    }
}

pub fn empty() {
    let data = Data {
        work: Work::Empty,
        partitions: PARTITIONS,
        count: 10_000_000,
    };
    let mut job = data.job();
    print_heading("empty handler, 100 B");
    let entries = [
        entry("bare loop", Contender::Bare(50), 40),
        entry("wasmill", Contender::Wasmill(Setup::default()), 40),
    ];
    let [bare, wasmill] = race(&mut job, data, entries);
    print_ratio("rate, against the bare loop", &wasmill, &bare, |f| f.rate);
    job.kafka.delete_topic(&job.input);
}

pub fn transform() {
    let data = Data {
        work: Work::Transform,
        partitions: PARTITIONS,
        count: 2_000_000,
    };
    let (mut job, python) = (data.job(), Project::built_from("tests/workloads/python"));
    let python = Setup {
        handler: python.folder.join("handler.wasm"),
        ..Setup::default()
    };
    print_heading("JSON transform, 1 kB, with output");
    let entries = [
        entry("bare loop", Contender::Bare(50), 20),
        entry("wasmill, Rust", Contender::Wasmill(Setup::default()), 20),
        entry("Kafka Streams", Contender::Streams, 60),
        entry("Quix Streams", Contender::Quix, 15),
        entry("wasmill, Python", Contender::Wasmill(python), 10),
    ];
    let [bare, wasmill, streams, quix, python] = race(&mut job, data, entries);
    print_ratio("rate, against Kafka Streams", &wasmill, &streams, |f| {
        f.rate
    });
    print_ratio("memory, against Kafka Streams", &wasmill, &streams, |f| {
        f.memory
    });
    print_ratio("rate, against Quix Streams", &wasmill, &quix, |f| f.rate);
    print_ratio("rate, against the bare loop", &wasmill, &bare, |f| f.rate);
    print_ratio("CPU, against the bare loop", &wasmill, &bare, |f| f.cpu);
    print_ratio(
        "rate in Python, against Quix Streams",
        &python,
        &quix,
        |f| f.rate,
    );
    job.kafka.delete_topic(&job.input);
}

pub fn workers() {
    let data = Data {
        work: Work::Checksum,
        partitions: PARTITIONS,
        count: 200_000,
    };
    let mut job = data.job();
    let with = |workers| {
        Contender::Wasmill(Setup {
            workers: Some(workers),
            ..Setup::default()
        })
    };
    print_heading("CPU-bound handler");
    let [one, two] = race(
        &mut job,
        data,
        [
            entry("1 worker", with(1), 5),
            entry("2 workers", with(2), 5),
        ],
    );
    print_ratio("rate, 2 workers against 1", &two, &one, |f| f.rate);
    job.kafka.delete_topic(&job.input);
}

pub fn scale() {
    print_heading("JSON transform");
    let base = Data {
        work: Work::Transform,
        partitions: PARTITIONS,
        count: 250_000,
    };
    let cases = [
        ("250,000 messages, 4 partitions, 1 subscription", base, 1),
        (
            "10 times the backlog",
            Data {
                count: 10 * base.count,
                ..base
            },
            1,
        ),
        (
            "10 times the partitions",
            Data {
                partitions: 10 * base.partitions,
                ..base
            },
            1,
        ),
        ("10 times the subscriptions", base, 10),
    ];
    let (names, mut jobs) = (
        cases.map(|(name, ..)| name),
        cases.map(|(_, data, _)| data.job()),
    );
    let results = tabulate(names, |index| {
        let (name, data, subscriptions) = cases[index];
        let contender = Contender::Wasmill(Setup {
            subscriptions,
            ..Setup::default()
        });
        measure(&mut jobs[index], data, &entry(name, contender, 6))
    });
    for (name, rounds) in names.iter().zip(&results).skip(1) {
        print_ratio(&format!("CPU with {name}"), rounds, &results[0], |f| f.cpu);
    }
    jobs.iter()
        .for_each(|job| job.kafka.delete_topic(&job.input));
}
