//! One entry into the guest for a pack of messages, with a metered call for each.
//!
//! The import `finish` suspends the guest, as a generator would be. So the code that drives the
//! calls is a plain loop outside the guest, which times each as it does a call of contract 1.0.0.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use wasmtime::StoreContextMut;
use wasmtime::component::{LinkerInstance, TypedFunc, WasmList};

use super::wear::MemoryUse;
use super::{COPY_SLACK, Call, Faulted, Instance, conclude};
use crate::sandbox::abi::{Answer, Message};
use crate::sandbox::fault::Fault;
use crate::sandbox::host::State;
use crate::sandbox::pack::{self, Breach, Pack};

pub(super) type HandlePack = TypedFunc<(&'static [u8],), ()>;

/// Where `finish` and the loop hand values to each other.
#[derive(Default)]
pub(in crate::sandbox) struct Exchange {
    finished: Option<Finished>,
    continues: Option<bool>,
}

/// What the guest gave to `finish`, and how the store then stood.
struct Finished {
    index: usize,
    answer: Result<Answer, Breach>,
    fuel_left: u64,
    memory: MemoryUse,
}

enum Step {
    Finished(Finished),
    Returned,
}

pub(in crate::sandbox) fn add_finish(host: &mut LinkerInstance<'_, State>) -> wasmtime::Result<()> {
    host.func_wrap_async("finish", |store, (index, answer)| {
        Box::new(finish(store, index, answer))
    })
}

async fn finish(
    mut store: StoreContextMut<'_, State>,
    index: u32,
    answer: WasmList<u8>,
) -> wasmtime::Result<(bool,)> {
    let state = store.data();
    let limits = state.environment.config.limits;
    let exchange = state.exchange.as_ref().ok_or(Breach::OutsideCall)?;
    let finished = Finished {
        index: index as usize,
        answer: pack::read_answer(answer.as_le_slice(&store), limits.output.0 + COPY_SLACK),
        fuel_left: store.get_fuel()?,
        memory: MemoryUse::of(&state.limiter.slot),
    };
    exchange.lock().finished = Some(finished);
    let exchange = exchange.clone();
    // No waker is needed: the loop polls again as soon as it has decided.
    let reply = || exchange.lock().continues.take();
    let continues = poll_fn(|_| reply().map_or(Poll::Pending, Poll::Ready)).await;
    let state = store.data_mut();
    state.hook.in_import();
    state.limiter.denied = None;
    store.set_fuel(limits.fuel.map_or(u64::MAX, u64::from))?;
    Ok((continues,))
}

/// Runs the guest up to its next `finish`, or until it returns.
fn next_step(
    mut guest: Pin<&mut impl Future<Output = wasmtime::Result<()>>>,
    exchange: &Mutex<Exchange>,
) -> impl Future<Output = wasmtime::Result<Step>> {
    poll_fn(move |task| match guest.as_mut().poll(task) {
        Poll::Ready(result) => Poll::Ready(result.map(|()| Step::Returned)),
        Poll::Pending => match exchange.lock().finished.take() {
            Some(finished) => Poll::Ready(Ok(Step::Finished(finished))),
            None => Poll::Pending,
        },
    })
}

/// Why a pack ended early.
enum PackError {
    Guest(wasmtime::Error),
    Refused(Fault),
}

impl Instance {
    /// Calls the messages that fit one pack. See [`Instance::call_some`].
    pub(super) async fn call_pack(
        &mut self,
        handle: HandlePack,
        messages: &[Message<'_>],
        answered: &mut impl FnMut(Call) -> bool,
    ) -> Result<(), Faulted> {
        let pack = Pack::of(messages);
        let state = self.store.data_mut();
        let limits = state.environment.config.limits;
        let fuel = limits.fuel.map_or(u64::MAX, u64::from);
        let exchange = Arc::clone(state.exchange.get_or_insert_default());
        let log = &self.inspector.log;
        let mut memory = MemoryUse::of(&state.limiter.slot);
        // SAFETY: the two types differ only in a lifetime. The bytes are copied into the guest, and not kept.
        #[allow(unsafe_code)]
        let handle = unsafe { TypedFunc::<(&[u8],), ()>::new_unchecked(*handle.func()) };
        self.sound = false;

        let mut answers = 0;
        let mut continues = true;
        let (index, timed) = {
            let mut guest = pin!(async {
                self.store.set_fuel(fuel)?;
                handle.call_async(&mut self.store, (&pack.bytes,)).await
            });
            loop {
                // What a guest does after it was told to return still counts for its last message.
                let index = if continues { answers } else { answers - 1 };
                if continues {
                    self.wear.begin_call(memory, pack.count > 1);
                    log.begin(&messages[index]);
                }
                self.timer.meter.give_fuel(fuel);
                let step = pin!(next_step(guest.as_mut(), &exchange));
                let (step, timed) = self.timer.time(limits.timeout.0, step).await.split();
                let refuse = |breach| PackError::Refused(Fault::breach(&breach, &limits));
                let finished = match step {
                    Err(error) => break (index, timed.with(Err(PackError::Guest(error)))),
                    Ok(Step::Returned) if continues => {
                        break (index, timed.with(Err(refuse(Breach::NoAnswer))));
                    }
                    Ok(Step::Returned) => break (index, timed.with(Ok(()))),
                    Ok(Step::Finished(finished)) => finished,
                };
                if answers > 0 && (!continues || finished.index == answers - 1) {
                    break (answers - 1, timed.with(Err(refuse(Breach::SecondAnswer))));
                }
                let answer = match finished.answer {
                    _ if finished.index != index => Err(refuse(Breach::WrongIndex)),
                    Err(breach) => Err(refuse(breach)),
                    Ok(answer) => Fault::check(answer, &limits).map_err(PackError::Refused),
                };
                let answer = match answer {
                    Ok(answer) => answer,
                    Err(error) => break (index, timed.with(Err(error))),
                };
                log.end();
                answers += 1;
                memory = finished.memory;
                let call = Call::new(timed.with(Ok(answer)), fuel - finished.fuel_left.min(fuel));
                continues = answered(call) && answers < pack.count && self.wear.allows_call(memory);
                exchange.lock().continues = Some(continues);
            }
        };

        let (ending, timed) = timed.split();
        let ending = match ending {
            Ok(()) => conclude(&mut self.store, Ok(())),
            Err(PackError::Guest(error)) => conclude(&mut self.store, Err(error)),
            Err(PackError::Refused(fault)) => conclude(&mut self.store, Ok(())).and(Err(fault)),
        };
        let Err(fault) = ending else {
            self.sound = true;
            return Ok(());
        };
        let fuel = fuel.saturating_sub(self.store.get_fuel().unwrap_or(0));
        Err(Faulted {
            index,
            call: Call::new(timed.with(Err(fault)), fuel),
        })
    }
}
