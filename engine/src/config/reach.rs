//! Which topics a subscription may touch, in the two forms that Kafka's ACLs know.

use super::Subscription;
use super::topics::TopicTemplate;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicScope {
    Name(String),
    /// An empty one stands for every topic.
    Prefix(String),
}

impl Subscription {
    pub fn reads(&self) -> impl Iterator<Item = TopicScope> {
        let reach = |text: &str| {
            text.strip_prefix('^')
                .map_or_else(|| TopicScope::Name(text.into()), of_pattern)
        };
        self.topics.as_written().map(reach)
    }

    /// What `output` or `dead_letter` can become.
    pub fn writes(&self, template: &TopicTemplate) -> Vec<TopicScope> {
        let filled = |source| match (source, template.as_str().split_once("{topic}")) {
            (TopicScope::Prefix(prefix), Some((before, _))) => {
                TopicScope::Prefix(format!("{before}{prefix}"))
            }
            (TopicScope::Name(name) | TopicScope::Prefix(name), _) => {
                TopicScope::Name(template.for_topic(&name))
            }
        };
        self.reads().map(filled).collect()
    }

    pub fn may_write(&self) -> impl Iterator<Item = TopicScope> {
        let reach = |glob: &str| {
            glob.split_once('*')
                .map_or(TopicScope::Name(glob.into()), |(start, _)| {
                    TopicScope::Prefix(start.into())
                })
        };
        self.handlers
            .iter()
            .flat_map(|handler| &handler.allowed_topics)
            .map(move |glob| reach(glob.as_str()))
    }
}

/// The text with which every match of a regular expression starts.
pub(super) fn of_pattern(pattern: &str) -> TopicScope {
    let mut depth = 0;
    let mut in_class = false;
    let has_alternatives = pattern.chars().any(|character| {
        match (character, in_class) {
            ('[', false) | (']', true) => in_class = !in_class,
            ('(', false) => depth += 1,
            (')', false) => depth -= 1,
            _ => {}
        }
        character == '|' && depth == 0
    });
    let mut prefix = String::new();
    let mut rest = pattern.chars().filter(|_| !has_alternatives).peekable();
    while let Some(character) = rest.next() {
        match character {
            '\\' if rest.peek().is_some_and(|next| "._-".contains(*next)) => {
                prefix.extend(rest.next())
            }
            'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '-' => prefix.push(character),
            _ => {
                // These may repeat the character before them no times.
                if "*?{".contains(character) {
                    prefix.pop();
                }
                break;
            }
        }
    }
    TopicScope::Prefix(prefix)
}
