//! The demo's own deploy: a version that gives the same answers at over twice the cost, which the engine refuses.

use std::path::{Path, PathBuf};

use crate::cli::say;
use crate::node::Snapshot;

const SUBSCRIPTION: &str = "anonymous-orders";
const CONFIG: &str = include_str!("anonymous.toml");
const RULES: &str = r#"drop = ["email"]"#;
/// Nothing in an order has a phone number, and the filter asks every value at every depth.
const COSTLY_RULES: &str = r#"drop = ["email", "$..[?@.phone]"]"#;

pub struct CostlyDeploy {
    path: PathBuf,
    is_done: bool,
}

impl CostlyDeploy {
    pub fn new(folder: &Path) -> std::io::Result<Self> {
        let path = folder.join("anonymous.toml");
        std::fs::write(&path, CONFIG)?;
        Ok(Self {
            path,
            is_done: false,
        })
    }

    /// It waits until the first version has passed probation.
    pub fn step(&mut self, snapshot: &Snapshot) -> std::io::Result<()> {
        let own = snapshot
            .subscriptions
            .iter()
            .filter(|each| *each.name == *SUBSCRIPTION);
        let mut handlers = own.flat_map(|each| &each.handlers).map(|each| &each.report);
        if !self.is_done && handlers.any(|handler| handler.probation_remaining == 0) {
            say(format!(
                "Deploying a careless version of `{SUBSCRIPTION}`, as a canary on half of its partitions. It gives the same answers."
            ));
            std::fs::write(&self.path, CONFIG.replace(RULES, COSTLY_RULES))?;
            self.is_done = true;
        }
        Ok(())
    }
}
