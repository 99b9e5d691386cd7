use std::iter::repeat_n;
use std::time::{Duration, Instant};

use wasmill_core::lane::{Credit, Lane, Next, OVERHEAD, Pace, Settings};
use wasmill_core::offsets::Delivery;

use crate::simulation::{BUDGET, CREDIT, Record, SETTINGS, Simulation, log};

fn run(settings: Settings, log: Vec<Record>) -> Simulation {
    let mut simulation = Simulation::new(settings, log);
    simulation.run_to_end();
    assert_eq!(simulation.calls, simulation.offsets());
    simulation
}

/// A lane that has handled one cheap message and holds the next nine.
fn warmed(settings: Settings) -> Simulation {
    let mut simulation = Simulation::new(settings, log([0; 10]));
    simulation.poll();
    simulation.step();
    simulation.step();
    simulation.report(0, Delivery::Acknowledged);
    simulation.poll();
    simulation
}

fn cheap_then_slow() -> Vec<Record> {
    log(repeat_n(0, 100).chain(repeat_n(2000, 20)))
}

#[test]
fn a_spike_stops_the_lane_once_and_frees_the_tail() {
    let simulation = run(SETTINGS, cheap_then_slow());
    assert_eq!((simulation.stops, simulation.freed), (1, 18));
    assert!(simulation.longest_hold < BUDGET);
}

#[test]
fn an_inactive_iterator_never_stops() {
    let simulation = run(
        Settings {
            budget: None,
            ..SETTINGS
        },
        cheap_then_slow(),
    );
    assert_eq!(simulation.stops, 0);
    assert!(simulation.longest_hold > 7 * BUDGET);
}

#[test]
fn steady_work_causes_no_seek_however_slow() {
    for millis in [50, 700, 2000, 5000, 15_000] {
        assert_eq!(
            run(SETTINGS, log(repeat_n(millis, 200))).stops,
            0,
            "at {millis} ms"
        );
    }
}

#[test]
fn steady_work_on_crowded_workers_causes_no_seek() {
    let mut simulation = Simulation::new(SETTINGS, log(repeat_n(100, 200)));
    simulation.contention = Duration::from_millis(900);
    simulation.run_to_end();
    assert_eq!(simulation.stops, 0);
}

#[test]
fn large_messages_are_foreseen_from_their_size() {
    let sizes = repeat_n(100, 50).chain(repeat_n(10_000, 30));
    let log = sizes.zip(0..).map(|(size, offset)| Record {
        offset,
        size,
        millis: size as u64 / 10,
        outputs: 0,
        key: None,
        failures: 0,
    });
    assert_eq!(run(SETTINGS, log.collect()).stops, 0);
}

#[test]
fn sync_marking_holds_the_next_message_until_the_commit() {
    let mut simulation = warmed(Settings {
        sync_marking: true,
        ..SETTINGS
    });
    simulation.step();
    assert_eq!(simulation.calls, [0]);
    simulation.commit();
    simulation.step();
    assert_eq!(simulation.calls, [0, 1]);
}

#[test]
fn clean_after_yielding_decides_when_payloads_are_freed() {
    for (clean_after_yielding, held) in [(true, 8), (false, 9)] {
        let mut simulation = warmed(Settings {
            clean_after_yielding,
            ..SETTINGS
        });
        simulation.step();
        simulation.step();
        assert_eq!(simulation.lane.bytes_held(), held * (100 + OVERHEAD));
        simulation.run_to_end();
        assert_eq!(simulation.lane.bytes_held(), 0);
    }
}

#[test]
fn unacknowledged_outputs_hold_the_lane_at_its_credit() {
    let mut simulation = Simulation::new(SETTINGS, log([0; 50]));
    for _ in 0..200 {
        simulation.poll();
        simulation.step();
    }
    assert_eq!(
        (simulation.calls.len(), simulation.lane.committable()),
        (10, Some(0))
    );
}

#[test]
fn a_refusal_rewinds_to_its_message_and_no_further() {
    let mut simulation = warmed(SETTINGS);
    (0..6).for_each(|_| simulation.step());
    simulation.report(1, Delivery::Refused);
    simulation.run_to_end();
    assert_eq!(simulation.calls, [0, 1, 2, 3, 2, 3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn after_an_outage_one_message_tries_the_way_and_the_rest_go_in_batches() {
    for (delivery, alone) in [
        (Delivery::Undelivered, &[1][..]),
        (Delivery::Refused, &[1, 2, 3]),
    ] {
        let mut simulation = warmed(SETTINGS);
        (0..6).for_each(|_| simulation.step());
        (0..3).for_each(|_| simulation.report(0, delivery));
        simulation.run_to_end();
        assert_eq!(simulation.careful, alone);
    }
}

#[test]
fn a_lane_that_is_behind_sends_in_bulk_and_changes_pace_only_with_no_output_under_way() {
    let roomy = Credit {
        output: 1 << 20,
        ..CREDIT
    };
    let (sync, fixed) = (
        Settings {
            sync_marking: true,
            ..SETTINGS
        },
        Settings {
            fixed_pace: true,
            ..SETTINGS
        },
    );
    for (settings, credit, behind) in [
        (SETTINGS, roomy, Pace::Bulk),
        (SETTINGS, CREDIT, Pace::Prompt),
        (sync, roomy, Pace::Prompt),
        (fixed, roomy, Pace::Prompt),
    ] {
        let (mut lane, now) = (Lane::new(settings, credit, Some(0)), Instant::now());
        let mut records = log(repeat_n(0, 10_002));
        let last = records.split_off(10_000);
        lane.push(records, now);
        let Next::Run(first, _) = lane.next(now) else {
            panic!("nothing started")
        };
        assert_eq!(lane.pace(), behind);
        if behind == Pace::Bulk {
            lane.sending(first.offset, 1, 1);
            lane.finish(first, now);
            lane.push(last, now);
            lane.reach_end();
            assert!(matches!(lane.next(now), Next::Wait) && lane.pace() == Pace::Bulk);
            lane.report(first.offset, 1, Delivery::Acknowledged);
            assert!(
                matches!(lane.next(now), Next::Run(_, start) if !start.careful)
                    && lane.pace() == Pace::Prompt
            );
        }
    }
}

#[test]
fn a_lane_that_starts_far_from_the_end_sends_in_bulk_from_its_first_message() {
    for (end, pace) in [
        (10_001, Pace::Bulk),
        (10_000, Pace::Prompt),
        (0, Pace::Prompt),
    ] {
        let (mut lane, now) = (
            Lane::new(
                SETTINGS,
                Credit {
                    output: 1 << 20,
                    ..CREDIT
                },
                None,
            ),
            Instant::now(),
        );
        let first = log([0]);
        let end = end + first[0].offset;
        lane.push(first, now);
        lane.see_end(end);
        assert!(matches!(lane.next(now), Next::Run(..)));
        assert_eq!(lane.pace(), pace, "with the end at {end}");
    }
}
