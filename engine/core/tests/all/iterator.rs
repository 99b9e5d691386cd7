//! The adaptive iterator.

use std::iter::repeat_n;

use wasmill_core::config::Ordering;

use crate::simulator::{BUDGET, Script, Setup, World, millis, seconds};

fn taking(time: u64, count: usize) -> impl Iterator<Item = Script> {
    repeat_n(Script::PLAIN.taking(millis(time)), count)
}

fn stops(setup: Setup, scripts: impl Iterator<Item = Script>) -> u64 {
    let mut world = World::running(setup, scripts);
    world.run_to_end();
    assert!(world.ledger.calls.is_sorted());
    world.counters.iterator_stops
}

/// Every other message has key 0.
fn with_hot_key(scripts: impl Iterator<Item = Script>) -> impl Iterator<Item = Script> {
    (0..).zip(scripts).map(|(index, script)| Script {
        key: Some(index % 2 * index),
        ..script
    })
}

#[test]
fn a_spike_stops_the_lane_once_and_frees_the_tail() {
    let mut world = World::running(
        Setup::new(Ordering::Partition),
        taking(1, 100).chain(taking(2000, 20)),
    );
    world.run_to_end();
    assert_eq!(world.counters.iterator_stops, 1);
    assert_eq!(world.counters.refetched, 18);
}

#[test]
fn an_inactive_iterator_never_stops() {
    let mut setup = Setup::new(Ordering::Partition);
    setup.config.lane.budget = None;
    assert_eq!(stops(setup, taking(1, 100).chain(taking(2000, 20))), 0);
}

#[test]
fn steady_work_causes_no_seek_however_slow() {
    for time in [50, 700, 2000, 5000, 15_000] {
        assert_eq!(
            stops(Setup::new(Ordering::Partition), taking(time, 200)),
            0,
            "at {time} ms"
        );
    }
}

#[test]
fn steady_work_on_crowded_workers_causes_no_seek() {
    let setup = Setup {
        contention: millis(900),
        ..Setup::new(Ordering::Partition)
    };
    assert_eq!(stops(setup, taking(100, 200)), 0);
}

#[test]
fn large_messages_are_foreseen_from_their_size() {
    let sizes = repeat_n(100, 50).chain(repeat_n(10_000, 30));
    let scripts = sizes.map(|size| Script {
        size,
        ..Script::PLAIN.taking(millis(size as u64 / 10))
    });
    assert_eq!(stops(Setup::new(Ordering::Partition), scripts), 0);
}

#[test]
fn a_slow_hot_key_causes_no_seek_after_warm_up() {
    let one_key = Vec::from_iter(taking(300, 1000).map(|script| Script {
        key: Some(0),
        ..script
    }));
    for scripts in [with_hot_key(taking(300, 1000)).collect(), one_key] {
        let mut world = World::running(Setup::new(Ordering::Key), scripts);
        assert!(world.run_until(seconds(60), |world| world.ledger.calls.len() >= 100));
        let while_warming = world.counters.iterator_stops;
        world.run_to_end();
        assert_eq!(world.counters.iterator_stops, while_warming);
    }
}

#[test]
fn after_a_spike_a_hand_over_behind_a_hot_key_fits_the_budget_and_repeats_nothing() {
    for budget in [Some(BUDGET), None] {
        let mut setup = Setup::new(Ordering::Key);
        setup.config.lane.budget = budget;
        let mut world =
            World::running(setup, with_hot_key(taking(1, 200).chain(taking(500, 1000))));
        assert!(world.run_until(seconds(600), |world| world.ledger.calls.len() > 400));
        world.reassign(vec![None]);
        assert!(world.run_until(BUDGET, |world| world.partitions().is_empty()));
        world.rebalance();
        world.run_to_end();
        assert_eq!(world.ledger.calls.len(), 1200);
    }
}
