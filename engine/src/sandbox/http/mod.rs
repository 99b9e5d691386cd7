//! `wasi:http` for handlers: which requests go out, and within what limits.

mod address;
mod body;
mod connect;
mod error;
mod oauth;
mod pool;
mod sender;
mod sign;

use std::cell::Cell;
use std::sync::Arc;

use hyper::{Request, Response};
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

pub use sender::{HttpClient, LastRequest, Outbound};

use super::environment::Environment;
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
    has_sent: Cell<bool>,
}

impl HttpAccess {
    pub fn new(
        environment: &Arc<Environment>,
        outbound: Option<Outbound>,
        meter: &Arc<Meter>,
        log: &GuestLog,
    ) -> Self {
        Self {
            sender: Sender::new(environment, outbound, meter, log).into(),
            log: log.clone(),
            open: false,
            has_sent: false.into(),
        }
    }

    #[inline]
    pub fn end_call(&self) -> LastRequest {
        match self.has_sent.take() {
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
        self.has_sent.set(true);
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
