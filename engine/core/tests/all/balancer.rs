use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmill_core::cluster::balancer::{Node, Rules, Subscription, balance};

const NODE: Node = Node {
    workers: 1,
    quiet: false,
};

fn wanting(wanted: usize) -> Subscription {
    Subscription {
        wanted,
        ..Subscription::default()
    }
}

/// Balances by count on these live nodes, each of which can run everything.
fn on(live: &[usize], max_per_node: usize, mut plan: Vec<Subscription>) -> Vec<Subscription> {
    plan.iter_mut()
        .for_each(|subscription| subscription.able = live.into());
    balance(
        &[NODE; 4],
        &mut plan,
        Rules {
            max_per_node,
            by_cost: false,
        },
    );
    plan
}

fn nodes(plan: &[Subscription]) -> Vec<Vec<usize>> {
    plan.iter()
        .map(|subscription| subscription.nodes.clone())
        .collect()
}

fn missing(plan: &[Subscription]) -> usize {
    plan.iter().map(Subscription::missing).sum()
}

fn held(plan: &[Subscription], node: usize) -> impl Iterator<Item = &Subscription> {
    plan.iter()
        .filter(move |subscription| subscription.nodes.contains(&node))
}

#[test]
fn a_lone_node_takes_what_it_has_room_for() {
    let one = on(&[0], 2, vec![wanting(2)]);
    assert_eq!((nodes(&one), missing(&one)), (vec![vec![0]], 0));
    let three = on(&[0], 2, vec![wanting(2); 3]);
    assert_eq!(
        (nodes(&three), missing(&three)),
        (vec![vec![0], vec![0], vec![]], 1)
    );
}

#[test]
fn full_nodes_evict_nothing_and_a_replacement_takes_over() {
    let plan = on(&[0, 1], 2, vec![wanting(2); 2]);
    assert_eq!(nodes(&plan), [[0, 1], [0, 1]]);
    let crowded = on(&[0, 1], 2, [vec![wanting(2)], plan.clone()].concat());
    assert_eq!(
        (nodes(&crowded), missing(&crowded)),
        (vec![vec![], vec![0, 1], vec![0, 1]], 2)
    );
    assert_eq!(nodes(&on(&[0, 2], 2, plan)), [[0, 2], [0, 2]]);
}

#[test]
fn a_third_node_gets_its_third_and_nothing_else_moves() {
    let plan = on(&[0, 1, 2], 200, on(&[0, 1], 200, vec![wanting(2); 50]));
    let mut counts = [0, 1, 2].map(|node| held(&plan, node).count());
    counts[..2].sort_unstable();
    assert_eq!(counts, [33, 34, 33]);
}

#[test]
fn a_subscription_gets_the_nodes_that_it_wants_as_far_as_there_are_any() {
    let counts = |plan: Vec<Subscription>| {
        Vec::from_iter(plan.iter().map(|subscription| subscription.nodes.len()))
    };
    let mut plan = on(&[0, 1, 2], 100, vec![wanting(3); 10]);
    plan[4].wanted = 1;
    assert_eq!(
        counts(on(&[0, 1, 2], 100, plan)),
        [3, 3, 3, 3, 1, 3, 3, 3, 3, 3]
    );
    assert_eq!(
        counts(on(&[0, 1, 2, 3], 200, vec![wanting(3), wanting(2)])),
        [3, 2]
    );
    assert_eq!(counts(on(&[0, 1, 2, 3], 200, vec![wanting(5)])), [4]);
}

/// The cost on each of four nodes, once subscriptions that start as given are balanced.
fn costs(start: &[(f64, &[usize])], resting: bool) -> [f64; 4] {
    let subscription = |&(cost, nodes): &(f64, &[usize])| Subscription {
        wanted: 2,
        able: vec![0, 1, 2, 3],
        nodes: nodes.into(),
        cost,
        resting,
    };
    let mut plan = Vec::from_iter(start.iter().map(subscription));
    balance(
        &[NODE; 4],
        &mut plan,
        Rules {
            max_per_node: 200,
            by_cost: true,
        },
    );
    [0, 1, 2, 3].map(|node| {
        held(&plan, node)
            .map(|subscription| subscription.cost)
            .sum()
    })
}

#[test]
fn costs_are_levelled_unless_the_gain_is_small_or_the_last_move_recent() {
    let lopsided: [(f64, &[usize]); 4] = [
        (500.0, &[0, 1]),
        (500.0, &[0, 1]),
        (10.0, &[2, 3]),
        (10.0, &[2, 3]),
    ];
    assert_eq!(costs(&lopsided, false), [510.0; 4]);
    assert_eq!(
        costs(&lopsided.map(|(cost, _)| (cost, &[][..])), false),
        [510.0; 4]
    );
    assert_eq!(costs(&lopsided, true), [1000.0, 1000.0, 20.0, 20.0]);
    let near: [(f64, &[usize]); 4] = [
        (500.0, &[0, 1]),
        (500.0, &[2, 3]),
        (10.0, &[2, 3]),
        (10.0, &[2, 3]),
    ];
    assert_eq!(costs(&near, false), [500.0, 500.0, 520.0, 520.0]);
}

#[test]
fn a_node_with_more_workers_carries_more() {
    let mut plan = vec![
        Subscription {
            wanted: 1,
            able: vec![0, 1],
            nodes: vec![0],
            cost: 1.0,
            resting: false
        };
        8
    ];
    balance(
        &[NODE, Node { workers: 3, ..NODE }],
        &mut plan,
        Rules {
            max_per_node: 200,
            by_cost: true,
        },
    );
    assert_eq!(held(&plan, 1).count(), 6);
}

fn subscriptions() -> impl Strategy<Value = Vec<Subscription>> {
    let some = |most| prop::sample::subsequence(Vec::from_iter(0..6), 0..=most);
    let subscription =
        (1..5usize, some(6), some(3), 0.0..2.0f64).prop_map(|(wanted, able, nodes, cost)| {
            Subscription {
                wanted,
                able,
                nodes,
                cost,
                resting: false,
            }
        });
    prop::collection::vec(subscription, 0..25)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn limits_hold_and_wishes_are_met_where_they_can_be_and_a_second_run_changes_nothing(
        cluster in prop::collection::vec((1..4u32, prop::bool::weighted(0.15)).prop_map(|(workers, quiet)| Node { workers, quiet }), 6),
        before in subscriptions(),
        max_per_node in 1..12usize,
        by_cost: bool,
    ) {
        let (rules, mut plan) = (Rules { max_per_node, by_cost }, before.clone());
        balance(&cluster, &mut plan, rules);
        for (node, Node { quiet, .. }) in cluster.iter().enumerate() {
            let count = held(&plan, node).count();
            prop_assert!(count <= max_per_node.max(held(&before, node).count()));
            for (new, old) in plan.iter().zip(&before) {
                let (has, is_able) = (new.nodes.contains(&node), new.able.contains(&node));
                prop_assert!(!has || (is_able && new.nodes.len() <= new.wanted && (!quiet || old.nodes.contains(&node))));
                prop_assert!(has || !is_able || *quiet || count >= max_per_node || new.missing() == 0, "a place was left empty");
            }
        }
        let mut again = plan.clone();
        balance(&cluster, &mut again, rules);
        prop_assert_eq!(again, plan);
    }
}
