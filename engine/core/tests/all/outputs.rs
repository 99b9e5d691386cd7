//! The sink: batches, refusals, outages and dead letters.

use std::iter::repeat_n;

use wasmill_core::Offset;
use wasmill_core::config::Ordering;
use wasmill_core::counters::MessageOutcome;
use wasmill_core::policy::retry::OnFailure;

use crate::simulator::{
    DEAD_LETTERS, Failure, Flaw, Leniency, OUTPUT, Script, Setup, World, millis, seconds,
};

const ORDERINGS: [Ordering; 3] = [Ordering::Partition, Ordering::Key, Ordering::None];

fn keyed(count: usize) -> impl Iterator<Item = Script> {
    (0..count).map(Script::keyed)
}

fn with_dead_letters(ordering: Ordering) -> Setup {
    let mut setup = Setup::new(ordering);
    setup.config.retry.on_failure = OnFailure::DeadLetter;
    setup
}

fn time_to_handle(setup: Setup, scripts: impl Iterator<Item = Script>) -> f64 {
    let mut world = World::running(setup, scripts);
    let start = world.now;
    assert!(world.run_until(seconds(600), |world| world.ledger.unsettled() == 0));
    (world.now - start).as_secs_f64()
}

#[test]
fn a_stop_waits_for_the_first_lookup_of_a_call_that_ends_late() {
    let slow = Script::PLAIN.taking(seconds(4));
    let mut world = World::running(Setup::new(Ordering::Partition), [slow]);
    world.run_for(millis(500));
    world.restart();
    world.run_to_end();
    assert_eq!(world.ledger.calls, [0]);
}

#[test]
fn calls_wait_while_the_output_topic_does_not_exist() {
    for ordering in ORDERINGS {
        let mut setup = Setup {
            buffer: 1 << 20,
            ..Setup::new(ordering)
        };
        setup.config.lane.inflight = 1000;
        let mut world = World::new(setup, 1);
        let topic = world.broker.topics.remove(OUTPUT).unwrap();
        world.append_all(keyed(5000));
        world.start_node();
        world.run_for(seconds(20));
        assert!(
            world.ledger.calls.len() <= 10,
            "{} calls",
            world.ledger.calls.len()
        );
        assert!(world.partitions()[0].buffered_bytes <= 1 << 19);
        assert!(world.partitions()[0].stuck > 0);
        world.broker.topics.insert(OUTPUT, topic);
        world.run_to_end();
    }
}

#[test]
fn outputs_of_earlier_generations_count_against_the_buffer() {
    let setup = Setup {
        buffer: 1 << 20,
        output_partitions: 48,
        ..Setup::new(Ordering::Partition)
    };
    let mut world = World::running(setup, keyed(100));
    world.run_to_end();
    world.broker.outputs_down_until = Some(world.now + seconds(200));
    world.ledger.sent_bytes = 0;
    world.append_all((0..2000).map(|_| Script {
        output_size: 10_000,
        ..Script::PLAIN
    }));
    for round in 0..10 {
        world.run_for(seconds(15));
        match round % 2 {
            0 => world.seek(0, Offset(100)),
            _ => {
                world.reassign(vec![None]);
                world.run_for(millis(100));
                world.rebalance();
            }
        }
    }
    assert!(
        world.ledger.sent_bytes <= 1 << 20,
        "{} bytes",
        world.ledger.sent_bytes
    );
    world.run_to_end();
}

#[test]
fn an_output_that_only_the_broker_refuses_repeats_no_other() {
    for ordering in ORDERINGS {
        for flaw in [Flaw::TooLarge, Flaw::Invalid] {
            let flawed = Script {
                outputs: 3,
                flaw: Some(flaw),
                ..Script::keyed(1)
            };
            let around = || repeat_n(Script::keyed(1), 50);
            let mut world = World::running(
                with_dead_letters(ordering),
                around().chain([flawed]).chain(around()),
            );
            world.run_to_end();
            assert_eq!(world.ledger.calls_of(50), 3);
            assert_eq!(world.ledger.times_stored(50), [1, 1, 0]);
            assert_eq!(world.counters.messages, [100, 1, 0]);
        }
    }
}

#[test]
fn a_topic_whose_limit_is_not_told_gets_smaller_batches() {
    let mut world = World::new(Setup::new(Ordering::Partition), 1);
    world.broker.tells_limits = false;
    world
        .broker
        .topics
        .get_mut(OUTPUT)
        .unwrap()
        .max_message_bytes = 2000;
    world.append_all(repeat_n(Script::keyed(1), 1000));
    world.start_node();
    world.run_to_end();
    assert_eq!(world.ledger.calls.len(), 1000);
}

#[test]
fn a_failed_batch_is_sent_again_with_no_further_call() {
    let mut world = World::running(Setup::new(Ordering::Partition), keyed(1000));
    world.broker.failing_batches = 7;
    world.run_to_end();
    assert_eq!(world.ledger.calls, Vec::from_iter(0..1000));
}

#[test]
fn a_batch_that_fails_just_after_a_refusal_does_not_block_its_chain() {
    let mut setup = with_dead_letters(Ordering::Partition);
    setup.config.retry.attempts = Some(1);
    for seed in 0..60 {
        let mut world = World::new(setup, seed);
        world.append_all(keyed(4));
        world.start_node();
        world.run_to_end();
        world.setup.latency = millis(20);
        let flawed = Script {
            flaw: Some(Flaw::Invalid),
            ..Script::keyed(0)
        };
        world.append_all([
            flawed,
            Script::keyed(0),
            Script::keyed(1).taking(millis(seed)),
        ]);
        assert!(world.run_until(seconds(1), |world| world.ledger.calls.len() == 7));
        world.run_for(millis(seed));
        world.broker.failing_batches = 1;
        world.run_to_end();
    }
}

#[test]
fn a_refusal_holds_later_records_though_its_message_already_awaits_another_call() {
    let mut setup = Setup::new(Ordering::Partition);
    setup.config.retry.on_failure = OnFailure::Block;
    setup.output_partitions = 4;
    setup.latency = millis(30);
    let script = |key, outputs, flaw| Script {
        outputs,
        flaw,
        ..Script::keyed(key)
    };
    for seed in 0..60 {
        let mut world = World::new(setup, seed);
        world.append_all([
            script(0, 1, Some(Flaw::Invalid)),
            script(1, 3, None),
            script(0, 3, Some(Flaw::Invalid)),
            script(0, 3, None),
        ]);
        world.start_node();
        world.run_for(seconds(1));
        world.is_handler_fixed = true;
        world.run_to_end();
    }
}

#[test]
fn a_message_with_several_refused_outputs_gets_one_dead_letter() {
    let mut setup = with_dead_letters(Ordering::Partition);
    setup.output_partitions = 4;
    let flawed = Script {
        outputs: 3,
        flaw: Some(Flaw::Invalid),
        flawed_outputs: 3,
        ..Script::keyed(0)
    };
    for seed in 0..20 {
        let mut world = World::new(setup, seed);
        world.append_all([flawed, Script::keyed(0), flawed]);
        world.start_node();
        world.run_to_end();
    }
}

#[test]
fn a_producers_first_batch_for_a_partition_cannot_be_overtaken() {
    let mut setup = Setup::new(Ordering::Partition);
    setup.config.sink.linger = millis(100);
    let mut world = World::running(setup, repeat_n(Script::keyed(1), 100));
    world.run_to_end();
    assert_eq!(world.broker.batch_sizes, [1, 99]);
}

#[test]
fn many_output_partitions_cost_no_more_round_trips_than_few() {
    let [few, many] = [4, 48].map(|output_partitions| {
        let setup = Setup {
            latency: millis(10),
            output_partitions,
            ..Setup::new(Ordering::Partition)
        };
        time_to_handle(setup, keyed(5000))
    });
    assert!(many < 1.2 * few, "{many} s against {few} s");
}

#[test]
fn dead_letters_are_pipelined_like_outputs() {
    for ordering in ORDERINGS {
        let setup = Setup {
            latency: millis(10),
            ..with_dead_letters(ordering)
        };
        let outputs = time_to_handle(setup, keyed(5000));
        let letters = time_to_handle(
            setup,
            keyed(5000).map(|script| script.always(Failure::Reject)),
        );
        assert!(letters < 2.0 * outputs, "{letters} s against {outputs} s");
    }
}

#[test]
fn a_version_that_rejects_everything_and_so_stays_on_probation_still_gets_whole_runs() {
    let setup = Setup {
        contention: millis(10),
        ..with_dead_letters(Ordering::Partition)
    };
    let mut world = World::running(
        setup,
        keyed(5000).map(|script| script.always(Failure::Reject)),
    );
    world.reload(false);
    assert!(world.run_to_end() < seconds(5));
}

#[test]
fn a_missing_dead_letter_topic_holds_only_the_key_that_needs_it() {
    let mut world = World::new(with_dead_letters(Ordering::Key), 1);
    let topic = world.broker.topics.remove(DEAD_LETTERS).unwrap();
    world.append_all(
        [Script::keyed(0).always(Failure::Reject)]
            .into_iter()
            .chain((1..100).map(Script::keyed)),
    );
    world.start_node();
    world.run_for(seconds(10));
    assert_eq!(world.ledger.unsettled(), 1);
    world.broker.topics.insert(DEAD_LETTERS, topic);
    world.run_to_end();
    assert_eq!(
        world.counters.messages[MessageOutcome::DeadLettered as usize],
        1
    );
}

#[test]
fn new_output_partitions_are_used_within_ten_seconds() {
    let mut world = World::running(Setup::new(Ordering::Partition), keyed(100));
    world.run_to_end();
    world.broker.topics.get_mut(OUTPUT).unwrap().partitions = 12;
    for _ in 0..10 {
        world.append_all(keyed(100));
        world.run_for(seconds(1));
    }
    assert_eq!(world.ledger.outputs.len(), 12);
}

#[test]
fn unacknowledged_outputs_hold_the_lane_at_its_share_of_the_buffer() {
    let setup = Setup {
        buffer: 100_000,
        ..Setup::new(Ordering::Partition)
    };
    let mut world = World::running(setup, keyed(1));
    world.run_to_end();
    world.ledger.excuse(Leniency::Duplicates);
    world.broker.outputs_down_until = Some(world.now + seconds(60));
    world.append_all(keyed(500).map(|script| Script {
        output_size: 5000,
        ..script
    }));
    world.run_for(seconds(30));
    assert!(
        (5..=15).contains(&world.ledger.calls.len()),
        "{} calls",
        world.ledger.calls.len()
    );
    assert_eq!(world.broker.committed(0), Some(Offset(1)));
}

#[test]
fn a_lane_that_is_behind_sends_in_bulk_and_one_that_keeps_up_at_once() {
    let script = Script::keyed(1).taking(millis(1));
    let mut world = World::running(Setup::new(Ordering::Partition), repeat_n(script, 12_000));
    world.run_for(seconds(1));
    assert!(
        world.broker.batch_sizes.len() < 25,
        "{} batches",
        world.broker.batch_sizes.len()
    );
    world.run_to_end();
    world.append_all([script]);
    assert!(world.run_until(millis(10), |world| world.ledger.unsettled() == 0));
}

/// A node with large or small outputs to write.
fn with_backlog(output_partitions: usize, output_size: usize) -> World {
    let setup = Setup {
        output_partitions,
        buffer: 64 << 20,
        ..Setup::new(Ordering::Partition)
    };
    let sized = |script| Script {
        output_size,
        ..script
    };
    let mut world = World::new(setup, 1);
    world.append_all(keyed(3000).map(sized));
    world.start_node();
    world
}

fn producers_used(world: &World) -> usize {
    let senders = world.broker.senders.values().flatten();
    senders.map(|(producer, _)| producer + 1).max().unwrap()
}

#[test]
fn a_topic_gets_a_second_producer_only_when_its_batches_crowd_a_connection() {
    for (partitions, size, producers) in [(4, 100, 1), (4, 10_000, 2), (1, 10_000, 1)] {
        let mut world = with_backlog(partitions, size);
        world.run_to_end();
        assert_eq!(producers_used(&world), producers);
        assert_eq!(world.broker.second_producers_asked, producers - 1);
    }
}

#[test]
fn a_second_producer_that_cannot_connect_is_not_asked_for_again() {
    let mut world = with_backlog(4, 10_000);
    world.broker.has_spare_connections = false;
    world.run_for(seconds(30));
    world.run_to_end();
    assert_eq!(producers_used(&world), 1);
    assert_eq!(world.broker.second_producers_asked, 1);
}

#[test]
fn a_partition_keeps_its_producer_until_a_batch_is_stored() {
    let mut world = with_backlog(4, 10_000);
    assert!(world.run_until(seconds(60), |world| world.broker.second_producers_asked > 0));
    world.broker.failing_batches = 8;
    world.run_to_end();
    assert_eq!(producers_used(&world), 2);
    for senders in world.broker.senders.values() {
        let is_safe = |pair: &[(usize, bool)]| pair[0].1 || pair[0].0 == pair[1].0;
        assert!(senders.windows(2).all(is_safe), "{senders:?}");
    }
}
