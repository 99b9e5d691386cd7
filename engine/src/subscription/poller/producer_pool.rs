//! A subscription's producers, for each of its clusters.

use std::sync::{Arc, OnceLock};

use wasmill_core::topic_limits::MAX_PRODUCERS;

use crate::config::Subscription;
use crate::kafka::{Error, Producer, Traffic, Waker};
use crate::subscription::cluster::Cluster;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProducerId {
    pub cluster: Cluster,
    pub index: usize,
}

/// Each producer is made by the first lookup that finds it needed.
pub struct ProducerPool {
    by_cluster: [[OnceLock<Producer>; MAX_PRODUCERS]; 2],
    pub waker: Arc<Waker>,
}

impl ProducerPool {
    pub fn new(first: Option<Producer>, waker: Arc<Waker>) -> Self {
        let mut pool = Self {
            by_cluster: Default::default(),
            waker,
        };
        if let Some(first) = first {
            pool.by_cluster[Cluster::Input as usize][0] = first.into();
        }
        pool
    }

    fn slot(&self, id: ProducerId) -> &OnceLock<Producer> {
        &self.by_cluster[id.cluster as usize][id.index]
    }

    pub fn get(&self, id: ProducerId) -> Option<&Producer> {
        self.slot(id).get()
    }

    /// It is slow the first time, and only one lookup at a time calls it.
    pub fn get_or_make(&self, id: ProducerId, config: &Subscription) -> Result<&Producer, Error> {
        if let Some(producer) = self.get(id) {
            return Ok(producer);
        }
        let made = Producer::new(id.cluster.client(config), Traffic::Data, self.waker.clone())?;
        let producer = self.slot(id).get_or_init(|| made);
        // It may have had news before the poller could find it.
        self.waker.wake();
        Ok(producer)
    }

    fn of(&self, cluster: Cluster) -> impl Iterator<Item = &Producer> {
        self.by_cluster[cluster as usize]
            .iter()
            .filter_map(OnceLock::get)
    }

    pub fn all(&self) -> impl Iterator<Item = (Cluster, &Producer)> {
        let clusters = [Cluster::Input, Cluster::Output].into_iter();
        clusters.flat_map(|cluster| self.of(cluster).map(move |producer| (cluster, producer)))
    }
}
