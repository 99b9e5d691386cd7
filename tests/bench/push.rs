//! How near one partition comes to what the endpoint's latency allows, and what a tenant's outage costs the others.
//!
//! The ideal rate is the messages in flight divided by the endpoint's time, whose timer adds up to a
//! millisecond. `http.max_connections_per_destination` is raised to `inflight`. The tenant that is
//! down either answers 503 or never answers.

use std::time::Duration;

use wasmill_tests::{Endpoint, Job, Record, Reply, Seen, wait_until};

use crate::spread;

struct Case {
    name: &'static str,
    ordering: &'static str,
    /// Calls at once, and messages in each.
    inflight: u32,
    batch: Option<u32>,
    latency_ms: u64,
    count: u32,
}

const UNBATCHED: Case = Case {
    name: "no ordering, `inflight = 100`, 20 ms",
    ordering: "none",
    inflight: 100,
    batch: None,
    latency_ms: 20,
    count: 50_000,
};

fn print(name: &str, rates: Vec<(f64, f64)>) {
    let [_, rate, _] = spread(rates.iter().map(|&(rate, _)| rate).collect());
    let [least, ratio, greatest] = spread(rates.iter().map(|(rate, of)| rate / of).collect());
    println!("| {name} | {rate:.0} | {ratio:.2} ({least:.2} to {greatest:.2}) |");
}

/// A JSON object of 1 kB.
fn value(tenant: u32) -> String {
    format!(r#"{{"tenant":{tenant},"text":"{}"}}"#, "x".repeat(978))
}

/// From the first request to the last.
fn rate(seen: &[Seen], messages_each: u32) -> f64 {
    let time = seen[seen.len() - 1].at - seen[0].at;
    (seen.len() - 1) as f64 * f64::from(messages_each) / time.as_secs_f64()
}

pub fn run() {
    println!("| one partition | msg/s | of the ideal (least to greatest) |\n|---|---|---|");
    let by_key = Case {
        name: "1,000 keys at random, `inflight = 100`, 20 ms",
        ordering: "key",
        ..UNBATCHED
    };
    let wide = Case {
        name: "no ordering, `inflight = 1000`, 100 ms",
        inflight: 1000,
        latency_ms: 100,
        count: 100_000,
        ..UNBATCHED
    };
    let batched = Case {
        name: "in order, batches of 500, 20 ms",
        ordering: "partition",
        inflight: 1,
        batch: Some(500),
        count: 200_000,
        ..UNBATCHED
    };
    for case in [UNBATCHED, by_key, wide, batched] {
        print(
            case.name,
            (0..3).map(|seed| against_ideal(&case, seed)).collect(),
        );
    }
}

fn against_ideal(case: &Case, seed: u64) -> (f64, f64) {
    let latency = case.latency_ms;
    // The endpoint's timer adds up to a millisecond.
    let endpoint = Endpoint::start(move |_| Reply::after(latency));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut job = Job::pushing(1, &endpoint);
    let records = (0..case.count).map(|_| Record::new(0, random.u32(..1000), value(0)));
    job.kafka.send(&job.input, records);
    job.set("ordering", case.ordering)
        .set("inflight", case.inflight)
        .set_top(
            "http.max_connections_per_destination",
            case.inflight.max(100),
        );
    if let Some(size) = case.batch {
        job.set("batch.max_messages", size);
    }
    job.run_to_end();
    let each = case.batch.unwrap_or(1);
    assert_eq!(endpoint.count() as u32, case.count / each);
    assert_eq!(job.committed(0), Some(case.count.into()));
    assert!(endpoint.observed.calls.peak() as u32 <= case.inflight);
    job.kafka.delete_topic(&job.input);
    let ideal = f64::from(case.inflight * each) * 1000.0 / latency as f64;
    (rate(&endpoint.seen(), each), ideal)
}

pub fn tenants() {
    println!(
        "| one tenant of ten is down | the others' msg/s | against all being up |\n|---|---|---|"
    );
    let refusing: fn() -> Reply = || Reply::new(503);
    let silent: fn() -> Reply = || Reply {
        delay: Duration::from_secs(3600),
        ..Reply::new(200)
    };
    for (ordering, count) in [("key", 4000), ("none", 10_000)] {
        let usual = [(); 3].map(|()| others_rate(ordering, count, || Reply::after(20)));
        for (name, reply) in [("answers 503", refusing), ("never answers", silent)] {
            let rates = usual.map(|usual| (others_rate(ordering, count, reply), usual));
            print(
                &format!("`ordering = \"{ordering}\"`, it {name}"),
                rates.into(),
            );
        }
    }
}

fn others_rate(ordering: &str, count: u32, third: fn() -> Reply) -> f64 {
    let endpoint = Endpoint::start(move |seen| match &*seen.path {
        "/3" => third(),
        _ => Reply::after(20),
    });
    let mut job = Job::pushing(1, &endpoint);
    job.set("settings.url", format!("{}/{{tenant}}", endpoint.origin))
        .set("ordering", ordering);
    let records = (0..count).map(|serial| Record::new(0, serial % 10, value(serial % 10)));
    job.kafka.send(&job.input, records);
    let _node = job.start();
    let wanted = count as usize / 10 * 9;
    let others = || Vec::from_iter(endpoint.seen().into_iter().filter(|seen| seen.path != "/3"));
    wait_until("the other tenants' messages", || {
        endpoint.count() >= wanted && others().len() == wanted
    });
    rate(&others(), 1)
}
