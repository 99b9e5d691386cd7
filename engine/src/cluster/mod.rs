//! Control through Kafka: commands, reports, and who runs what.
//!
//! A [`Link`] reads the control topics into a view. An [`Operator`] sends commands over it, from the
//! CLI or the API, and a [`Member`] is a node's side: it reports, obeys, follows the plan, and may lead.

mod constraints;
mod election;
mod execute;
mod follow;
mod history;
pub mod journal;
mod leader;
mod letters;
mod link;
mod member;
mod operator;
mod report;
mod seek;
pub mod status;
mod view;
pub mod wire;

pub use constraints::Subject;
pub use history::{Command, State};
pub use letters::Letters;
pub use link::{Link, Purpose, control_topics};
pub use member::{ClusterMetrics, Member};
pub use operator::{CommandRequest, Operator, Refusal};

pub use crate::node::now_millis as now;

pub fn time_text(millis: i64) -> String {
    jiff::Timestamp::from_second(millis / 1000)
        .map_or_else(|_| millis.to_string(), |time| time.to_string())
}

fn new_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}
