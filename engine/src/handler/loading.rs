//! Loads versions in the background: the one that is configured, and those that the history calls for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;
use tracing::{debug, warn};
use wasmill_core::cluster::versions::VersionId;

use super::code::{Latest, Upload, Wasm, latest_upload};
use super::state::{Configured, Failure, Refused};
use super::{Handler, Inner, Refusal, Spec, Version};
use crate::config::{self, Location};

const RETRY_AFTER: Duration = Duration::from_secs(10);

/// Why the configured version is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// The subscription does not start before this has ended.
    NewConfig,
    NewCode,
    /// Time has passed. Code that has failed to start is not tried again.
    Routine,
}

/// A newer task takes the place of an older one, so that an `init` that hangs cannot hold up its fix.
#[derive(Default)]
pub(super) struct Tasks {
    reading: Option<(Occasion, AbortHandle)>,
    fetching: Option<(VersionId, AbortHandle)>,
    next_reading: Option<Instant>,
}

impl Tasks {
    pub fn is_reading_new_config(&self) -> bool {
        matches!(self.reading, Some((Occasion::NewConfig, _)))
    }

    pub fn cancel(&mut self) {
        self.reading.take().inspect(|(_, task)| task.abort());
        self.fetching.take().inspect(|(_, task)| task.abort());
    }
}

/// An abort comes too late for a task that is past its last wait, so each checks that it is still the one.
fn finish<T>(slot: &mut Option<(T, AbortHandle)>) -> bool {
    slot.take_if(|(_, task)| task.id() == tokio::task::id())
        .is_some()
}

impl Handler {
    /// Reads the code again in the background.
    pub fn reload(self: &Arc<Self>) {
        self.start_reading(&mut self.inner.lock(), Occasion::NewCode);
    }

    pub(super) fn start_reading(self: &Arc<Self>, inner: &mut Inner, mut occasion: Occasion) {
        if inner.tasks.is_reading_new_config() {
            occasion = Occasion::NewConfig;
        }
        let (handler, config) = (self.clone(), inner.state.config.clone());
        let task = self.control.spawn(async move {
            let read = handler.read_configured(&config, occasion).await;
            let inner = &mut *handler.inner.lock();
            if finish(&mut inner.tasks.reading) {
                read.into_iter()
                    .for_each(|read| inner.state.take_configured(read));
                inner.tasks.next_reading = next_reading(inner).map(|wait| Instant::now() + wait);
                handler.settle(inner);
            }
        });
        let older = inner.tasks.reading.replace((occasion, task.abort_handle()));
        older.inspect(|(_, task)| task.abort());
    }

    /// The version that `config` and its code now stand for. `None` if that has failed before, on a routine look.
    pub(super) async fn read_configured(
        &self,
        config: &config::Handler,
        occasion: Occasion,
    ) -> Option<Result<Configured, Refused>> {
        let upload = self.latest_upload(config);
        let refused = |spec, why| Refused {
            spec,
            upload: upload.clone(),
            why,
        };
        let (latest, outage) = match self.latest(config).await {
            Ok(found) => found,
            Err(why) => return Some(Err(refused(None, why))),
        };
        let (spec, wasm) = match latest {
            Latest::Here(wasm) => (Spec::new(&wasm.sha256, config), Some(wasm)),
            Latest::Remote(sha256) => (Spec::new(&sha256, config), None),
        };
        let has_failed = |earlier: &Refused| {
            earlier.spec.as_ref() == Some(&spec) && earlier.why.is_of_the_code()
        };
        if occasion == Occasion::Routine
            && self
                .inner
                .lock()
                .state
                .refused
                .as_ref()
                .is_some_and(has_failed)
        {
            return None;
        }
        Some(match self.start(&spec, wasm, config).await {
            Ok((wasm, version)) => Ok(Configured {
                id: spec.id(),
                spec,
                wasm,
                version,
                upload,
                outage,
            }),
            Err(why) => Err(refused(Some(spec), why)),
        })
    }

    fn latest_upload(&self, config: &config::Handler) -> Option<Upload> {
        let Location::Cluster(name) = &config.location else {
            return None;
        };
        latest_upload(&self.inner.lock().state.sources.uploads, name).cloned()
    }

    /// Where a remote location cannot be asked, it is taken to hold what it last did. Then this says why.
    async fn latest(&self, config: &config::Handler) -> Result<(Latest, Option<String>), Refusal> {
        let (sources, last) = {
            let state = &self.inner.lock().state;
            (state.sources.clone(), state.stored.configured.clone())
        };
        let location = &config.location;
        let last =
            last.filter(|last| location.is_remote() && last.location == location.to_string());
        let is_pinned = matches!(location, Location::Registry(artifact) if artifact.reference.digest().is_some());
        if let Some(last) = last.as_ref().filter(|_| is_pinned) {
            return Ok((Latest::Remote(last.sha256.clone()), None));
        }
        match (sources.latest(location).await, last) {
            (Ok(latest), _) => Ok((latest, None)),
            (Err(why), Some(last)) => {
                let outage = format!("the code that it last stood for is used, since {why}");
                Ok((Latest::Remote(last.sha256), Some(outage)))
            }
            (Err(why), None) => Err(why),
        }
    }

    /// A version that is refused is not started, and one that is loaded is not made again.
    async fn start(
        &self,
        spec: &Spec,
        wasm: Option<Wasm>,
        config: &config::Handler,
    ) -> Result<(Wasm, Option<Arc<Version>>), Refusal> {
        let wasm = match wasm {
            Some(wasm) => wasm,
            None => self.find_code(&config.location, &spec.sha256).await?,
        };
        {
            let (state, id) = (&self.inner.lock().state, spec.id());
            let loaded = state
                .loaded
                .get(&id)
                .filter(|version| version.config().runs_alike(config));
            if loaded.is_some() || state.objection(&id, config).is_some() {
                // The version's copy is shared with other subscriptions, and one that was read again is not.
                let wasm = loaded.map_or(wasm, |version| version.wasm.clone());
                return Ok((wasm, loaded.cloned()));
            }
        }
        let version = self
            .factory
            .make(spec.clone(), wasm, config.clone())
            .await?;
        Ok((version.wasm.clone(), Some(version)))
    }

    /// From memory, from the disk, or else from the node's own location.
    async fn find_code(&self, location: &Location, sha256: &str) -> Result<Wasm, Refusal> {
        let (in_memory, sources) = {
            let state = &self.inner.lock().state;
            (state.code(sha256), state.sources.clone())
        };
        if let Some(wasm) = in_memory {
            return Ok(wasm);
        }
        let (store, wanted) = (self.store.clone(), sha256.to_owned());
        match tokio::task::spawn_blocking(move || store?.code(&wanted)).await {
            Ok(Some(wasm)) => Ok(wasm),
            _ => sources.fetch(location, sha256).await,
        }
    }

    /// Any version that the node knows of, with the node's present secrets.
    pub(super) async fn load_version(&self, id: &str) -> Result<Arc<Version>, Refusal> {
        let (spec, config) = {
            let state = &self.inner.lock().state;
            let spec = state.spec(id).ok_or(Refusal::NotHere)?;
            (spec.clone(), state.config_of(spec)?)
        };
        let wasm = self.find_code(&config.location, &spec.sha256).await?;
        self.factory.make(spec, wasm, config).await
    }

    /// Whether the version that runs would start with the secrets in `config`.
    pub(super) async fn try_secrets(&self, config: &config::Handler) -> Result<(), Refusal> {
        let renewed = {
            let state = &self.inner.lock().state;
            let renew = |version: &Arc<Version>| {
                let provenance = state.provenance(&version.spec);
                Some((
                    version.clone(),
                    config.with_terms(&version.spec.terms, provenance).ok()?,
                ))
            };
            state.current().and_then(renew)
        };
        if let Some((version, config)) = renewed {
            self.factory
                .make(version.spec.clone(), version.wasm.clone(), config)
                .await?;
        }
        Ok(())
    }

    pub(super) fn start_fetching(self: &Arc<Self>, inner: &mut Inner, id: VersionId) {
        if inner
            .tasks
            .fetching
            .as_ref()
            .is_some_and(|(under_way, _)| *under_way == id)
        {
            return;
        }
        let (handler, version) = (self.clone(), id.clone());
        let task = self.control.spawn(async move {
            let loaded = handler.load_version(&version).await;
            let inner = &mut *handler.inner.lock();
            if finish(&mut inner.tasks.fetching) {
                take_version(inner, version, loaded);
                handler.settle(inner);
            }
        });
        let older = inner.tasks.fetching.replace((id, task.abort_handle()));
        older.inspect(|(_, task)| task.abort());
    }

    /// Looks at a tag again, or tries again what could not be fetched.
    pub(super) fn load_what_is_due(self: &Arc<Self>, inner: &mut Inner) {
        let is_due = |at: Instant| at <= Instant::now();
        if inner.tasks.reading.is_none() && inner.tasks.next_reading.is_some_and(is_due) {
            self.start_reading(inner, Occasion::Routine);
        }
        if inner.tasks.fetching.is_none()
            && let Some((id, failed_at)) = inner.state.next_to_retry()
            && is_due(failed_at + RETRY_AFTER)
        {
            self.start_fetching(inner, id);
        }
    }
}

fn take_version(inner: &mut Inner, id: VersionId, loaded: Result<Arc<Version>, Refusal>) {
    let state = &mut inner.state;
    let (subscription, earlier) = (&*state.name, state.failures.remove(&id));
    let error = match loaded {
        Ok(version) => return drop(state.loaded.insert(id, version)),
        Err(error) => error,
    };
    let why = match state.loaded.contains_key(&id) {
        true => format!("it keeps its earlier secrets, since {error}"),
        false => error.to_string(),
    };
    if matches!(error, Refusal::NotHere) || earlier.is_some_and(|earlier| earlier.why == why) {
        debug!(
            subscription,
            version = id,
            reason = why,
            "a version cannot be loaded"
        );
    } else {
        warn!(
            subscription,
            version = id,
            reason = why,
            "a version cannot be loaded"
        );
    }
    state.failures.insert(
        id,
        Failure {
            at: Instant::now(),
            why,
        },
    );
}

/// Files are watched, and uploads are announced. Only a tag, and what could not be fetched, need another look.
fn next_reading(Inner { state, .. }: &Inner) -> Option<Duration> {
    let location = &state.config.location;
    let is_missing = state
        .refused
        .as_ref()
        .is_some_and(|refused| !refused.why.is_of_the_code());
    let retry = (is_missing && location.is_remote()).then_some(RETRY_AFTER);
    let refresh = match location {
        Location::Registry(artifact) if artifact.reference.digest().is_none() => {
            Some(artifact.refresh)
        }
        _ => None,
    };
    retry.into_iter().chain(refresh).min()
}
