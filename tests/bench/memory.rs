//! Peak memory against the depth of the backlog, with a handler that is slower than the fetching.

use crate::PARTITIONS;
use crate::data::{Data, Work};

const BUFFER_MIB: u64 = 32;

pub fn run() {
    println!(
        "| backlog, with `node.buffer` = {BUFFER_MIB} MiB | peak memory, MiB | against the first |\n|---|---|---|"
    );
    let mut first = None;
    for times in [1, 10, 20] {
        let count = times * BUFFER_MIB * 1024;
        let mut job = Data {
            work: Work::Checksum,
            partitions: PARTITIONS,
            count,
            keys: None,
        }
        .job();
        let node = job
            .set_top("node.buffer", format!("{BUFFER_MIB}MiB"))
            .start();
        node.await_messages(count);
        let peak = node.status("VmHWM") as f64 / 1024.0;
        node.stop();
        println!(
            "| {times} times the buffer | {peak:.0} | {:.2} |",
            peak / *first.get_or_insert(peak)
        );
        job.kafka.delete_topic(&job.input);
    }
}
