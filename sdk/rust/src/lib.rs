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
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use failure::{Failure, OrFail, Result};
pub use host::{Level, count, log};
pub use json::{View, to_json};
pub use record::{Header, Message, Output};

/// The settings of a handler that has none. Any key in the `settings` table is then an error.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// Makes a function the crate's handler. Its type is `fn(&S, Message) -> Result<Vec<Output>>`.
///
/// Each instance reads the subscription's `settings` table into an `S` once. If that fails, the
/// engine refuses the handler and shows serde's message.
#[macro_export]
macro_rules! export {
    ($handle:path) => {
        const _: () = {
            const _: fn() = || $crate::expect_handler($handle);

            #[cfg(target_arch = "wasm32")]
            struct WasmillHandler;

            #[cfg(target_arch = "wasm32")]
            impl $crate::glue::Guest for WasmillHandler {
                fn init(settings: ::std::string::String) -> ::std::result::Result<(), ::std::string::String> {
                    $crate::glue::init(&settings, $handle)
                }

                fn handle(pack: ::std::vec::Vec<u8>) {
                    $crate::glue::handle(pack)
                }
            }

            #[cfg(target_arch = "wasm32")]
    $crate::glue::bindings::export_plugin!(WasmillHandler with_types_in $crate::glue::bindings);
        };
    };
}

/// Gives a wrong signature the same error in a native build as in a WebAssembly one.
#[doc(hidden)]
pub fn expect_handler<S: serde::de::DeserializeOwned>(_: fn(&S, Message) -> Result<Vec<Output>>) {}
