//! A URL with `{path}` and `{header:NAME}` in it. `builtin:http-push` fills it in to send a message,
//! and the engine does the same to know where that will go.
//!
//! No error quotes the URL or a value, since either may be secret.

use std::borrow::Cow;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::{Document, Kind, Path, PathError};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const MAX_VALUE_BYTES: usize = 1024;
const MAX_LABEL_BYTES: usize = 63;
/// Stands for a placeholder. No URL can hold it.
const SLOT: char = '\0';

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("`url` must start with http:// or https://, and be ASCII without spaces")]
    Malformed,
    #[error("move the user out of `url`, to `username`")]
    HasUser,
    #[error("`url` has a `{{` without its `}}`; for the character itself, write %7B")]
    Unclosed,
    #[error("a placeholder in `url` is not a JSONPath ({0}); for a plain `{{`, write %7B")]
    Path(PathError),
    #[error("a `{{header:NAME}}` in `url` has no name")]
    NoHeaderName,
    #[error("a placeholder in `url` cannot be in its port, in an IPv6 address or after `#`")]
    Misplaced,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the URL's {{{placeholder}}} cannot be filled in: {problem}")]
pub struct FillError {
    placeholder: String,
    problem: &'static str,
}

#[derive(Clone, Debug)]
enum Source {
    Path(Path),
    Header(String),
}

#[derive(Clone, Debug)]
struct Placeholder {
    written: String,
    source: Source,
}

#[derive(Clone, Debug)]
pub struct UrlTemplate {
    /// These three have a [`SLOT`] for each placeholder. The query starts with its `?`.
    origin: String,
    path: String,
    query: String,
    placeholders: Vec<Placeholder>,
}

/// The values for one message, encoded.
pub struct FilledUrl<'a> {
    template: &'a UrlTemplate,
    values: Vec<String>,
}

impl FromStr for UrlTemplate {
    type Err = TemplateError;

    fn from_str(text: &str) -> Result<Self, TemplateError> {
        let mut url = String::new();
        let mut placeholders = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('{') {
            let (written, after) = after.split_once('}').ok_or(TemplateError::Unclosed)?;
            url.push_str(before);
            match written.parse() {
                Ok(placeholder) => {
                    placeholders.push(placeholder);
                    url.push(SLOT);
                }
                // Queries have long had braces of their own, as in `{"a":1}` or ClickHouse's `{db:String}`.
                Err(TemplateError::Path(_)) if url.contains('?') && written.contains(':') => {
                    url.extend(["{", written, "}"]);
                }
                Err(error) => return Err(error),
            }
            rest = after;
        }
        url.push_str(rest);
        if text.contains(SLOT) || !url.chars().all(|c| c.is_ascii_graphic() || c == SLOT) {
            return Err(TemplateError::Malformed);
        }

        let (url, fragment) = url.split_once('#').unwrap_or((&url, ""));
        let (url, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        let rest = rest.ok_or(TemplateError::Malformed)?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let after_name = &authority[authority.find([':', '[']).unwrap_or(authority.len())..];
        if authority.contains('@') {
            return Err(TemplateError::HasUser);
        } else if authority.is_empty() {
            return Err(TemplateError::Malformed);
        } else if after_name.contains(SLOT) || fragment.contains(SLOT) {
            return Err(TemplateError::Misplaced);
        }
        Ok(Self {
            origin: url[..url.len() - path.len()].into(),
            path: path.into(),
            query: query.into(),
            placeholders,
        })
    }
}

impl FromStr for Placeholder {
    type Err = TemplateError;

    fn from_str(written: &str) -> Result<Self, TemplateError> {
        let source = match written.strip_prefix("header:") {
            Some("") => return Err(TemplateError::NoHeaderName),
            Some(name) => Source::Header(name.into()),
            None => Source::Path(written.parse().map_err(TemplateError::Path)?),
        };
        Ok(Self {
            written: written.into(),
            source,
        })
    }
}

impl UrlTemplate {
    pub fn has_placeholders(&self) -> bool {
        !self.placeholders.is_empty()
    }

    /// The scheme, host and port, in the pieces that lie around their placeholders.
    pub fn origin_pieces(&self) -> Vec<&str> {
        self.origin.split(SLOT).collect()
    }

    /// Whether one placeholder is the whole host, and so may have dots in it.
    pub fn takes_whole_host(&self) -> bool {
        let host = self.origin.split(':').nth(1);
        host == Some("//\0")
    }

    /// `value` is the message's, and `header` finds the last header of a name.
    pub fn fill<'h>(
        &self,
        value: Option<&[u8]>,
        header: impl Fn(&str) -> Option<&'h [u8]>,
    ) -> Result<FilledUrl<'_>, FillError> {
        let depths = self
            .placeholders
            .iter()
            .filter_map(|each| match &each.source {
                Source::Path(path) => Some(path.depth()),
                Source::Header(_) => None,
            });
        let document = depths
            .max()
            .and_then(|depth| Document::parse(str::from_utf8(value?).ok()?, depth).ok());
        let in_host = self.origin.matches(SLOT).count();
        let mut values = Vec::with_capacity(self.placeholders.len());
        for (index, placeholder) in self.placeholders.iter().enumerate() {
            let found = match &placeholder.source {
                Source::Path(path) => find(path, document.as_ref()),
                Source::Header(name) => header(name)
                    .map(Cow::Borrowed)
                    .ok_or("the message has no such header"),
            };
            let encoded = found.and_then(|found| match &*found {
                [] => Err("it is empty"),
                long if long.len() > MAX_VALUE_BYTES => Err("it is longer than 1,024 bytes"),
                name if index < in_host => host_part(name, self.takes_whole_host()),
                bytes => Ok(percent_encode(bytes, ENCODED).to_string()),
            });
            values.push(encoded.map_err(|problem| self.error(index, problem))?);
        }

        // Servers resolve these segments even when they are percent-encoded.
        let mut index = in_host;
        for segment in self.path.split('/').filter(|each| each.contains(SLOT)) {
            let filled = substitute(segment, &values[index..]);
            if filled == "." || filled == ".." {
                return Err(self.error(index, "it would leave its path segment"));
            }
            index += segment.matches(SLOT).count();
        }
        Ok(FilledUrl {
            template: self,
            values,
        })
    }

    fn error(&self, index: usize, problem: &'static str) -> FillError {
        FillError {
            placeholder: self.placeholders[index].written.clone(),
            problem,
        }
    }
}

fn find<'a>(
    path: &Path,
    document: Option<&'a Document<'_>>,
) -> Result<Cow<'a, [u8]>, &'static str> {
    let root = document.ok_or("the value is not JSON")?.root();
    let found = path.find(root).map_err(|_| "the value nests too deeply")?;
    let found = found.into_iter().find(|each| each.kind() != Kind::Null);
    let found = found.ok_or("the value has nothing there")?;
    match found.kind() {
        Kind::Array | Kind::Object => Err("it is an array or an object"),
        _ => Ok(found
            .string()
            .unwrap_or(found.as_written().as_bytes().into())),
    }
}

/// A host cannot be percent-encoded, so what is not a DNS label is refused.
fn host_part(name: &[u8], allows_dots: bool) -> Result<String, &'static str> {
    let is_label = |label: &[u8]| {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
        (1..=MAX_LABEL_BYTES).contains(&label.len()) && label.iter().all(is_plain)
    };
    if name
        .split(|&byte| allows_dots && byte == b'.')
        .all(is_label)
    {
        Ok(String::from_utf8_lossy(name).to_ascii_lowercase())
    } else {
        Err("in a host it takes only letters, digits and `-`, and at most 63")
    }
}

fn substitute(text: &str, values: &[String]) -> String {
    let before_each = std::iter::once("").chain(values.iter().map(String::as_str));
    let pieces = before_each.zip(text.split(SLOT));
    pieces.flat_map(<[&str; 2]>::from).collect()
}

impl FilledUrl<'_> {
    pub fn url(&self) -> String {
        let UrlTemplate {
            origin,
            path,
            query,
            ..
        } = self.template;
        substitute(&format!("{origin}{path}{query}"), &self.values)
    }

    pub fn origin(&self) -> String {
        substitute(&self.template.origin, &self.values)
    }

    /// The URL as it may be shown. Segments and parameters without a placeholder may be secrets, and are left out.
    /// `conceal` gets a value with each name that it goes by, and may give something to show in its place.
    pub fn shown(&self, conceal: impl Fn(&str, &str) -> Option<String>) -> String {
        let template = self.template;
        let parameters = template.query.trim_start_matches('?').split('&');
        let parameters = Vec::from_iter(parameters.filter(|each| each.contains(SLOT)));
        let in_query = parameters.iter().flat_map(|parameter| {
            let name = parameter.split(['=', SLOT]).next().unwrap_or_default();
            parameter.matches(SLOT).map(move |_| name)
        });
        let before_query = template
            .origin
            .matches(SLOT)
            .chain(template.path.matches(SLOT));
        let parameter_names = before_query.map(|_| "").chain(in_query);
        let named = template.placeholders.iter().zip(parameter_names);
        let values = self
            .values
            .iter()
            .zip(named)
            .map(|(value, (placeholder, parameter))| {
                let concealed =
                    conceal(&placeholder.written, value).or_else(|| conceal(parameter, value));
                concealed.unwrap_or_else(|| value.clone())
            });

        let segments = template.path.split('/').filter(|each| !each.is_empty());
        let mut parts = vec![template.origin.as_str()];
        parts.extend(segments.map(|each| if each.contains(SLOT) { each } else { "..." }));
        parts.dedup_by(|next, last| *next == "..." && *last == "...");
        let query = parameters.join("&");
        let mark = if query.is_empty() { "" } else { "?" };
        substitute(
            &format!("{}{mark}{query}", parts.join("/")),
            &Vec::from_iter(values),
        )
    }
}
