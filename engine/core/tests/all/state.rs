//! Stores and timers. At each commit, the simulator checks that every change builds on the last.

use wasmill_core::Offset;
use wasmill_core::command::CommandError;
use wasmill_core::config::Ordering;
use wasmill_core::partition::TIMER_OFFSET;
use wasmill_core::policy::retry::OnFailure;

use crate::simulator::{Flaw, Script, Setup, TimerScript, World, millis, seconds};

const ORDERINGS: [Ordering; 2] = [Ordering::Partition, Ordering::Key];

fn setup(ordering: Ordering) -> Setup {
    let mut setup = Setup::new(ordering).with_stores();
    setup.config.commit_interval = millis(100);
    setup
}

fn at(key: usize, timestamp: i64) -> Script {
    Script {
        timestamp: Some(timestamp),
        ..Script::keyed(key)
    }
}

fn with_timer(script: Script, is_wall: bool, failures: u32) -> Script {
    let timer = Some(TimerScript {
        is_wall,
        after_ms: 1000,
        failures,
    });
    Script { timer, ..script }
}

#[test]
fn on_an_idle_partition_only_the_wall_clock_goes_on() {
    for ordering in ORDERINGS {
        let scripts = [
            with_timer(at(0, 0), false, 0),
            with_timer(at(1, 0), true, 0),
        ];
        let mut world = World::running(setup(ordering), scripts);
        world.run_for(seconds(60));
        assert_eq!(world.stores.fired, [1]);

        world.restart();
        world.append(0, at(2, 1000));
        world.run_to_end();
        assert_eq!(world.stores.fired, [1, 0]);
    }
}

#[test]
fn a_backlog_fires_its_timers_without_waiting_for_commits() {
    for ordering in ORDERINGS {
        let scripts =
            (0..3000).map(|index| with_timer(at(index % 3, index as i64 * 500), false, 0));
        let mut world = World::running(setup(ordering), scripts);
        assert!(world.run_to_end() < seconds(2));
        assert_eq!(world.stores.fired.len(), 2998);
    }
}

#[test]
fn a_failing_timer_holds_its_key_and_spends_no_attempt_of_a_message() {
    let scripts = [
        with_timer(at(0, 0), false, u32::MAX),
        at(0, 2000),
        at(1, 2000),
    ];
    let mut world = World::running(setup(Ordering::Key), scripts);
    world.run_for(seconds(30));
    assert_eq!(world.ledger.first_unsettled().unwrap().id, 1);
    assert_eq!(world.ledger.unsettled(), 1);
    let failure = world.partitions()[0].worst_failure.clone().unwrap();
    assert_eq!((failure.offset, failure.stuck), (TIMER_OFFSET, true));

    world.is_handler_fixed = true;
    world.run_to_end();
    assert_eq!(world.stores.fired, [0]);
}

#[test]
fn a_timer_that_is_given_up_is_removed_and_its_key_goes_on() {
    for (ordering, on_failure) in ORDERINGS
        .into_iter()
        .zip([OnFailure::Skip, OnFailure::DeadLetter])
    {
        let mut setup = setup(ordering);
        setup.config.retry.on_failure = on_failure;
        let scripts = [with_timer(at(0, 0), false, u32::MAX), at(0, 2000)];
        let mut world = World::running(setup, scripts);
        world.run_to_end();
        assert!(world.stores.fired.is_empty());
        assert_eq!(world.ledger.times_stored(1), [1]);
    }
}

#[test]
fn a_refused_output_takes_back_what_later_calls_have_built_on_its_change() {
    for ordering in ORDERINGS {
        let mut setup = setup(ordering);
        setup.config.retry.on_failure = OnFailure::DeadLetter;
        let script = |index| Script {
            flaw: (index == 20).then_some(Flaw::Invalid),
            ..at(0, 0)
        };
        let mut world = World::running(setup, (0..50).map(script));
        world.run_to_end();
        world.run_for(seconds(1));
        assert!(world.ledger.is_dead_lettered(20));
        assert_eq!(world.counters.state_changes, 49);
    }
}

#[test]
fn a_long_restore_calls_nothing_and_keeps_the_membership() {
    let mut world = World::new(setup(Ordering::Key), 1);
    world.stores.restore_time = seconds(600);
    world.append(0, at(0, 0));
    world.start_node();
    world.run_for(seconds(500));
    assert_eq!((world.ledger.calls.len(), world.partitions().len()), (0, 1));
    world.run_to_end();
    assert_eq!(world.counters.rebalances, 1);
}

#[test]
fn a_seek_may_only_go_forwards() {
    let mut world = World::running(setup(Ordering::Partition), (0..5).map(|_| at(0, 0)));
    world.run_to_end();
    world.pause(0, true);
    world.append_all((0..5).map(|_| at(0, 0)));
    for offset in [4, 8] {
        world.seek(0, Offset(offset));
        world.run_for(seconds(1));
    }
    assert_eq!(world.ledger.replies[0], Err(CommandError::WouldRepeatState));
    world.pause(0, false);
    world.run_to_end();
    world.run_for(seconds(1));
    assert_eq!(world.counters.state_changes, 7);
}
