//! What the brokers say that a client may do. Each call blocks.

use rdkafka::bindings as rd;

use super::error::{c_string, peek_error, text};
use super::queries::{AdminOptions, await_answer};
use super::{Error, Queries, list};

/// The operations that ACLs allow on a topic or a group.
pub struct Allowed(Vec<String>);

impl Allowed {
    /// `operation` is spelt as `kafka-acls.sh` spells it.
    pub fn has(&self, operation: &str) -> bool {
        let mut names = self.0.iter();
        names.any(|name| name.replace('_', "").eq_ignore_ascii_case(operation))
    }

    /// `None` if the brokers have not told.
    ///
    /// # Safety
    /// `operations` is null, or has `count` items.
    unsafe fn read(operations: *const rd::rd_kafka_AclOperation_t, count: usize) -> Option<Self> {
        // SAFETY: the caller's promise. Each name is a static string.
        unsafe {
            let name = |&operation| text(rd::rd_kafka_AclOperation_name(operation));
            let names = Vec::from_iter(list::slice(operations, count).iter().map(name));
            // A client that is allowed nothing gets an error instead.
            (!names.is_empty()).then_some(Self(names))
        }
    }
}

impl Queries {
    fn asking_for_operations(&self) -> AdminOptions {
        let options = self.admin_options();
        // SAFETY: the options are alive. It fails only for a kind of request that has no such option.
        unsafe { rd::rd_kafka_AdminOptions_set_include_authorized_operations(options.raw(), 1) };
        options
    }

    pub fn allowed_on_topic(&self, topic: &str) -> Result<Option<Allowed>, Error> {
        let name = c_string(topic)?;
        let (options, answers) = (self.asking_for_operations(), self.private_queue()?);
        // SAFETY: each call copies its arguments. All that is read below belongs to the event.
        unsafe {
            let topics = rd::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            rd::rd_kafka_DescribeTopics(self.0.raw(), topics, options.raw(), answers.raw());
            rd::rd_kafka_TopicCollection_destroy(topics);

            let answer = await_answer(&answers, "describing the topic")?;
            let result = rd::rd_kafka_event_DescribeTopics_result(answer.raw());
            let mut count = 0;
            let found = rd::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            let Some(&topic) = list::slice(found, count).first() else {
                return Ok(None);
            };
            peek_error(rd::rd_kafka_TopicDescription_error(topic))?;
            let operations = rd::rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
            Ok(Allowed::read(operations, count))
        }
    }

    pub fn allowed_on_group(&self, group: &str) -> Result<Option<Allowed>, Error> {
        self.with_group(group, &self.asking_for_operations(), |group| {
            let mut count = 0;
            // SAFETY: the description is alive, and owns the list.
            unsafe {
                let operations =
                    rd::rd_kafka_ConsumerGroupDescription_authorized_operations(group, &mut count);
                Allowed::read(operations, count)
            }
        })
    }
}
