//! Levels the nodes by the cores that their subscriptions take for each worker.

use super::Plan;

/// A change must lower the heavier node's load by this part of it...
const MIN_GAIN: f64 = 0.05;
/// ...and by this much of each worker, or noise would keep an idle cluster moving.
const MIN_RELIEF: f64 = 0.02;
/// How many of the lightest nodes are looked at for each heavy one.
const CANDIDATES: usize = 8;

/// The load of the heavier node afterwards, what leaves, where to, and what comes back in exchange.
type Change = (f64, usize, usize, Option<usize>);

impl Plan<'_> {
    /// Returns whether anything moved. What moves is resting from then on.
    pub(super) fn level_costs(&mut self) -> bool {
        let mut moved = false;
        for from in self.by_load().into_iter().rev() {
            if let Some((_, leaving, to, returning)) = self.best_change(from) {
                for (subscription, from, to) in returning
                    .map(|other| (other, to, from))
                    .into_iter()
                    .chain([(leaving, from, to)])
                {
                    self.shift(subscription, from, to);
                    self.subscriptions[subscription].resting = true;
                }
                moved = true;
            }
        }
        moved
    }

    fn best_change(&self, from: usize) -> Option<Change> {
        let goal = self.load(from) - (self.load(from) * MIN_GAIN).max(MIN_RELIEF);
        let movable = |from: usize, to| {
            self.held[from].iter().copied().filter(move |&index| {
                !self.subscriptions[index].resting && self.could_run(index, to)
            })
        };
        let mut best: Option<Change> = None;
        let lighter = self
            .by_load()
            .into_iter()
            .take_while(|&to| self.load(to) < goal);
        for to in lighter
            .filter(|&to| movable(from, to).next().is_some())
            .take(CANDIDATES)
        {
            let returns = Vec::from_iter(
                self.has_room(to)
                    .then_some(None)
                    .into_iter()
                    .chain(movable(to, from).map(Some)),
            );
            for (leaving, &returning) in
                movable(from, to).flat_map(|index| returns.iter().map(move |other| (index, other)))
            {
                let shifted =
                    self.weight(leaving) - returning.map_or(0.0, |other| self.weight(other));
                let heavier = ((self.cost[from] - shifted) / self.workers(from))
                    .max((self.cost[to] + shifted) / self.workers(to));
                if heavier <= goal && best.is_none_or(|best| heavier < best.0) {
                    best = Some((heavier, leaving, to, returning));
                }
            }
        }
        best
    }
}
