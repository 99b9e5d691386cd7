//! From `wasmill.toml` to checked types.

pub mod builtin;
mod client;
mod credentials;
mod de;
mod document;
mod expand;
mod feedback;
mod formats;
pub mod fuzzing;
mod handler;
mod http;
mod location;
mod login;
mod password;
mod problem;
mod properties;
mod proxy;
mod push;
mod reach;
mod references;
mod registry;
mod resolve;
mod rules;
mod schema;
mod schema_file;
mod secrets;
mod source;
mod state;
mod steps;
mod subscription;
mod telemetry;
mod terms;
#[cfg(test)]
mod tests;
mod token_source;
mod topics;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

pub use client::{Client, Control, LiveControl};
pub use credentials::{Credentials, Identity, IdentityError, TokenRequest, crypto_provider};
pub use formats::{Decoding, Encoding, Formats, Part, Target, TargetSchema};
pub use handler::{DestinationError, Handler};
pub use http::{AllowedOrigin, HttpOrigin, Network};
pub use location::{Artifact, Location, Registries};
pub use password::PasswordUser;
pub use problem::{Origin, Problem, Problems, closest};
pub use properties::Properties;
pub use proxy::Proxy;
pub use push::Push;
pub use reach::TopicScope;
pub use registry::SchemaRegistry;
pub use schema::{
    Admin, AdminTls, AwsMskIam, Balancer, Commanding, Http, Limits, Node as NodeSettings, Workload,
    json_schema,
};
pub use secrets::Secrets;
pub use source::Source;
pub use state::{Changelog, OwnStore, State, Table, changelog_topic};
pub use steps::{DECODE, ENCODE, Step, handler_name, split_handler_name};
pub use subscription::{Subscription, redrive_group};
pub use telemetry::{Telemetry, otlp_variable};
pub use terms::{Provenance, Terms, TermsError};
pub use token_source::TokenSource;
pub use topics::{TopicGlob, TopicTemplate, Topics, topic_pattern};
pub use values::{Name, Size, Span, SpanError, StartFrom, is_topic_name};

use client::USUAL_SESSION;
use document::Node;

/// A node's whole configuration.
pub struct Config {
    pub path: PathBuf,
    /// Every file that it was read from.
    pub sources: Vec<Source>,
    pub node: NodeSettings,
    pub admin: Admin,
    pub commanding: Commanding,
    pub workload: Workload,
    pub control: LiveControl,
    pub http: Http,
    /// The text of each file in `http.ca_file`, and the place of that key.
    pub ca_certificates: (Vec<String>, Origin),
    pub registries: Registries,
    pub schema_registry: Option<Arc<SchemaRegistry>>,
    /// `None` while traces are off.
    pub telemetry: Option<Telemetry>,
    pub subscriptions: BTreeMap<String, Arc<Subscription>>,
    pub warnings: Vec<Problem>,
    pub stage: Option<DemoEnvironment>,
}

/// A demo's surroundings, which replace the file's own on every reading.
#[derive(Clone)]
pub struct DemoEnvironment {
    pub broker: String,
    /// It stands in for every `output_kafka`.
    pub other_broker: String,
    pub listen: std::net::SocketAddr,
    pub node: String,
}

impl Config {
    /// Reads the file and its includes, and reports a problem for each part that is wrong.
    pub fn load(path: &Path) -> Result<Self, Problems> {
        Self::read(path, None, true, &mut Vec::new())
    }

    /// An operator's file need only say where the cluster is.
    pub fn load_for_operator(path: &Path) -> Result<Self, Problems> {
        Self::read(path, None, false, &mut Vec::new())
    }

    pub fn has_control(&self) -> bool {
        self.commanding.active || self.workload.active
    }

    /// Where `wasmill deploy` puts code.
    pub fn code_topic(&self) -> String {
        format!("{}.code", self.node.cluster.0)
    }

    /// A dead node's partitions should be free soon after its subscriptions are planned elsewhere.
    pub fn session_timeout(&self) -> Duration {
        let after_the_plan = self.workload.dead_after.0 + Duration::from_secs(5);
        if self.workload.active {
            after_the_plan.min(USUAL_SESSION)
        } else {
            USUAL_SESSION
        }
    }

    /// Moves the config onto an embedded broker, where every subscription starts at the beginning.
    /// Its messages and outputs are JSON, so that it needs no schema registry.
    pub fn staged(mut self, stage: Option<DemoEnvironment>) -> Self {
        if let Some(DemoEnvironment {
            broker,
            other_broker,
            listen,
            node,
        }) = &stage
        {
            self.node.id = Some(values::Name(node.clone()));
            self.admin.listen.0 = *listen;
            self.admin.tls = None;
            let embedded = |broker| Properties::for_embedded(broker, Origin::file(&self.path));
            self.control = LiveControl::new(&self.node.cluster.0, embedded(broker));
            for subscription in self.subscriptions.values_mut().map(Arc::make_mut) {
                subscription.output_kafka = subscription
                    .writes_elsewhere()
                    .then(|| embedded(other_broker));
                subscription.kafka = embedded(broker);
                subscription.start_from = StartFrom::Earliest;
                subscription.formats = Formats::default();
                // The embedded broker forgets the offsets in a transaction.
                subscription.is_exactly_once = false;
                subscription.state = State::default();
            }
        }
        Self { stage, ..self }
    }

    pub fn subscription(&self, name: &str) -> Result<Arc<Subscription>, Problems> {
        let names = || Vec::from_iter(self.subscriptions.keys().map(String::as_str)).join(", ");
        let unknown = || {
            Origin::file(&self.path)
                .problem(format!("there is no subscription {name:?}"))
                .help(if self.subscriptions.is_empty() {
                    "this config has none".into()
                } else {
                    format!("use one of {}", names())
                })
        };
        Ok(self.subscriptions.get(name).ok_or_else(unknown)?.clone())
    }

    /// The config as it is now, and the files that were come across even if it is invalid.
    pub fn read_again(&self) -> (Result<Self, Problems>, Vec<Source>) {
        let mut sources = Vec::new();
        // Groups are named after the cluster, so a new name must not reach them before the restart.
        let config = Self::read(&self.path, Some(&self.node.cluster.0), true, &mut sources);
        (
            config.map(|config| config.staged(self.stage.clone())),
            sources,
        )
    }

    pub fn keys_that_need_a_restart(&self, new: &Self) -> Vec<&'static str> {
        macro_rules! differing {
            ($table:ident: $kind:ident { $($key:ident),* $(; $live:ident)? }) => {{
                // Spelt out in full, so that a new key cannot be forgotten here.
                let $kind { $($key),* $(, $live: _)? } = &self.$table;
                [$((concat!(stringify!($table), ".", stringify!($key)), *$key != new.$table.$key)),*]
            }};
        }
        let node = differing!(node: NodeSettings {
            cluster, id, workers, max_instances, handler_memory, buffer, shutdown_timeout, state_dir, cache_size, state_size
        });
        let admin = differing!(admin: Admin { listen, token, read_token, read_messages, tls });
        // A new proxy reaches the handlers as a renewed secret does.
        let http = differing!(http: Http {
            max_connections_per_destination, connect_timeout, ca_file, hosts; proxy
        });
        let ca_certificates = (
            "the content of http.ca_file",
            self.ca_certificates != new.ca_certificates,
        );
        let commanding =
            differing!(commanding: Commanding { active, retention, replication_factor });
        let workload = differing!(workload: Workload {
            active, consumers_per_subscription, max_subscriptions_per_consumer, balancer, rebalance_interval, dead_after
        });
        let control = (
            "kafka.brokers, for the control connection",
            self.has_control() && self.control.has_other_brokers(&new.control),
        );
        let telemetry = ("telemetry", self.telemetry != new.telemetry);
        let all = node
            .into_iter()
            .chain(admin)
            .chain(http)
            .chain(commanding)
            .chain(workload)
            .chain([ca_certificates, control, telemetry]);
        all.filter_map(|(key, differs)| differs.then_some(key))
            .collect()
    }

    fn read(
        path: &Path,
        cluster: Option<&str>,
        runs: bool,
        sources: &mut Vec<Source>,
    ) -> Result<Self, Problems> {
        let root = document::load(path, sources)?;
        let mut file = schema::File::deserialize(&root)?;
        file.node.state_dir = file
            .node
            .state_dir
            .map(|folder| root.origin.resolve(folder));
        if let Some(AdminTls { certificate, key }) = &mut file.admin.tls {
            *certificate = root.origin.resolve(&certificate);
            *key = root.origin.resolve(&key);
        }
        let origin = root.at(&["http", "ca_file"]).origin.clone();
        let read = |path: &PathBuf| {
            sources.push(Source::File(origin.resolve(path)));
            let text = source::read_text(&origin.resolve(path));
            text.map_err(|error| origin.problem(format!("cannot read the certificates: {error}")))
        };
        let ca_certificates: (Vec<String>, _) = (
            file.http
                .ca_file
                .iter()
                .map(read)
                .collect::<Result<_, _>>()?,
            origin,
        );
        let registries = Registries {
            keys: file.oci.clone(),
            certificates: ca_certificates.0.clone(),
        };
        let schema_registry = registry::resolve(&file.schema_registry, &root, sources)?;
        let cluster = cluster.unwrap_or(&file.node.cluster.0);
        let mut warnings = Vec::new();
        let mut problems = Vec::from_iter(rules::check_file(&file, &root, runs).err());

        let mut subscriptions = BTreeMap::new();
        for (name, own) in root
            .get("subscriptions")
            .into_iter()
            .flat_map(Node::entries)
        {
            // The login for one cluster must not be sent to another.
            let other_cluster = own.get("output_kafka").and_then(|own| own.get("brokers"));
            let replaced = other_cluster.map(|_| "output_kafka");
            let defaults = root.get("defaults").cloned();
            let merged = own.over(
                defaults
                    .map(|all| all.without(replaced.as_slice()))
                    .as_ref(),
            );
            let surroundings = resolve::Surroundings {
                cluster,
                file: &file,
                root: &root,
                registries: &registries,
                schema_registry: schema_registry.as_ref(),
            };
            match resolve::resolve(name, &merged, surroundings, sources, &mut warnings) {
                Ok(subscription) => {
                    drop(subscriptions.insert(name.to_owned(), Arc::new(subscription)))
                }
                Err(problem) => problems.push(problem),
            }
        }
        problems.extend(rules::check_groups(&subscriptions, &root).err());
        problems.extend(feedback::check_circles(&subscriptions, &root).err());
        if !problems.is_empty() {
            return Err(Problems::new(problems));
        }
        let kafka = Properties::gather(&file.kafka, root.at(&["kafka"]), None, sources)?;
        warnings.extend(kafka.unused_login());
        let control = LiveControl::new(cluster, kafka);
        let telemetry = Telemetry::resolve(&file.telemetry, &root, &mut warnings)?;
        Ok(Self {
            control,
            commanding: file.commanding,
            workload: file.workload,
            path: path.into(),
            sources: sources.clone(),
            node: file.node,
            admin: file.admin,
            http: file.http,
            ca_certificates,
            registries,
            schema_registry,
            telemetry,
            subscriptions,
            warnings,
            stage: None,
        })
    }
}
