//! Which topics a subscription may touch, in the two forms that Kafka's ACLs know.

use super::Subscription;
use super::topics::TopicTemplate;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Name(String),
    /// An empty one stands for every topic.
    Prefix(String),
}

impl Subscription {
    pub fn reads(&self) -> impl Iterator<Item = Reach> {
        let reach = |text: &str| text.strip_prefix('^').map_or_else(|| Reach::Name(text.into()), of_pattern);
        self.topics.as_written().map(reach)
    }

    /// What `output` or `dead_letter` can become.
    pub fn writes(&self, template: &TopicTemplate) -> Vec<Reach> {
        let filled = |source| match (source, template.as_str().split_once("{topic}")) {
            (Reach::Prefix(prefix), Some((before, _))) => Reach::Prefix(format!("{before}{prefix}")),
            (Reach::Name(name) | Reach::Prefix(name), _) => Reach::Name(template.for_topic(&name)),
        };
        self.reads().map(filled).collect()
    }

    pub fn may_write(&self) -> impl Iterator<Item = Reach> {
        let reach = |glob: &str| {
            glob.split_once('*').map_or(Reach::Name(glob.into()), |(start, _)| Reach::Prefix(start.into()))
        };
        self.handler.allowed_topics.iter().map(move |glob| reach(glob.as_str()))
    }
}

/// The text with which every match of a regular expression starts.
pub(super) fn of_pattern(pattern: &str) -> Reach {
    let (mut depth, mut in_class) = (0, false);
    let has_alternatives = pattern.chars().any(|character| {
        match (character, in_class) {
            ('[', false) | (']', true) => in_class = !in_class,
            ('(', false) => depth += 1,
            (')', false) => depth -= 1,
            _ => {}
        }
        character == '|' && depth == 0
    });
    let (mut prefix, mut rest) = (String::new(), pattern.chars().filter(|_| !has_alternatives).peekable());
    while let Some(character) = rest.next() {
        match character {
            '\\' if rest.peek().is_some_and(|next| "._-".contains(*next)) => prefix.extend(rest.next()),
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
    Reach::Prefix(prefix)
}
