#[cfg(target_arch = "wasm32")]
use crate::glue as host;
#[cfg(not(target_arch = "wasm32"))]
use crate::testing as host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes to the engine's log, tagged with the subscription and the present message.
pub fn log(level: Level, text: impl AsRef<str>) {
    host::log(level, text.as_ref());
}

/// Adds to a counter that the engine serves as `wasmill_handler_count_total{name="..."}`.
///
/// A subscription can have 100 names, each of up to 64 ASCII letters, digits, spaces and `._-:/`.
pub fn count(name: &str, amount: u64) {
    host::count(name, amount);
}

/// The same at a fraction of the cost, for the built-in handlers. A call that crashes loses it.
#[doc(hidden)]
#[inline]
pub fn count_with_answer(name: &str, amount: u64) {
    host::count_with_answer(name, amount);
}
