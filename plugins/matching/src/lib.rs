//! Filters on a message's JSON value or headers. See `docs/plugins.md`.

use std::borrow::Cow;
use std::cell::OnceCell;

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;
pub use serde_json_path::JsonPath;
use wasmill_sdk::{Message, Result};

/// Whether every one of several things must hold, or one is enough.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Match {
    #[default]
    All,
    Any,
}

/// A message whose value is parsed at most once, and only if a filter needs it.
pub struct Subject<'a> {
    message: &'a Message,
    json: OnceCell<Result<Value>>,
}

impl<'a> Subject<'a> {
    pub fn new(message: &'a Message) -> Self {
        Self {
            message,
            json: OnceCell::new(),
        }
    }

    pub fn find(&self, path: &JsonPath) -> Result<Vec<&Value>> {
        Ok(path
            .query(
                self.json
                    .get_or_init(|| self.message.json())
                    .as_ref()
                    .map_err(Clone::clone)?,
            )
            .all())
    }

    /// With no filters, every message passes.
    pub fn passes(&self, filters: &[Filter], mode: Match) -> Result<bool> {
        let decisive = matches!(mode, Match::Any);
        for filter in filters {
            if filter.holds(self)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive || filters.is_empty())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    path: Option<String>,
    header: Option<String>,
    equals: Option<Value>,
    one_of: Option<Vec<Value>>,
    pattern: Option<String>,
    exists: Option<bool>,
    #[serde(default)]
    not: bool,
    values: Option<Match>,
}

enum Source {
    Path(JsonPath),
    Header(String),
}

enum Test {
    OneOf(Vec<Value>),
    Pattern(Regex),
    Exists,
}

#[derive(Deserialize)]
#[serde(try_from = "Table")]
pub struct Filter {
    source: Source,
    test: Test,
    inverted: bool,
    values: Match,
}

/// A path may leave out its `$.`.
pub fn path(text: &str) -> Result<JsonPath, String> {
    let root = if text.starts_with('$') { "" } else { "$." };
    JsonPath::parse(&format!("{root}{text}"))
        .map_err(|error| format!("{text:?} is not a JSONPath: {error}"))
}

impl TryFrom<Table> for Filter {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let source = match (table.path, table.header) {
            (Some(text), None) => Source::Path(path(&text)?),
            (None, Some(name)) => Source::Header(name),
            _ => return Err("a filter needs either `path` or `header`".into()),
        };
        let test = match (table.equals, table.one_of, table.pattern, table.exists) {
            (Some(value), None, None, None) => Test::OneOf(vec![value]),
            (None, Some(values), None, None) => Test::OneOf(values),
            (None, None, Some(text), None) => Test::Pattern(
                Regex::new(&text).map_err(|error| format!("{text:?} is not a pattern: {error}"))?,
            ),
            (None, None, None, Some(_)) => Test::Exists,
            _ => {
                return Err(
                    "a filter needs exactly one of `equals`, `one_of`, `pattern` and `exists`"
                        .into(),
                );
            }
        };
        let inverted = table.not != (table.exists == Some(false));
        Ok(Self {
            source,
            test,
            inverted,
            values: table.values.unwrap_or(Match::Any),
        })
    }
}

/// A string without its quotes, and anything else as JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    value
        .as_str()
        .map_or_else(|| value.to_string().into(), Into::into)
}

impl Filter {
    fn holds(&self, subject: &Subject<'_>) -> Result<bool> {
        let results: Vec<bool> = match &self.source {
            // A deletion must go wherever the value that it deletes may have gone.
            Source::Path(_) if subject.message.is_tombstone() => return Ok(true),
            Source::Path(path) => subject
                .find(path)?
                .into_iter()
                .map(|value| self.test.accepts(value))
                .collect(),
            Source::Header(name) => {
                let named = subject
                    .message
                    .headers
                    .iter()
                    .filter(|header| header.key == *name);
                let values =
                    named.map(|header| header.value.as_deref().map(String::from_utf8_lossy).into());
                values
                    .map(|value: Value| self.test.accepts(&value))
                    .collect()
            }
        };
        let met = results.contains(&true)
            && (matches!(self.values, Match::Any) || !results.contains(&false));
        Ok(met != self.inverted)
    }
}

impl Test {
    fn accepts(&self, value: &Value) -> bool {
        // Whole numbers are compared as text, since large ids differ by less than a float can tell.
        let same_number =
            |other: &Value| (value.is_f64() != other.is_f64()) && value.as_f64() == other.as_f64();
        match self {
            Self::OneOf(values) => values
                .iter()
                .any(|other| text(other) == text(value) || same_number(other)),
            Self::Pattern(pattern) => pattern.is_match(&text(value)),
            Self::Exists => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filters(filters: Value) -> Result<Vec<Filter>, String> {
        serde_json::from_value(filters).map_err(|error| error.to_string())
    }

    #[test]
    fn each_test_has_a_message_that_passes_and_one_that_does_not() {
        let value = r#"{"land":"DE","n":2.0,"id":9007199254740993,"items":[{"q":1},{"q":5}]}"#;
        let message = Message::new(value)
            .with_header("v", "1")
            .with_header("v", "web-2");
        for (yes, no) in [
            (
                json!({ "path": "land", "equals": "DE" }),
                json!({ "path": "$.land", "equals": "de" }),
            ),
            (
                json!({ "path": "n", "equals": 2 }),
                json!({ "path": "id", "equals": 9007199254740992u64 }),
            ),
            (
                json!({ "path": "land", "one_of": ["FR", "DE"] }),
                json!({ "path": "nothing", "one_of": ["DE"] }),
            ),
            (
                json!({ "path": "items[*].q", "equals": 5 }),
                json!({ "path": "items[*].q", "equals": 5, "values": "all" }),
            ),
            (
                json!({ "path": "items[?@.q > 4]", "exists": true }),
                json!({ "path": "land", "exists": false }),
            ),
            (
                json!({ "header": "v", "pattern": "^web" }),
                json!({ "header": "v", "pattern": "^eb" }),
            ),
            (
                json!({ "header": "w", "equals": 1, "not": true }),
                json!({ "header": "v", "equals": 1, "not": true }),
            ),
        ] {
            let passes = |list: Value, mode| {
                Subject::new(&message)
                    .passes(&filters(list).unwrap(), mode)
                    .unwrap()
            };
            assert!(
                passes(json!([yes]), Match::All) && !passes(json!([no]), Match::Any),
                "{yes} {no}"
            );
            assert!(
                passes(json!([no, yes]), Match::Any) && !passes(json!([yes, no]), Match::All),
                "{yes} {no}"
            );
        }
    }

    #[test]
    fn only_a_path_needs_the_value_to_be_json() {
        let message = Message::new("<xml/>").with_header("h", "1");
        let passes =
            |filter| Subject::new(&message).passes(&filters(json!([filter])).unwrap(), Match::All);
        assert_eq!(passes(json!({ "header": "h", "exists": true })), Ok(true));
        assert!(matches!(
            passes(json!({ "path": "a", "exists": true })),
            Err(wasmill_sdk::Failure::Reject { .. })
        ));
    }

    #[test]
    fn a_filter_that_makes_no_sense_is_refused() {
        for (filter, complaint) in [
            (json!({ "equals": 1 }), "either `path` or `header`"),
            (json!({ "path": "a" }), "exactly one of"),
            (
                json!({ "path": "a", "equals": 1, "pattern": "1" }),
                "exactly one of",
            ),
            (json!({ "path": "a[", "equals": 1 }), "not a JSONPath"),
            (json!({ "path": "a", "pattern": "(" }), "not a pattern"),
        ] {
            assert!(
                filters(json!([filter])).err().unwrap().contains(complaint),
                "{complaint}"
            );
        }
    }
}
