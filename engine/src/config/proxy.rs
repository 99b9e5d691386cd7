//! The value of `http.proxy`.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use super::HttpOrigin;
use super::values::from_text;

from_text! {
    Proxy: r#"a URL such as "http://proxy.example.com:3128""#,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proxy {
    pub origin: HttpOrigin,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "not the URL of an HTTP proxy\nwrite \"http://HOST:PORT\" or \"http://USER:PASSWORD@HOST:PORT\"; requests to https:// are tunnelled through it"
)]
pub struct NotAProxy;

impl FromStr for Proxy {
    type Err = NotAProxy;

    fn from_str(text: &str) -> Result<Self, NotAProxy> {
        let rest = text.strip_prefix("http://").ok_or(NotAProxy)?;
        let (user, host) = rest.rsplit_once('@').unzip();
        let origin = format!("http://{}", host.unwrap_or(rest)).parse();
        let basic = |user| {
            let decoded = Vec::from_iter(percent_decode_str(user));
            format!("Basic {}", BASE64_STANDARD.encode(decoded))
        };
        Ok(Self {
            origin: origin.map_err(|_| NotAProxy)?,
            authorization: user.map(basic),
        })
    }
}
