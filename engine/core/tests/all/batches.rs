//! `[batch]`: when a batch closes, and what its failure costs.

use std::iter::repeat_n;
use std::time::Duration;

use wasmill_core::Offset;
use wasmill_core::config::{BatchLimits, Ordering};
use wasmill_core::policy::retry::OnFailure;

use crate::simulator::{BUDGET, Failure, Script, Setup, World, millis, seconds};

const ORDERINGS: [Ordering; 3] = [Ordering::Partition, Ordering::Key, Ordering::None];

fn batching(ordering: Ordering, max_messages: usize, max_wait: Duration) -> Setup {
    let mut setup = Setup::new(ordering);
    setup.config.retry.on_failure = OnFailure::DeadLetter;
    setup.config.lane.batch = Some(BatchLimits {
        max_messages,
        max_bytes: 1 << 20,
        max_wait,
    });
    setup
}

fn sizes(world: &World) -> Vec<usize> {
    let batches = world.ledger.batches.iter();
    batches.map(|(_, messages)| messages.len()).collect()
}

#[test]
fn a_batch_closes_by_count_by_bytes_or_by_wait() {
    for ordering in ORDERINGS {
        let setup = batching(ordering, 100, seconds(1));
        let mut world = World::running(setup, (0..250).map(Script::keyed));
        world.run_for(millis(900));
        assert_eq!(sizes(&world), [100, 100], "{ordering:?}");
        world.run_for(millis(200));
        assert_eq!(sizes(&world), [100, 100, 50], "{ordering:?}");

        let sized = |size| Script {
            size,
            ..Script::PLAIN
        };
        let scripts = [400_000, 400_000, 400_000, 2 << 20, 100].map(sized);
        let mut world = World::running(setup, scripts);
        world.run_to_end();
        assert_eq!(sizes(&world), [2, 1, 1, 1], "{ordering:?}");
    }
}

#[test]
fn a_buffer_too_small_for_a_batch_does_not_make_each_wait() {
    let mut setup = batching(Ordering::Partition, 500, seconds(1));
    setup.buffer = 20_000;
    let mut world = World::running(setup, repeat_n(Script::PLAIN, 1000));
    assert!(world.run_to_end() < seconds(4));
}

#[test]
fn a_stop_or_a_rebalance_sends_the_open_batch_and_a_pause_does_not() {
    let open = || {
        let mut setup = batching(Ordering::Partition, 100, seconds(2));
        setup.is_eager = true;
        let mut world = World::running(setup, repeat_n(Script::PLAIN, 7));
        world.run_for(millis(500));
        assert_eq!(sizes(&world), [0; 0]);
        world
    };
    for (act, committed) in [
        ((|world| world.stop(1)) as fn(&mut World), 7),
        (World::rebalance, 7),
        (|world| world.pause(0, true), 0),
    ] {
        let mut world = open();
        act(&mut world);
        world.run_for(millis(200));
        assert_eq!(world.broker.committed(0), Some(Offset(committed)));
    }
}

#[test]
fn a_failure_of_the_whole_is_split_until_it_costs_only_the_guilty_message() {
    for ordering in ORDERINGS {
        for failure in [Failure::Trap, Failure::Reject, Failure::Retry] {
            let script = |index: usize| match index {
                170 => Script::keyed(index % 10).always(failure),
                _ => Script::keyed(index % 10),
            };
            let mut world =
                World::running(batching(ordering, 256, millis(50)), (0..256).map(script));
            world.run_to_end();
            let dead = (0..256).filter(|&id| world.ledger.is_dead_lettered(id));
            assert_eq!(Vec::from_iter(dead), [170], "{ordering:?} {failure:?}");
            // Keys run at once, so their halves may be cut further.
            let most = if ordering == Ordering::Key { 40 } else { 20 };
            assert!(sizes(&world).len() <= most, "{:?}", sizes(&world));
        }
    }
}

#[test]
fn a_batch_that_is_told_to_retry_is_sent_again_as_it_was() {
    for ordering in ORDERINGS {
        for failure in [Failure::Retry, Failure::Unavailable] {
            let script = |index: usize| Script {
                failures: if index == 4 { 2 } else { 0 },
                failure,
                ..Script::keyed(index % 10)
            };
            let mut world = World::running(batching(ordering, 50, millis(50)), (0..50).map(script));
            world.run_to_end();
            assert_eq!(sizes(&world), [50, 50, 50], "{ordering:?} {failure:?}");
        }
    }
}

#[test]
fn a_batch_that_times_out_is_not_sent_again_at_its_size() {
    let script = |index: usize| Script {
        failures: u32::from(index == 2),
        failure: Failure::TimedOut,
        ..Script::PLAIN
    };
    let mut world = World::running(
        batching(Ordering::Partition, 8, millis(50)),
        (0..8).map(script),
    );
    world.run_to_end();
    assert_eq!(sizes(&world), [8, 4, 4]);
}

#[test]
fn a_stop_sends_the_open_batch_of_each_destination() {
    let script = |index: usize| Script {
        destination: Some(index as u32 % 4),
        ..Script::keyed(index % 4)
    };
    let mut world = World::running(
        batching(Ordering::Key, 50, seconds(2)),
        (0..120).map(script),
    );
    world.run_for(millis(500));
    world.stop(1);
    world.run_for(millis(200));
    assert_eq!(world.broker.committed(0), Some(Offset(120)));
}

#[test]
fn only_the_messages_that_would_overtake_a_retry_are_called_again() {
    for (ordering, repeated) in [
        (Ordering::Partition, vec![3, 4, 5, 6, 7]),
        (Ordering::Key, vec![3, 5, 7]),
        (Ordering::None, vec![3]),
    ] {
        let script = |index: usize| Script {
            failures: u32::from(index == 3),
            ..Script::keyed(index % 2)
        };
        let mut world = World::running(batching(ordering, 8, millis(50)), (0..8).map(script));
        world.run_to_end();
        assert_eq!(world.ledger.calls[8..], repeated, "{ordering:?}");
    }
}

#[test]
fn batches_shrink_to_what_fits_the_budget() {
    let mut setup = batching(Ordering::Partition, 400, millis(50));
    setup.time_per_item = millis(10);
    let mut world = World::running(setup, repeat_n(Script::PLAIN, 3000));
    world.run_to_end();
    let sizes = sizes(&world);
    let fitting = BUDGET.as_millis() as usize / 2 / 10;
    let steady = &sizes[1..sizes.len() - 1];
    assert!(
        steady
            .iter()
            .all(|size| (fitting / 2..=fitting + 1).contains(size)),
        "{sizes:?}"
    );
}

#[test]
fn batches_grow_again_where_a_call_takes_long_whatever_its_size() {
    let slow = Script::PLAIN.taking(millis(1500));
    let mut world = World::running(batching(Ordering::Partition, 100, millis(50)), [slow]);
    world.run_to_end();
    world.append_all(repeat_n(slow, 1000));
    world.run_to_end();
    assert!(sizes(&world).contains(&100), "{:?}", sizes(&world));
}

#[test]
fn a_broken_version_costs_no_message_of_a_batch() {
    let mut world = World::running(batching(Ordering::Partition, 64, millis(50)), []);
    world.run_for(seconds(1));
    world.reload(true);
    world.append_all(repeat_n(Script::PLAIN, 200));
    world.run_to_end();
    assert!(!(0..200).any(|id| world.ledger.is_dead_lettered(id)));
}

#[test]
fn each_destination_gets_full_batches_of_its_own() {
    let script = |index: usize| Script {
        destination: Some(index as u32 % 4),
        ..Script::keyed(index % 4)
    };
    let mut world = World::running(
        batching(Ordering::Key, 50, seconds(1)),
        (0..400).map(script),
    );
    world.run_to_end();
    assert_eq!(sizes(&world), [50; 8]);
}

#[test]
fn a_skip_cancels_the_batch_and_costs_only_its_own_message() {
    let script =
        |index: usize| Script::PLAIN.taking(if index == 2 { seconds(3600) } else { millis(1) });
    let mut world = World::running(
        batching(Ordering::Partition, 5, millis(50)),
        (0..5).map(script),
    );
    world.run_for(seconds(1));
    world.skip(0, Offset(2));
    assert!(world.run_to_end() < seconds(2));
    assert_eq!(world.ledger.calls[5..], [0, 1, 3, 4]);
}
