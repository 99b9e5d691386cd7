//! Why a payload or a schema cannot be used. No error quotes a value, which may be personal data.

use std::fmt;

use wasmill_json::{Json, Kind};

/// The most levels of records, lists and maps.
const MAX_DEPTH: usize = 100;
/// Of a longer path, only the start is shown.
const SHOWN_SEGMENTS: usize = 20;

pub(crate) type Result<T, E = DataError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0:.1000}")]
pub struct SchemaError(pub(crate) String);

impl SchemaError {
    pub(crate) fn of(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// What is wrong, and in which field.
#[derive(Debug)]
pub struct DataError(Box<Details>);

#[derive(Debug)]
struct Details {
    problem: Problem,
    /// The innermost first.
    path: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("the payload ends too early")]
    Truncated,
    #[error("{0} bytes are left over at the end")]
    Trailing(usize),
    #[error("{0}")]
    Invalid(&'static str),
    #[error("{0:.300}")]
    Described(String),
    #[error("expected {0}, found {1}")]
    Expected(&'static str, &'static str),
    #[error("it is missing, and has no default")]
    Missing,
    #[error("the schema has no such field")]
    Unknown,
    #[error("it is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("it would come to more than {0} bytes")]
    TooLarge(usize),
    #[error("it takes too many tries to match with its schema")]
    TooMuchWork,
}

impl From<Problem> for DataError {
    #[cold]
    fn from(problem: Problem) -> Self {
        let path = Vec::new();
        Self(Box::new(Details { problem, path }))
    }
}

impl DataError {
    pub(crate) fn invalid(why: &'static str) -> Self {
        Problem::Invalid(why).into()
    }

    pub(crate) fn expected(what: &'static str, found: Json<'_>) -> Self {
        let found = match found.kind() {
            Kind::Null => "null",
            Kind::Boolean => "a boolean",
            Kind::Number => "a number",
            Kind::String => "a string",
            Kind::Array => "a list",
            Kind::Object => "an object",
        };
        Problem::Expected(what, found).into()
    }

    pub(crate) fn in_field(mut self, name: &str) -> Self {
        self.0.path.push(format!(".{name:.100}"));
        self
    }

    /// Of a list or a map. A map's key is a value, so its entries are counted too.
    pub(crate) fn in_item(mut self, index: usize) -> Self {
        self.0.path.push(format!("[{index}]"));
        self
    }

    /// No other reading of the same data would fare better.
    pub(crate) fn is_limit(&self) -> bool {
        matches!(
            self.0.problem,
            Problem::TooDeep | Problem::TooLarge(_) | Problem::TooMuchWork
        )
    }
}

impl fmt::Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { problem, path } = &*self.0;
        if !path.is_empty() {
            let shown = path.iter().rev().take(SHOWN_SEGMENTS);
            let shown = String::from_iter(shown.map(String::as_str));
            let more = if path.len() > SHOWN_SEGMENTS {
                "…"
            } else {
                ""
            };
            write!(f, "field `{}{more}`: ", shown.trim_start_matches('.'))?;
        }
        problem.fmt(f)
    }
}

impl std::error::Error for DataError {}

/// The depth one level further in.
pub(crate) fn descend(depth: usize) -> Result<usize> {
    if depth == MAX_DEPTH {
        return Err(Problem::TooDeep.into());
    }
    Ok(depth + 1)
}
