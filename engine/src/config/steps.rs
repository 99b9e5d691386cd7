//! The names that a subscription's steps go by.

use std::sync::Arc;

use super::Location;

/// The stages around the steps go by these names.
pub const DECODE: &str = "decode";
pub const ENCODE: &str = "encode";

/// A handler's place among the `steps`.
#[derive(Clone, PartialEq)]
pub struct Step {
    pub name: Arc<str>,
    /// From 1.
    pub number: usize,
}

/// The name that a handler's versions go by.
pub fn handler_name(subscription: &str, step: Option<&str>) -> Arc<str> {
    match step {
        Some(step) => format!("{subscription}@{step}").into(),
        None => subscription.into(),
    }
}

/// The subscription and the step in such a name.
pub fn split_handler_name(name: &str) -> (&str, Option<&str>) {
    name.split_once('@')
        .map_or((name, None), |(subscription, step)| {
            (subscription, Some(step))
        })
}

/// `filter`, `filter-2` and so on.
pub(super) fn usual_names(location: &Location) -> impl Iterator<Item = String> {
    let is_foreign = |letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter);
    let first = format!("{:.90}", location.short_name().replace(is_foreign, "_"));
    (1..).map(move |number| match number {
        1 => first.clone(),
        _ => format!("{first}-{number}"),
    })
}
