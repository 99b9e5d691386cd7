//! Which of its subscriptions a node runs, given the plan. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::cluster::view::View;
use crate::cluster::wire::NodeState;

pub struct Follower {
    node: String,
    /// How long a subscription waits for a plan that covers it, before it runs without one.
    pub patience: Duration,
    running: BTreeSet<Arc<str>>,
    uncovered_since: BTreeMap<Arc<str>, Instant>,
}

impl Follower {
    pub fn new(node: String, patience: Duration) -> Self {
        Self {
            node,
            patience,
            running: BTreeSet::new(),
            uncovered_since: BTreeMap::new(),
        }
    }

    /// What to run of `own`. `None` while the node has yet to learn anything about what it should run.
    pub fn step(
        &mut self,
        view: &View,
        own: &[Arc<str>],
        now: Instant,
        clock: i64,
    ) -> Option<BTreeSet<Arc<str>>> {
        let plan = view
            .plan
            .as_ref()
            .filter(|plan| plan.nodes.contains(&self.node));
        let before = std::mem::take(&mut self.running);
        let waiting = std::mem::take(&mut self.uncovered_since);
        for name in own {
            let has_taken_over = |node: &str| {
                view.nodes.get(node).is_some_and(|last_report| {
                    let work = last_report
                        .report
                        .subscriptions
                        .get(&**name)
                        .and_then(|each| each.work.as_ref());
                    matches!(
                        last_report.state(clock),
                        NodeState::Running | NodeState::Quiet
                    ) && work.is_some_and(|work| work.ready)
                })
            };
            let runs = match plan
                .and_then(|plan| plan.nodes_of(name))
                .map(Vec::from_iter)
            {
                Some(nodes) => {
                    nodes.contains(&&*self.node)
                        || (before.contains(name) && !nodes.into_iter().all(has_taken_over))
                }
                None => {
                    let since = waiting.get(name).map_or(now, |&since| since);
                    self.uncovered_since.insert(name.clone(), since);
                    before.contains(name) || now - since >= self.patience
                }
            };
            self.running.extend(runs.then(|| name.clone()));
        }
        (plan.is_some() || !self.running.is_empty()).then(|| self.running.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::wire::Plan;

    #[test]
    fn a_node_waits_for_a_plan_then_runs_without_one_and_lets_go_only_when_replaced() {
        let start = Instant::now();
        let own = ["x".into(), "y".into()];
        let mut follower = Follower::new("a".into(), Duration::from_secs(15));
        let mut step = |view: &View, seconds| {
            follower
                .step(view, &own, start + Duration::from_secs(seconds), 0)
                .map(|names| Vec::from_iter(names).join(" "))
        };
        let mut view = View::default();
        assert_eq!(
            [step(&view, 0), step(&view, 14), step(&view, 15)],
            [None, None, Some("x y".into())]
        );
        let subscriptions = [("x".into(), vec![1]), ("y".into(), vec![])].into();
        view.plan = Some(
            Plan {
                nodes: vec!["a".into(), "b".into()],
                subscriptions,
                ..Plan::default()
            }
            .into(),
        );
        assert_eq!(
            step(&view, 99).unwrap(),
            "x",
            "b has not reported that it runs x"
        );
    }
}
