//! Who gets to run: fairness, limits, probation, redrives and prefetch.

use std::iter::repeat_n;
use std::time::Duration;

use wasmill_core::Offset;
use wasmill_core::config::Ordering;
use wasmill_core::lane::OVERHEAD;
use wasmill_core::policy::retry::OnFailure;

use crate::simulator::{BUDGET, Failure, Leniency, Script, Setup, World, millis, seconds};

#[test]
fn cheap_messages_share_runs_in_every_ordering() {
    for ordering in [Ordering::Partition, Ordering::Key, Ordering::None] {
        let setup = Setup {
            contention: millis(100),
            ..Setup::new(ordering)
        };
        let mut world = World::running(setup, (0..2000).map(|index| Script::keyed(index % 100)));
        let took = world.run_to_end();
        assert!(took < seconds(10), "{ordering:?} took {took:?}");
    }
}

#[test]
fn a_run_has_no_more_messages_than_there_is_room_for_their_outputs() {
    let setup = Setup {
        buffer: 256 << 10,
        ..Setup::new(Ordering::Partition)
    };
    let script = Script {
        output_size: 5000,
        ..Script::PLAIN
    };
    let mut world = World::running(setup, repeat_n(script, 2000));
    world.run_to_end();
    assert_eq!(world.ledger.given_back, 0);
}

#[test]
fn steady_slow_work_fills_inflight() {
    for time in [2, 200, 1000] {
        let mut world = World::running(
            Setup::new(Ordering::Key),
            (0..400).map(|key| Script::keyed(key).taking(millis(time))),
        );
        let took = world.run_to_end();
        assert_eq!(world.ledger.most_runs, 8);
        assert_eq!(world.counters.iterator_stops, 0, "at {time} ms");
        assert!(
            took < millis(60 * time) + seconds(1),
            "{took:?} at {time} ms"
        );
    }
}

#[test]
fn a_slow_call_holds_up_no_other_key_of_its_run() {
    let script = |key| {
        Script::keyed(key).taking(if key == 150 {
            seconds(2)
        } else {
            Duration::from_micros(10)
        })
    };
    let mut world = World::running(Setup::new(Ordering::Key), (0..300).map(script));
    world.run_for(millis(500));
    assert_eq!(world.ledger.unsettled(), 1);
}

#[test]
fn a_failing_key_holds_only_itself_and_the_commit() {
    let mut setup = Setup::new(Ordering::Key);
    setup.config.lane.inflight = 1;
    let script = |index: usize| Script {
        failures: if index == 2 { u32::MAX } else { 0 },
        ..Script::keyed(index % 5).taking(millis(10))
    };
    let mut world = World::running(setup, (0..1000).map(script));
    world.run_for(seconds(30));
    assert_eq!(world.ledger.unsettled(), 200);
    assert_eq!(world.broker.committed(0), Some(Offset(2)));
}

#[test]
fn messages_that_fail_without_a_call_leave_other_lanes_their_turn() {
    let mut setup = Setup {
        partitions: 2,
        ..Setup::new(Ordering::Partition)
    };
    setup.config.lane.inflight = 1;
    setup.config.retry.on_failure = OnFailure::Skip;
    let mut world = World::new(setup, 1);
    (0..20_000).for_each(|_| world.append(0, Script::PLAIN.always(Failure::Unreadable)));
    (0..100).for_each(|_| world.append(1, Script::PLAIN));
    world.start_node();
    world.run_to_end();
    assert!(
        world
            .ledger
            .calls
            .iter()
            .rposition(|&message| message >= 20_000)
            .unwrap()
            < 2000
    );
}

#[test]
fn a_call_that_outlasts_a_hand_over_is_cancelled_in_time() {
    let mut world = World::running(
        Setup::new(Ordering::Partition),
        [Script::PLAIN.taking(3 * BUDGET)],
    );
    world.ledger.excuse(Leniency::Duplicates);
    world.run_for(seconds(1));
    world.reassign(vec![None]);
    assert!(world.run_until(BUDGET + seconds(1), |world| world.partitions().is_empty()));
    world.rebalance();
    world.run_to_end();
    assert_eq!(world.ledger.calls, [0, 0]);
}

#[test]
fn a_broken_version_costs_no_message() {
    let mut setup = Setup::new(Ordering::Key);
    setup.config.retry.attempts = Some(1);
    setup.config.retry.on_failure = OnFailure::DeadLetter;
    let mut world = World::running(setup, (0..3000).map(Script::keyed));
    assert!(world.run_until(seconds(1), |world| world.ledger.calls.len() > 500));
    world.reload(true);
    world.run_to_end();
    assert_eq!(world.counters.messages, [3000, 0, 0]);
    assert!(world.counters.failed_calls() > 0);
}

#[test]
fn a_node_without_partitions_redrives_within_the_rate_limit() {
    let mut setup = Setup {
        partitions: 2,
        ..Setup::new(Ordering::Partition)
    };
    setup.config.rate_limit = Some(100.0);
    let mut world = World::running(setup, []);
    world.run_for(seconds(1));
    world.reassign(vec![None, None]);
    world.run_for(seconds(1));
    let start = world.now;
    world.redrive(world.node_ids()[0], repeat_n(Script::PLAIN, 200));
    assert!(world.run_until(seconds(60), |world| world.ledger.redrives == [true]));
    assert!((seconds(2)..seconds(5)).contains(&(world.now - start)));
    assert_eq!(world.ledger.unsettled(), 0);
}

#[test]
fn letters_that_each_need_a_retry_are_redriven_as_fast_as_they_are_handled() {
    let mut setup = Setup {
        partitions: 4,
        ..Setup::new(Ordering::Partition)
    };
    setup.config.retry.backoff = millis(1);
    let scripts = || {
        (0..4000).map(|index| Script {
            failures: 1,
            ..Script::keyed(index % 4)
        })
    };
    let mut world = World::running(setup, scripts());
    let start = world.now;
    assert!(world.run_until(seconds(60), |world| world.ledger.unsettled() == 0));
    let usual = world.now - start;
    world.redrive(world.node_ids()[0], scripts());
    assert!(world.run_until(usual.mul_f64(1.2), |world| world.ledger.redrives == [true]));
}

#[test]
fn prefetch_has_a_bound_for_all_partitions_together_and_none_starves() {
    let mut setup = Setup {
        partitions: 100,
        buffer: 4 << 20,
        prefetch: 2 << 20,
        ..Setup::new(Ordering::Partition)
    };
    setup.config.lane.inflight = 100;
    let mut world = World::running(
        setup,
        repeat_n(
            Script {
                size: 10_000,
                ..Script::PLAIN.taking(millis(500))
            },
            30_000,
        ),
    );
    for _ in 0..100 {
        world.run_for(millis(100));
        let prefetched: usize = world
            .partitions()
            .iter()
            .map(|partition| partition.prefetched_bytes)
            .sum();
        assert!(prefetched <= 7 << 20, "{prefetched} bytes");
    }
    assert!(
        world
            .partitions()
            .iter()
            .all(|partition| partition.done > Some(Offset(2)))
    );
}

#[test]
fn clean_after_yielding_decides_when_payloads_are_freed() {
    for (clean_after_yielding, held) in [(true, 8), (false, 9)] {
        let mut setup = Setup::new(Ordering::Partition);
        setup.config.lane.clean_after_yielding = clean_after_yielding;
        let mut world = World::running(setup, repeat_n(Script::PLAIN.taking(millis(20)), 10));
        assert!(world.run_until(seconds(1), |world| world.ledger.calls.len() == 3));
        assert_eq!(
            world.partitions()[0].buffered_bytes,
            held * (100 + OVERHEAD)
        );
        world.run_to_end();
        assert_eq!(world.partitions()[0].buffered_bytes, 0);
    }
}
