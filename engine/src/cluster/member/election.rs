//! Leadership is Kafka's: the member of the leaders' group that owns the state topic's partition leads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::cluster::link::Link;
use crate::cluster::wire::Topic;
use crate::kafka::{Consumer, ConsumerEvent, Error, PartitionId};

#[derive(Default)]
struct Flags {
    elected: AtomicBool,
    resigning: AtomicBool,
}

pub struct Election {
    flags: Arc<Flags>,
    thread: JoinHandle<()>,
}

impl Election {
    /// Call it once the topic exists.
    pub fn join(link: Arc<Link>) -> std::io::Result<Self> {
        let flags = Arc::new(Flags::default());
        let own = flags.clone();
        let thread = std::thread::Builder::new()
            .name("election".into())
            .spawn(move || {
                while !own.resigning.load(SeqCst) {
                    let result = stand(&link, &own);
                    own.elected.store(false, SeqCst);
                    if let (Err(error), false) = (result, own.resigning.load(SeqCst)) {
                        link.report_error(format!("in the election of a leader: {error}"), false);
                        std::thread::sleep(Duration::from_secs(5));
                    }
                }
            })?;
        Ok(Self { flags, thread })
    }

    pub fn is_won(&self) -> bool {
        self.flags.elected.load(SeqCst) && !self.flags.resigning.load(SeqCst)
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Leaves the group, so that another leads at once. Returns whether that is done.
    pub fn resign(&self) -> bool {
        self.flags.resigning.store(true, SeqCst);
        self.thread.thread().unpark();
        self.thread.is_finished()
    }
}

/// It ends when the node resigns, or has new credentials.
fn stand(link: &Link, flags: &Flags) -> Result<(), Error> {
    let control = link.config.control.current();
    let consumer = Consumer::new(control.client())?;
    consumer.subscribe([&*link.topic_name(Topic::State)])?;
    while !flags.resigning.load(SeqCst) && !link.config.control.has_replaced(&control) {
        match consumer.poll() {
            Some(ConsumerEvent::Assigned(partitions)) => {
                consumer.assign_idle(&partitions)?;
                flags.elected.fetch_or(
                    partitions.iter().any(|id| id.partition == PartitionId(0)),
                    SeqCst,
                );
            }
            Some(ConsumerEvent::Revoked(partitions)) => {
                flags.elected.fetch_and(
                    partitions.iter().all(|id| id.partition != PartitionId(0)),
                    SeqCst,
                );
                consumer.unassign(&partitions)?;
            }
            Some(ConsumerEvent::Failed(error))
                if error.fatal || error.kind == crate::kafka::ErrorKind::Denied =>
            {
                return Err(error);
            }
            // Other errors are left to the control connection, which reports the same outage.
            Some(_) => {}
            None => std::thread::park_timeout(Duration::from_millis(500)),
        }
    }
    flags.elected.store(false, SeqCst);
    consumer.leave(Instant::now() + Duration::from_secs(1))
}
