//! Turns a handler's file into a version, off the data path.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::cache::Cache;
use super::code::Wasm;
use super::pool::Pool;
use super::progress;
use super::refusal::{Refusal, off_the_runtime};
use crate::sandbox::{Capacity, Code, HttpClient, LoadError, Sandbox, Services};

/// One file's content and code, for as long as any version uses them. Its lock is held while it
/// compiles, so subscriptions that share a file compile it once.
type Slot = Mutex<Option<(Weak<[u8]>, Weak<Code>)>>;

pub struct Loader {
    sandbox: Sandbox,
    capacity: Arc<Capacity>,
    /// The only threads that may run a guest's code.
    workers: Handle,
    cache: Option<Cache>,
    /// `None` denies every request.
    pub(super) http: Option<HttpClient>,
    slots: Mutex<HashMap<Arc<str>, Arc<Slot>>>,
}

impl Loader {
    pub fn new(
        capacity: Arc<Capacity>,
        workers: Handle,
        cache: Option<Cache>,
        http: Option<HttpClient>,
    ) -> Result<Arc<Self>, LoadError> {
        Ok(Arc::new(Self {
            sandbox: Sandbox::new()?,
            capacity,
            workers,
            cache,
            http,
            slots: Mutex::default(),
        }))
    }

    /// Compiles the file, and proves it with a call to `init`.
    pub(super) async fn load(
        self: &Arc<Self>,
        wasm: Wasm,
        services: Services,
    ) -> Result<(Wasm, Arc<Pool>), Refusal> {
        let loader = self.clone();
        let (wasm, code) = off_the_runtime(move || loader.compile(wasm)).await?;
        let pool = Pool::new(code, services, self.capacity.clone());
        // In a set, so that it ends with a reload that is called off.
        let mut init = JoinSet::new();
        let own = pool.clone();
        init.spawn_on(async move { own.lease().await.map(drop) }, &self.workers);
        if let Some(ended) = init.join_next().await {
            ended.map_err(|error| LoadError::Compile(error.to_string()))??;
        }
        Ok((wasm, pool))
    }

    fn compile(&self, wasm: Wasm) -> Result<(Wasm, Arc<Code>), Refusal> {
        let slot = {
            let mut slots = self.slots.lock();
            let in_use = |slot: &Slot| {
                slot.lock()
                    .as_ref()
                    .is_some_and(|(_, code)| code.strong_count() > 0)
            };
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || in_use(slot));
            slots.entry(wasm.sha256.clone()).or_default().clone()
        };
        let mut slot = slot.lock();
        if let Some((bytes, code)) = slot
            .as_ref()
            .and_then(|(bytes, code)| bytes.upgrade().zip(code.upgrade()))
        {
            return Ok((Wasm { bytes, ..wasm }, code));
        }
        let code = Arc::new(match &self.cache {
            Some(cache) => cache.compile(&self.sandbox, &wasm.sha256, &wasm.bytes)?,
            None => progress::report(&wasm.sha256, &wasm.bytes, || {
                self.sandbox.compile(&wasm.bytes)
            })?,
        });
        *slot = Some((Arc::downgrade(&wasm.bytes), Arc::downgrade(&code)));
        Ok((wasm, code))
    }
}
