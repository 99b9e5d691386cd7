//! The cluster's side of handlers' versions: sharing their history, showing it, and deploying code.

mod deploy;
mod listing;

pub use deploy::{Deployment, NodeOutcome};
pub use listing::{Version, Versions};

use super::Operator;
use crate::cluster::refusal::Refusal;
use crate::config::split_handler_name;

impl Operator {
    /// Fails unless a subscription has a handler of this name.
    pub fn know_handler(&self, name: &str) -> Result<(), Refusal> {
        let (subscription, _) = split_handler_name(name);
        let mut names = self.know(subscription)?.handlers;
        if names.iter().any(|each| **each == *name)
            || !self
                .link
                .view()
                .handlers(name, self.link.clock().as_of)
                .is_empty()
        {
            return Ok(());
        }
        if names.len() > 1 || *names[0] != *subscription {
            names.sort();
            return Err(Refusal::Invalid(format!(
                "each step of `{subscription}` has versions of its own; name one of {}",
                names.join(", ")
            )));
        }
        Err(Refusal::Unknown(format!("`{subscription}` has no steps")))
    }
}
