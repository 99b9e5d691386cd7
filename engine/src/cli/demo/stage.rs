//! The in-memory brokers that stand in for a config's own.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use wasmill_core::config::StateUse;

use crate::cli::Error;
use crate::config::{Admin, Config, DemoEnvironment};
use crate::kafka::EmbeddedBroker;

pub struct Stage {
    pub broker: EmbeddedBroker,
    /// For every `output_kafka`, since an output there may have the name of an input.
    pub other_broker: EmbeddedBroker,
    listen: SocketAddr,
}

impl Stage {
    pub fn start() -> Result<Self, Error> {
        let usual = Admin::default().listen.0;
        let is_free = TcpListener::bind(usual).is_ok();
        Ok(Self {
            broker: EmbeddedBroker::start()?,
            other_broker: EmbeddedBroker::start()?,
            listen: if is_free {
                usual
            } else {
                SocketAddr::new(usual.ip(), 0)
            },
        })
    }

    pub fn load(&self, path: &Path, node: &str) -> Result<Config, Error> {
        let config = Config::load(path)?;
        refuse_state(&config)?;
        Ok(config.staged(Some(DemoEnvironment {
            broker: self.broker.address(),
            other_broker: self.other_broker.address(),
            listen: self.listen,
            node: node.into(),
        })))
    }
}

pub fn refuse_state(config: &Config) -> Result<(), Error> {
    let mut subscriptions = config.subscriptions.values();
    match subscriptions.find(|each| each.state.kind() != StateUse::None) {
        Some(stateful) => Err(Error::Usage(format!(
            "`{}` has stores or tables, which the in-memory broker cannot keep\n  help: use `wasmill test`, or `wasmill run` with Kafka",
            stateful.name
        ))),
        None => Ok(()),
    }
}
