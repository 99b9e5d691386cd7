//! The handlers that are part of the binary. `plugins/embed` rebuilds them.

pub const HTTP_PUSH: &str = "builtin:http-push";
pub const FILTER: &str = "builtin:filter";
pub const REDACT: &str = "builtin:redact";
pub const ROUTE: &str = "builtin:route";
pub const DEDUPE: &str = "builtin:dedupe";
pub const ENRICH: &str = "builtin:enrich";
pub const WINDOW: &str = "builtin:window";
pub const ALL: [(&str, &[u8]); 7] = [
    (DEDUPE, include_bytes!("../../embedded/dedupe.wasm")),
    (ENRICH, include_bytes!("../../embedded/enrich.wasm")),
    (FILTER, include_bytes!("../../embedded/filter.wasm")),
    (HTTP_PUSH, include_bytes!("../../embedded/http_push.wasm")),
    (REDACT, include_bytes!("../../embedded/redact.wasm")),
    (ROUTE, include_bytes!("../../embedded/route.wasm")),
    (WINDOW, include_bytes!("../../embedded/window.wasm")),
];

pub fn code(name: &str) -> Option<&'static [u8]> {
    let (_, wasm) = ALL.iter().find(|(known, _)| *known == name)?;
    Some(wasm)
}
