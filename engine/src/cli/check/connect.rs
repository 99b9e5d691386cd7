//! `wasmill check --connect`. It joins no group, and creates and writes no topic.

use std::time::{Duration, Instant};

use super::findings::Finding;
use super::needs::{Need, Resource, TopicOrigin};
use crate::cli::{Error, note, say};
use crate::config::{Client, TopicScope, Topics};
use crate::kafka::{
    self, Allowed, Consumer, ErrorKind, NewTopic, Producer, Queries, Traffic, Waker,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// It blocks. `inputs` has each subscription's topics.
pub fn run(needs: &[Need<'_>], inputs: impl Fn(&str) -> Option<Topics>) -> Result<(), Error> {
    let mut findings = Vec::new();
    let mut rest = Vec::from_iter(needs);
    while let Some(first) = rest.first() {
        let client = first.client;
        let same_login = Vec::from_iter(
            rest.extract_if(.., |need| need.client.kafka.has_same_login(client.kafka)),
        );
        let found = match Connection::open(client) {
            Ok(connection) => {
                say(format!("connected to {}", client.kafka.brokers));
                let check = |need: &&Need<'_>| connection.check(need, inputs(need.client.name));
                same_login.iter().flat_map(check).collect()
            }
            Err(error) => vec![Finding::no_connection(client.kafka, &error)],
        };
        for finding in found {
            if !findings.contains(&finding) {
                note(format!("{finding}\n"));
                findings.push(finding);
            }
        }
    }
    match findings.iter().filter(|each| each.is_error).count() {
        0 => Ok(()),
        1 => Err(Error::Failed(
            "1 problem would keep nodes from their work".into(),
        )),
        count => Err(Error::Failed(format!(
            "{count} problems would keep nodes from their work"
        ))),
    }
}

struct Connection {
    queries: Queries,
    /// Those that this client may see.
    topics: Vec<String>,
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
        let mut topics = Vec::from_iter(partitions.iter().map(|id| id.topic.to_string()));
        topics.dedup();
        Ok(Self { queries, topics })
    }

    fn check(&self, need: &Need<'_>, inputs: Option<Topics>) -> Vec<Finding> {
        let (TopicScope::Name(name) | TopicScope::Prefix(name)) = &need.scope;
        match (need.resource, &need.scope) {
            (Resource::Group, _) => {
                Vec::from_iter(judge(need, name, self.queries.allowed_on_group(name)))
            }
            (Resource::TransactionalId, _) => Vec::from_iter(check_transactions(need, name)),
            (Resource::Topic, TopicScope::Name(_)) => Vec::from_iter(self.check_topic(need, name)),
            (Resource::Topic, TopicScope::Prefix(_)) => self.check_matching(need, name, inputs),
        }
    }

    /// Only the topics that exist can be asked about.
    fn check_matching(
        &self,
        need: &Need<'_>,
        prefix: &str,
        inputs: Option<Topics>,
    ) -> Vec<Finding> {
        let pattern = inputs.filter(|_| need.required == ["Read"]);
        let is_meant = |topic: &&String| match &pattern {
            Some(pattern) => pattern.takes_by_pattern(topic),
            None => !topic.starts_with('_'),
        };
        let topics = self.topics.iter().filter(|topic| topic.starts_with(prefix));
        let topics = Vec::from_iter(topics.filter(is_meant));
        if topics.is_empty() {
            let what = format!(
                "no topic that this client may see fits {prefix}* ({}), so its ACLs are not checked",
                need.why
            );
            return vec![Finding::warning(
                what,
                "if there is one, grant what `wasmill check --acls` prints",
            )];
        }
        let mut findings = Vec::from_iter(
            topics
                .iter()
                .filter_map(|topic| self.check_topic(need, topic)),
        );
        // A prefix is wider than what is written, so a topic within it may be closed on purpose.
        findings
            .iter_mut()
            .for_each(|each| each.is_error &= pattern.is_some());
        findings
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
                "none is needed; docs/control-topics.md says what each is for",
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
        Err(error) => return unchecked(error.to_string()),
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
