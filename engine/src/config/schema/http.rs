//! The keys of `[subscriptions.NAME.http]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::proxy::Proxy;
use crate::config::values::one_or_many;

/// What the engine [adds](http.md#credentials) to the handler's requests.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SubscriptionHttp {
    /// A [proxy](http.md#proxies) for this subscription, in place of the node's `http.proxy`.
    pub proxy: Option<Proxy>,
    pub oauth2: Option<OAuth2>,
    pub sign: Option<Sign>,
    pub tls: Option<Tls>,
}

/// Each request gets a bearer token, by the client credentials grant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    /// The [token endpoint](http.md#oauth-2). It needs no entry in `allow.http`. Default: required with `oauth2`.
    pub token_url: String,
    /// The id that the token server knows the engine by. Default: required with `oauth2`.
    pub client_id: String,
    /// Its secret. Default: required with `oauth2`.
    pub client_secret: String,
    /// Scopes, with spaces between them.
    pub scope: Option<String>,
    /// Further parameters of the token request, such as `audience`.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    /// How the id and the secret are sent: as Basic authentication, or in the form.
    #[serde(default)]
    pub credentials_in: CredentialsIn,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CredentialsIn {
    #[default]
    Header,
    Body,
}

/// Each request is signed as Standard Webhooks specifies.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    /// [Signs](http.md#signatures) each request. Takes `whsec_` and 24 to 64 bytes in base64, or during a rotation a list of
    /// the new and the old.
    #[serde(deserialize_with = "one_or_many")]
    pub secret: Vec<String>,
}

/// A client certificate. Both files are read again when they are renewed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// A PEM file of a [client certificate](http.md#client-certificates), and then its intermediates.
    pub certificate: PathBuf,
    /// A PEM file of its private key, not encrypted. Default: required with `tls`.
    pub key: PathBuf,
}
