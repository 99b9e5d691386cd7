//! JSON as it was written, for the engine and its built-in handlers.
//!
//! A [`Json`] is a slice of the text, and is taken apart only where somebody looks. So a number
//! keeps its digits, and a field that no path leads to cannot fail a message. The JSONPath crates
//! cannot offer that: they need the whole document as a tree, and compare numbers as doubles.

#[cfg(not(target_family = "wasm"))]
mod excerpt;
mod number;
mod path;
mod scan;
mod url;
mod value;

#[cfg(not(target_family = "wasm"))]
pub use excerpt::excerpt;
pub use number::Number;
pub use path::{Found, Path, PathError, PathSet};
pub use scan::is_plain;
pub use url::{FillError, FilledUrl, TemplateError, UrlTemplate};
pub use value::{Child, Children, Document, Json, Kind, TooDeep};
