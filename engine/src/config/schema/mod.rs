//! Every key of `wasmill.toml`. The JSON Schema, and the tables in `docs/reference/config.md`, are made from
//! these types, their defaults and their comments.

mod formats;
mod http;
mod json;
mod kafka;
mod state;
mod subscription;
mod telemetry;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::http::HostAddress;
use super::proxy::Proxy;
use super::values::{Listen, Name, Size, Span, one_or_many};
pub use formats::{Decode, Encode, IdIn, SchemaRegistry, Strategy, Target, UnknownFields};
pub use http::{CredentialsIn, OAuth2, Sign, SubscriptionHttp, Tls};
pub use json::json_schema;
pub use kafka::{AwsMskIam, Kafka};
pub use state::{Store, Table};
pub use subscription::{
    AdaptiveIterator, Delivery, Limits, Marking, OnFailure, Ordering, Step, Subscription, TtlFrom,
};
pub use telemetry::Telemetry;

const HUNDRED: NonZeroU32 = NonZeroU32::new(100).expect("not zero");

/// A table whose keys are not ours to check. Its content is read from the document.
type FreeForm = BTreeMap<String, IgnoredAny>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// More [files of subscriptions](#includes), as paths or patterns. Write it above the first table.
    #[serde(default, rename = "include", deserialize_with = "one_or_many")]
    _include: Vec<String>,
    pub kafka: Kafka,
    #[serde(default)]
    pub node: Node,
    #[serde(default)]
    pub admin: Admin,
    #[serde(default)]
    pub commanding: Commanding,
    #[serde(default)]
    pub workload: Workload,
    #[serde(default)]
    pub http: Http,
    #[serde(default)]
    pub oci: Oci,
    #[serde(default)]
    pub schema_registry: SchemaRegistry,
    #[serde(default)]
    pub telemetry: Telemetry,
    /// Keys for every subscription that does not set them itself.
    #[serde(default, rename = "defaults")]
    _defaults: Subscription,
    /// Each is topics plus a handler, under a name.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Subscription>")]
    pub subscriptions: FreeForm,
}

#[derive(Clone, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Node {
    /// Nodes with the same name form a cluster. It is the prefix of the [control topics](control-topics.md) and of the
    /// default `group`, so changing it starts new consumer groups. Takes a name.
    pub cluster: Name,
    /// Names the node in commands and plans. No two running nodes may share one. Takes a name. Default: host name and a
    /// random suffix.
    pub id: Option<Name>,
    /// Threads that run handlers. Takes 1 to 1024. Default: the number of cores.
    pub workers: Option<NonZeroU32>,
    /// Handler instances on the node. At the limit calls wait, but each subscription can always have one instance.
    /// Takes 1 or more.
    pub max_instances: NonZeroU32,
    /// Memory of all instances. At the limit calls wait. It is one term of the [memory bound](../how-it-works/performance.md#the-memory-bound).
    /// Takes 1MiB or more.
    pub handler_memory: Size,
    /// Messages waiting for a call, and outputs waiting for Kafka. Prefetch may take half as much again. Takes 64KiB or more.
    pub buffer: Size,
    /// The longest a [stop](../how-it-works/delivery.md#stopping-and-rebalancing) may take. Keep it below your supervisor's grace period. Takes 1s or
    /// more.
    pub shutdown_timeout: Span,
    /// Keeps [compiled code and earlier versions](../how-it-works/versions.md#the-state-directory), and copies of [state](state.md#recovery). Default: a folder in the user's cache
    /// folder.
    pub state_dir: Option<PathBuf>,
    /// The most compiled code to keep in `node.state_dir`.
    pub cache_size: Size,
    /// The most that [stores and tables](state.md#limits) may take in `node.state_dir`.
    pub state_size: Size,
}

impl Default for Node {
    fn default() -> Self {
        Self {
            cluster: Name("wasmill".into()),
            id: None,
            workers: None,
            max_instances: const { NonZeroU32::new(1000).expect("not zero") },
            handler_memory: Size(2 << 30),
            buffer: Size(256 << 20),
            shutdown_timeout: Span::seconds(60),
            state_dir: None,
            cache_size: Size(1 << 30),
            state_size: Size(20 << 30),
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// Serves [probes](commands.md#probes), metrics, the [API](commands.md#the-api) and the console. An address that
    /// is not loopback needs `admin.token`. Two nodes on one host need different ports; port 0 takes a free one. Takes
    /// an IP address or `localhost`, and a port.
    pub listen: Listen,
    /// The bearer token for `/metrics` and the API. Takes printable ASCII without spaces.
    pub token: Option<String>,
    /// A second token, which can only read. It needs `admin.token`.
    pub read_token: Option<String>,
    /// Whether `admin.read_token` may also read the messages of input and output topics.
    pub read_messages: bool,
    pub tls: Option<AdminTls>,
}

/// With this table, the admin port speaks HTTPS alone.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct AdminTls {
    /// A PEM file with the certificate for [HTTPS on the admin port](../guides/deploying.md), and then
    /// any intermediate ones.
    pub certificate: PathBuf,
    /// A PEM file with its private key, not encrypted.
    pub key: PathBuf,
}

impl Default for Admin {
    fn default() -> Self {
        Self {
            listen: Listen(SocketAddr::from(([127, 0, 0, 1], 8640))),
            token: None,
            read_token: None,
            read_messages: false,
            tls: None,
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Commanding {
    /// Whether the node takes [commands](commands.md).
    pub active: bool,
    /// How long the history is kept. It applies when the topic is created. Takes 1m or more.
    pub retention: Span,
    /// For all control topics, when they are created. Takes 1 to 100. Default: the brokers' default.
    pub replication_factor: Option<NonZeroU32>,
}

impl Default for Commanding {
    fn default() -> Self {
        Self {
            active: true,
            retention: Span::seconds(7 * 86_400),
            replication_factor: None,
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    /// Whether a [leader assigns](../how-it-works/workload.md) its subscriptions. With `false` it runs them all.
    pub active: bool,
    /// Nodes for each subscription without a constraint. Takes 1 or more.
    pub consumers_per_subscription: NonZeroU32,
    /// The most that one node is given. Takes 1 or more.
    pub max_subscriptions_per_consumer: NonZeroU32,
    /// What is [levelled](../how-it-works/workload.md#the-plan).
    pub balancer: Balancer,
    /// The time between plans while nothing changes. Takes 1s or more.
    pub rebalance_interval: Span,
    /// The silence after which a node counts as dead, and the longest that a node waits for a plan. Takes 2s to 5m.
    pub dead_after: Span,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            active: true,
            consumers_per_subscription: const { NonZeroU32::new(2).expect("not zero") },
            max_subscriptions_per_consumer: const { NonZeroU32::new(200).expect("not zero") },
            balancer: Balancer::Count,
            rebalance_interval: Span::seconds(30),
            dead_after: Span::seconds(15),
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Balancer {
    Count,
    Cost,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// [Connections](http.md#connections-and-limits) to one origin, for all subscriptions together. Takes 1 or more.
    pub max_connections_per_destination: NonZeroU32,
    /// The time to open a connection. Takes 1ms or more.
    pub connect_timeout: Span,
    /// PEM files of private CA certificates, trusted beside the system's, for handlers' requests and for OCI registries.
    #[serde(deserialize_with = "one_or_many")]
    pub ca_file: Vec<PathBuf>,
    /// A [proxy](http.md#proxies) for handlers' requests, such as `"http://proxy.example.com:3128"`.
    pub proxy: Option<Proxy>,
    /// Addresses for host names, in place of DNS, such as `{ "api.example.com" = "10.0.0.7" }`.
    #[schemars(with = "BTreeMap<String, String>")]
    pub hosts: BTreeMap<String, HostAddress>,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            max_connections_per_destination: HUNDRED,
            connect_timeout: Span::seconds(5),
            ca_file: Vec::new(),
            proxy: None,
            hosts: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Oci {
    /// How often the tag of an [`oci://` handler](../how-it-works/versions.md#deploys-and-oci-registries) is looked up again. Takes 1s or more.
    pub refresh: Span,
    /// A table for each host, such as `[oci.registries."ghcr.io"]`, with `username` and `password`, and `tls`, which is
    /// `true` unless the host is loopback.
    pub registries: BTreeMap<String, Registry>,
}

impl Default for Oci {
    fn default() -> Self {
        Self {
            refresh: Span::seconds(30),
            registries: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Registry {
    pub username: Option<String>,
    /// Or an access token.
    pub password: Option<String>,
    /// With `false`, the credentials and the code travel as plain HTTP.
    pub tls: Option<bool>,
}
