//! Decides which nodes run which subscription, with as few moves as it can.

mod by_cost;

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub workers: u32,
    /// It keeps what it has, and is given nothing new.
    pub quiet: bool,
}

/// Nodes are named by their index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subscription {
    pub wanted: usize,
    /// The nodes that can run it, in rising order.
    pub able: Vec<usize>,
    /// The nodes that run it.
    pub nodes: Vec<usize>,
    /// The cores that it takes on one node.
    pub cost: f64,
    /// It has moved lately, so the cost balancer leaves it alone.
    pub resting: bool,
}

impl Subscription {
    /// The places that it should have and has not.
    pub fn missing(&self) -> usize {
        self.wanted
            .min(self.able.len())
            .saturating_sub(self.nodes.len())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub max_per_node: usize,
    pub by_cost: bool,
}

/// Changes the `nodes` of the subscriptions. A plan that is level and satisfied stays as it is.
pub fn balance(nodes: &[Node], subscriptions: &mut [Subscription], rules: Rules) {
    let mut plan = Plan {
        nodes,
        rules,
        held: vec![Vec::new(); nodes.len()],
        cost: vec![0.0; nodes.len()],
        subscriptions,
    };
    for index in 0..plan.subscriptions.len() {
        for node in std::mem::take(&mut plan.subscriptions[index].nodes) {
            if plan.could_run(index, node) {
                plan.add(index, node);
            }
        }
    }
    plan.trim();
    plan.fill();
    // A move can make room where a missing place needs it.
    while if rules.by_cost {
        plan.level_costs()
    } else {
        plan.level_counts()
    } {
        plan.fill();
    }
    plan.subscriptions
        .iter_mut()
        .for_each(|subscription| subscription.nodes.sort_unstable());
}

struct Plan<'a> {
    nodes: &'a [Node],
    rules: Rules,
    subscriptions: &'a mut [Subscription],
    /// For each node, its subscriptions and the sum of their weights.
    held: Vec<Vec<usize>>,
    cost: Vec<f64>,
}

impl Plan<'_> {
    /// Idle subscriptions weigh a little, so that they are spread too.
    fn weight(&self, subscription: usize) -> f64 {
        self.subscriptions[subscription].cost + 0.001
    }

    fn load(&self, node: usize) -> f64 {
        if self.rules.by_cost {
            self.cost[node] / self.workers(node)
        } else {
            self.held[node].len() as f64
        }
    }

    fn workers(&self, node: usize) -> f64 {
        self.nodes[node].workers.max(1).into()
    }

    fn could_run(&self, subscription: usize, node: usize) -> bool {
        let Subscription { able, nodes, .. } = &self.subscriptions[subscription];
        !nodes.contains(&node) && able.binary_search(&node).is_ok()
    }

    fn has_room(&self, node: usize) -> bool {
        !self.nodes[node].quiet && self.held[node].len() < self.rules.max_per_node
    }

    fn add(&mut self, subscription: usize, node: usize) {
        self.subscriptions[subscription].nodes.push(node);
        self.held[node].push(subscription);
        self.cost[node] += self.weight(subscription);
    }

    fn remove(&mut self, subscription: usize, node: usize) {
        self.subscriptions[subscription]
            .nodes
            .retain(|&other| other != node);
        self.held[node].retain(|&other| other != subscription);
        self.cost[node] -= self.weight(subscription);
    }

    fn shift(&mut self, subscription: usize, from: usize, to: usize) {
        self.remove(subscription, from);
        self.add(subscription, to);
    }

    /// The nodes that take part in moves, the lightest first.
    fn by_load(&self) -> Vec<usize> {
        let mut nodes =
            Vec::from_iter((0..self.nodes.len()).filter(|&node| !self.nodes[node].quiet));
        nodes.sort_by(|&a, &b| self.load(a).total_cmp(&self.load(b)));
        nodes
    }

    fn trim(&mut self) {
        for index in 0..self.subscriptions.len() {
            while self.subscriptions[index].nodes.len() > self.subscriptions[index].wanted {
                // Left with a quiet node alone, the subscription would stand still.
                let order = |a: &usize, b: &usize| {
                    self.nodes[*a]
                        .quiet
                        .cmp(&self.nodes[*b].quiet)
                        .then(self.load(*a).total_cmp(&self.load(*b)))
                };
                let Some(node) = self.subscriptions[index]
                    .nodes
                    .iter()
                    .copied()
                    .max_by(order)
                else {
                    break;
                };
                self.remove(index, node);
            }
        }
    }

    /// In rounds, so that each subscription has one node before any gets a second.
    fn fill(&mut self) {
        let mut short = Vec::from_iter(0..self.subscriptions.len());
        if self.rules.by_cost {
            short.sort_by(|&a, &b| self.weight(b).total_cmp(&self.weight(a)));
        }
        for round in 0..self.nodes.len() {
            short.retain(|&index| {
                let subscription = &self.subscriptions[index];
                if subscription.missing() == 0 || subscription.nodes.len() > round {
                    return subscription.missing() > 0;
                }
                let free = subscription
                    .able
                    .iter()
                    .filter(|node| self.has_room(**node) && !subscription.nodes.contains(node));
                let lightest = free
                    .copied()
                    .min_by(|&a, &b| self.load(a).total_cmp(&self.load(b)));
                lightest.inspect(|&node| self.add(index, node)).is_some()
            });
        }
    }

    /// Returns whether anything moved.
    fn level_counts(&mut self) -> bool {
        let mut moved = false;
        loop {
            let nodes = self.by_load();
            let next = nodes.iter().rev().find_map(|&from| {
                let lighter = nodes
                    .iter()
                    .take_while(|&&to| self.held[to].len() + 1 < self.held[from].len());
                lighter.filter(|&&to| self.has_room(to)).find_map(|&to| {
                    Some((
                        *self.held[from]
                            .iter()
                            .rfind(|&&index| self.could_run(index, to))?,
                        from,
                        to,
                    ))
                })
            });
            let Some((subscription, from, to)) = next else {
                return moved;
            };
            self.shift(subscription, from, to);
            moved = true;
        }
    }
}
