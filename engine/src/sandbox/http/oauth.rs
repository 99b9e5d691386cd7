//! Fetches OAuth 2 access tokens, by the client credentials grant. [`TokenCache`] says when.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, StatusCode, header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;
use tracing::warn;
use wasmill_core::policy::token::{Next, TokenCache};

use super::connect::Route;
use super::error::SendError;
use super::pool::{Connections, Timeouts};
use crate::config::{self, TokenRequest};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 64 << 10;
/// The codes of RFC 6749, 5.2. Other text of a refusal may echo the secret, and is not shown.
const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

/// Versions and subscriptions that would ask for the same token share it.
#[derive(Default)]
pub struct TokenSources(Mutex<HashMap<SourceKey, Weak<TokenSource>>>);

type SourceKey = (Arc<TokenRequest>, Route);

impl TokenSources {
    pub fn of(&self, handler: &config::Handler) -> Option<Arc<TokenSource>> {
        let request = handler.credentials.oauth2.clone()?;
        let route = Route {
            origin: request.origin.clone(),
            guard: None,
            identity: handler.credentials.identity.clone(),
            proxy: handler.proxy.clone(),
        };
        let mut sources = self.0.lock();
        sources.retain(|_, source| source.strong_count() > 0);
        let known = sources.entry((request.clone(), route.clone())).or_default();
        Some(known.upgrade().unwrap_or_else(|| {
            let source = Arc::new(TokenSource {
                request,
                route,
                cache: Mutex::default(),
                fetching: Arc::default(),
            });
            *known = Arc::downgrade(&source);
            source
        }))
    }
}

pub struct TokenSource {
    request: Arc<TokenRequest>,
    route: Route,
    cache: Mutex<TokenCache>,
    /// Held for the one token request that may be under way.
    fetching: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenResponse {
    access_token: String,
    /// A number, which some servers put in quotes.
    expires_in: Value,
    error: Value,
}

#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("{0}")]
    Unreachable(String),
    #[error("it timed out")]
    TimedOut,
    #[error("it answered {}{}", .0.as_u16(), .1.map(|code| format!(" ({code})")).unwrap_or_default())]
    Refused(StatusCode, Option<&'static str>),
    #[error("its answer has no `access_token` that can be sent")]
    NoToken,
}

impl TokenSource {
    /// A renewal is waited for only if it is of the token that was `refused`. What `waiting` returns
    /// is held for as long as this waits for the token server.
    pub async fn token<W>(
        self: &Arc<Self>,
        client: &Arc<Connections>,
        refused: Option<&str>,
        waiting: impl Fn() -> W,
    ) -> Result<Arc<str>, SendError> {
        if let Some(refused) = refused {
            self.cache.lock().refused(refused, Instant::now());
        }
        let mut turn = None;
        loop {
            let next = match self.cache.lock().next(Instant::now()) {
                Next::UseAndRenew(token) if Some(&*token) == refused => Next::Fetch,
                next => next,
            };
            match (next, turn.take()) {
                (Next::Use(token), _) => return Ok(token),
                (Next::UseAndRenew(token), turn) => {
                    if let Some(turn) = turn.or_else(|| self.fetching.clone().try_lock_owned().ok())
                    {
                        tokio::spawn(self.clone().fetch(client.clone(), turn));
                    }
                    return Ok(token);
                }
                (Next::Fail(reason), _) => return Err(SendError::explained(&*reason)),
                // Another call may fetch it meanwhile, so the cache is asked again.
                (Next::Fetch, None) => {
                    let _waiting = waiting();
                    turn = Some(self.fetching.clone().lock_owned().await);
                }
                // As a task, it goes on for the others if this call is cancelled.
                (Next::Fetch, Some(turn)) => {
                    let _waiting = waiting();
                    let fetched = tokio::spawn(self.clone().fetch(client.clone(), turn)).await;
                    let fetched = fetched.unwrap_or_else(|error| Err(error.to_string().into()));
                    return fetched.map_err(|reason| SendError::explained(&*reason));
                }
            }
        }
    }

    pub fn renewal_helped(&self) {
        self.cache.lock().renewal_helped();
    }

    async fn fetch(
        self: Arc<Self>,
        client: Arc<Connections>,
        _turn: OwnedMutexGuard<()>,
    ) -> Result<Arc<str>, Arc<str>> {
        let asked_at = Instant::now();
        let answer = tokio::time::timeout(TIMEOUT, self.ask(&client)).await;
        match answer.unwrap_or(Err(FetchError::TimedOut)) {
            Ok((token, lifetime)) => {
                self.cache.lock().fetched(token.clone(), lifetime, asked_at);
                Ok(token)
            }
            Err(error) => {
                let origin = &self.route.origin;
                warn!(%origin, %error, "the token server gave no access token");
                let reason: Arc<str> = format!("no access token from {origin}: {error}").into();
                self.cache
                    .lock()
                    .fetch_failed(reason.clone(), Instant::now());
                Err(reason)
            }
        }
    }

    async fn ask(
        &self,
        client: &Arc<Connections>,
    ) -> Result<(Arc<str>, Option<Duration>), FetchError> {
        fn unreachable(error: impl ToString) -> FetchError {
            FetchError::Unreachable(error.to_string())
        }
        let url = &self.request.url;
        let mut request = Request::post(url)
            .header(
                header::HOST,
                url.authority().map_or("", |host| host.as_str()),
            )
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(header::ACCEPT, "application/json");
        if let Some(authorization) = &self.request.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.body(Full::from(self.request.form.clone()));
        let times = Timeouts {
            connect: TIMEOUT,
            answer: TIMEOUT,
        };
        let sending = client.send(&self.route, request.map_err(unreachable)?, times, || ());
        let (response, connection) = sending.await.map_err(unreachable)?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_RESPONSE_BYTES).collect();
        let body = body.await.map_err(unreachable)?.to_bytes();
        connection.release().await;

        let response: TokenResponse = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() {
            let code = ERROR_CODES.into_iter().find(|&code| response.error == code);
            return Err(FetchError::Refused(status, code));
        }
        let token = response.access_token;
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(FetchError::NoToken);
        }
        let seconds = response.expires_in.as_f64();
        let seconds = seconds.or_else(|| response.expires_in.as_str()?.parse().ok());
        let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok((token.into(), lifetime))
    }
}
