//! Between `plugin.wit` and the SDK's own types. Only `export!` uses this.

use std::cell::OnceCell;
use std::time::Duration;

use bindings::exports::wasmill::plugin::handler as wire;
use bindings::wasmill::plugin::host;
pub use wire::{Guest, Message as WireMessage};

use crate::{Failure, Header, Level, Message, Output, Result};

#[allow(
    unsafe_code,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    clippy::unwrap_used
)]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit", world: "plugin", pub_export_macro: true, export_macro_name: "export_plugin" });
}

pub type WireAnswer = Result<Vec<wire::Output>, wire::Failure>;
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

pub fn handle(message: WireMessage) -> WireAnswer {
    let WireMessage {
        topic,
        partition,
        offset,
        timestamp,
        key,
        value,
        headers,
        attempt,
    } = message;
    let headers = headers
        .into_iter()
        .map(|wire::Header { key, value }| Header { key, value })
        .collect();
    let message = Message {
        topic,
        partition,
        offset,
        timestamp,
        key,
        value,
        headers,
        attempt,
    };
    match HANDLE.with(|cell| {
        cell.get().map_or_else(
            || Err(Failure::retry("`init` has not run")),
            |handle| handle(message),
        )
    }) {
        Ok(outputs) => Ok(outputs.into_iter().map(output).collect()),
        Err(Failure::Retry { reason, after }) => Err(wire::Failure::Retry(retry(reason, after))),
        Err(Failure::Reject { reason }) => Err(wire::Failure::Reject(reason)),
        Err(Failure::Unavailable { reason, after }) => {
            Err(wire::Failure::Unavailable(retry(reason, after)))
        }
    }
}

fn output(
    Output {
        topic,
        partition,
        timestamp,
        key,
        value,
        headers,
    }: Output,
) -> wire::Output {
    let headers = headers
        .into_iter()
        .map(|Header { key, value }| wire::Header { key, value })
        .collect();
    wire::Output {
        topic,
        partition,
        timestamp,
        key,
        value,
        headers,
    }
}

fn retry(reason: String, after: Option<Duration>) -> wire::Retry {
    wire::Retry {
        reason,
        after_ms: after.map(|after| after.as_millis().try_into().unwrap_or(u32::MAX)),
    }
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
