//! The link's producer, which answers for each record by itself.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::config;
use crate::kafka::{Error, Outgoing, Producer, Traffic, Waker};

type Delivery = Result<(), Error>;

pub(super) struct Writer {
    producer: Producer,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    by_token: HashMap<usize, oneshot::Sender<Delivery>>,
    last_token: usize,
}

impl Writer {
    /// Reports wake the calling thread.
    pub fn new(client: config::Client<'_>) -> Result<Self, Error> {
        Ok(Self {
            producer: Producer::new(client, Traffic::Control, Waker::for_thread())?,
            waiting: Mutex::default(),
        })
    }

    /// Every control topic has one partition.
    pub fn send(
        &self,
        topic: &str,
        key: &str,
        value: Option<&[u8]>,
    ) -> Result<oneshot::Receiver<Delivery>, Error> {
        let record = Outgoing {
            partition: Some(0),
            timestamp: None,
            key: Some(key.as_bytes()),
            value,
            headers: std::iter::empty(),
        };
        let mut waiting = self.waiting.lock();
        let token = waiting.last_token + 1;
        self.producer.topic(topic)?.send(record, token)?;
        let (report, delivery) = oneshot::channel();
        waiting.last_token = token;
        waiting.by_token.insert(token, report);
        Ok(delivery)
    }

    /// Passes on the reports that have arrived, and returns the client's own errors.
    pub fn poll(&self) -> Vec<Error> {
        self.producer.poll(|token, delivery| {
            if let Some(report) = self.waiting.lock().by_token.remove(&token) {
                let _ = report.send(delivery.map(drop));
            }
        })
    }
}
