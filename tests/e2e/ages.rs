//! `delay`, `max_age` and `retry.ttl_from`, by the real clock.

use std::time::{Duration, Instant, SystemTime};

use wasmill_tests::{Endpoint, Job, Record, Reply};

fn aged(seconds: i64, value: &str) -> Record {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    Record {
        timestamp: Some(now - seconds * 1000),
        ..Record::new(0, "k", value)
    }
}

#[test]
fn a_message_runs_only_between_its_delay_and_its_max_age() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    job.set("delay", "10m").set("max_age", "1h");
    let node = job.start();
    node.await_ready();
    let sent = Instant::now();
    let records = [
        aged(3700, "stale"),
        aged(700, "due"),
        aged(597, "soon"),
        aged(0, "later"),
    ];
    job.kafka.send(&job.input, records);
    let metrics = node.await_messages(3);
    let seen = endpoint.seen();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|seen| &seen.body)),
        ["due", "soon"]
    );
    assert!(seen[1].at - sent >= Duration::from_millis(2990));
    assert_eq!(metrics.sum("too_old_total"), 1.0);
    node.await_log("older than `max_age`");
    node.stop().expect_code(0);
    assert_eq!((job.committed(0), job.dead_letters().len()), (Some(3), 0));
}

#[test]
fn a_dead_keys_backlog_expires_by_its_timestamps() {
    let endpoint = Endpoint::start(|_| Reply::new(503));
    let mut job = Job::pushing(1, &endpoint);
    job.set("ordering", "key").set_toml(
        "retry",
        "{ attempts = 'unlimited', ttl = '1h', ttl_from = 'timestamp' }",
    );
    job.kafka
        .send(&job.input, (0..300).map(|_| aged(3595, "a")));
    job.run_to_end();
    assert_eq!(job.dead_letters().len(), 300);
}
