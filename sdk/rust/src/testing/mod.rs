//! For a handler's native tests. What it logs, counts and stores is kept per thread, and so per test.

pub(crate) mod state;

use std::cell::RefCell;
use std::collections::HashMap;

use crate::http::{Request, Response};
use crate::{Level, OrFail, Result};
pub use state::{advance_to, call, fill_table};

type Server = Box<dyn FnMut(&Request) -> Result<Response>>;

thread_local! {
    static SERVER: RefCell<Option<Server>> = RefCell::default();
    static LOGS: RefCell<Vec<(Level, String)>> = RefCell::default();
    static COUNTERS: RefCell<HashMap<String, u64>> = RefCell::default();
}

/// The lines logged since the last call.
pub fn take_logs() -> Vec<(Level, String)> {
    LOGS.take()
}

pub fn counter(name: &str) -> u64 {
    COUNTERS.with_borrow(|counters| counters.get(name).copied().unwrap_or(0))
}

/// Has `server` answer the handler's HTTP requests. A native test makes no real ones.
pub fn serve(server: impl FnMut(&Request) -> Result<Response> + 'static) {
    SERVER.set(Some(Box::new(server)));
}

pub(crate) fn send(request: &Request) -> Result<Response> {
    SERVER.with_borrow_mut(|server| {
        server
            .as_mut()
            .or_reject("call `testing::serve` to answer requests")?(request)
    })
}

pub(crate) fn log(level: Level, text: &str) {
    LOGS.with_borrow_mut(|logs| logs.push((level, text.into())));
}

pub(crate) use count as count_with_answer;

pub(crate) fn count(name: &str, amount: u64) {
    COUNTERS.with_borrow_mut(|counters| {
        let counter = counters.entry(name.into()).or_default();
        *counter = counter.saturating_add(amount);
    });
}
