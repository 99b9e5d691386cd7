//! Filters on a message's JSON value or headers. See `docs/reference/builtins.md`.

mod settings;

use std::cell::OnceCell;

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::value::RawValue;
use wasmill_json::{Document, Number, TooDeep};
pub use wasmill_json::{Json, Kind, Path};
use wasmill_sdk::{Message, OrFail, Result};

pub use settings::{Field, Millis};

/// The start of the reason for a value that a path cannot be followed through.
pub const UNSEARCHABLE: &str = "the value cannot be searched";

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
    document: OnceCell<Result<Document<'a>>>,
}

impl<'a> Subject<'a> {
    pub fn new(message: &'a Message) -> Self {
        Self {
            message,
            document: OnceCell::new(),
        }
    }

    pub fn find(&self, path: &Path) -> Result<Vec<Json<'_>>> {
        let document = self
            .document
            .get_or_init(|| document(self.message, path.depth()))
            .as_ref()
            .map_err(Clone::clone)?;
        path.find(document.root()).or_reject(UNSEARCHABLE)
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
    equals: Option<Box<RawValue>>,
    one_of: Option<Vec<Box<RawValue>>>,
    pattern: Option<String>,
    exists: Option<bool>,
    #[serde(default)]
    not: bool,
    values: Option<Match>,
}

enum Source {
    Path(Path),
    Header(String),
}

enum Test {
    OneOf(Vec<Expected>),
    Pattern(Regex),
    Exists,
}

/// A value in `equals` or `one_of`.
struct Expected {
    json: Box<RawValue>,
    text: String,
    /// Also of a string that spells a number, since TOML cannot hold every number.
    number: Option<Number>,
}

impl Expected {
    fn new(json: Box<RawValue>) -> Result<Self, String> {
        let text = Json::from(&*json).text();
        let text = text.map_err(|error| error.to_string())?.into_owned();
        Ok(Self {
            number: Number::parse(&text),
            text,
            json,
        })
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Table")]
pub struct Filter {
    source: Source,
    test: Test,
    inverted: bool,
    values: Match,
}

/// The message's value. See [`Document::parse`] for `depth`.
pub fn document(message: &Message, depth: usize) -> Result<Document<'_>> {
    Document::parse(text(message)?, depth).or_reject("the value is not the expected JSON")
}

/// This check is the quicker, and the SDK's has words for a fault.
pub fn text(message: &Message) -> Result<&str> {
    let checked = message.value.as_deref().map(simdutf8::basic::from_utf8);
    checked
        .and_then(|text| text.ok())
        .map_or_else(|| message.text(), Ok)
}

pub fn path(text: &str) -> Result<Path, String> {
    text.parse()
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
            (Some(value), None, None, None) => Test::OneOf(vec![Expected::new(value)?]),
            (None, Some(values), None, None) => Test::OneOf(
                values
                    .into_iter()
                    .map(Expected::new)
                    .collect::<Result<_, _>>()?,
            ),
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

impl Filter {
    fn holds(&self, subject: &Subject<'_>) -> Result<bool> {
        let mut has_accepted = false;
        let mut has_refused = false;
        let mut note = |is_accepted: bool| {
            has_accepted |= is_accepted;
            has_refused |= !is_accepted;
        };
        match &self.source {
            // A deletion must go wherever the value that it deletes may have gone.
            Source::Path(_) if subject.message.is_tombstone() => return Ok(true),
            Source::Path(path) => {
                for value in subject.find(path)? {
                    note(self.test.accepts(value).or_reject(UNSEARCHABLE)?);
                }
            }
            Source::Header(name) => {
                let headers = subject.message.headers.iter();
                for header in headers.filter(|header| header.key == *name) {
                    let value = header.value.as_deref().unwrap_or(b"null");
                    note(self.test.accepts_text(&String::from_utf8_lossy(value)));
                }
            }
        }
        let met = has_accepted && (matches!(self.values, Match::Any) || !has_refused);
        Ok(met != self.inverted)
    }
}

impl Test {
    fn accepts(&self, value: Json<'_>) -> Result<bool, TooDeep> {
        match (self, value.kind()) {
            (Self::Exists, _) => return Ok(true),
            (Self::OneOf(options), Kind::Number) => {
                let number = value.number();
                return Ok(options.iter().any(|option| option.number == number));
            }
            (Self::OneOf(options), Kind::Array | Kind::Object) => {
                for option in options {
                    if value.equals(Json::from(&*option.json))? {
                        return Ok(true);
                    }
                }
            }
            _ => {}
        }
        Ok(self.accepts_text(&value.text()?))
    }

    fn accepts_text(&self, text: &str) -> bool {
        match self {
            Self::OneOf(options) => options.iter().any(|option| option.text == text),
            Self::Pattern(pattern) => pattern.is_match(text),
            Self::Exists => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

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
    fn numbers_are_compared_by_value_and_matched_as_written() {
        for (number, test, expected) in [
            ("19.90", r#""equals":"19.90""#, true),
            ("19.90", r#""equals":19.9"#, true),
            ("19.90", r#""pattern":"^19\\.90$""#, true),
            ("[19.90]", r#""equals":[19.9]"#, true),
            (
                "89490200001234567890",
                r#""equals":"89490200001234567890""#,
                true,
            ),
            (
                "89490200001234567890",
                r#""equals":"89490200001234567891""#,
                false,
            ),
            ("9007199254740993", r#""equals":9007199254740992.0"#, false),
            (
                "12345678901234567.89",
                r#""one_of":[12345678901234567.88]"#,
                false,
            ),
            (r#""19.90""#, r#""equals":"19.9""#, false),
        ] {
            let message = Message::new(format!(r#"{{"huge":1e999,"half":"\ud800","n":{number}}}"#));
            let filter = serde_json::from_str(&format!(r#"{{"path":"n",{test}}}"#)).unwrap();
            let passes = Subject::new(&message).passes(&[filter], Match::All);
            assert_eq!(passes, Ok(expected), "{number} {test}");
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
