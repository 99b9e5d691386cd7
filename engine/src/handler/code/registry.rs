//! Code in an OCI registry. The digest of an artifact's one WebAssembly layer is the SHA-256 of the code.

use std::error::Error;
use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use oci_client::Client;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OciManifest, WASM_LAYER_MEDIA_TYPE};
use oci_client::secrets::RegistryAuth;
use tokio::task::JoinSet;
use tokio_rustls::rustls::crypto;

use super::{MAX_BYTES, Wasm, is_sha256};
use crate::config::Artifact;
use crate::handler::Refusal;
use crate::handler::refusal::off_the_runtime;

const LAYER_TYPE: &str = "application/wasm";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(10);
const MANIFEST_TIMEOUT: Duration = Duration::from_secs(15);
const LAYER_TIMEOUT: Duration = Duration::from_secs(600);

/// The SHA-256 of the code that the reference stands for now. The client checks the manifest against a digest in it.
pub(super) async fn resolve(artifact: &Arc<Artifact>) -> Result<String, Refusal> {
    let (client, own) = (client(artifact).await?, artifact.clone());
    let request = async move { client.pull_manifest(&own.reference, &auth(&own)).await };
    let (manifest, _) = bounded(MANIFEST_TIMEOUT, request).await?;
    let OciManifest::Image(manifest) = manifest else {
        return Err(Refusal::NotAnArtifact);
    };
    let mut layers = manifest.layers;
    layers.retain(|layer| [LAYER_TYPE, WASM_LAYER_MEDIA_TYPE].contains(&&*layer.media_type));
    let [layer] = &layers[..] else {
        return Err(Refusal::NotAnArtifact);
    };
    if layer.size.unsigned_abs() > MAX_BYTES {
        return Err(Refusal::TooLarge);
    }
    let sha256 = layer
        .digest
        .strip_prefix("sha256:")
        .filter(|hex| is_sha256(hex));
    sha256.map(Into::into).ok_or(Refusal::NotAnArtifact)
}

pub(super) async fn pull(artifact: &Arc<Artifact>, sha256: &str) -> Result<Wasm, Refusal> {
    let (client, own) = (client(artifact).await?, artifact.clone());
    let digest = format!("sha256:{sha256}");
    let request = async move {
        let registry = own.reference.resolve_registry();
        client.store_auth_if_needed(registry, &auth(&own)).await;
        // It cannot grow, whatever the registry sends, and takes memory only as far as it is written.
        let mut bytes = vec![0; MAX_BYTES as usize];
        let mut writer = Cursor::new(&mut bytes[..]);
        client
            .pull_blob(&own.reference, digest.as_str(), &mut writer)
            .await?;
        let length = writer.position() as usize;
        bytes.truncate(length);
        Ok(bytes)
    };
    let bytes = bounded(LAYER_TIMEOUT, request).await?;
    let sha256 = sha256.to_owned();
    off_the_runtime(move || Wasm::verified(bytes, &sha256)).await
}

fn auth(artifact: &Artifact) -> RegistryAuth {
    match artifact.credentials.clone() {
        Some((username, password)) => RegistryAuth::Basic(username, password),
        None => RegistryAuth::Anonymous,
    }
}

/// Each request has a new one, since a client keeps the first credentials that it was given.
async fn client(artifact: &Artifact) -> Result<Client, Refusal> {
    // It fails only if this has been done before.
    #[allow(
        deprecated,
        reason = "ring lacks only post-quantum key exchange, and is far quicker to build"
    )]
    let _ = crypto::ring::default_provider().install_default();
    let certificate = |pem: &String| Certificate {
        encoding: CertificateEncoding::Pem,
        data: pem.clone().into(),
    };
    let config = ClientConfig {
        protocol: match artifact.uses_tls {
            true => ClientProtocol::Https,
            false => ClientProtocol::Http,
        },
        extra_root_certificates: artifact.certificates.iter().map(certificate).collect(),
        connect_timeout: Some(CONNECT_TIMEOUT),
        read_timeout: Some(SILENCE),
        user_agent: concat!("wasmill/", env!("CARGO_PKG_VERSION")),
        ..ClientConfig::default()
    };
    // Reading the system's certificates is slow.
    off_the_runtime(move || Client::try_from(config).map_err(explain)).await
}

/// In a task of its own, since the client panics on a token that does not fit a header.
async fn bounded<T: Send + 'static>(
    timeout: Duration,
    request: impl Future<Output = Result<T, OciDistributionError>> + Send + 'static,
) -> Result<T, Refusal> {
    let mut task = JoinSet::from_iter([request]);
    match tokio::time::timeout(timeout, task.join_next()).await {
        Ok(Some(Ok(answer))) => answer.map_err(explain),
        Ok(_) => Err(Refusal::Unreachable(
            "the registry's answer is malformed".into(),
        )),
        Err(_) => Err(Refusal::Unreachable("the registry took too long".into())),
    }
}

fn explain(error: OciDistributionError) -> Refusal {
    let cause = match error {
        OciDistributionError::DigestError(_) => return Refusal::Damaged,
        OciDistributionError::UnauthorizedError { .. } => {
            "the registry refuses access; check `username` and `password` under [oci.registries]"
                .into()
        }
        // The URL of a redirect may hold a signature.
        OciDistributionError::RequestError(error) => {
            let error = error.without_url();
            let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            format!("the registry cannot be reached: {cause}")
        }
        error => format!("the registry says: {:.300}", error.to_string()),
    };
    Refusal::Unreachable(cause)
}
