//! Makes room for the node among the limits that the machine sets a process.

use std::collections::HashSet;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::{debug, warn};

use crate::config::Config;

/// Linux's usual ceiling, for when the hard limit is infinite.
const MOST_FILES: u64 = 1 << 20;
/// The node's own, with the control connection and those of a few commands.
const OWN_FILES: u64 = 100;
const OWN_THREADS: u64 = 80;

/// Raises the limit of open files as far as is allowed, and warns of each limit that is too low for the config.
pub fn fit(config: &Config) {
    raise_open_files();
    let threads = kafka_threads(config);
    // Each of those threads has a socket, and a pipe that wakes it.
    let files = OWN_FILES + 3 * threads + http_connections(config);
    let limit = getrlimit(Resource::Nofile).current;
    if let Some(limit) = limit.filter(|&limit| limit < files) {
        warn!(
            limit,
            needed = files,
            "the limit of open files is too low for this config; raise it with `ulimit -n`, systemd's `LimitNOFILE` or Docker's `--ulimit nofile`"
        );
    }
    let workers = config.node.workers.map_or(0, |workers| workers.get());
    let threads = OWN_THREADS + 2 * u64::from(workers) + threads + 2 * subscriptions(config);
    if let Some(limit) = thread_limit().filter(|&limit| limit < threads) {
        warn!(
            limit,
            needed = threads,
            "the limit of threads is too low for this config; raise it with `ulimit -u`, systemd's `TasksMax` or Docker's `--pids-limit`"
        );
    }
}

fn raise_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(MOST_FILES);
    if current.is_some_and(|current| current < wanted) {
        let current = Some(wanted);
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
            debug!(%error, "the limit of open files cannot be raised");
        }
    }
}

/// The lower of the user's and the container's.
fn thread_limit() -> Option<u64> {
    let of_cgroup = std::fs::read_to_string("/sys/fs/cgroup/pids.max").unwrap_or_default();
    let limits = [
        getrlimit(Resource::Nproc).current,
        of_cgroup.trim().parse().ok(),
    ];
    limits.into_iter().flatten().min()
}

/// The most that the node runs at once, as when all others have failed.
fn subscriptions(config: &Config) -> u64 {
    let all = config.subscriptions.len() as u64;
    let most = config.workload.max_subscriptions_per_consumer.get();
    if config.workload.active {
        all.min(most.into())
    } else {
        all
    }
}

/// librdkafka's threads for brokers. A consumer and a producer each have one for every broker and an
/// internal one, and the consumer one for its coordinator. Brokers that the config does not list come on top.
fn kafka_threads(config: &Config) -> u64 {
    let brokers = config.control.current().kafka.brokers.split(',').count() as u64;
    subscriptions(config) * (2 * brokers + 3)
}

fn http_connections(config: &Config) -> u64 {
    let handlers = config
        .subscriptions
        .values()
        .flat_map(|each| &each.handlers);
    let origins: HashSet<_> = handlers
        .flat_map(|handler| &handler.allowed_origins)
        .collect();
    origins.len() as u64 * u64::from(config.http.max_connections_per_destination.get())
}
