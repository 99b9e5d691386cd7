//! Stores, against those of Kafka Streams in RocksDB. Both are exactly-once.
//!
//! Each message makes one get, one put and one output, with a commit every 100 ms. RocksDB has its
//! defaults and no record cache. For the count, each of a million keys gets eight messages, so
//! that the half which is measured takes in a checkpoint. For a restore, each key holds 1 kB of random letters. The disk is
//! deleted, and the time runs from the start until every partition has committed one more message.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use wasmill_tests::{Job, Node, Record, Signal};

use crate::contender::{Contender, Setup, Started, Topology};
use crate::data::{Data, Work};
use crate::race::{Entry, describe, print_heading, print_ratio, race};
use crate::{PARTITIONS, take_turns};

const KEYS: u64 = 1_000_000;
const BALLAST_BYTES: usize = 1000;
const NAMES: [&str; 2] = ["wasmill", "Kafka Streams"];
const LIMIT: Duration = Duration::from_secs(300);

fn contenders() -> [Contender; 2] {
    let setup = Setup {
        is_exactly_once: true,
        ..Setup::default()
    };
    [Contender::Wasmill(setup), Contender::StreamsExactlyOnce]
}

pub fn count() {
    let data = Data {
        work: Work::Count,
        partitions: PARTITIONS,
        count: 8 * KEYS,
        keys: Some(KEYS),
    };
    let mut job = data.job();
    print_heading("A count for each of a million keys");
    let [wasmill, streams] = contenders();
    let entries = [
        Entry::on_loopback(NAMES[0], wasmill, 90),
        Entry::on_loopback(NAMES[1], streams, 90),
    ];
    let [wasmill, streams] = race(&mut job, data, entries);
    print_ratio("rate, against Kafka Streams", &wasmill, &streams, |f| {
        f.rate
    });
    print_ratio("memory, against Kafka Streams", &wasmill, &streams, |f| {
        f.memory
    });
    job.kafka.delete_topic(&job.input);
}

/// A contender that has stored a value for each key, and has stopped.
struct Filled {
    contender: Contender,
    job: Job,
    peak_mib: f64,
    /// How many messages each of the first keys has had.
    count: u64,
}

impl Filled {
    fn new(contender: Contender, keys: u64) -> Self {
        let mut job = Job::new(PARTITIONS);
        let record = |id: u64| {
            let ballast = String::from_iter(
                std::iter::repeat_with(fastrand::alphanumeric).take(BALLAST_BYTES),
            );
            Record::new(
                (id % PARTITIONS as u64) as i32,
                id,
                format!("{id} {ballast}"),
            )
        };
        job.kafka.send(&job.input, (0..keys).map(record));
        let started = contender.start(&mut job, Work::Count, &Topology::loopback());
        await_commits(&job, &started);
        Self {
            peak_mib: stop(started),
            contender,
            job,
            count: 1,
        }
    }

    /// Seconds from its start without a disk until every partition has committed one more message, and its peak MiB.
    fn restore(&mut self) -> (f64, f64) {
        let job = &mut self.job;
        let disks =
            ["state/state", "streams"].map(|folder| std::fs::remove_dir_all(job.path(folder)));
        assert!(
            disks.iter().any(Result::is_ok),
            "there was no state on disk"
        );
        self.count += 1;
        let records = (0..PARTITIONS).map(|key| Record::new(key, key, "again "));
        job.kafka.send(&job.input, records);
        let start = Instant::now();
        let started = self
            .contender
            .start_again(job, Work::Count, &Topology::loopback());
        await_commits(job, &started);
        let figures = (start.elapsed().as_secs_f64(), stop(started));
        let mut keys = BTreeSet::new();
        let expected = format!("again {}", self.count);
        job.kafka.scan(&job.output, |output| {
            if output.text() == expected {
                keys.insert(output.key);
            }
        });
        assert_eq!(keys.len(), PARTITIONS as usize, "a count was lost");
        figures
    }
}

pub fn restore() {
    let [wasmill, _] = contenders();
    let small = Filled::new(wasmill, KEYS / 10).peak_mib;
    let mut filled = contenders().map(|contender| Filled::new(contender, KEYS));
    let rounds: [Vec<(f64, f64)>; 2] = take_turns(|index| filled[index].restore());
    println!(
        "| 1 GB of state | seconds to restore | peak MiB meanwhile | peak MiB while it was written |\n|---|---|---|---|"
    );
    for ((name, rounds), filled) in NAMES.iter().zip(&rounds).zip(&filled) {
        let (seconds, memory) = rounds.iter().copied().unzip();
        println!(
            "| {name} | {} | {} | {:.0} |",
            describe(seconds, 1),
            describe(memory, 0),
            filled.peak_mib
        );
    }
    print_ratio(
        "time, against Kafka Streams",
        &rounds[0],
        &rounds[1],
        |round| round.0,
    );
    println!("- wasmill's peak while a tenth of that was written: {small:.0} MiB");
}

fn await_commits(job: &Job, started: &Started) {
    let ends =
        Vec::from_iter((0..PARTITIONS).map(|partition| Some(job.kafka.end(&job.input, partition))));
    let start = Instant::now();
    while job
        .kafka
        .all_committed(&started.groups[0], &job.input, PARTITIONS)
        != ends
    {
        assert!(start.elapsed() < LIMIT, "{}", started.processes[0].log());
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Returns its peak MiB.
fn stop(started: Started) -> f64 {
    let stop = |process: Node| {
        let peak = process.status("VmHWM") as f64 / 1024.0;
        process.signal(Signal::TERM);
        process.wait();
        peak
    };
    started.processes.into_iter().map(stop).sum()
}
