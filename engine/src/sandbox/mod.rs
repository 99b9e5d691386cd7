//! The only code that names wasmtime: loading, limits and metering.

mod abi;
mod capacity;
mod command;
mod componentize;
mod counters;
mod fault;
mod function_cache;
mod host;
mod http;
mod inspector;
mod instance;
mod instance_pool;
mod load;
mod log;
mod memory;
mod meter;
mod pack;
mod state;

pub use abi::{Failure, Header, Message, Output, OutputHeader, PART_HEADER, Retry};
pub use capacity::Capacity;
pub use componentize::check_form;
pub use counters::HandlerCounters;
pub use fault::{Fault, FaultKind};
pub use function_cache::FunctionCache;
pub use host::Environment;
pub use http::{HttpClient, Outbound};
pub use inspector::{CallInspectors, CallSnapshot};
pub use instance::batch::{BatchAnswer, BatchCall};
pub use instance::{Call, CallObserver, Export, InitError, Instance};
pub use load::{Code, LoadError, Sandbox};
pub use log::LogAllowance;
pub use state::{Clock, SharedState, StateAccess, StateError};
