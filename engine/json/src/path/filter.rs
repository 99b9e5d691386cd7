//! Evaluates the expression of a filter selector, such as `[?@.quantity > 100]`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::rc::Rc;

use regex_lite::Regex;

use super::select::{Reach, Root, Search};
use super::{Expression, Operand, Pattern, Query};
use crate::{Json, Kind, TooDeep};

impl Expression {
    /// `current` is what `@` stands for.
    pub(super) fn holds<'a>(&self, root: &Root<'a>, current: Json<'a>) -> Result<bool, TooDeep> {
        let any_is = |wanted, parts: &[Self]| {
            for part in parts {
                if part.holds(root, current)? == wanted {
                    return Ok(true);
                }
            }
            Ok::<_, TooDeep>(false)
        };
        Ok(match self {
            Self::Or(parts) => any_is(true, parts)?,
            Self::And(parts) => !any_is(false, parts)?,
            Self::Not(inner) => !inner.holds(root, current)?,
            Self::Exists(query) => !query.find(root, current)?.is_empty(),
            Self::Compare(left, outcomes, right) => {
                let left = left.value(root, current)?;
                let right = right.value(root, current)?;
                compare(
                    left.as_deref().map(Json::of_valid),
                    right.as_deref().map(Json::of_valid),
                )?
                .is_some_and(|outcome| outcomes.contains(&outcome))
            }
            Self::Regex(subject, pattern) => {
                let subject = subject.value(root, current)?;
                let subject = subject
                    .as_deref()
                    .and_then(|json| Json::of_valid(json).string());
                match subject.zip(pattern.regex(root, current)?) {
                    Some((subject, regex)) => regex.is_match(&String::from_utf8_lossy(&subject)),
                    None => false,
                }
            }
        })
    }
}

/// Only numbers and strings have an order. Two paths that both find nothing are equal.
fn compare(left: Option<Json<'_>>, right: Option<Json<'_>>) -> Result<Option<Ordering>, TooDeep> {
    let (Some(left), Some(right)) = (left, right) else {
        return Ok((left.is_none() && right.is_none()).then_some(Ordering::Equal));
    };
    Ok(match (left.kind(), right.kind()) {
        (Kind::Number, Kind::Number) => Some(left.number().cmp(&right.number())),
        (Kind::String, Kind::String) => Some(left.string().cmp(&right.string())),
        _ => left.equals(right)?.then_some(Ordering::Equal),
    })
}

impl Query {
    fn find<'a>(&self, root: &Root<'a>, current: Json<'a>) -> Result<Rc<[Json<'a>]>, TooDeep> {
        let reach = Reach::Standard;
        let follow = |start| {
            Search { root, reach }
                .follow(&self.segments, start)
                .map(Rc::from)
        };
        if self.is_relative {
            return follow(current);
        }
        let address = std::ptr::from_ref(self).addr();
        if let Some(found) = root.found.borrow().get(&address) {
            return Ok(found.clone());
        }
        let found = follow(root.document)?;
        root.found.borrow_mut().insert(address, found.clone());
        Ok(found)
    }
}

impl Operand {
    /// As JSON. `None` is the RFC's "Nothing".
    fn value<'a: 'b, 'b>(
        &'b self,
        root: &Root<'a>,
        current: Json<'a>,
    ) -> Result<Option<Cow<'b, str>>, TooDeep> {
        Ok(match self {
            Self::Literal(json) => Some(json.into()),
            Self::Value(query) => match query.find(root, current)?[..] {
                [only] => Some(only.as_written().into()),
                _ => None,
            },
            Self::Count(query) => Some(query.find(root, current)?.len().to_string().into()),
            Self::Length(operand) => {
                let value = operand.value(root, current)?;
                let length = value.and_then(|json| length(Json::of_valid(&json)));
                length.map(|length| length.to_string().into())
            }
        })
    }
}

fn length(value: Json<'_>) -> Option<usize> {
    match value.kind() {
        Kind::String => Some(String::from_utf8_lossy(&value.string()?).chars().count()),
        Kind::Array => Some(value.items().count()),
        Kind::Object => Some(value.fields().len()),
        Kind::Null | Kind::Boolean | Kind::Number => None,
    }
}

impl Pattern {
    fn regex<'a>(
        &self,
        root: &Root<'a>,
        current: Json<'a>,
    ) -> Result<Option<Cow<'_, Regex>>, TooDeep> {
        Ok(match self {
            Self::Literal(regex) => Some(Cow::Borrowed(regex)),
            Self::Found {
                operand,
                is_anchored,
            } => operand
                .value(root, current)?
                .and_then(|json| regex(Json::of_valid(&json), *is_anchored))
                .map(Cow::Owned),
        })
    }
}

pub(super) fn regex(pattern: Json<'_>, is_anchored: bool) -> Option<Regex> {
    let pattern = pattern.string()?;
    let pattern = str::from_utf8(&pattern).ok()?;
    let (start, end) = if is_anchored { ("^", "$") } else { ("", "") };
    // With the flag `R`, a dot matches neither kind of line break.
    Regex::new(&format!("{start}(?R:{pattern}){end}")).ok()
}
