//! What a config's nodes and operators need of Kafka, client by client.

use crate::cluster::control_topics;
use crate::config::{
    Client, Config, Control, Location, Subscription, TopicScope, TopicTemplate, redrive_group,
};
use crate::kafka::NewTopic;
use crate::state::new_changelog;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Group,
    Topic,
    TransactionalId,
}

impl Resource {
    /// As `kafka-acls.sh` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Group => "group",
            Self::Topic => "topic",
            Self::TransactionalId => "transactional-id",
        }
    }
}

/// Read and Write imply Describe.
pub struct Need<'a> {
    pub client: Client<'a>,
    pub resource: Resource,
    pub scope: TopicScope,
    /// Nodes cannot do their work without these.
    pub required: &'static [&'static str],
    /// These serve commands, or spare a guess.
    pub optional: &'static [&'static str],
    pub origin: TopicOrigin,
    /// Which topics within a prefix are meant, if that is known.
    pub matches: Option<Matches<'a>>,
    pub why: String,
}

/// The topics that a subscription's patterns match, or else those that the template makes of them.
#[derive(Clone, Copy)]
pub struct Matches<'a> {
    pub subscription: &'a Subscription,
    pub template: Option<&'a TopicTemplate>,
}

/// Who creates a topic. All but the user need Create for that.
pub enum TopicOrigin {
    User,
    Node(NewTopic),
    Deploy,
}

impl<'a> Need<'a> {
    fn new(
        client: Client<'a>,
        resource: Resource,
        scope: TopicScope,
        required: &'static [&'static str],
        why: String,
    ) -> Self {
        Self {
            client,
            resource,
            scope,
            required,
            optional: &[],
            origin: TopicOrigin::User,
            matches: None,
            why,
        }
    }

    pub fn operations(&self) -> impl Iterator<Item = &'static str> {
        let create = (!matches!(self.origin, TopicOrigin::User)).then_some("Create");
        self.required
            .iter()
            .chain(self.optional)
            .copied()
            .chain(create)
    }
}

pub fn of<'a>(config: &'a Config, control: &'a Control) -> Vec<Need<'a>> {
    let mut subscriptions = config.subscriptions.values();
    let mut needs = Vec::from_iter(subscriptions.clone().flat_map(|each| of_subscription(each)));
    let client = control.client();
    let name = TopicScope::Name;
    if config.has_control() {
        let why = "electing the leader".into();
        needs.push(Need::new(
            client,
            Resource::Group,
            name(control.group.clone()),
            &["Read"],
            why,
        ));
        for topic in control_topics(config) {
            let (scope, why) = (name(topic.name.clone()), "a control topic".into());
            needs.push(Need {
                origin: TopicOrigin::Node(topic),
                ..Need::new(client, Resource::Topic, scope, &["Read", "Write"], why)
            });
        }
    }
    let is_deployed = |location: &Location| matches!(location, Location::Cluster(_));
    if subscriptions.any(|each| {
        each.handlers
            .iter()
            .any(|handler| is_deployed(&handler.location))
    }) {
        let why = "deployed code, which nodes only read".into();
        needs.push(Need {
            optional: &["Write"],
            origin: TopicOrigin::Deploy,
            ..Need::new(
                client,
                Resource::Topic,
                name(config.code_topic()),
                &["Read"],
                why,
            )
        });
    }
    needs
}

fn of_subscription(subscription: &Subscription) -> Vec<Need<'_>> {
    use {Resource::*, TopicScope::*};
    let need = |resource, scope, required, what: &str| {
        let why = format!("{what} of {}", subscription.name);
        Need::new(subscription.client(), resource, scope, required, why)
    };
    let mut needs = vec![need(
        Group,
        Name(subscription.group.clone()),
        &["Read"],
        "the group",
    )];
    if subscription.is_exactly_once {
        let ids = Prefix(subscription.transactional_id_prefix());
        needs.push(need(TransactionalId, ids, &["Write"], "transactions"));
    }
    for changelog in subscription.state.changelogs.iter() {
        needs.push(Need {
            optional: &["DescribeConfigs"],
            origin: TopicOrigin::Node(new_changelog(changelog, 1)),
            ..need(
                Topic,
                Name(changelog.topic.to_string()),
                &["Read", "Write"],
                "a changelog",
            )
        });
    }
    for table in &subscription.state.tables {
        needs.push(Need {
            optional: &["DescribeConfigs"],
            ..need(Topic, Name(table.topic.clone()), &["Read"], "a table")
        });
    }
    let matches = |template| {
        Some(Matches {
            subscription,
            template,
        })
    };
    for scope in subscription.reads() {
        needs.push(Need {
            matches: matches(None),
            ..need(Topic, scope, &["Read"], "input")
        });
    }
    let output = |scope, matches| Need {
        client: subscription.output_client(),
        optional: &["DescribeConfigs"],
        matches,
        ..need(Topic, scope, &["Write"], "output")
    };
    if let Some(template) = &subscription.output {
        let scopes = subscription.writes(template).into_iter();
        needs.extend(scopes.map(|scope| output(scope, matches(Some(template)))));
    }
    needs.extend(subscription.may_write().map(|scope| output(scope, None)));
    if let Some(template) = &subscription.dead_letter {
        for scope in subscription.writes(template) {
            needs.push(Need {
                optional: &["DescribeConfigs", "Read"],
                matches: matches(Some(template)),
                ..need(Topic, scope, &["Write"], "dead letters")
            });
        }
        needs.push(Need {
            optional: &["Read"],
            ..need(
                Group,
                Name(redrive_group(&subscription.group)),
                &[],
                "redrives",
            )
        });
    }
    needs
}
