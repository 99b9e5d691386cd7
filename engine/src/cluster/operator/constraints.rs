//! An operator lists, sets and removes constraints.

use super::Operator;
use crate::cluster::refusal::Refusal;
use crate::cluster::view::constraints::{Constraints, Subject};
use crate::cluster::wire::{Constraint, Record, Topic};

const MAX_REASON_CHARACTERS: usize = 1024;

impl Operator {
    /// The names that a subscription's own constraints have, one for each of its topics.
    pub fn constraint_names(&self, subscription: &str) -> Result<Vec<String>, Refusal> {
        Ok(self
            .know(subscription)?
            .topics
            .as_written()
            .map(|topic| format!("{topic}${subscription}"))
            .collect())
    }

    pub fn constraints(&self) -> Result<Constraints, Refusal> {
        self.require_workload()?;
        Ok(self.link.view().constraints.clone())
    }

    /// Returns whether the constraint is new, once this link has read it back.
    pub async fn set_constraint(
        &self,
        subject: Subject,
        name: &str,
        nodes: i64,
        reason: Option<String>,
    ) -> Result<bool, Refusal> {
        subject.check(name)?;
        let nodes = u32::try_from(nodes).ok().filter(|&nodes| nodes >= 1);
        let nodes = nodes
            .ok_or_else(|| Refusal::Invalid("the number of consumers must be 1 or more".into()))?;
        if reason
            .as_ref()
            .is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARACTERS)
        {
            return Err(Refusal::Invalid(format!(
                "the reason is longer than {MAX_REASON_CHARACTERS} characters"
            )));
        }
        let is_new = !self.constraints()?.0.contains_key(name);
        let constraint = Constraint {
            name: name.into(),
            nodes,
            reason,
        };
        self.link
            .write(&Record::Constraint(constraint.clone()))
            .await?;
        self.link
            .read_back(|view| view.constraints.0.get(name) == Some(&constraint))
            .await;
        Ok(is_new)
    }

    pub async fn remove_constraint(&self, name: &str) -> Result<(), Refusal> {
        self.require_workload()?;
        self.link
            .send(Topic::State, &format!("constraint/{name}"), None)
            .await?;
        self.link
            .read_back(|view| !view.constraints.0.contains_key(name))
            .await;
        Ok(())
    }
}
