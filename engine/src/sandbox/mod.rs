//! The only code that names wasmtime: loading, limits and metering.

mod abi;
mod call;
mod capacity;
mod command;
mod componentize;
mod counters;
mod environment;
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
mod wear;

pub use abi::{Failure, Header, Message, Output, OutputHeader, OutputRef, PART_HEADER, Retry};
pub use call::{BatchAnswer, BatchCall, Call, CallObserver};
pub use capacity::Capacity;
pub use componentize::{LoadError, check_form};
pub use counters::HandlerCounters;
pub use environment::{Environment, LogAllowance};
pub use fault::{Fault, FaultKind};
pub use function_cache::FunctionCache;
pub use host::Services;
pub use http::{HttpClient, Outbound};
pub use inspector::CallInspectors;
pub use instance::{Export, InitError, Instance};
pub use load::{Code, Sandbox};
pub use meter::CallSnapshot;
pub use state::{Clock, SharedState, StateAccess, StateError};
