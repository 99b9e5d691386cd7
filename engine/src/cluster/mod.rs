//! Control through Kafka: commands, reports, and who runs what.
//!
//! A [`Link`] reads the control topics into a view. An [`Operator`] sends commands over it, from the
//! CLI or the API, and a [`Member`] is a node's side: it reports, obeys, follows the plan, and may lead.

mod leader;
mod link;
mod member;
mod operator;
mod refusal;
mod view;
pub mod wire;

pub use crate::node::now_millis as now;
pub use link::{Link, Purpose, control_topics};
pub use member::{ClusterMetrics, Member, journal};
pub use operator::forecast::{Change, ConstraintChange, Forecast};
pub use operator::seek::Range;
pub use operator::send::{CommandRequest, MAX_TEXT_CHARACTERS};
pub use operator::{Operator, letters, messages, state, status, versions};
pub use refusal::Refusal;
pub use view::constraints::{ConstraintList, Subject, Terms};
pub use view::history::Command;
pub use wasmill_core::cluster::command::State;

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
