//! `delay`, `max_age`, and a ttl that counts from the timestamp.

use std::iter::repeat_n;

use wasmill_core::config::Ordering;
use wasmill_core::policy::retry::OnFailure;

use crate::simulator::{Failure, Script, Setup, World, millis, seconds};

fn at(timestamp: i64) -> Script {
    Script {
        timestamp: Some(timestamp),
        ..Script::PLAIN
    }
}

#[test]
fn a_delayed_backlog_stays_in_kafka_until_it_is_old_enough() {
    let mut setup = Setup::new(Ordering::Partition);
    setup.config.lane.age.delay = Some(seconds(600));
    setup.prefetch = 0;
    setup.partitions = 3;
    let large = Script {
        size: 10_000,
        ..at(0)
    };
    let mut world = World::running(setup, repeat_n(large, 15_000));
    world.run_for(seconds(100));
    world.append(0, at(world.clock()));
    let fetched = world.ledger.fetched;
    world.run_for(seconds(499));
    assert_eq!(
        (world.ledger.calls.len(), world.ledger.fetched),
        (0, fetched)
    );
    assert!(fetched < 5000, "{fetched}");
    assert!(
        world
            .partitions()
            .iter()
            .all(|each| each.buffered_bytes == 0)
    );
    world.run_for(seconds(100));
    assert_eq!(world.ledger.unsettled(), 1);
    world.run_for(seconds(2));
    assert_eq!(world.ledger.unsettled(), 0);
}

#[test]
fn timestamps_in_the_future_wait_for_one_delay_together() {
    let mut setup = Setup::new(Ordering::Partition);
    setup.config.lane.age.delay = Some(seconds(60));
    let mut world = World::running(setup, repeat_n(at(i64::MAX), 50));
    assert!((seconds(60)..seconds(62)).contains(&world.run_to_end()));
}

#[test]
fn messages_past_max_age_are_skipped_whether_they_wait_or_fail() {
    let mut setup = Setup::new(Ordering::Partition);
    setup.config.lane.age.max_age = Some(seconds(10));
    let old = repeat_n(at(-11_000), 3000);
    let scripts = old.chain([at(0), at(0).always(Failure::Retry), at(0), at(9000)]);
    let mut world = World::running(setup, scripts);
    world.run_for(millis(200));
    assert_eq!(world.counters.too_old, 3000);
    world.run_to_end();
    let mut calls = world.ledger.calls.clone();
    calls.dedup();
    assert_eq!(
        (calls, world.counters.too_old),
        (vec![3000, 3001, 3003], 3002)
    );
}

#[test]
fn a_dead_keys_backlog_does_not_take_a_ttl_for_each_message() {
    for failure in [Failure::Retry, Failure::Unavailable] {
        let mut setup = Setup::new(Ordering::Key);
        setup.config.retry.attempts = None;
        setup.config.retry.ttl = Some(seconds(30));
        setup.config.retry.on_failure = OnFailure::DeadLetter;
        setup.config.lane.age.starts_ttl = true;
        let dead = Script {
            key: Some(1),
            ..at(0).always(failure)
        };
        let mut world = World::running(setup, repeat_n(dead, 300));
        let took = world.run_to_end();
        assert!((seconds(30)..seconds(36)).contains(&took), "{took:?}");
    }
}

#[test]
fn a_moments_outage_costs_an_expired_backlog_only_the_message_that_met_it() {
    let mut setup = Setup::new(Ordering::Partition);
    setup.config.retry.ttl = Some(seconds(30));
    setup.config.retry.on_failure = OnFailure::DeadLetter;
    setup.config.lane.age.starts_ttl = true;
    let script = |index| Script {
        failures: u32::from(index == 3),
        failure: Failure::Unavailable,
        ..at(-60_000)
    };
    let mut world = World::running(setup, (0..100).map(script));
    world.run_to_end();
    let dead = (0..100).filter(|&id| world.ledger.is_dead_lettered(id));
    assert_eq!(Vec::from_iter(dead), [3]);
}
