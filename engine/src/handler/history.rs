//! The versions that were rolled back, and keeping them and the last good one across restarts.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tracing::warn;
use wasmill_core::policy::probation::Good;

use super::loader::Wasm;
use super::store::{RolledBack, Store, StoredHistory};
use super::{Refusal, Version, VersionFactory};
use crate::config;

/// Older rollbacks are forgotten. Such a version would only be rolled back once more.
const REMEMBERED: usize = 32;
const MAX_REASON_BYTES: usize = 2048;

#[derive(Clone, PartialEq)]
struct RolledBackVersion {
    sha256: Arc<str>,
    config: config::Handler,
    reason: String,
}

impl RolledBackVersion {
    fn is(&self, wasm: &Wasm, config: &config::Handler) -> bool {
        self.sha256 == wasm.sha256 && self.config.same_terms(config)
    }
}

/// Why the stored last good version cannot be used.
#[derive(Debug, thiserror::Error)]
enum RestoreError {
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("it is damaged")]
    Damaged,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// What the store is known to hold.
#[derive(Default)]
struct Saved {
    version: Weak<Version>,
    passed: bool,
    rolled_back: Vec<RolledBackVersion>,
}

#[derive(Default)]
pub struct History {
    store: Option<Arc<Store>>,
    rolled_back: Mutex<Vec<RolledBackVersion>>,
    /// Locked for the whole of a write, so that an older state cannot land on a newer one.
    saved: Mutex<Saved>,
}

impl History {
    /// Reads the store, and loads the good version in it. A store that is of no use is only a warning.
    pub async fn restore(
        store: Option<Store>,
        factory: &VersionFactory,
        config: &config::Handler,
    ) -> (Self, Option<Good<Arc<Version>>>) {
        let Some(store) = store.map(Arc::new) else {
            return Default::default();
        };
        let mut history = Self {
            store: Some(store.clone()),
            ..Self::default()
        };
        let good = history.read(store.clone(), factory, config).await.unwrap_or_else(|error| {
            warn!(subscription = &*factory.name, path = %store.0.display(), error = error.to_string(), "the stored last good version cannot be used");
            None
        });
        (history, good)
    }

    async fn read(
        &mut self,
        store: Arc<Store>,
        factory: &VersionFactory,
        config: &config::Handler,
    ) -> Result<Option<Good<Arc<Version>>>, RestoreError> {
        let stored = tokio::task::spawn_blocking(move || store.read()).await?;
        let Some((past, wasm)) = stored? else {
            return Ok(None);
        };
        let stored_config = config.with_terms(past.terms).ok_or(RestoreError::Damaged)?;
        let version = factory.make(wasm, stored_config).await?;
        let rolled_back = past.rolled_back.into_iter().filter_map(
            |RolledBack {
                 sha256,
                 terms,
                 reason,
             }| {
                Some(RolledBackVersion {
                    sha256: sha256.into(),
                    config: config.with_terms(terms)?,
                    reason,
                })
            },
        );
        let rolled_back: Vec<_> = rolled_back.collect();
        self.saved = Saved {
            version: Arc::downgrade(&version),
            passed: past.passed,
            rolled_back: rolled_back.clone(),
        }
        .into();
        self.rolled_back = rolled_back.into();
        Ok(Some(Good {
            version,
            passed: past.passed,
        }))
    }

    /// Why this version was rolled back, if it was. `probation = 0` overrules that.
    pub fn objection(&self, wasm: &Wasm, config: &config::Handler) -> Option<String> {
        let rolled_back = self.rolled_back.lock();
        rolled_back
            .iter()
            .find(|each| config.probation > 0 && each.is(wasm, config))
            .map(|each| each.reason.clone())
    }

    /// Returns the reason as it is kept.
    pub fn record_rollback(&self, version: &Version, reason: &str) -> String {
        let config = version.config().clone();
        let mut rolled_back = self.rolled_back.lock();
        let reason = config.secrets.hide_and_cut(reason, MAX_REASON_BYTES);
        if rolled_back.len() >= REMEMBERED {
            rolled_back.remove(0);
        }
        rolled_back.push(RolledBackVersion {
            sha256: version.wasm.sha256.clone(),
            config,
            reason: reason.clone(),
        });
        reason
    }

    pub fn forget_rollback(&self, version: &Version) {
        self.rolled_back
            .lock()
            .retain(|each| !each.is(&version.wasm, version.config()));
    }

    /// Blocks while it writes, which it does only if something has changed.
    pub fn save(&self, good: impl FnOnce() -> Option<Good<Arc<Version>>>) {
        let mut saved = self.saved.lock();
        let (Some(store), Some(Good { version, passed })) = (&self.store, good()) else {
            return;
        };
        let rolled_back = self.rolled_back.lock().clone();
        if saved.version.as_ptr() == Arc::as_ptr(&version)
            && saved.passed == passed
            && saved.rolled_back == rolled_back
        {
            return;
        }
        let stored = |each: &RolledBackVersion| RolledBack {
            sha256: each.sha256.to_string(),
            terms: each.config.terms(),
            reason: each.reason.clone(),
        };
        let past = StoredHistory {
            passed,
            terms: version.config().terms(),
            rolled_back: rolled_back.iter().map(stored).collect(),
        };
        match store.write(&past, &version.wasm) {
            Ok(()) => {
                *saved = Saved {
                    version: Arc::downgrade(&version),
                    passed,
                    rolled_back,
                }
            }
            Err(error) => {
                warn!(path = %store.0.display(), %error, "the last good version cannot be stored, so a restart will forget it")
            }
        }
    }
}
