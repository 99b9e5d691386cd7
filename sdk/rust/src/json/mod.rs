//! JSON at the speed that a sandbox allows.
//!
//! serde_json reads typed values. But it checks and writes text a byte at a time, and under fuel
//! every turn of a loop is counted, so those two jobs are done here, eight bytes at a time.

mod scan;
mod spelling;
mod view;
mod write;

pub use view::View;
pub(crate) use write::write;
