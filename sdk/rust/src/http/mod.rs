//! Requests to the origins in the subscription's `allow.http`. It needs the `wasm32-wasip2` target.
//!
//! ```
//! use wasmill_sdk::http::{Request, Response};
//!
//! fn stock(sku: &str) -> wasmill_sdk::Result<u32> {
//!     Request::get("https://shop.example.com/stock").with_query("sku", sku).send()?.ensure_success()?.json()
//! }
//!
//! wasmill_sdk::testing::serve(|_| Ok(Response::new(200, "7")));
//! assert_eq!(stock("a 1"), Ok(7));
//! ```

#[cfg(all(target_arch = "wasm32", target_env = "p2"))]
mod wasi;

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

#[cfg(not(target_arch = "wasm32"))]
use crate::testing::send;
use crate::{Failure, OrFail, Result};
#[cfg(all(target_arch = "wasm32", target_env = "p2"))]
use wasi::send;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing is sent before `send`"]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Option<Vec<u8>>,
    /// The longest wait for the response to begin, and between its parts. `limits.timeout` applies anyway.
    pub timeout: Option<Duration>,
    pub reads_body: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: None,
            timeout: None,
            reads_body: true,
        }
    }

    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a parameter to the URL, percent-encoded.
    pub fn with_query(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let mark = if self.url.contains('?') { '&' } else { '?' };
        self.url = format!("{}{mark}{}={}", self.url, encode(name), encode(value));
        self
    }

    pub fn with_body(self, body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: Some(body.into()),
            ..self
        }
    }

    pub fn with_json(self, value: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(value).or_reject("the body cannot be written as JSON")?;
        Ok(self
            .with_header("content-type", "application/json")
            .with_body(body))
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Leaves the response's body empty, so that one that is cut short is no failure.
    pub fn for_status_only(self) -> Self {
        Self {
            reads_body: false,
            ..self
        }
    }

    /// Any status is a response, and no redirect is followed. A server that cannot be reached is
    /// `Unavailable`, a request that is malformed `Reject`, and a timeout or any other error `Retry`.
    pub fn send(&self) -> Result<Response> {
        let is_control = |byte: &u8| byte.is_ascii_control() && *byte != b'\t';
        match self
            .headers
            .iter()
            .find(|(name, value)| name.as_bytes().iter().chain(value).any(is_control))
        {
            Some((name, _)) => Err(Failure::reject(format!(
                "the header {name:?} holds a control character"
            ))),
            None => send(self),
        }
    }
}

/// Percent-encodes all but letters, digits and `-._~`, which makes any bytes safe in a URL or a header.
pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .iter()
        .fold(String::new(), |mut text, &byte| {
            if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
                text.push(byte.into());
            } else {
                let _ = write!(text, "%{byte:02X}");
            }
            text
        })
}

impl Response {
    /// A response for a test.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// The first header of this name, in any case, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(
            &self
                .headers
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))?
                .1,
        )
        .ok()
    }

    /// A body that cannot be read is no fault of the message, so this and `json` fail with `Retry`.
    pub fn text(&self) -> Result<&str> {
        std::str::from_utf8(&self.body).or_retry("the response is not UTF-8")
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let json = self.body.strip_prefix("\u{feff}".as_bytes());
        serde_json::from_slice(json.unwrap_or(&self.body))
            .or_retry("the response is not the expected JSON")
    }

    /// The wait that `Retry-After` asks for, in seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        let until = || {
            Some(
                httpdate::parse_http_date(text)
                    .ok()?
                    .duration_since(SystemTime::now())
                    .unwrap_or_default(),
            )
        };
        text.parse().ok().map(Duration::from_secs).or_else(until)
    }

    /// Passes 2xx. 401, 429, 502, 503 and 504 are `Unavailable`, 408 and other 5xx `Retry`, and the rest `Reject`.
    pub fn ensure_success(self) -> Result<Self> {
        let reason = || format!("the server answered {}", self.status);
        let failure = match self.status {
            200..300 => return Ok(self),
            401 | 429 | 502..=504 => Failure::unavailable(reason()),
            408 | 500..600 => Failure::retry(reason()),
            _ => Failure::reject(reason()),
        };
        Err(self.retry_after().into_iter().fold(failure, Failure::after))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_takes_seconds_or_a_date() {
        let after = |text: &str| {
            Response::new(503, "")
                .with_header("Retry-After", text)
                .retry_after()
        };
        assert_eq!(after("120"), Some(Duration::from_secs(120)));
        assert_eq!(after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        let soon = after(&httpdate::fmt_http_date(
            SystemTime::now() + Duration::from_secs(3600),
        ));
        assert!(soon.is_some_and(|wait| (3500..=3600).contains(&wait.as_secs())));
        assert_eq!((after("-1"), after("soon")), (None, None));
    }

    #[test]
    fn json_may_start_with_a_byte_order_mark() {
        assert_eq!(Response::new(200, "\u{feff}7").json(), Ok(7));
    }

    #[test]
    fn data_cannot_add_a_header_or_a_parameter() {
        assert_eq!(
            Request::get("http://a/?b").with_query("c", "1&d=é").url,
            "http://a/?b&c=1%26d%3D%C3%A9"
        );
        let sent = Request::get("http://a")
            .with_header("b", "1\r\nadmin: yes")
            .send();
        assert!(matches!(sent, Err(Failure::Reject { .. })));
    }
}
