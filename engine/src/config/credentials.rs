//! What the engine adds to a handler's requests, checked. None of it is part of a version, so all of it
//! comes from the node's own config, and none is stored.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use hyper::Uri;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;

use super::document::Node;
use super::source::read_text;
use super::{HttpOrigin, Problem, Source, schema};

const KEY_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    pub oauth2: Option<Arc<TokenRequest>>,
    /// For Standard Webhooks. A request gets a signature by each.
    pub signing_keys: Vec<Vec<u8>>,
    pub identity: Option<Arc<Identity>>,
}

/// What is sent to get an access token.
#[derive(PartialEq, Eq, Hash)]
pub struct TokenRequest {
    pub url: Uri,
    pub origin: HttpOrigin,
    pub authorization: Option<String>,
    pub form: String,
}

/// A certificate and its key, in PEM.
#[derive(PartialEq, Eq, Hash)]
pub struct Identity {
    certificate: String,
    key: String,
}

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("cannot read `{0}`: {1}")]
    Unreadable(&'static str, std::io::Error),
    #[error("`certificate` is not a PEM file of certificates")]
    Certificate,
    #[error("`key` is not a PEM file of a private key, or the key is encrypted")]
    Key,
    #[error("the key does not belong to the certificate, or is of a kind that cannot be used")]
    Mismatch,
}

#[allow(
    deprecated,
    reason = "ring lacks only post-quantum key exchange, and is far quicker to build"
)]
pub fn crypto_provider() -> CryptoProvider {
    tokio_rustls::rustls::crypto::ring::default_provider()
}

impl Identity {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, IdentityError> {
        let read =
            |name, path| read_text(path).map_err(|error| IdentityError::Unreadable(name, error));
        Ok(Self {
            certificate: read("certificate", certificate)?,
            key: read("key", key)?,
        })
    }

    pub fn certified_key(&self) -> Result<CertifiedKey, IdentityError> {
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(self.certificate.as_bytes()).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or(IdentityError::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes());
        let key = key.map_err(|_| IdentityError::Key)?;
        CertifiedKey::from_der(chain, key, &crypto_provider()).map_err(|_| IdentityError::Mismatch)
    }
}

impl Credentials {
    /// `table` is the subscription's `http`. The files that it names are added to `sources`.
    pub(super) fn resolve(
        keys: &schema::SubscriptionHttp,
        table: &Node,
        sources: &mut Vec<Source>,
    ) -> Result<Self, Problem> {
        let oauth2 = keys.oauth2.as_ref();
        let oauth2 = oauth2.map(|keys| token_request(keys, table.at(&["oauth2"])));
        let sign = keys.sign.as_ref();
        let sign = sign.map(|keys| signing_keys(keys, table.at(&["sign", "secret"])));
        let tls = keys.tls.as_ref();
        let identity = tls.map(|keys| identity(keys, table.at(&["tls"]), sources));
        Ok(Self {
            oauth2: oauth2.transpose()?.map(Arc::new),
            signing_keys: sign.transpose()?.unwrap_or_default(),
            identity: identity.transpose()?.map(Arc::new),
        })
    }
}

fn token_request(keys: &schema::OAuth2, table: &Node) -> Result<TokenRequest, Problem> {
    let url = keys.token_url.parse::<Uri>().ok();
    let (origin, url) = url
        .and_then(|url| Some((HttpOrigin::of(&url)?, url)))
        .ok_or_else(|| {
            let problem = table.at(&["token_url"]).origin.problem("not a URL");
            problem.help("start it with https://, and leave out any user")
        })?;
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", "client_credentials")
        .extend_pairs(keys.scope.iter().map(|scope| ("scope", scope)))
        .extend_pairs(&keys.parameters);
    let authorization = match keys.credentials_in {
        // RFC 6749, 2.3.1: both are form-encoded first.
        schema::CredentialsIn::Header => {
            let [id, secret] = [&keys.client_id, &keys.client_secret]
                .map(|text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())));
            let encoded = BASE64_STANDARD.encode(format!("{id}:{secret}"));
            Some(format!("Basic {encoded}"))
        }
        schema::CredentialsIn::Body => {
            form.append_pair("client_id", &keys.client_id)
                .append_pair("client_secret", &keys.client_secret);
            None
        }
    };
    Ok(TokenRequest {
        url,
        origin,
        authorization,
        form: form.finish(),
    })
}

/// An empty secret is left out, so that `${OLD_SECRET:-}` can stay in the file between rotations.
fn signing_keys(keys: &schema::Sign, node: &Node) -> Result<Vec<Vec<u8>>, Problem> {
    let decode = |secret: &str| {
        let encoded = secret.trim_start_matches("whsec_").trim_end_matches('=');
        let key = BASE64_STANDARD_NO_PAD.decode(encoded).ok();
        key.filter(|key| KEY_BYTES.contains(&key.len()))
    };
    let secrets = keys.secret.iter().flat_map(|each| each.split_whitespace());
    let keys: Option<Vec<_>> = secrets.map(decode).collect();
    keys.filter(|keys| !keys.is_empty()).ok_or_else(|| {
        let problem = node
            .origin
            .problem("a signing secret is `whsec_`, and 24 to 64 bytes in base64");
        problem.help("make one with: echo whsec_$(openssl rand -base64 32)")
    })
}

fn identity(
    keys: &schema::Tls,
    table: &Node,
    sources: &mut Vec<Source>,
) -> Result<Identity, Problem> {
    let mut read = |key: &str, path: &Path| {
        let origin = &table.at(&[key]).origin;
        let path = origin.resolve(path);
        sources.push(Source::File(path.clone()));
        read_text(&path).map_err(|error| origin.problem(format!("cannot read the file: {error}")))
    };
    let certificate = read("certificate", &keys.certificate);
    let key = read("key", &keys.key);
    let identity = Identity {
        certificate: certificate?,
        key: key?,
    };
    match identity.certified_key() {
        Ok(_) => Ok(identity),
        Err(error) => Err(table.origin.problem(error.to_string())),
    }
}
