//! The sender's part in partition commands: which offsets are meant, and a seek that no node is needed for.

use std::time::Duration;

use serde::Serialize;
use wasmill_core::partition::{CommandOutcome, metadata};

use super::operator::{Operator, Refusal, SubscriptionInfo};
use super::wire::{Action, Answer, NodeRun, Outcome, PartitionTarget, Record, Request};
use super::{new_id, now};
use crate::kafka::{Edge, ErrorKind, Offset, Offsets, PartitionId, TopicPartition};

/// The time that a commit, started just before the timeout, has to be reported before the command counts as expired.
const LAST_TRY_MS: i64 = 12_000;

/// A partition as the broker has it.
#[derive(Serialize)]
pub struct Range {
    pub topic: String,
    pub partition: PartitionId,
    pub earliest: Option<Offset>,
    pub end: Option<Offset>,
    pub committed: Option<Offset>,
}

pub(super) fn resolve(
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
            (queries.offsets(&ids, edge)?, false)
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
        let last = Offset(end.0 - i64::from(is_skip));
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
            let queries = reader.queries();
            let found = [
                queries.offsets(&ids, Edge::Earliest)?,
                queries.offsets(&ids, Edge::Latest)?,
                queries.committed(&ids)?,
            ];
            let range = |id: &TopicPartition| {
                let [earliest, end, committed] =
                    found.each_ref().map(|offsets| offsets.get(id).copied());
                Range {
                    topic: id.topic.to_string(),
                    partition: id.partition,
                    earliest,
                    end,
                    committed,
                }
            };
            Ok(ids.iter().map(range).collect())
        })
        .await
    }

    /// A dry run, or a seek for a subscription that no node runs. The sender answers its own request.
    pub(super) async fn seek_unaided(&self, mut request: Request) -> Result<(), Refusal> {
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
        let operator = self.clone();
        tokio::spawn(async move {
            let own = request.clone();
            let outcome = match operator
                .ask(&subscription, move |known| commit(known, &own))
                .await
            {
                Ok(Some(outcome)) => outcome,
                Ok(None) => return Ok(()),
                Err(refusal) => Outcome::failed(refusal),
            };
            let answer = |outcome| Answer {
                id: request.id.clone(),
                by: by.clone(),
                at: now(),
                outcome,
            };
            operator
                .link
                .write(&Record::Acceptance(answer(Outcome::default())))
                .await?;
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

/// `None` if the command has expired. Kafka refuses the commit while the group has a member, even a dead one.
fn commit(known: &SubscriptionInfo, request: &Request) -> Result<Option<Outcome>, Refusal> {
    let Action::Seek {
        dry_run,
        unless_past,
        ..
    } = request.action
    else {
        return Ok(None);
    };
    let queries = known.reader(&known.group)?.queries();
    while now() < request.expires_at - LAST_TRY_MS {
        let committed = queries.committed(&Vec::from_iter(
            request.partitions.iter().map(PartitionTarget::id),
        ))?;
        let mut offsets = Offsets::new();
        let mut outcome = Outcome::default();
        for place in &request.partitions {
            let from = committed.get(&place.id()).copied();
            let to = Offset(place.offset.unwrap_or(0));
            let moved = match from.filter(|&at| unless_past && at > to) {
                Some(at) => CommandOutcome::LeftPast { at, to },
                None if dry_run => CommandOutcome::WouldMove { from, to },
                None => {
                    offsets.insert(place.id(), to);
                    CommandOutcome::Moved { from, to }
                }
            };
            outcome.partitions.push(place.outcome(Outcome::done(moved)));
        }
        let result = if offsets.is_empty() {
            Ok(())
        } else {
            queries.commit(&offsets, &metadata::of_seek(&request.id))
        };
        match result {
            Err(error) if error.kind == ErrorKind::NotAMember => {
                std::thread::sleep(Duration::from_millis(500))
            }
            result => return Ok(result.map(|()| Some(outcome))?),
        }
    }
    Ok(None)
}
