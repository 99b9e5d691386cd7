//! The only code that names wasmtime: loading, limits and metering.

mod abi;
mod capacity;
mod command;
mod componentize;
mod counters;
mod fault;
mod host;
mod http;
mod instance;
mod load;
mod log;
mod memory;
mod meter;
mod instance_pool;
mod inspector;

pub use abi::{Failure, Header, Message, Output, OutputHeader};
pub use capacity::Capacity;
pub use counters::HandlerCounters;
pub use fault::FaultKind;
pub use host::Environment;
pub use http::HttpClient;
pub use instance::{Call, InitError, Instance};
pub use load::{Code, LoadError, Sandbox};
pub use log::LogAllowance;
pub use inspector::{CallSnapshot, CallInspectors};
