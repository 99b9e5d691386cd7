//! The engine against the bare loop, Kafka Streams and Quix Streams, on a backlog.
//!
//! The empty handler gets 10,000,000 messages of 100 B, and the JSON transform 4,000,000 of 1 kB.
//! The transform reads the whole order. Two workers leave no core idle on a 2-core machine, so
//! whatever the broker takes comes off their rate.

use wasmill_tests::Project;

use crate::PARTITIONS;
use crate::contender::{Contender, Setup, baseline, is_selected, with_baseline_handler};
use crate::data::{Data, Work};
use crate::race::{Entry, measure, print_heading, print_ratio, race, race_some, tabulate};

pub fn empty() {
    let data = Data {
        work: Work::Empty,
        partitions: PARTITIONS,
        count: 10_000_000,
        keys: None,
    };
    let mut job = data.job();
    print_heading("empty handler, 100 B");
    let entry = |name, setup| Entry::on_loopback(name, Contender::Wasmill(setup), 40);
    let entries = [
        Some(Entry::on_loopback("bare loop", Contender::Bare(50), 40)),
        Some(entry("wasmill", Setup::default())),
        with_baseline_handler().map(|setup| entry("wasmill, the baseline's handler", setup)),
    ];
    let [bare, wasmill, old_handler] = race_some(&mut job, data, entries);
    print_ratio("rate, against the bare loop", &wasmill, &bare, |f| f.rate);
    print_ratio(
        "the same with the baseline's handler",
        &old_handler,
        &bare,
        |f| f.rate,
    );
    job.kafka.delete_topic(&job.input);
}

pub fn transform() {
    let data = Data {
        work: Work::Transform,
        partitions: PARTITIONS,
        count: 4_000_000,
        keys: None,
    };
    let mut job = data.job();
    let project = is_selected("python").then(|| Project::built_from("tests/workloads/python"));
    let python = project.as_ref().map(|project| Setup {
        handler: project.folder.join("handler.wasm"),
        ..Setup::default()
    });
    let view = Setup {
        work: Some(Work::View),
        ..Setup::default()
    };
    let entry = |name, setup| Entry::on_loopback(name, Contender::Wasmill(setup), 20);
    print_heading("JSON transform, 1 kB, with output");
    let entries = [
        is_selected("bare").then(|| Entry::on_loopback("bare loop", Contender::Bare(50), 20)),
        Some(entry("wasmill, Rust", Setup::default())),
        is_selected("view").then(|| entry("wasmill, Rust with a view", view)),
        baseline().map(|setup| entry("the baseline", setup)),
        with_baseline_handler().map(|setup| entry("wasmill, the baseline's handler", setup)),
        is_selected("streams").then(|| Entry::on_loopback("Kafka Streams", Contender::Streams, 60)),
        is_selected("quix").then(|| Entry::on_loopback("Quix Streams", Contender::Quix, 15)),
        python.map(|setup| Entry::on_loopback("wasmill, Python", Contender::Wasmill(setup), 10)),
    ];
    let [
        bare,
        wasmill,
        view,
        baseline,
        old_handler,
        streams,
        quix,
        python,
    ] = race_some(&mut job, data, entries);
    print_ratio("rate, against the baseline", &wasmill, &baseline, |f| {
        f.rate
    });
    print_ratio("the same with its handler", &old_handler, &baseline, |f| {
        f.rate
    });
    print_ratio("CPU, against the baseline", &wasmill, &baseline, |f| f.cpu);
    print_ratio("memory, against the baseline", &wasmill, &baseline, |f| {
        f.memory
    });
    print_ratio("rate, against Kafka Streams", &wasmill, &streams, |f| {
        f.rate
    });
    print_ratio("the same with a view", &view, &streams, |f| f.rate);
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
        keys: None,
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
            Entry::on_loopback("1 worker", with(1), 5),
            Entry::on_loopback("2 workers", with(2), 5),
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
        keys: None,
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
        measure(
            &mut jobs[index],
            data,
            &Entry::on_loopback(name, contender, 6),
        )
    });
    for (name, rounds) in names.iter().zip(&results).skip(1) {
        print_ratio(&format!("CPU with {name}"), rounds, &results[0], |f| f.cpu);
    }
    jobs.iter()
        .for_each(|job| job.kafka.delete_topic(&job.input));
}
