//! Chooses a message's topic by its content. See `docs/plugins.md`.

use matching::{Filter, JsonPath, Match, Subject};
use serde::Deserialize;
use wasmill_sdk::{Failure, Message, Output, Result, count};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    routes: Vec<Route>,
    /// Use every route that matches, and not only the first.
    #[serde(default)]
    every: bool,
    #[serde(default)]
    otherwise: Otherwise,
}

#[derive(Default, Deserialize)]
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
struct Topic(String, Option<(JsonPath, String)>);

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
                    .find(|value| !value.is_null());
                found.map(|value| format!("{before}{}{after}", matching::text(value)))
            }
        })
    }
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    let (subject, is_tombstone) = (Subject::new(&message), message.is_tombstone());
    let mut topics = Vec::new();
    for route in &settings.routes {
        // The value that a tombstone deletes may have taken any route.
        if topics.is_empty() || settings.every || is_tombstone {
            topics.extend(
                route
                    .topic_for(&subject, is_tombstone)?
                    .filter(|topic| !topics.contains(topic)),
            );
        }
    }
    let output = message.into_output();
    let mut outputs: Vec<_> = topics
        .into_iter()
        .map(|topic| output.clone().with_topic(topic))
        .collect();
    if outputs.is_empty() {
        count("unrouted", 1);
    }
    match settings.otherwise {
        Otherwise::Reject if outputs.is_empty() => {
            return Err(Failure::reject("no route matches the message"));
        }
        Otherwise::Output if outputs.is_empty() || is_tombstone => outputs.push(output),
        _ => {}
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
        let settings = serde_json::from_value(
            json!({ "routes": routes, "every": every, "otherwise": otherwise }),
        );
        let outputs = handle(&settings.unwrap(), message)?;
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
    fn a_tombstone_goes_to_every_fixed_topic() {
        assert_eq!(
            topics(false, "output", Message::tombstone()).unwrap(),
            "big (output)"
        );
    }
}
