//! The sender's part in partition commands: which offsets are meant, and a seek that no node is needed for.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::checkpoint::metadata::{self, Metadata};
use wasmill_core::command::CommandOutcome;
use wasmill_core::partition::plan_seek;

use super::{Operator, SubscriptionInfo};
use crate::cluster::refusal::Refusal;
use crate::cluster::wire::{Action, Answer, NodeRun, Outcome, PartitionTarget, Record, Request};
use crate::cluster::{new_id, now};
use crate::kafka::{Edge, ErrorKind, Offset, Offsets, PartitionId, Queries, TopicPartition};

/// The time that a commit, started just before the timeout, has to be reported before the command counts as expired.
const LAST_TRY_MS: i64 = 12_000;

/// A partition as the broker has it.
#[derive(JsonSchema, Serialize)]
pub struct Range {
    pub topic: String,
    pub partition: PartitionId,
    pub earliest: Option<Offset>,
    pub end: Option<Offset>,
    pub committed: Option<Offset>,
}

impl Range {
    pub fn of(ids: &[TopicPartition], queries: &Queries) -> Result<Vec<Self>, crate::kafka::Error> {
        let firsts = queries.offsets(ids, Edge::Earliest)?;
        let ends = queries.offsets(ids, Edge::Latest)?;
        let committed = queries.committed(ids)?;
        let range = |id: &TopicPartition| Self {
            topic: id.topic.to_string(),
            partition: id.partition,
            earliest: firsts.get(id).copied(),
            end: ends.get(id).copied(),
            committed: committed.get(id).copied(),
        };
        Ok(ids.iter().map(range).collect())
    }
}

pub fn resolve(
    known: &SubscriptionInfo,
    topic: Option<&str>,
    partition: Option<i32>,
    action: &Action,
) -> Result<Vec<PartitionTarget>, Refusal> {
    let reader = known.reader(&known.group)?;
    let ids = known.select(&reader, topic, partition)?;
    let queries = reader.queries();
    let place = |id: &TopicPartition, offset| PartitionTarget {
        topic: id.topic.to_string(),
        partition: id.partition.0,
        offset,
    };
    let (wanted, is_skip) = match action {
        Action::Skip { offset, .. } if ids.len() == 1 => {
            (queries.offsets(&ids, Edge::Offset(Offset(*offset)))?, true)
        }
        Action::Skip { .. } => {
            return Err(Refusal::Invalid(
                "a skip is for one partition, so name it".into(),
            ));
        }
        Action::Seek { to, .. } => {
            let edge = to
                .parse()
                .map_err(|help| Refusal::Invalid(format!("that is no place to seek to; {help}")))?;
            (queries.locate(&ids, edge)?, false)
        }
        _ => return Ok(ids.iter().map(|id| place(id, None)).collect()),
    };
    let firsts = queries.offsets(&ids, Edge::Earliest)?;
    let ends = queries.offsets(&ids, Edge::Latest)?;
    let check = |id| {
        let unknown = || Refusal::Unavailable(format!("the broker gave no offsets for {id}"));
        let (&first, &end) = firsts.get(id).zip(ends.get(id)).ok_or_else(unknown)?;
        // A time after the last message stands for the end.
        let offset = wanted.get(id).map_or(end, |&offset| offset);
        // A partition can be stuck on a message that retention has deleted since.
        let (first, last) = if is_skip {
            (Offset(0), Offset(end.0 - 1))
        } else {
            (first, end)
        };
        if !(first..=last).contains(&offset) {
            return Err(Refusal::Invalid(format!(
                "offset {offset} is outside {id}, where {first} to {last} are valid"
            )));
        }
        Ok(place(id, Some(offset.0)))
    };
    ids.iter().map(check).collect()
}

impl Operator {
    pub async fn ranges(&self, subscription: &str) -> Result<Vec<Range>, Refusal> {
        self.ask(subscription, |known| {
            let reader = known.reader(&known.group)?;
            let ids = known.select(&reader, None, None)?;
            Ok(Range::of(&ids, &reader.queries())?)
        })
        .await
    }

    /// A seek or a dry run for a subscription that no node runs. The sender answers its own request.
    pub async fn seek_unaided(&self, mut request: Request) -> Result<(), Refusal> {
        let Action::Seek {
            subscription,
            resume,
            dry_run,
            ..
        } = request.action.clone()
        else {
            return Ok(());
        };
        let by = NodeRun {
            node: "(the sender)".into(),
            run: new_id(),
        };
        request.targets = vec![by.clone()];
        request.expires_at += LAST_TRY_MS;
        self.link.write(&Record::Request(request.clone())).await?;
        let id = request.id.clone();
        let answer = move |outcome| Answer {
            id: id.clone(),
            by: by.clone(),
            at: now(),
            outcome,
        };
        self.link
            .write(&Record::Acceptance(answer(Outcome::default())))
            .await?;
        let operator = self.clone();
        tokio::spawn(async move {
            let own = request.clone();
            let outcome = operator
                .ask(&subscription, move |known| commit(known, &own))
                .await;
            let outcome = outcome.unwrap_or_else(Outcome::failed);
            for place in request
                .partitions
                .iter()
                .filter(|_| resume && !dry_run && !outcome.failed)
            {
                operator
                    .link
                    .write(&place.pause(&subscription, Some(0), &request.id))
                    .await?;
            }
            operator.link.write(&Record::Result(answer(outcome))).await
        });
        Ok(())
    }
}

/// Kafka refuses the commit while the group has a member, even a dead one.
fn commit(known: &SubscriptionInfo, request: &Request) -> Result<Outcome, Refusal> {
    let Action::Seek {
        dry_run,
        unless_past,
        ..
    } = request.action
    else {
        return Err(Refusal::Invalid("it is no seek".into()));
    };
    let queries = known.reader(&known.group)?.queries();
    let ids = Vec::from_iter(request.partitions.iter().map(PartitionTarget::id));
    while now() < request.expires_at - LAST_TRY_MS {
        let (committed, texts) = queries.committed_with_metadata(&ids)?;
        let firsts = queries.offsets(&ids, Edge::Earliest)?;
        let mut commits = BTreeMap::<String, Offsets>::new();
        let mut outcome = Outcome::default();
        for (place, id) in request.partitions.iter().zip(&ids) {
            let text = texts.get(id).map_or("", String::as_str);
            let from = committed
                .get(id)
                .map(|&offset| Metadata::decode(offset, text).checkpoint);
            // What retention has deleted is lost already, and no doing of this seek's.
            let from = from.map(|from| match firsts.get(id) {
                Some(&first) if first > from.end => from.moved_to(first),
                _ => from,
            });
            let to = Offset(place.offset.unwrap_or(0));
            let planned = plan_seek(from.as_ref(), to, unless_past);
            let mut done = planned.map_err(|error| {
                Refusal::Invalid(format!("nothing was changed, because of {id}: {error}"))
            })?;
            if let (
                CommandOutcome::Moved {
                    counts: counts @ None,
                    ..
                },
                Some(&first),
            ) = (&mut done, firsts.get(id))
                && known.starts_at_earliest
            {
                *counts = plan_seek(Some(&Checkpoint::at(first)), to, false)
                    .ok()
                    .and_then(|done| done.counts());
            }
            let done = if dry_run { done.as_preview() } else { done };
            if let CommandOutcome::Moved { to, .. } = done {
                let checkpoint = from.map_or(Checkpoint::at(to), |from| from.moved_to(to));
                let text = metadata::of_seek(&request.id, &checkpoint);
                commits.entry(text).or_default().insert(id.clone(), to);
            }
            outcome.partitions.push(place.counted(done));
        }
        // Without stores, all partitions have the same metadata, and so move together.
        let result = commits
            .iter()
            .try_for_each(|(text, offsets)| queries.commit(offsets, text));
        match result {
            Err(error) if error.kind == ErrorKind::NotAMember => {
                std::thread::sleep(Duration::from_millis(500))
            }
            result => return Ok(result.map(|()| outcome)?),
        }
    }
    Ok(Outcome::failed(
        "nothing was changed: the consumer group still has members, and Kafka takes no commit from outside it",
    ))
}
