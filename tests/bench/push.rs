//! How near one partition comes to `inflight` divided by the endpoint's latency.

use wasmill_tests::{Endpoint, Job, Record, Reply};

use crate::spread;

const COUNT: u64 = 50_000;
const IDEAL: f64 = 5000.0;

pub fn run() {
    println!(
        "| one partition, a 20 ms endpoint, `inflight = 100` | msg/s | of the ideal (least to greatest) |\n|---|---|---|"
    );
    for (ordering, name) in [
        ("none", "no ordering"),
        ("key", "ordered by 1,000 keys, at random"),
    ] {
        let round = |seed| {
            // The endpoint's timer adds up to a millisecond.
            let (endpoint, mut random) = (
                Endpoint::start(|_| Reply::after(20)),
                fastrand::Rng::with_seed(seed),
            );
            let mut job = Job::pushing(1, &endpoint);
            job.kafka.send(
                &job.input,
                (0..COUNT).map(|_| Record::new(0, random.u32(..1000), [b'x'; 1000])),
            );
            job.set("ordering", ordering).run_to_end();
            let seen = endpoint.seen();
            assert_eq!(
                (seen.len() as u64, job.committed(0)),
                (COUNT, Some(COUNT as i64))
            );
            assert!(endpoint.observed.calls.peak() <= 100);
            COUNT as f64 / (seen[seen.len() - 1].at - seen[0].at).as_secs_f64()
        };
        let [least, rate, greatest] = spread((0..3).map(round).collect());
        println!(
            "| {name} | {rate:.0} | {:.2} ({:.2} to {:.2}) |",
            rate / IDEAL,
            least / IDEAL,
            greatest / IDEAL
        );
    }
}
