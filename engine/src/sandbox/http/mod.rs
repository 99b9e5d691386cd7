//! `wasi:http` for handlers: which requests go out, and within what limits.

mod address;
mod body;
mod connect;
mod error;
mod oauth;
mod pool;
mod sender;
mod sign;

use std::sync::Arc;

use hyper::{Request, Response};
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::bindings::http::{outgoing_handler, types::ErrorCode, types::IoError};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks, WasiHttpView};

pub use pool::HttpClient;
pub use sender::{LastRequest, Outbound};

use super::host::{Environment, State};
use super::log::GuestLog;
use super::meter::Meter;
use crate::telemetry::TRACESTATE;
use sender::Sender;

/// The most bytes of one set of headers, and of a request's body that wait to be collected.
pub(super) const MAX_FIELD_BYTES: usize = 32 << 10;

type Finish = Box<dyn Future<Output = Result<(), Error>> + Send>;

/// One instance's way out.
pub(super) struct HttpAccess {
    sender: Arc<Sender>,
    log: GuestLog,
    /// False during `init`.
    pub open: bool,
    /// The present call has made a request.
    has_sent: bool,
}

impl HttpAccess {
    pub fn new(environment: &Arc<Environment>, meter: &Arc<Meter>, log: &GuestLog) -> Self {
        Self {
            sender: Sender::new(environment, meter, log).into(),
            log: log.clone(),
            open: false,
            has_sent: false,
        }
    }

    #[inline]
    pub fn end_call(&mut self) -> LastRequest {
        match std::mem::take(&mut self.has_sent) {
            true => self.sender.take_last(),
            false => LastRequest::default(),
        }
    }
}

/// The stock conversions of errors each log a warning, which a failing endpoint would make a flood.
impl WasiHttpHooks for HttpAccess {
    fn send_request(
        &mut self,
        mut request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Finish,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Finish), Error>> + Send> {
        let sender = self.open.then(|| self.sender.clone());
        self.has_sent = true;
        let trace_headers = self.log.trace_headers();
        if !trace_headers.is_empty() {
            request.headers_mut().remove(TRACESTATE);
        }
        for (name, value) in trace_headers {
            if let Ok(value) = value.try_into() {
                request.headers_mut().insert(name, value);
            }
        }
        Box::new(async move {
            let sender = sender.ok_or(Error::HttpRequestDenied)?;
            let result = sender.send(request, options.unwrap_or_default()).await;
            Ok((
                sender.conclude(result)?,
                Box::new(async { Ok(()) }) as Finish,
            ))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        MAX_FIELD_BYTES
    }

    fn p2_error_from_hyper(&mut self, error: &hyper::Error) -> ErrorCode {
        if error.is_parse() || error.is_user() {
            ErrorCode::HttpProtocolError
        } else {
            ErrorCode::ConnectionTerminated
        }
    }

    fn p2_error_from_connect(&mut self, error: &std::io::Error) -> ErrorCode {
        match error.kind() {
            std::io::ErrorKind::ConnectionRefused => ErrorCode::ConnectionRefused,
            _ => ErrorCode::DestinationUnavailable,
        }
    }

    fn p2_error_from_tls(&mut self, error: &std::io::Error) -> ErrorCode {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(tokio_rustls::rustls::Error::InvalidCertificate(_)) => {
                ErrorCode::TlsCertificateError
            }
            _ => ErrorCode::TlsProtocolError,
        }
    }
}

/// wasmtime's `handle` takes over the guest's request options and never frees them, so each request
/// would leak a handle. This one does the same work, and then does.
pub(super) fn free_request_options(linker: &mut Linker<State>) -> wasmtime::Result<()> {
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
pub(super) fn name_body_errors(linker: &mut Linker<State>) -> wasmtime::Result<()> {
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
