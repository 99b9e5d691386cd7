//! What transactions cost, against at-least-once and against Kafka Streams' `exactly_once_v2`.
//!
//! Both commit every 100 ms, and Kafka Streams has its default `fetch.min.bytes`. The reader is
//! `read_committed`. Latency is taken at 1,000 messages a second, for 6 seconds after 6 of warm-up.

use crate::contender::{Contender, Setup, Topology};
use crate::data::{Data, Work};
use crate::latency::{self, Latency, Load};
use crate::race::{Entry, print_heading, print_ratio, race};
use crate::{PARTITIONS, take_turns};

fn wasmill() -> Contender {
    Contender::Wasmill(Setup {
        is_exactly_once: true,
        ..Setup::default()
    })
}

pub fn run() {
    throughput();
    latency();
}

fn throughput() {
    let data = Data {
        work: Work::Transform,
        partitions: PARTITIONS,
        count: 4_000_000,
        keys: None,
    };
    let mut job = data.job();
    print_heading("JSON transform, 1 kB");
    let entries = [
        Entry::on_loopback(
            "wasmill, at-least-once",
            Contender::Wasmill(Setup::default()),
            20,
        ),
        Entry::on_loopback("wasmill, exactly-once", wasmill(), 20),
        Entry::on_loopback(
            "Kafka Streams, exactly-once",
            Contender::StreamsExactlyOnce,
            60,
        ),
    ];
    let [at_least_once, wasmill, streams] = race(&mut job, data, entries);
    print_ratio(
        "rate, against at-least-once",
        &wasmill,
        &at_least_once,
        |f| f.rate,
    );
    print_ratio("rate, against Kafka Streams", &wasmill, &streams, |f| {
        f.rate
    });
    job.kafka.delete_topic(&job.input);
}

fn latency() {
    let load = Load {
        rate: 1000,
        warm_up_seconds: 6,
        seconds: 6,
    };
    let contenders = [wasmill(), Contender::StreamsExactlyOnce];
    let [wasmill, streams]: [Vec<Latency>; 2] =
        take_turns(|index| latency::measure(&contenders[index], &Topology::loopback(), load));
    latency::print_heading(&format!("{} messages a second, exactly-once", load.rate));
    latency::print_row("wasmill", &wasmill);
    latency::print_row("Kafka Streams", &streams);
    print_ratio("median, against Kafka Streams", &wasmill, &streams, |l| {
        l.median
    });
}
