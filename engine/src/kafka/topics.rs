//! What the admin API tells of topics. Each call blocks.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};

use rdkafka::bindings as rd;

use super::error::{c_string, check, text};
use super::queries::await_answer;
use super::{Error, Offset, Offsets, Queries, TopicPartition, list};

impl Queries {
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
            let options = self.admin_options();
            if let Some(broker) = broker {
                rd::rd_kafka_AdminOptions_set_broker(options.raw(), broker, null_mut(), 0);
            }
            rd::rd_kafka_DescribeConfigs(
                self.0.raw(),
                &mut resource,
                1,
                options.raw(),
                answers.raw(),
            );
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
