//! Leadership is Kafka's: the member of the leaders' group that owns the state topic's partition leads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::link::Link;
use super::wire::Topic;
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
                while let Err(error) = stand(&link, &own) {
                    own.elected.store(false, SeqCst);
                    if own.resigning.load(SeqCst) {
                        return;
                    }
                    link.report_error(format!("in the election of a leader: {error}"), false);
                    std::thread::sleep(Duration::from_secs(5));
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

fn stand(link: &Link, flags: &Flags) -> Result<(), Error> {
    let consumer = Consumer::new(link.config.control_client())?;
    consumer.subscribe([&*link.topic_name(Topic::State)])?;
    while !flags.resigning.load(SeqCst) {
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
    consumer.leave(Instant::now() + Duration::from_secs(1))
}
