//! The keys of `[subscriptions.NAME]` and `[defaults]`.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmill_core::policy::canary::{self, Share};

use super::{Decode, Encode, FreeForm, HUNDRED, Kafka, Store, SubscriptionHttp, Table};
use crate::config::http::{AllowedOrigin, Network};
use crate::config::topics::{TopicGlob, TopicTemplate, Topics};
use crate::config::values::{Attempts, Name, Percent, Rate, Size, Span, StartFrom, one_or_many};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Subscription {
    /// Topics to read. An entry that starts with `^` is a regular expression, matched from the start of a name, such as
    /// `"^orders-.*"`. Of escapes it takes only `\d`, `\w` and `\.`, and no `(?` groups. It [leaves out](../how-it-works/delivery.md#topic-patterns)
    /// internal topics, and those that the subscription writes. Required.
    #[schemars(with = "Option<Vec<String>>")]
    pub topics: Option<Topics>,
    /// The [`.wasm` file](handlers.md), a [built-in handler](builtins.md) such as `"builtin:filter"`,
    /// [`"cluster:NAME"`](../how-it-works/versions.md#deploys-and-oci-registries), or [`"oci://HOST/REPOSITORY:TAG"`](../how-it-works/versions.md#deploys-and-oci-registries).
    /// Default: required, or `steps`.
    pub handler: Option<String>,
    /// [Several handlers in a row](batches-and-steps.md#steps), in place of `handler`. Takes 1 to 16 tables.
    pub steps: Vec<Step>,
    pub decode: Decode,
    pub encode: Encode,
    /// The consumer group. Two subscriptions cannot share one. Set it before you rename a subscription, or the offsets
    /// stay behind. Takes 1 to 249 characters. Default: `"<node.cluster>.<NAME>"`.
    pub group: Option<String>,
    /// Applies only to a [new group](../how-it-works/delivery.md#start-offsets). A time looks like `"2026-01-31T00:00:00Z"`.
    /// Takes `"earliest"`, `"latest"`, or a time with a zone.
    pub start_from: StartFrom,
    /// Takes the outputs that name no topic. You get a warning if `topics` also names it.
    pub output: Option<TopicTemplate>,
    /// [Another cluster](#outputs-to-another-cluster) for the outputs, with the keys of `[kafka]`.
    pub output_kafka: Option<Kafka>,
    /// Takes [dead letters](commands.md#dead-letters). It must not be a topic that the subscription reads: take care
    /// with patterns.
    pub dead_letter: Option<TopicTemplate>,
    /// `false` leaves the key, value and headers out of a dead letter.
    pub dead_letter_payload: bool,
    /// What happens to a [message that has failed](../how-it-works/delivery.md#retries-and-failures). Default: `"dead-letter"` if `dead_letter` is
    /// set, else `"block"`.
    pub on_failure: Option<OnFailure>,
    /// Which messages [wait for each other](../how-it-works/delivery.md#ordering-and-concurrency).
    pub ordering: Ordering,
    /// The most calls at once, on each node. Takes 1 to 100000.
    pub inflight: NonZeroU32,
    /// Whether a fault may [duplicate outputs and dead letters](../how-it-works/delivery.md#exactly-once). Default: `"at-least-once"`, or
    /// `"exactly-once"` with stores.
    pub delivery: Option<Delivery>,
    /// The time between commits, and so about how much work a crash repeats. Takes 1ms or more, and under exactly-once
    /// up to 5s. Default: `"5s"`, or `"100ms"` under exactly-once.
    pub commit_interval: Option<Span>,
    /// Kafka's `max.poll.interval.ms`, and the base of the [iterator's budget](../how-it-works/adaptive-iterator.md). A short one also
    /// shortens the session timeout, which a stock broker refuses below 6s. Takes 1s to 24h.
    pub max_poll_interval: Span,
    /// The most attempts, [over the whole cluster](../how-it-works/delivery.md#ordering-and-concurrency), such as `"400/s"` or `"30/min"`.
    pub rate_limit: Option<Rate>,
    /// No message runs before it is [this old](../how-it-works/delivery.md#delay-and-maximum-age), by its timestamp.
    pub delay: Option<Span>,
    /// Older messages are skipped, and counted. Takes more than `delay`.
    pub max_age: Option<Span>,
    /// Successes before a new version is [trusted](../how-it-works/versions.md#probation). 0 means no rollback.
    pub probation: u32,
    pub rollout: Rollout,
    pub batch: Option<Batch>,
    /// [Stores](state.md) by name, each with an optional `ttl` and `max_value`.
    pub stores: BTreeMap<String, Store>,
    /// [Tables](state.md#tables) by name, each with a `topic` and an optional `decode`.
    pub tables: BTreeMap<String, Table>,
    /// Whether each node keeps a [warm copy](state.md#recovery) of the stores of other nodes' partitions.
    pub standby: bool,
    pub http: SubscriptionHttp,
    pub adaptive_iterator: AdaptiveIterator,
    pub limits: Limits,
    pub retry: Retry,
    pub allow: Allow,
    /// Passed to the handler as a JSON object. Dates become strings, and `inf` and `nan` are refused. An expanded value
    /// stays a string.
    #[serde(rename = "settings")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    _settings: FreeForm,
    /// Kafka properties for this subscription. They override `kafka.properties`.
    #[serde(rename = "kafka")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    _kafka: FreeForm,
}

impl Default for Subscription {
    fn default() -> Self {
        Self {
            topics: None,
            handler: None,
            steps: Vec::new(),
            decode: Decode::default(),
            encode: Encode::default(),
            group: None,
            start_from: StartFrom::Earliest,
            output: None,
            output_kafka: None,
            dead_letter: None,
            dead_letter_payload: true,
            on_failure: None,
            ordering: Ordering::Partition,
            inflight: HUNDRED,
            delivery: None,
            stores: BTreeMap::new(),
            tables: BTreeMap::new(),
            standby: false,
            commit_interval: None,
            max_poll_interval: Span::seconds(300),
            rate_limit: None,
            delay: None,
            max_age: None,
            probation: 100,
            batch: None,
            http: SubscriptionHttp::default(),
            rollout: Rollout::default(),
            adaptive_iterator: AdaptiveIterator::default(),
            limits: Limits::default(),
            retry: Retry::default(),
            allow: Allow::default(),
            _settings: FreeForm::new(),
            _kafka: FreeForm::new(),
        }
    }
}

/// The keys that it shares with a subscription are read once its subscription's are folded in.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// Names the step in errors, metrics and commands. Default: its handler's name.
    pub name: Option<Name>,
    /// Whether it is the step that gets the batches of `[batch]`. Default: the last one is.
    pub batched: Option<bool>,
    #[serde(rename = "handler")]
    _handler: Option<String>,
    #[serde(rename = "settings")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    _settings: FreeForm,
    #[serde(rename = "allow")]
    _allow: Allow,
    #[serde(rename = "http")]
    #[schemars(with = "SubscriptionHttp")]
    _http: FreeForm,
    #[serde(rename = "limits")]
    _limits: Limits,
    #[serde(rename = "probation")]
    _probation: Option<u32>,
    #[serde(rename = "rollout")]
    _rollout: Rollout,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    DeadLetter,
    Skip,
    Block,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    AtLeastOnce,
    ExactlyOnce,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ordering {
    Partition,
    Key,
    None,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct AdaptiveIterator {
    /// With `false` a lane fills to its byte share, predicts nothing and never [stops](../how-it-works/adaptive-iterator.md). The other
    /// three settings still apply.
    pub active: bool,
    /// The percentage of `max_poll_interval` kept back for committing and rejoining. Takes 1 to 99.
    pub safety_margin: u8,
    /// `"async"` commits every `commit_interval`. `"sync"` commits what it can before it starts another message, which
    /// costs round trips to the broker. With `ordering = "partition"` a crash then repeats at most one message a
    /// partition. With the others it repeats those that were under way.
    pub marking: Marking,
    /// Frees a message's memory as soon as it is done. With `false` it stays until the batch it came in is done, and
    /// counts against the lane's byte share.
    pub clean_after_yielding: bool,
}

impl Default for AdaptiveIterator {
    fn default() -> Self {
        Self {
            active: true,
            safety_margin: 10,
            marking: Marking::Async,
            clean_after_yielding: true,
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Marking {
    Async,
    Sync,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollout {
    /// The share of each topic's partitions that a new version takes first, as a [canary](../how-it-works/versions.md#canaries), such as
    /// `"10%"`. It is rounded up. Default: none, so all partitions at once.
    pub canary: Option<Percent>,
    /// The least time before a canary is promoted.
    #[serde(rename = "for")]
    pub duration: Span,
    /// Nothing is decided before the canary and the old version have each had this many calls. Takes 1 or more.
    pub min_calls: NonZeroU32,
    /// How much more often the canary's calls may fault than the old version's, in percentage points.
    pub max_extra_faults: Percent,
    /// The same for `reject`.
    pub max_extra_rejects: Percent,
    /// The same for `retry` and `unavailable`.
    pub max_extra_retries: Percent,
    /// The most fuel for each byte of input, as a multiple of the old version's. Takes 1 or more.
    pub max_fuel_ratio: f64,
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            canary: None,
            duration: Span::seconds(300),
            min_calls: HUNDRED,
            max_extra_faults: Percent(0.01),
            max_extra_rejects: Percent(0.01),
            max_extra_retries: Percent(0.05),
            max_fuel_ratio: 1.5,
        }
    }
}

impl Rollout {
    pub fn policy(&self) -> Option<canary::Rollout> {
        Some(canary::Rollout {
            share: Share::new(self.canary?.0),
            duration: self.duration.0,
            min_calls: self.min_calls.get().into(),
            max_extra_faults: self.max_extra_faults.0,
            max_extra_rejects: self.max_extra_rejects.0,
            max_extra_retries: self.max_extra_retries.0,
            max_fuel_ratio: self.max_fuel_ratio,
        })
    }
}

/// With this table, even an empty one, the handler is called with [batches](batches-and-steps.md#batches).
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Batch {
    /// The most messages in a batch. Takes 1 to 100000.
    pub max_messages: NonZeroU32,
    /// The most bytes of keys, values and headers. A larger message is a batch by itself. Takes up to a quarter of
    /// `limits.memory`.
    pub max_bytes: Size,
    /// The longest that a batch waits to fill. Takes up to a third of `max_poll_interval`.
    pub max_wait: Span,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            max_messages: const { NonZeroU32::new(500).expect("not zero") },
            max_bytes: Size(1 << 20),
            max_wait: Span(Duration::from_millis(200)),
        }
    }
}

/// What one call may use.
#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Time for one call, and for `init`. [Sandbox limits](handlers.md#limits) says what each limit counts. Takes 1ms
    /// or more.
    pub timeout: Span,
    /// Fuel for one call. Takes 1 or more.
    pub fuel: Option<NonZeroU64>,
    /// Memory of one instance. Takes 64KiB or more.
    pub memory: Size,
    /// All outputs of one call. Each must also fit its topic's `max.message.bytes`.
    pub output: Size,
    /// Log text of one call.
    pub log: Size,
    /// [HTTP bodies](http.md#connections-and-limits) held for one instance.
    pub http: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Span::seconds(30),
            fuel: None,
            memory: Size(256 << 20),
            output: Size(16 << 20),
            log: Size(64 << 10),
            http: Size(16 << 20),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// The first try counts, so `1` means no retry. Takes 1 or more, or `"unlimited"`.
    #[schemars(with = "NonZeroU32")]
    pub attempts: Attempts,
    /// The wait after the first failed attempt.
    pub backoff: Span,
    /// Each further wait is this many times longer. Takes 1 to 1000.
    pub multiplier: f64,
    /// The longest backoff, and the pace of `"block"`. Takes 1ms or more, and at least `retry.backoff`.
    pub max_backoff: Span,
    /// Gives up after this long, even if the handler only said `unavailable`.
    pub ttl: Option<Span>,
    /// What `retry.ttl` [counts from](../how-it-works/delivery.md#retries-and-failures): the first try, or the message's timestamp.
    pub ttl_from: TtlFrom,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TtlFrom {
    FirstTry,
    Timestamp,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: Attempts(Some(4)),
            backoff: Span(Duration::from_millis(100)),
            multiplier: 2.0,
            max_backoff: Span::seconds(30),
            ttl: None,
            ttl_from: TtlFrom::FirstTry,
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    /// Topics besides `output` that the handler may write to. `*` matches any text.
    #[serde(deserialize_with = "one_or_many")]
    pub topics: Vec<TopicGlob>,
    /// The [origins](http.md#what-a-handler-may-reach) that the handler may send requests to. A host may start with `*.`.
    #[serde(deserialize_with = "one_or_many")]
    pub http: Vec<AllowedOrigin>,
    /// The loopback, private and link-local networks that a wildcard in `allow.http` may reach, such as `"10.0.0.0/8"`.
    #[serde(deserialize_with = "one_or_many")]
    pub networks: Vec<Network>,
}
