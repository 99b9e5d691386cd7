//! What state a command is in, given the records of the log.

use wasmill_core::TopicPartition;
use wasmill_core::cluster::command::{Effect, GRACE_MS, Life, Obeyed, State};

const EXPIRY: i64 = 100;
const LATE: i64 = EXPIRY + GRACE_MS + 1;

/// Sent to the runs `a` and `b`.
fn life(partitions: i32, is_stored: bool) -> Life {
    let runs = ["a", "b"].map(String::from).into_iter();
    Life::new(
        EXPIRY,
        is_stored,
        runs,
        (0..partitions).map(|index| TopicPartition::new("t", index)),
    )
}

fn answer(life: &mut Life, run: &str, owned: &[i32]) {
    life.accepted(run, 1);
    life.answered(
        run,
        false,
        owned
            .iter()
            .map(|&index| (TopicPartition::new("t", index), false)),
    );
}

fn judge(life: &Life, now: i64, is_gone: bool) -> (State, Vec<Effect>) {
    let verdict = life.judge(now, |_| is_gone);
    (verdict.state, verdict.partitions.into_values().collect())
}

#[test]
fn only_a_command_that_has_changed_nothing_expires() {
    let mut life = life(1, false);
    assert_eq!(
        judge(&life, EXPIRY, false),
        (State::Requested, vec![Effect::Pending])
    );
    answer(&mut life, "b", &[]);
    assert_eq!(
        judge(&life, LATE, false),
        (State::Expired, vec![Effect::Unowned])
    );
    life.accepted("a", 2);
    assert_eq!(
        judge(&life, LATE, false),
        (State::Accepted, vec![Effect::Pending])
    );
    assert_eq!(
        judge(&life, LATE, true),
        (State::Failed, vec![Effect::Unknown])
    );
}

#[test]
fn a_command_that_reached_only_some_partitions_says_which() {
    let mut life = life(2, false);
    answer(&mut life, "a", &[0]);
    let expected = (State::Failed, vec![Effect::Done, Effect::Unowned]);
    assert_eq!(judge(&life, LATE, true), expected);
    answer(&mut life, "b", &[]);
    assert_eq!(judge(&life, 0, false), expected);
}

#[test]
fn the_owners_answers_end_a_command_without_the_others() {
    let mut life = life(2, false);
    answer(&mut life, "a", &[0, 1]);
    assert_eq!(judge(&life, 0, false), (State::Done, vec![Effect::Done; 2]));
}

#[test]
fn a_command_that_holds_or_has_acted_somewhere_does_not_count_as_expired() {
    assert_eq!(judge(&life(1, true), LATE, true).0, State::Failed);
    let mut for_nodes = life(0, false);
    assert_eq!(judge(&for_nodes, LATE, true).0, State::Expired);
    answer(&mut for_nodes, "a", &[]);
    assert_eq!(judge(&for_nodes, LATE, true).0, State::Failed);
}

#[test]
fn a_command_is_under_way_from_its_first_acceptance_until_its_result_or_its_nodes_end() {
    let mut life = life(0, false);
    assert_eq!(life.under_way_since(|_| false), None);
    life.accepted("a", 7);
    life.accepted("a", 9);
    assert_eq!(
        [false, true].map(|is_gone| life.under_way_since(|_| is_gone)),
        [Some(7), None]
    );
    answer(&mut life, "a", &[]);
    assert_eq!(life.under_way_since(|_| false), None);
}

#[test]
fn a_node_obeys_once_and_never_late() {
    let mut obeyed = Obeyed::default();
    let tries = [
        ("x", 0),
        ("x", EXPIRY),
        ("x", EXPIRY + 1),
        ("y", EXPIRY + 1),
    ];
    assert_eq!(
        tries.map(|(id, now)| obeyed.admit(id, EXPIRY, now)),
        [true, false, false, false]
    );
}
