//! Dead letters: listing them, and redriving or discarding those that are chosen.
//!
//! The letters stay in their topic as they were written. What has become of each is a *mark* in the
//! state topic, and only the command that owns a subscription's letters writes those.

mod group;
mod index;
mod job;
mod list;
mod owner;
mod topic;
pub(super) mod wire;

pub(super) use index::Indexes;
pub(super) use job::Task;
pub use list::{LetterQuery, LetterState, Letters};
pub(super) use owner::RunningJobs;
