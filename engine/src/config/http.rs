//! Where handlers may send HTTP requests.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use hyper::Uri;
use ipnet::IpNet;

use super::values::from_text;

from_text! {
    AllowedOrigin: r#"an origin such as "https://api.example.com""#,
    Network: r#"a network such as "10.0.0.0/8""#,
    HostAddress: r#"an IP address such as "10.0.0.7""#,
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

    /// The host and the port, as in a URL.
    pub fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        }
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
        "not an origin\nwrite a scheme, a host and perhaps a port, with no user: \"https://api.example.com\" or \"https://*.example.com\""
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
        let scheme = if self.tls { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.authority())
    }
}

/// An entry of `allow.http`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AllowedOrigin {
    Exact(HttpOrigin),
    /// Every host below this one's, at any depth, but not that itself.
    Wildcard(HttpOrigin),
}

impl AllowedOrigin {
    pub fn covers(&self, origin: &HttpOrigin) -> bool {
        match self {
            Self::Exact(own) => own == origin,
            Self::Wildcard(parent) => {
                let labels = origin.host.strip_suffix(&parent.host);
                let labels = labels.and_then(|labels| labels.strip_suffix('.'));
                (origin.tls, origin.port) == (parent.tls, parent.port)
                    && labels.is_some_and(|labels| !labels.is_empty())
            }
        }
    }

    pub fn is_wildcard(&self) -> bool {
        matches!(self, Self::Wildcard(_))
    }
}

impl FromStr for AllowedOrigin {
    type Err = HttpOriginError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((scheme, parent)) = text.split_once("://*.") else {
            return text.parse().map(Self::Exact);
        };
        let parent: HttpOrigin = format!("{scheme}://{parent}").parse()?;
        let is_name = parent.host.contains(char::is_alphabetic) && !parent.host.contains(':');
        is_name
            .then_some(Self::Wildcard(parent))
            .ok_or(HttpOriginError::Malformed)
    }
}

impl fmt::Display for AllowedOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(origin) => origin.fmt(f),
            Self::Wildcard(parent) => f.write_str(&parent.to_string().replacen("://", "://*.", 1)),
        }
    }
}

/// An entry of `allow.networks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Network(pub IpNet);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AddressError {
    #[error("not a network\nwrite an address, or one with a prefix length: \"10.0.0.0/8\"")]
    Network,
    #[error("not an IP address\nwrite it without a port: \"10.0.0.7\"")]
    Address,
}

impl FromStr for Network {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| AddressError::Network)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostAddress(pub IpAddr);

impl FromStr for HostAddress {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| AddressError::Address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_only_the_hosts_below_it() {
        let wildcard: AllowedOrigin = "https://*.Example.com".parse().unwrap();
        assert_eq!(wildcard.to_string().parse(), Ok(wildcard.clone()));
        for (origin, is_covered) in [
            ("https://a.example.com", true),
            ("https://a.b.example.com:443", true),
            ("https://example.com", false),
            ("https://.example.com", false),
            ("https://badexample.com", false),
            ("https://a.example.com.test", false),
            ("https://a.example.com:8443", false),
            ("http://a.example.com:443", false),
        ] {
            assert_eq!(
                wildcard.covers(&origin.parse().unwrap()),
                is_covered,
                "{origin}"
            );
        }
        for text in [
            "https://*",
            "https://a.*.com",
            "https://*a.com",
            "http://*.0.0.1",
        ] {
            assert!(text.parse::<AllowedOrigin>().is_err(), "{text}");
        }
    }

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
