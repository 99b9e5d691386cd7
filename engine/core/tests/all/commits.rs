//! Positions and commits: through stuck keys, restarts, rebalances and logs that change.

use std::iter::repeat_n;

use wasmill_core::Offset;
use wasmill_core::command::{CommandOutcome, SeekCounts};
use wasmill_core::config::Ordering;
use wasmill_core::counters::MessageOutcome;

use crate::simulator::{Failure, Flaw, Leniency, Script, Setup, World, millis, seconds};

fn stuck() -> Script {
    Script::keyed(0).always(Failure::Retry)
}

fn other_keys(count: usize) -> impl Iterator<Item = Script> {
    (0..count).map(|index| Script::keyed(1 + index % 50))
}

fn run_until_only(world: &mut World, unsettled: usize) {
    let is_reached = world.run_until(seconds(300), |world| world.ledger.unsettled() == unsettled);
    assert!(is_reached, "{} have not ended", world.ledger.unsettled());
}

#[test]
fn a_restart_repeats_nothing_that_finished_behind_a_stuck_key() {
    let mut world = World::running(
        Setup::new(Ordering::Key),
        [stuck()].into_iter().chain(other_keys(1400)),
    );
    run_until_only(&mut world, 1);
    world.restart();
    world.run_for(seconds(5));
    assert_eq!(world.broker.committed(0), Some(Offset(0)));
    world.is_handler_fixed = true;
    world.run_to_end();
    assert_eq!(
        world
            .ledger
            .calls
            .iter()
            .filter(|&&message| message > 0)
            .count(),
        1400
    );
}

#[test]
fn a_stuck_key_with_more_than_a_buffer_of_its_own_messages_stops_no_other() {
    let setup = Setup {
        buffer: 64 << 10,
        ..Setup::new(Ordering::Key)
    };
    let alternating = (0..6000).map(|index| Script::keyed(index % 2));
    let mut world = World::running(setup, [stuck()].into_iter().chain(alternating));
    run_until_only(&mut world, 3001);
    assert!(world.partitions()[0].buffered_bytes <= 32 << 10);
    world.restart();
    world.append_all(other_keys(100));
    run_until_only(&mut world, 3001);
    world.is_handler_fixed = true;
    world.run_to_end();
}

#[test]
fn a_key_that_has_failed_a_thousand_times_stops_no_other() {
    let mut setup = Setup::new(Ordering::Key);
    setup.config.retry.attempts = None;
    setup.config.retry.max_backoff = millis(10);
    let mut world = World::running(setup, [stuck()]);
    assert!(world.run_until(seconds(60), |world| world.ledger.calls.len() > 1100));
    world.append_all(other_keys(100));
    run_until_only(&mut world, 1);
}

#[test]
fn no_more_starts_than_the_metadata_can_describe() {
    let scattered = (0..40_000).map(|index| {
        if index % 23 == 0 {
            Script::PLAIN.always(Failure::Retry)
        } else {
            Script::PLAIN
        }
    });
    let mut world = World::running(Setup::new(Ordering::None), scattered);
    world.run_for(seconds(3));
    assert!(
        (10_000..20_000).contains(&world.ledger.unsettled()),
        "{}",
        world.ledger.unsettled()
    );
    world.restart();
    world.is_handler_fixed = true;
    world.run_to_end();
}

#[test]
fn a_broker_that_takes_no_metadata_costs_duplicates_and_nothing_else() {
    let mut world = World::new(Setup::new(Ordering::Key), 1);
    world.broker.metadata_limit = 0;
    world.ledger.excuse(Leniency::Duplicates);
    world.append_all(other_keys(10).chain([stuck()]).chain(other_keys(100)));
    world.start_node();
    assert!(
        world.run_until(seconds(10), |world| world.broker.committed(0)
            == Some(Offset(10)))
    );
    world.restart();
    world.is_handler_fixed = true;
    world.run_to_end();
}

#[test]
fn a_message_that_finished_behind_a_refused_one_of_its_key_is_not_read_again() {
    let mut world = World::running(
        Setup {
            buffer: 64 << 10,
            ..Setup::new(Ordering::Key)
        },
        repeat_n(Script::keyed(0), 5),
    );
    world.run_to_end();
    let refused = Script {
        flaw: Some(Flaw::Invalid),
        ..Script::keyed(0)
    };
    world.append_all([
        refused,
        Script::keyed(0),
        Script {
            outputs: 0,
            ..Script::keyed(0)
        },
    ]);
    world.run_for(seconds(1));
    assert_eq!(world.ledger.unsettled(), 2);
    for _ in 0..2 {
        world.append_all((0..1000).map(|index| Script::keyed(index % 2)));
        world.run_for(seconds(1));
        world.restart();
    }
    world.is_handler_fixed = true;
    world.run_to_end();
    assert_eq!(world.ledger.calls_of(7), 1);
}

#[test]
fn a_skip_behind_a_stuck_key_outlasts_a_restart() {
    let scripts = [
        stuck(),
        Script::keyed(1).always(Failure::Retry),
        Script::keyed(2),
    ];
    let mut world = World::running(Setup::new(Ordering::Key), scripts);
    world.run_for(seconds(1));
    world.skip(0, Offset(1));
    world.run_for(seconds(1));
    assert_eq!(
        world.ledger.replies,
        [Ok(CommandOutcome::Skipped(Offset(1)))]
    );
    let calls = world.ledger.calls_of(1);
    world.restart();
    world.is_handler_fixed = true;
    world.run_to_end();
    assert_eq!(world.ledger.calls_of(1), calls);
}

#[test]
fn a_seek_forgets_what_had_finished() {
    let mut world = World::running(
        Setup::new(Ordering::Key),
        [stuck()].into_iter().chain(other_keys(10)),
    );
    world.run_for(seconds(3));
    world.seek(0, Offset(1));
    world.run_to_end();
    assert_eq!(
        world.ledger.replies,
        [Ok(CommandOutcome::Moved {
            from: Some(Offset(0)),
            to: Offset(1),
            counts: Some(SeekCounts {
                skipped: 1,
                repeated: 10
            })
        })]
    );
    assert_eq!(world.ledger.calls_of(10), 2);
}

#[test]
fn a_recreated_topic_resets_the_group_once_whichever_node_notices_and_when() {
    for wait in [0, 4, 9, 30] {
        let mut world = World::running(Setup::new(Ordering::Partition), repeat_n(Script::PLAIN, 5));
        world.run_to_end();
        world.reassign(vec![None]);
        world.run_for(seconds(1));
        world.recreate_input();
        world.append_all(repeat_n(Script::PLAIN, 20));
        let second = world.start_node();
        world.run_for(millis(10));
        world.reassign(vec![Some(second)]);
        world.run_to_end();
        world.run_for(seconds(wait));
        world.stop(second);
        world.run_for(seconds(60));
        world.append_all([Script::PLAIN]);
        world.run_to_end();
        assert_eq!(world.ledger.calls, Vec::from_iter(0..26), "after {wait} s");
    }
}

#[test]
fn a_recreated_topic_that_is_shorter_than_the_old_one_has_no_duplicates() {
    for is_restarted in [false, true] {
        let mut world = World::running(Setup::new(Ordering::Partition), repeat_n(Script::PLAIN, 5));
        world.run_to_end();
        world.recreate_input();
        world.append_all(repeat_n(Script::PLAIN, 3));
        world.run_for(seconds(2));
        if is_restarted {
            world.restart();
        }
        world.run_for(seconds(60));
        assert_eq!(world.ledger.calls, Vec::from_iter(0..8));
    }
}

#[test]
fn messages_that_a_consumer_passed_in_a_recreated_topic_are_handled_after_all() {
    let mut world = World::running(Setup::new(Ordering::Partition), repeat_n(Script::PLAIN, 5));
    world.run_to_end();
    world.recreate_input();
    world.append_all(repeat_n(Script::PLAIN, 20));
    world.run_to_end();
    assert_eq!(world.ledger.calls_of(5), 1);
}

#[test]
fn a_truncated_log_is_read_on_from_where_it_diverged() {
    let mut world = World::running(
        Setup::new(Ordering::Partition),
        repeat_n(Script::PLAIN, 100),
    );
    world.run_to_end();
    world.truncate(0, Offset(60));
    world.append_all(repeat_n(Script::PLAIN, 70));
    world.run_to_end();
    assert_eq!(world.ledger.calls, Vec::from_iter(0..170));
    assert_eq!(world.counters.offsets_lost, 40);
}

#[test]
fn a_truncation_is_found_after_a_rebalance_and_by_the_next_owner() {
    for (is_handed_over, regrown) in [(false, 70), (true, 70), (true, 10)] {
        let mut world = World::running(
            Setup::new(Ordering::Partition),
            repeat_n(Script::PLAIN, 100),
        );
        world.run_to_end();
        if is_handed_over {
            world.reassign(vec![None]);
        } else {
            world.start_node();
            world.run_for(millis(4));
            world.reassign(vec![Some(1)]);
        }
        world.run_for(seconds(5));
        world.truncate(0, Offset(60));
        world.append_all(repeat_n(Script::PLAIN, regrown));
        world.reassign(vec![Some(1)]);
        world.run_to_end();
        assert_eq!(world.ledger.calls, Vec::from_iter(0..100 + regrown));
    }
}

#[test]
fn messages_that_the_consumer_drops_at_a_truncation_are_fetched_again() {
    for regrown in [0, 50] {
        let setup = Setup {
            buffer: 0,
            fetch_messages: 100,
            ..Setup::new(Ordering::Partition)
        };
        let mut world = World::running(setup, repeat_n(Script::PLAIN.taking(millis(5)), 500));
        world.run_for(millis(100));
        world.truncate(0, Offset(400));
        world.append_all(repeat_n(Script::PLAIN, regrown));
        world.run_to_end();
        assert_eq!(
            world.ledger.calls,
            Vec::from_iter((0..400).chain(500..500 + regrown))
        );
    }
}

#[test]
fn a_truncation_keeps_a_stuck_message_below_it_owed() {
    let mut world = World::running(
        Setup::new(Ordering::Key),
        [stuck()].into_iter().chain(other_keys(99)),
    );
    world.run_for(seconds(1));
    world.truncate(0, Offset(60));
    world.append_all(other_keys(70));
    world.run_for(seconds(5));
    world.is_handler_fixed = true;
    world.run_to_end();
    assert!((1..170).all(|message| world.ledger.calls_of(message) == 1));
}

#[test]
fn finished_offsets_do_not_count_for_the_messages_that_replace_them() {
    let mut world = World::running(
        Setup::new(Ordering::Key),
        [stuck()].into_iter().chain(other_keys(99)),
    );
    run_until_only(&mut world, 1);
    world.reassign(vec![None]);
    world.run_for(seconds(5));
    world.truncate(0, Offset(60));
    world.append_all(other_keys(70));
    world.is_handler_fixed = true;
    world.rebalance();
    world.run_to_end();
    assert!((1..170).all(|message| world.ledger.calls_of(message) == 1));
}

#[test]
fn partitions_that_stay_keep_working_through_a_rebalance_and_resume_together() {
    let mut setup = Setup {
        partitions: 100,
        ..Setup::new(Ordering::Partition)
    };
    setup.config.lane.inflight = 100;
    let slow_on_first = (0..3000)
        .map(|index| Script::PLAIN.taking(millis(if index % 100 == 0 { 2000 } else { 50 })));
    let mut world = World::running(setup, slow_on_first);
    world.run_for(millis(300));
    let node = world.node_ids()[0];
    let seeks = world.ledger.seeks;
    world.reassign([None].into_iter().chain(repeat_n(Some(node), 99)).collect());
    // The hand-over waits for the first partition's call, and librdkafka fetches nothing meanwhile.
    world.run_for(millis(1500));
    assert_eq!(world.partitions().len(), 100);
    assert_eq!(
        world.counters.messages[MessageOutcome::Done as usize],
        99 * 30
    );
    world.run_for(seconds(1));
    assert_eq!(world.partitions().len(), 99);
    // The simulator fails some seeks, which are tried again together.
    assert!(world.ledger.seeks - seeks <= 3);
    assert!(world.ledger.fetched < 3500);
}

#[test]
fn sync_marking_holds_the_next_message_until_the_commit() {
    let mut setup = Setup::new(Ordering::Partition);
    setup.config.lane.sync_marking = true;
    let mut world = World::running(setup, repeat_n(Script::PLAIN, 20));
    world.run_until(seconds(10), |world| {
        let committed = world.broker.committed(0).unwrap_or_default();
        assert!(world.ledger.calls.len() as i64 <= committed.0 + 1);
        false
    });
    assert_eq!(world.broker.committed(0), Some(Offset(20)));
}

#[test]
fn a_batch_that_fails_its_checksum_is_waited_for_and_never_passed() {
    let mut world = World::running(Setup::new(Ordering::Key), other_keys(10));
    world.broker.damaged = Some(4);
    world.run_for(seconds(30));
    assert_eq!(world.broker.committed(0), Some(Offset(4)));
    let failure = world.partitions().remove(0).worst_failure.unwrap();
    assert!(failure.stuck && failure.offset == Offset(4), "{failure:?}");
    assert!(world.counters.kafka_errors <= 31);

    world.broker.damaged = None;
    world.run_to_end();
    assert_eq!(world.partitions()[0].stuck, 0);
}
