//! A subscription's `decode` and `encode`, checked.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use wasmill_codec::Codec;

use super::document::{Node, require};
use super::schema::{self, IdIn, Strategy};
use super::{Config, Problem, SchemaRegistry, Source, TopicGlob, schema_file};

/// The half of a record that a schema is for. It is the index into what there is one of for each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Key,
    Value,
}

impl Part {
    pub const BOTH: [Self; 2] = [Self::Key, Self::Value];

    pub fn name(self) -> &'static str {
        ["key", "value"][self as usize]
    }

    /// The header that names its schema, if its prefix does not.
    pub fn header(self) -> &'static str {
        ["__key_schema_id", "__value_schema_id"][self as usize]
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Formats {
    pub decode: [Option<Decoding>; 2],
    pub encode: [Option<Encoding>; 2],
    pub drops_unknown_fields: bool,
    /// What does not decode is taken to have no schema.
    pub is_guess: bool,
    /// `None` unless one of them needs it.
    pub registry: Option<Arc<SchemaRegistry>>,
}

#[derive(Clone, PartialEq)]
pub enum Decoding {
    Registry,
    File(Codec),
}

#[derive(Clone, PartialEq)]
pub enum Encoding {
    Registry(Target),
    File(Codec),
}

/// Which of the registry's schemas an output gets.
#[derive(Clone, PartialEq)]
pub struct Target {
    strategy: Strategy,
    subject: Option<String>,
    pub record: Option<String>,
    pub schema: TargetSchema,
    pub registers: bool,
    pub id_in_header: bool,
}

#[derive(Clone, PartialEq)]
pub enum TargetSchema {
    /// `None` for the latest.
    Version(Option<u32>),
    Input,
    File(Codec),
}

impl Target {
    /// `None` if it takes the record's name, and there is none.
    pub fn subject(&self, topic: &str, part: Part, record: Option<&str>) -> Option<String> {
        Some(match (&self.subject, self.strategy) {
            (Some(subject), _) => subject.clone(),
            (None, Strategy::Topic) => format!("{topic}-{part}"),
            (None, Strategy::Record) => record?.into(),
            (None, Strategy::TopicRecord) => format!("{topic}-{}", record?),
        })
    }
}

impl Formats {
    pub(super) fn resolve(
        table: &Node,
        registry: Option<&Arc<SchemaRegistry>>,
        sources: &mut Vec<Source>,
    ) -> Result<Self, Problem> {
        let encode = table
            .get("encode")
            .map(schema::Encode::deserialize)
            .transpose()?;
        let mut formats = Self {
            drops_unknown_fields: encode
                .is_some_and(|keys| keys.unknown_fields == schema::UnknownFields::Drop),
            ..Self::default()
        };
        for part in Part::BOTH {
            let node = |key| table.get(key)?.get(part.name());
            let decoding = node("decode").map(|node| decoding(node, sources));
            let decoding = decoding.transpose()?.flatten();
            let encoding = node("encode").map(|node| encoding(node, decoding.is_some(), sources));
            let encoding = encoding.transpose()?.flatten();
            for (key, needs_registry) in [
                ("decode", matches!(decoding, Some(Decoding::Registry))),
                ("encode", matches!(encoding, Some(Encoding::Registry(_)))),
            ] {
                require(
                    table,
                    &format!("{key}.{part}"),
                    !needs_registry || registry.is_some(),
                    "there is no schema registry",
                    r#"add [schema_registry], with a line such as url = "http://localhost:8081""#,
                )?;
                formats.registry = formats
                    .registry
                    .or(registry.filter(|_| needs_registry).cloned());
            }
            formats.decode[part as usize] = decoding;
            formats.encode[part as usize] = encoding;
        }
        Ok(formats)
    }

    /// For a topic of which nothing is known: whatever has the registry's framing is decoded.
    pub fn of_registry(registry: Option<&Arc<SchemaRegistry>>) -> Self {
        Self {
            decode: Part::BOTH.map(|_| registry.map(|_| Decoding::Registry)),
            registry: registry.cloned(),
            is_guess: true,
            ..Self::default()
        }
    }

    pub fn decodes(&self) -> bool {
        self.decode.iter().any(Option::is_some)
    }

    pub fn encodes(&self) -> bool {
        self.encode.iter().any(Option::is_some)
    }

    pub fn encodes_by_registry(&self) -> bool {
        let mut encodings = self.encode.iter().flatten();
        encodings.any(|encoding| matches!(encoding, Encoding::Registry(_)))
    }

    /// Those of a subscription that would read this one's outputs.
    pub fn of_outputs(&self) -> Self {
        if self.is_guess {
            return self.clone();
        }
        let decoding = |encoding| match encoding {
            Encoding::Registry(_) => Decoding::Registry,
            Encoding::File(codec) => Decoding::File(codec),
        };
        Self {
            decode: self.encode.clone().map(|encoding| encoding.map(decoding)),
            registry: self.registry.clone(),
            ..Self::default()
        }
    }

    /// Differs if the same bytes may be decoded to other JSON.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new_with_prefix(self.describe());
        for decoding in self.decode.iter().flatten() {
            if let Decoding::File(codec) = decoding {
                let definition = &codec.schema.definition;
                let texts = [&definition.text]
                    .into_iter()
                    .chain(definition.imports.values());
                texts.for_each(|text| hash.update(text));
            }
        }
        format!("{:.16x}", hash.finalize())
    }

    /// What `decode` does, for a person.
    pub fn describe(&self) -> String {
        let describe = |part: Part| {
            Some(match self.decode[part as usize].as_ref()? {
                Decoding::Registry => format!("{part}: registry"),
                Decoding::File(codec) => format!("{part}: {codec}"),
            })
        };
        Vec::from_iter(Part::BOTH.into_iter().filter_map(describe)).join(", ")
    }
}

impl Config {
    /// How a topic is decoded by a subscription that reads it, or that writes outputs or dead letters to it.
    pub fn formats_of_topic(&self, topic: &str) -> Formats {
        let is_like = |template: &str| {
            let glob = template.replace("{topic}", "*").parse::<TopicGlob>();
            glob.is_ok_and(|glob| glob.matches(topic))
        };
        let related = self.subscriptions.values().filter_map(|each| {
            let has_letters = each.dead_letter.iter().any(|dead| is_like(dead.as_str()));
            if each.topics.matches(topic) || has_letters {
                return Some(each.formats.clone());
            }
            if let Some(table) = each.state.tables.iter().find(|table| table.topic == topic) {
                return Some(table.formats.clone());
            }
            let writes_it = each.outputs().iter().any(|output| is_like(output));
            (writes_it && each.formats.encodes()).then(|| each.formats.of_outputs())
        });
        let guess = || Formats::of_registry(self.schema_registry.as_ref());
        related.max_by_key(Formats::decodes).unwrap_or_else(guess)
    }
}

fn decoding(node: &Node, sources: &mut Vec<Source>) -> Result<Option<Decoding>, Problem> {
    Ok(match &*String::deserialize(node)? {
        "bytes" => None,
        "registry" => Some(Decoding::Registry),
        file => Some(Decoding::File(schema_file::load(
            file,
            &node.origin,
            sources,
        )?)),
    })
}

fn encoding(
    node: &Node,
    is_decoded: bool,
    sources: &mut Vec<Source>,
) -> Result<Option<Encoding>, Problem> {
    let keys = match node.scalar() {
        None => schema::Target::deserialize(node)?,
        Some(_) => match decoding(node, sources)? {
            None => return Ok(None),
            Some(Decoding::File(codec)) => return Ok(Some(Encoding::File(codec))),
            Some(Decoding::Registry) => schema::Target::default(),
        },
    };
    let schema = match (keys.schema.as_deref(), version(node)?) {
        (None, version) => TargetSchema::Version(version),
        (Some("input"), _) => TargetSchema::Input,
        (Some(file), _) => TargetSchema::File(schema_file::load(
            file,
            &node.at(&["schema"]).origin,
            sources,
        )?),
    };
    let of_file = match &schema {
        TargetSchema::File(codec) => codec.name().map(String::from),
        _ => None,
    };
    let target = Target {
        strategy: keys.strategy,
        record: keys.record.or(of_file),
        subject: keys.subject,
        schema,
        registers: keys.register,
        id_in_header: keys.id_in == IdIn::Header,
    };
    check_target(&target, node, is_decoded)?;
    Ok(Some(Encoding::Registry(target)))
}

fn version(table: &Node) -> Result<Option<u32>, Problem> {
    let node = table.get("version");
    let Some(node) = node.filter(|node| node.scalar().as_deref() != Some("latest")) else {
        return Ok(None);
    };
    let version = u32::deserialize(node).ok().filter(|&version| version > 0);
    let problem = || {
        node.origin
            .problem("not a version")
            .help(r#"use 1 or more, or "latest""#)
    };
    version.map(Some).ok_or_else(problem)
}

fn check_target(target: &Target, table: &Node, is_decoded: bool) -> Result<(), Problem> {
    let has = |key| table.get(key).is_some();
    require(
        table,
        "subject",
        !(has("subject") && has("strategy")),
        "`strategy` names the subject too",
        "remove one of the two",
    )?;
    require(
        table,
        "subject",
        target
            .subject
            .as_ref()
            .is_none_or(|subject| !subject.trim_matches('.').is_empty()),
        "not the name of a subject",
        r#"write one such as "orders-value""#,
    )?;
    require(
        table,
        "version",
        !(has("version") && has("schema")),
        "`schema` chooses the version too",
        "remove one of the two",
    )?;
    require(
        table,
        "register",
        !target.registers || has("schema"),
        "there is no schema to register",
        r#"add schema = "order.avsc", or schema = "input""#,
    )?;
    require(
        table,
        "schema",
        target.schema != TargetSchema::Input || is_decoded,
        "the input is not decoded, so it has no schema",
        "add the same key under `decode`, or name a file",
    )?;
    require(
        table,
        "strategy",
        target.strategy == Strategy::Topic || target.record.is_some() || is_decoded,
        "this takes the record's name, which nothing gives",
        r#"add a line such as record = "shop.Order""#,
    )
}
