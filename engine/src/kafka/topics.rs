//! Creating topics, and what the admin API tells of them. Each call blocks.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ptr::{null, null_mut};

use rdkafka::bindings as rd;

use super::error::{c_string, check, from_code, text};
use super::queries::await_answer;
use super::{Error, Offset, Offsets, Queries, TopicPartition, list};

impl Queries {
    /// It is no error if the topic exists already.
    pub fn create_topic(
        &self,
        name: &str,
        partitions: usize,
        replicas: Option<NonZeroU32>,
        settings: &[(&str, String)],
    ) -> Result<(), Error> {
        let name = c_string(name)?;
        let answers = self.private_queue()?;
        let settings = settings
            .iter()
            .map(|(key, value)| Ok((c_string(key)?, c_string(value)?)));
        let settings: Vec<_> = settings.collect::<Result<_, Error>>()?;
        let replicas = replicas.map_or(-1, |count| count.get() as i32);
        let mut reason = [0; 200];
        // SAFETY: the request copies the topic. All that is read below belongs to the event, which
        // lives to the end of the block.
        unsafe {
            let mut topic = rd::rd_kafka_NewTopic_new(
                name.as_ptr(),
                partitions as i32,
                replicas,
                reason.as_mut_ptr(),
                reason.len(),
            );
            if topic.is_null() {
                return Err(Error::other(text(reason.as_ptr())));
            }
            settings.iter().for_each(|(key, value)| {
                _ = rd::rd_kafka_NewTopic_set_config(topic, key.as_ptr(), value.as_ptr())
            });
            rd::rd_kafka_CreateTopics(self.0.raw(), &mut topic, 1, null(), answers.raw());
            rd::rd_kafka_NewTopic_destroy(topic);

            let answer = await_answer(&answers, "creating it")?;
            let mut count = 0;
            let results = rd::rd_kafka_CreateTopics_result_topics(
                rd::rd_kafka_event_CreateTopics_result(answer.raw()),
                &mut count,
            );
            list::slice(results, count).iter().try_for_each(|&result| {
                match rd::rd_kafka_topic_result_error(result) {
                    rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS => Ok(()),
                    code => check(code).map_err(|_| {
                        from_code(code, text(rd::rd_kafka_topic_result_error_string(result)))
                    }),
                }
            })
        }
    }

    /// A topic's config, as that broker has it, or else any.
    pub fn topic_settings(
        &self,
        topic: &str,
        broker: Option<i32>,
    ) -> Result<BTreeMap<String, String>, Error> {
        let name = c_string(topic)?;
        let answers = self.private_queue()?;
        let missing = || Error::other("the broker did not describe the topic's config");
        // SAFETY: the request copies the resource and the options. All that is read below belongs to the event,
        // which lives to the end of the block.
        unsafe {
            let mut resource = rd::rd_kafka_ConfigResource_new(
                rd::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC,
                name.as_ptr(),
            );
            if resource.is_null() {
                return Err(missing());
            }
            let options = rd::rd_kafka_AdminOptions_new(
                self.0.raw(),
                rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY,
            );
            if let Some(broker) = broker {
                rd::rd_kafka_AdminOptions_set_broker(options, broker, null_mut(), 0);
            }
            rd::rd_kafka_DescribeConfigs(self.0.raw(), &mut resource, 1, options, answers.raw());
            rd::rd_kafka_AdminOptions_destroy(options);
            rd::rd_kafka_ConfigResource_destroy(resource);

            let answer = await_answer(&answers, "describing the topic's config")?;
            let result = rd::rd_kafka_event_DescribeConfigs_result(answer.raw());
            let mut count = 0;
            let resources = rd::rd_kafka_DescribeConfigs_result_resources(
                result.as_ref().ok_or_else(missing)?,
                &mut count,
            );
            let &resource = list::slice(resources, count).first().ok_or_else(missing)?;
            check(rd::rd_kafka_ConfigResource_error(resource))?;
            let entries = rd::rd_kafka_ConfigResource_configs(resource, &mut count);
            let setting = |&entry| {
                (
                    text(rd::rd_kafka_ConfigEntry_name(entry)),
                    text(rd::rd_kafka_ConfigEntry_value(entry)),
                )
            };
            Ok(list::slice(entries, count).iter().map(setting).collect())
        }
    }

    /// The topic's `max.message.bytes`, unless that broker will not tell.
    pub fn size_limit(&self, topic: &str, broker: i32) -> Option<usize> {
        let settings = self.topic_settings(topic, Some(broker)).ok()?;
        settings.get("max.message.bytes")?.parse().ok()
    }

    /// The true ends. Under `read_committed`, [`Edge::Latest`](super::Edge) stops at an open transaction.
    pub fn high_watermarks(&self, partitions: &[TopicPartition]) -> Result<Offsets, Error> {
        let wanted = list::build(partitions.iter().map(|partition| (partition, list::END)))?;
        let answers = self.private_queue()?;
        // SAFETY: the request copies the list. All that is read below belongs to the event.
        unsafe {
            rd::rd_kafka_ListOffsets(self.0.raw(), wanted.ptr(), null(), answers.raw());
            let answer = await_answer(&answers, "reading the end offsets")?;
            let result = rd::rd_kafka_event_ListOffsets_result(answer.raw());
            let mut count = 0;
            let infos = rd::rd_kafka_ListOffsets_result_infos(result, &mut count);
            let end = |&info| {
                let found = &*rd::rd_kafka_ListOffsetsResultInfo_topic_partition(info);
                check(found.err)?;
                if found.offset < 0 {
                    return Err(Error::other("the broker gave no end offset"));
                }
                Ok((
                    TopicPartition::new(text(found.topic), found.partition),
                    Offset(found.offset),
                ))
            };
            list::slice(infos, count).iter().map(end).collect()
        }
    }
}
