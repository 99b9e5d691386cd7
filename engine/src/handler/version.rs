//! A handler's code together with its `settings`, `allow` and `limits`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wasmill_codec::Projection;
use wasmill_core::cluster::versions::{self, VersionId};

use super::code::{Wasm, is_sha256};
use super::pool::Pool;
use super::projection::Selector;
use crate::config::{self, Terms};

pub type History = versions::History<Spec>;

/// What a version consists of, without its secrets. It is a stored format.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Spec {
    pub sha256: String,
    pub terms: Terms,
}

impl Spec {
    pub fn new(sha256: &str, config: &config::Handler) -> Self {
        Self {
            sha256: sha256.into(),
            terms: config.terms(),
        }
    }

    pub fn digest(&self) -> String {
        format!(
            "{:x}",
            Sha256::digest(serde_json::to_vec(self).unwrap_or_default())
        )
    }

    pub fn id(&self) -> VersionId {
        Self::id_of(&self.digest())
    }

    pub(super) fn id_of(digest: &str) -> VersionId {
        format!("{digest:.12}")
    }

    /// For one from outside.
    pub fn has_id(&self, id: &str) -> bool {
        is_sha256(&self.sha256) && self.id() == id
    }

    /// The name of its code.
    pub fn hash(&self) -> String {
        format!("{:.12}", self.sha256)
    }

    /// What has changed since `earlier`, in words.
    pub fn changes(&self, earlier: &Self) -> String {
        let mut parts = self.terms.differences(&earlier.terms);
        if self.sha256 != earlier.sha256 {
            parts.insert(0, "the code".into());
        }
        format!("a change of {:.500}", parts.join(", "))
    }
}

/// A version that is loaded, with this node's secrets as they were then.
pub struct Version {
    pub id: VersionId,
    pub(super) spec: Spec,
    pub(super) wasm: Wasm,
    pub pool: Arc<Pool>,
    /// What it needs of a decoded value.
    pub projection: Projection,
    pub selector: Option<Selector>,
}

impl Version {
    pub fn hash(&self) -> &str {
        self.wasm.hash()
    }

    pub fn config(&self) -> &config::Handler {
        &self.pool.environment().config
    }
}

/// Loaded again with a renewed secret, it is still the same version.
impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}
