//! The history of versions, and the judging of canaries.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmill_core::PartitionId;
use wasmill_core::cluster::versions::MarkKind::{self, *};
use wasmill_core::cluster::versions::{History, Mark};
use wasmill_core::policy::canary::{Comparison, Rollout, Share, Traffic, Verdict};

fn add(history: &mut History<()>, id: &str, kinds: &[MarkKind]) {
    for &kind in kinds {
        let mark = Mark {
            at: history.next_time(0),
            ..Mark::default()
        };
        history.set(id, &(), kind, mark);
    }
}

fn history(versions: &[(&str, &[MarkKind])]) -> History<()> {
    let mut history = History::default();
    for (id, kinds) in versions {
        add(&mut history, id, kinds);
    }
    history
}

const GOOD: &[MarkKind] = &[Proposed, Worked, Good];

#[test]
fn after_an_automatic_rollback_a_commanded_one_goes_further_back() {
    let mut history = history(&[("v1", GOOD), ("v2", GOOD), ("v3", &[Proposed, Refused])]);
    assert_eq!(
        (history.wanted(), history.previous()),
        (Some("v2"), Some("v1"))
    );
    add(&mut history, "v1", &[Restored]);
    add(&mut history, "v2", &[RolledBack]);
    assert_eq!((history.wanted(), history.previous()), (Some("v1"), None));
    add(&mut history, "v2", &[Restored]);
    assert_eq!(history.wanted(), Some("v2"));
    assert!(history.get("v2").unwrap().is_good());
}

#[test]
fn a_refusal_outlasts_a_later_proposal_and_a_later_pass() {
    let history = history(&[("v1", GOOD), ("v2", &[Proposed, Refused, Proposed, Good])]);
    assert_eq!(history.wanted(), Some("v1"));
    assert!(!history.get("v2").unwrap().is_good());
}

#[test]
fn a_refused_version_that_is_forced_back_goes_on_probation() {
    let history = history(&[("v1", GOOD), ("v2", &[Proposed, Good, Refused, Restored])]);
    let choice = history.choose(Some("v1"), |_| true).unwrap();
    assert_eq!(
        (&*choice.version, choice.backup.as_deref()),
        ("v2", Some("v1"))
    );
    assert!(!history.get("v2").unwrap().is_good());
}

#[test]
fn fallbacks_are_the_good_then_those_that_worked_then_the_rest_and_never_a_canary() {
    let history = history(&[
        ("good", GOOD),
        ("worked", &[Proposed, Worked]),
        ("untried", &[Proposed]),
        ("canary", &[Canary, Proposed, Worked]),
        ("junk", &[Failed]),
    ]);
    assert_eq!(
        Vec::from_iter(history.fallbacks()),
        ["good", "worked", "untried"]
    );
    assert_eq!(
        (history.wanted(), history.previous()),
        (Some("canary"), Some("good"))
    );
}

#[test]
fn a_node_runs_its_own_version_or_else_the_best_that_it_has() {
    let history = history(&[("v1", GOOD), ("v2", GOOD), ("v3", &[Proposed])]);
    let choose = |own, at_hand: &[&str]| {
        let choice = history.choose(own, |id| at_hand.contains(&id))?;
        Some(format!("{} {:?}", choice.version, choice.backup))
    };
    let all = ["v1", "v2", "v3"];
    assert_eq!(choose(Some("v1"), &all).unwrap(), r#"v1 Some("v2")"#);
    assert_eq!(choose(None, &all).unwrap(), r#"v3 Some("v2")"#);
    assert_eq!(choose(None, &["v1"]).unwrap(), "v1 None");
    assert_eq!(choose(None, &[]), None);
    assert_eq!(
        choose(Some("v4"), &["v3", "v4"]).unwrap(),
        "v4 None",
        "v3 is unproven"
    );
}

#[test]
fn a_nodes_own_good_version_backs_its_next_however_many_others_have_come_since() {
    let mut history = history(&[("own", GOOD)]);
    (0..10).for_each(|number| add(&mut history, &format!("elsewhere{number}"), GOOD));
    let choice = history.choose(Some("next"), |id| !id.starts_with("elsewhere"));
    assert_eq!(choice.unwrap().backup.as_deref(), Some("own"));
}

#[test]
fn the_last_good_version_outlasts_any_number_of_refused_ones() {
    let mut long = history(&[("good", GOOD)]);
    (0..100).for_each(|number| add(&mut long, &format!("bad{number}"), &[Proposed, Refused]));
    let mut merged = History::default();
    merged.merge(&long);
    assert_eq!(
        (merged.wanted(), merged.newest_first().len()),
        (Some("good"), 33)
    );
}

fn histories() -> impl Strategy<Value = History<()>> {
    let kinds = vec![
        Canary, Restored, Proposed, Failed, Worked, Good, Refused, RolledBack,
    ];
    let mark = (0..4, prop::sample::select(kinds), 0..10_i64, "[ab]");
    prop::collection::vec(mark, 0..12).prop_map(|marks| {
        let mut history = History::default();
        for (id, kind, at, who) in marks {
            history.set(
                &format!("v{id}"),
                &(),
                kind,
                Mark {
                    at,
                    who,
                    ..Mark::default()
                },
            );
        }
        history
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nodes_agree_whoever_hears_first(a in histories(), b in histories()) {
        let (mut first, mut second) = (a.clone(), b.clone());
        first.merge(&b);
        second.merge(&a);
        prop_assert_eq!(&first, &second);
        prop_assert!(a.news_for(&first).is_empty() && b.news_for(&first).is_empty());
    }

    #[test]
    fn a_refused_version_is_never_chosen(history in histories()) {
        if let Some(choice) = history.choose(None, |_| true) {
            for id in choice.backup.iter().chain([&choice.version]) {
                prop_assert!(history.get(id).unwrap().refusal().is_none());
            }
        }
    }

    #[test]
    fn a_canary_takes_its_share_rounded_up(percent in 1..100_u32, count in 1..200_u32) {
        let share = Share::new(f64::from(percent) / 100.0);
        let taken = (0..count).filter(|&index| share.takes(PartitionId(index as i32))).count();
        prop_assert_eq!(taken as u32, (percent * count).div_ceil(100));
    }
}

fn calls(calls: u64) -> Traffic {
    Traffic {
        calls,
        fuel: calls * 1000,
        bytes: calls * 100,
        ..Traffic::default()
    }
}

fn judge(new: Traffic, old: Traffic, old_before: Traffic, seconds: u64) -> Verdict {
    let rollout = Rollout {
        share: Share::new(0.1),
        duration: Duration::from_secs(60),
        min_calls: 100,
        max_extra_faults: 0.01,
        max_extra_rejects: 0.01,
        max_extra_retries: 0.05,
        max_fuel_ratio: 1.5,
    };
    rollout.judge(
        &Comparison {
            new,
            old,
            old_before,
        },
        Duration::from_secs(seconds),
    )
}

#[test]
fn a_canary_is_promoted_only_after_its_time_and_with_enough_traffic() {
    assert!(matches!(
        judge(calls(100), calls(900), calls(0), 59),
        Verdict::Wait(_)
    ));
    assert!(matches!(
        judge(calls(100), calls(900), calls(0), 61),
        Verdict::Promote(_)
    ));
    let all_rejected = Traffic {
        rejects: 99,
        ..calls(99)
    };
    for (new, old) in [(all_rejected, calls(900)), (calls(900), calls(99))] {
        let verdict = judge(new, old, calls(0), 9999);
        assert!(matches!(verdict, Verdict::Wait(why) if why.contains("too little traffic")));
    }
    assert!(matches!(
        judge(calls(100), calls(0), calls(100), 61),
        Verdict::Promote(_)
    ));
}

#[test]
fn a_canary_that_is_clearly_worse_is_rolled_back_at_once_with_the_reason() {
    for (new, words) in [
        (
            Traffic {
                faults: 10,
                ..calls(100)
            },
            "10.0% of the canary's calls are faults",
        ),
        (
            Traffic {
                rejects: 10,
                ..calls(100)
            },
            "are rejects",
        ),
        (
            Traffic {
                retries: 10,
                ..calls(100)
            },
            "are retries",
        ),
        (
            Traffic {
                fuel: 200_000,
                ..calls(100)
            },
            "2.00 times",
        ),
    ] {
        let verdict = judge(new, calls(900), calls(0), 1);
        assert!(
            matches!(&verdict, Verdict::RollBack(why) if why.contains(words)),
            "{verdict:?}"
        );
    }
}

#[test]
fn neither_chance_nor_an_outage_that_hits_both_condemns_a_canary() {
    let (new, old) = (
        Traffic {
            rejects: 8,
            ..calls(100)
        },
        Traffic {
            rejects: 45,
            ..calls(900)
        },
    );
    assert!(matches!(judge(new, old, calls(0), 61), Verdict::Wait(why) if why.contains("chance")));
    let few = Traffic {
        rejects: 2,
        ..calls(100)
    };
    assert!(matches!(
        judge(few, calls(900), calls(0), 61),
        Verdict::Wait(_)
    ));
    let down = Traffic {
        retries: 400,
        ..calls(500)
    };
    assert!(matches!(
        judge(down, down, calls(1_000_000), 61),
        Verdict::Promote(_)
    ));
}

#[test]
fn one_message_that_is_retried_for_long_condemns_only_a_canary_that_has_handled_none() {
    let retried = |first_tries| Traffic {
        retries: 1,
        repeats: 500,
        ..calls(first_tries)
    };
    assert!(matches!(
        judge(retried(150), calls(150), calls(0), 61),
        Verdict::Promote(_)
    ));
    assert!(matches!(
        judge(retried(1), calls(150), calls(0), 1),
        Verdict::RollBack(_)
    ));
}
