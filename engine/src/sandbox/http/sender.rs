//! One request of a guest: whether it may go out, the credentials that it gets, and how it has ended.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode, header};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::debug;
use wasmill_core::policy::destinations::Contact;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::body::{BodyBudget, Reading};
use super::connect::Route;
use super::error::SendError;
use super::oauth::{TokenSource, TokenSources};
use super::pool::{self, Connections};
use super::sign;
use crate::config::{self, HttpOrigin};
use crate::sandbox::abi::{Answer, Failure};
use crate::sandbox::environment::Environment;
use crate::sandbox::log::GuestLog;
use crate::sandbox::meter::Meter;

/// The requests that one instance may have under way.
const MAX_REQUESTS: usize = 32;

/// What the requests of all of a node's handlers share.
pub struct HttpClient {
    connections: Arc<Connections>,
    tokens: TokenSources,
}

impl HttpClient {
    pub fn new(config: &config::Config) -> Result<Self, config::Problem> {
        Ok(Self {
            connections: Connections::new(config)?,
            tokens: TokenSources::default(),
        })
    }
}

/// That client, as one version of a handler uses it.
#[derive(Clone)]
pub struct Outbound {
    client: Arc<Connections>,
    tokens: Option<Arc<TokenSource>>,
}

impl Outbound {
    pub fn new(client: &HttpClient, handler: &config::Handler) -> Self {
        Self {
            client: client.connections.clone(),
            tokens: client.tokens.of(handler),
        }
    }
}

/// How the last request of a call has ended.
#[derive(Default)]
pub struct LastRequest {
    pub contact: Contact,
    explanation: Option<Box<str>>,
}

impl LastRequest {
    /// Adds what the guest could not be told to the reason that it gives.
    #[inline]
    pub fn explain<O>(&self, answer: &mut Answer<O>) {
        if let (Some(explanation), Err(Failure::Retry(failure) | Failure::Unavailable(failure))) =
            (&self.explanation, answer)
        {
            failure.reason = format!("{explanation} (the handler said: {})", failure.reason);
        }
    }
}

pub(super) struct Sender {
    environment: Arc<Environment>,
    outbound: Option<Outbound>,
    meter: Arc<Meter>,
    log: GuestLog,
    requests: Semaphore,
    bodies: BodyBudget,
    last: Mutex<LastRequest>,
}

/// `None` if the request is not allowed.
fn route(config: &config::Handler, request: &Request<WasiBody>) -> Option<Route> {
    let origin = HttpOrigin::of(request.uri()).filter(|_| request.method() != Method::CONNECT)?;
    let entries = config.allowed_origins.iter();
    let entries = entries.filter(|entry| entry.covers(&origin));
    let is_guarded = entries.map(|entry| entry.is_wildcard()).min()?;
    // An earlier version's wildcard can meet a new proxy.
    if is_guarded && config.proxy.is_some() {
        return None;
    }
    Some(Route {
        guard: is_guarded.then(|| config.allowed_networks.clone()),
        identity: config.credentials.identity.clone().filter(|_| origin.tls),
        proxy: config.proxy.clone(),
        origin,
    })
}

impl Sender {
    pub fn new(
        environment: &Arc<Environment>,
        outbound: Option<Outbound>,
        meter: &Arc<Meter>,
        log: &GuestLog,
    ) -> Self {
        Self {
            environment: environment.clone(),
            outbound,
            meter: meter.clone(),
            log: log.clone(),
            requests: Semaphore::new(MAX_REQUESTS),
            bodies: BodyBudget::new(environment.config.limits.http.0),
            last: Mutex::default(),
        }
    }

    pub fn take_last(&self) -> LastRequest {
        std::mem::take(&mut *self.last.lock())
    }

    pub async fn send(
        &self,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>, SendError> {
        let config = &self.environment.config;
        let allowed = route(config, &request).zip(self.outbound.as_ref());
        let (route, outbound) = allowed.ok_or(Error::HttpRequestDenied)?;
        let place = self.requests.try_acquire();
        let _place = place.map_err(|_| Error::ConnectionLimitReached)?;
        let method = request.method().as_str();
        let _note = self
            .meter
            .note(format!("HTTP {method:.20} {}", route.origin));
        let limit =
            |asked: Option<Duration>| asked.unwrap_or(Duration::MAX).min(config.limits.timeout.0);
        let times = pool::Timeouts {
            connect: limit(options.connect_timeout),
            answer: limit(options.first_byte_timeout),
        };
        // A full pool or a slow token server is not this call's doing, unless its own requests are the cause.
        let exempt_wait = || {
            (self.requests.available_permits() == MAX_REQUESTS - 1)
                .then(|| self.meter.exempt_wait())
        };

        let (head, body) = request.into_parts();
        let too_large = Error::HttpRequestBodySize(None);
        let length = || {
            head.headers
                .get(header::CONTENT_LENGTH)?
                .to_str()
                .ok()?
                .parse()
                .ok()
        };
        let body = self
            .bodies
            .collect(body, length().unwrap_or(0), limit(None), too_large)
            .await;
        let body = Bytes::from_owner(body.map_err(|error| SendError {
            contact: Contact::None,
            ..error.into()
        })?);
        let Outbound { client, tokens } = outbound;
        let send = |token: Option<&str>| {
            let request = self.with_credentials(head.clone(), body.clone(), token);
            client.send(&route, request, times, exempt_wait)
        };
        let token = match tokens {
            Some(tokens) => Some(tokens.token(client, None, exempt_wait).await?),
            None => None,
        };
        let (response, connection) = send(token.as_deref()).await?;
        let receive = |response, connection, token| {
            let reading = Reading {
                silence: limit(options.between_bytes_timeout),
                total: limit(None),
                token,
            };
            self.bodies.clone().receive(response, connection, reading)
        };
        let is_refused = response.status() == StatusCode::UNAUTHORIZED;
        let Some(tokens) = tokens.as_ref().filter(|_| is_refused) else {
            drop(body);
            return Ok(receive(response, connection, token).await);
        };

        // Taken first, which frees its connection: the token request may need that.
        let refusal = receive(response, connection, token.clone()).await;
        let renewed = tokens.token(client, token.as_deref(), exempt_wait).await?;
        if Some(&renewed) == token.as_ref() {
            return Ok(refusal);
        }
        drop(refusal);
        let (response, connection) = send(Some(&renewed)).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            tokens.renewal_helped();
        }
        drop(body);
        Ok(receive(response, connection, Some(renewed)).await)
    }

    fn with_credentials(
        &self,
        mut head: Parts,
        body: Bytes,
        token: Option<&str>,
    ) -> Request<Full<Bytes>> {
        if let Some(value) = token.and_then(|token| format!("Bearer {token}").parse().ok()) {
            head.headers.insert(header::AUTHORIZATION, value);
        }
        let keys = &self.environment.config.credentials.signing_keys;
        if !keys.is_empty() {
            let message = self.log.message_id();
            let now = jiff::Timestamp::now().as_second();
            sign::sign(&mut head, &body, &message, keys, now);
        }
        Request::from_parts(head, Full::new(body))
    }

    /// Remembers how the request has ended, and leaves what the guest is told.
    pub fn conclude(
        &self,
        result: Result<Response<WasiBody>, SendError>,
    ) -> Result<Response<WasiBody>, Error> {
        let mut last = self.last.lock();
        match result {
            Ok(response) => {
                *last = LastRequest {
                    contact: match response.status() {
                        StatusCode::FORBIDDEN => Contact::Forbidden,
                        _ => Contact::Answered,
                    },
                    explanation: None,
                };
                Ok(response)
            }
            Err(error) => {
                let subscription = &*self.environment.subscription;
                debug!(subscription, %error, "an HTTP request failed");
                *last = LastRequest {
                    contact: error.contact,
                    explanation: error.explanation,
                };
                Err(error.error)
            }
        }
    }
}
