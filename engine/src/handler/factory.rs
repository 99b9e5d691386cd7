//! Makes the versions of one subscription's handler, which share its counters and its log.

use std::sync::Arc;

use super::code::Wasm;
use super::{Loader, Refusal, Selector, Spec, Version, projection};
use crate::config;
use crate::sandbox::{
    CallInspectors, Environment, HandlerCounters, LogAllowance, Outbound, Services,
};

pub struct VersionFactory {
    pub(super) name: Arc<str>,
    loader: Arc<Loader>,
    pub counters: Arc<HandlerCounters>,
    pub log: Arc<LogAllowance>,
    pub inspectors: Arc<CallInspectors>,
}

impl VersionFactory {
    pub fn new(name: Arc<str>, loader: &Arc<Loader>) -> Self {
        Self {
            name,
            loader: loader.clone(),
            counters: Arc::default(),
            log: Arc::default(),
            inspectors: Arc::default(),
        }
    }

    /// `config` has the terms of `spec`, as this node fills them in.
    pub async fn make(
        &self,
        spec: Spec,
        wasm: Wasm,
        config: config::Handler,
    ) -> Result<Arc<Version>, Refusal> {
        let projection = projection::of(&wasm.bytes, &config.settings);
        let selector = Selector::of(&wasm.bytes, &config.settings);
        let client = self.loader.http.as_ref();
        let services = Services {
            http: client.map(|client| Outbound::new(client, &config)),
            inspectors: self.inspectors.clone(),
            environment: Arc::new(Environment {
                subscription: self.name.clone(),
                config,
                counters: self.counters.clone(),
                log: self.log.clone(),
            }),
        };
        let (wasm, pool) = self.loader.load(wasm, services).await?;
        Ok(Arc::new(Version {
            id: spec.id(),
            spec,
            wasm,
            pool,
            projection,
            selector,
        }))
    }
}
