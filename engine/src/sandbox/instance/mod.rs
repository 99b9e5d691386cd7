//! A warm instance of a handler, and metered calls on it.

pub(super) mod batch;
pub(super) mod packed;

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::OwnedSemaphorePermit;
use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;
use wasmtime::Store;
use wasmtime::component::TypedFunc;

use super::abi::{Answer, Contract, Message, Output};
use super::call::{Call, CallObserver};
use super::capacity::InstanceSlot;
use super::command;
use super::fault::{Fault, FaultKind};
use super::host::Services;
use super::host::hook::{SLICE_FUEL, hook};
use super::host::{COPY_SLACK, State};
use super::inspector::CallInspector;
use super::load::{Code, Entry, Template};
use super::memory::MAX_HANDLES;
use super::meter::{CallTimer, Timed};
use super::pack::OutputRefs;
use super::state::SharedState;
use super::wear::{MemoryUse, Wear};
use crate::telemetry::Traces;
use packed::HandlePack;

type Handle = TypedFunc<(Message<'static>,), (Answer,)>;

#[derive(Clone)]
enum Run {
    Preview1(wasmtime::TypedFunc<(), ()>),
    Preview2(TypedFunc<(), (Result<(), ()>,)>),
}

enum Function {
    Handle(Handle),
    HandlePack(HandlePack),
    Run(Run),
}

/// Which of a handler's functions is called.
#[derive(Clone, Copy, PartialEq)]
pub enum Export {
    Handle,
    /// Each message stands for a timer.
    HandleTimer,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum InitError {
    #[error("its functions do not match plugin.wit: {0}")]
    Signature(String),
    #[error("its `init` refused the settings: {0}")]
    Refused(String),
    #[error("its `init` failed: {0}")]
    Fault(Fault),
    #[error(
        "it takes one message at a time, and the subscription has `batch`; remove that, or write a batch handler as `wasmill new --batch` does"
    )]
    TakesNoBatches,
}

/// Calls that have all ended with an answer.
pub struct Progress {
    pub answers: usize,
    /// What the observer said after the last.
    pub is_wanted: bool,
}

/// A call that has ended in a fault, which the observer has not seen.
pub struct Faulted {
    pub index: usize,
    /// The guest went wrong after it had answered for this message.
    pub was_answered: bool,
    pub call: Call,
}

pub struct Instance {
    store: Store<State>,
    /// Dropped after the store, which is what occupies it.
    _pool_slot: Option<OwnedSemaphorePermit>,
    timer: CallTimer,
    _inspector: Arc<CallInspector>,
    function: Function,
    /// Only if the version is to be called with batches.
    handle_batch: Option<HandlePack>,
    handle_timer: Option<HandlePack>,
    /// False after a fault, and during a call, so that a cancelled one leaves it false.
    sound: bool,
}

impl Instance {
    /// Instantiates the code and runs its `init`, under the limits of a call.
    pub async fn new(
        code: &Code,
        services: &Services,
        slot: InstanceSlot,
    ) -> Result<Self, InitError> {
        let config = &services.environment.config;
        let (pooled, _pool_slot) = code
            .pooled
            .as_ref()
            .and_then(|pooled| pooled.try_slot(config.limits.memory.0))
            .unzip();
        let template = pooled.unwrap_or(&code.template);
        let mut store = Store::new(template.engine(), State::new(services, slot));
        store.limiter_async(|state| &mut state.limiter);
        store.call_hook(hook);
        store.set_hostcall_fuel(config.limits.output.0 + COPY_SLACK);
        store.set_max_component_handles(MAX_HANDLES);
        let timer = CallTimer::new(store.data().meter.clone());

        let mut handle_batch = None;
        let mut handle_timer = None;
        let start = async {
            store.fuel_async_yield_interval(Some(SLICE_FUEL))?;
            // `limits.fuel` is sized for one message. Starting a language's runtime takes far more.
            store.set_fuel(u64::MAX)?;
            let mismatch = |error| InitError::Signature(format!("{error:#}"));
            let (instance, entry) = match template {
                Template::Component(template, entry) => {
                    (template.instantiate_async(&mut store).await?, entry)
                }
                Template::Module(template) => {
                    let start = template
                        .instantiate_async(&mut store)
                        .await?
                        .get_typed_func(&mut store, "_start");
                    return Ok(start
                        .map(Run::Preview1)
                        .map(Function::Run)
                        .map_err(mismatch));
                }
            };
            let (contract, init, handle, batch, timer) = match entry {
                Entry::Plugin {
                    contract,
                    init,
                    handle,
                    batch,
                    timer,
                } => (contract, init, handle, batch, timer),
                Entry::Command(run) => {
                    return Ok(instance
                        .get_typed_func(&mut store, run)
                        .map(Run::Preview2)
                        .map(Function::Run)
                        .map_err(mismatch));
                }
            };
            let init = instance.get_typed_func::<(&str,), (Result<(), String>,)>(&mut store, init);
            let handle = match contract {
                Contract::V1 => instance
                    .get_typed_func(&mut store, handle)
                    .map(Function::Handle),
                Contract::V2 => instance
                    .get_typed_func(&mut store, handle)
                    .map(Function::HandlePack),
            };
            let (init, handle) = match (init, handle) {
                (Ok(init), Ok(handle)) => (init, handle),
                (Err(error), _) | (_, Err(error)) => return Ok(Err(mismatch(error))),
            };
            let timer = timer.map(|timer| instance.get_typed_func(&mut store, timer));
            handle_timer = match timer.transpose() {
                Ok(function) => function,
                Err(error) => return Ok(Err(mismatch(error))),
            };
            let (answer,) = init.call_async(&mut store, (&config.settings,)).await?;
            if let Err(reason) = answer {
                let reason = config.secrets.hide_and_cut(&reason, 2000);
                return Ok(Err(InitError::Refused(reason)));
            }
            if let Some(entry) = batch.as_ref().filter(|_| config.is_batched) {
                handle_batch = batch::function(&instance, entry, &mut store).await?;
            }
            Ok(Ok(handle))
        };
        let started = timer
            .time(config.limits.timeout.0, pin!(start))
            .await
            .result;
        let function = conclude(&mut store, started).map_err(InitError::Fault)?.0?;
        if config.is_batched && handle_batch.is_none() {
            return Err(InitError::TakesNoBatches);
        }
        store.data_mut().http_access.open = true;
        let memory = MemoryUse::of(&store.data().limiter.slot);
        store.data_mut().wear = Wear::new(memory, config.limits.memory.0);
        let _inspector = services.inspectors.add(CallInspector {
            meter: timer.meter.clone(),
            log: store.data().log.clone(),
        });
        Ok(Self {
            store,
            _pool_slot,
            timer,
            _inspector,
            function,
            handle_batch,
            handle_timer,
            sound: true,
        })
    }

    /// Calls the message at `first`, and as many after it as the handler takes at once and the observer wants.
    pub async fn call_some(
        &mut self,
        export: Export,
        messages: &[Message<'_>],
        first: usize,
        observer: &Arc<dyn CallObserver>,
    ) -> Result<Progress, Faulted> {
        let message = &messages[first];
        let call = match &self.function {
            _ if export == Export::HandleTimer => match self.handle_timer {
                Some(handle) => {
                    let messages = &messages[first..];
                    return Box::pin(self.call_pack(handle, messages, first, observer)).await;
                }
                None => Call {
                    result: Err(Fault::new(
                        FaultKind::Trap,
                        "a timer is due, and the handler has no function for timers",
                    )),
                    cost: Cost::default(),
                    ended: Instant::now(),
                    contact: Contact::None,
                },
            },
            &Function::HandlePack(handle) => {
                return self
                    .call_pack(handle, &messages[first..], first, observer)
                    .await;
            }
            &Function::Handle(handle) => {
                let fuel = self.begin_call(&messages[first..=first]);
                let timed = self.handle(handle, message, fuel).await;
                let call = self.end_call(timed, fuel);
                self.sound = call.result.is_ok();
                call
            }
            // A command can run only once, so its instance stays unsound.
            Function::Run(run) => {
                let run = run.clone();
                let fuel = self.begin_call(&messages[first..=first]);
                // Boxed, so that its future does not weigh on the usual kinds of call.
                let timed = Box::pin(self.run(run, message, fuel)).await;
                self.end_call(timed, fuel)
            }
        };
        if call.result.is_err() {
            return Err(Faulted {
                index: first,
                was_answered: false,
                call,
            });
        }
        Ok(Progress {
            answers: 1,
            is_wanted: observer.ended(first, call),
        })
    }

    /// Begins the call of the first of the messages that go into the guest together. Returns its fuel.
    fn begin_call(&mut self, messages: &[Message<'_>]) -> u64 {
        self.sound = false;
        let state = self.store.data_mut();
        state
            .wear
            .begin_call(MemoryUse::of(&state.limiter.slot), messages.len() > 1);
        state.log.begin(messages, state.traces.as_ref());
        if let Some(access) = &state.state {
            access.lock().restart_call();
        }
        let fuel = state.environment.config.limits.fuel;
        state.meter.give_fuel(fuel.map_or(u64::MAX, u64::from))
    }

    fn end_call(&mut self, timed: Timed<Result<Answer, Fault>>, fuel: u64) -> Call {
        let limits = &self.store.data().environment.config.limits;
        let timed = timed.map(|result| {
            let answer = result?;
            let outputs = answer.iter().flatten().map(Output::borrowed);
            Fault::check(&OutputRefs::from_iter(outputs), limits)?;
            Ok(answer)
        });
        let fuel_left = self.store.get_fuel().unwrap_or(0);
        let request = self.store.data().http_access.end_call();
        Call::new(timed, fuel.saturating_sub(fuel_left), &request)
    }

    async fn handle(
        &mut self,
        handle: Handle,
        message: &Message<'_>,
        fuel: u64,
    ) -> Timed<Result<Answer, Fault>> {
        let timeout = self.store.data().environment.config.limits.timeout.0;
        // SAFETY: the two types differ only in a lifetime, which has no bearing on the check
        // of the function's type. The message is copied into the guest, and not kept.
        #[allow(unsafe_code)]
        let handle =
            unsafe { TypedFunc::<(&Message<'_>,), (Answer,)>::new_unchecked(*handle.func()) };
        let timed = {
            // Pinned where it is made, since it is too large to move for every message.
            let call = pin!(async {
                self.store.set_fuel(fuel)?;
                handle.call_async(&mut self.store, (message,)).await
            });
            self.timer.time(timeout, call).await
        };
        timed.map(|result| conclude(&mut self.store, result).map(|((answer,), _)| answer))
    }

    async fn run(
        &mut self,
        run: Run,
        message: &Message<'_>,
        fuel: u64,
    ) -> Timed<Result<Answer, Fault>> {
        let limits = self.store.data().environment.config.limits;
        let stdout = command::connect(
            self.store.data_mut(),
            message,
            matches!(run, Run::Preview1(_)),
        );
        let call = async {
            self.store.set_fuel(fuel)?;
            command::exit_code(match run {
                _ if message.value.is_none() => Ok(Ok(())),
                Run::Preview1(start) => start.call_async(&mut self.store, ()).await.map(Ok),
                Run::Preview2(run) => run
                    .call_async(&mut self.store, ())
                    .await
                    .map(|(status,)| status),
            })
        };
        let timed = self.timer.time(limits.timeout.0, pin!(call)).await;
        timed.map(
            |result| match (conclude(&mut self.store, result), stdout.contents()) {
                (_, stdout) if stdout.len() > limits.output.0 => Err(Fault::output(&limits)),
                (Ok(_), _) if message.value.is_none() => {
                    Ok(Ok(vec![command::carry_over(message, None)]))
                }
                (ended, stdout) => {
                    ended.map(|(code, stderr)| command::answer(message, code, &stdout, &stderr))
                }
            },
        )
    }

    /// Gives it what the next calls need besides their messages.
    pub fn lend(&mut self, state: Option<SharedState>, traces: Option<Arc<Traces>>) {
        let own = self.store.data_mut();
        own.state = state;
        own.traces = traces;
    }

    /// False after a fault, and once it is worn out.
    pub fn is_reusable(&self) -> bool {
        self.sound
            && self
                .store
                .data()
                .wear
                .allows_call(MemoryUse::of(self.slot()))
    }

    /// Whether other messages, or what their calls left behind, may be to blame for `fault`.
    pub fn may_have_leaked(&self, fault: &Fault) -> bool {
        self.store.data().wear.may_have_caused(fault)
    }

    pub fn slot(&self) -> &InstanceSlot {
        &self.store.data().limiter.slot
    }
}

/// Closes the call's log. Returns the result with the guest's last words, or explains the error by them.
fn conclude<T>(
    store: &mut Store<State>,
    result: wasmtime::Result<T>,
) -> Result<(T, String), Fault> {
    let state = store.data_mut();
    let stderr_tail = state.log.end();
    let denied = state.limiter.denied.take();
    match result {
        Ok(value) => Ok((value, stderr_tail)),
        Err(error) => Err(Fault::explain(
            &error,
            &state.environment.config.limits,
            denied,
            &stderr_tail,
        )),
    }
}
