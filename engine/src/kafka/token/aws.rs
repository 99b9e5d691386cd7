//! Amazon MSK's token for IAM, which is a presigned URL in base64.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;

use super::Token;
use crate::config::AwsMskIam;
use crate::kafka::Error;

const LIFETIME: Duration = Duration::from_secs(900);
/// A node may have thousands of clients. For this long they share a token, or a failure to get one.
const SHARE_TOKEN_FOR: Duration = Duration::from_secs(60);
const SHARE_FAILURE_FOR: Duration = Duration::from_secs(5);
/// Less than a query waits, so that its error can say why.
const TIMEOUT: Duration = Duration::from_secs(8);

type Failure = Box<dyn std::error::Error>;

struct Shared {
    token: Result<Token, Error>,
    until: Instant,
}

pub(super) fn token(settings: &AwsMskIam) -> Result<Token, Error> {
    static SHARED: LazyLock<Mutex<HashMap<AwsMskIam, Shared>>> = LazyLock::new(Mutex::default);
    let mut shared = SHARED.lock();
    if let Some(recent) = shared
        .get(settings)
        .filter(|each| Instant::now() < each.until)
    {
        return recent.token.clone();
    }
    let token = new_token(settings).map_err(|error| {
        let causes = std::iter::successors(Some(&*error), |error| error.source());
        let causes = Vec::from_iter(causes.map(ToString::to_string));
        Error::other(format!("no AWS credentials: {}", causes.join(": ")))
    });
    let time = token.as_ref().map_or(SHARE_FAILURE_FOR, |token| {
        let left = token.expires_at.duration_since(SystemTime::now());
        SHARE_TOKEN_FOR.min(left.unwrap_or_default() / 4)
    });
    let recent = Shared {
        token: token.clone(),
        until: Instant::now() + time,
    };
    shared.insert(settings.clone(), recent);
    token
}

fn new_token(settings: &AwsMskIam) -> Result<Token, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let found =
        runtime.block_on(async { tokio::time::timeout(TIMEOUT, credentials(settings)).await });
    runtime.shutdown_background();
    presign(found??, &settings.region, SystemTime::now())
}

/// The chain is made each time, since it reads the files of profiles only once.
async fn credentials(settings: &AwsMskIam) -> Result<Credentials, Failure> {
    #[allow(
        deprecated,
        reason = "ring lacks only post-quantum key exchange, and is far quicker to build"
    )]
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let config = aws_config::defaults(BehaviorVersion::latest())
        .http_client(http)
        .region(Region::new(settings.region.clone()))
        .load()
        .await;
    let Some(role) = &settings.role_arn else {
        let chain = config
            .credentials_provider()
            .ok_or("there is no provider")?;
        return Ok(chain.provide_credentials().await?);
    };
    // The name is part of the principal, which a connection may not change when it logs in again.
    let role = AssumeRoleProvider::builder(role).session_name("wasmill");
    Ok(role
        .configure(&config)
        .build()
        .await
        .provide_credentials()
        .await?)
}

fn presign(credentials: Credentials, region: &str, now: SystemTime) -> Result<Token, Failure> {
    let expires_at = credentials
        .expiry()
        .into_iter()
        .fold(now + LIFETIME, Ord::min);
    let identity = credentials.into();
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(LIFETIME);
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("kafka-cluster")
        .time(now)
        .settings(settings)
        .build()?;
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let request = SignableRequest::new("GET", &url, std::iter::empty(), SignableBody::empty())?;
    let (instructions, _) = sign(request, &parameters.into())?.into_parts();
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(instructions.params())
        .append_pair("User-Agent", concat!("wasmill/", env!("CARGO_PKG_VERSION")))
        .finish();
    Ok(Token {
        value: BASE64_URL_SAFE_NO_PAD.encode(format!("{url}&{query}")),
        expires_at,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_769_846_400;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn signed(session_token: Option<&str>, expiry: Option<SystemTime>) -> Token {
        let session_token = session_token.map(Into::into);
        let credentials =
            Credentials::new("AKIDTEST", "not/a+secret", session_token, expiry, "test");
        presign(credentials, "eu-west-1", at(NOW)).unwrap()
    }

    fn parts(url: &str) -> Vec<&str> {
        let mut parts = Vec::from_iter(url.split(['?', '&']));
        parts.retain(|part| !part.starts_with("User-Agent="));
        parts.sort();
        parts
    }

    /// The URLs are what aws-msk-iam-sasl-signer-python 1.0.2 makes of the same credentials and time.
    #[test]
    fn a_token_is_the_one_that_the_aws_signer_makes() {
        for (session_token, expected) in [
            (
                None,
                "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=AKIDTEST%2F20260131%2Feu-west-1%2Fkafka-cluster%2Faws4_request&X-Amz-Date=20260131T080000Z&X-Amz-Expires=900&X-Amz-SignedHeaders=host&X-Amz-Signature=b9707a364be441f4e44417058bc07f6ea76cad5f537d5a49997613877a18f76b",
            ),
            (
                Some("a+b/c=="),
                "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=AKIDTEST%2F20260131%2Feu-west-1%2Fkafka-cluster%2Faws4_request&X-Amz-Date=20260131T080000Z&X-Amz-Expires=900&X-Amz-SignedHeaders=host&X-Amz-Security-Token=a%2Bb%2Fc%3D%3D&X-Amz-Signature=9ec9caa66dd476ea195e54871f05ad8ff8e8c35d7034cbc48a2275f92c8096d0",
            ),
        ] {
            let url = BASE64_URL_SAFE_NO_PAD.decode(signed(session_token, None).value);
            assert_eq!(
                parts(str::from_utf8(&url.unwrap()).unwrap()),
                parts(expected)
            );
        }
    }

    #[test]
    fn a_token_ends_with_its_credentials_or_after_fifteen_minutes() {
        assert_eq!(signed(None, Some(at(NOW + 60))).expires_at, at(NOW + 60));
        assert_eq!(signed(None, Some(at(NOW + 3600))).expires_at, at(NOW + 900));
    }
}
