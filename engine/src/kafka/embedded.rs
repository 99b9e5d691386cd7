//! librdkafka's in-memory broker, for the demo.
//!
//! It keeps only the last 5 MiB of each partition, and has hardly any admin API.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, bindings as rd};

use super::Error;
use super::topic_handle::Outgoing;

pub struct EmbeddedBroker {
    /// It owns the broker.
    producer: ThreadedProducer<DefaultProducerContext>,
}

impl EmbeddedBroker {
    /// Listens on a free loopback port. A topic that is written to comes into being by itself.
    pub fn start() -> Result<Self, Error> {
        let producer = ClientConfig::new()
            .set("test.mock.num.brokers", "1")
            .set("log_level", "3")
            .create();
        let broker = Self {
            producer: producer.map_err(failed)?,
        };
        broker
            .cluster()
            .ok_or_else(|| Error::other("the embedded broker did not start"))?;
        // Otherwise it names a controller that does not exist, and each question about a topic's id times out.
        // SAFETY: the producer is alive, and has just been seen to own a cluster.
        unsafe {
            let cluster = rd::rd_kafka_handle_mock_cluster(broker.producer.client().native_ptr());
            rd::rd_kafka_mock_set_controller_id(cluster, 1);
        }
        Ok(broker)
    }

    fn cluster(&self) -> Option<MockCluster<'_, DefaultProducerContext>> {
        self.producer.client().mock_cluster()
    }

    pub fn address(&self) -> String {
        self.cluster()
            .map(|cluster| cluster.bootstrap_servers())
            .unwrap_or_default()
    }

    pub fn create_topic(&self, topic: &str, partitions: i32) -> Result<(), Error> {
        self.cluster()
            .into_iter()
            .try_for_each(|cluster| cluster.create_topic(topic, partitions, 1))
            .map_err(failed)
    }

    #[cfg(test)]
    pub fn refuse_next_codec(&self) {
        use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
        let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE;
        self.cluster()
            .unwrap()
            .request_errors(RDKafkaApiKey::Produce, &[refusal]);
    }

    pub fn produce<'a>(
        &self,
        topic: &str,
        record: Outgoing<'a, impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>>,
    ) -> Result<(), Error> {
        let add = |headers: OwnedHeaders, (key, value)| {
            headers.insert(Header {
                key: &String::from_utf8_lossy(key),
                value,
            })
        };
        let mut outgoing =
            BaseRecord::to(topic).headers(record.headers.fold(OwnedHeaders::new(), add));
        outgoing.partition = record.partition;
        outgoing.timestamp = record.timestamp;
        outgoing.key = record.key;
        outgoing.payload = record.value;
        self.producer
            .send(outgoing)
            .map_err(|(error, _)| failed(error))
    }
}

fn failed(error: rdkafka::error::KafkaError) -> Error {
    Error::other(format!("the embedded broker failed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::super::client::{Client, Role};
    use super::super::{Edge, Queries};
    use super::*;

    fn with_a_topic() -> (EmbeddedBroker, Queries) {
        let broker = EmbeddedBroker::start().unwrap();
        broker.create_topic("orders", 1).unwrap();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", broker.address());
        let client =
            Client::new(Role::Producer, &config, &"test".into(), &Default::default()).unwrap();
        (broker, Queries::new(&client))
    }

    #[test]
    fn it_tells_the_id_of_a_topic() {
        let (_broker, queries) = with_a_topic();
        assert!(
            queries
                .topic_ids(&["orders".into()])
                .unwrap()
                .contains_key("orders")
        );
    }

    #[test]
    fn a_time_is_refused_since_it_would_be_taken_for_the_end() {
        let (_broker, queries) = with_a_topic();
        let refusal = queries
            .locate(&queries.partitions("orders").unwrap(), Edge::Time(0))
            .unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains("cannot find a message by its time")
        );
    }
}
