//! One tenant's trouble is its own.

use std::time::Duration;

use wasmill_core::config::Ordering;
use wasmill_core::policy::retry::OnFailure;

use crate::simulator::{Failure, Script, Setup, World, millis, seconds};

fn setup(ordering: Ordering) -> Setup {
    let mut setup = Setup::new(ordering);
    setup.config.lane.inflight = 100;
    setup.config.lane.budget = Some(seconds(270));
    setup.config.retry.on_failure = OnFailure::DeadLetter;
    setup
}

fn to(tenant: usize) -> Script {
    Script {
        destination: Some(tenant as u32),
        outputs: 0,
        ..Script::keyed(tenant).taking(millis(20))
    }
}

fn dead_letters(world: &World) -> Vec<usize> {
    let all = 0..world.ledger.message_count();
    all.filter(|&id| world.ledger.is_dead_lettered(id))
        .collect()
}

/// The time until all but tenant 3's messages have ended.
fn time_for_the_others(world: &mut World, count: usize) -> Duration {
    let start = world.now;
    let is_third = |message: &crate::simulator::Message| message.id % 10 == 3;
    world.run_until(seconds(600), |world| world.ledger.unsettled() <= count / 10);
    assert!(world.run_until(seconds(600), |world| {
        world.ledger.first_starved(is_third).is_none()
    }));
    world.now - start
}

#[test]
fn with_one_of_ten_down_the_others_keep_their_rate() {
    for ordering in [Ordering::Key, Ordering::None] {
        let start = || World::running(setup(ordering), (0..4000).map(|index| to(index % 10)));
        let usual = time_for_the_others(&mut start(), 4000);
        for outage in [
            (Failure::Unavailable, millis(20)),
            (Failure::TimedOut, seconds(10)),
        ] {
            let mut world = start();
            world.outages.insert(3, outage);
            let took = time_for_the_others(&mut world, 4000);
            assert!(
                took < usual.mul_f64(1.1) + millis(250),
                "{ordering:?} {outage:?}: {took:?}, and {usual:?} without"
            );
            world.run_for(seconds(12));
            assert_eq!(world.down_destinations(), ["host-0/3"]);
            let calls = world
                .ledger
                .calls
                .iter()
                .filter(|&&id| id % 10 == 3)
                .count();
            assert!(calls < 30, "{calls} calls");

            world.outages.clear();
            world.run_to_end();
            assert_eq!(
                (world.down_destinations(), dead_letters(&world)),
                (vec![], vec![])
            );
        }
    }
}

#[test]
fn a_failure_to_connect_slows_its_whole_origin_and_no_other() {
    let mut world = World::running(setup(Ordering::Key), (0..400).map(|index| to(index % 20)));
    world
        .outages
        .extend((0..10).map(|tenant| (tenant, (Failure::Unreachable, millis(1)))));
    world.run_for(seconds(20));
    assert_eq!(world.down_destinations(), ["host-0"]);
    assert_eq!(world.ledger.unsettled(), 200);
    assert!(world.ledger.calls.len() < 200 + 30);
    world.outages.clear();
    assert!(world.run_to_end() < seconds(6));
}

#[test]
fn a_lone_destination_gets_all_of_inflight() {
    let scripts = (0..2000).map(|_| to(1).taking(millis(500)));
    let mut world = World::running(setup(Ordering::None), scripts);
    world.run_to_end();
    assert_eq!(world.ledger.most_runs, 100);
}

#[test]
fn a_slow_destination_leaves_half_of_inflight_to_the_others() {
    let script =
        |index: usize| to(index % 10).taking(millis(if index % 10 == 3 { 3000 } else { 20 }));
    let mut world = World::running(setup(Ordering::None), (0..4000).map(script));
    assert!(time_for_the_others(&mut world, 4000) < seconds(3));
}

#[test]
fn keys_go_on_past_a_slower_one_however_long_its_backlog() {
    for (time, buffer) in [
        (60, 64 << 20),
        (200, 64 << 20),
        (200, 100_000),
        (3000, 100_000),
    ] {
        let script =
            |index: usize| to(index % 10).taking(millis(if index % 10 == 3 { time } else { 20 }));
        let setup = Setup {
            buffer,
            ..setup(Ordering::Key)
        };
        let mut world = World::running(setup, (0..10_000).map(script));
        let took = time_for_the_others(&mut world, 10_000);
        assert!(took < seconds(22), "{took:?} at {time} ms");
        world.run_to_end();
        assert!(world.ledger.fetched < 200_000, "{}", world.ledger.fetched);
    }
}

#[test]
fn keys_that_are_all_slow_are_read_once() {
    let setup = Setup {
        buffer: 100_000,
        ..setup(Ordering::Key)
    };
    let mut world = World::running(
        setup,
        (0..5000).map(|index| to(index % 10).taking(millis(200))),
    );
    world.run_to_end();
    assert_eq!(world.ledger.fetched, 5000);
}

#[test]
fn a_stop_repeats_nothing_that_went_past_a_slow_key() {
    let script =
        |index: usize| to(index % 10).taking(millis(if index % 10 == 3 { 900 } else { 2 }));
    let mut world = World::running(setup(Ordering::Key), (0..30_000).map(script));
    world.run_for(seconds(10));
    assert!(world.ledger.unsettled() <= 3000);
    world.restart();
    world.run_for(seconds(10));
    assert!(world.ledger.calls.len() > 27_000);
}

#[test]
fn a_403_is_a_reject_only_while_others_get_through() {
    let script = |index: usize| match index {
        5 | 8 | 19 => to(1).always(Failure::Forbidden),
        _ => to(1),
    };
    let mut world = World::running(setup(Ordering::None), (0..20).map(script));
    world.run_to_end();
    assert_eq!(dead_letters(&world), [5, 8, 19]);

    world.append_all((0..2000).map(|_| to(1)));
    world.run_for(millis(200));
    world.outages.insert(1, (Failure::Forbidden, millis(20)));
    world.run_for(seconds(120));
    assert!(world.ledger.unsettled() > 100);
    world.outages.clear();
    world.run_to_end();
    assert_eq!(dead_letters(&world), [5, 8, 19]);
}

#[test]
fn a_dead_tenants_backlog_expires_together() {
    for (failure, time) in [
        (Failure::Unavailable, millis(20)),
        (Failure::Unreachable, seconds(5)),
    ] {
        let mut setup = setup(Ordering::Key);
        setup.config.retry.ttl = Some(seconds(30));
        setup.config.lane.age.starts_ttl = true;
        let script = |_| Script {
            timestamp: Some(0),
            ..to(1)
        };
        let mut world = World::running(setup, (0..500).map(script));
        world.outages.insert(1, (failure, time));
        world.run_for(seconds(29));
        assert_eq!(dead_letters(&world), [0; 0]);
        world.run_for(seconds(20));
        assert_eq!(dead_letters(&world).len(), 500, "{failure:?}");
    }
}
