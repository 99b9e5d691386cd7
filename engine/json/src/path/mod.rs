//! JSONPath, as RFC 9535 defines it. The names of the parts are the RFC's.

mod filter;
mod parse;
mod scanner;
mod select;
mod set;

use std::cmp::Ordering;
use std::str::FromStr;

use crate::value::MAX_DEPTH;
use crate::{Json, TooDeep};
use select::{Reach, Root, Search};
pub use set::{Found, PathSet};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected} at {}", if rest.is_empty() { "its end".into() } else { format!("{rest:?}") })]
pub struct PathError {
    expected: &'static str,
    /// The path from that place on.
    rest: String,
}

#[derive(Clone, Debug)]
pub struct Path(Vec<Segment>);

/// The `$` or `$.` at the start may be left out.
impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let root = match text {
            _ if text.starts_with('$') => "",
            _ if text.starts_with('[') || text.starts_with("..") => "$",
            _ => "$.",
        };
        parse::path(&format!("{root}{text}")).map(Self)
    }
}

impl Path {
    /// Whether it is `$`, the whole document.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// How far into a document it is likely to lead.
    pub fn depth(&self) -> usize {
        let levels = |segment: &Segment| match segment.selectors[..] {
            _ if segment.is_descendant => MAX_DEPTH,
            [Selector::Filter(_), ..] => 2,
            _ => 1,
        };
        self.0.iter().map(levels).sum()
    }

    /// The keys that it starts with. What it finds depends only on the value at their end.
    pub fn leading_names(&self) -> Vec<&str> {
        // A filter may look at the root.
        let mut selectors = self.0.iter().flat_map(|segment| &segment.selectors);
        if selectors.any(|selector| matches!(selector, Selector::Filter(_))) {
            return Vec::new();
        }
        self.0.iter().map_while(Segment::only_name).collect()
    }

    /// The RFC leaves the order of an object's values open. Here it is that of their keys.
    pub fn find<'a>(&self, root: Json<'a>) -> Result<Vec<Json<'a>>, TooDeep> {
        self.search(root, Reach::Standard)
    }

    /// All that [`Path::find`] finds and more, for when missing a value is the greater harm: a name
    /// passes through arrays to their items, and a repeated key counts each time.
    pub fn find_widely<'a>(&self, root: Json<'a>) -> Result<Vec<Json<'a>>, TooDeep> {
        self.search(root, Reach::Wide)
    }

    fn search<'a>(&self, document: Json<'a>, reach: Reach) -> Result<Vec<Json<'a>>, TooDeep> {
        let root = &Root {
            document,
            found: Default::default(),
        };
        Search { root, reach }.follow(&self.0, document)
    }
}

#[derive(Clone, Debug)]
struct Segment {
    /// It was written with `..`.
    is_descendant: bool,
    selectors: Vec<Selector>,
}

impl Segment {
    fn only_name(&self) -> Option<&str> {
        match &self.selectors[..] {
            [Selector::Name(name)] if !self.is_descendant => Some(name),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
enum Selector {
    Name(String),
    Wildcard,
    Index(i64),
    Slice(Slice),
    Filter(Expression),
}

#[derive(Clone, Copy, Debug)]
struct Slice {
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
}

#[derive(Clone, Debug)]
enum Expression {
    Or(Vec<Expression>),
    And(Vec<Expression>),
    Not(Box<Expression>),
    Exists(Query),
    /// `<=` is `Less` or `Equal`, and `!=` is not `Equal`.
    Compare(Operand, &'static [Ordering], Operand),
    /// `match` and `search`.
    Regex(Operand, Pattern),
}

#[derive(Clone, Debug)]
enum Pattern {
    Literal(regex_lite::Regex),
    /// From the document.
    Found {
        operand: Operand,
        is_anchored: bool,
    },
}

#[derive(Clone, Debug)]
enum Operand {
    /// As JSON.
    Literal(String),
    /// What the query finds, if that is one value.
    Value(Query),
    Length(Box<Operand>),
    Count(Query),
}

#[derive(Clone, Debug)]
struct Query {
    /// It starts with `@`, and not with `$`.
    is_relative: bool,
    segments: Vec<Segment>,
}

impl Query {
    fn is_singular(&self) -> bool {
        self.segments.iter().all(|segment| {
            !segment.is_descendant
                && matches!(
                    segment.selectors[..],
                    [Selector::Name(_) | Selector::Index(_)]
                )
        })
    }
}
