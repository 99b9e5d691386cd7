//! An idempotent producer that never gives up, and reports on each record with a token.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as rd;

use super::client::{Client, Queue, Role};
use super::error::check;
use super::topic_handle::Topic;
use super::{
    Error, Offset, Queries, Token, TopicPartition, Traffic, Transactions, Waker, list, settings,
};
use crate::config;

pub struct Producer {
    reports: Queue,
}

impl Producer {
    /// Reports wake `waker`.
    pub fn new(
        config: config::Client<'_>,
        traffic: Traffic<'_>,
        waker: Arc<Waker>,
    ) -> Result<Self, Error> {
        let settings = settings::producer(config.kafka, traffic);
        let client = Client::new(Role::Producer, &settings, config.name, config.kafka)?;
        // SAFETY: the handle is alive, and the queue that it returns is ours.
        let reports = unsafe {
            Queue::new(
                &client,
                rd::rd_kafka_queue_get_main(client.raw()),
                Some(waker),
            )?
        };
        Ok(Self { reports })
    }

    pub fn queries(&self) -> Queries {
        Queries::new(&self.reports.client)
    }

    /// For a producer that was made for [`Traffic::Transactions`]. No call takes longer than `timeout`.
    pub fn transactions(&self, timeout: Duration) -> Transactions {
        Transactions {
            producer: self.reports.client.clone(),
            timeout,
        }
    }

    /// How many of its connections to this broker were closed as soon as they were set up.
    pub fn dropped_connections(&self, broker: i32) -> u32 {
        self.reports.client.dropped_connections(broker)
    }

    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        Topic::new(&self.reports.client, name)
    }

    /// Keeps all that `queue` sends to these partitions back until it returns, so that each gets one request.
    pub fn in_one_request_each(
        &self,
        partitions: &[TopicPartition],
        queue: impl FnOnce(),
    ) -> Result<(), Error> {
        if partitions.is_empty() {
            queue();
            return Ok(());
        }
        let client = self.reports.client.raw();
        let list = list::of(partitions)?;
        // SAFETY: the handle and the list are alive.
        check(unsafe { rd::rd_kafka_pause_partitions(client, list.ptr()) })?;
        queue();
        // SAFETY: as above. Resuming wakes no thread. A flush does, and with no time it waits for nothing.
        unsafe {
            check(rd::rd_kafka_resume_partitions(client, list.ptr()))?;
            rd::rd_kafka_flush(client, 0);
        }
        for partition in partitions {
            self.topic(&partition.topic)?
                .drop_barriers(partition.partition);
        }
        Ok(())
    }

    /// Gives up on all records, without waiting. They must not arrive long after their partition has moved on.
    pub fn purge(&self) {
        let what = rd::RD_KAFKA_PURGE_F_QUEUE
            | rd::RD_KAFKA_PURGE_F_INFLIGHT
            | rd::RD_KAFKA_PURGE_F_NON_BLOCKING;
        // SAFETY: the handle is alive.
        unsafe { rd::rd_kafka_purge(self.reports.client.raw(), what) };
    }

    /// Hands over the reports that have arrived, each with its record's token and offset. Returns the client's own errors.
    pub fn poll(&self, mut report: impl FnMut(Token, Result<Offset, Error>)) -> Vec<Error> {
        let mut errors = Vec::new();
        while let Some(event) = self.reports.poll(0) {
            if event.kind() != rd::RD_KAFKA_EVENT_DR {
                errors.extend(event.result().err());
                continue;
            }
            // SAFETY: the messages belong to the event.
            let next = || unsafe { rd::rd_kafka_event_message_next(event.raw()).as_ref() };
            let mut loans = self.reports.client.loans.lock();
            while let Some(message) = next() {
                let token = Token::from_word(message._private.addr());
                if let Token::InBatch(batch, _) = token {
                    loans.settle(batch, 1);
                }
                report(token, outcome(message));
            }
        }
        errors
    }
}

/// When a request fails and a later one succeeds, librdkafka infers that the first was stored, and
/// reports it so, without an offset. But a broker that does not yet know the producer on that
/// partition takes any sequence number, so the first may never have arrived.
fn outcome(report: &rd::rd_kafka_message_t) -> Result<Offset, Error> {
    check(report.err)?;
    if report.offset == list::UNKNOWN {
        return Err(Error::other(
            "the broker acknowledged a later record, but never this one",
        ));
    }
    Ok(Offset(report.offset))
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.purge();
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::null_mut;

    use super::super::error::text;
    use super::super::{EmbeddedBroker, Outgoing};
    use super::*;

    #[test]
    fn batches_leave_nothing_behind_in_the_client() {
        let broker = EmbeddedBroker::start().unwrap();
        broker.create_topic("t", 1).unwrap();
        let mut config = rdkafka::ClientConfig::new();
        config
            .set("bootstrap.servers", broker.address())
            .set("statistics.interval.ms", "10");
        let client =
            Client::new(Role::Producer, &config, &"test".into(), &Default::default()).unwrap();
        // SAFETY: the handle is alive, and the queue that it returns is ours.
        let reports =
            unsafe { Queue::new(&client, rd::rd_kafka_queue_get_main(client.raw()), None) };
        let producer = Producer {
            reports: reports.unwrap(),
        };
        let topic = producer.topic("t").unwrap();
        let send = || {
            let record = Outgoing {
                partition: Some(0),
                timestamp: None,
                key: None,
                value: None,
                headers: std::iter::empty(),
            };
            topic.send(record, 0).unwrap();
        };
        let statistics_after = |sent: u64| loop {
            let event = producer.reports.poll(60_000).unwrap();
            if event.kind() == rd::RD_KAFKA_EVENT_STATS {
                // SAFETY: the event is alive, and so is its text.
                let all = unsafe { text(rd::rd_kafka_event_stats(event.raw())) };
                let all: serde_json::Value = all.parse().unwrap();
                let own = &all["topics"]["t"]["partitions"]["0"];
                if own["txmsgs"] == sent {
                    break own.clone();
                }
            }
        };

        send();
        statistics_after(1);
        for _ in 0..20 {
            let partitions = [TopicPartition::new("t", 0)];
            producer.in_one_request_each(&partitions, send).unwrap();
        }
        send();
        assert_eq!(statistics_after(22)["fetchq_cnt"], 0);
    }

    #[test]
    fn a_delivery_that_is_only_inferred_does_not_count() {
        let report = |offset| rd::rd_kafka_message_t {
            err: rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: null_mut(),
            partition: 0,
            payload: null_mut(),
            len: 0,
            key: null_mut(),
            key_len: 0,
            offset,
            _private: null_mut(),
        };
        // -1 is the broker's own answer to a record that it has already.
        assert_eq!(
            [-1001, -1, 0].map(|offset| outcome(&report(offset)).is_ok()),
            [false, true, true]
        );
    }
}
