//! The group's coordinator. A partition is given to a member only once its last owner has let go.

use std::collections::BTreeMap;
use std::time::Instant;

use wasmill_core::TopicPartition;
use wasmill_core::pipeline::Event;

use super::{Leniency, NodeId, Timer, World, input};

#[derive(Default)]
struct Member {
    has_joined: bool,
    generation: u64,
    /// Since when an assignment or a revocation has awaited its answer.
    asked_at: Option<Instant>,
}

pub struct Coordinator {
    members: BTreeMap<NodeId, Member>,
    owners: Vec<Option<NodeId>>,
    /// Who is to own each partition.
    plan: Vec<Option<NodeId>>,
    /// The partitions that must be let go first, even if they then come back.
    to_revoke: Vec<bool>,
    generations: u64,
}

impl Coordinator {
    pub fn new(partitions: usize) -> Self {
        Self {
            members: BTreeMap::new(),
            owners: vec![None; partitions],
            plan: vec![None; partitions],
            to_revoke: vec![false; partitions],
            generations: 0,
        }
    }

    pub fn is_member(&self, id: NodeId) -> bool {
        self.members.contains_key(&id)
    }

    /// It changes whenever the member joins, or answers a rebalance.
    pub fn generation(&self, id: NodeId) -> Option<u64> {
        Some(self.members.get(&id)?.generation)
    }

    pub fn is_spare(&self, id: NodeId) -> bool {
        self.is_member(id) && !self.plan.contains(&Some(id))
    }

    fn partitions(&self, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.owners.len())
            .filter(|&partition| wanted(partition))
            .collect()
    }
}

impl World {
    pub(super) fn join(&mut self, id: NodeId) {
        self.coordinator.generations += 1;
        let member = Member {
            generation: self.coordinator.generations,
            ..Member::default()
        };
        self.coordinator.members.insert(id, member);
        self.rebalance();
    }

    pub(super) fn leave(&mut self, id: NodeId) {
        self.coordinator.members.remove(&id);
        self.coordinator
            .owners
            .iter_mut()
            .for_each(|owner| _ = owner.take_if(|owner| *owner == id));
        self.rebalance();
    }

    /// The group moves on without a member, which hears of that later.
    pub fn expel(&mut self, id: NodeId) {
        let is_idle = self
            .coordinator
            .members
            .get(&id)
            .is_some_and(|member| member.asked_at.is_none());
        if self.nodes.contains_key(&id) && !is_idle {
            return;
        }
        self.ledger.excuse(Leniency::TwoOwners);
        let owned = self
            .coordinator
            .partitions(|partition| self.coordinator.owners[partition] == Some(id));
        self.leave(id);
        let delay = super::millis(self.random.u64(..500));
        self.after(delay, Timer::Deliver(id, Event::MembershipLost(true)));
        self.after(
            delay,
            Timer::Deliver(id, Event::Revoked(owned.into_iter().map(input).collect())),
        );
    }

    /// Deals the partitions out anew.
    pub fn rebalance(&mut self) {
        let members = Vec::from_iter(self.coordinator.members.keys().copied());
        let first = self.random.usize(..members.len().max(1));
        let mut turns = members.iter().copied().cycle().skip(first);
        self.reassign(Vec::from_iter(
            (0..self.setup.partitions).map(|_| turns.next()),
        ));
    }

    /// `plan` has the member for each partition.
    pub fn reassign(&mut self, plan: Vec<Option<NodeId>>) {
        let group = &mut self.coordinator;
        let must_move = |(owner, next): (&Option<NodeId>, &Option<NodeId>)| {
            self.setup.is_eager || owner != next
        };
        group.to_revoke = group.owners.iter().zip(&plan).map(must_move).collect();
        group.plan = plan;
        self.coordinate();
    }

    /// A member has answered. If it has let partitions go, these are they.
    pub(super) fn acknowledge(&mut self, id: NodeId, released: &[TopicPartition]) {
        let Some(member) = self.coordinator.members.get_mut(&id) else {
            return;
        };
        self.coordinator.generations += 1;
        member.generation = self.coordinator.generations;
        if let Some(asked_at) = member.asked_at.take() {
            self.ledger.answered_rebalance(self.now - asked_at);
        }
        for partition in released {
            self.coordinator.owners[partition.partition.0 as usize].take_if(|owner| *owner == id);
        }
        self.coordinate();
    }

    fn coordinate(&mut self) {
        let is_idle = |(&id, member): (&NodeId, &Member)| member.asked_at.is_none().then_some(id);
        for id in Vec::from_iter(self.coordinator.members.iter().filter_map(is_idle)) {
            let group = &mut self.coordinator;
            let revoked = group.partitions(|partition| {
                group.owners[partition] == Some(id) && group.to_revoke[partition]
            });
            let assigned = group.partitions(|partition| {
                group.owners[partition].is_none() && group.plan[partition] == Some(id)
            });
            let member = group.members.get_mut(&id).unwrap();
            let event = if !revoked.is_empty() {
                Event::Revoked(revoked.into_iter().map(input).collect())
            } else if !assigned.is_empty() || !(member.has_joined || self.setup.ignores_spares) {
                for &partition in &assigned {
                    group.owners[partition] = Some(id);
                    group.to_revoke[partition] = false;
                }
                Event::Assigned(assigned.into_iter().map(input).collect())
            } else {
                continue;
            };
            member.has_joined = true;
            member.asked_at = Some(self.now);
            self.after_latency(Timer::Deliver(id, event));
        }
    }
}
