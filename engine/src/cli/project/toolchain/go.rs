//! Builds with `go build`, for a library on WASI preview 1.

use std::path::Path;

use super::{BuildError, DRAFT, Tool};

pub(super) fn build(project: &Path) -> Result<(), BuildError> {
    let arguments = format!("build -buildmode=c-shared -buildvcs=false -trimpath -o {DRAFT} .");
    let mut go = Tool::new(
        project,
        "go",
        &arguments,
        "install Go 1.26 or later: https://go.dev/dl",
    );
    go.command.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
    go.run()
}
