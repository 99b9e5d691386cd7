//! The handlers that are part of the binary. `plugins/embed` rebuilds them.

use std::path::Path;

const PREFIX: &str = "builtin:";
pub const HTTP_PUSH: &str = "builtin:http-push";
pub const ROUTE: &str = "builtin:route";
pub const ALL: [(&str, &[u8]); 4] = [
    (
        "builtin:filter",
        include_bytes!("../../embedded/filter.wasm"),
    ),
    (HTTP_PUSH, include_bytes!("../../embedded/http_push.wasm")),
    (
        "builtin:redact",
        include_bytes!("../../embedded/redact.wasm"),
    ),
    (ROUTE, include_bytes!("../../embedded/route.wasm")),
];

pub fn is_meant(name: &str) -> bool {
    name.starts_with(PREFIX)
}

pub fn find(path: &Path) -> Option<&'static [u8]> {
    ALL.iter()
        .find(|(name, _)| path == *name)
        .map(|(_, wasm)| *wasm)
}
