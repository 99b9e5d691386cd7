//! A node's life in a process: the admin port, signals, and the stop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal as Number;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::{info, warn};

use super::Error;
use crate::admin::{self, Server};
use crate::cluster::Member;
use crate::config::{Config, Problems};
use crate::node::{Checked, Ending, Node};

const WATCH_EVERY: Duration = Duration::from_millis(50);
/// The most time for telling the cluster that the node has stopped, and for sending the last spans.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Session {
    pub node: Arc<Node>,
    pub member: Arc<Member>,
    pub admin: SocketAddr,
    terminate: Signal,
    quit: Signal,
    interrupt: Signal,
    hangup: Signal,
    quiet: Signal,
    trace: Signal,
}

pub fn join(checked: Checked, until_end: bool) -> Result<Arc<Member>, Error> {
    Node::start(checked, until_end)
        .and_then(Member::start)
        .map_err(Error::failed("cannot start the node"))
}

/// Stops a node, and tells the cluster, within `node.shutdown_timeout`.
pub async fn leave(member: &Member) -> Ending {
    let timeout = member.node.config().node.shutdown_timeout.0;
    // A tenth is kept back for the process to exit in.
    let end = Instant::now() + timeout - (timeout / 10).min(Duration::from_secs(1));
    let ending = member.node.stop().await;
    let left = end
        .saturating_duration_since(Instant::now())
        .min(LEAVE_TIMEOUT);
    tokio::join!(member.leave(left), member.node.finish_traces(left));
    ending
}

impl Session {
    /// Returns `None` if a signal came before the node had started.
    pub async fn start(config: Config, until_end: bool) -> Result<Option<Self>, Error> {
        let listen = |number: Number| {
            signal(SignalKind::from_raw(number.as_raw()))
                .map_err(Error::failed("cannot listen for signals"))
        };
        let mut terminate = listen(Number::TERM)?;
        let mut quit = listen(Number::QUIT)?;
        let mut interrupt = listen(Number::INT)?;
        let hangup = listen(Number::HUP)?;
        let quiet = listen(Number::TSTP)?;
        let trace = listen(Number::TTIN)?;
        for warning in &config.warnings {
            warn!(warning = warning.to_string(), "the config deserves a look");
        }
        let address = config.admin.listen.0;
        let tls = config.admin.tls.as_ref().map(admin::tls_acceptor);
        let tls = tls.transpose().map_err(Problems::from)?;
        let server = Server::start(config.admin.clone(), tls).await.map_err(|error| {
            Error::Failed(format!(
                "cannot listen on {address}: {error}\n  help: set `listen` under [admin]; port 0 takes any free one"
            ))
        })?;
        info!(address = %server.address, "the admin port is open");

        let checked = tokio::select! {
            checked = Checked::for_running(config) => checked?,
            _ = terminate.recv() => return Ok(None),
            _ = quit.recv() => return Ok(None),
            _ = interrupt.recv() => return Ok(None),
        };
        let member = join(checked, until_end)?;
        server.attach(&member);
        let node = member.node.clone();
        let admin = server.address;
        Ok(Some(Self {
            node,
            member,
            admin,
            terminate,
            quit,
            interrupt,
            hangup,
            quiet,
            trace,
        }))
    }

    /// Calls `is_finished` now and then, until it says so, a stop is asked for or a subscription fails.
    pub async fn watch(&mut self, mut is_finished: impl FnMut(&Node) -> bool) {
        while !is_finished(&self.node) && !self.node.must_stop() {
            tokio::select! {
                () = tokio::time::sleep(WATCH_EVERY) => {}
                _ = self.hangup.recv() => {
                    info!("reading the config and the handlers again");
                    self.node.reload();
                }
                _ = self.quiet.recv() => self.node.set_quiet(true),
                _ = self.trace.recv() => {
                    let trace = super::operate::describe_trace(&serde_json::json!(self.node.trace().await));
                    trace.lines().for_each(|line| warn!(target: "trace", line, "trace"));
                }
                _ = self.terminate.recv() => return,
                _ = self.quit.recv() => return,
                _ = self.interrupt.recv() => return,
            }
        }
    }

    /// A further TERM changes nothing, since supervisors repeat it. A further Ctrl-C forces the stop.
    pub async fn stop(&mut self) -> Result<(), Error> {
        info!("stopping; Ctrl-C or SIGINT forces it");
        let ending = tokio::select! {
            ending = leave(&self.member) => ending,
            _ = self.interrupt.recv() => Ending::Forced,
        };
        match ending {
            Ending::Clean => {
                info!("stopped");
                Ok(())
            }
            Ending::Forced => Err(Error::Forced),
            Ending::Failed(why) => Err(Error::Failed(why)),
        }
    }
}
