//! What has become of records, on their way back to their lanes.

use super::queue::Queued;
use super::{DeliveryToken, Obstacle};

pub(crate) struct Delivery<O> {
    pub token: DeliveryToken,
    pub output: O,
    pub result: Result<(), Obstacle>,
}

/// Records to which the same has happened. A transaction has many thousands, so they are left where they are.
pub(crate) struct Deliveries<O> {
    records: std::vec::IntoIter<Queued<O>>,
    result: Result<(), Obstacle>,
}

impl<O> Deliveries<O> {
    pub(super) fn stored(records: Vec<Queued<O>>) -> Self {
        Self {
            records: records.into_iter(),
            result: Ok(()),
        }
    }

    pub(super) fn failed(records: Vec<Queued<O>>, obstacle: Obstacle) -> Self {
        Self {
            records: records.into_iter(),
            result: Err(obstacle),
        }
    }

    /// That of the record which follows the next so many.
    pub fn token_after(&self, count: usize) -> Option<DeliveryToken> {
        Some(self.records.as_slice().get(count)?.token)
    }
}

impl<O> Iterator for Deliveries<O> {
    type Item = Delivery<O>;

    fn next(&mut self) -> Option<Delivery<O>> {
        let Queued { token, output, .. } = self.records.next()?;
        Some(Delivery {
            token,
            output,
            result: self.result.clone(),
        })
    }
}
