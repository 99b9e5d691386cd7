//! The ceiling: one thread that polls, does the work natively, and produces, with at-least-once delivery.
//!
//! It lingers 50 ms on a backlog and 2 ms for latency. Unlike wasmill, it verifies no checksums and
//! uses the system's allocator.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use tokio::signal::unix::{SignalKind, signal};
use wasmill_tests::Kafka;
use workloads::Work;

const COMMIT_EVERY: Duration = Duration::from_secs(5);

static STOP: AtomicBool = AtomicBool::new(false);

struct Acknowledged(AtomicU64);

impl ClientContext for Acknowledged {}

impl ProducerContext for Acknowledged {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.0.fetch_add(result.is_ok().into(), Relaxed);
    }
}

/// Runs until it is sent TERM.
pub fn main(arguments: &[String]) {
    let [work, linger, brokers, group, input, output] = arguments else {
        panic!("expected WORK LINGER_MS BROKERS GROUP INPUT OUTPUT")
    };
    let (work, kafka): (Work, _) = (
        serde_json::from_value(work.as_str().into()).unwrap(),
        Kafka::at(brokers),
    );
    std::thread::spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .unwrap();
        runtime.block_on(async { signal(SignalKind::terminate()).unwrap().recv().await });
        STOP.store(true, Relaxed);
    });
    let consumer = [
        ("group.id", &**group),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("fetch.queue.backoff.ms", "5"),
        ("fetch.wait.max.ms", "150"),
        ("socket.nagle.disable", "true"),
    ];
    let consumer: BaseConsumer = kafka.client(&consumer).create().unwrap();
    let producer = [
        ("enable.idempotence", "true"),
        ("partitioner", "murmur2_random"),
        ("linger.ms", &**linger),
        ("socket.nagle.disable", "true"),
    ];
    let producer: ThreadedProducer<_> = kafka
        .client(&producer)
        .create_with_context(Acknowledged(0.into()))
        .unwrap();
    let commit = |sent, mode| {
        // The wrapper's `flush` looks only every 100 ms, which would show in the latency.
        while producer.in_flight_count() > 0 {
            std::thread::sleep(Duration::from_micros(200));
        }
        assert_eq!(producer.context().0.load(Relaxed), sent);
        // It fails if there is nothing new, and the benchmark checks the offsets.
        let _ = consumer.commit_consumer_state(mode);
    };

    consumer.subscribe(&[input]).unwrap();
    let (mut handled, mut sent, mut last_commit) = (0_u64, 0, Instant::now());
    while !STOP.load(Relaxed) {
        let Some(message) = consumer.poll(Duration::from_millis(100)) else {
            continue;
        };
        let message = message.unwrap();
        if let Some(value) = work.apply(message.payload().unwrap()).unwrap() {
            let mut record = BaseRecord::to(output)
                .key(message.key().unwrap())
                .payload(&value);
            while let Err((_, returned)) = producer.send(record) {
                std::thread::sleep(Duration::from_millis(1));
                record = returned;
            }
            sent += 1;
        }
        handled += 1;
        if handled % 1024 == 0 && last_commit.elapsed() >= COMMIT_EVERY {
            commit(sent, CommitMode::Async);
            last_commit = Instant::now();
        }
    }
    commit(sent, CommitMode::Sync);
}
