//! How many nodes a subscription should have, where that differs from the default.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::refusal::Refusal;
use crate::cluster::wire::Constraint;
use crate::config::is_topic_name;

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Topic,
    Subscription,
}

impl Subject {
    pub fn of(name: &str) -> Self {
        if name.contains('$') {
            Self::Subscription
        } else {
            Self::Topic
        }
    }

    pub fn check(self, name: &str) -> Result<(), Refusal> {
        // A subscription that reads a pattern goes by that pattern, which may end in a `$` of its own.
        let is_topic =
            |topic: &str| is_topic_name(topic) || (topic.starts_with('^') && topic.len() < 250);
        match (self, name.rsplit_once('$')) {
            (Self::Topic, None) if is_topic(name) => Ok(()),
            (Self::Subscription, Some((topic, name))) if is_topic(topic) && is_topic_name(name) => {
                Ok(())
            }
            (Self::Topic, _) => Err(Refusal::Invalid("the name is not a topic's".into())),
            (Self::Subscription, _) => Err(Refusal::Invalid(
                "a subscription is named as topic$subscription".into(),
            )),
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Constraints(pub BTreeMap<String, Constraint>);

impl Constraints {
    /// The subscription's own, or else the largest of its topics'. `topics` are as the config has them.
    pub fn find(&self, subscription: &str, topics: &[String]) -> Option<&Constraint> {
        if self.0.is_empty() {
            return None;
        }
        let patterns = Vec::from_iter(
            topics
                .iter()
                .filter_map(|topic| crate::config::topic_pattern(topic)),
        );
        let reads = |topic: &str| {
            topics.iter().any(|own| own == topic)
                || patterns.iter().any(|pattern| pattern.is_match(topic))
        };
        let rank = |constraint: &Constraint| match constraint.name.rsplit_once('$') {
            Some((topic, name)) => {
                (name == subscription && reads(topic)).then_some((true, constraint.nodes))
            }
            None => reads(&constraint.name).then_some((false, constraint.nodes)),
        };
        self.0
            .values()
            .filter(|constraint| rank(constraint).is_some())
            .max_by_key(|constraint| rank(constraint))
    }

    pub fn listed(&self) -> ConstraintList {
        let entry = |constraint: &Constraint| {
            let terms = Terms {
                consumers_number: constraint.nodes.into(),
                reason: constraint.reason.clone(),
            };
            (constraint.name.clone(), terms)
        };
        let of = |subject| {
            let own = self
                .0
                .values()
                .filter(|each| Subject::of(&each.name) == subject);
            own.map(entry).collect()
        };
        ConstraintList {
            topic_constraints: of(Subject::Topic),
            subscription_constraints: of(Subject::Subscription),
        }
    }
}

#[test]
fn a_subscriptions_own_constraint_beats_the_largest_of_its_topics() {
    let constraint = |(name, nodes): (&str, u32)| {
        (
            name.to_owned(),
            Constraint {
                name: name.into(),
                nodes,
                reason: None,
            },
        )
    };
    let constraints = Constraints(
        [("a", 2), ("b-1", 4), ("a$first", 3), ("b-1$small", 1)]
            .map(constraint)
            .into(),
    );
    let wanted = |name, topics: &[&str]| {
        constraints
            .find(
                name,
                &Vec::from_iter(topics.iter().map(ToString::to_string)),
            )
            .map(|found| found.nodes)
    };
    assert_eq!(
        [
            wanted("first", &["a"]),
            wanted("second", &["a"]),
            wanted("first", &["c"])
        ],
        [Some(3), Some(2), None]
    );
    assert_eq!(
        [
            wanted("second", &["a", "^b-"]),
            wanted("small", &["a", "^b-"])
        ],
        [Some(4), Some(1)]
    );
    assert_eq!(
        wanted("second", &["^c|-1"]),
        None,
        "each alternative is matched from the start"
    );
}

/// In the form that Hermes's clients expect.
#[derive(JsonSchema, Serialize)]
#[schemars(rename = "Constraints")]
#[serde(rename_all = "camelCase")]
pub struct ConstraintList {
    /// By topic.
    pub topic_constraints: BTreeMap<String, Terms>,
    /// By `topic$subscription`.
    pub subscription_constraints: BTreeMap<String, Terms>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "Constraint")]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// How many nodes, from 1 up.
    pub consumers_number: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
