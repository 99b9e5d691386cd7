//! The user's librdkafka properties, less those that would break a promise.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::document::{Node, Value};
use super::password::RenewedPassword;
use super::problem::{Origin, Problem};
use super::secrets::Secrets;
use super::source::read_bytes;
use super::{Source, TokenSource, schema};

const PASSWORD: &str = "sasl.password";

/// Names with their aliases, the values that agree with the engine's own, and the reason.
const RESERVED: &[(&[&str], &[&str], &str)] = &[
    (
        &["bootstrap.servers", "metadata.broker.list"],
        &[],
        "set `brokers` under [kafka] instead",
    ),
    (&["group.id"], &[], "set the subscription's `group` instead"),
    (
        &["max.poll.interval.ms"],
        &[],
        "set the subscription's `max_poll_interval` instead, which the adaptive iterator reads too",
    ),
    (
        &["auto.commit.interval.ms"],
        &[],
        "set the subscription's `commit_interval` instead",
    ),
    (
        &[
            "enable.auto.commit",
            "auto.commit.enable",
            "enable.auto.offset.store",
        ],
        &["false"],
        "it would commit messages that are not handled yet; set `commit_interval` instead",
    ),
    (
        &["auto.offset.reset"],
        &["earliest", "smallest", "beginning"],
        "it would skip messages after a gap or in a new partition; set `start_from` instead",
    ),
    (
        &["acks", "request.required.acks"],
        &["all", "-1"],
        "outputs could be lost when a broker fails",
    ),
    (
        &["enable.idempotence"],
        &["true"],
        "retried outputs could be duplicated, or change order",
    ),
    (
        &[
            "message.timeout.ms",
            "delivery.timeout.ms",
            "retries",
            "message.send.max.retries",
        ],
        &[],
        "the producer must not give up on an output, or later ones would overtake it",
    ),
    (
        &["queuing.strategy"],
        &["fifo"],
        "outputs would change order",
    ),
    (
        &["transactional.id"],
        &[],
        "each node needs its own; set the subscription's `delivery` to \"exactly-once\" instead",
    ),
    (
        &["delivery.report.only.error", "enable.gapless.guarantee"],
        &["false"],
        "commits wait for a report on each output",
    ),
    (
        &["enable.partition.eof"],
        &["true"],
        "commits could not pass the markers at the end of a transaction",
    ),
    (
        &["offset.store.method"],
        &["broker"],
        "offsets must be kept in Kafka",
    ),
];

#[derive(Clone, Default, PartialEq)]
pub struct Properties {
    pub brokers: String,
    values: BTreeMap<String, (String, Origin)>,
    pub secrets: Secrets,
    pub token_source: Option<TokenSource>,
    pub renewed_password: RenewedPassword,
    /// A hash of the certificates and keys. librdkafka reads their files only when it makes a client.
    key_files: [u8; 32],
}

impl Properties {
    /// `table` is `[kafka]` or an `output_kafka`, and `own` has a subscription's properties, which override
    /// those there. The files that they name are added to `sources`.
    pub(super) fn gather(
        keys: &schema::Kafka,
        table: &Node,
        own: Option<&Node>,
        sources: &mut Vec<Source>,
    ) -> Result<Self, Problem> {
        let mut gathered = Self {
            brokers: keys.brokers.0.clone(),
            ..Self::default()
        };
        let shared = table.get("properties");
        if let Some(shared) = shared {
            flatten("", shared, &mut gathered.values)?;
        }
        let token_source = TokenSource::resolve(keys, table)?;
        if let Some(source) = &token_source {
            gathered.log_in_with_tokens(&table.at(&[source.key()]).origin)?;
        }
        if let Some(own) = own {
            flatten("", own, &mut gathered.values)?;
        }
        // A subscription may have a login of its own.
        gathered.token_source = token_source.filter(|_| gathered.needs_token_source());
        let tables = shared.into_iter().chain(own);
        gathered.secrets = tables.flat_map(Node::secret_values).collect();
        gathered.key_files = gathered.hash_key_files(sources);
        Ok(gathered)
    }

    fn log_in_with_tokens(&mut self, origin: &Origin) -> Result<(), Problem> {
        for (name, value) in [
            ("security.protocol", "SASL_SSL"),
            ("sasl.mechanism", "OAUTHBEARER"),
        ] {
            if self.get(name).is_none() {
                self.values
                    .insert(name.into(), (value.into(), origin.clone()));
            }
        }
        if self.needs_token_source() {
            return Ok(());
        }
        let problem =
            origin.problem("the Kafka properties choose another login, so this would not be used");
        Err(problem.help("remove `security.protocol` and the `sasl.` properties"))
    }

    /// A file that cannot be read is for librdkafka to refuse, since not every command makes a client.
    fn hash_key_files(&self, sources: &mut Vec<Source>) -> [u8; 32] {
        let mut hash = Sha256::new();
        for (name, path, _) in self.iter() {
            if (name.ends_with(".location") || name.ends_with(".key.file")) && path != "probe" {
                let source = Source::File(path.into());
                if !sources.contains(&source) {
                    sources.push(source);
                }
                hash.update(read_bytes(path.as_ref()).unwrap_or_default());
            }
        }
        hash.finalize().into()
    }

    /// The embedded broker is slow to form a group under the classic protocol, and has no security.
    pub(super) fn for_embedded(broker: &str, origin: Origin) -> Self {
        let values = [("group.protocol".into(), ("consumer".into(), origin))].into();
        Self {
            brokers: broker.into(),
            values,
            ..Self::default()
        }
    }

    /// Whether more differs than the SASL password, which a client can change while it runs.
    pub fn needs_new_clients_for(&self, new: &Self) -> bool {
        let lasting = |each: &Self| {
            let mut each = each.clone();
            each.secrets = Secrets::default();
            if let Some((password, _)) = each.values.get_mut(PASSWORD) {
                password.clear();
            }
            each
        };
        lasting(self) != lasting(new)
    }

    /// Gives the password of `new` to all clients that were or will be made from these properties, if it is
    /// for the same user of the same brokers. Returns whether it is a new one.
    pub fn renew_password(&self, new: &Self) -> bool {
        let user = "sasl.username";
        let is_same_user = self.brokers == new.brokers && self.get(user) == new.get(user);
        let passwords = self.get(PASSWORD).zip(new.get(PASSWORD));
        is_same_user
            && passwords.is_some_and(|(first, new)| self.renewed_password.renew(first, new))
    }

    pub(super) fn problem_at(&self, name: &str, message: &str) -> Problem {
        let mut all = self.iter();
        let found = all.find(|(own, ..)| canonical(own) == name);
        found.map_or_else(
            || Problem::new(message),
            |(.., origin)| origin.problem(message),
        )
    }

    /// What it takes to reach the brokers, without the tuning and group settings that are meant for data.
    pub(super) fn for_control(mut self) -> Self {
        const KEPT: [&str; 14] = [
            "security.",
            "ssl.",
            "sasl.",
            "https.",
            "enable.ssl.",
            "enable.sasl.",
            "socket.",
            "broker.",
            "client.",
            "api.",
            "connections.",
            "metadata.max.age.ms",
            "debug",
            "log",
        ];
        self.values
            .retain(|name, _| KEPT.iter().any(|prefix| name.starts_with(prefix)));
        self
    }

    /// Whether both reach the same brokers in the same way.
    pub fn has_same_login(&self, other: &Self) -> bool {
        self.clone().for_control() == other.clone().for_control()
    }

    /// The value, under whichever of its names it was set.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.canonical()
            .filter(|(own, _)| *own == name)
            .map(|(_, value)| value)
            .last()
    }

    /// Names and values, with one name for a property that librdkafka knows by several.
    pub fn canonical(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().map(|(name, value, _)| (canonical(name), value))
    }

    pub fn compresses(&self) -> bool {
        let own = self
            .get("topic.compression.type")
            .filter(|codec| *codec != "inherit");
        own.or(self.get("compression.type"))
            .is_some_and(|codec| codec != "none")
    }

    /// As they were written.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, &Origin)> {
        self.values
            .iter()
            .map(|(name, (value, origin))| (name.as_str(), value.as_str(), origin))
    }
}

fn canonical(name: &str) -> &str {
    match name {
        "queue.buffering.max.ms" => "linger.ms",
        "fetch.message.max.bytes" => "max.partition.fetch.bytes",
        "max.in.flight" => "max.in.flight.requests.per.connection",
        "topic.partitioner" => "partitioner",
        "compression.codec" => "compression.type",
        "topic.compression.codec" => "topic.compression.type",
        "sasl.mechanisms" => "sasl.mechanism",
        _ => name,
    }
}

/// Without quotes, TOML reads `sasl.username` as a table in a table. Both spellings work.
fn flatten(
    prefix: &str,
    table: &Node,
    values: &mut BTreeMap<String, (String, Origin)>,
) -> Result<(), Problem> {
    for (key, node) in table.entries() {
        let name = format!("{prefix}{key}");
        if let Value::Table(_) = node.value {
            flatten(&format!("{name}."), node, values)?;
            continue;
        }
        let mut value = node.scalar().ok_or_else(|| {
            node.origin
                .problem("a Kafka property takes one value")
                .help("join the items with commas, in one string")
        })?;
        // librdkafka accepts its topic properties with this prefix too.
        let bare = name.strip_prefix("topic.").unwrap_or(&name);
        if let Some((_, agreeing, reason)) =
            RESERVED.iter().find(|(names, ..)| names.contains(&bare))
        {
            if agreeing.contains(&value.to_lowercase().as_str()) {
                continue;
            }
            return Err(node
                .origin
                .problem(format!("the Kafka property `{name}` cannot be set"))
                .help(*reason));
        }
        if (name.ends_with(".location") || name.ends_with(".file")) && value != "probe" {
            value = node.origin.resolve(&value).to_string_lossy().into_owned();
        }
        values.insert(name, (value, node.origin.clone()));
    }
    Ok(())
}
