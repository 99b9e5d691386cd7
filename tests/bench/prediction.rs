//! How close the cost model comes, on CPU-bound messages whose sizes span three orders of magnitude.

use wasmill_tests::Record;

use crate::PARTITIONS;
use crate::data::{Data, Work};

const COUNT: u64 = 8000;

pub fn run() {
    let (job, mut random) = (
        Data {
            work: Work::Checksum,
            partitions: PARTITIONS,
            count: 0,
            keys: None,
        }
        .job(),
        fastrand::Rng::with_seed(1),
    );
    let mut value = || vec![b'x'; (100.0 * 1000f64.powf(random.f64())) as usize];
    job.kafka.send(
        &job.input,
        (0..COUNT).map(|id| Record::new(id as i32 % PARTITIONS, id, value())),
    );
    let node = job.start();
    let metrics = node.await_messages(COUNT);
    node.stop();

    let calls = metrics.sum("prediction_error_ratio_count");
    println!("| part of {calls} calls | predicted to within |\n|---|---|");
    for part in [0.5, 0.9] {
        let (bucket, _) = metrics
            .series("prediction_error_ratio_bucket")
            .find(|(_, count)| *count >= part * calls)
            .unwrap();
        let bound: f64 = bucket
            .split("le=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        println!("| {:.0}% | {:.1}% |", part * 100.0, bound * 100.0);
    }
}
