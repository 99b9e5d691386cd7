//! The grammar of a path.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::scanner::Scanner;
use super::{Expression, Operand, PathError, Pattern, Query, Segment, Selector, Slice, filter};
use crate::Json;

const MAX_NESTING: usize = 32;

/// The longer of two that start alike comes first.
const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Equal]),
    ("!=", &[Equal]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

type Result<T> = std::result::Result<T, PathError>;

pub(super) fn path(text: &str) -> Result<Vec<Segment>> {
    let mut parser = Parser {
        text: Scanner { rest: text },
        nesting: 0,
    };
    let query = parser.query()?;
    if parser.text.rest.is_empty() {
        Ok(query.segments)
    } else {
        Err(parser.text.error("`.` or `[`"))
    }
}

struct Parser<'a> {
    text: Scanner<'a>,
    nesting: usize,
}

impl Parser<'_> {
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.text.error("no more than 32 levels of brackets"));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// One or more, with a separator between them.
    fn list<T>(&mut self, separator: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.text.eat_spaced(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// What stands between an opening bracket, which was taken, and this closing one.
    fn enclosed<T>(
        &mut self,
        closing: &'static str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.text.skip_blanks();
        let inside = self.nested(parse)?;
        self.text.skip_blanks();
        match self.text.eat(closing) {
            true => Ok(inside),
            false => Err(self.text.error(closing)),
        }
    }

    fn is_at_query(&self) -> bool {
        self.text.rest.starts_with(['@', '$'])
    }

    fn query(&mut self) -> Result<Query> {
        let is_relative = self.text.eat("@");
        if !is_relative && !self.text.eat("$") {
            return Err(self.text.error("a path that starts with `@` or `$`"));
        }
        let mut segments = Vec::new();
        loop {
            let mut ahead = self.text;
            ahead.skip_blanks();
            if !ahead.rest.starts_with(['.', '[']) {
                return Ok(Query {
                    is_relative,
                    segments,
                });
            }
            self.text = ahead;
            segments.push(self.segment()?);
        }
    }

    fn segment(&mut self) -> Result<Segment> {
        let is_descendant = self.text.eat("..");
        let has_one_dot = !is_descendant && self.text.eat(".");
        let selectors = if !has_one_dot && self.text.eat("[") {
            self.enclosed("]", |parser| parser.list(",", Self::selector))?
        } else if self.text.eat("*") {
            vec![Selector::Wildcard]
        } else {
            vec![Selector::Name(self.text.name()?)]
        };
        Ok(Segment {
            is_descendant,
            selectors,
        })
    }

    fn selector(&mut self) -> Result<Selector> {
        if let Some(name) = self.text.string()? {
            return Ok(Selector::Name(name));
        } else if self.text.eat("*") {
            return Ok(Selector::Wildcard);
        } else if self.text.eat_spaced("?") {
            return self.expression().map(Selector::Filter);
        }
        let start = self.text.integer()?;
        if !self.text.eat_spaced(":") {
            let expected = "a quoted name, an index, a slice, `*` or `?`";
            return start
                .map(Selector::Index)
                .ok_or_else(|| self.text.error(expected));
        }
        let end = self.text.integer()?;
        let step = match self.text.eat_spaced(":") {
            true => self.text.integer()?.unwrap_or(1),
            false => 1,
        };
        Ok(Selector::Slice(Slice { start, end, step }))
    }

    fn expression(&mut self) -> Result<Expression> {
        let conjunction = |parser: &mut Self| parser.list("&&", Self::basic).map(Expression::And);
        self.list("||", conjunction).map(Expression::Or)
    }

    fn basic(&mut self) -> Result<Expression> {
        let start = self.text;
        let is_negated = self.text.eat_spaced("!");
        let expression = if self.text.eat("(") {
            self.enclosed(")", Self::expression)?
        } else if self.text.eat("match(") {
            self.enclosed(")", |parser| parser.regex_arguments(true))?
        } else if self.text.eat("search(") {
            self.enclosed(")", |parser| parser.regex_arguments(false))?
        } else if self.is_at_query() {
            let query = self.query()?;
            let is_compared = |(token, _): (&str, _)| { self.text }.eat_spaced(token);
            if !is_negated && COMPARISONS.into_iter().any(is_compared) {
                return self.comparison(singular(query, start)?);
            }
            Expression::Exists(query)
        } else if is_negated {
            return Err(self.text.error("`(` or a path"));
        } else {
            let left = self.operand()?;
            return self.comparison(left);
        };
        Ok(negated_if(is_negated, expression))
    }

    fn comparison(&mut self, left: Operand) -> Result<Expression> {
        let operator = COMPARISONS
            .into_iter()
            .find(|(token, _)| self.text.eat_spaced(token));
        let (token, outcomes) = operator.ok_or_else(|| self.text.error("a comparison"))?;
        let comparison = Expression::Compare(left, outcomes, self.operand()?);
        Ok(negated_if(token == "!=", comparison))
    }

    fn regex_arguments(&mut self, is_anchored: bool) -> Result<Expression> {
        let subject = self.operand()?;
        if !self.text.eat_spaced(",") {
            return Err(self.text.error("`,` and a pattern"));
        }
        let start = self.text;
        let pattern = match self.operand()? {
            // The RFC would have a bad pattern match nothing, which nobody who writes one wants.
            Operand::Literal(json) => filter::regex(Json::of_valid(&json), is_anchored)
                .map(Pattern::Literal)
                .ok_or_else(|| start.error("a regular expression without Unicode classes"))?,
            operand => Pattern::Found {
                operand,
                is_anchored,
            },
        };
        Ok(Expression::Regex(subject, pattern))
    }

    fn operand(&mut self) -> Result<Operand> {
        let start = self.text;
        let mut words = ["true", "false", "null"].into_iter();
        Ok(if self.is_at_query() {
            singular(self.query()?, start)?
        } else if let Some(text) = self.text.string()? {
            Operand::Literal(serde_json::Value::from(text).to_string())
        } else if let Some(word) = words.find(|word| self.text.eat(word)) {
            Operand::Literal(word.into())
        } else if self.text.eat("length(") {
            Operand::Length(self.enclosed(")", Self::operand)?.into())
        } else if self.text.eat("count(") {
            Operand::Count(self.enclosed(")", Self::query)?)
        } else if self.text.eat("value(") {
            Operand::Value(self.enclosed(")", Self::query)?)
        } else {
            Operand::Literal(self.text.number()?.into())
        })
    }
}

fn singular(query: Query, start: Scanner<'_>) -> Result<Operand> {
    match query.is_singular() {
        true => Ok(Operand::Value(query)),
        false => Err(start.error("a path to a single value")),
    }
}

fn negated_if(is_negated: bool, expression: Expression) -> Expression {
    match is_negated {
        true => Expression::Not(expression.into()),
        false => expression,
    }
}
