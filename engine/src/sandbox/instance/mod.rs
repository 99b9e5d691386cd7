//! A warm instance of a handler, and one metered call on it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::OwnedSemaphorePermit;
use wasmill_core::policy::cost::Cost;
use wasmtime::Store;
use wasmtime::component::TypedFunc;

use super::abi::{Answer, Message};
use super::capacity::InstanceSlot;
use super::command;
use super::fault::{Fault, FaultKind};
use super::host::{Environment, MAX_HANDLES, State};
use super::inspector::CallInspector;
use super::load::{Code, Entry, Template};
use super::meter::{self, CallTimer, SLICE_FUEL, Timed};

/// What wasmtime may copy out of a guest beyond `limits.output`: it counts the lists' own bytes too.
const COPY_SLACK: usize = 4 << 20;

type Handle = TypedFunc<(Message<'static>,), (Answer,)>;

#[derive(Clone)]
enum Run {
    Preview1(wasmtime::TypedFunc<(), ()>),
    Preview2(TypedFunc<(), (Result<(), ()>,)>),
}

enum Function {
    Handle(Handle),
    Run(Run),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum InitError {
    #[error("its functions do not match plugin.wit: {0}")]
    Signature(String),
    #[error("its `init` refused the settings: {0}")]
    Refused(String),
    #[error("its `init` failed: {0}")]
    Fault(Fault),
}

pub struct Call {
    pub result: Result<Answer, Fault>,
    pub cost: Cost,
    pub ended: Instant,
}

pub struct Instance {
    store: Store<State>,
    /// Dropped after the store, which is what occupies it.
    _pool_slot: Option<OwnedSemaphorePermit>,
    timer: CallTimer,
    _inspector: Arc<CallInspector>,
    function: Function,
    /// Memory in use after `init`.
    baseline: usize,
    /// False after a fault, and during a call, so that a cancelled one leaves it false.
    sound: bool,
    /// What earlier calls had added to the memory when the last one began.
    inherited: usize,
    calls: u64,
}

impl Instance {
    /// Instantiates the code and runs its `init`, under the limits of a call.
    pub async fn new(
        code: &Code,
        environment: &Arc<Environment>,
        slot: InstanceSlot,
    ) -> Result<Self, InitError> {
        let config = &environment.config;
        let (pooled, _pool_slot) = code
            .pooled
            .as_ref()
            .and_then(|pooled| pooled.try_slot(config.limits.memory.0))
            .unzip();
        let template = pooled.unwrap_or(&code.template);
        let mut store = Store::new(template.engine(), State::new(environment, slot));
        store.limiter_async(|state| &mut state.limiter);
        store.call_hook(meter::hook);
        store.set_hostcall_fuel(config.limits.output.0 + COPY_SLACK);
        store.set_max_component_handles(MAX_HANDLES);
        let timer = CallTimer::new(store.data().meter.clone());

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
            let (init, handle) = match entry {
                Entry::Plugin { init, handle } => (init, handle),
                Entry::Command(run) => {
                    return Ok(instance
                        .get_typed_func(&mut store, run)
                        .map(Run::Preview2)
                        .map(Function::Run)
                        .map_err(mismatch));
                }
            };
            let init = instance.get_typed_func::<(&str,), (Result<(), String>,)>(&mut store, init);
            let (init, handle) = match (init, instance.get_typed_func(&mut store, handle)) {
                (Ok(init), Ok(handle)) => (init, Function::Handle(handle)),
                (Err(error), _) | (_, Err(error)) => return Ok(Err(mismatch(error))),
            };
            let (answer,) = init.call_async(&mut store, (&config.settings,)).await?;
            Ok(answer
                .map(|()| handle)
                .map_err(|reason| InitError::Refused(config.secrets.hide_and_cut(&reason, 2000))))
        };
        let started = timer
            .time(config.limits.timeout.0, pin!(start))
            .await
            .result;
        let function = conclude(&mut store, started).map_err(InitError::Fault)?.0?;
        store.data_mut().http_access.open = true;
        let baseline = store.data().limiter.slot.memory();
        let _inspector = environment.inspectors.add(CallInspector {
            meter: timer.meter.clone(),
            log: store.data().log.clone(),
        });
        Ok(Self {
            store,
            _pool_slot,
            timer,
            _inspector,
            function,
            baseline,
            sound: true,
            inherited: 0,
            calls: 0,
        })
    }

    pub async fn call(&mut self, message: Message<'_>) -> Call {
        let limits = self.store.data().environment.config.limits;
        let fuel = self
            .timer
            .meter
            .give_fuel(limits.fuel.map_or(u64::MAX, u64::from));
        self.sound = false;
        self.inherited = self.growth();
        self.calls += 1;
        self.store.data().log.begin(&message);

        let Timed {
            result,
            running,
            waiting,
            ended,
        } = match self.function {
            Function::Handle(handle) => {
                // SAFETY: the two types differ only in a lifetime, which has no bearing on the check
                // of the function's type. The message is copied into the guest, and not kept.
                #[allow(unsafe_code)]
                let handle = unsafe {
                    TypedFunc::<(Message<'_>,), (Answer,)>::new_unchecked(*handle.func())
                };
                let timed = {
                    // Pinned where it is made, since it is too large to move for every message.
                    let call = pin!(async {
                        self.store.set_fuel(fuel)?;
                        handle.call_async(&mut self.store, (message,)).await
                    });
                    self.timer.time(limits.timeout.0, call).await
                };
                timed.map(|result| conclude(&mut self.store, result).map(|((answer,), _)| answer))
            }
            // Boxed, so that its future does not weigh on the usual kind of call.
            Function::Run(ref run) => Box::pin(self.run(run.clone(), &message, fuel)).await,
        };
        let result = result.and_then(|answer| {
            Fault::check(answer.as_deref().unwrap_or_default(), &limits).map(|()| answer)
        });
        // A command can run only once.
        self.sound = result.is_ok() && matches!(self.function, Function::Handle(_));
        let fuel = fuel.saturating_sub(self.store.get_fuel().unwrap_or(0));
        Call {
            result,
            cost: Cost {
                fuel,
                running,
                waiting,
            },
            ended,
        }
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

    /// False after a fault, and once memory has crept halfway from its start to its limit.
    pub fn is_reusable(&self) -> bool {
        self.sound && self.growth() <= self.headroom() / 2 && !self.slot().is_overdrawn()
    }

    /// Whether what earlier calls left behind may be to blame for `fault`. Memory can double in
    /// one step, and open handles cannot be counted, so replacing an instance early is not enough.
    pub fn may_have_leaked(&self, fault: &Fault) -> bool {
        match fault.kind {
            FaultKind::Memory => self.inherited > self.headroom() / 16,
            FaultKind::Handles => self.calls > 1,
            _ => false,
        }
    }

    pub fn slot(&self) -> &InstanceSlot {
        &self.store.data().limiter.slot
    }

    fn growth(&self) -> usize {
        self.slot().memory() - self.baseline
    }

    fn headroom(&self) -> usize {
        self.store.data().environment.config.limits.memory.0 - self.baseline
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
