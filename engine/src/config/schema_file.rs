//! A schema that the config names by its file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wasmill_codec::{Codec, Definition, Format, Schema, imports_of, is_bundled};

use super::source::read_text;
use super::{Origin, Problem, Source};

/// `name` is a path, and after a `#` a Protobuf message. Each file is added to `sources` before it is read.
pub fn load(name: &str, origin: &Origin, sources: &mut Vec<Source>) -> Result<Codec, Problem> {
    let (path, message) = match name.rsplit_once('#') {
        Some((path, message)) if path.ends_with(".proto") => (path, Some(message)),
        _ => (name, None),
    };
    let format = match path.rsplit_once('.') {
        Some((_, "avsc")) => Format::Avro,
        Some((_, "proto")) => Format::Protobuf,
        Some((_, "json")) => Format::JsonSchema,
        _ => {
            return Err(origin.problem("not a source of schemas").help(
                r#"use "registry", or a file such as "order.avsc", "order.proto#shop.Order" or "order.json""#,
            ));
        }
    };
    let mut reader = Reader {
        origin,
        root: origin.resolve(path),
        sources,
        imports: BTreeMap::new(),
    };
    let text = reader.read(&origin.resolve(path))?;
    if format == Format::Protobuf {
        reader.read_imports(path, &text)?;
    }
    let definition = Definition {
        format,
        text,
        imports: reader.imports,
    };
    Schema::compile(definition)
        .and_then(|schema| Codec::new(schema, message))
        .map_err(|error| origin.problem(format!("this {format} file cannot be used: {error}")))
}

struct Reader<'a> {
    origin: &'a Origin,
    root: PathBuf,
    sources: &'a mut Vec<Source>,
    imports: BTreeMap<String, String>,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path) -> Result<String, Problem> {
        self.sources.push(Source::File(path.into()));
        read_text(path).map_err(|error| {
            self.origin
                .problem(format!("cannot read {}: {error}", path.display()))
        })
    }

    /// An import names its file from the top of its project, which is some folder above the first file.
    fn read_imports(&mut self, name: &str, text: &str) -> Result<(), Problem> {
        let imports = imports_of(name, text).map_err(|error| {
            self.origin
                .problem(format!("this Protobuf file cannot be used: {error}"))
        })?;
        for import in imports {
            if self.imports.contains_key(&import) || is_bundled(&import) {
                continue;
            }
            let mut places = self
                .root
                .ancestors()
                .skip(1)
                .map(|folder| folder.join(&import));
            let found = places.find(|path| path.is_file());
            let text = self.read(&found.unwrap_or_else(|| self.root.with_file_name(&import)))?;
            self.imports.insert(import.clone(), text.clone());
            self.read_imports(&import, &text)?;
        }
        Ok(())
    }
}
