//! Builds with clang, for a library on WASI preview 1.

use std::path::Path;

use super::{BuildError, DRAFT, Tool};

const CLANG: &str = "install clang with a WASI C library; on Debian and Ubuntu: apt-get install clang lld wasi-libc libclang-rt-dev-wasm32";

pub(super) fn build(project: &Path) -> Result<(), BuildError> {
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
