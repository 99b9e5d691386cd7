//! The link's producer, which answers for each record by itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::info;

use crate::config::Control;
use crate::kafka::{Error, ErrorKind, Outgoing, Producer, Token, Traffic, Waker};

type Delivery = Result<(), Error>;

pub(super) struct Writer {
    control: Arc<Control>,
    state: Mutex<State>,
}

struct State {
    producer: Producer,
    /// Until the brokers have refused that.
    compresses: bool,
    /// By token, and so in the order in which they were sent.
    waiting: BTreeMap<usize, Waiting>,
    last_token: usize,
}

struct Waiting {
    topic: String,
    key: String,
    value: Option<Vec<u8>>,
    report: oneshot::Sender<Delivery>,
}

/// Reports wake the calling thread.
fn producer(control: &Control, compressed: bool) -> Result<Producer, Error> {
    let traffic = Traffic::Control { compressed };
    Producer::new(control.client(), traffic, Waker::for_thread())
}

impl Writer {
    pub fn new(control: &Arc<Control>) -> Result<Self, Error> {
        Ok(Self {
            control: control.clone(),
            state: Mutex::new(State {
                producer: producer(control, true)?,
                compresses: true,
                waiting: BTreeMap::new(),
                last_token: 0,
            }),
        })
    }

    pub fn send(
        &self,
        topic: &str,
        key: &str,
        value: Option<&[u8]>,
    ) -> oneshot::Receiver<Delivery> {
        let (report, delivery) = oneshot::channel();
        self.state.lock().send(Waiting {
            topic: topic.into(),
            key: key.into(),
            value: value.map(Into::into),
            report,
        });
        delivery
    }

    pub fn is_idle(&self) -> bool {
        self.state.lock().waiting.is_empty()
    }

    /// Passes on the reports that have arrived, and returns the client's own errors. Call it on the thread that made this.
    pub fn poll(&self) -> Vec<Error> {
        let state = &mut *self.state.lock();
        let mut refusal = None;
        let mut errors = state.producer.poll(|token, delivery| match delivery {
            Err(error)
                if state.compresses
                    && matches!(error.kind, ErrorKind::Disallowed | ErrorKind::BadRecord) =>
            {
                refusal = Some(error);
            }
            delivery => {
                if let Token::Single(number) = token
                    && let Some(record) = state.waiting.remove(&number)
                {
                    let _ = record.report.send(delivery.map(drop));
                }
            }
        });
        if let Some(refusal) = refusal {
            info!(%refusal, "the brokers refuse compressed control records, so these now go uncompressed");
            errors.extend(state.send_again_uncompressed(&self.control).err());
        }
        errors
    }
}

impl State {
    /// Every control topic has one partition.
    fn send(&mut self, record: Waiting) {
        let outgoing = Outgoing {
            partition: Some(0),
            timestamp: None,
            key: Some(record.key.as_bytes()),
            value: record.value.as_deref(),
            headers: std::iter::empty(),
        };
        self.last_token += 1;
        let topic = self.producer.topic(&record.topic);
        match topic.and_then(|topic| topic.send(outgoing, self.last_token)) {
            Ok(()) => _ = self.waiting.insert(self.last_token, record),
            Err(error) => _ = record.report.send(Err(error)),
        }
    }

    fn send_again_uncompressed(&mut self, control: &Control) -> Result<(), Error> {
        let waiting = std::mem::take(&mut self.waiting);
        self.producer = producer(control, false)?;
        self.compresses = false;
        waiting.into_values().for_each(|record| self.send(record));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::Config;
    use crate::kafka::{EmbeddedBroker, Offset, Reader, TopicPartition};

    #[test]
    fn a_record_whose_codec_is_refused_is_sent_again_without_one() {
        let broker = EmbeddedBroker::start().unwrap();
        broker.create_topic("t", 1).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("kafka.brokers = {:?}", broker.address())).unwrap();
        let control = Config::load_for_operator(file.path())
            .unwrap()
            .control
            .current();
        let writer = Writer::new(&control).unwrap();

        broker.refuse_next_codec();
        let mut delivery = writer.send("t", "key", Some(&[b'x'; 1000]));
        while !writer.is_idle() {
            assert_eq!(writer.poll(), []);
            std::thread::park_timeout(Duration::from_millis(50));
        }
        assert_eq!(delivery.try_recv(), Ok(Ok(())));
        assert!(!writer.state.lock().compresses);
        let mut reader = Reader::new(control.client()).unwrap();
        let stored = reader.read(&TopicPartition::new("t", 0), Offset(0)..Offset(9), 9);
        assert_eq!(stored.unwrap().len(), 1);
    }
}
