//! `[schema_registry]`, checked.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::document::{Node, require};
use super::source::read_text;
use super::{Problem, Source, schema};

#[derive(PartialEq)]
pub struct SchemaRegistry {
    /// Without credentials, so that it may be shown.
    pub url: Url,
    pub headers: HeaderMap,
    pub ca_certificates: Vec<CertificateDer<'static>>,
    pub refresh: Duration,
}

/// `None` without the table. The files that it names are added to `sources`.
pub(super) fn resolve(
    keys: &schema::SchemaRegistry,
    root: &Node,
    sources: &mut Vec<Source>,
) -> Result<Option<Arc<SchemaRegistry>>, Problem> {
    let Some(table) = root.get("schema_registry") else {
        return Ok(None);
    };
    let url = keys.url.as_ref();
    let url = url.ok_or_else(|| table.missing("url", r#"url = "http://localhost:8081""#))?;
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && (url.password(), url.query()) == (None, None)
    };
    let url = Url::parse(url.trim()).ok().filter(is_plain).ok_or_else(|| {
        let origin = table.at(&["url"]).origin.key_only();
        origin.problem("not the URL of a registry").help(
            "write one, such as \"https://registry.example.com\", and put credentials in `username` and `password`",
        )
    })?;
    require(
        table,
        "refresh",
        keys.refresh.0 >= Duration::from_secs(1),
        "`schema_registry.refresh` is out of range",
        "use 1s or more",
    )?;
    Ok(Some(Arc::new(SchemaRegistry {
        url,
        headers: headers(keys, table)?,
        ca_certificates: ca_certificates(keys, table, sources)?,
        refresh: keys.refresh.0,
    })))
}

fn headers(keys: &schema::SchemaRegistry, table: &Node) -> Result<HeaderMap, Problem> {
    let authorization = match (&keys.username, &keys.password, &keys.bearer_token) {
        (None, None, None) => None,
        (None, None, Some(token)) => Some(format!("Bearer {token}")),
        (Some(username), Some(password), None) => {
            let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
            Some(format!("Basic {encoded}"))
        }
        _ => {
            let problem = table.origin.problem("these credentials do not go together");
            return Err(problem.help("set `username` and `password`, or only `bearer_token`"));
        }
    };
    let header = |name: &str, value: &str, node: &Node| {
        let both = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value).ok());
        let origin = node.origin.key_only();
        both.ok_or_else(|| origin.problem("this cannot be sent in an HTTP header"))
    };
    let listed = keys.headers.iter();
    let listed = listed.map(|(name, value)| header(name, value, table.at(&["headers", name])));
    let authorization = authorization
        .map(|value| header(AUTHORIZATION.as_str(), &value, table.at(&["bearer_token"])));
    listed.chain(authorization).collect()
}

fn ca_certificates(
    keys: &schema::SchemaRegistry,
    table: &Node,
    sources: &mut Vec<Source>,
) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let origin = &table.at(&["ca_file"]).origin;
    let mut all = Vec::new();
    for path in keys.ca_file.iter().map(|path| origin.resolve(path)) {
        sources.push(Source::File(path.clone()));
        let text = read_text(&path)
            .map_err(|error| origin.problem(format!("cannot read the certificates: {error}")))?;
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
        let found = found.ok().filter(|found| !found.is_empty());
        all.extend(found.ok_or_else(|| origin.problem("this is not a PEM file of certificates"))?);
    }
    Ok(all)
}
