//! Write wasmill handlers in Rust.
//!
//! ```
//! use wasmill_sdk::{Message, Output, Result};
//!
//! #[derive(serde::Deserialize)]
//! struct Settings { currency: String }
//!
//! fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
//!     let mut order = message.view()?;
//!     order.set("currency", &settings.currency)?;
//!     Ok(vec![message.into_output().with_value(order)])
//! }
//! wasmill_sdk::export!(handle);
//!
//! // A handler is a plain function, so its tests run natively, with `cargo test`.
//! let settings = Settings { currency: "EUR".into() };
//! let outputs = handle(&settings, Message::new(r#"{"id":1}"#)).unwrap();
//! assert_eq!(outputs[0].value.as_deref(), Some(&br#"{"id":1,"currency":"EUR"}"#[..]));
//! ```
//!
//! Build it as a `cdylib` for `wasm32-wasip2`, or for `wasm32-unknown-unknown` if it needs no
//! clock, randomness, stdout or HTTP.

#[cfg(all(feature = "allocator", any(test, target_arch = "wasm32")))]
mod allocator;
mod batch;
mod failure;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod glue;
mod host;
#[cfg(any(not(target_arch = "wasm32"), target_env = "p2"))]
pub mod http;
mod json;
#[cfg(target_arch = "wasm32")]
mod pack;
mod record;
mod state;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use batch::Outcomes;
pub use failure::{Failure, OrFail, Result};
pub use host::{Level, count, count_with_answer, log};
pub use json::{View, from_json, to_json};
pub use record::{Header, Message, Output};
pub use state::{Clock, Store, Table, Timer, cancel_timer};

/// The settings of a handler that has none. Any key in the `settings` table is then an error.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// Makes a function the crate's handler. Its type is `fn(&S, Message) -> Result<Vec<Output>>`.
///
/// Each instance reads the subscription's `settings` table into an `S` once. If that fails, the
/// engine refuses the handler and shows serde's message.
///
/// `export!(batch = f)` makes a batch handler, of the type `fn(&S, Vec<Message>) -> Result<Outcomes>`.
/// Without `[batch]` it gets one message at a time, unless `export!(g, batch = f)` names a function for that.
///
/// `export!(g, timer = f)` names the function for timers, of the type `fn(&S, Timer) -> Result<Vec<Output>>`.
/// It may follow `batch = ...`, for a handler that serves both kinds of subscription.
#[macro_export]
macro_rules! export {
    (batch = $batch:path) => {
        const _: fn() = || $crate::expect_batch_handler($batch);
        $crate::export!(@with |settings, message| $crate::glue::alone($batch(settings, ::std::vec![message])), Some($batch), None);
    };
    ($handle:path, batch = $batch:path) => {
        const _: fn() = || $crate::expect_handler($handle);
        const _: fn() = || $crate::expect_batch_handler($batch);
        $crate::export!(@with $handle, Some($batch), None);
    };
    ($handle:path, batch = $batch:path, timer = $timer:path) => {
        const _: fn() = || $crate::expect_batch_handler($batch);
        const _: fn() = || $crate::expect_timer_handler($handle, $timer);
        $crate::export!(@with $handle, Some($batch), Some($timer));
    };
    ($handle:path, timer = $timer:path) => {
        const _: fn() = || $crate::expect_timer_handler($handle, $timer);
        $crate::export!(@with $handle, None, Some($timer));
    };
    ($handle:path) => {
        const _: fn() = || $crate::expect_handler($handle);
        $crate::export!(@with $handle, None, None);
    };
    (@with $handle:expr, $batch:expr, $timer:expr) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct WasmillHandler;

            impl $crate::glue::Guest for WasmillHandler {
                fn init(settings: ::std::string::String) -> ::std::result::Result<(), ::std::string::String> {
                    $crate::glue::init(&settings, $handle, $batch, $timer)
                }

                fn handle(pack: ::std::vec::Vec<u8>) {
                    $crate::glue::handle(pack)
                }
            }

            impl $crate::glue::BatchGuest for WasmillHandler {
                fn takes_batches() -> bool {
                    $crate::glue::takes_batches()
                }

                fn handle_batch(pack: ::std::vec::Vec<u8>) {
                    $crate::glue::handle_batch(pack)
                }
            }

            impl $crate::glue::TimerGuest for WasmillHandler {
                fn handle_timer(pack: ::std::vec::Vec<u8>) {
                    $crate::glue::handle_timer(pack)
                }
            }

            $crate::glue::bindings::export_plugin!(WasmillHandler with_types_in $crate::glue::bindings);
        };
    };
}

/// Gives a wrong signature the same error in a native build as in a WebAssembly one.
#[doc(hidden)]
pub fn expect_handler<S: serde::de::DeserializeOwned>(_: fn(&S, Message) -> Result<Vec<Output>>) {}

#[doc(hidden)]
pub fn expect_batch_handler<S: serde::de::DeserializeOwned>(
    _: fn(&S, Vec<Message>) -> Result<Outcomes>,
) {
}

#[doc(hidden)]
pub fn expect_timer_handler<S: serde::de::DeserializeOwned>(
    _: fn(&S, Message) -> Result<Vec<Output>>,
    _: fn(&S, Timer) -> Result<Vec<Output>>,
) {
}
