//! Paths such as `customer.email`, `items[*].sku` or `*.secret`.

use serde::Deserialize;

#[derive(Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
    /// Any key or index.
    Any,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(pub Vec<Step>);

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let help = r"write keys with dots between, * for any key, [0] or [*] for a list's items, and \. for a dot in a key";
        parse(&text)
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a path: {help}"))
    }
}

fn parse(text: &str) -> Option<Vec<Step>> {
    let rooted = text
        .strip_prefix('$')
        .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
    let mut rest = rooted.unwrap_or(text);
    let mut steps = Vec::new();
    while !rest.is_empty() {
        if let Some(inside) = rest.strip_prefix('[') {
            let (index, after) = inside.split_once(']')?;
            steps.push(if index == "*" {
                Step::Any
            } else {
                Step::Index(index.parse().ok()?)
            });
            rest = after;
        } else {
            let needs_dot = rooted.is_some() || !steps.is_empty();
            let (step, after) = key(if needs_dot {
                rest.strip_prefix('.')?
            } else {
                rest
            })?;
            steps.push(step);
            rest = after;
        }
    }
    (!steps.is_empty()).then_some(steps)
}

/// The key at the start of `text`, and what follows it.
fn key(text: &str) -> Option<(Step, &str)> {
    let (mut name, mut characters) = (String::new(), text.chars());
    while !characters.as_str().is_empty() && !characters.as_str().starts_with(['.', '[']) {
        name.push(characters.next().and_then(|next| {
            if next == '\\' {
                characters.next()
            } else {
                Some(next)
            }
        })?);
    }
    let rest = characters.as_str();
    match &text[..text.len() - rest.len()] {
        "" => None,
        "*" => Some((Step::Any, rest)),
        _ => Some((Step::Key(name), rest)),
    }
}
