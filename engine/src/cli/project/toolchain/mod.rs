//! How each language gets from its sources to `handler.wasm`.

mod c;
mod go;
mod javascript;
mod python;
mod rust;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use super::Language;

/// Built here and then renamed, so that a running node never sees half a file.
const DRAFT: &str = ".wasmill/draft.wasm";

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error("the build failed: `{name}` ended with {status}")]
    ToolFailed { name: String, status: ExitStatus },
    #[error("`{name}` is missing\n  help: {remedy}")]
    ToolMissing { name: String, remedy: &'static str },
    #[error("`{name}` cannot be run: {error}\n  help: {remedy}")]
    ToolNotRunnable {
        name: String,
        error: io::Error,
        remedy: &'static str,
    },
    #[error("Rust's wasm32-wasip2 target is missing\n  help: rustup target add wasm32-wasip2")]
    RustTargetMissing,
    #[error(
        "cargo made no .wasm file\n  help: in Cargo.toml, set crate-type = [\"cdylib\"] under [lib]"
    )]
    NoWasmFile,
    #[error("{part} is missing\n  help: {remedy}")]
    ClangPartMissing {
        part: &'static str,
        remedy: &'static str,
    },
    #[error("cannot {action} {}: {error}", .path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        error: io::Error,
    },
}

impl BuildError {
    fn io(action: &'static str, path: &Path, error: io::Error) -> Self {
        Self::Io {
            action,
            path: path.to_owned(),
            error,
        }
    }
}

/// A program, and how to get it.
struct Tool {
    command: Command,
    remedy: &'static str,
}

impl Tool {
    fn new(
        project: &Path,
        program: impl AsRef<OsStr>,
        arguments: &str,
        remedy: &'static str,
    ) -> Self {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(project)
            .stdin(Stdio::null());
        Self { command, remedy }
    }

    /// Its messages go to the user as they come.
    fn run(&mut self) -> Result<(), BuildError> {
        self.command.stdout(io::stderr());
        self.output().map(drop)
    }

    fn output(&mut self) -> Result<String, BuildError> {
        let name = self.command.get_program().to_string_lossy().into_owned();
        match self.command.stderr(Stdio::inherit()).output() {
            Ok(output) if output.status.success() => {
                Ok(String::from_utf8_lossy(&output.stdout).into())
            }
            Ok(output) => Err(BuildError::ToolFailed {
                name,
                status: output.status,
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(BuildError::ToolMissing {
                name,
                remedy: self.remedy,
            }),
            Err(error) => Err(BuildError::ToolNotRunnable {
                name,
                error,
                remedy: self.remedy,
            }),
        }
    }
}

/// Returns the path of the handler. After a failure the last good build is still there.
pub fn build(project: &Path, language: Language) -> Result<PathBuf, BuildError> {
    language
        .install_sdk(project)
        .map_err(|error| BuildError::io("copy the SDK into", project, error))?;
    match language {
        Language::Rust => rust::build(project),
        Language::Python => python::build(project),
        Language::Js | Language::Ts => javascript::build(project, language.layout().marker_file),
        Language::Go => go::build(project),
        Language::C => c::build(project),
    }?;
    let handler = project.join("handler.wasm");
    std::fs::rename(project.join(DRAFT), &handler)
        .map_err(|error| BuildError::io("write", &handler, error))?;
    Ok(handler)
}
