//! The ways in which a config names topics.

use std::str::FromStr;

use regex::Regex;
use serde::de::{self, Deserialize, Deserializer};

use super::values::{from_text, is_topic_name, one_or_many};

from_text! {
    Selector: "a topic name or a pattern",
    TopicTemplate: "a topic name",
    TopicGlob: "a topic name, with * as a wildcard",
}

#[derive(Clone, Debug)]
enum Selector {
    Name(String),
    /// As it was written, and compiled.
    Pattern(String, Regex),
}

impl Selector {
    fn as_str(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Pattern(written, _) => written,
        }
    }
}

/// Why an entry of `topics` is neither a name nor a pattern.
#[derive(Debug, PartialEq, thiserror::Error)]
enum SelectorError {
    #[error(
        "this pattern uses syntax that Kafka clients do not agree on\nuse only . * + ? | ( ) [ ] {{ }} $, \\d, \\w and \\."
    )]
    UnportableSyntax,
    #[error("not a valid regular expression\ncheck its brackets; `.*` matches any text")]
    InvalidRegex,
    #[error(
        "not a topic name\nuse letters, digits, `.`, `_` and `-`; a pattern starts with ^, as in \"^orders-.*\""
    )]
    InvalidName,
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.starts_with('^') && !text.contains('\0') {
            let portable = portable(&text[1..]).ok_or(SelectorError::UnportableSyntax)?;
            let pattern = Regex::new(text)
                .and(Regex::new(&portable))
                .map(|pattern| Self::Pattern(text.into(), pattern));
            pattern.map_err(|_| SelectorError::InvalidRegex)
        } else if is_topic_name(text) {
            Ok(Self::Name(text.into()))
        } else {
            Err(SelectorError::InvalidName)
        }
    }
}

/// Matches the topics that a subscription with this entry in `topics` reads. `None` unless it is a valid pattern.
pub fn topic_pattern(written: &str) -> Option<Regex> {
    Regex::new(&portable(written.strip_prefix('^')?)?).ok()
}

/// Keeps to the syntax that means the same in every Kafka client, and anchors each alternative.
fn portable(pattern: &str) -> Option<String> {
    let mut portable = String::from("^(");
    let mut in_class = false;
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, in_class) {
            ('\\', _) => {
                let class = match characters.next()? {
                    'd' => "0-9",
                    'w' => "A-Za-z0-9_",
                    '.' => ".",
                    '_' => "_",
                    '-' if !in_class || characters.peek() == Some(&']') => "-",
                    _ => return None,
                };
                portable.extend(if in_class {
                    ["", class, ""]
                } else {
                    ["[", class, "]"]
                });
                continue;
            }
            ('(' | '*' | '+' | '?' | '}', false)
                if matches!(characters.peek(), Some('?' | '+' | '*' | '{')) =>
            {
                return None;
            }
            ('[' | '&' | '~', true) => return None,
            ('[', false) | (']', true) => in_class = !in_class,
            _ => {}
        }
        portable.push(character);
    }
    Some(portable + ").*")
}

/// The topics that a subscription reads.
#[derive(Clone, Debug)]
pub struct Topics {
    selectors: Vec<Selector>,
    /// What no pattern takes: the topics that the subscription and its node write to.
    left_out: Vec<TopicTemplate>,
}

impl PartialEq for Topics {
    fn eq(&self, other: &Self) -> bool {
        self.as_written().eq(other.as_written()) && self.left_out == other.left_out
    }
}

impl<'de> Deserialize<'de> for Topics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut selectors: Vec<Selector> = one_or_many(deserializer)?;
        selectors.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        selectors.dedup_by(|a, b| a.as_str() == b.as_str());
        if selectors.is_empty() {
            return Err(de::Error::custom(
                "no topic is named\nname at least one, as in [\"orders\"]",
            ));
        }
        Ok(Self {
            selectors,
            left_out: Vec::new(),
        })
    }
}

impl Topics {
    pub fn leaving_out(mut self, templates: impl IntoIterator<Item = TopicTemplate>) -> Self {
        if self.has_pattern() {
            self.left_out.extend(templates);
        }
        self
    }

    pub fn left_out(&self) -> impl Iterator<Item = &str> {
        self.left_out.iter().map(TopicTemplate::as_str)
    }

    pub fn as_written(&self) -> impl Iterator<Item = &str> {
        self.selectors.iter().map(Selector::as_str)
    }

    /// The topics that are named outright.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.as_written().filter(|text| !text.starts_with('^'))
    }

    pub fn has_pattern(&self) -> bool {
        self.names().count() < self.selectors.len()
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.is_named(topic) || self.takes_by_pattern(topic)
    }

    /// Whether the topic is read, though it is not named.
    pub fn takes_by_pattern(&self, topic: &str) -> bool {
        let is_written =
            |template: &TopicTemplate| template.makes(topic, |source| self.selects(source));
        self.selects(topic) && !self.is_named(topic) && !self.left_out.iter().any(is_written)
    }

    pub(super) fn is_named(&self, topic: &str) -> bool {
        self.names().any(|name| name == topic)
    }

    /// Like [`Topics::matches`], but with what the subscription writes left in.
    pub(super) fn selects(&self, topic: &str) -> bool {
        self.selectors.iter().any(|selector| match selector {
            Selector::Name(name) => name == topic,
            Selector::Pattern(written, pattern) => {
                pattern.is_match(topic) && !is_internal(topic, written)
            }
        })
    }

    /// A topic for each entry. A pattern's is made from its own letters, so an intricate one may not match it.
    pub(super) fn examples(&self) -> impl Iterator<Item = String> {
        self.as_written().map(|text| {
            text.replace(".*", "x")
                .replace(".+", "x")
                .replace(r"\d+", "1")
                .replace(r"\w+", "x")
                .replace(['^', '$', '\\'], "")
        })
    }
}

/// Whether the topic belongs to Kafka or to a tool. A pattern that starts with `_` asks for a tool's.
fn is_internal(topic: &str, pattern: &str) -> bool {
    const KAFKAS_OWN: [&str; 3] = [
        "__consumer_offsets",
        "__transaction_state",
        "__share_group_state",
    ];
    const TOOLS_PREFIXES: [&str; 4] = ["__", "_schemas", "_confluent", "_redpanda"];
    let is_of_tool = TOOLS_PREFIXES
        .iter()
        .any(|prefix| topic.starts_with(prefix));
    KAFKAS_OWN.contains(&topic) || (is_of_tool && !pattern.starts_with("^_"))
}

/// A topic to write to, in which `{topic}` stands for the message's own.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicTemplate(String);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "not a topic name\nuse letters, digits, `.`, `_` and `-`, and the placeholders {{topic}} and {{subscription}}"
)]
pub struct TopicTemplateError;

impl FromStr for TopicTemplate {
    type Err = TopicTemplateError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let template = Self(text.into());
        if is_topic_name(&template.for_subscription("s").for_topic("t")) {
            Ok(template)
        } else {
            Err(TopicTemplateError)
        }
    }
}

impl TopicTemplate {
    pub(super) fn for_subscription(&self, name: &str) -> Self {
        Self(self.0.replace("{subscription}", name))
    }

    /// With `{topic}` left in.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn for_topic(&self, topic: &str) -> String {
        self.0.replace("{topic}", topic)
    }

    /// Whether it becomes `topic` for some topic that `is_source` accepts.
    fn makes(&self, topic: &str, is_source: impl Fn(&str) -> bool) -> bool {
        let Some((before, _)) = self.0.split_once("{topic}") else {
            return self.0 == topic;
        };
        let filled = topic.len().saturating_sub(self.for_topic("").len());
        let length = filled / self.0.matches("{topic}").count();
        let source = topic.get(before.len()..before.len() + length);
        source.is_some_and(|source| self.for_topic(source) == topic && is_source(source))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TopicGlob(glob::Pattern);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a topic name\nuse letters, digits, `.`, `_` and `-`, and * for any text")]
pub struct TopicGlobError;

impl FromStr for TopicGlob {
    type Err = TopicGlobError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pattern = glob::Pattern::new(text)
            .ok()
            .filter(|_| is_topic_name(&text.replace('*', "x")));
        pattern.map(Self).ok_or(TopicGlobError)
    }
}

impl TopicGlob {
    pub(super) fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.0.matches(topic)
    }
}
