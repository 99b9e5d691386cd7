use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmill_core::lane::{Ordering, Settings};
use wasmill_core::offsets::{Delivery, OffsetTracker};

use crate::simulation::{BUDGET, Record, Simulation};

#[derive(Clone, Copy, Debug)]
enum Event {
    Poll,
    PollDuringStep,
    Step,
    Acknowledge(usize),
    Refuse((usize, Delivery)),
    Start,
    Advance(usize),
    Pause(bool),
}

fn logs(max_failures: u32) -> impl Strategy<Value = Vec<Record>> {
    let size = prop_oneof![20 => 0..2000usize, 1 => 50_000..200_000usize];
    let millis = prop_oneof![6 => 0..5u64, 2 => 100..3000u64, 1 => 5000..20_000u64];
    let (key, failures) = (
        prop::option::weighted(0.9, 0..4u64),
        prop_oneof![4 => Just(0), 1 => 0..=max_failures],
    );
    prop::collection::vec((1..4i64, size, millis, 0..4usize, key, failures), 0..60).prop_map(
        |records| {
            let mut offset = -1;
            let record = |(gap, size, millis, outputs, key, failures)| {
                offset += gap;
                Record {
                    offset,
                    size,
                    millis,
                    outputs,
                    key,
                    failures,
                }
            };
            records.into_iter().map(record).collect()
        },
    )
}

fn settings() -> impl Strategy<Value = Settings> {
    let ordering = prop::sample::select(&[Ordering::Partition, Ordering::Key, Ordering::None][..]);
    (
        ordering,
        1..10usize,
        prop::bool::weighted(0.8),
        prop::bool::weighted(0.2),
        any::<bool>(),
    )
        .prop_map(
            |(ordering, inflight, active, sync_marking, clean_after_yielding)| Settings {
                ordering,
                inflight,
                stop: BUDGET,
                budget: active.then_some(BUDGET),
                sync_marking,
                fixed_pace: false,
                clean_after_yielding,
            },
        )
}

fn events(refusals: u32) -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        3 => Just(Event::Poll),
        3 => Just(Event::PollDuringStep),
        5 => Just(Event::Step),
        8 => Just(Event::Start),
        12 => any::<usize>().prop_map(Event::Advance),
        8 => any::<usize>().prop_map(Event::Acknowledge),
        refusals => (any::<usize>(), prop::sample::select(&[Delivery::Refused, Delivery::Undelivered][..])).prop_map(Event::Refuse),
        1 => prop::bool::weighted(0.2).prop_map(Event::Pause),
    ];
    prop::collection::vec(event, 0..400)
}

fn play(settings: Settings, log: Vec<Record>, events: &[Event]) -> Simulation {
    let mut simulation = Simulation::new(settings, log);
    for event in events {
        match *event {
            Event::Poll => simulation.poll(),
            Event::PollDuringStep => simulation.poll_around(Simulation::step),
            Event::Step => simulation.step(),
            Event::Acknowledge(pick) => simulation.report(pick, Delivery::Acknowledged),
            Event::Refuse((pick, delivery)) => simulation.report(pick, delivery),
            Event::Start => _ = simulation.start(),
            Event::Advance(pick) => simulation.advance(pick),
            Event::Pause(paused) => simulation.lane.set_paused(paused, simulation.now),
        }
        simulation.commit();
    }
    simulation
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 300,
        max_shrink_time: 5000,
        ..ProptestConfig::default()
    })]

    /// The simulation checks the order of each key, and each commit, as it goes.
    #[test]
    fn however_tries_end_each_message_succeeds_once(settings in settings(), log in logs(3), events in events(0)) {
        let mut simulation = play(settings, log, &events);
        simulation.lane.set_paused(false, simulation.now);
        simulation.run_to_end();
        simulation.calls.sort_unstable();
        prop_assert_eq!(&simulation.calls, &simulation.offsets());
        let in_turn = settings.ordering == Ordering::Partition;
        prop_assert!(!in_turn || settings.budget.is_none_or(|budget| simulation.longest_hold <= budget));
    }

    #[test]
    fn refused_outputs_lose_nothing(settings in settings(), log in logs(3), events in events(1)) {
        let mut simulation = play(settings, log, &events);
        simulation.lane.set_paused(false, simulation.now);
        simulation.run_to_end();
        prop_assert_eq!(simulation.lane.committed(), Some(simulation.end()));
    }

    #[test]
    fn a_hand_over_commits_exactly_what_ran(settings in settings(), log in logs(3), events in events(0)) {
        let mut simulation = play(settings, log, &events);
        let highest = simulation.highest_called();
        simulation.lane.set_paused(false, simulation.now);
        simulation.lane.close();
        simulation.run_to_end();
        prop_assert_eq!((simulation.repeats(), simulation.lane.in_flight(), simulation.lane.bytes_held()), (0, 0, 0));
        prop_assert!(simulation.calls.iter().max() <= highest.as_ref(), "something higher was started");
    }

    #[test]
    fn a_hand_over_that_gives_up_on_failing_messages_loses_nothing(settings in settings(), log in logs(1000), events in events(1)) {
        let mut simulation = play(settings, log, &events);
        simulation.lane.close();
        simulation.run_to_end();
        prop_assert_eq!((simulation.lane.in_flight(), simulation.lane.bytes_held()), (0, 0));
    }

    #[test]
    fn a_pause_comes_to_rest_with_no_gaps(settings in settings(), log in logs(0), events in events(0)) {
        let mut simulation = play(settings, log, &events);
        simulation.lane.set_paused(true, simulation.now);
        prop_assert!(simulation.run_until(|simulation| simulation.lane.is_at_rest()));
        let calls = simulation.calls.len();
        (0..20).for_each(|_| simulation.step());
        prop_assert_eq!((simulation.repeats(), simulation.calls.len()), (0, calls));
    }

    #[test]
    fn the_tracker_holds_at_the_lowest_unacknowledged_offset(log in logs(0), seed: u64) {
        let mut tracker = OffsetTracker::default();
        let mut due = Vec::new();
        for record in log {
            tracker.sent(record.offset, record.outputs, record.outputs);
            due.extend(std::iter::repeat_n(record.offset, record.outputs));
        }
        fastrand::Rng::with_seed(seed).shuffle(&mut due);
        while let Some(offset) = due.pop() {
            tracker.report(offset, 1, Delivery::Acknowledged);
            prop_assert_eq!(tracker.lowest_open(), due.iter().min().copied());
            prop_assert_eq!(tracker.reports_due(), due.len());
        }
    }
}
