//! Between `plugin.wit` and the SDK's own types. Only `export!` uses this.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

pub use bindings::exports::wasmill::plugin::batch_handler::Guest as BatchGuest;
pub use bindings::exports::wasmill::plugin::handler::Guest;
pub use bindings::exports::wasmill::plugin::timer_handler::Guest as TimerGuest;
use bindings::wasmill::plugin::host;

use crate::pack::{self, Pack};
use crate::{Failure, Level, Message, Outcomes, Output, Result, Timer};

#[allow(
    unsafe_code,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    clippy::unwrap_used
)]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit/v2", world: "full-plugin", pub_export_macro: true, export_macro_name: "export_plugin" });
}

type Handle = Box<dyn Fn(Message) -> Result<Vec<Output>>>;
type HandleBatch = Box<dyn Fn(Vec<Message>) -> Result<Outcomes>>;
type BatchFunction<S> = fn(&S, Vec<Message>) -> Result<Outcomes>;
type TimerFunction<S> = fn(&S, Timer) -> Result<Vec<Output>>;

/// The index with which `finish` answers for a whole batch.
const ALL: u32 = u32::MAX;

thread_local! {
    static HANDLE: OnceCell<Handle> = const { OnceCell::new() };
    static HANDLE_BATCH: OnceCell<HandleBatch> = const { OnceCell::new() };
    static HANDLE_TIMER: OnceCell<Handle> = const { OnceCell::new() };
    /// Those that go with the next answer.
    static COUNTS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub fn init<S>(
    settings: &str,
    handle: fn(&S, Message) -> Result<Vec<Output>>,
    handle_batch: Option<BatchFunction<S>>,
    handle_timer: Option<TimerFunction<S>>,
) -> Result<(), String>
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
    let settings = Rc::new(settings);
    if let Some(handle) = handle_batch {
        let settings = settings.clone();
        let handle: HandleBatch = Box::new(move |messages| handle(&settings, messages));
        HANDLE_BATCH.with(|cell| _ = cell.set(handle));
    }
    if let Some(handle) = handle_timer {
        let settings = settings.clone();
        let handle: Handle = Box::new(move |message| handle(&settings, timer_of(message)));
        HANDLE_TIMER.with(|cell| _ = cell.set(handle));
    }
    HANDLE
        .with(|cell| cell.set(Box::new(move |message| handle(&settings, message))))
        .map_err(|_| "`init` ran twice".into())
}

pub fn handle(pack: Vec<u8>) {
    HANDLE.with(|cell| answer_each(pack, cell.get().expect("`init` has run")));
}

pub fn handle_timer(pack: Vec<u8>) {
    let lack = "a timer is due, and the handler has no function for it: write export!(handle, timer = on_timer)";
    HANDLE_TIMER.with(|cell| answer_each(pack, cell.get().expect(lack)));
}

fn answer_each(pack: Vec<u8>, handle: &Handle) {
    let mut answer = Vec::new();
    for (index, message) in (0..).zip(Pack::new(pack)) {
        write_answer(&mut answer, handle(message));
        if !host::finish(index, &answer) {
            break;
        }
    }
}

/// Replaces what `answer` holds.
#[inline(always)]
fn write_answer(answer: &mut Vec<u8>, result: Result<Vec<Output>>) {
    answer.clear();
    COUNTS.with_borrow_mut(|counts| answer.append(counts));
    pack::write_answer(answer, result);
}

fn timer_of(message: Message) -> Timer {
    Timer {
        name: String::from_utf8_lossy(&message.value.unwrap_or_default()).into_owned(),
        key: message.key.unwrap_or_default(),
        at: message.timestamp.unwrap_or_default(),
    }
}

pub fn takes_batches() -> bool {
    HANDLE_BATCH.with(|cell| cell.get().is_some())
}

pub fn handle_batch(pack: Vec<u8>) {
    let messages = Vec::from_iter(Pack::new(pack));
    let count = messages.len();
    let outcomes = HANDLE_BATCH.with(|cell| match cell.get() {
        Some(handle) => handle(messages),
        None => Err(Failure::retry("the handler takes no batches")),
    });
    let mut answer = Vec::new();
    let mut finish = |index, result| {
        write_answer(&mut answer, result);
        host::finish(index, &answer);
    };
    match outcomes {
        Ok(Outcomes::Each(results)) => {
            check_count(results.len(), count);
            (0..)
                .zip(results)
                .for_each(|(index, result)| finish(index, result));
        }
        whole => finish(ALL, whole.map(|_| Vec::new())),
    }
}

/// The result of a batch of one message.
pub fn alone(outcomes: Result<Outcomes>) -> Result<Vec<Output>> {
    match outcomes? {
        Outcomes::AllDone => Ok(Vec::new()),
        Outcomes::Each(mut results) => {
            check_count(results.len(), 1);
            results.remove(0)
        }
    }
}

fn check_count(results: usize, messages: usize) {
    assert!(
        results == messages,
        "the batch handler returned {results} results for {messages} messages"
    );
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

#[inline]
pub(crate) fn count_with_answer(name: &str, amount: u64) {
    if !COUNTS.with_borrow_mut(|counts| pack::put_count(counts, name, amount)) {
        host::count(name, amount);
    }
}

pub(crate) mod state {
    use super::bindings::wasmill::plugin::state;
    use crate::Clock;

    pub use state::{cancel_timer, delete, get, lookup, put};

    pub fn set_timer(name: &str, clock: Clock, at: i64) {
        state::set_timer(name, lower(clock), at);
    }

    pub fn now(clock: Clock) -> i64 {
        state::now(lower(clock))
    }

    fn lower(clock: Clock) -> state::Clock {
        match clock {
            Clock::Wall => state::Clock::Wall,
            Clock::Message => state::Clock::Message,
        }
    }
}
