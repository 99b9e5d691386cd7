//! Control through Kafka: commands, reports, and who runs what.
//!
//! A [`Link`] reads the control topics into a view. An [`Operator`] sends commands over it, from the
//! CLI or the API, and a [`Member`] is a node's side: it reports, obeys, follows the plan, and may lead.

mod catalog;
mod constraints;
mod election;
mod execute;
mod follow;
mod forecast;
mod history;
pub mod journal;
mod leader;
pub mod letters;
mod link;
mod member;
pub mod messages;
mod operator;
mod pauses;
mod payload;
mod report;
mod seek;
mod send;
pub mod state;
pub mod status;
mod steps;
pub mod versions;
mod view;
pub mod wire;

pub use constraints::{ConstraintList, Subject, Terms};
pub use forecast::{Change, ConstraintChange, Forecast};
pub use history::Command;
pub use link::{Link, Purpose, control_topics};
pub use member::{ClusterMetrics, Member};
pub use operator::{Operator, Refusal};
pub use seek::Range;
pub use send::{CommandRequest, MAX_TEXT_CHARACTERS};
pub use wasmill_core::cluster::command::State;

pub use crate::node::now_millis as now;

pub fn time_text(millis: i64) -> String {
    jiff::Timestamp::from_second(millis / 1000)
        .map_or_else(|_| millis.to_string(), |time| time.to_string())
}

fn new_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// The first ten, and how many more there are.
fn list(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter().map(|name| name.to_string());
    let mut shown = Vec::from_iter(names.by_ref().take(10));
    let more = names.count();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown.join(", ")
}
