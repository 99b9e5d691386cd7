//! Errors and warnings that point into a config file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// More than a key and an excerpt usually take, so that neither is cut.
const MAX_LINE_WIDTH: usize = 500;

/// Where a key was written.
#[derive(Clone, Debug)]
pub struct Origin {
    pub(super) file: Arc<Path>,
    /// From 1. Zero stands for the file as a whole.
    pub(super) line: usize,
    pub(super) key: String,
    /// The value as it was written, unless it may be a secret.
    pub(super) excerpt: Option<String>,
}

/// Moving a key to another line changes nothing about a config.
impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Origin {
    pub(super) fn file(path: &Path) -> Self {
        Self {
            file: path.into(),
            line: 0,
            key: String::new(),
            excerpt: None,
        }
    }

    /// A path as it is meant in this file.
    pub(super) fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }

    /// The same place, without the value.
    pub(super) fn key_only(&self) -> Self {
        Self {
            excerpt: None,
            ..self.clone()
        }
    }

    /// The key and its value. The line itself is not quoted, since it may also hold a password.
    fn quotation(&self) -> Option<String> {
        match &self.excerpt {
            _ if self.key.is_empty() => None,
            Some(excerpt) => Some(format!("{} = {excerpt}", self.key)),
            None => Some(self.key.clone()),
        }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem {
            origin: Some(self.clone()),
            message: message.into(),
            help: None,
        }
    }
}

/// No message holds a value: one may come from a secret by expansion. Only [`Origin`] shows any.
#[derive(Clone, Debug)]
pub struct Problem {
    pub(super) origin: Option<Origin>,
    pub(super) message: String,
    pub(super) help: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            origin: None,
            message: message.into(),
            help: None,
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}

/// Whoever prints it puts `error: ` or `warning: ` in front.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut group = Group::with_title(Level::ERROR.no_name().secondary_title(&self.message));
        if let Some(origin) = &self.origin {
            let path = origin.file.to_string_lossy();
            let file = annotate_snippets::Origin::path(path.clone());
            group = match (origin.quotation(), origin.line) {
                (_, 0) => group.element(file),
                (None, line) => group.element(file.line(line)),
                (Some(text), line) => {
                    let marked = AnnotationKind::Primary.span(0..text.len());
                    group.element(
                        Snippet::source(text)
                            .path(path)
                            .line_start(line)
                            .annotation(marked),
                    )
                }
            };
        }
        let group = group.elements(self.help.iter().map(|help| Level::HELP.message(help)));
        f.write_str(
            &Renderer::plain()
                .term_width(MAX_LINE_WIDTH)
                .render(&[group]),
        )
    }
}

impl std::error::Error for Problem {}

/// Everything that is wrong with a config, each thing once.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n\nerror: "))]
pub struct Problems(Vec<String>);

impl Problems {
    pub fn new(problems: impl IntoIterator<Item = Problem>) -> Self {
        let mut texts = Vec::new();
        for text in problems.into_iter().map(|problem| problem.to_string()) {
            if !texts.contains(&text) {
                texts.push(text);
            }
        }
        Self(texts)
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self::new([problem])
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
