//! One request to the registry.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Certificate, StatusCode, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::LookupError;
use crate::config::{SchemaRegistry, crypto_provider};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 16 << 20;
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("refuses access ({0}); check the credentials under [schema_registry]")]
    Denied(StatusCode),
    /// With the registry's own code for it, if the answer has one.
    #[error("answered 404; check `schema_registry.url`")]
    NotFound(Option<u32>),
    #[error("answered {0}{1}")]
    Refused(StatusCode, String),
    #[error("gave an answer that is not a registry's; check `schema_registry.url`")]
    Malformed,
    /// The registry works, and this is its answer.
    #[error(transparent)]
    Final(LookupError),
}

impl RequestError {
    /// Whether any other question would fare the same.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Denied(StatusCode::UNAUTHORIZED) => true,
            Self::Refused(status, _) => matches!(status.as_u16(), 429 | 502..=504),
            _ => false,
        }
    }

    pub fn into_lookup_error(self, url: &Url) -> LookupError {
        match self {
            Self::Final(error) => error,
            error => {
                LookupError::Unavailable(format!("the schema registry at {url} {error}").into())
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    error_code: Option<u32>,
    message: String,
}

pub struct Client {
    pub settings: Arc<SchemaRegistry>,
    http: OnceCell<reqwest::Client>,
}

impl Client {
    pub fn new(settings: Arc<SchemaRegistry>) -> Self {
        Self {
            settings,
            http: OnceCell::new(),
        }
    }

    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.settings.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// With a body it is a POST.
    pub async fn send<T: DeserializeOwned>(
        &self,
        url: Url,
        body: Option<&serde_json::Value>,
    ) -> Result<T, RequestError> {
        let http = self
            .http
            .get_or_try_init(|| connect(self.settings.clone()))
            .await?;
        let request = match body {
            Some(body) => http
                .post(url)
                .header(CONTENT_TYPE, MEDIA_TYPE)
                .body(body.to_string()),
            None => http.get(url),
        };
        let response = request.header(ACCEPT, MEDIA_TYPE).send().await;
        let response = hyper::Response::from(response.map_err(|error| unreachable(&error))?);
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_RESPONSE_BYTES)
            .collect()
            .await;
        let body = body.map_err(|error| unreachable(&*error))?.to_bytes();
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| RequestError::Malformed);
        }
        let ErrorBody {
            error_code,
            message,
        } = serde_json::from_slice(&body).unwrap_or_default();
        Err(match status.as_u16() {
            401 | 403 => RequestError::Denied(status),
            404 => RequestError::NotFound(error_code),
            // These say what is wrong with a schema. Other text may echo a credential.
            409 | 422 => RequestError::Refused(status, format!(": {message:.1000}")),
            _ => RequestError::Refused(status, String::new()),
        })
    }
}

async fn connect(settings: Arc<SchemaRegistry>) -> Result<reqwest::Client, RequestError> {
    let build = move || {
        // It fails only if this has been done before.
        let _ = crypto_provider().install_default();
        let private = settings
            .ca_certificates
            .iter()
            .map(|der| Certificate::from_der(der));
        let private: Vec<_> = private.collect::<Result<_, _>>()?;
        let builder = reqwest::Client::builder()
            .default_headers(settings.headers.clone())
            .user_agent(concat!("wasmill/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .timeout(TIMEOUT);
        match settings.url.scheme() {
            "https" => builder.tls_certs_merge(private).build(),
            _ => builder.tls_certs_only([]).build(),
        }
    };
    // Reading the system's certificates is slow.
    let built = tokio::task::spawn_blocking(build).await;
    built
        .map_err(|error| unreachable(&error))?
        .map_err(|error| unreachable(&error))
}

fn unreachable(error: &(dyn Error + 'static)) -> RequestError {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    RequestError::Unreachable(causes.last().map(ToString::to_string).unwrap_or_default())
}
