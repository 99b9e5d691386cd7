//! Asks the group's coordinator what the group protocols do not tell a member.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tracing::info;

use crate::config::Subscription;
use crate::kafka::{self, Consumer, Error, Queries, TopicPartition};

const VACATE_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether the group has this consumer, and has given all of its partitions to others. Under the
/// classic protocol there is no need to ask, since such a member gets an empty assignment.
pub fn is_spare(config: &Subscription, queries: &Queries) -> Result<bool, Error> {
    if kafka::is_classic(config.client()) {
        return Ok(false);
    }
    let own_id = queries.member_id();
    let members = queries.describe_group(&config.group)?.members;
    let mut idle = members.iter().filter(|member| member.partitions.is_empty());
    Ok(idle.clone().count() < members.len() && idle.any(|member| member.id == own_id))
}

/// Under the classic protocol, a static member that comes back is given its old partitions, even if
/// it now subscribes to other topics. So its old place is given up if the group's are not `partitions`.
pub fn vacate_outdated_place(
    config: &Subscription,
    queries: &Queries,
    partitions: &[TopicPartition],
) -> Result<(), Error> {
    let instance_id = config.kafka.get("group.instance.id");
    if instance_id.is_none() || !kafka::is_classic(config.client()) || partitions.is_empty() {
        return Ok(());
    }
    let group = queries.describe_group(&config.group)?;
    let members = || group.members.iter();
    let has_place = members().any(|member| Some(&*member.instance_id) == instance_id);
    let assigned = BTreeSet::from_iter(members().flat_map(|member| &member.partitions));
    if !group.is_stable || !has_place || assigned == BTreeSet::from_iter(partitions) {
        return Ok(());
    }
    info!(
        subscription = &*config.name,
        "the group's partitions are not those of `topics`, so this static member asks for a rebalance"
    );
    let topics = BTreeSet::from_iter(partitions.iter().map(|partition| &*partition.topic));
    Consumer::new(config.client())?.vacate(topics, Instant::now() + VACATE_TIMEOUT)
}
