//! What Kafka clients are made from.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Properties;

pub(super) const USUAL_SESSION: Duration = Duration::from_secs(45);

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub name: &'a Arc<str>,
    pub group: &'a str,
    pub kafka: &'a Properties,
    pub max_poll_interval: Duration,
    /// The session timeout, unless the poll interval is shorter or a property sets it.
    pub session: Duration,
    /// The most for one fetch response, unless a property sets it.
    pub fetch_bytes: usize,
    /// It reads changelogs or tables, where a long partition usually has an idle one beside it.
    pub reads_state: bool,
}

impl<'a> Client<'a> {
    /// With Kafka's own defaults for the two times.
    pub fn new(name: &'a Arc<str>, group: &'a str, kafka: &'a Properties) -> Self {
        Self {
            name,
            group,
            kafka,
            max_poll_interval: Duration::from_secs(300),
            session: USUAL_SESSION,
            fetch_bytes: 16 << 20,
            reads_state: false,
        }
    }
}

/// For the clients of the control connection.
pub struct Control {
    name: Arc<str>,
    /// The group that elects the leader. No subscription's name can have an `@`.
    pub group: String,
    pub kafka: Properties,
}

impl Control {
    /// Its session is the shortest that a stock broker allows, so that a dead leader is soon replaced.
    pub fn client(&self) -> Client<'_> {
        Client {
            max_poll_interval: Duration::from_secs(6),
            ..Client::new(&self.name, &self.group, &self.kafka)
        }
    }
}

/// The [`Control`] in force, which a reload can replace. Its clones follow that.
#[derive(Clone)]
pub struct LiveControl(Arc<Mutex<Arc<Control>>>);

impl LiveControl {
    pub(super) fn new(cluster: &str, kafka: Properties) -> Self {
        let control = Control {
            name: "(control)".into(),
            group: format!("{cluster}.@leader"),
            kafka: kafka.for_control(),
        };
        Self(Arc::new(Mutex::new(control.into())))
    }

    pub fn current(&self) -> Arc<Control> {
        self.0.lock().clone()
    }

    /// Whether the clients that were made from `control` are to be replaced.
    pub fn has_replaced(&self, control: &Arc<Control>) -> bool {
        !Arc::ptr_eq(&self.0.lock(), control)
    }

    pub(super) fn has_other_brokers(&self, new: &Self) -> bool {
        self.current().kafka.brokers != new.current().kafka.brokers
    }

    /// Takes up new credentials and properties, but not other brokers. Returns whether there were any.
    pub fn renew(&self, new: &Self) -> bool {
        if self.has_other_brokers(new) {
            return false;
        }
        let new = new.current();
        let present = &mut *self.0.lock();
        let has_new_password = present.kafka.renew_password(&new.kafka);
        if !present.kafka.needs_new_clients_for(&new.kafka) {
            return has_new_password;
        }
        *present = new;
        true
    }
}
