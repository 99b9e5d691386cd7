//! Lanes that run several messages at once.

use std::iter::repeat_n;

use wasmill_core::lane::{Credit, Lane, Next, Ordering, Settings, WINDOW};

use crate::simulation::{BUDGET, Record, SETTINGS, Simulation, log};

const BY_KEY: Settings = Settings {
    ordering: Ordering::Key,
    ..SETTINGS
};

fn keyed(log: Vec<Record>, key: impl Fn(u64) -> u64) -> Vec<Record> {
    log.into_iter()
        .map(|record| Record {
            key: Some(key(record.offset as u64)),
            ..record
        })
        .collect()
}

/// Every other message has key 0.
fn hot(offset: u64) -> u64 {
    offset % 2 * offset
}

#[test]
fn steady_work_fills_inflight_and_causes_no_seek() {
    for millis in [1, 200, 1000] {
        let mut simulation =
            Simulation::new(BY_KEY, keyed(log(repeat_n(millis, 400)), |offset| offset));
        simulation.run_to_end();
        assert_eq!(
            (simulation.widest, simulation.stops),
            (8, 0),
            "at {millis} ms"
        );
    }
}

#[test]
fn a_slow_hot_key_causes_no_seek_after_warm_up() {
    for key in [hot, |_| 0] {
        let mut simulation = Simulation::new(BY_KEY, keyed(log(repeat_n(300, 1000)), key));
        simulation.run_until(|simulation| simulation.calls.len() >= 100);
        let while_warming = simulation.stops;
        simulation.run_to_end();
        assert_eq!(simulation.stops, while_warming);
    }
}

#[test]
fn after_a_spike_the_gaps_behind_a_hot_key_fit_the_budget_only_with_the_iterator() {
    for budget in [Some(BUDGET), None] {
        let log = keyed(log(repeat_n(1, 200).chain(repeat_n(500, 1000))), hot);
        let mut simulation = Simulation::new(Settings { budget, ..BY_KEY }, log);
        simulation.run_until(|simulation| simulation.lane.committed() > Some(300));
        let revoked = simulation.now;
        simulation.lane.close();
        simulation.run_to_end();
        assert_eq!(
            (simulation.now - revoked < BUDGET, simulation.repeats()),
            (budget.is_some(), 0)
        );
    }
}

#[test]
fn a_failing_key_holds_only_itself_and_the_commit() {
    let mut log = keyed(log(repeat_n(10, 1000)), |offset| offset % 5);
    log[2].failures = u32::MAX;
    let mut simulation = Simulation::new(
        Settings {
            inflight: 1,
            ..BY_KEY
        },
        log,
    );
    assert!(simulation.run_until(|simulation| simulation.calls.len() == 800));
    assert_eq!(simulation.lane.committed(), Some(2));
}

#[test]
fn nothing_starts_more_than_a_window_past_an_unfinished_message() {
    let (now, credit) = (
        std::time::Instant::now(),
        Credit {
            input: usize::MAX,
            output: 0,
        },
    );
    let mut lane = Lane::new(
        Settings {
            ordering: Ordering::None,
            budget: None,
            ..SETTINGS
        },
        credit,
        Some(0),
    );
    lane.push(log(repeat_n(0, WINDOW as usize + 5)), now);
    let Next::Run(first, _) = lane.next(now) else {
        panic!("nothing ran")
    };
    let mut started = 1;
    while let Next::Run(record, _) = lane.next(now) {
        lane.finish(record, now);
        started += 1;
    }
    assert_eq!((started, lane.committable()), (WINDOW, Some(0)));
    lane.finish(first, now);
    assert!(matches!(lane.next(now), Next::Run(..)));
}

#[test]
fn a_lane_that_was_full_of_failing_messages_refills_as_soon_as_one_ends() {
    let (now, credit) = (
        std::time::Instant::now(),
        Credit {
            input: 0,
            output: 0,
        },
    );
    let mut lane = Lane::new(
        Settings {
            ordering: Ordering::None,
            budget: None,
            ..SETTINGS
        },
        credit,
        Some(0),
    );
    lane.push(log([0, 0]), now);
    let [Next::Run(first, _), Next::Run(second, _)] = [lane.next(now), lane.next(now)] else {
        panic!("nothing ran")
    };
    [first, second]
        .iter()
        .for_each(|record| lane.failed(record.offset, true));
    lane.want_refill();
    assert!(!lane.take_refill());
    lane.finish(second, now);
    assert!(lane.take_refill());
}
