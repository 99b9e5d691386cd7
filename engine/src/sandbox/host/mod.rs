//! What a handler can reach: logs, counters, clocks, randomness, state and HTTP. No files, sockets or variables.

pub mod batch;
pub mod hook;
mod http;
pub mod packed;
mod state;

use std::sync::Arc;

use wasmtime::component::{HasSelf, Linker, ResourceTable, WasmStr};
use wasmtime::{Engine, StoreContextMut};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::abi::{Answer, host};
use super::capacity::InstanceSlot;
use super::counters::InstanceCounters;
use super::environment::Environment;
use super::http::{HttpAccess, MAX_FIELD_BYTES, Outbound};
use super::inspector::CallInspectors;
use super::log::{GuestLog, Stream};
use super::memory::{Limiter, MAX_HANDLES};
use super::meter::Meter;
use super::pack::{self, Breach, OutputRefs};
use super::state::SharedState;
use super::wear::Wear;
use crate::telemetry::Traces;
use batch::OpenBatch;
use hook::HookState;
use packed::OpenPack;

const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// What the node gives to the instances of one version.
pub struct Services {
    pub environment: Arc<Environment>,
    pub inspectors: Arc<CallInspectors>,
    /// `None` denies every request.
    pub http: Option<Outbound>,
}

/// The host's side of one instance.
pub(super) struct State {
    pub environment: Arc<Environment>,
    pub log: GuestLog,
    counters: InstanceCounters,
    pub limiter: Limiter,
    pub meter: Arc<Meter>,
    pub hook: HookState,
    pub http_access: HttpAccess,
    pub wear: Wear,
    pub pack: Option<OpenPack>,
    pub batch: Option<OpenBatch>,
    /// These two only while the instance is on loan.
    pub state: Option<SharedState>,
    pub traces: Option<Arc<Traces>>,
    wasi: WasiCtx,
    /// Only a preview 1 command has this.
    wasi_p1: Option<Box<WasiP1Ctx>>,
    http: WasiHttpCtx,
    table: ResourceTable,
}

impl State {
    pub fn new(services: &Services, slot: InstanceSlot) -> Self {
        let environment = &services.environment;
        let log = GuestLog::new(environment);
        let meter = Arc::new(Meter::new());
        let wasi = wasi(&log).build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let limiter = Limiter::new(environment.config.limits.memory.0, slot, meter.clone());
        let http_access = HttpAccess::new(environment, services.http.clone(), &meter, &log);
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_FIELD_BYTES);
        Self {
            environment: environment.clone(),
            log,
            counters: InstanceCounters::new(environment.counters.clone()),
            limiter,
            meter,
            hook: HookState::default(),
            http_access,
            wear: Wear::default(),
            pack: None,
            batch: None,
            state: None,
            traces: None,
            wasi,
            wasi_p1: None,
            http,
            table,
        }
    }

    /// Reads what the guest has handed to `finish`, and adds the counts in it. See [`pack::read_answer`] for `room`.
    #[inline]
    fn read_answer<'a>(
        &self,
        bytes: &'a [u8],
        room: usize,
    ) -> Result<Answer<OutputRefs<'a>>, Breach> {
        let answer = pack::take_counts(bytes, |name, amount| self.counters.add(name, amount))?;
        pack::read_answer(answer, room)
    }

    /// Gives an instance that has not run yet more than the usual.
    pub fn change_wasi(&mut self, preview_1: bool, change: impl FnOnce(&mut WasiCtxBuilder)) {
        let mut builder = wasi(&self.log);
        change(&mut builder);
        if preview_1 {
            self.wasi_p1 = Some(builder.build_p1().into())
        } else {
            self.wasi = builder.build()
        }
    }
}

fn wasi(log: &GuestLog) -> WasiCtxBuilder {
    let mut builder = WasiCtx::builder();
    builder
        .stdout(log.writer(Stream::Stdout))
        .stderr(log.writer(Stream::Stderr))
        .max_random_size(MAX_RANDOM_BYTES);
    builder
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false);
    builder
}

/// Language runtimes import all of WASI whether they use it or not. So all of it is linked, and
/// what is not allowed fails when it is called.
pub(super) fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    host::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    add_second_host(&mut linker)?;
    state::add_to_linker(&mut linker)?;
    http::free_request_options(&mut linker)?;
    http::name_body_errors(&mut linker)?;
    Ok(linker)
}

/// The host interface of contract 2.0.0: that of the first, and `finish`.
fn add_second_host(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut interface = linker.instance("wasmill:plugin/host@2.0.0")?;
    interface.func_wrap("log", |mut store, (level, text)| {
        host::Host::log(store.data_mut(), level, text);
        Ok(())
    })?;
    interface.func_wrap("count", count)?;
    interface.func_wrap("finish", |store, arguments| match store.data().batch {
        Some(_) => batch::finish(store, arguments),
        None => packed::finish(store, arguments),
    })
}

/// The name is read in place.
fn count(
    mut store: StoreContextMut<'_, State>,
    (name, amount): (WasmStr, u64),
) -> wasmtime::Result<()> {
    let name = name.to_str(&store)?;
    store.data().counters.add(name.as_bytes(), amount);
    store.data_mut().hook.in_quick_import();
    Ok(())
}

/// Commands for preview 1 run as they are. The stock adapter would turn every exit code but 0 into
/// 1, and it keeps its state in pages that some runtimes, AssemblyScript's for one, take for their own.
pub(super) fn command_linker(engine: &Engine) -> wasmtime::Result<wasmtime::Linker<State>> {
    let mut linker = wasmtime::Linker::new(engine);
    wasmtime_wasi::p1::add_to_linker_async(&mut linker, |state: &mut State| {
        state.hook.in_import();
        state
            .wasi_p1
            .get_or_insert_with(|| wasi(&state.log).build_p1().into())
    })?;
    // Replaces wasmtime's own version, which traps on an exit code above 125.
    let exit = |code: i32| -> wasmtime::Result<()> { Err(I32Exit(code).into()) };
    linker
        .allow_shadowing(true)
        .func_wrap("wasi_snapshot_preview1", "proc_exit", exit)?;
    Ok(linker)
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.hook.in_import();
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.hook.in_import();
        WasiHttpCtxView {
            hooks: &mut self.http_access,
            table: &mut self.table,
            ctx: &mut self.http,
        }
    }
}

impl host::Host for State {
    fn log(&mut self, level: host::Level, text: String) {
        self.hook.in_import();
        self.log.line(level, &text);
    }

    fn count(&mut self, name: String, amount: u64) {
        self.hook.in_quick_import();
        self.counters.add(name.as_bytes(), amount);
    }
}

/// What wasmtime may copy out of a guest beyond `limits.output`: it counts the lists' own bytes too.
pub const COPY_SLACK: usize = 4 << 20;
