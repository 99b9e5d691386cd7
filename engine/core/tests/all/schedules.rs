//! Random schedules of messages, commands and faults. The simulator's ledger checks the promises as they run.
//!
//! `tests/simulate` runs a million. `WASMILL_SEED` replays one.

use std::panic::catch_unwind;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use wasmill_core::Offset;
use wasmill_core::config::{BatchLimits, Ordering};
use wasmill_core::policy::retry::OnFailure;

use crate::simulator::{
    BUDGET, Failure, Flaw, Leniency, Message, OUTPUT, Script, Setup, TimerScript, World, millis,
    seconds,
};

const USUAL_COUNT: u64 = 3000;
/// Seeds that have found a fault under at-least-once, and have tests of their own.
const PINNED: [u64; 2] = [48_871, 732_344];

/// How much goes wrong in a schedule. The gentler it is, the stricter the checks.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Weather {
    /// Stops, rebalances, reloads, pauses and failing messages, none of which may repeat anything.
    Routine,
    /// Kafka refuses some outputs, and the partitions stay where they are.
    Refusals,
    /// All that, and crashes, outages and calls that outlast a hand-over.
    Faults,
    /// All that, and seeks and logs that change.
    Upheaval,
}

fn one_of<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn setup(random: &mut Rng) -> Setup {
    let mut setup = Setup::new(one_of(
        random,
        &[
            Ordering::Partition,
            Ordering::Key,
            Ordering::Key,
            Ordering::None,
        ],
    ));
    setup.partitions = random.usize(1..=3);
    setup.output_partitions = one_of(random, &[1, 2, 4, 30]);
    setup.buffer = one_of(random, &[0, 6000, 20_000, 64 << 20, 64 << 20]);
    setup.prefetch = one_of(random, &[0, 32 << 20]);
    setup.latency = millis(one_of(random, &[1, 2, 30]));
    setup.contention = millis(one_of(random, &[0, 0, 3]));
    setup.fetch_messages = one_of(random, &[2, 7, 1000]);
    setup.is_eager = random.u8(..4) == 0;
    let config = &mut setup.config;
    config.lane.inflight = one_of(random, &[1, 3, 8, 100]);
    config.lane.budget = config.lane.budget.filter(|_| random.u8(..4) > 0);
    config.lane.sync_marking = random.u8(..10) == 0;
    config.lane.clean_after_yielding = random.bool();
    config.sink.linger = millis(one_of(random, &[0, 0, 20]));
    config.sink.batch_records = one_of(random, &[2, 10_000]);
    config.retry.attempts = one_of(random, &[Some(1), Some(3), Some(3), None]);
    config.retry.max_backoff = seconds(one_of(random, &[2, 8]));
    config.retry.on_failure = one_of(
        random,
        &[OnFailure::Block, OnFailure::DeadLetter, OnFailure::Skip],
    );
    config.rate_limit = (random.u8(..10) == 0).then_some(200.0);
    config.commit_interval = millis(one_of(random, &[200, 1000, 5000]));
    setup
}

/// These have a generator of their own, so that they change no other choice of a seed.
fn add_batches_and_ages(setup: &mut Setup, seed: u64) {
    let random = &mut Rng::with_seed(!seed);
    let lane = &mut setup.config.lane;
    lane.batch = (seed % 3 == 2).then(|| BatchLimits {
        max_messages: one_of(random, &[1, 3, 8, 500]),
        max_bytes: one_of(random, &[450, 1 << 20, 1 << 20]),
        max_wait: millis(one_of(random, &[0, 20, 1000])),
    });
    lane.age.delay = seed
        .is_multiple_of(11)
        .then(|| millis(one_of(random, &[50, 1500])));
    lane.age.max_age = seed
        .is_multiple_of(13)
        .then(|| seconds(one_of(random, &[2, 5])));
}

struct Schedule {
    world: World,
    random: Rng,
    weather: Weather,
    keys: usize,
    has_destinations: bool,
    /// It does that or seeks, since a seek's own commit cannot say which topic it is of.
    recreates_topic: bool,
}

impl Schedule {
    fn script(&mut self) -> Script {
        let random = &mut self.random;
        let mut script = Script::keyed(random.usize(..self.keys));
        script.key = script.key.filter(|_| random.u8(..10) > 0);
        script.size = one_of(random, &[0, 100, 100, 400]);
        script.outputs = one_of(random, &[0, 1, 1, 1, 3]);
        script.time = match random.u8(..100) {
            0 if matches!(self.weather, Weather::Faults | Weather::Upheaval) => 2 * BUDGET,
            0..4 => millis(700),
            4..20 => millis(5),
            _ => Duration::from_micros(20),
        };
        if random.u8(..10) == 0 {
            script.failure = one_of(
                random,
                &[
                    Failure::Retry,
                    Failure::Retry,
                    Failure::Reject,
                    Failure::Trap,
                    Failure::Unreadable,
                    Failure::Unavailable,
                ],
            );
            let for_ever = if script.failure == Failure::Unavailable {
                3
            } else {
                u32::MAX
            };
            script.failures = one_of(random, &[1, 1, 2, for_ever]);
            script.time = script.time.min(millis(5));
        } else if self.weather != Weather::Routine && script.outputs > 0 && random.u8(..25) == 0 {
            script.flaw = Some(one_of(random, &[Flaw::Invalid, Flaw::TooLarge]));
            script.flawed_outputs = random.usize(1..=3);
            script.time = script.time.min(millis(5));
        }
        if self.has_destinations {
            script.destination = Some(random.u32(8..12));
            if script.failure == Failure::Unavailable {
                script.failure = one_of(random, &[Failure::Unavailable, Failure::Unreachable]);
            } else if script.failure == Failure::Retry {
                script.failure = one_of(random, &[Failure::Retry, Failure::TimedOut]);
            }
        }
        if self.world.setup.has_stores() {
            script.timer = (random.u8(..3) == 0).then(|| TimerScript {
                is_wall: random.bool(),
                after_ms: one_of(random, &[0, 5, 300, 3000]),
                failures: one_of(random, &[0, 0, 0, 1, 2, 5]),
            });
            script.timestamp = Some((self.world.clock() - random.i64(0..200)).max(0));
            return script;
        }
        script.timestamp = Some(self.world.clock());
        script
    }

    fn append(&mut self) {
        for _ in 0..self.random.usize(1..25) {
            let partition = self.random.usize(..self.world.setup.partitions);
            if self.random.u8(..20) == 0 {
                self.world.broker.append_gap(partition);
            }
            let script = self.script();
            self.world.append(partition, script);
        }
    }

    fn step(&mut self) {
        let kinds = match self.weather {
            Weather::Refusals => 8,
            Weather::Routine => 13,
            Weather::Faults => 20,
            Weather::Upheaval => 24,
        };
        let kind = self.random.u8(..kinds);
        let Self { world, random, .. } = self;
        let partition = random.usize(..world.setup.partitions);
        let log = world.broker.log_range(partition);
        let offset = Offset(random.i64(log.start.0..=log.end.0));
        let node = random.choice(world.node_ids());
        world.note(format_args!(
            "step {kind}, on node {node:?} or at {partition}/{offset}"
        ));
        world.command_timeout = millis(one_of(random, &[5, 500, 30_000, 30_000]));
        let is_exactly_once = world.setup.config.lane.is_exactly_once;
        match (kind, node) {
            (0..3, _) => self.append(),
            (3, _) => world.pause(partition, random.bool()),
            (4, _) => world.set_quiet(random.u8(..3) == 0),
            (5, _) => world.reload(random.bool()),
            (6, _) if offset < log.end => {
                let failing = world
                    .partitions()
                    .into_iter()
                    .find_map(|status| Some((status.id.partition, status.worst_failure?.offset)));
                let called = world.called_offset(partition).filter(|_| random.bool());
                let (partition, offset) = failing.filter(|_| called.is_none()).map_or(
                    (partition, called.unwrap_or(offset)),
                    |(partition, offset)| (partition.0 as usize, offset),
                );
                world.skip(partition, offset);
            }
            (7, _) => {
                _ = world
                    .broker
                    .topics
                    .entry(OUTPUT)
                    .and_modify(|topic| topic.partitions += 1)
            }
            (8 | 9, _) if world.node_ids().len() < 3 => _ = world.start_node(),
            (10, Some(node)) => world.stop(node),
            (11, _) => world.rebalance(),
            (12, _) => world.broker.failing_commits = random.u32(1..4),
            (13, Some(node)) => world.crash(node),
            (14, Some(node)) => world.expel(node),
            (15, _) if is_exactly_once && random.bool() => world.transactions.lost_replies = 1,
            (15, _) => world.broker.failing_batches = random.u32(1..4),
            (16, _) if is_exactly_once && random.bool() => world.transactions.silent_batches = 1,
            (16, _) => {
                world.broker.outputs_down_until = Some(world.now + millis(random.u64(..12_000)))
            }
            (17, _) => {
                let topic = world.broker.topics.remove(OUTPUT);
                world.run_for(millis(random.u64(..3000)));
                world
                    .broker
                    .topics
                    .extend(topic.map(|topic| (OUTPUT, topic)));
            }
            (18, _) if is_exactly_once && random.bool() => world.transactions.frozen_steps = 1,
            (18, _) => world.broker.failing_commits = 60,
            // A timer's commit repeats the last metadata, and so needs room for that.
            (19, _) if self.weather == Weather::Faults && !world.setup.has_stores() => {
                world.broker.metadata_limit = random.usize(..100)
            }
            (20, _) if !self.recreates_topic => world.seek(partition, offset),
            (21, _) => world.truncate(partition, offset),
            (22, _) => world.delete_before(partition, offset),
            (23, _) if self.recreates_topic => world.recreate_input(),
            _ => {}
        }
    }

    /// Ends the faults and the commands. Only messages that fail for ever may then hold anything up.
    fn calm_down(&mut self) {
        let world = &mut self.world;
        world.set_quiet(false);
        (0..world.setup.partitions).for_each(|partition| world.pause(partition, false));
        if world.staying_nodes() == 0 {
            world.start_node();
        }
        let is_stuck = |message: &Message| {
            message.script.failures == u32::MAX || message.script.flaw.is_some()
        };
        let has_room = world.setup.buffer > 1 << 20 && world.broker.metadata_limit > 1000;
        if has_room && !world.setup.config.lane.sync_marking {
            let is_fair = world.run_until(seconds(600), |world| {
                world.ledger.first_starved(is_stuck).is_none()
            });
            assert!(
                is_fair,
                "starved: {:?} {:#?}",
                world.ledger.first_starved(is_stuck),
                world.partitions()
            );
        }
    }
}

/// Returns the calls that were made.
fn play(seed: u64) -> Vec<usize> {
    let mut random = Rng::with_seed(seed);
    let weather = one_of(
        &mut random,
        &[
            Weather::Routine,
            Weather::Routine,
            Weather::Refusals,
            Weather::Faults,
            Weather::Upheaval,
        ],
    );
    let mut setup = setup(&mut random);
    add_batches_and_ages(&mut setup, seed);
    if seed % 5 < 2 && !PINNED.contains(&seed) {
        setup = setup.exactly_once();
        let lane = setup.config.lane;
        if seed % 7 < 4 && lane.batch.is_none() && lane.ordering != Ordering::None {
            setup = setup.with_stores();
        }
    }
    let mut world = World::new(setup, random.u64(..));
    world.stores.restore_time = millis(seed % 4 * 150);
    if matches!(weather, Weather::Faults | Weather::Upheaval) {
        world.ledger.excuse(Leniency::Duplicates);
    }
    world.is_verbose = number("WASMILL_SEED") == Some(seed);
    world.note(format_args!("{weather:?} {:?}", world.setup));
    world.broker.tells_limits = random.bool();
    let mut schedule = Schedule {
        world,
        keys: one_of(&mut random, &[2, 5, 50]),
        has_destinations: seed.is_multiple_of(4),
        recreates_topic: random.u8(..3) == 0,
        random,
        weather,
    };
    schedule.append();
    schedule.world.start_node();
    for _ in 0..schedule.random.usize(3..20) {
        let longest = one_of(&mut schedule.random, &[2, 20, 200, 2000]);
        schedule
            .world
            .run_for(Duration::from_micros(schedule.random.u64(..longest * 1000)));
        schedule.step();
    }
    schedule.calm_down();
    schedule.world.is_handler_fixed = true;
    schedule.world.run_to_end();
    schedule.world.ledger.calls
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable)
        .ok()
        .map(|text| text.parse().unwrap())
}

#[test]
fn sync_marking_goes_on_when_the_broker_no_longer_takes_a_transactions_metadata() {
    play(40_256);
}

#[test]
fn random_schedules_keep_the_promises() {
    let first = number("WASMILL_SEED");
    let count =
        number("WASMILL_SCHEDULES").unwrap_or(if first.is_some() { 1 } else { USUAL_COUNT });
    let seeds = first.unwrap_or(0)..first.unwrap_or(0) + count;
    let next = AtomicU64::new(seeds.start);
    let first_failure = || {
        let mut own = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|seed| seeds.contains(seed));
        own.find(|&seed| catch_unwind(|| play(seed)).is_err())
            .inspect(|_| next.store(seeds.end, Relaxed))
    };
    let failed = std::thread::scope(|scope| {
        let threads = Vec::from_iter(
            (0..std::thread::available_parallelism().unwrap().get())
                .map(|_| scope.spawn(first_failure)),
        );
        threads
            .into_iter()
            .filter_map(|thread| thread.join().unwrap())
            .min()
    });
    assert_eq!(failed, None, "replay it with WASMILL_SEED");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(play(seed), play(seed));
    }
}

/// A gap was fetched again, and a second truncation made the consumer drop what it had found there.
#[test]
fn a_gap_that_has_grown_since_it_was_doubted_is_not_believed() {
    play(48_871);
}

/// A probe that was answered at once did not end the outage, and two failing messages took every probe.
#[test]
fn a_message_that_is_held_for_its_destination_gets_a_turn() {
    play(732_344);
}

#[test]
fn refused_commits_that_use_up_a_hand_over_repeat_no_record() {
    play(99_640);
    play(565_796);
}
