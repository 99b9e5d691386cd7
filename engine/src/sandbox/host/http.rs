//! Two of wasmtime's `wasi:http` imports, corrected.

use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::http::outgoing_handler;
use wasmtime_wasi_http::p2::bindings::http::types::{ErrorCode, IoError};
use wasmtime_wasi_http::{Error, RequestOptions};

use super::State;

/// wasmtime's `handle` takes over the guest's request options and never frees them, so each request
/// would leak a handle. This one does the same work, and then does.
pub fn free_request_options(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut interface = linker
        .allow_shadowing(true)
        .instance("wasi:http/outgoing-handler@0.2.12")?;
    interface.func_wrap(
        "handle",
        |mut store, (request, options): (_, Option<Resource<RequestOptions>>)| {
            let mut view = store.data_mut().http();
            let leaked = options.as_ref().map(Resource::rep);
            let answer = outgoing_handler::Host::handle(&mut view, request, options);
            leaked
                .map(|leaked| {
                    view.table
                        .delete(Resource::<RequestOptions>::new_own(leaked))
                })
                .transpose()?;
            Ok((match answer {
                Ok(answer) => Ok(answer),
                Err(error) => Err(error.downcast()?),
            },))
        },
    )
}

/// wasmtime's `http-error-code` looks for another type than its body streams fail with, and so never
/// has a code. The guest would take a body that is too large for a broken connection, and try for ever.
pub fn name_body_errors(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut interface = linker
        .allow_shadowing(true)
        .instance("wasi:http/types@0.2.12")?;
    interface.func_wrap(
        "http-error-code",
        |mut store, (error,): (Resource<IoError>,)| {
            let error = store.data_mut().http().table.get(&error)?;
            let code = match error.downcast_ref() {
                Some(Error::HttpResponseBodySize(size)) => {
                    Some(ErrorCode::HttpResponseBodySize(*size))
                }
                Some(Error::ConnectionReadTimeout) => Some(ErrorCode::ConnectionReadTimeout),
                Some(_) => Some(ErrorCode::HttpResponseIncomplete),
                None => error.downcast_ref().cloned(),
            };
            Ok((code,))
        },
    )
}
