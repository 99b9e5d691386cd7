//! The routes about one subscription: its offsets, versions, dead letters and messages.

use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Path, Query};
use super::{Cluster, Error, Role, page_size};
use crate::cluster::letters::{LetterQuery, LetterState, Letters};
use crate::cluster::messages::{Messages, Page, ReadableTopic};
use crate::cluster::state::KeyState;
use crate::cluster::versions::Versions;
use crate::cluster::wire::Selection;
use crate::cluster::{Member, Range, Refusal};
use crate::kafka::TopicPartition;

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// The subscription's.
    name: String,
}

pub async fn forget(
    Extension(member): Cluster,
    Path(Name { name }): Path<Name>,
) -> Result<(), Error> {
    Ok(member.operator.forget(&name).await?)
}

pub async fn offsets(
    Extension(member): Cluster,
    Path(Name { name }): Path<Name>,
) -> Result<Json<Vec<Range>>, Error> {
    Ok(Json(member.operator.ranges(&name).await?))
}

pub async fn versions(
    Extension(member): Cluster,
    Path(Name { name }): Path<Name>,
) -> Result<Json<Versions>, Error> {
    Ok(Json(member.operator.versions(&name)?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LetterPage {
    /// How many of the newest to leave out.
    #[serde(default)]
    skip: usize,
    /// The size of a page, from 1 to 200. The default is 50.
    limit: Option<usize>,
    state: Option<LetterState>,
    /// Only these, with commas between them.
    ids: Option<String>,
    /// Only those whose error holds this text.
    error: Option<String>,
    /// Only those of this group.
    group: Option<String>,
    /// Only those written at this time or later.
    since: Option<i64>,
    /// Only those written before this time.
    until: Option<i64>,
}

pub async fn dead_letters(
    Extension(member): Cluster,
    Path(Name { name }): Path<Name>,
    Query(page): Query<LetterPage>,
) -> Result<Json<Letters>, Error> {
    let ids = page
        .ids
        .iter()
        .flat_map(|ids| ids.split(','))
        .map(str::parse);
    let ids = ids
        .collect::<Result<_, _>>()
        .map_err(|help| Refusal::Invalid(format!("`ids` is not valid; {help}")))?;
    let query = LetterQuery {
        selection: Selection {
            ids,
            error: page.error,
            group: page.group,
            since: page.since,
            until: page.until,
        },
        state: page.state,
        skip: page.skip,
        limit: page_size(page.limit)?,
    };
    Ok(Json(member.operator.dead_letters(&name, query).await?))
}

pub async fn topics(
    Extension(member): Cluster,
    Path(Name { name }): Path<Name>,
) -> Result<Json<Vec<ReadableTopic>>, Error> {
    Ok(Json(member.operator.readable_topics(&name).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MessagePage {
    topic: String,
    partition: i32,
    /// An offset, a time such as 2026-01-31T09:00:00Z, earliest or latest. Without it, the page is the last.
    from: Option<String>,
    /// The size of a page, from 1 to 200. The default is 50. A page also ends once it has 16 MiB.
    limit: Option<usize>,
}

fn require_reader(member: &Member, role: Role) -> Result<(), Error> {
    match role.may_read_messages(&member.node.config().admin) {
        true => Ok(()),
        false => Err(Error::forbidden(
            "this token may not read messages; use `admin.token`, or set `admin.read_messages`",
        )),
    }
}

async fn read(
    member: &Member,
    role: Role,
    subscription: &str,
    page: MessagePage,
) -> Result<Page, Error> {
    require_reader(member, role)?;
    let from = page.from.as_deref().map(str::parse).transpose();
    let from =
        from.map_err(|help| Refusal::Invalid(format!("that is no place to start from; {help}")))?;
    let partition = TopicPartition::new(page.topic, page.partition);
    Ok(member
        .operator
        .messages(subscription, partition, from, page_size(page.limit)?)
        .await?)
}

pub async fn messages(
    Extension(member): Cluster,
    Extension(role): Extension<Role>,
    Path(Name { name }): Path<Name>,
    Query(page): Query<MessagePage>,
) -> Result<Json<Messages>, Error> {
    Ok(Json(read(&member, role, &name, page).await?.shown()))
}

pub async fn test_input(
    Extension(member): Cluster,
    Extension(role): Extension<Role>,
    Path(Name { name }): Path<Name>,
    Query(page): Query<MessagePage>,
) -> Result<String, Error> {
    Ok(read(&member, role, &name, page).await?.as_test_input())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StateKey {
    /// As it is in Kafka.
    key: String,
    /// The key is given in base64.
    #[serde(default)]
    base64: bool,
    /// Without it, all are searched.
    partition: Option<i32>,
}

pub async fn state(
    Extension(member): Cluster,
    Extension(role): Extension<Role>,
    Path(Name { name }): Path<Name>,
    Query(StateKey {
        key,
        base64,
        partition,
    }): Query<StateKey>,
) -> Result<Json<KeyState>, Error> {
    require_reader(&member, role)?;
    Ok(Json(
        member
            .operator
            .key_state(&name, &key, base64, partition)
            .await?,
    ))
}
