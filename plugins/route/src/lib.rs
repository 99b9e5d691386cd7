//! Chooses a message's topic by its content. See `docs/reference/builtins.md`.

use matching::{Filter, Kind, Match, Path, Subject, UNSEARCHABLE};
use serde::Deserialize;
use wasmill_sdk::{Failure, Message, OrFail, Output, Result, count};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    routes: Vec<Route>,
    /// Use every route that matches, and not only the first.
    #[serde(default)]
    every: bool,
    #[serde(default)]
    otherwise: Otherwise,
    tombstones: Option<Tombstones>,
}

/// A tombstone has no value to choose a `{path}` route by.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = r#"`tombstones` must be "drop", "output", "reject" or a list of topics"#
)]
enum Tombstones {
    Otherwise(Otherwise),
    Topics(Vec<String>),
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Otherwise {
    #[default]
    Reject,
    Output,
    Drop,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Route {
    topic: Topic,
    #[serde(default)]
    filters: Vec<Filter>,
    #[serde(default, rename = "match")]
    mode: Match,
}

/// Text, then perhaps one `{path}` with the text after it.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Topic(String, Option<(Path, String)>);

impl TryFrom<String> for Topic {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Some((before, rest)) = text.split_once('{') else {
            return Ok(Self(text, None));
        };
        let (path, after) = rest
            .rsplit_once('}')
            .ok_or(format!("{text:?} has a `{{` without its `}}`"))?;
        Ok(Self(
            before.into(),
            Some((matching::path(path)?, after.into())),
        ))
    }
}

impl Route {
    fn topic_for(&self, subject: &Subject<'_>, is_tombstone: bool) -> Result<Option<String>> {
        Ok(match &self.topic {
            _ if !subject.passes(&self.filters, self.mode)? => None,
            Topic(name, None) => Some(name.clone()),
            Topic(..) if is_tombstone => None,
            Topic(before, Some((path, after))) => {
                let found = subject
                    .find(path)?
                    .into_iter()
                    .find(|value| value.kind() != Kind::Null);
                let text = found.map(|value| value.text()).transpose();
                text.or_reject(UNSEARCHABLE)?
                    .map(|text| format!("{before}{text}{after}"))
            }
        })
    }
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    let (subject, is_tombstone) = (Subject::new(&message), message.is_tombstone());
    let mut topics = Vec::new();
    for route in &settings.routes {
        let Some(topic) = route.topic_for(&subject, is_tombstone)? else {
            continue;
        };
        // The value that a tombstone deletes may have taken any route.
        if !settings.every && !is_tombstone {
            return Ok(vec![message.into_output().with_topic(topic)]);
        }
        if !topics.contains(&topic) {
            topics.push(topic);
        }
    }
    let otherwise = match (&settings.tombstones, settings.otherwise) {
        (_, otherwise) if !is_tombstone => otherwise,
        (Some(Tombstones::Otherwise(chosen)), _) => *chosen,
        (Some(Tombstones::Topics(more)), otherwise) => {
            for topic in more {
                if !topics.contains(topic) {
                    topics.push(topic.clone());
                }
            }
            otherwise
        }
        // Tombstones are ordinary on a compacted topic, so by default none blocks it.
        (None, Otherwise::Reject) => Otherwise::Drop,
        (None, otherwise) => otherwise,
    };
    let is_unrouted = topics.is_empty();
    if is_unrouted {
        count("unrouted", 1);
    }
    let mut destinations = Vec::from_iter(topics.into_iter().map(Some));
    match otherwise {
        Otherwise::Reject if is_unrouted => {
            return Err(Failure::reject("no route matches the message"));
        }
        Otherwise::Output if is_unrouted || is_tombstone => destinations.push(None),
        Otherwise::Drop if is_unrouted && is_tombstone => count("tombstones_dropped", 1),
        _ => {}
    }
    // The last is no copy.
    let outputs = std::iter::repeat_n(message.into_output(), destinations.len());
    let mut outputs = Vec::from_iter(outputs);
    for (output, topic) in outputs.iter_mut().zip(destinations) {
        output.topic = topic;
    }
    Ok(outputs)
}
wasmill_sdk::export!(handle);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn topics(every: bool, otherwise: &str, message: Message) -> Result<String> {
        let routes = json!([{ "topic": "big", "filters": [{ "path": "big", "equals": true }] }, { "topic": "in-{land}.v1" }]);
        route(
            json!({ "routes": routes, "every": every, "otherwise": otherwise }),
            message,
        )
    }

    fn route(settings: serde_json::Value, message: Message) -> Result<String> {
        let outputs = handle(&serde_json::from_value(settings).unwrap(), message)?;
        Ok(Vec::from_iter(
            outputs
                .iter()
                .map(|output| output.topic.as_deref().unwrap_or("(output)")),
        )
        .join(" "))
    }

    #[test]
    fn takes_the_first_route_or_every_one() {
        let both = || Message::new(r#"{"big":true,"land":"de"}"#);
        assert_eq!(topics(false, "output", both()).unwrap(), "big");
        assert_eq!(topics(true, "output", both()).unwrap(), "big in-de.v1");
    }

    #[test]
    fn a_message_without_a_route_is_lost_only_if_asked() {
        let fates = ["reject", "output", "drop"]
            .map(|otherwise| topics(false, otherwise, Message::new("{}")));
        assert_eq!(
            fates,
            [
                Err(Failure::reject("no route matches the message")),
                Ok("(output)".into()),
                Ok("".into())
            ]
        );
    }

    #[test]
    fn a_number_names_a_topic_as_it_was_written() {
        let message = Message::new(r#"{"land":2.10,"other":1e999}"#);
        assert_eq!(topics(false, "reject", message).unwrap(), "in-2.10.v1");
    }

    #[test]
    fn a_tombstone_that_no_route_takes_goes_where_the_setting_says() {
        for (tombstones, expected) in [
            (json!(null), Ok("")),
            (json!("output"), Ok("(output)")),
            (json!(["t-a", "t-b"]), Ok("t-a t-b")),
            (
                json!("reject"),
                Err(Failure::reject("no route matches the message")),
            ),
        ] {
            let settings = json!({ "routes": [{ "topic": "t-{n}" }], "tombstones": tombstones });
            assert_eq!(
                route(settings, Message::tombstone()),
                expected.map(Into::into)
            );
        }
        assert_eq!(wasmill_sdk::testing::counter("tombstones_dropped"), 1);
    }

    #[test]
    fn a_tombstone_goes_to_every_fixed_topic() {
        assert_eq!(
            topics(false, "output", Message::tombstone()).unwrap(),
            "big (output)"
        );
    }
}
