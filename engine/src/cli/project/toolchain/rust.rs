//! Builds with cargo, for `wasm32-wasip2`.

use std::path::{Path, PathBuf};

use super::{BuildError, DRAFT, Tool};

pub(super) fn build(project: &Path) -> Result<(), BuildError> {
    let remedy = "install Rust: https://rustup.rs";
    let library = Tool::new(
        project,
        "rustc",
        "--print target-libdir --target wasm32-wasip2",
        remedy,
    )
    .output()?;
    if !Path::new(library.trim()).is_dir() {
        return Err(BuildError::RustTargetMissing);
    }
    let arguments =
        "build --lib --release --target wasm32-wasip2 --message-format json-render-diagnostics";
    let report = Tool::new(project, "cargo", arguments, remedy).output()?;
    let wasm = report.lines().rev().find_map(|line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["filenames"]
            .as_array()?
            .iter()
            .filter_map(|name| name.as_str())
            .find(|name| name.ends_with(".wasm"))
            .map(PathBuf::from)
    });
    let wasm = wasm.ok_or(BuildError::NoWasmFile)?;
    std::fs::copy(&wasm, project.join(DRAFT))
        .map(drop)
        .map_err(|error| BuildError::io("copy", &wasm, error))
}
