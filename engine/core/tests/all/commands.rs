//! Skips, seeks and their previews, and the figures that an operator goes by.

use std::iter::repeat_n;

use wasmill_core::Offset;
use wasmill_core::command::{CommandError, CommandOutcome, PartitionCommand, SeekCounts};
use wasmill_core::config::Ordering;

use crate::simulator::{Failure, Script, Setup, World, millis, seconds};

const ORDERINGS: [Ordering; 3] = [Ordering::Partition, Ordering::Key, Ordering::None];

/// The call of offset 100 hangs.
fn hanging(ordering: Ordering) -> World {
    let plain = || repeat_n(Script::keyed(1), 100);
    let scripts = plain()
        .chain([Script::keyed(1).taking(seconds(270))])
        .chain(plain());
    let mut world = World::running(Setup::new(ordering), scripts);
    world.run_for(seconds(2));
    world
}

#[test]
fn a_skip_cancels_the_call_and_no_other_message_is_called_again() {
    for ordering in ORDERINGS {
        let mut world = hanging(ordering);
        world.skip(0, Offset(100));
        world.run_for(seconds(10));
        assert_eq!(
            world.ledger.replies,
            [Ok(CommandOutcome::Skipped(Offset(100)))],
            "{ordering:?}"
        );
        assert!((0..201).all(|message| world.ledger.calls_of(message) == 1));
        assert!(
            world
                .ledger
                .times_stored(100)
                .iter()
                .all(|&times| times == 0)
        );
    }
}

#[test]
fn a_skip_that_comes_too_late_says_that_the_message_was_handled() {
    let mut seen = 0;
    for wait in 0..100 {
        let mut world = World::running(
            Setup::new(Ordering::Partition),
            repeat_n(Script::PLAIN, 5000),
        );
        world.run_for(millis(wait));
        let Some(running) = world.called_offset(0) else {
            continue;
        };
        world.skip(0, running);
        world.run_to_end();
        let is_stored = world.ledger.times_stored(running.0 as usize) == [1];
        assert_eq!(
            world.ledger.replies[0].is_err(),
            is_stored,
            "{:?}",
            world.ledger.replies
        );
        seen += usize::from(world.ledger.replies == [Err(CommandError::Handled(running))]);
    }
    assert!(seen > 0);
}

#[test]
fn a_command_that_has_expired_never_acts() {
    let mut world = hanging(Ordering::Partition);
    world.command_timeout = seconds(0);
    world.skip(0, Offset(100));
    world.seek(0, Offset(0));
    world.run_for(seconds(300));
    assert_eq!(world.ledger.replies, [Err(CommandError::Expired); 2]);
    assert_eq!(
        (world.ledger.calls_of(0), world.ledger.times_stored(100)),
        (1, &[1][..])
    );
}

#[test]
fn a_seek_cancels_a_hanging_call_in_time_to_act_before_it_expires() {
    let mut world = hanging(Ordering::Partition);
    world.command_timeout = seconds(2);
    world.seek(0, Offset(101));
    world.run_for(seconds(2));
    assert!(matches!(
        world.ledger.replies[..],
        [Ok(CommandOutcome::Moved { .. })]
    ));
}

#[test]
fn a_seek_that_a_later_one_overtakes_never_acts() {
    let mut world = hanging(Ordering::Partition);
    world.seek(0, Offset(0));
    world.run_for(seconds(1));
    world.seek(0, Offset(150));
    world.run_to_end();
    let moved = CommandOutcome::Moved {
        from: Some(Offset(100)),
        to: Offset(150),
        counts: Some(SeekCounts {
            skipped: 50,
            repeated: 0,
        }),
    };
    assert_eq!(
        world.ledger.replies,
        [Err(CommandError::Overtaken), Ok(moved)]
    );
    assert_eq!(world.ledger.calls_of(0), 1);
}

#[test]
fn a_preview_counts_what_the_seek_then_skips_and_repeats() {
    // Offsets 3 and 6 are stuck, and the other eight are finished.
    let script = |key| match key {
        3 | 6 => Script::keyed(key).always(Failure::Retry),
        _ => Script::keyed(key),
    };
    for (to, skipped, repeated) in [(0, 0, 8), (3, 0, 5), (5, 1, 4), (10, 2, 0)] {
        let mut world = World::running(Setup::new(Ordering::Key), (0..10).map(script));
        world.run_for(seconds(2));
        world.command(
            0,
            PartitionCommand::PreviewSeek {
                offset: Offset(to),
                unless_past: false,
            },
        );
        world.run_for(seconds(1));
        assert_eq!(world.ledger.calls_of(9), 1);
        world.seek(0, Offset(to));
        world.run_for(seconds(15));
        let [Ok(preview), Ok(seek)] = world.ledger.replies[..] else {
            panic!("{:?}", world.ledger.replies)
        };
        assert_eq!(
            (preview, seek.counts()),
            (seek.as_preview(), Some(SeekCounts { skipped, repeated }))
        );
        let finished = (0..10).filter(|message| ![3, 6].contains(message));
        assert_eq!(
            finished
                .filter(|&message| world.ledger.calls_of(message) == 2)
                .count() as u64,
            repeated
        );
    }
}

#[test]
fn lag_in_seconds_is_the_age_of_the_first_unfinished_message_even_in_a_pause() {
    let mut world = World::running(
        Setup::new(Ordering::Partition),
        repeat_n(Script::PLAIN, 500),
    );
    world.run_to_end();
    assert_eq!(world.partitions()[0].lag_seconds(10_000), Some(0.0));
    world.pause(0, true);
    world.append_all(repeat_n(Script::PLAIN, 500));
    world.run_for(seconds(5));
    let status = &world.partitions()[0];
    assert_eq!(
        (status.lag_seconds(10_000), status.catch_up_seconds),
        (Some(9.5), None)
    );
}

#[test]
fn the_time_to_catch_up_comes_true() {
    let scripts = repeat_n(Script::PLAIN.taking(millis(100)), 600);
    let mut world = World::running(Setup::new(Ordering::Partition), scripts);
    world.run_for(seconds(15));
    let forecast = world.partitions()[0].catch_up_seconds.unwrap();
    world.run_for(seconds(1).mul_f64(forecast * 0.9));
    assert!(world.partitions()[0].lag() > Some(0));
    world.run_for(seconds(1).mul_f64(forecast * 0.2));
    assert_eq!(world.partitions()[0].lag(), Some(0));
}

#[test]
fn a_cancelled_redrive_starts_no_more_letters() {
    let mut world = World::running(Setup::new(Ordering::Partition), []);
    let node = world.node_ids()[0];
    world.redrive(node, repeat_n(Script::keyed(1).taking(millis(100)), 100));
    world.run_for(seconds(2));
    world.cancel_redrive(node);
    assert!(world.run_until(seconds(1), |world| world.ledger.redrives == [false]));
    assert_eq!([0, 30].map(|letter| world.ledger.calls_of(letter)), [1, 0]);
}

#[test]
fn a_partition_that_is_paused_before_its_first_message_knows_that_messages_age() {
    let mut world = World::running(Setup::new(Ordering::Partition), []);
    world.pause(0, true);
    world.restart();
    world.run_for(seconds(5));
    world.append_all(repeat_n(Script::PLAIN, 5));
    world.run_for(seconds(5));
    assert_eq!(world.partitions()[0].lag_seconds(10_000), Some(10.0));
}
