//! Compiles a Protobuf file with its imports, and finds messages in it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::bundled;
use crate::definition::Definition;
use crate::error::{DataError, Result, SchemaError};
use crate::framing::{put_zigzag, take_zigzag};

/// The name of the file that is compiled, in errors.
const ROOT: &str = "schema";
/// The parser recurses into an option's value without a limit.
const MAX_NESTING: usize = 100;

struct Files(BTreeMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.get(name).cloned().or_else(|| bundled::source(name)) {
            Some(text) => parse(name, &text),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

/// Confluent's Python client registers descriptors, and some registries keep them as they come.
fn parse(name: &str, text: &str) -> Result<File, protox::Error> {
    let Ok(bytes) = BASE64_STANDARD.decode(text) else {
        if nesting(text) > MAX_NESTING {
            let why = format!("{name} is nested more than {MAX_NESTING} deep");
            return Err(protox::Error::new(why));
        }
        return File::from_source(name, text);
    };
    let descriptor = FileDescriptorProto::decode(&*bytes).map_err(protox::Error::new)?;
    Ok(File::from_file_descriptor_proto(FileDescriptorProto {
        name: Some(name.into()),
        ..descriptor
    }))
}

/// How deep the brackets go, outside comments and strings.
fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    let mut rest = text.as_bytes();
    // What ends the comment or string that is open.
    let mut end: Option<&[u8]> = None;
    while let Some(&first) = rest.first() {
        let mut length = 1;
        match (end, rest) {
            (Some(b"\"" | b"'"), [b'\\', _, ..]) => length = 2,
            (Some(mark), _) if rest.starts_with(mark) => (end, length) = (None, mark.len()),
            (Some(b"\"" | b"'"), [b'\n', ..]) => end = None,
            (Some(_), _) => {}
            (None, [b'/', b'*', ..]) => (end, length) = (Some(&b"*/"[..]), 2),
            (None, [b'/', b'/', ..] | [b'#', ..]) => end = Some(b"\n"),
            (None, [b'"' | b'\'', ..]) => end = Some(&rest[..1]),
            (None, _) if b"{[<".contains(&first) => depth += 1,
            (None, _) if b"}]>".contains(&first) => depth = depth.saturating_sub(1),
            (None, _) => {}
        }
        deepest = deepest.max(depth);
        rest = &rest[length..];
    }
    deepest
}

/// Only its `Debug` has the line.
fn explain(error: protox::Error) -> SchemaError {
    SchemaError(format!("{error:?}"))
}

/// Whether an import needs no file and no reference.
pub fn is_bundled(name: &str) -> bool {
    Files(BTreeMap::new()).open_file(name).is_ok()
}

/// The names that a Protobuf file imports itself.
pub fn imports_of(name: &str, text: &str) -> Result<Vec<String>, SchemaError> {
    let file = parse(name, text).map_err(explain)?;
    Ok(file.file_descriptor_proto().dependency.clone())
}

pub(crate) struct ProtoFile {
    descriptor: FileDescriptor,
    /// Message indexes count the messages that a schema shows. A descriptor shows the entry of each
    /// map as one, and so does text that was made from one. Text with `map<K, V>` does not.
    shows_map_entries: bool,
}

pub(crate) fn compile(definition: &Definition) -> Result<ProtoFile, SchemaError> {
    let mut files = definition.imports.clone();
    files.insert(ROOT.into(), definition.text.clone());
    let mut compiler = protox::Compiler::with_file_resolver(Files(files));
    compiler.open_file(ROOT).map_err(explain)?;
    let file = compiler.descriptor_pool().get_file_by_name(ROOT);
    let is_descriptor = BASE64_STANDARD.decode(&definition.text).is_ok();
    Ok(ProtoFile {
        descriptor: file.ok_or(SchemaError::of("it is empty"))?,
        shows_map_entries: is_descriptor || definition.text.contains("map_entry"),
    })
}

/// By its full name, or by that within the file's package.
pub(crate) fn find_message(
    file: &ProtoFile,
    name: Option<&str>,
) -> Result<MessageDescriptor, SchemaError> {
    let file = &file.descriptor;
    let Some(name) = name else {
        return file
            .messages()
            .next()
            .ok_or(SchemaError::of("it has no message"));
    };
    let find = |name: &str| file.parent_pool().get_message_by_name(name);
    let found = find(name).or_else(|| find(&format!("{}.{name}", file.package_name())));
    found
        .filter(|found| found.parent_file() == *file)
        .ok_or_else(|| {
            let known = Vec::from_iter(file.messages().map(|each| each.full_name().to_owned()));
            SchemaError(format!(
                "it has no message {name:.200}, only {}",
                known.join(", ")
            ))
        })
}

fn nested(
    file: &ProtoFile,
    message: &MessageDescriptor,
) -> impl Iterator<Item = MessageDescriptor> {
    let children = message.child_messages();
    children.filter(|child| file.shows_map_entries || !child.is_map_entry())
}

/// A count, and then a message's place among those of its file or parent. A count of 0 stands for the first.
pub(crate) fn read_indexes(file: &ProtoFile, bytes: &mut &[u8]) -> Result<MessageDescriptor> {
    let unknown = || DataError::invalid("its message indexes name no message of the schema");
    let mut next = || usize::try_from(take_zigzag(bytes)?).map_err(|_| unknown());
    let count = next()?;
    let first = if count == 0 { 0 } else { next()? };
    let mut message = file.descriptor.messages().nth(first).ok_or_else(unknown)?;
    for _ in 1..count {
        let child = nested(file, &message).nth(next()?);
        message = child.ok_or_else(unknown)?;
    }
    Ok(message)
}

pub(crate) fn write_indexes(file: &ProtoFile, message: &MessageDescriptor, out: &mut Vec<u8>) {
    let index = |message: MessageDescriptor| match message.parent_message() {
        Some(parent) => nested(file, &parent).position(|each| each == message),
        None => message
            .parent_file()
            .messages()
            .position(|each| each == message),
    };
    let outwards = std::iter::successors(Some(message.clone()), MessageDescriptor::parent_message);
    let indexes = Vec::from_iter(outwards.filter_map(index));
    if indexes == [0] {
        return out.push(0);
    }
    put_zigzag(out, indexes.len() as i64);
    for &index in indexes.iter().rev() {
        put_zigzag(out, index as i64);
    }
}
