//! `wasi:http` for handlers: which requests go out, and within what limits.

mod connect;
mod pool;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Body;
use hyper::{Method, Request, Response};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::debug;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::bindings::http::{outgoing_handler, types::ErrorCode};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks, WasiHttpView};

pub use pool::HttpClient;

use super::host::{Environment, State};
use super::meter::Meter;
use crate::config::HttpOrigin;

/// The requests that one instance may have under way.
const MAX_REQUESTS: usize = 32;
/// The most bytes of one set of headers, and of a request's body that wait to be collected.
pub(super) const MAX_FIELD_BYTES: usize = 32 << 10;

type Finish = Box<dyn Future<Output = Result<(), Error>> + Send>;

/// One instance's way out.
#[derive(Clone)]
pub(super) struct HttpAccess {
    environment: Arc<Environment>,
    meter: Arc<Meter>,
    /// False during `init`.
    pub open: bool,
    requests: Arc<Semaphore>,
    /// `limits.http`: a permit for each byte of the bodies that the host holds for this instance.
    bytes: Arc<Semaphore>,
}

/// A body that gives its part of `limits.http` back once the guest has let go of it.
struct ChargedBody {
    body: Vec<u8>,
    charge: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for ChargedBody {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl HttpAccess {
    pub fn new(environment: &Arc<Environment>, meter: &Arc<Meter>) -> Self {
        Self {
            environment: environment.clone(),
            meter: meter.clone(),
            open: false,
            requests: Semaphore::new(MAX_REQUESTS).into(),
            bytes: Semaphore::new(environment.config.limits.http.0).into(),
        }
    }

    async fn send(
        self,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>, Error> {
        let Environment {
            config,
            http,
            subscription,
            ..
        } = &*self.environment;
        let allowed = |origin: &HttpOrigin| self.open && config.allowed_origins.contains(origin);
        let origin = HttpOrigin::of(request.uri())
            .filter(allowed)
            .filter(|_| request.method() != Method::CONNECT);
        let (origin, client) = origin.zip(http.as_ref()).ok_or(Error::HttpRequestDenied)?;
        let _place = self
            .requests
            .try_acquire()
            .map_err(|_| Error::ConnectionLimitReached)?;
        let _note = self
            .meter
            .note(format!("HTTP {:.20} {origin}", request.method().as_str()));
        let limit =
            |asked: Option<Duration>| asked.unwrap_or(Duration::MAX).min(config.limits.timeout.0);

        let (head, body) = request.into_parts();
        let body = self
            .collect(body, limit(None), Error::HttpRequestBodySize(None))
            .await?;
        let request = Request::from_parts(head, Full::new(body));
        // A full pool is not this call's doing, unless it is the call that has filled it.
        let exempt_wait = || {
            (self.requests.available_permits() == MAX_REQUESTS - 1)
                .then(|| self.meter.exempt_wait())
        };
        let times = pool::Timeouts {
            connect: limit(options.connect_timeout),
            answer: limit(options.first_byte_timeout),
        };
        let (response, connection) = client
            .send(&origin, request, times, exempt_wait)
            .await
            .inspect_err(|error| {
                debug!(subscription = &**subscription, %origin, %error, "an HTTP request failed");
            })?;

        let (head, body) = response.into_parts();
        let body = body.map_err(|_| Error::HttpResponseIncomplete);
        let body = self.collect(
            body,
            limit(options.between_bytes_timeout),
            Error::HttpResponseBodySize(None),
        );
        let body = match tokio::time::timeout(limit(None), body)
            .await
            .unwrap_or(Err(Error::ConnectionReadTimeout))
        {
            Ok(body) => {
                connection.release().await;
                Full::new(body).map_err(Error::from).boxed_unsync()
            }
            Err(error @ Error::HttpResponseBodySize(_)) => return Err(error),
            // The status may be all that the guest needs, so it meets the error only if it reads on.
            Err(error) => Empty::new()
                .map_err(Error::from)
                .with_trailers(async { Some(Err(error)) })
                .boxed_unsync(),
        };
        Ok(Response::from_parts(head, body))
    }

    /// Bodies are taken whole, so that a slow or careless guest never ties up a connection.
    async fn collect(
        &self,
        mut stream: impl Body<Data = Bytes, Error = Error> + Unpin,
        silence: Duration,
        too_large: Error,
    ) -> Result<Bytes, Error> {
        let mut whole = ChargedBody {
            body: Vec::new(),
            charge: None,
        };
        while let Some(frame) = tokio::time::timeout(silence, stream.frame())
            .await
            .map_err(|_| Error::ConnectionReadTimeout)?
        {
            let Ok(data) = frame?.into_data() else {
                continue;
            };
            let count = u32::try_from(data.len()).unwrap_or(u32::MAX);
            match (
                self.bytes.clone().try_acquire_many_owned(count),
                &mut whole.charge,
            ) {
                (Ok(more), Some(charge)) => charge.merge(more),
                (Ok(first), none) => *none = Some(first),
                (Err(_), _) => return Err(too_large),
            }
            whole.body.extend_from_slice(&data);
        }
        Ok(Bytes::from_owner(whole))
    }
}

/// The stock conversions of errors each log a warning, which a failing endpoint would make a flood.
impl WasiHttpHooks for HttpAccess {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Finish,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Finish), Error>> + Send> {
        let sending = self.clone().send(request, options.unwrap_or_default());
        Box::new(async move { Ok((sending.await?, Box::new(async { Ok(()) }) as Finish)) })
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
