//! Which subscriptions the cluster has. One stays listed when its last node goes, until that node
//! comes back without it or an operator forgets it.

use std::collections::BTreeMap;

use super::{LastReport, View};
use crate::cluster::wire::{IdleSubscription, NodeRun, NodeState, Record, SubscriptionReport};

pub struct Listing<'a> {
    /// The nodes that have it in their config, the living ones last.
    pub holders: Vec<(&'a LastReport, &'a SubscriptionReport)>,
    /// The newest description of it.
    pub latest: &'a SubscriptionReport,
    pub last_seen: i64,
}

impl Listing<'_> {
    pub fn is_idle(&self, is_alive: impl Fn(&LastReport) -> bool) -> bool {
        !self.holders.iter().any(|(holder, _)| is_alive(holder))
    }

    pub fn to_record(&self, name: &str, forgotten: bool) -> Record {
        let mut report = SubscriptionReport {
            work: None,
            partitions: Vec::new(),
            steps: Vec::new(),
            ..self.latest.clone()
        };
        report.handler.events.clear();
        let nodes = self
            .holders
            .iter()
            .map(|(holder, _)| holder.report.node.clone());
        Record::IdleSubscription(Box::new(IdleSubscription {
            name: name.into(),
            nodes: nodes.collect(),
            last_seen: self.last_seen,
            forgotten,
            report,
        }))
    }
}

impl View {
    pub fn catalog(&self, now: i64) -> BTreeMap<&str, Listing<'_>> {
        let mut nodes = Vec::from_iter(self.nodes.values());
        nodes.sort_by_key(|last_report| (last_report.is_alive(now), last_report.at));
        let mut catalog: BTreeMap<&str, Listing<'_>> = BTreeMap::new();
        for holder in nodes {
            for (name, latest) in &holder.report.subscriptions {
                let mut holders = catalog
                    .remove(&**name)
                    .map_or_else(Vec::new, |listing| listing.holders);
                holders.push((holder, latest));
                let last_seen = holder.at;
                catalog.insert(
                    name,
                    Listing {
                        holders,
                        latest,
                        last_seen,
                    },
                );
            }
        }
        for (name, idle) in &self.idle {
            let is_forgotten = |listing: &Listing<'_>| {
                idle.forgotten
                    && listing.last_seen <= idle.last_seen
                    && listing.is_idle(|holder| holder.is_alive(now))
            };
            match catalog.get(&**name) {
                Some(listing) if is_forgotten(listing) => _ = catalog.remove(&**name),
                None if !idle.forgotten && !self.was_removed(idle) => {
                    let listing = Listing {
                        holders: Vec::new(),
                        latest: &idle.report,
                        last_seen: idle.last_seen,
                    };
                    catalog.insert(name, listing);
                }
                _ => {}
            }
        }
        catalog
    }

    /// Whether every node that had it has reported without it since.
    fn was_removed(&self, idle: &IdleSubscription) -> bool {
        let lacks_it = |id| {
            let last_report = self.nodes.get(id);
            last_report.is_some_and(|last_report| {
                !last_report.report.subscriptions.contains_key(&idle.name)
            })
        };
        idle.nodes.iter().all(lacks_it)
    }

    /// The records that keep idle subscriptions known once their nodes' reports have aged out.
    pub fn unrecorded_idle(&self, now: i64, leaving: Option<&NodeRun>) -> Vec<Record> {
        let stays =
            |holder: &LastReport| holder.is_alive(now) && Some(&holder.node_run()) != leaving;
        let is_due = |(name, listing): &(&str, Listing<'_>)| {
            listing.is_idle(stays)
                && self
                    .idle
                    .get(*name)
                    .is_none_or(|idle| idle.last_seen < listing.last_seen)
        };
        let due = self.catalog(now).into_iter().filter(is_due);
        due.map(|(name, listing)| listing.to_record(name, false))
            .collect()
    }

    /// The subscriptions whose record says nothing any more.
    pub fn spent_idle(&self, now: i64) -> Vec<String> {
        let is_spent = |idle: &&IdleSubscription| {
            let takes_it_up = |holder: &LastReport| {
                matches!(holder.state(now), NodeState::Running | NodeState::Quiet)
                    && holder.at > idle.last_seen
            };
            let mut holders = self
                .nodes
                .values()
                .filter(|node| node.report.subscriptions.contains_key(&idle.name))
                .peekable();
            match holders.peek() {
                Some(_) => holders.any(|holder| takes_it_up(holder)),
                None => idle.forgotten || self.was_removed(idle),
            }
        };
        self.idle
            .values()
            .filter(is_spent)
            .map(|idle| idle.name.clone())
            .collect()
    }
}
