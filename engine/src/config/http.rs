//! Where handlers may send HTTP requests.

use std::fmt;
use std::str::FromStr;

use hyper::Uri;

use super::values::from_text;

from_text! {
    HttpOrigin: r#"an origin such as "https://api.example.com""#,
}

/// A scheme, a host and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HttpOrigin {
    pub tls: bool,
    /// In lower case, and an IPv6 address without its brackets.
    pub host: String,
    pub port: u16,
}

impl HttpOrigin {
    /// `None` for another scheme, and for a user name, which is a way to disguise a host.
    pub fn of(uri: &Uri) -> Option<Self> {
        let (tls, usual_port) = match uri.scheme_str()? {
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return None,
        };
        let authority = uri.authority()?.as_str();
        let host = uri.host()?;
        let port = match authority.strip_prefix(host)? {
            "" => usual_port,
            rest => rest
                .strip_prefix(':')?
                .parse::<std::num::NonZeroU16>()
                .ok()?
                .get(),
        };
        let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
        let plain = !host.is_empty()
            && host
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
        plain.then_some(Self { tls, host, port })
    }
}

/// Why a text is not an HTTP origin.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HttpOriginError {
    #[error(
        "an origin has no path\nleave out all after the host and port; the whole origin is allowed"
    )]
    HasPath,
    #[error(
        "not an origin\nwrite a scheme, a host and perhaps a port, with no wildcard or user: \"https://api.example.com\""
    )]
    Malformed,
}

impl FromStr for HttpOrigin {
    type Err = HttpOriginError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri = text.parse::<Uri>().ok();
        match uri
            .as_ref()
            .and_then(|uri| Some((Self::of(uri)?, uri.path_and_query())))
        {
            Some((origin, path)) if path.is_none_or(|path| path == "/") => Ok(origin),
            Some(_) => Err(HttpOriginError::HasPath),
            None => Err(HttpOriginError::Malformed),
        }
    }
}

impl fmt::Display for HttpOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.host.contains(':') {
            ("[", "]")
        } else {
            ("", "")
        };
        write!(
            f,
            "{}://{open}{}{close}:{}",
            if self.tls { "https" } else { "http" },
            self.host,
            self.port
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_origin_are_equal_and_disguises_are_none() {
        let of = |url: &str| HttpOrigin::of(&url.parse().unwrap()).map(|origin| origin.to_string());
        assert_eq!(
            of("HTTPS://Api.Example.com/a?b").unwrap(),
            "https://api.example.com:443"
        );
        assert_eq!(of("http://[::1]:81").unwrap(), "http://[::1]:81");
        for url in [
            "http://a@b",
            "http://a:80@a",
            "http://a:99999",
            "http://a:0",
            "ftp://a",
            "http://*.a",
            "a:80",
        ] {
            assert_eq!(of(url), None, "{url}");
        }
    }
}
