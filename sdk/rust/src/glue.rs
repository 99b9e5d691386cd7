//! Between `plugin.wit` and the SDK's own types. Only `export!` uses this.

use std::cell::OnceCell;

pub use bindings::exports::wasmill::plugin::handler::Guest;
use bindings::wasmill::plugin::host;

use crate::pack::{self, Pack};
use crate::{Failure, Level, Message, Output, Result};

#[allow(
    unsafe_code,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    clippy::unwrap_used
)]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit/v2", world: "plugin", pub_export_macro: true, export_macro_name: "export_plugin" });
}

type Handle = Box<dyn Fn(Message) -> Result<Vec<Output>>>;

thread_local! {
    static HANDLE: OnceCell<Handle> = const { OnceCell::new() };
}

pub fn init<S>(settings: &str, handle: fn(&S, Message) -> Result<Vec<Output>>) -> Result<(), String>
where
    S: serde::de::DeserializeOwned + 'static,
{
    // Without WASI a panic's message would go nowhere.
    if cfg!(target_os = "unknown") {
        std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
    }
    let settings: S = serde_json::from_str(settings).map_err(|error| {
        // A line and column in JSON that the user never saw would mislead.
        let place = format!(" at line {} column {}", error.line(), error.column());
        error.to_string().replace(&place, "")
    })?;
    HANDLE
        .with(|cell| cell.set(Box::new(move |message| handle(&settings, message))))
        .map_err(|_| "`init` ran twice".into())
}

pub fn handle(pack: Vec<u8>) {
    HANDLE.with(|cell| {
        let mut answer = Vec::new();
        for (index, message) in (0..).zip(Pack::new(pack)) {
            let result = match cell.get() {
                Some(handle) => handle(message),
                None => Err(Failure::retry("`init` has not run")),
            };
            pack::write_answer(&mut answer, result);
            if !host::finish(index, &answer) {
                break;
            }
        }
    });
}

pub(crate) fn log(level: Level, text: &str) {
    let level = match level {
        Level::Debug => host::Level::Debug,
        Level::Info => host::Level::Info,
        Level::Warn => host::Level::Warn,
        Level::Error => host::Level::Error,
    };
    host::log(level, text);
}

pub(crate) fn count(name: &str, amount: u64) {
    host::count(name, amount);
}
