//! The warm instances of one version.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use crate::sandbox::{
    BatchAnswer, BatchCall, CallObserver, Capacity, Code, Environment, Export, InitError, Instance,
    Message, Services, SharedState,
};
use crate::telemetry::Traces;

/// An instance that has had no call for this long is dropped, unless it has the reserved slot.
const IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum Want {
    Any,
    New,
}

pub struct Pool {
    code: Arc<Code>,
    services: Services,
    capacity: Arc<Capacity>,
    /// The most recently used comes last, so that the others can age out.
    idle: Mutex<Vec<(Box<Instance>, Instant)>>,
    returned: Notify,
    reservation: Arc<Semaphore>,
    /// Lanes wait their turn here, so a busy one cannot take back an instance that another awaits.
    lease_queue: tokio::sync::Mutex<()>,
}

impl Pool {
    pub fn new(code: Arc<Code>, services: Services, capacity: Arc<Capacity>) -> Arc<Self> {
        let pool = Arc::new(Self {
            code,
            services,
            capacity: capacity.clone(),
            idle: Mutex::default(),
            returned: Notify::new(),
            reservation: Arc::new(Semaphore::new(1)),
            lease_queue: tokio::sync::Mutex::new(()),
        });
        tokio::spawn(reap(Arc::downgrade(&pool), capacity));
        pool
    }

    pub fn environment(&self) -> &Environment {
        &self.services.environment
    }

    /// An instance for the caller alone. It waits while the node has no room for another.
    pub async fn lease(self: &Arc<Self>) -> Result<Lease, InitError> {
        Ok(Lease {
            pool: self.clone(),
            instance: Some(self.take(Want::Any).await?),
            state: None,
            traces: None,
        })
    }

    async fn take(&self, want: Want) -> Result<Box<Instance>, InitError> {
        let turn = self.lease_queue.lock().await;
        let slot = loop {
            let idle = self.idle.lock().pop();
            match idle {
                Some((instance, _)) if want == Want::Any => return Ok(instance),
                // It makes room for the new one.
                idle => drop(idle),
            }
            tokio::select! {
                biased;
                Ok(reservation) = self.reservation.clone().acquire_owned() => break self.capacity.reserved_slot(reservation),
                () = self.returned.notified() => {}
                slot = self.capacity.slot() => break slot,
            }
        };
        drop(turn);
        // Boxed, since the future is large and seldom needed.
        let instance = Box::pin(Instance::new(&self.code, &self.services, slot)).await?;
        Ok(Box::new(instance))
    }
}

/// Drops instances that are idle for long, or at all while a call elsewhere waits for room.
async fn reap(pool: Weak<Pool>, capacity: Arc<Capacity>) {
    loop {
        let wanted = capacity.wanted();
        let Some(pool) = pool.upgrade() else { return };
        let spare = |(instance, since): &mut (Box<Instance>, Instant)| {
            !instance.slot().is_reserved() && (capacity.is_wanted() || since.elapsed() >= IDLE)
        };
        let reaped: Vec<_> = pool.idle.lock().extract_if(.., spare).collect();
        drop((reaped, pool));
        // A waiting call says so only once, and an instance may come to rest after that.
        let pause = if capacity.is_wanted() {
            Duration::from_millis(20)
        } else {
            IDLE / 6
        };
        let _ = tokio::time::timeout(pause, wanted).await;
    }
}

/// An instance on loan. It goes back when this is dropped, if it is fit for another call.
pub struct Lease {
    pool: Arc<Pool>,
    instance: Option<Box<Instance>>,
    /// What its calls may read and write.
    pub state: Option<SharedState>,
    /// Those that its messages are in.
    pub traces: Option<Arc<Traces>>,
}

impl Lease {
    /// One that is fit for a call. A new one makes its call even if `init` alone has overdrawn the node's memory.
    async fn instance(&mut self, want: Want) -> Result<&mut Instance, InitError> {
        self.instance
            .take_if(|instance| want == Want::New || !instance.is_reusable());
        let instance = match &mut self.instance {
            Some(instance) => instance,
            // Boxed, since the future is large and seldom needed.
            none => none.insert(Box::pin(self.pool.take(want)).await?),
        };
        instance.lend(self.state.clone(), self.traces.clone());
        Ok(instance)
    }

    /// Makes one try at each message in turn, until the observer has enough or a call ends in a fault.
    /// If a guest goes wrong after it has answered, the observer gets that index once more, with the fault.
    pub async fn call_each(
        &mut self,
        export: Export,
        messages: &[Message<'_>],
        observer: Arc<dyn CallObserver>,
    ) -> Result<(), InitError> {
        let mut next = 0;
        while next < messages.len() {
            let instance = self.instance(Want::Any).await?;
            let faulted = match instance.call_some(export, messages, next, &observer).await {
                Ok(progress) if progress.is_wanted => {
                    next += progress.answers;
                    continue;
                }
                Ok(_) => break,
                Err(faulted) => faulted,
            };
            let is_doubtful = |fault| !faulted.was_answered && instance.may_have_leaked(fault);
            if faulted.call.result.as_ref().is_err_and(is_doubtful) {
                return Box::pin(self.call_afresh(export, &messages[..=faulted.index], &observer))
                    .await;
            }
            observer.ended(faulted.index, faulted.call);
            break;
        }
        Ok(())
    }

    /// Makes one try at a batch. The version must be one that is called with batches.
    pub async fn call_batch(&mut self, messages: &[Message<'_>]) -> Result<BatchCall, InitError> {
        let instance = self.instance(Want::Any).await?;
        let call = instance.call_batch(messages).await;
        // A larger batch is split, which blames no message yet.
        let is_doubtful = messages.len() == 1
            && matches!(&call.answer, BatchAnswer::Faulted(fault) if instance.may_have_leaked(fault));
        if !is_doubtful {
            return Ok(call);
        }
        Ok(self.instance(Want::New).await?.call_batch(messages).await)
    }

    /// Calls the last of `messages` alone. Only an instance without a past can tell whether it is to blame for a fault.
    async fn call_afresh(
        &mut self,
        export: Export,
        messages: &[Message<'_>],
        observer: &Arc<dyn CallObserver>,
    ) -> Result<(), InitError> {
        let instance = self.instance(Want::New).await?;
        if let Err(faulted) = instance
            .call_some(export, messages, messages.len() - 1, observer)
            .await
        {
            observer.ended(faulted.index, faulted.call);
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mut instance) = self
            .instance
            .take()
            .filter(|instance| instance.is_reusable())
        {
            instance.lend(None, None);
            self.pool.idle.lock().push((instance, Instant::now()));
            self.pool.returned.notify_one();
        }
    }
}
