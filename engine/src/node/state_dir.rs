//! Where a node keeps what outlives it.

use std::path::PathBuf;

use sha2::{Digest, Sha256};
use tracing::warn;

use crate::config::{Config, NodeSettings};
use crate::handler::{Cache, Store, migrate_all};

const COMPILED: &str = "compiled";

pub struct StateDir {
    compiled: PathBuf,
    /// Where another command may have left compiled code.
    compiled_elsewhere: Option<PathBuf>,
    handlers: Option<PathBuf>,
    /// For stores and tables.
    pub state: Option<PathBuf>,
    cache_size: u64,
}

fn usual_root() -> Option<PathBuf> {
    dirs::cache_dir().map(|folder| folder.join("wasmill"))
}

/// The cache of a node that has no `state_dir` of its own.
pub fn usual_cache() -> Option<Cache> {
    Some(Cache {
        folder: usual_root()?.join(COMPILED),
        other_folder: None,
        max_bytes: NodeSettings::default().cache_size.0 as u64,
    })
}

impl StateDir {
    /// With no last good versions, and the user's own cache.
    pub fn for_checking(config: &Config) -> Option<Self> {
        Some(Self {
            compiled: usual_root()?.join(COMPILED),
            compiled_elsewhere: config
                .node
                .state_dir
                .as_ref()
                .map(|root| root.join(COMPILED)),
            handlers: None,
            state: None,
            cache_size: config.node.cache_size.0 as u64,
        })
    }

    pub fn of(config: &Config) -> Option<Self> {
        let (root, own) = match &config.node.state_dir {
            Some(root) => (root.clone(), root.clone()),
            None => {
                let Some(root) = usual_root() else {
                    warn!(
                        "there is no cache folder, so a restart forgets the last good handlers; set `node.state_dir`"
                    );
                    return None;
                };
                // All of a user's configs share this folder. One must not roll back to another's handler.
                let path =
                    std::path::absolute(&config.path).unwrap_or_else(|_| config.path.clone());
                let key = format!(
                    "{:.16x}",
                    Sha256::digest(path.as_os_str().as_encoded_bytes())
                );
                (root.clone(), root.join("configs").join(key))
            }
        };
        let compiled = root.join(COMPILED);
        // A demo's versions must not become a real node's last good ones.
        let own = config.stage.is_none().then_some(own);
        let folder = |name| Some(own.as_ref()?.join(name).join(&config.node.cluster.0));
        Some(Self {
            compiled_elsewhere: usual_root()
                .map(|root| root.join(COMPILED))
                .filter(|usual| *usual != compiled),
            compiled,
            handlers: folder("handlers"),
            state: folder("state"),
            cache_size: config.node.cache_size.0 as u64,
        })
    }

    pub fn cache(&self) -> Cache {
        Cache {
            folder: self.compiled.clone(),
            other_folder: self.compiled_elsewhere.clone(),
            max_bytes: self.cache_size,
        }
    }

    pub fn store(&self, subscription: &str) -> Option<Store> {
        Some(Store::new(self.handlers.as_ref()?, subscription))
    }

    pub fn migrate(&self) {
        let all_clusters = self.handlers.as_ref().and_then(|own| own.parent());
        all_clusters.into_iter().for_each(migrate_all);
    }
}
