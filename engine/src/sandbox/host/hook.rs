//! The call hook, which ends a call at its timeout and makes a busy guest yield.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use wasmtime::{CallHook, StoreContextMut, WasmBacktrace};

use super::State;
use crate::sandbox::fault::frame_names;
use crate::sandbox::meter::TimedOut;

/// Fuel between yields: about a millisecond of ordinary code.
pub const SLICE_FUEL: u64 = 4_000_000;

/// Host calls burn no fuel, so a guest that mostly makes those is made to yield by the clock.
const SLICE: Duration = Duration::from_millis(2);

/// Reading the clock takes about as long as a quick import does, so only one in so many is followed by that.
const QUICK_IMPORTS_PER_CHECK: u32 = 8;

/// What the call hook remembers.
#[derive(Default)]
pub struct HookState {
    /// Calls into the host that are under way: imports, and wasmtime's own such as `memory.grow`.
    depth: u32,
    /// The depth of the one that is an import.
    import: Option<u32>,
    /// The guest has been told to yield at its next instruction, when it had this much fuel.
    hurried_at: Option<u64>,
    /// The clock need not be read after the host call under way.
    skips_check: bool,
    /// Since the clock was last read.
    quick_imports: u32,
}

impl HookState {
    pub fn in_import(&mut self) {
        self.import = Some(self.depth);
    }

    /// Spares the hook a second look at the clock. A guest that was hurried still needs it.
    pub fn after_lap(&mut self) {
        self.quick_imports = 0;
        self.skips_check = self.hurried_at.is_none();
        if !self.skips_check {
            self.in_import();
        }
    }

    /// For one that takes under a microsecond, unless it has to read the disk. A timeout may be seen a few such calls late.
    pub fn in_quick_import(&mut self) {
        self.quick_imports = (self.quick_imports + 1) % QUICK_IMPORTS_PER_CHECK;
        self.skips_check = self.hurried_at.is_none() && self.quick_imports > 0;
        if !self.skips_check {
            self.in_import();
        }
    }
}

/// The call hook. It fires many times a message, so it reads the clock only after host calls, and not after every quick one.
pub fn hook(mut store: StoreContextMut<'_, State>, event: CallHook) -> wasmtime::Result<()> {
    let state = &mut store.data_mut().hook;
    match event {
        CallHook::CallingHost => state.depth += 1,
        CallHook::ReturningFromHost if std::mem::take(&mut state.skips_check) => state.depth -= 1,
        CallHook::ReturningFromHost => return after_host_call(store),
        CallHook::CallingWasm | CallHook::ReturningFromWasm => {}
    }
    Ok(())
}

fn after_host_call(mut store: StoreContextMut<'_, State>) -> wasmtime::Result<()> {
    let meter = &store.data().meter;
    let now = meter.nanos(Instant::now());
    if now >= meter.deadline.load(Relaxed) {
        return Err(TimedOut.into());
    }
    let fuel = store.get_fuel()?;
    meter.fuel_left.store(fuel, Relaxed);
    if meter.backtrace_requested.load(Relaxed) {
        let thread = std::thread::current().name().unwrap_or_default().to_owned();
        *meter.seen.lock() = Some((thread, frame_names(&WasmBacktrace::force_capture(&store))));
        meter.backtrace_requested.store(false, Relaxed);
    }
    let overdue = now.saturating_sub(meter.slice_start.load(Relaxed)) > SLICE.as_nanos() as u64;
    let state = &mut store.data_mut().hook;
    let from_import = state
        .import
        .take_if(|depth| *depth == state.depth)
        .is_some();
    state.depth = state.depth.saturating_sub(1);
    // Only around an import or a yield does compiled code write its fuel back and read it anew. A
    // change after `memory.grow` or a collection would be overwritten, and the count would go wrong.
    let is_due = match state.hurried_at {
        None => overdue && from_import,
        Some(then) => !overdue && (from_import || fuel != then),
    };
    if is_due {
        state.hurried_at = overdue.then_some(fuel);
        store.fuel_async_yield_interval(Some(if overdue { 1 } else { SLICE_FUEL }))?;
    }
    Ok(())
}
