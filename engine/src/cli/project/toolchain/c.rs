//! Builds with clang, for a library on WASI preview 1.

use std::path::Path;

use super::{BuildError, DRAFT, Tool};

const CLANG: &str = "install clang with a WASI C library; on Debian and Ubuntu: apt-get install clang lld wasi-libc libclang-rt-dev-wasm32; or set WASI_SDK_PATH to the folder of a wasi-sdk";

/// Two names for WASI preview 1. A current wasi-sdk has a C library only under the first, and
/// Debian 12 only under the second.
const TARGET: &str = "wasm32-wasip1";
const OLD_TARGET: &str = "wasm32-wasi";

const FIND_LIBC: &str = "-print-file-name=libc.a";

pub(super) fn build(project: &Path) -> Result<(), BuildError> {
    let compiler = std::env::var_os("WASI_SDK_PATH")
        .map_or("clang".into(), |sdk| Path::new(&sdk).join("bin/clang"));
    let clang = |target: &str, arguments: &str| {
        Tool::new(
            project,
            &compiler,
            &format!("--target={target} {arguments}"),
            CLANG,
        )
    };
    // Clang answers with the bare name of a file that it cannot find.
    let finds = |target: &str, question: &str| -> Result<bool, BuildError> {
        let answer = clang(target, question).output()?;
        let path = Path::new(answer.trim());
        Ok(path.components().count() > 1 && project.join(path).is_file())
    };
    let missing = |part| BuildError::ClangPartMissing {
        part,
        remedy: CLANG,
    };

    let target = if finds(TARGET, FIND_LIBC)? {
        TARGET
    } else if finds(OLD_TARGET, FIND_LIBC)? {
        OLD_TARGET
    } else {
        return Err(missing("WASI's C library"));
    };
    for (part, question) in [
        ("clang's runtime for WebAssembly", "-print-libgcc-file-name"),
        ("wasm-ld", "-print-prog-name=wasm-ld"),
    ] {
        if !finds(target, question)? {
            return Err(missing(part));
        }
    }
    // With bulk memory, clang 14 crashes on `errno` under any other model of thread-local storage.
    let compiling = "-O2 -mbulk-memory -msimd128 -ftls-model=local-exec";
    // With the stack first, running over it traps, and cannot overwrite data.
    let linking = "-Wl,--stack-first,-z,stack-size=262144 -Wl,--strip-debug";
    let mut build = clang(
        target,
        &format!("-mexec-model=reactor {compiling} {linking} -I .wasmill/sdk/c/include -o {DRAFT}"),
    );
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
