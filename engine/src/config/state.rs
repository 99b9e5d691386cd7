//! A subscription's `stores` and `tables`, checked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use wasmill_core::config::StateUse;

use super::document::{Node, require};
use super::{
    Formats, Handler, Location, Name, Problem, SchemaRegistry, Size, Source, Span, builtin,
    is_topic_name, schema,
};

/// What `builtin:dedupe` takes `within` to be, unless it is set.
const USUAL_WITHIN: Duration = Duration::from_secs(86_400);
/// A key's timers are one record.
const MAX_TIMERS_BYTES: Size = Size(900 << 10);

#[derive(Clone, Default, PartialEq)]
pub struct State {
    /// Those of the stores, and then that of the timers. Without a store there is none.
    pub changelogs: Arc<[Changelog]>,
    pub tables: Vec<Table>,
    pub has_standby: bool,
}

#[derive(Clone, PartialEq)]
pub struct Changelog {
    /// `None` for the timers'.
    pub store: Option<Arc<str>>,
    pub topic: Arc<str>,
    pub ttl: Option<Duration>,
    pub max_value: Size,
}

#[derive(Clone, PartialEq)]
pub struct Table {
    pub name: Arc<str>,
    pub topic: String,
    pub formats: Formats,
}

/// The store that a built-in handler declares by itself.
pub struct OwnStore {
    /// What its code calls it.
    pub alias: &'static str,
    /// What the subscription does. Two steps with the same code have one each.
    pub name: Arc<str>,
}

/// The topic of this store's changes, or else of the timers'.
pub fn changelog_topic(group: &str, store: Option<&str>) -> String {
    match store {
        Some(store) => format!("{group}.store.{store}"),
        None => format!("{group}.timers"),
    }
}

impl Handler {
    pub fn own_store(&self) -> Option<OwnStore> {
        let alias = match self.location {
            Location::Builtin(builtin::DEDUPE) => "dedupe",
            Location::Builtin(builtin::WINDOW) => "window",
            _ => return None,
        };
        let name = self.name_as_step();
        Some(OwnStore { alias, name })
    }

    /// Settings that do not fit are the handler's own to refuse.
    pub(super) fn setting<T: for<'de> Deserialize<'de>>(&self, name: &str) -> Option<T> {
        let settings: serde_json::Value = self.settings.parse().ok()?;
        T::deserialize(settings.get(name)?).ok()
    }

    pub(super) fn own_store_ttl(&self) -> Option<Duration> {
        let within = || {
            self.setting("within")
                .map_or(USUAL_WITHIN, |Span(within)| within)
        };
        (self.location == Location::Builtin(builtin::DEDUPE)).then(within)
    }
}

impl State {
    pub fn has_stores(&self) -> bool {
        !self.changelogs.is_empty()
    }

    pub(super) fn is_changelog(&self, topic: &str) -> bool {
        self.changelogs
            .iter()
            .any(|changelog| *changelog.topic == *topic)
    }

    pub fn kind(&self) -> StateUse {
        if self.has_stores() {
            StateUse::Stores
        } else if self.tables.is_empty() {
            StateUse::None
        } else {
            StateUse::Tables
        }
    }

    /// Each with its `ttl`, in milliseconds.
    pub fn stores(&self) -> BTreeMap<String, Option<i64>> {
        let describe = |changelog: &Changelog| {
            let ttl = changelog.ttl.map(|ttl| ttl.as_millis() as i64);
            Some((changelog.store.as_ref()?.to_string(), ttl))
        };
        self.changelogs.iter().filter_map(describe).collect()
    }

    /// With the stores that these handlers declare by themselves, unless it has them already.
    pub fn with_own_stores(mut self, handlers: &[Handler], group: &str) -> Self {
        let mut stores = Vec::from_iter(
            self.changelogs
                .iter()
                .filter(|each| each.store.is_some())
                .cloned(),
        );
        for (handler, own) in handlers
            .iter()
            .filter_map(|each| Some((each, each.own_store()?)))
        {
            let ttl = handler.own_store_ttl();
            match stores
                .iter_mut()
                .find(|store| store.store.as_ref() == Some(&own.name))
            {
                Some(declared) => declared.ttl = ttl,
                None => stores.push(Changelog {
                    ttl,
                    ..changelog(group, &own.name, schema::Store::default())
                }),
            }
        }
        let timers = (!stores.is_empty()).then(|| Changelog {
            store: None,
            topic: changelog_topic(group, None).into(),
            ttl: None,
            max_value: MAX_TIMERS_BYTES,
        });
        self.changelogs = stores.into_iter().chain(timers).collect();
        self
    }

    pub(super) fn resolve(
        keys: &schema::Subscription,
        table: &Node,
        registry: Option<&Arc<SchemaRegistry>>,
        group: &str,
        sources: &mut Vec<Source>,
    ) -> Result<Self, Problem> {
        let mut stores = Vec::new();
        for (name, &store) in &keys.stores {
            let node = table.at(&["stores", name]);
            check_name(name, node)?;
            let has_life = store
                .ttl
                .is_none_or(|ttl| ttl.0 >= Duration::from_millis(1));
            require(
                node,
                "ttl",
                has_life,
                "`ttl` is out of range",
                "use 1ms or more",
            )?;
            let fits = store.max_value <= Size(64 << 20);
            require(
                node,
                "max_value",
                fits,
                "`max_value` is out of range",
                "use up to 64MiB",
            )?;
            stores.push(changelog(group, name, store));
        }
        let mut tables: Vec<Table> = Vec::new();
        for (name, own) in &keys.tables {
            let node = table.at(&["tables", name]);
            check_name(name, node)?;
            let topic = own.topic.clone();
            let topic = topic.ok_or_else(|| node.missing("topic", r#"topic = "customers""#))?;
            require(
                node,
                "topic",
                is_topic_name(&topic),
                "not a topic name",
                "use letters, digits, `.`, `_` and `-`",
            )?;
            let is_new = tables.iter().all(|earlier| earlier.topic != topic);
            require(
                node,
                "topic",
                is_new,
                "another table has this topic",
                "look keys up in that one",
            )?;
            tables.push(Table {
                name: name.as_str().into(),
                topic,
                formats: Formats::resolve(node, registry, sources)?,
            });
        }
        Ok(Self {
            changelogs: stores.into(),
            tables,
            has_standby: keys.standby,
        })
    }
}

pub(super) fn changelog(group: &str, name: &str, store: schema::Store) -> Changelog {
    Changelog {
        store: Some(name.into()),
        topic: changelog_topic(group, Some(name)).into(),
        ttl: store.ttl.map(|ttl| ttl.0),
        max_value: store.max_value,
    }
}

fn check_name(name: &str, node: &Node) -> Result<(), Problem> {
    let is_valid = name.parse::<Name>().is_ok();
    require(
        node,
        "",
        is_valid,
        "not a valid name",
        "use up to 100 letters, digits, `.`, `_` and `-`",
    )
}
