//! Transactions. The ledger checks at each commit that no record is repeated, torn or forgotten.

use std::iter::repeat_n;

use wasmill_core::Offset;
use wasmill_core::config::Ordering;
use wasmill_core::group::Phase;
use wasmill_core::policy::retry::OnFailure;

use crate::simulator::{
    DEAD_LETTERS, Failure, Flaw, Leniency, Script, Setup, World, millis, seconds,
};

const ORDERINGS: [Ordering; 3] = [Ordering::Partition, Ordering::Key, Ordering::None];

fn setup(ordering: Ordering) -> Setup {
    let mut setup = Setup::new(ordering).exactly_once();
    setup.config.commit_interval = millis(100);
    setup
}

fn keyed(count: usize) -> impl Iterator<Item = Script> {
    (0..count).map(|index| Script::keyed(index % 50))
}

fn refused(script: Script) -> Script {
    Script {
        flaw: Some(Flaw::Invalid),
        outputs: 3,
        ..script
    }
}

#[test]
fn a_slow_call_and_a_stuck_key_hold_no_transaction_open_and_no_other_message_back() {
    let slow = Script::keyed(100).taking(seconds(60));
    let stuck = Script::keyed(101).always(Failure::Retry);
    let mut setup = Setup {
        partitions: 2,
        ..setup(Ordering::Key)
    };
    setup.config.lane.budget = None;
    let mut world = World::running(setup, [slow, stuck].into_iter().chain(keyed(2000)));
    assert!(world.run_until(seconds(30), |world| world.ledger.unsettled() == 2));
    world.run_for(millis(200));
    assert!(!world.run_until(seconds(20), |world| world.transactions.is_any_open()));
    assert_eq!(world.broker.committed(0), Some(Offset(0)));

    world.crash(world.node_ids()[0]);
    world.is_handler_fixed = true;
    world.start_node();
    world.run_to_end();
    assert_eq!(world.ledger.calls_of(2), 1);
}

#[test]
fn an_abort_calls_no_handler_again() {
    for ordering in ORDERINGS {
        let mut world = World::running(setup(ordering), keyed(1000));
        world.broker.failing_commits = 3;
        world.broker.failing_batches = 2;
        world.run_to_end();
        assert!(world.counters.transactions_aborted >= 4);
        assert_eq!(world.ledger.calls.len(), 1000);
    }
}

#[test]
fn a_refused_output_takes_its_messages_other_outputs_with_it_and_costs_few_aborts() {
    for ordering in ORDERINGS {
        let mut setup = setup(ordering);
        setup.config.retry.on_failure = OnFailure::DeadLetter;
        let scripts = keyed(3000)
            .chain([refused(Script::keyed(7))])
            .chain(keyed(3000));
        let mut world = World::running(setup, scripts);
        world.run_to_end();
        assert!(world.ledger.is_dead_lettered(3000));
        assert_eq!(world.ledger.times_stored(3000), [0, 0, 0]);
        assert!(
            world.counters.transactions_aborted <= 12,
            "{:?}",
            world.counters
        );
    }
}

#[test]
fn outputs_that_are_refused_for_ever_do_not_keep_others_from_committing() {
    let mut setup = Setup {
        partitions: 4,
        latency: millis(30),
        ..setup(Ordering::None)
    };
    setup.config.retry.attempts = None;
    setup.config.retry.max_backoff = millis(10);
    let mut world = World::running(setup, repeat_n(refused(Script::PLAIN), 3));
    world.run_for(seconds(5));
    keyed(2000).for_each(|script| world.append(3, script));
    assert!(world.run_until(seconds(60), |world| world.ledger.unsettled() == 3));
}

#[test]
fn a_missing_dead_letter_topic_holds_up_only_the_key_that_needs_it() {
    let mut setup = setup(Ordering::Key);
    setup.config.retry.on_failure = OnFailure::DeadLetter;
    let rejected = Script::keyed(7).always(Failure::Reject);
    let mut world = World::running(setup, [rejected]);
    world.run_to_end();
    let topic = world.broker.topics.remove(DEAD_LETTERS).unwrap();
    world.append_all([rejected].into_iter().chain(keyed(500)));
    assert!(world.run_until(seconds(10), |world| world.ledger.unsettled() == 11));
    world.broker.topics.insert(DEAD_LETTERS, topic);
    world.run_to_end();
}

#[test]
fn what_the_metadata_cannot_name_waits_and_is_not_repeated() {
    for limit in [0, 100, 200] {
        let script = |index| match index % 7 {
            0 => Script::keyed(index).always(Failure::Retry),
            _ => Script::keyed(index),
        };
        let mut setup = Setup {
            buffer: 400_000,
            ..setup(Ordering::Key)
        };
        setup.config.retry.attempts = None;
        let mut world = World::running(setup, (0..3000).map(script));
        world.broker.metadata_limit = limit;
        world.run_for(seconds(30));
        assert_eq!(world.ledger.unsettled() < 2900, limit > 0, "{limit}");
        world.ledger.excuse(Leniency::Duplicates);
        world.restart();
        world.run_for(seconds(30));
        world.is_handler_fixed = true;
        world.run_to_end();
    }
}

#[test]
fn a_commit_whose_reply_is_lost_is_looked_up_and_not_repeated() {
    let mut world = World::running(setup(Ordering::Partition), keyed(500));
    world.transactions.lost_replies = 1;
    world.run_to_end();
    world.append_all(keyed(10));
    world.run_to_end();
    assert_eq!(world.counters.transactions_lost, 1);
    assert_eq!(world.ledger.calls_of(0), 1);
}

#[test]
fn a_node_that_freezes_in_any_step_writes_nothing_twice_and_comes_back() {
    for delay in 0..40 {
        let mut world = World::running(setup(Ordering::Key), keyed(100));
        world.run_to_end();
        world.run_for(seconds(1));
        world.append_all(keyed(100));
        world.run_for(millis(delay) / 2);
        world.transactions.frozen_steps = 1;
        world.expel(world.node_ids()[0]);
        world.start_node();
        world.run_to_end();
        assert!(world.run_until(seconds(60), |world| world.phases() == [Phase::Running; 2]));
    }
}

#[test]
fn a_transaction_that_expires_costs_a_new_producer_and_no_call() {
    let mut world = World::running(setup(Ordering::Partition), keyed(100));
    world.transactions.silent_batches = 1;
    world.run_to_end();
    assert_eq!(world.transactions.producers_made, 2);
    assert_eq!(world.ledger.calls.len(), 100);
}

#[test]
fn a_slow_ending_is_followed_by_a_new_producer_only_if_a_connection_was_lost() {
    let mut world = World::running(setup(Ordering::Partition), keyed(10));
    world.run_to_end();
    world.run_for(seconds(1));
    world.setup.latency = millis(100);
    for (is_cut, producers) in [(false, 1), (true, 2), (false, 2)] {
        if is_cut {
            world.disconnect_producer(world.node_ids()[0]);
        }
        world.append_all(keyed(10));
        world.run_to_end();
        world.run_for(seconds(10));
        assert_eq!(world.transactions.producers_made, producers);
    }
    assert_eq!(world.counters.transactions_lost, 0);
}

#[test]
fn a_node_that_cannot_start_transactions_takes_no_partition() {
    let mut world = World::new(setup(Ordering::Partition), 1);
    world.transactions.are_unsupported = true;
    world.append_all(keyed(10));
    world.start_node();
    world.run_for(seconds(10));
    assert!(world.partitions().is_empty() && world.counters.kafka_errors > 5);
    world.transactions.are_unsupported = false;
    world.run_to_end();
}

#[test]
fn a_redrive_commits_its_letters_with_their_outputs() {
    let mut world = World::running(setup(Ordering::Key), keyed(1000));
    world.broker.failing_commits = 2;
    let letter = |index| Script {
        outputs: index % 3,
        ..Script::keyed(index)
    };
    world.redrive(world.node_ids()[0], (0..5000).map(letter));
    world.run_to_end();
    assert!(world.run_until(seconds(5), |world| world.ledger.redrives == [true]));
}

#[test]
fn a_redrive_commits_nothing_once_another_node_may_own_its_letters() {
    let mut world = World::running(setup(Ordering::Key), []);
    world.run_for(seconds(1));
    world.redrive_lease = millis(10);
    world.redrive(world.node_ids()[0], keyed(1));
    assert!(world.run_until(seconds(120), |world| world.ledger.redrives == [false]));
    assert_eq!(world.counters.transactions_aborted, 1);
    assert_eq!(world.ledger.unsettled(), 1);
}

#[test]
fn a_node_that_stops_as_it_loses_its_partitions_leaves_no_transaction_open() {
    let mut world = World::running(
        Setup {
            latency: millis(200),
            ..setup(Ordering::Key)
        },
        keyed(100),
    );
    assert!(world.run_until(seconds(10), |world| world.transactions.is_any_open()));
    let node = world.node_ids()[0];
    world.expel(node);
    world.stop(node);
    assert!(world.run_until(seconds(10), |world| world.node_ids().is_empty()));
    assert!(!world.transactions.is_any_open());
}

#[test]
fn transactions_that_are_slow_whatever_their_size_do_not_shrink_to_nothing() {
    let slow = Setup {
        latency: millis(900),
        fetch_messages: 20_000,
        ..setup(Ordering::Partition)
    };
    let mut world = World::running(slow, keyed(20_000));
    world.run_to_end();
    assert!(
        world.transactions.begun < 20,
        "{}",
        world.transactions.begun
    );
}
