//! What the coordinator says of a consumer group.

use std::ptr::null;

use rdkafka::bindings::{self as rd, rd_kafka_consumer_group_state_t as State};

use super::error::{c_string, peek_error, text};
use super::queries::{AdminOptions, await_answer};
use super::{CommitMetadata, Error, Offsets, Queries, TopicPartition, list};

pub struct GroupDescription {
    /// It has members, and no rebalance is under way.
    pub is_stable: bool,
    pub members: Vec<GroupMember>,
}

pub struct GroupMember {
    pub id: String,
    /// Empty unless it is a static member.
    pub instance_id: String,
    /// Those that it has and, under Kafka 4's protocol, those that it is to get.
    pub partitions: Vec<TopicPartition>,
}

impl Queries {
    /// Empty before the consumer has joined.
    pub fn member_id(&self) -> String {
        // SAFETY: the handle is alive, and the answer is null or a string that is ours to free.
        unsafe {
            let raw = rd::rd_kafka_memberid(self.0.raw());
            let id = text(raw);
            rd::rd_kafka_mem_free(self.0.raw(), raw.cast());
            id
        }
    }

    /// The offsets that the group has committed so far. Unlike [`Queries::committed`], it does not wait
    /// for a moment at which no transaction has any pending, which in a large group may never come.
    pub fn committed_so_far(
        &self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<(Offsets, CommitMetadata), Error> {
        if partitions.is_empty() {
            return Ok(Default::default());
        }
        let (group, wanted) = (c_string(group)?, list::of(partitions)?);
        let answers = self.private_queue()?;
        // SAFETY: each call copies its arguments. All that is read below belongs to the event.
        unsafe {
            let mut request =
                rd::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), wanted.ptr());
            rd::rd_kafka_ListConsumerGroupOffsets(
                self.0.raw(),
                &mut request,
                1,
                null(),
                answers.raw(),
            );
            rd::rd_kafka_ListConsumerGroupOffsets_destroy(request);
            let answer = await_answer(&answers, "reading the group's offsets")?;
            let result = rd::rd_kafka_event_ListConsumerGroupOffsets_result(answer.raw());
            let mut count = 0;
            let groups = rd::rd_kafka_ListConsumerGroupOffsets_result_groups(result, &mut count);
            let missing = || Error::other("the broker did not tell the group's offsets");
            let &group = list::slice(groups, count).first().ok_or_else(missing)?;
            peek_error(rd::rd_kafka_group_result_error(group))?;
            let list = rd::rd_kafka_group_result_partitions(group)
                .as_ref()
                .ok_or_else(missing)?;
            list::commits(list)
        }
    }

    pub fn describe_group(&self, group: &str) -> Result<GroupDescription, Error> {
        // SAFETY: the description is alive, and owns its members.
        self.with_group(group, &self.admin_options(), |group| unsafe {
            let members = (0..rd::rd_kafka_ConsumerGroupDescription_member_count(group))
                .map(|index| member(rd::rd_kafka_ConsumerGroupDescription_member(group, index)));
            GroupDescription {
                is_stable: rd::rd_kafka_ConsumerGroupDescription_state(group)
                    == State::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE,
                members: members.collect(),
            }
        })
    }

    /// The description is alive while `read` runs.
    pub(super) fn with_group<T>(
        &self,
        group: &str,
        options: &AdminOptions,
        read: impl FnOnce(*const rd::rd_kafka_ConsumerGroupDescription_t) -> T,
    ) -> Result<T, Error> {
        let group = c_string(group)?;
        let answers = self.private_queue()?;
        // SAFETY: the request copies the name. All that is read below belongs to the event, which
        // lives to the end of the block.
        unsafe {
            rd::rd_kafka_DescribeConsumerGroups(
                self.0.raw(),
                &mut group.as_ptr(),
                1,
                options.raw(),
                answers.raw(),
            );
            let answer = await_answer(&answers, "describing the group")?;
            let result = rd::rd_kafka_event_DescribeConsumerGroups_result(answer.raw());
            let mut count = 0;
            let groups = rd::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
            let &group = list::slice(groups, count)
                .first()
                .ok_or_else(|| Error::other("the broker did not describe the group"))?;
            peek_error(rd::rd_kafka_ConsumerGroupDescription_error(group))?;
            Ok(read(group))
        }
    }
}

/// # Safety
/// `raw` is alive.
unsafe fn member(raw: *const rd::rd_kafka_MemberDescription_t) -> GroupMember {
    // SAFETY: the caller's promise. Each assignment and each list is null, or belongs to the member.
    unsafe {
        let assignments = [
            rd::rd_kafka_MemberDescription_assignment(raw),
            rd::rd_kafka_MemberDescription_target_assignment(raw),
        ];
        let entries = assignments
            .into_iter()
            .filter(|assignment| !assignment.is_null())
            .flat_map(|assignment| {
                list::read(rd::rd_kafka_MemberAssignment_partitions(assignment))
            });
        GroupMember {
            id: text(rd::rd_kafka_MemberDescription_consumer_id(raw)),
            instance_id: text(rd::rd_kafka_MemberDescription_group_instance_id(raw)),
            partitions: entries.map(|(partition, _)| partition).collect(),
        }
    }
}
