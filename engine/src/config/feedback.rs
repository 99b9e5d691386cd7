//! Keeps a subscription from reading what it writes, unless `topics` names that topic.
//!
//! A pattern leaves out the topics whose names are known. Where a handler chooses among many, the
//! config is refused if an example of them matches, and each output is checked as well.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;

use super::document::Node;
use super::{
    DestinationError, Handler, Location, Problem, Subscription, TopicTemplate, builtin,
    is_topic_name,
};

#[derive(Default, Deserialize)]
struct RouteSettings {
    routes: Vec<Route>,
}

#[derive(Deserialize)]
struct Route {
    topic: String,
}

impl Handler {
    /// The topics that it may choose, with `*` for any text.
    fn choices(&self) -> Vec<String> {
        let allowed = self.allowed_topics.iter().map(|glob| glob.as_str().into());
        // Settings that do not fit are the handler's own to refuse.
        let settings: RouteSettings = if self.location == Location::Builtin(builtin::ROUTE) {
            serde_json::from_str(&self.settings).unwrap_or_default()
        } else {
            RouteSettings::default()
        };
        let glob = |Route { topic }| match topic.split_once('{').zip(topic.rsplit_once('}')) {
            Some(((before, _), (_, after))) => format!("{before}*{after}"),
            None => topic,
        };
        allowed
            .chain(settings.routes.into_iter().map(glob))
            .collect()
    }
}

impl Subscription {
    pub(super) fn leaving_out_own_topics(self, cluster: &str) -> Self {
        let control =
            ["code", "commands", "reports", "state"].map(|topic| format!("{cluster}.{topic}"));
        // One with a `*` is no template, and is left to `check_subscription`.
        let fixed = self.choices_here().chain(control);
        let templates = self
            .templates()
            .cloned()
            .chain(fixed.flat_map(|name| name.parse()));
        let topics = self.topics.clone().leaving_out(templates);
        Self { topics, ..self }
    }

    /// The topics that its outputs may go to, with `{topic}` for a message's own and `*` for any text.
    pub fn outputs(&self) -> Vec<String> {
        let usual = self.output.iter().map(|template| template.as_str().into());
        usual.chain(self.choices()).collect()
    }

    /// Call it for a topic that the handler has chosen.
    pub fn refuse_feedback(&self, topic: &str) -> Result<(), DestinationError> {
        if self.writes_elsewhere() {
            return Ok(());
        }
        if self.topics.takes_by_pattern(topic) {
            return Err(DestinationError::OwnInput(topic.into()));
        }
        if self.state.is_changelog(topic) {
            return Err(DestinationError::Changelog(topic.into()));
        }
        Ok(())
    }

    fn choices(&self) -> impl Iterator<Item = String> {
        self.handlers.iter().flat_map(Handler::choices)
    }

    /// What is written to another cluster cannot come back.
    fn choices_here(&self) -> impl Iterator<Item = String> {
        self.choices().filter(|_| !self.writes_elsewhere())
    }

    fn output_here(&self) -> Option<&TopicTemplate> {
        self.output.as_ref().filter(|_| !self.writes_elsewhere())
    }

    fn templates(&self) -> impl Iterator<Item = &TopicTemplate> {
        self.output_here().into_iter().chain(&self.dead_letter)
    }

    fn examples_of(&self, template: &TopicTemplate) -> impl Iterator<Item = String> {
        self.topics
            .examples()
            .map(|topic| template.for_topic(&topic))
    }

    fn examples_of_choices(&self) -> impl Iterator<Item = String> {
        let examples = |glob: String| ["x", "1"].map(|text| glob.replace('*', text));
        let is_allowed = |topic: &String| {
            let mut handlers = self.handlers.iter();
            handlers.any(|handler| handler.destination(Some(topic), None).is_ok())
        };
        self.choices_here().flat_map(examples).filter(is_allowed)
    }
}

pub(super) fn check_subscription(
    subscription: &Subscription,
    table: &Node,
    warnings: &mut Vec<Problem>,
) -> Result<(), Problem> {
    let topics = &subscription.topics;
    let at = |path: &[&str]| &table.at(path).origin;
    let examples = |template: &Option<TopicTemplate>| {
        Vec::from_iter(
            template
                .iter()
                .flat_map(|template| subscription.examples_of(template)),
        )
    };
    if examples(&subscription.dead_letter)
        .iter()
        .any(|topic| topics.selects(topic))
    {
        return Err(at(&["dead_letter"])
            .problem("the subscription reads its own dead-letter topic, so a failing message would circle for ever")
            .help("choose a topic that `topics` neither names nor matches"));
    }
    if subscription.writes_elsewhere() {
        return Ok(());
    }
    let output = subscription.output.as_ref().map(TopicTemplate::as_str);
    if output == Some("{topic}") && topics.has_pattern() {
        return Err(at(&["output"])
            .problem("every topic that the pattern matches would be written to, so each message would circle for ever")
            .help("write to another topic, such as \"{topic}-out\", or name each topic in `topics`"));
    }
    let choices = Vec::from_iter(subscription.examples_of_choices());
    if let Some(topic) = choices.iter().find(|topic| topics.takes_by_pattern(topic)) {
        return Err(at(&["topics"])
            .problem(format!("the handler may write to topics such as `{topic}`, which this matches, so a message would circle for ever"))
            .help("narrow the pattern, as with a `$` at its end, or narrow `allow.topics`; a topic that is meant to feed back must be named"));
    }
    let is_left_out =
        |topic: &String| is_topic_name(topic) && topics.selects(topic) && !topics.is_named(topic);
    if let Some(topic) = subscription.choices().find(is_left_out) {
        let message =
            format!("`{topic}` matches, but is not read, since the handler may write to it");
        warnings.push(
            at(&["topics"])
                .problem(message)
                .help("narrow the pattern, or name the topic to read it all the same"),
        );
    }
    let help = "unless the handler passes over its own outputs, each message will circle for ever";
    if examples(&subscription.output)
        .iter()
        .any(|topic| topics.is_named(topic))
    {
        let problem = at(&["output"]).problem("the subscription reads its own output topic");
        warnings.push(problem.help(help));
    } else if let Some(topic) = subscription.choices().find(|topic| topics.is_named(topic)) {
        let message = format!("the handler may write to `{topic}`, which the subscription reads");
        warnings.push(at(&["allow", "topics"]).problem(message).help(help));
    }
    Ok(())
}

/// Refuses a pattern that would read what its own outputs become in other subscriptions.
pub(super) fn check_circles(
    subscriptions: &BTreeMap<String, Arc<Subscription>>,
    root: &Node,
) -> Result<(), Problem> {
    let all = || subscriptions.values().map(|subscription| &**subscription);
    let with_pattern = Vec::from_iter(all().filter(|each| each.topics.has_pattern()));
    let mut readers_by_name = BTreeMap::<_, Vec<_>>::new();
    for subscription in all() {
        for name in subscription.topics.names() {
            readers_by_name.entry(name).or_default().push(subscription);
        }
    }
    for &start in &with_pattern {
        let mut seen = BTreeSet::from([&start.name]);
        let mut pending = Vec::from_iter(start.topics.examples().map(|input| (start, input)));
        while let Some((writer, input)) = pending.pop() {
            let output = writer
                .templates()
                .map(|template| template.for_topic(&input));
            for topic in output.chain(writer.examples_of_choices()) {
                if start.topics.takes_by_pattern(&topic) {
                    let origin = &root.at(&["subscriptions", &start.name, "topics"]).origin;
                    return Err(origin
                        .problem(format!("this subscription feeds `{}`, and matches `{topic}`, which that writes, so a message would circle for ever", writer.name))
                        .help("narrow the pattern, as with a `$` at its end; a topic that is meant to feed back must be named"));
                }
                let by_name = readers_by_name.get(&*topic).into_iter().flatten();
                let by_pattern = with_pattern
                    .iter()
                    .filter(|each| each.topics.matches(&topic));
                let readers = by_name
                    .chain(by_pattern)
                    .filter(|reader| seen.insert(&reader.name));
                pending.extend(readers.map(|&reader| (reader, topic.clone())));
            }
        }
    }
    Ok(())
}
