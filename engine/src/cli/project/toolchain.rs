//! How each language gets from its sources to `handler.wasm`.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use super::Language;

/// Built here and then renamed, so that a running node never sees half a file.
const DRAFT: &str = ".wasmill/draft.wasm";
const CLANG: &str = "install clang with a WASI C library; on Debian and Ubuntu: apt-get install clang lld wasi-libc libclang-rt-dev-wasm32";
const NODE: &str = "install Node.js 20 or later, with npm: https://nodejs.org";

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
        Language::Rust => rust(project),
        Language::Python => python(project),
        Language::Js | Language::Ts => javascript(project, language.layout().marker_file),
        Language::Go => go(project),
        Language::C => c(project),
    }?;
    let handler = project.join("handler.wasm");
    std::fs::rename(project.join(DRAFT), &handler)
        .map_err(|error| BuildError::io("write", &handler, error))?;
    Ok(handler)
}

fn rust(project: &Path) -> Result<(), BuildError> {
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

fn python(project: &Path) -> Result<(), BuildError> {
    let own = project
        .join(".venv/bin/componentize-py")
        .canonicalize()
        .unwrap_or_else(|_| "componentize-py".into());
    let arguments = format!(
        "-d .wasmill/sdk/wit -d .wasmill/sdk/python/wit -w wasmill:python/http componentize -p . -p .wasmill/sdk/python/src wasmill._entry -o {DRAFT}"
    );
    Tool::new(
        project,
        own,
        &arguments,
        "pip install componentize-py==0.25.1",
    )
    .run()
}

fn javascript(project: &Path, entry: &str) -> Result<(), BuildError> {
    // npm writes this record last, so it also shows an install that failed or is out of date.
    let time = |path: &str| {
        project
            .join(path)
            .metadata()
            .and_then(|file| file.modified())
            .ok()
    };
    if time("node_modules/.package-lock.json")
        < time("package.json").max(time(".wasmill/sdk/js/package.json"))
    {
        Tool::new(
            project,
            "npm",
            "install --no-audit --no-fund --prefer-offline",
            NODE,
        )
        .run()?;
    }
    Tool::new(
        project,
        "node",
        &format!(".wasmill/sdk/js/bin/build.js {entry} {DRAFT}"),
        NODE,
    )
    .run()
}

fn go(project: &Path) -> Result<(), BuildError> {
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

fn c(project: &Path) -> Result<(), BuildError> {
    let compiler = std::env::var_os("WASI_SDK_PATH")
        .map_or("clang".into(), |sdk| Path::new(&sdk).join("bin/clang"));
    let clang = |arguments: &str| {
        Tool::new(
            project,
            &compiler,
            &format!("--target=wasm32-wasi {arguments}"),
            CLANG,
        )
    };
    for (part, question) in [
        ("WASI's C library", "-print-file-name=libc.a"),
        ("clang's runtime for WebAssembly", "-print-libgcc-file-name"),
        ("wasm-ld", "-print-prog-name=wasm-ld"),
    ] {
        if !Path::new(clang(question).output()?.trim()).is_file() {
            return Err(BuildError::ClangPartMissing {
                part,
                remedy: CLANG,
            });
        }
    }
    // With the stack first, running over it traps, and cannot overwrite data.
    let linking = "-Wl,--stack-first,-z,stack-size=262144 -Wl,--strip-debug";
    let mut build = clang(&format!(
        "-mexec-model=reactor -O2 -mbulk-memory {linking} -I .wasmill/sdk/c/include -o {DRAFT}"
    ));
    for folder in [".", ".wasmill/sdk/c/src"] {
        let entries = project
            .join(folder)
            .read_dir()
            .map_err(|error| BuildError::io("list", project, error))?;
        let mut sources: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
        sources.retain(|name| {
            name.as_encoded_bytes().ends_with(b".c") && !name.as_encoded_bytes().starts_with(b".")
        });
        sources.sort();
        build
            .command
            .args(sources.iter().map(|name| Path::new(folder).join(name)));
    }
    build.run()
}
