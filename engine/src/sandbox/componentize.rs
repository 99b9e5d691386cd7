//! Tells the kinds of `.wasm` apart, and makes a component of a core module that exports the handler.

use std::borrow::Cow;

use wasi_preview1_component_adapter_provider as adapters;
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

use super::abi::{BATCH_INTERFACE, Contract, TIMER_INTERFACE};

pub enum Kind<'a> {
    Component(Cow<'a, [u8]>),
    /// A core module with a `_start`.
    Command,
}

#[derive(Default)]
struct ModuleShape {
    has_world: bool,
    /// The one whose handler it exports.
    contract: Option<Contract>,
    exports_start: bool,
    exports_batches: bool,
    exports_timers: bool,
    is_from_go: bool,
}

fn outline(wasm: &[u8]) -> wasmparser::Result<ModuleShape> {
    let mut outline = ModuleShape::default();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::CustomSection(section) => {
                outline.has_world |= section.name().starts_with("component-type");
                // A name there has its length before it.
                outline.is_from_go |= section.name() == "producers"
                    && section.data().windows(3).any(|bytes| bytes == b"\x02Go");
            }
            Payload::ExportSection(section) => {
                for export in section {
                    let name = export?.name;
                    let mut contracts = Contract::NEWEST_FIRST.into_iter();
                    let exported =
                        contracts.find(|contract| name.starts_with(contract.handler_interface()));
                    outline.contract = outline.contract.or(exported);
                    outline.exports_batches |= name.starts_with(BATCH_INTERFACE);
                    outline.exports_timers |= name.starts_with(TIMER_INTERFACE);
                    outline.exports_start |= name == "_start";
                }
            }
            _ => {}
        }
    }
    Ok(outline)
}

/// Whether it is whole WebAssembly, which is found without compiling it.
pub fn check_form(wasm: &[u8]) -> Result<(), LoadError> {
    classify(wasm).map(drop)
}

pub fn classify(wasm: &[u8]) -> Result<Kind<'_>, LoadError> {
    if !wasm.starts_with(b"\0asm") {
        return Err(LoadError::NotWasm);
    }
    let outline = outline(wasm).map_err(|error| LoadError::Damaged(error.to_string()))?;
    if Parser::is_component(wasm) {
        return Ok(Kind::Component(wasm.into()));
    }
    let Some(contract) = outline.contract else {
        return outline
            .exports_start
            .then_some(Kind::Command)
            .ok_or(LoadError::NotAHandler);
    };
    if outline.is_from_go && outline.exports_start {
        return Err(LoadError::GoProgram);
    }
    encode(
        wasm.to_vec(),
        (!outline.has_world)
            .then(|| contract.world(outline.exports_batches, outline.exports_timers)),
    )
    .map(|wasm| Kind::Component(wasm.into()))
    .map_err(|error| {
        let reason = error.to_string();
        if reason.contains("import") {
            LoadError::Import(reason)
        } else {
            LoadError::Compile(reason)
        }
    })
}

/// Why a core module cannot be made into a component, with the whole chain of causes.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct EncodeError(String);

fn encode(mut module: Vec<u8>, world: Option<(String, &str)>) -> Result<Vec<u8>, EncodeError> {
    fn causes(error: impl std::fmt::Display) -> EncodeError {
        EncodeError(format!("{error:#}"))
    }
    if let Some((wit, name)) = world {
        let mut resolve = wit_parser::Resolve::new();
        let package = resolve.push_str("world.wit", &wit).map_err(causes)?;
        let world = resolve
            .select_world(&[package], Some(name))
            .map_err(causes)?;
        wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
            .map_err(causes)?;
    }
    let encoder = ComponentEncoder::default()
        .module(&module)
        .map_err(causes)?;
    encoder
        .adapter(
            adapters::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME,
            adapters::WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
        )
        .map_err(causes)?
        .encode()
        .map_err(causes)
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it is not WebAssembly")]
    NotWasm,
    #[error("it is cut short or damaged: {0}")]
    Damaged(String),
    #[error(
        "it does not export `wasmill:plugin/handler@1.0.0` or `@2.0.0`, and is no WASI command either; build it with a wasmill SDK"
    )]
    NotAHandler,
    #[error(
        "it was built as a Go program, whose runtime starts only with `main`; pass -buildmode=c-shared to `go build`, as `wasmill build` does"
    )]
    GoProgram,
    #[error("it needs an import that wasmill does not offer: {0}")]
    Import(String),
    #[error("it cannot be compiled: {0}")]
    Compile(String),
}
