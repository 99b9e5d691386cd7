//! Builds with npm, and the SDK's own build script.

use std::path::Path;

use super::{BuildError, DRAFT, Tool};

const NODE: &str = "install Node.js 20 or later, with npm: https://nodejs.org";

pub(super) fn build(project: &Path, entry: &str) -> Result<(), BuildError> {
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
