//! The transform against Kafka Streams, with the broker a round trip away.
//!
//! The proxy's CPU is not counted, although it shares the cores. Latency is taken at 1,000 messages
//! a second. Kafka Streams keeps its settings for throughput there, which favours wasmill.

use std::time::Duration;

use crate::contender::{Contender, Setup, Topology};
use crate::data::{Data, Work};
use crate::latency::{self, Latency, Load};
use crate::proxy::Proxy;
use crate::race::{Entry, print_heading, print_ratio, race};
use crate::{PARTITIONS, take_turns};

const ROUND_TRIPS_MS: [u64; 2] = [2, 20];
const OUTPUT_PARTITIONS: [i32; 2] = [4, 48];

pub fn throughput() {
    let data = Data {
        work: Work::Transform,
        partitions: PARTITIONS,
        count: 4_000_000,
        keys: None,
    };
    let mut job = data.job();
    for round_trip in ROUND_TRIPS_MS {
        let proxy = Proxy::start(Duration::from_millis(round_trip));
        for output_partitions in OUTPUT_PARTITIONS {
            let topology = Topology {
                brokers: proxy.address.clone(),
                output_partitions,
            };
            print_heading(&format!(
                "JSON transform, {round_trip} ms away, {output_partitions} output partitions"
            ));
            let entries = [
                Entry {
                    name: "wasmill",
                    contender: Contender::Wasmill(Setup::default()),
                    topology: topology.clone(),
                    seconds: 5,
                },
                // The JVM gets longer, to compile its hot code before the part that counts.
                Entry {
                    name: "Kafka Streams",
                    contender: Contender::Streams,
                    topology,
                    seconds: 25,
                },
            ];
            let [wasmill, streams] = race(&mut job, data, entries);
            print_ratio("rate, against Kafka Streams", &wasmill, &streams, |f| {
                f.rate
            });
            print_ratio("CPU, against Kafka Streams", &wasmill, &streams, |f| f.cpu);
            print_ratio("memory, against Kafka Streams", &wasmill, &streams, |f| {
                f.memory
            });
        }
    }
    job.kafka.delete_topic(&job.input);
}

pub fn latency() {
    let round_trip = 20;
    let load = Load {
        rate: 1000,
        warm_up_seconds: 6,
        seconds: 6,
    };
    let proxy = Proxy::start(Duration::from_millis(round_trip));
    let contenders = [Contender::Wasmill(Setup::default()), Contender::Streams];
    for output_partitions in OUTPUT_PARTITIONS {
        let topology = Topology {
            brokers: proxy.address.clone(),
            output_partitions,
        };
        let [wasmill, streams]: [Vec<Latency>; 2] =
            take_turns(|index| latency::measure(&contenders[index], &topology, load));
        latency::print_heading(&format!(
            "{} messages a second, {round_trip} ms away, {output_partitions} output partitions",
            load.rate
        ));
        latency::print_row("wasmill", &wasmill);
        latency::print_row("Kafka Streams", &streams);
        print_ratio("median, against Kafka Streams", &wasmill, &streams, |l| {
            l.median
        });
        print_ratio(
            "99th percentile, against Kafka Streams",
            &wasmill,
            &streams,
            |l| l.p99,
        );
    }
}
