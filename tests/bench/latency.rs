//! From sending a message to reading its output, at a steady rate.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use wasmill_tests::{Job, wait_for};
use workloads::Work;

use crate::contender::{Contender, Setup};
use crate::data::Data;
use crate::race::{describe, finish};
use crate::{PARTITIONS, take_turns};

const RATE: u64 = 5000;
const WARM_UP: u64 = 3 * RATE;
const DATA: Data = Data {
    work: Work::Transform,
    partitions: PARTITIONS,
    count: WARM_UP + 10 * RATE,
};

pub fn run() {
    let contenders = [
        ("bare loop", Contender::Bare(2)),
        ("wasmill", Contender::Wasmill(Setup::default())),
    ];
    let results: [_; 2] = take_turns(|index| measure(&contenders[index].1));
    println!("| {RATE} messages a second | median, ms | 99th percentile, ms |\n|---|---|---|");
    for ((name, _), rounds) in contenders.iter().zip(&results) {
        let (medians, tails) = rounds.iter().copied().unzip();
        println!(
            "| {name} | {} | {} |",
            describe(medians, 1),
            describe(tails, 1)
        );
    }
    let above = results[1]
        .iter()
        .zip(&results[0])
        .map(|(wasmill, bare)| wasmill.1 - bare.1);
    println!(
        "- 99th percentile, ms above the bare loop's: {}",
        describe(above.collect(), 1)
    );
}

/// The median and the 99th percentile, in milliseconds.
fn measure(contender: &Contender) -> (f64, f64) {
    let mut job = Data { count: 1, ..DATA }.job();
    let started = contender.start(&mut job, DATA.work);
    let reader = reader(&job);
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
        scope.spawn(|| send(&job, &due_from));
        let timed = (1..DATA.count).map(|_| next()).filter(|&id| id >= WARM_UP);
        Vec::from_iter(timed.map(|id| due(*due_from.wait(), id).elapsed().as_secs_f64() * 1000.0))
    });
    drop(reader);
    finish(&job, DATA, started);
    job.kafka.delete_topic(&job.input);
    times.sort_by(f64::total_cmp);
    (times[times.len() / 2], times[times.len() * 99 / 100])
}

/// Messages go in fives, each millisecond. Time counts from here, even if the sender is late.
fn due(start: Instant, id: u64) -> Instant {
    start + Duration::from_millis(id * 1000 / RATE)
}

fn send(job: &Job, start: &OnceLock<Instant>) {
    // It lingers its default 5 ms. A request for each message would have the broker take the cores that are being timed.
    let properties = [
        ("enable.idempotence", "true"),
        ("socket.nagle.disable", "true"),
    ];
    let producer: ThreadedProducer<DefaultProducerContext> =
        job.kafka.client(&properties).create().unwrap();
    let start = *start.get_or_init(Instant::now);
    for id in 1..DATA.count {
        let record = DATA.record(id);
        std::thread::sleep(due(start, id).saturating_duration_since(Instant::now()));
        let outgoing = BaseRecord::to(&job.input)
            .partition(record.partition)
            .key(record.key_text());
        producer.send(outgoing.payload(record.text())).unwrap();
    }
    rdkafka::producer::Producer::flush(&producer, Duration::from_secs(60)).unwrap();
}

fn reader(job: &Job) -> BaseConsumer {
    let properties = [
        ("group.id", "reader"),
        ("enable.auto.commit", "false"),
        ("socket.nagle.disable", "true"),
    ];
    let (reader, mut all): (BaseConsumer, _) = (
        job.kafka.client(&properties).create().unwrap(),
        TopicPartitionList::new(),
    );
    (0..PARTITIONS).for_each(|partition| {
        all.add_partition_offset(&job.output, partition, Offset::Beginning)
            .unwrap()
    });
    reader.assign(&all).unwrap();
    reader
}
