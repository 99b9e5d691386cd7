//! The stock demo: a small project in a temporary folder, and generated orders.

use std::path::PathBuf;
use std::time::Instant;

use indicatif::HumanCount;
use serde_json::json;
use tempfile::TempDir;

use super::Scenario;
use super::canary::CostlyDeploy;
use crate::cli::{Error, summary};
use crate::kafka::{self, EmbeddedBroker, Outgoing};
use crate::node::{MessageOutcome, Snapshot};

const HANDLER: &[u8] = include_bytes!("../../../embedded/orders.wasm");
const CONFIG: &str = include_str!("wasmill.toml");
const PER_SECOND: f64 = 1000.0;
/// The embedded broker silently drops all but the last 5 MiB of a partition, so the traffic waits
/// when this many orders are unhandled.
const MAX_BACKLOG: u64 = 5000;

pub struct Orders {
    folder: TempDir,
    deploy: CostlyDeploy,
    start: Instant,
    made: u64,
    /// Orders that were due, but left out because of the backlog.
    forgone: u64,
}

impl Orders {
    pub fn new(broker: &EmbeddedBroker) -> Result<Self, Error> {
        for (topic, partitions) in [("orders", 4), ("orders-clean", 2), ("orders-dead", 1)] {
            broker.create_topic(topic, partitions)?;
        }
        let folder = tempfile::Builder::new()
            .prefix("wasmill-demo-")
            .tempdir()
            .and_then(|folder| {
                std::fs::write(folder.path().join("orders.wasm"), HANDLER)?;
                std::fs::write(
                    folder.path().join("wasmill.toml"),
                    CONFIG.replace("BROKER", &broker.address()),
                )?;
                Ok((CostlyDeploy::new(folder.path())?, folder))
            });
        let (deploy, folder) = folder.map_err(Error::failed("cannot write the demo's files"))?;
        Ok(Self {
            folder,
            deploy,
            start: Instant::now(),
            made: 0,
            forgone: 0,
        })
    }

    pub fn config(&self) -> PathBuf {
        self.folder.path().join("wasmill.toml")
    }

    /// The keys and values that are due, given how many orders have been handled.
    fn due(&mut self, handled: u64) -> impl Iterator<Item = (String, String)> + use<> {
        let wanted = (self.start.elapsed().as_secs_f64() * PER_SECOND) as u64 - self.forgone;
        let allowed = wanted.min(handled + MAX_BACKLOG).max(self.made);
        self.forgone += wanted - allowed;
        (std::mem::replace(&mut self.made, allowed)..allowed).map(order)
    }
}

impl Scenario for Orders {
    fn introduction(&self) -> &'static str {
        "generated orders go through a WebAssembly handler, from `orders` to `orders-clean`.\n\
         A few are slow, and a few are poisonous: those end in `orders-dead`. To see why, add --log-level warn.\n\
         Two more subscriptions read the clean orders, and three nodes share the work.\n\
         In the config, try max_total = 100, or a typo. With -c and its path, try `wasmill status` or `trace --all`."
    }

    fn step(
        &mut self,
        broker: &EmbeddedBroker,
        _: &crate::node::Node,
        snapshot: &Snapshot,
    ) -> Result<Option<String>, kafka::Error> {
        let own = || {
            snapshot
                .subscriptions
                .iter()
                .filter(|each| *each.name == *"orders")
                .flat_map(|each| &each.status.partitions)
        };
        let handled = own()
            .filter_map(|partition| partition.done)
            .map(|done| done.0.unsigned_abs())
            .sum();
        for (key, order) in self.due(handled) {
            let key = Some(key.as_bytes());
            let value = Some(order.as_bytes());
            broker.produce(
                "orders",
                Outgoing {
                    partition: None,
                    timestamp: None,
                    key,
                    value,
                    headers: std::iter::empty(),
                },
            )?;
        }
        self.deploy.step(snapshot).map_err(|error| {
            kafka::Error::other(format!("cannot write the demo's files: {error}"))
        })?;
        Ok(Some(status_line(snapshot)))
    }
}

fn status_line(snapshot: &Snapshot) -> String {
    let own = || {
        snapshot
            .subscriptions
            .iter()
            .filter(|each| *each.name == *"orders")
            .map(|each| &each.status)
    };
    let tallies = summary::tallies(snapshot);
    let Some(counters) = tallies
        .get("orders")
        .filter(|_| own().any(|status| !status.partitions.is_empty()))
    else {
        return "electing a leader and joining the consumer groups".into();
    };
    format!(
        "{} done | {} dead letters | {} failed attempts | lag {} | {} fuel a call",
        summary::count(counters, MessageOutcome::Done),
        summary::count(counters, MessageOutcome::DeadLettered),
        summary::failed_tries(counters),
        HumanCount(own().map(|status| status.lag()).sum()),
        HumanCount(counters.fuel / counters.calls.iter().sum::<u64>().max(1)),
    )
}

fn order(id: u64) -> (String, String) {
    let customer = format!("customer-{}", fastrand::u32(..500));
    let item = |_| json!({ "sku": format!("sku-{}", fastrand::u32(..90)), "quantity": fastrand::u32(1..4), "cents": fastrand::u32(99..9000) });
    // An order without items makes the handler panic, and one under review makes it wait.
    let items: Vec<_> = (0..if id % 1500 == 700 {
        0
    } else {
        fastrand::u32(1..6)
    })
        .map(item)
        .collect();
    let order = json!({ "id": id, "email": format!("{customer}@example.com"), "items": items, "review": id % 400 == 200 });
    let text = order.to_string();
    // And some arrive cut short.
    (
        customer,
        if id % 1000 == 300 {
            text[..20].into()
        } else {
            text
        },
    )
}
