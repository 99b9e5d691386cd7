//! Builds with componentize-py, and adds the SDK's JSON speedups if clang can compile them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{BuildError, DRAFT, Tool};
use crate::cli::note;

const SPEEDUPS_SOURCES: &str = ".wasmill/sdk/python/speedups";
const SPEEDUPS_FOLDER: &str = ".wasmill/speedups";
/// componentize-py links each file that ends like this, under any folder of the Python path.
const SPEEDUPS_LIBRARY: &str = "_wasmill_speedups.cpython-314-wasm32-wasi.so";
/// Older versions of clang make position-independent code only for this target. Nothing of
/// Emscripten is needed, and no C library.
const SPEEDUPS_FLAGS: &str = "--target=wasm32-unknown-emscripten -O2 -fPIC -fvisibility=hidden -ffreestanding -nostdlib -Wl,--experimental-pic,-shared,--allow-undefined";

pub(super) fn build(project: &Path) -> Result<(), BuildError> {
    if !compile_speedups(project)? {
        note(
            "note: JSON will be slower in this handler, since no clang for WebAssembly was found\n  help: install clang 14 or later with wasm-ld, or set WASI_SDK_PATH; on Debian and Ubuntu: apt-get install clang lld",
        );
    }
    let own = project
        .join(".venv/bin/componentize-py")
        .canonicalize()
        .unwrap_or_else(|_| "componentize-py".into());
    let arguments = format!(
        "-d .wasmill/sdk/wit/v2 -d .wasmill/sdk/python/wit -w wasmill:python/http componentize -p . -p .wasmill/sdk/python/src -p {SPEEDUPS_FOLDER} wasmill._entry -o {DRAFT}"
    );
    Tool::new(
        project,
        own,
        &arguments,
        "pip install componentize-py==0.25.1",
    )
    .run()
}

/// Returns whether they were compiled. If not, the folder is empty and the SDK does without them.
fn compile_speedups(project: &Path) -> Result<bool, BuildError> {
    let folder = project.join(SPEEDUPS_FOLDER);
    if folder.exists() {
        std::fs::remove_dir_all(&folder)
            .map_err(|error| BuildError::io("empty", &folder, error))?;
    }
    std::fs::create_dir(&folder).map_err(|error| BuildError::io("create", &folder, error))?;

    let compiler = std::env::var_os("WASI_SDK_PATH")
        .map_or("clang".into(), |sdk| Path::new(&sdk).join("bin/clang"));
    let status = Command::new(compiler)
        .args(SPEEDUPS_FLAGS.split_whitespace())
        .arg("-o")
        .arg(Path::new(SPEEDUPS_FOLDER).join(SPEEDUPS_LIBRARY))
        .args(speedups_sources(project)?)
        .current_dir(project)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    Ok(status.is_ok_and(|status| status.success()))
}

/// In a fixed order, so that each build gives the same code.
fn speedups_sources(project: &Path) -> Result<Vec<PathBuf>, BuildError> {
    let folder = project.join(SPEEDUPS_SOURCES);
    let entries = folder
        .read_dir()
        .map_err(|error| BuildError::io("list", &folder, error))?;
    let mut sources: Vec<_> = entries
        .flatten()
        .map(|entry| Path::new(SPEEDUPS_SOURCES).join(entry.file_name()))
        .filter(|path| path.extension().is_some_and(|ending| ending == "c"))
        .collect();
    sources.sort();
    Ok(sources)
}
