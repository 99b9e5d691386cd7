//! Being in the group: spare members, patterns, and fences.

use wasmill_core::config::Ordering;
use wasmill_core::group::Phase;

use crate::simulator::{Script, Setup, World, seconds};

fn setup() -> Setup {
    Setup::new(Ordering::Partition)
}

#[test]
fn a_member_that_is_told_of_no_assignment_comes_to_be_ready() {
    let setup = Setup {
        ignores_spares: true,
        ..setup()
    };
    let mut world = World::new(setup, 1);
    for _ in 0..3 {
        world.start_node();
    }
    world.run_for(seconds(5));
    assert_eq!(world.phases(), [Phase::Running; 3]);
    assert_eq!(world.partitions().len(), 1);
}

#[test]
fn a_pattern_without_a_match_is_ready_and_reads_a_topic_that_appears() {
    let mut setup = setup();
    setup.config.topic_discovery = Some(seconds(10));
    let mut world = World::new(setup, 1);
    world.broker.lists_input = false;
    world.append_all([Script::PLAIN; 3]);
    world.start_node();
    world.run_for(seconds(25));
    assert_eq!(world.phases(), [Phase::Running]);
    assert_eq!(world.ledger.unsettled(), 3);
    world.broker.lists_input = true;
    assert!(world.run_to_end() < seconds(10));
}

/// Whether a node that is fenced after `history` joins again.
fn rejoins_after(history: impl FnOnce(&mut World)) -> bool {
    let mut world = World::running(setup(), [Script::PLAIN]);
    world.run_to_end();
    history(&mut world);
    world.fence(world.node_ids()[0]);
    world.run_for(seconds(20));
    world.phases() == [Phase::Running]
}

fn outage(world: &mut World) {
    world.broker.fails_surveys = true;
    world.run_for(seconds(60));
    world.broker.fails_surveys = false;
}

#[test]
fn a_fence_that_follows_an_outage_or_a_lost_session_is_not_taken_for_a_namesake() {
    assert!(rejoins_after(outage));
    assert!(rejoins_after(|world| {
        outage(world);
        world.run_for(seconds(5));
    }));
    assert!(rejoins_after(|world| {
        world.expel(world.node_ids()[0]);
        assert!(world.run_until(seconds(5), |world| world.phases() == [Phase::Joining]));
    }));
}

#[test]
fn any_other_fence_ends_the_subscription() {
    assert!(!rejoins_after(|_| {}));
    assert!(!rejoins_after(|world| {
        outage(world);
        world.run_for(seconds(15));
    }));
}
