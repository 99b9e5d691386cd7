//! Lets serde read the document, so that every error lands on the key that caused it.

use std::fmt::Display;

use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{
    self, DeserializeSeed, Expected, IntoDeserializer, MapAccess, Unexpected, Visitor,
};

use super::document::{Node, Value};
use super::problem::{Problem, closest};

impl de::Error for Problem {
    /// A message may carry its help on a second line.
    fn custom<T: Display>(message: T) -> Self {
        let message = message.to_string();
        match message.split_once('\n') {
            Some((message, help)) => Problem::new(message).help(help),
            None => Problem::new(message),
        }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "true or false",
            Unexpected::Signed(_) | Unexpected::Unsigned(_) => "a whole number",
            Unexpected::Float(_) => "a fraction",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a table",
            _ => "text",
        };
        let (expected, help) = describe(expected);
        Problem {
            help: help.map(Into::into),
            ..Problem::new(format!("expected {expected}, found {found}"))
        }
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Problem::new(format!("out of range: expected {}", describe(expected).0))
    }

    fn unknown_variant(found: &str, expected: &'static [&'static str]) -> Self {
        Problem::new("not one of the choices").help(suggest(found, expected, '"'))
    }

    fn unknown_field(found: &str, expected: &'static [&'static str]) -> Self {
        Problem::new(format!("unknown key `{}`", found.escape_debug()))
            .help(suggest(found, expected, '`'))
    }

    fn missing_field(key: &'static str) -> Self {
        let problem = Problem::new(format!("`{key}` is missing"));
        match key {
            "kafka" => {
                problem.help(r#"under [kafka], add a line such as brokers = "localhost:9092""#)
            }
            "brokers" => problem.help(r#"add a line such as brokers = "localhost:9092""#),
            _ => problem,
        }
    }
}

/// Puts serde's names for Rust types into a user's words.
fn describe(expected: &dyn Expected) -> (String, Option<&'static str>) {
    let expected = expected.to_string();
    let (words, help) = match expected.as_str() {
        "u8" => ("a percentage", "write a whole number, without a % sign"),
        "u32" | "u64" | "usize" => ("a whole number, 0 or more", "write digits only"),
        "f64" => ("a number", "write digits only"),
        "a boolean" => ("true or false", "write true or false"),
        "a string" | "path string" => ("text", "put the value in double quotes"),
        "a sequence" => ("a list", r#"put the value in brackets: ["one", "two"]"#),
        text if text.starts_with("a nonzero") => ("a whole number, 1 or more", "write digits only"),
        text if text.starts_with("struct") || text == "a map" => {
            ("a table", "write it as a [section] with keys under it")
        }
        text if text.starts_with("enum") => {
            ("one of the choices", "put the choice in double quotes")
        }
        _ => return (expected, None),
    };
    (words.into(), Some(help))
}

fn suggest(found: &str, expected: &[&str], quote: char) -> String {
    match closest(found, expected.iter().copied()) {
        Some(word) => format!("did you mean {quote}{word}{quote}?"),
        None => {
            let words: Vec<String> = expected
                .iter()
                .map(|word| format!("{quote}{word}{quote}"))
                .collect();
            format!("use one of {}", words.join(", "))
        }
    }
}

impl Node {
    fn locate<T>(&self, result: Result<T, Problem>) -> Result<T, Problem> {
        result.map_err(|problem| Problem {
            origin: problem.origin.or_else(|| Some(self.origin.clone())),
            ..problem
        })
    }

    /// A number or a flag may be given as a string, so that it can come from a variable.
    fn parsed<T: std::str::FromStr>(&self) -> Option<T> {
        if let Value::String(text) = &self.value {
            text.trim().replace('_', "").parse().ok()
        } else {
            None
        }
    }
}

macro_rules! or_from_string {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            match self.parsed() {
                Some(value) => self.locate(visitor.$visit(value)),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &'de Node {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.locate(match &self.value {
            Value::String(text) => visitor.visit_str(text),
            Value::Integer(n) => visitor.visit_i64(*n),
            Value::Float(n, _) => visitor.visit_f64(*n),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter())),
            Value::Table(entries) => visitor.visit_map(Entries(entries)),
        })
    }

    or_from_string!(deserialize_bool => visit_bool, deserialize_f64 => visit_f64, deserialize_u8 => visit_i64,
        deserialize_u32 => visit_i64, deserialize_u64 => visit_i64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.locate(visitor.visit_some(self))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.value {
            // serde would fill the fields from a list, by position.
            Value::Array(_) => self.locate(Err(de::Error::invalid_type(Unexpected::Seq, &visitor))),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.locate(visitor.visit_enum(StrDeserializer::new(&self.scalar().unwrap_or_default())))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u16 f32 char str string bytes byte_buf unit unit_struct newtype_struct seq tuple
        tuple_struct map identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Problem> for &'de Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The entries that are yet to be read.
struct Entries<'de>(&'de [(String, Node)]);

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = Problem;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Problem> {
        let Some((key, node)) = self.0.first() else {
            return Ok(None);
        };
        // The value stays out of the error: an unknown key may be a misspelt secret.
        let at_key = |problem| Problem {
            origin: Some(node.origin.key_only()),
            ..problem
        };
        seed.deserialize(StrDeserializer::new(key))
            .map(Some)
            .map_err(at_key)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Problem> {
        let (_, node) = self
            .0
            .split_off_first()
            .ok_or_else(|| Problem::new("a key has no value"))?;
        node.locate(seed.deserialize(node))
    }
}
