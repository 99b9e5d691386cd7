//! Builds with componentize-py.

use std::path::Path;

use super::{BuildError, DRAFT, Tool};

pub(super) fn build(project: &Path) -> Result<(), BuildError> {
    let own = project
        .join(".venv/bin/componentize-py")
        .canonicalize()
        .unwrap_or_else(|_| "componentize-py".into());
    let arguments = format!(
        "-d .wasmill/sdk/wit/v2 -d .wasmill/sdk/python/wit -w wasmill:python/http componentize -p . -p .wasmill/sdk/python/src wasmill._entry -o {DRAFT}"
    );
    Tool::new(
        project,
        own,
        &arguments,
        "pip install componentize-py==0.25.1",
    )
    .run()
}
