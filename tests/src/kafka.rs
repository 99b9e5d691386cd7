use std::sync::Mutex;
use std::time::Duration;

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use crate::{variable, wait_for, wait_until};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub partition: i32,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    pub fn new(partition: i32, key: impl ToString, value: impl Into<Vec<u8>>) -> Self {
        Self {
            partition,
            key: Some(key.to_string().into()),
            value: Some(value.into()),
            ..Self::default()
        }
    }

    pub fn key_text(&self) -> &str {
        str::from_utf8(self.key.as_deref().unwrap()).unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap()).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        let (_, value) = self
            .headers
            .iter()
            .find(|(key, _)| key == name)
            .unwrap_or_else(|| panic!("no header {name}"));
        str::from_utf8(value.as_deref().unwrap()).unwrap()
    }

    fn copy(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            timestamp: message.timestamp().to_millis(),
            key: message.key().map(Into::into),
            value: message.payload().map(Into::into),
            headers: headers
                .map(|header| (header.key.into(), header.value.map(Into::into)))
                .collect(),
        }
    }
}

#[derive(Default)]
struct Deliveries(Mutex<Option<KafkaError>>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            *self.0.lock().unwrap() = Some(error.clone());
        }
    }
}

#[derive(Clone)]
pub struct Kafka {
    pub brokers: String,
}

impl Kafka {
    /// The broker that `tests/run` has started.
    pub fn shared() -> Self {
        Self::at(&variable("WASMILL_TEST_BROKERS"))
    }

    pub fn at(brokers: &str) -> Self {
        Self {
            brokers: brokers.into(),
        }
    }

    pub fn client(&self, properties: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        for (name, value) in [
            ("bootstrap.servers", &*self.brokers),
            ("fetch.wait.max.ms", "10"),
        ]
        .iter()
        .chain(properties)
        {
            config.set(*name, *value);
        }
        config
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[]).create().unwrap()
    }

    pub fn create_topic(&self, name: &str, partitions: i32, config: &[(&str, &str)]) {
        let topic = NewTopic {
            config: config.into(),
            ..NewTopic::new(name, partitions, TopicReplication::Fixed(1))
        };
        block_on(self.admin().create_topics([&topic], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_partitions(name, partitions);
    }

    pub fn grow_topic(&self, name: &str, partitions: i32) {
        let request = NewPartitions::new(name, partitions as usize);
        block_on(
            self.admin()
                .create_partitions([&request], &AdminOptions::new()),
        )
        .unwrap()
        .remove(0)
        .unwrap();
        self.await_partitions(name, partitions);
    }

    fn await_partitions(&self, topic: &str, count: i32) {
        let admin = self.admin();
        for partition in 0..count {
            let ask = || {
                admin
                    .inner()
                    .fetch_watermarks(topic, partition, Duration::from_secs(2))
            };
            wait_until("a new partition's leader", || ask().is_ok());
        }
    }

    pub fn set_topic_config(&self, topic: &str, name: &str, value: &str) {
        let (admin, options, resource) = (
            self.admin(),
            AdminOptions::new(),
            ResourceSpecifier::Topic(topic),
        );
        block_on(admin.alter_configs([&AlterConfig::new(resource).set(name, value)], &options))
            .unwrap()
            .remove(0)
            .unwrap();
        wait_until("the new setting", || {
            self.topic_config(topic, name) == value
        });
    }

    pub fn topic_config(&self, topic: &str, name: &str) -> String {
        let described = block_on(
            self.admin()
                .describe_configs([&ResourceSpecifier::Topic(topic)], &AdminOptions::new()),
        );
        described
            .unwrap()
            .remove(0)
            .unwrap()
            .get(name)
            .unwrap()
            .value
            .clone()
            .unwrap()
    }

    pub fn has_topic(&self, name: &str) -> bool {
        self.admin()
            .inner()
            .fetch_metadata(None, TIMEOUT)
            .unwrap()
            .topics()
            .iter()
            .any(|topic| topic.name() == name)
    }

    pub fn delete_topic(&self, name: &str) {
        block_on(self.admin().delete_topics(&[name], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub fn delete_records(&self, topic: &str, partition: i32, before: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(before))
            .unwrap();
        block_on(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
    }

    pub fn send(&self, topic: &str, records: impl IntoIterator<Item = Record>) {
        self.send_with(&[], topic, records);
    }

    pub fn send_with(
        &self,
        properties: &[(&str, &str)],
        topic: &str,
        records: impl IntoIterator<Item = Record>,
    ) {
        produce(&self.producer(properties), topic, records);
    }

    pub fn send_in_transaction(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = Record>,
        commit: bool,
    ) {
        let producer = self.producer(&[("transactional.id", topic)]);
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        produce(&producer, topic, records);
        if commit {
            producer.commit_transaction(TIMEOUT)
        } else {
            producer.abort_transaction(TIMEOUT)
        }
        .unwrap();
    }

    fn producer(&self, properties: &[(&str, &str)]) -> BaseProducer<Deliveries> {
        // One request at a time keeps the order, and spares the wait for an idempotent producer's id.
        self.client(properties)
            .set("max.in.flight", "1")
            .create_with_context(Deliveries::default())
            .unwrap()
    }

    /// Writes a record in a transaction that holds readers up for ten minutes, unless it is fenced.
    pub fn leave_transaction_open(&self, id: &str, topic: &str) -> impl Sized + use<> {
        let producer = self.producer(&[
            ("transactional.id", id),
            ("transaction.timeout.ms", "600000"),
        ]);
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        producer
            .send(BaseRecord::<str, str>::to(topic).key("open"))
            .unwrap();
        producer.flush(TIMEOUT).unwrap();
        producer
    }

    /// Visits all that the topic holds now, each partition in order.
    pub fn scan(&self, topic: &str, mut visit: impl FnMut(Record)) {
        let properties = [
            ("group.id", "reader"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.queue.backoff.ms", "5"),
        ];
        let consumer: BaseConsumer = self.client(&properties).create().unwrap();
        let metadata = consumer.fetch_metadata(Some(topic), TIMEOUT).unwrap();
        let mut open: Vec<i32> = metadata.topics()[0]
            .partitions()
            .iter()
            .map(|partition| partition.id())
            .collect();
        let mut list = TopicPartitionList::new();
        open.iter().for_each(|&partition| {
            list.add_partition_offset(topic, partition, Offset::Beginning)
                .unwrap()
        });
        consumer.assign(&list).unwrap();
        while !open.is_empty() {
            match wait_for("a record", || consumer.poll(Duration::from_secs(1))) {
                Ok(message) => visit(Record::copy(&message)),
                Err(KafkaError::PartitionEOF(ended)) => {
                    open.retain(|&partition| partition != ended)
                }
                Err(error) => panic!("cannot read {topic}: {error}"),
            }
        }
    }

    pub fn read(&self, topic: &str) -> Vec<Record> {
        let mut records = Vec::new();
        self.scan(topic, |record| records.push(record));
        records
    }

    pub fn end(&self, topic: &str, partition: i32) -> i64 {
        self.admin()
            .inner()
            .fetch_watermarks(topic, partition, TIMEOUT)
            .unwrap()
            .1
    }

    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        self.all_committed(group, topic, partition + 1).pop()?
    }

    /// Commits as a client that is no member of the group. The metadata need not be UTF-8.
    pub fn commit(&self, group: &str, topic: &str, partition: i32, offset: i64, metadata: &[u8]) {
        // SAFETY: the crate only copies the text's bytes for librdkafka.
        #[allow(unsafe_code)]
        let metadata = unsafe { str::from_utf8_unchecked(metadata) };
        let mut list = TopicPartitionList::new();
        {
            let mut entry = list.add_partition(topic, partition);
            entry.set_offset(Offset::Offset(offset)).unwrap();
            entry.set_metadata(metadata);
        }
        let consumer: BaseConsumer = self.client(&[("group.id", group)]).create().unwrap();
        wait_until("the commit", || {
            consumer.commit(&list, CommitMode::Sync).is_ok()
        });
    }

    pub fn commit_metadata(&self, group: &str, topic: &str, partition: i32) -> String {
        let consumer: BaseConsumer = self.client(&[("group.id", group)]).create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        let list = wait_for("the group's offsets", || {
            consumer.committed_offsets(list.clone(), TIMEOUT).ok()
        });
        let entry = list.find_partition(topic, partition).unwrap();
        entry.metadata().to_owned()
    }

    /// For each of the first `partitions`.
    pub fn all_committed(&self, group: &str, topic: &str, partitions: i32) -> Vec<Option<i64>> {
        let consumer: BaseConsumer = self.client(&[("group.id", group)]).create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, partitions - 1);
        let list = wait_for("the group's offsets", || {
            consumer.committed_offsets(list.clone(), TIMEOUT).ok()
        });
        list.elements()
            .iter()
            .map(|entry| entry.offset().to_raw().filter(|&offset| offset >= 0))
            .collect()
    }
}

fn produce(
    producer: &BaseProducer<Deliveries>,
    topic: &str,
    records: impl IntoIterator<Item = Record>,
) {
    for record in records {
        let add = |headers: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
            headers.insert(Header {
                key,
                value: value.as_ref(),
            })
        };
        let mut outgoing = BaseRecord::<[u8], [u8]>::to(topic).partition(record.partition);
        (outgoing.key, outgoing.payload, outgoing.timestamp) = (
            record.key.as_deref(),
            record.value.as_deref(),
            record.timestamp,
        );
        outgoing.headers = (!record.headers.is_empty())
            .then(|| record.headers.iter().fold(OwnedHeaders::new(), add));
        while let Err((error, returned)) = producer.send(outgoing) {
            assert_eq!(
                error.rdkafka_error_code(),
                Some(RDKafkaErrorCode::QueueFull)
            );
            producer.poll(Duration::from_millis(5));
            outgoing = returned;
        }
    }
    producer.flush(TIMEOUT).unwrap();
    assert_eq!(*producer.context().0.lock().unwrap(), None);
}
