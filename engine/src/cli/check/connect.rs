//! `wasmill check --connect`. It joins no group, and creates and writes no topic.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::findings::Finding;
use super::needs::{Matches, Need, Resource, TopicOrigin};
use crate::cli::{Error, note, say};
use crate::config::{Client, Properties, TopicScope};
use crate::kafka::{
    self, Allowed, Consumer, Edge, ErrorKind, NewTopic, Producer, Queries, TopicPartition, Traffic,
    Waker,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// It blocks.
pub fn run(needs: &[Need<'_>]) -> Result<(), Error> {
    let mut findings = Vec::new();
    let mut logins = Logins::default();
    for need in needs {
        findings.extend(logins.try_once(need.client));
    }
    for (kafka, connection) in logins.connected() {
        let own = needs
            .iter()
            .filter(|need| need.client.kafka.has_same_login(kafka));
        let named = Vec::from_iter(own.map(|need| (need, logins.names(need, connection))));
        let topics = named
            .iter()
            .filter(|(need, _)| need.resource == Resource::Topic);
        let about_leaders =
            connection.check_leaders(kafka, &topics.flat_map(|(_, names)| names).collect());
        // Otherwise each further question could wait for its timeout.
        if about_leaders
            .as_ref()
            .is_none_or(|finding| !finding.is_error)
        {
            findings.extend(
                named
                    .iter()
                    .flat_map(|(need, names)| connection.check(need, names)),
            );
        }
        findings.extend(about_leaders);
    }
    let mut shown = Vec::new();
    for finding in findings {
        if !shown.contains(&finding) {
            note(format!("{finding}\n"));
            shown.push(finding);
        }
    }
    match shown.iter().filter(|each| each.is_error).count() {
        0 => Ok(()),
        1 => Err(Error::Failed(
            "1 problem would keep nodes from their work".into(),
        )),
        count => Err(Error::Failed(format!(
            "{count} problems would keep nodes from their work"
        ))),
    }
}

/// Each distinct one, with its connection if it works.
#[derive(Default)]
struct Logins<'a>(Vec<(&'a Properties, Option<Connection>)>);

impl<'a> Logins<'a> {
    fn try_once(&mut self, client: Client<'a>) -> Option<Finding> {
        let kafka = client.kafka;
        if self.0.iter().any(|(known, _)| known.has_same_login(kafka)) {
            return None;
        }
        let opened =
            Connection::open(client).inspect(|_| say(format!("connected to {}", kafka.brokers)));
        let failure = opened
            .as_ref()
            .err()
            .map(|error| Finding::no_connection(kafka, error));
        self.0.push((kafka, opened.ok()));
        failure
    }

    fn connected(&self) -> impl Iterator<Item = (&Properties, &Connection)> {
        self.0
            .iter()
            .filter_map(|(kafka, connection)| Some((*kafka, connection.as_ref()?)))
    }

    /// The resources to ask about. Within a prefix of topics, those follow from the ones that exist.
    fn names(&self, need: &Need<'_>, own: &Connection) -> BTreeSet<String> {
        let prefix = match (&need.scope, need.resource) {
            (TopicScope::Prefix(prefix), Resource::Topic) => prefix,
            (TopicScope::Name(name) | TopicScope::Prefix(name), _) => return [name.clone()].into(),
        };
        let mut names: BTreeSet<String> = match need.matches {
            Some(Matches {
                subscription,
                template,
            }) => {
                let inputs = self
                    .connected()
                    .filter(|(kafka, _)| kafka.has_same_login(&subscription.kafka));
                let inputs = inputs.flat_map(|(_, connection)| connection.topics());
                let matching = inputs.filter(|topic| subscription.topics.takes_by_pattern(topic));
                matching
                    .map(|topic| {
                        template.map_or_else(|| topic.into(), |each| each.for_topic(topic))
                    })
                    .collect()
            }
            None => own
                .topics()
                .filter(|topic| !topic.starts_with('_'))
                .map(Into::into)
                .collect(),
        };
        names.retain(|name| name.starts_with(prefix));
        names
    }
}

struct Connection {
    queries: Queries,
    /// Of all topics that this client may see.
    partitions: Vec<TopicPartition>,
}

impl Connection {
    fn open(client: Client<'_>) -> Result<Self, kafka::Error> {
        let consumer = Consumer::new(client)?;
        let queries = consumer.queries();
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        let mut reported = None;
        while let Err(silence) = queries.ping_within(CONNECT_TIMEOUT / 20) {
            reported = reported
                .into_iter()
                .chain(consumer.reported_error())
                .max_by_key(kafka::Error::detail);
            let is_final =
                |error: &mut kafka::Error| matches!(error.kind, ErrorKind::Login | ErrorKind::Tls);
            if let Some(error) = reported.take_if(is_final) {
                return Err(error);
            } else if Instant::now() >= deadline {
                return Err(reported.unwrap_or(silence));
            }
        }
        let partitions = queries.all_partitions()?;
        Ok(Self {
            queries,
            partitions,
        })
    }

    fn topics(&self) -> impl Iterator<Item = &str> {
        let by_topic = self.partitions.chunk_by(|a, b| a.topic == b.topic);
        by_topic.map(|partitions| &*partitions[0].topic)
    }

    fn check(&self, need: &Need<'_>, names: &BTreeSet<String>) -> Vec<Finding> {
        let check = |name: &String| match need.resource {
            Resource::Group => judge(
                need,
                name,
                patiently(|| self.queries.allowed_on_group(name)),
            ),
            Resource::TransactionalId => check_transactions(need, name),
            Resource::Topic => self.check_topic(need, name),
        };
        let mut findings = Vec::from_iter(names.iter().filter_map(check));
        match &need.scope {
            TopicScope::Prefix(prefix) if names.is_empty() => findings.push(Finding::warning(
                format!("no topic that this client may see fits {prefix}* ({}), so its ACLs are not checked", need.why),
                "if there is one, grant what `wasmill check --acls` prints",
            )),
            // The handler may never choose this topic.
            TopicScope::Prefix(_) if need.resource == Resource::Topic && need.matches.is_none() => {
                findings.iter_mut().for_each(|each| each.is_error = false);
            }
            _ => {}
        }
        findings
    }

    /// Any broker answers the other questions, but only a partition's leader this one.
    fn check_leaders(&self, kafka: &Properties, topics: &BTreeSet<&String>) -> Option<Finding> {
        let mut used = self.partitions.clone();
        used.retain(|id| topics.contains(&id.topic.to_string()));
        if let Err(error) = patiently(|| self.queries.offsets(&used, Edge::Latest)) {
            return Some(Finding::error(
                format!(
                    "not every broker that leads a partition answers, though {} does: {error}",
                    kafka.brokers
                ),
                "check that every broker is up, and can be reached from here at its `advertised.listeners`",
            ));
        }
        let ids = self.queries.topic_ids(&[used.first()?.topic.clone()]);
        let is_old = ids.is_ok_and(|ids| ids.is_empty());
        (is_old && kafka.get("security.protocol").is_some()).then(|| {
            Finding::warning(
                format!("{} seems older than Kafka 2.8, where producers need one more ACL, which is not checked", kafka.brokers),
                "kafka-acls.sh --add --cluster --operation IdempotentWrite, for this user",
            )
        })
    }

    fn check_topic(&self, need: &Need<'_>, name: &str) -> Option<Finding> {
        match (self.queries.allowed_on_topic(name), &need.origin) {
            (Err(error), origin) if error.kind == ErrorKind::UnknownTopic => match origin {
                TopicOrigin::User => Some(Finding::missing_topic(need, name)),
                TopicOrigin::Node(topic) => self.check_creation(need, topic),
                TopicOrigin::Deploy => None,
            },
            (allowed, _) => judge(need, name, allowed),
        }
    }

    fn check_creation(&self, need: &Need<'_>, topic: &NewTopic) -> Option<Finding> {
        let name = &topic.name;
        match self.queries.validate_topic(topic) {
            Ok(left_out) if left_out.0.is_empty() => {
                say(format!(
                    "{name} will be created; check again then, for its ACLs"
                ));
                None
            }
            Ok(left_out) => Some(Finding::warning(
                format!(
                    "the brokers refuse some settings, so {name} will be created without {left_out}"
                ),
                "none is needed; docs/reference/control-topics.md says what each is for",
            )),
            Err(error) if error.kind == ErrorKind::Denied => {
                Some(Finding::missing_acls(need, name, &["Create"]))
            }
            Err(error) => Some(Finding::error(
                format!("cannot create {name} ({}): {error}", need.why),
                format!(
                    "create it with the service's own tools, with {}",
                    topic.settings()
                ),
            )),
        }
    }
}

/// A new cluster has no coordinator for a moment, and a new topic no leader.
fn patiently<T>(ask: impl Fn() -> Result<T, kafka::Error>) -> Result<T, kafka::Error> {
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    loop {
        match ask() {
            Err(error) if error.kind == ErrorKind::Other && Instant::now() < deadline => {
                std::thread::sleep(CONNECT_TIMEOUT / 50);
            }
            answer => return answer,
        }
    }
}

fn judge(
    need: &Need<'_>,
    name: &str,
    allowed: Result<Option<Allowed>, kafka::Error>,
) -> Option<Finding> {
    let unchecked = |why: String| {
        let what = format!(
            "the ACLs of the {} {} are not checked: {why}",
            need.resource.name(),
            name.escape_debug()
        );
        Some(Finding::warning(
            what,
            "compare them with what `wasmill check --acls` prints",
        ))
    };
    let missing = match allowed {
        Ok(Some(allowed)) => {
            let wanted = need.required.iter().chain(need.optional).copied();
            Vec::from_iter(wanted.filter(|operation| !allowed.has(operation)))
        }
        Ok(None) => return unchecked("the brokers do not tell them".into()),
        Err(error) if error.kind == ErrorKind::Denied => need.operations().collect(),
        Err(error) if error.kind == ErrorKind::Disallowed => return unchecked(error.to_string()),
        Err(error) => {
            return unchecked(error.to_string()).map(|finding| {
                Finding::error(
                    finding.what,
                    "check that every broker is up, and can be reached from here",
                )
            });
        }
    };
    (!missing.is_empty()).then(|| Finding::missing_acls(need, name, &missing))
}

/// The only way to ask is to start a producer. No node can have its id, so it fences none.
fn check_transactions(need: &Need<'_>, prefix: &str) -> Option<Finding> {
    let id = format!("{prefix}@check");
    let producer = Producer::new(need.client, Traffic::Transactions(&id), Waker::for_thread());
    let error = producer
        .and_then(|producer| producer.transactions(CONNECT_TIMEOUT).init())
        .err()?;
    Some(match error.kind {
        ErrorKind::Denied => Finding::missing_acls(need, &format!("{prefix}*"), need.required),
        _ => Finding::error(
            format!("{} cannot start: {error}", need.why),
            "use brokers that support transactions, and at least as many as their `transaction.state.log.replication.factor`",
        ),
    })
}
