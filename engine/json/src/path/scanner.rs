//! The tokens of a path.

use super::PathError;
use crate::Number;

/// The greatest index that the RFC allows: what a double holds exactly.
const MAX_INDEX: i64 = (1 << 53) - 1;

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pub rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn error(&self, expected: &'static str) -> PathError {
        let rest = self.rest.chars().take(30).collect();
        PathError { expected, rest }
    }

    pub fn skip_blanks(&mut self) {
        self.take_while(|next| matches!(next, ' ' | '\t' | '\n' | '\r'));
    }

    /// Takes the token, if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// The same, with any blanks around it.
    pub fn eat_spaced(&mut self, token: &str) -> bool {
        let mut ahead = *self;
        ahead.skip_blanks();
        let is_next = ahead.eat(token);
        if is_next {
            ahead.skip_blanks();
            *self = ahead;
        }
        is_next
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|next| !wanted(next));
        let (taken, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// A key after a dot.
    pub fn name(&mut self) -> Result<String, PathError> {
        let start = *self;
        let name =
            self.take_while(|next| next.is_ascii_alphanumeric() || next == '_' || !next.is_ascii());
        if name.starts_with(|first: char| !first.is_ascii_digit()) {
            Ok(name.into())
        } else {
            Err(start.error("a name or `*`"))
        }
    }

    /// An index, if one comes next.
    pub fn integer(&mut self) -> Result<Option<i64>, PathError> {
        let start = *self;
        let text = self.take_while(|next| next.is_ascii_digit() || next == '-');
        match text.parse::<i64>() {
            _ if text.is_empty() => Ok(None),
            Ok(index) if (-MAX_INDEX..=MAX_INDEX).contains(&index) && index.to_string() == text => {
                Ok(Some(index))
            }
            _ => Err(start.error("an index")),
        }
    }

    /// A number, as it was written.
    pub fn number(&mut self) -> Result<&'a str, PathError> {
        let start = *self;
        let text = self.take_while(|next| next.is_ascii_digit() || "+-.eE".contains(next));
        match Number::parse(text) {
            Some(_) => Ok(text),
            None => Err(start.error("a value, or a path that starts with `@` or `$`")),
        }
    }

    /// A string in either kind of quotes, if one comes next. Its escapes are JSON's.
    pub fn string(&mut self) -> Result<Option<String>, PathError> {
        let start = *self;
        let mut characters = self.rest.chars();
        let Some(quote @ ('\'' | '"')) = characters.next() else {
            return Ok(None);
        };
        let malformed = || start.error("a closed string with JSON's escapes");
        let mut json = String::from('"');
        loop {
            match characters.next().ok_or_else(malformed)? {
                next if next == quote => break,
                '"' => json.push_str("\\\""),
                '\\' => match (quote, characters.next().ok_or_else(malformed)?) {
                    ('\'', '\'') => json.push('\''),
                    ('\'', '"') => return Err(malformed()),
                    (_, escaped) => json.extend(['\\', escaped]),
                },
                next => json.push(next),
            }
        }
        json.push('"');
        self.rest = characters.as_str();
        serde_json::from_str(&json).map_err(|_| malformed())
    }
}
