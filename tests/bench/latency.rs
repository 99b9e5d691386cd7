//! From sending a message to reading its output, at a steady rate.
//!
//! The time runs from when a message was due to be sent, and so includes the sender's default linger
//! of 5 ms. The sender, the reader and the broker share the cores, which shows in the tails.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use wasmill_tests::{Job, wait_for};

use crate::contender::{Contender, Setup, Topology};
use crate::data::{Data, Work};
use crate::race::{describe, finish};
use crate::{PARTITIONS, take_turns};

/// Messages at a steady rate, of which the first are not timed.
#[derive(Clone, Copy)]
pub struct Load {
    /// Messages a second.
    pub rate: u64,
    pub warm_up_seconds: u64,
    pub seconds: u64,
}

impl Load {
    fn data(self) -> Data {
        Data {
            work: Work::Transform,
            partitions: PARTITIONS,
            count: (self.warm_up_seconds + self.seconds) * self.rate,
            keys: None,
        }
    }

    /// Messages are due on whole milliseconds. Time counts from here, even if the sender is late.
    fn due(self, start: Instant, id: u64) -> Instant {
        start + Duration::from_millis(id * 1000 / self.rate)
    }
}

/// In milliseconds.
pub struct Latency {
    pub median: f64,
    pub p99: f64,
}

pub fn run() {
    let load = Load {
        rate: 5000,
        warm_up_seconds: 3,
        seconds: 10,
    };
    let topology = Topology::loopback();
    let contenders = [Contender::Bare(2), Contender::Wasmill(Setup::default())];
    let [bare, wasmill]: [Vec<Latency>; 2] =
        take_turns(|index| measure(&contenders[index], &topology, load));
    print_heading(&format!("{} messages a second", load.rate));
    print_row("bare loop", &bare);
    print_row("wasmill", &wasmill);
    let above = wasmill
        .iter()
        .zip(&bare)
        .map(|(wasmill, bare)| wasmill.p99 - bare.p99);
    println!(
        "- 99th percentile, ms above the bare loop's: {}",
        describe(above.collect(), 1)
    );
}

pub fn print_heading(title: &str) {
    println!("\n| {title} | median, ms | 99th percentile, ms |\n|---|---|---|");
}

pub fn print_row(name: &str, rounds: &[Latency]) {
    let median = describe(rounds.iter().map(|round| round.median).collect(), 1);
    let p99 = describe(rounds.iter().map(|round| round.p99).collect(), 1);
    println!("| {name} | {median} | {p99} |");
}

pub fn measure(contender: &Contender, topology: &Topology, load: Load) -> Latency {
    let data = load.data();
    let first_timed = load.warm_up_seconds * load.rate;
    let mut job = Data { count: 1, ..data }.job();
    let started = contender.start(&mut job, data.work, topology);
    let reader = reader(&job, topology.output_partitions);
    let next = || -> u64 {
        let message = wait_for("an output", || reader.poll(Duration::from_secs(1))).unwrap();
        str::from_utf8(message.key().unwrap())
            .unwrap()
            .parse()
            .unwrap()
    };
    // The first message shows that the contender is up.
    next();
    let due_from = OnceLock::new();
    let mut times = std::thread::scope(|scope| {
        scope.spawn(|| send(&job, load, &due_from));
        let timed = (1..data.count)
            .map(|_| next())
            .filter(|&id| id >= first_timed);
        let waits = timed.map(|id| load.due(*due_from.wait(), id).elapsed());
        Vec::from_iter(waits.map(|wait| wait.as_secs_f64() * 1000.0))
    });
    drop(reader);
    finish(&job, data, started);
    job.kafka.delete_topic(&job.input);
    times.sort_by(f64::total_cmp);
    Latency {
        median: times[times.len() / 2],
        p99: times[times.len() * 99 / 100],
    }
}

fn send(job: &Job, load: Load, start: &OnceLock<Instant>) {
    let data = load.data();
    // It lingers its default 5 ms. A request for each message would have the broker take the cores that are being timed.
    let properties = [
        ("enable.idempotence", "true"),
        ("socket.nagle.disable", "true"),
    ];
    let producer: ThreadedProducer<DefaultProducerContext> =
        job.kafka.client(&properties).create().unwrap();
    let start = *start.get_or_init(Instant::now);
    for id in 1..data.count {
        let record = data.record(id);
        std::thread::sleep(
            load.due(start, id)
                .saturating_duration_since(Instant::now()),
        );
        let outgoing = BaseRecord::to(&job.input)
            .partition(record.partition)
            .key(record.key_text());
        producer.send(outgoing.payload(record.text())).unwrap();
    }
    rdkafka::producer::Producer::flush(&producer, Duration::from_secs(60)).unwrap();
}

fn reader(job: &Job, partitions: i32) -> BaseConsumer {
    let properties = [
        ("group.id", "reader"),
        ("enable.auto.commit", "false"),
        ("socket.nagle.disable", "true"),
    ];
    let (reader, mut all): (BaseConsumer, _) = (
        job.kafka.client(&properties).create().unwrap(),
        TopicPartitionList::new(),
    );
    (0..partitions).for_each(|partition| {
        all.add_partition_offset(&job.output, partition, Offset::Beginning)
            .unwrap()
    });
    reader.assign(&all).unwrap();
    reader
}
