//! JSON Schema. A payload is JSON already, so it is only checked, and only on its way out.

mod metered;

use std::cell::Cell;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, Retrieve, Uri, Validator};
use serde_json::Value;

use crate::definition::{Definition, not_json};
use crate::error::{DataError, Problem, Result, SchemaError};
use metered::{Metered, MeteredJson};

/// The validator follows a chain of references on the stack.
const MAX_REFERENCES: usize = 2000;
/// How often the validator may look into an object or a list: at all, and for each byte of the JSON.
const LOOKS: usize = 100_000;
const LOOKS_PER_BYTE: usize = 16;

pub(crate) struct JsonSchema {
    pub title: Option<String>,
    /// Payloads can be decoded without it.
    validator: Result<Validator<MeteredJson>, SchemaError>,
}

/// Gives the validator the schema's own references, and fetches nothing.
struct References(Definition);

impl Retrieve for References {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        // A relative name has been resolved against the `$id` of the schema that uses it.
        let is_meant = |name: &str| {
            let base = uri
                .as_str()
                .strip_suffix(name.trim_start_matches(['.', '/']));
            base.is_some_and(|base| base.is_empty() || base.ends_with('/'))
        };
        let meant = self.0.imports.iter().filter(|(name, _)| is_meant(name));
        let (_, text) = meant
            .max_by_key(|(name, _)| name.len())
            .ok_or("it is not among the schema's references")?;
        Ok(serde_json::from_str(text)?)
    }
}

impl JsonSchema {
    pub fn compile(definition: &Definition) -> Self {
        let schema = serde_json::from_str::<Value>(&definition.text).map_err(SchemaError::of);
        let title = schema.iter().find_map(|schema| schema["title"].as_str());
        let build = |schema: Value| {
            let texts = definition.imports.values().chain([&definition.text]);
            let references: usize = texts.map(|text| text.matches("\"$ref\"").count()).sum();
            if references > MAX_REFERENCES {
                return Err(SchemaError(format!(
                    "it uses `$ref` more than {MAX_REFERENCES} times"
                )));
            }
            let mut options =
                jsonschema::options_for().with_retriever(References(definition.clone()));
            // Confluent's default.
            if schema.get("$schema").is_none() {
                options = options.with_draft(Draft::Draft7);
            }
            options.build(&schema).map_err(SchemaError::of)
        };
        Self {
            title: title.map(Into::into),
            validator: schema.and_then(build),
        }
    }

    pub fn validator(&self) -> Result<&Validator<MeteredJson>, SchemaError> {
        self.validator.as_ref().map_err(Clone::clone)
    }

    pub fn validate(&self, text: &str) -> Result<()> {
        let validator = self.validator();
        let validator = validator.map_err(|error| Problem::Described(error.to_string()))?;
        let value: Value = serde_json::from_str(text).map_err(not_json)?;
        let looks_left = Cell::new(LOOKS + LOOKS_PER_BYTE * text.len());
        let result = validator.validate(Metered::new(&value, &looks_left));
        if looks_left.get() == 0 {
            return Err(Problem::TooMuchWork.into());
        }
        let Err(fault) = result else {
            return Ok(());
        };
        let error = match fault.kind() {
            ValidationErrorKind::Required { property } => {
                DataError::invalid("it is missing").in_field(property.as_str().unwrap_or_default())
            }
            ValidationErrorKind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
                DataError::from(Problem::Unknown).in_field(&unexpected[0])
            }
            _ => Problem::Described(fault.masked_with("the value").to_string()).into(),
        };
        let outwards = fault.instance_path().as_str().rsplit('/');
        let within = |error: DataError, segment: &str| match segment.parse() {
            Ok(index) => error.in_item(index),
            Err(_) => error.in_field(&segment.replace("~1", "/").replace("~0", "~")),
        };
        Err(outwards.filter(|name| !name.is_empty()).fold(error, within))
    }
}
