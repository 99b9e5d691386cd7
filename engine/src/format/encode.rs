//! From the JSON that a handler returns to the key and value that are written.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_codec::{Codec, DataError, EncodeOptions, Projection, SchemaId};

use super::registry::{Draft, LookupError, Question, Registered};
use super::{Decoded, FormatError, Formats};
use crate::config::{Encoding, Part, Target, TargetSchema};
use crate::sandbox::{Output, OutputHeader};

#[derive(Clone, Copy, PartialEq)]
pub enum Writing {
    ToKafka,
    /// Outputs stay JSON, and are only checked. Nothing is registered.
    DryRun {
        asks_registry: bool,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum EncodeError {
    #[error(transparent)]
    Output(#[from] FormatError),
    /// The rest of a partial input does not decode.
    #[error(transparent)]
    Input(FormatError),
}

/// Encodes the outputs of one run, which mostly have the same schema.
pub struct Encoder<'a> {
    formats: &'a Formats,
    writing: Writing,
    options: EncodeOptions,
    /// The fields that an output has, if its input is partial.
    projection: &'a Projection,
    /// For each part.
    last: [Option<Choice>; 2],
    /// The time that it has waited for the registry.
    pub waited: Duration,
}

/// The schema for outputs to one topic that were made from messages of one schema.
struct Choice {
    topic: String,
    input: Option<Codec>,
    /// `None` in a dry run that cannot know it.
    codec: Option<Codec>,
    /// The schema's id and what follows it. It is empty for a bare payload.
    framing: Vec<u8>,
    is_in_header: bool,
}

/// A key or a value on its way out.
#[derive(Clone, Copy)]
struct Outgoing<'a> {
    part: Part,
    topic: &'a str,
    input: Option<&'a Decoded<'a>>,
}

struct Encoded {
    bytes: Vec<u8>,
    header: Option<Vec<u8>>,
}

impl Encoded {
    fn unchanged(
        Decoded {
            original, schema, ..
        }: &Decoded<'_>,
    ) -> Self {
        Self {
            bytes: original.bytes.into(),
            header: schema
                .registered
                .as_ref()
                .and(original.header)
                .map(Into::into),
        }
    }
}

impl Choice {
    /// `write` adds a payload of about this `length`.
    fn frame(
        &self,
        length: usize,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), DataError>,
    ) -> Result<Encoded, DataError> {
        let mut bytes = Vec::with_capacity(self.framing.len() + length);
        if !self.is_in_header {
            bytes.extend(&self.framing);
        }
        write(&mut bytes)?;
        let header = self.is_in_header.then(|| self.framing.clone());
        Ok(Encoded { bytes, header })
    }
}

impl<'a> Encoder<'a> {
    pub fn new(
        formats: &'a Formats,
        writing: Writing,
        projection: &'a Projection,
        max_bytes: usize,
    ) -> Self {
        Self {
            formats,
            writing,
            options: EncodeOptions {
                max_bytes,
                drops_unknown_fields: formats.config.drops_unknown_fields,
            },
            projection,
            last: [None, None],
            waited: Duration::ZERO,
        }
    }

    /// `inputs` are the key and the value of the message that it was made from.
    pub async fn encode(
        &mut self,
        output: &mut Output,
        topic: &str,
        inputs: &mut [Option<Decoded<'_>>; 2],
    ) -> Result<(), EncodeError> {
        let formats = self.formats;
        for (part, field) in [
            (Part::Key, &mut output.key),
            (Part::Value, &mut output.value),
        ] {
            let encoding = &formats.config.encode[part as usize];
            let mut header = None;
            if let Some(json) = field {
                let input = &mut inputs[part as usize];
                let encoded = self.encode_part(part, json, topic, input).await?;
                if let Some(encoded) = encoded.filter(|_| self.writing == Writing::ToKafka) {
                    *json = encoded.bytes;
                    header = encoded.header;
                }
            }
            if encoding.is_some() || formats.decodes(part) {
                set_header(&mut output.headers, part, header);
            }
        }
        Ok(())
    }

    /// `None` if it stays JSON, which is then whole.
    async fn encode_part(
        &mut self,
        part: Part,
        json: &mut Vec<u8>,
        topic: &str,
        input: &mut Option<Decoded<'_>>,
    ) -> Result<Option<Encoded>, EncodeError> {
        let Some(encoding) = &self.formats.config.encode[part as usize] else {
            self.complete(json, input)?;
            return Ok(None);
        };
        let own = input.as_ref().map(|input| &input.schema.codec);
        let is_same = |last: &Choice| last.topic == topic && last.input.as_ref() == own;
        if !self.last[part as usize].as_ref().is_some_and(is_same) {
            let input = input.as_ref();
            let outgoing = Outgoing { part, topic, input };
            // Boxed, since the future is large and seldom needed.
            let choice = Box::pin(self.choose(encoding, outgoing, false)).await?;
            self.last[part as usize] = Some(choice);
        }
        let choice = self.last[part as usize].as_ref();
        let patched = choice.and_then(|choice| self.patch(choice, input.as_ref()?, json));
        if patched.is_none() || self.writing != Writing::ToKafka {
            self.complete(json, input)?;
        }
        if patched.is_some() {
            return Ok(patched);
        }
        let input = input.as_ref();
        let outgoing = Outgoing { part, topic, input };
        match choice.map(|choice| self.write(choice, outgoing, json)) {
            Some(Ok(encoded)) => Ok(encoded),
            _ => Ok(Box::pin(self.write_afresh(encoding, outgoing, json)).await?),
        }
    }

    /// Adds the fields to an output that its input's projection has left out.
    fn complete(
        &self,
        json: &mut Vec<u8>,
        input: &mut Option<Decoded<'_>>,
    ) -> Result<(), EncodeError> {
        let Some(input) = input.as_mut().filter(|input| input.is_partial()) else {
            return Ok(());
        };
        let completed = input.reproject(json, self.projection, &Projection::All);
        completed.map_err(EncodeError::Input)
    }

    /// Writes what a step has made of a partial input without decoding the rest, if that keeps its schema and fits it.
    fn patch(&self, choice: &Choice, input: &Decoded<'_>, json: &[u8]) -> Option<Encoded> {
        let codec = &input.schema.codec;
        if !input.is_partial() || choice.codec.as_ref() != Some(codec) {
            return None;
        } else if input.json == json {
            return Some(Encoded::unchanged(input));
        }
        let payload = input.payload();
        let patch =
            |bytes: &mut _| codec.patch(payload, self.projection, json, self.options, bytes);
        choice.frame(payload.len() + json.len(), patch).ok()
    }

    /// An output that does not fit the latest version may be of one that was registered just now.
    async fn write_afresh(
        &mut self,
        encoding: &Encoding,
        outgoing: Outgoing<'_>,
        json: &[u8],
    ) -> Result<Option<Encoded>, FormatError> {
        let choice = self.choose(encoding, outgoing, true).await?;
        let result = self.write(&choice, outgoing, json);
        self.last[outgoing.part as usize] = Some(choice);
        result
    }

    fn write(
        &self,
        choice: &Choice,
        outgoing: Outgoing<'_>,
        json: &[u8],
    ) -> Result<Option<Encoded>, FormatError> {
        let Some(codec) = &choice.codec else {
            return Ok(None);
        };
        let is_unchanged =
            |input: &&Decoded<'_>| input.json == json && input.schema.codec == *codec;
        if let Some(input) = outgoing.input.filter(is_unchanged) {
            return Ok(Some(Encoded::unchanged(input)));
        }
        let encode = |bytes: &mut _| codec.encode(json, self.options, bytes);
        let encoded = choice.frame(json.len() / 2, encode);
        encoded.map(Some).map_err(|error| {
            FormatError::Invalid(outgoing.part, format!("does not fit {codec}: {error}"))
        })
    }

    async fn choose(
        &mut self,
        encoding: &Encoding,
        outgoing: Outgoing<'_>,
        afresh: bool,
    ) -> Result<Choice, FormatError> {
        let mut choice = Choice {
            topic: outgoing.topic.into(),
            input: outgoing.input.map(|input| input.schema.codec.clone()),
            codec: None,
            framing: Vec::new(),
            is_in_header: false,
        };
        let target = match encoding {
            Encoding::Registry(target) => target,
            Encoding::File(codec) => {
                choice.codec = Some(codec.clone());
                return Ok(choice);
            }
        };
        if let Writing::DryRun { asks_registry } = self.writing {
            let lacks_input = choice.input.is_none() && question(target, outgoing).is_err();
            if !asks_registry || target.registers || lacks_input {
                choice.codec = own_codec(target, outgoing).cloned();
                return Ok(choice);
            }
        }
        let question = question(target, outgoing)?;
        let registered = self.look_up(&question, afresh).await?;
        let codec = codec_of(target, &registered, outgoing).map_err(|why| {
            FormatError::Unavailable(format!("{question} cannot be used: {why}").into())
        })?;
        let guid = registered.guid.filter(|_| target.id_in_header);
        let id = guid.or(registered.id.map(SchemaId::Number));
        let id =
            id.ok_or_else(|| FormatError::Unavailable(format!("{question} has no id").into()))?;
        id.write(&mut choice.framing);
        codec.write_framing(&mut choice.framing);
        choice.codec = Some(codec);
        choice.is_in_header = target.id_in_header;
        Ok(choice)
    }

    /// Whatever is wrong with a subject, no message is to blame for it.
    async fn look_up(
        &mut self,
        question: &Question,
        afresh: bool,
    ) -> Result<Arc<Registered>, FormatError> {
        let began = Instant::now();
        let answer = match self.formats.registry() {
            Ok(registry) if afresh => registry.ask_afresh(question).await,
            Ok(registry) => registry.ask(question).await,
            Err(error) => Err(error),
        };
        self.waited += began.elapsed();
        answer.map_err(|error| {
            FormatError::Unavailable(match error {
                LookupError::Unavailable(why) => why,
                LookupError::Unknown => format!(
                    "the schema registry does not have {question}; register it, or set `schema` and `register = true` in `encode`"
                )
                .into(),
                LookupError::Unusable(why) => format!("{question} cannot be used: {why}").into(),
            })
        })
    }
}

/// The schema that the config or the message gives, for which the registry has only the id.
fn own_codec<'a>(target: &'a Target, outgoing: Outgoing<'a>) -> Option<&'a Codec> {
    match &target.schema {
        TargetSchema::Version(_) => None,
        TargetSchema::Input => outgoing.input.map(|input| &input.schema.codec),
        TargetSchema::File(codec) => Some(codec),
    }
}

fn question(target: &Target, outgoing: Outgoing<'_>) -> Result<Question, FormatError> {
    let Outgoing {
        part, topic, input, ..
    } = outgoing;
    let lacks = |what| {
        FormatError::Invalid(
            part,
            format!("takes its {what} from the message's {part}, which has none"),
        )
    };
    let record = target
        .record
        .as_deref()
        .or_else(|| input?.schema.codec.name());
    let subject = target.subject(topic, part, record);
    let subject = subject.ok_or_else(|| lacks("record's name"))?;
    if let TargetSchema::Version(version) = target.schema {
        return Ok(Question::Version(subject, version));
    }
    let codec = own_codec(target, outgoing).ok_or_else(|| lacks("schema"))?;
    let registered = input.filter(|_| target.schema == TargetSchema::Input);
    let registered = registered.and_then(|input| input.schema.registered.as_ref());
    Ok(Question::Schema(Arc::new(Draft {
        subject,
        definition: codec.schema.definition.clone(),
        references: registered.map(|registered| registered.references.clone()),
        registers: target.registers,
    })))
}

/// Of a Protobuf file's messages, the one that is named, or else the input's, or else the first.
fn codec_of(
    target: &Target,
    registered: &Registered,
    outgoing: Outgoing<'_>,
) -> Result<Codec, wasmill_codec::SchemaError> {
    let own = own_codec(target, outgoing);
    let schema = own.map_or(&registered.schema, |own| &own.schema);
    let named = |name| Codec::new(schema.clone(), name);
    let codec = match &target.record {
        Some(record) => named(Some(record)),
        None => named(outgoing.input.and_then(|input| input.schema.codec.name()))
            .or_else(|_| named(None)),
    };
    codec.map(Codec::framed)
}

/// A header that is right already keeps its place.
fn set_header(headers: &mut Vec<OutputHeader>, part: Part, value: Option<Vec<u8>>) {
    let is_named = |header: &OutputHeader| header.key == part.header();
    headers.retain(|header| !is_named(header) || (value.is_some() && header.value == value));
    if value.is_some() && !headers.iter().any(is_named) {
        let key = part.header().into();
        headers.push(OutputHeader { key, value });
    }
}
