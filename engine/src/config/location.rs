//! Where a handler's code comes from: the value of `handler`.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use oci_client::Reference;

use super::values::Name;
use super::{builtin, schema};

#[derive(Clone, PartialEq)]
pub enum Location {
    File(PathBuf),
    /// With its prefix.
    Builtin(&'static str),
    /// What `wasmill deploy` has put in Kafka under this name.
    Cluster(String),
    Registry(Arc<Artifact>),
}

/// A handler in an OCI registry, with all that it takes to pull it.
#[derive(PartialEq)]
pub struct Artifact {
    pub reference: Reference,
    pub uses_tls: bool,
    /// User name and password.
    pub credentials: Option<(String, String)>,
    /// The text of each file in `http.ca_file`.
    pub certificates: Vec<String>,
    pub refresh: Duration,
}

/// What a config says about registries.
#[derive(Default)]
pub struct Registries {
    pub(super) keys: schema::Oci,
    pub(super) certificates: Vec<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LocationError {
    #[error("there is no such built-in handler")]
    UnknownBuiltin,
    #[error("not a valid name for deployed code")]
    InvalidName,
    #[error("not a reference to an OCI artifact")]
    InvalidReference,
}

impl LocationError {
    pub fn help(&self) -> String {
        match self {
            Self::UnknownBuiltin => {
                format!("use one of {}", builtin::ALL.map(|(name, _)| name).join(", "))
            }
            Self::InvalidName => "use up to 100 letters, digits, `.`, `_` and `-`".into(),
            Self::InvalidReference => "write oci://HOST/REPOSITORY:TAG or oci://HOST/REPOSITORY@sha256:DIGEST, and put credentials under [oci.registries]".into(),
        }
    }
}

impl Location {
    /// `resolve` says where a relative path leads.
    pub fn parse(
        text: &Path,
        registries: &Registries,
        resolve: impl FnOnce(&Path) -> PathBuf,
    ) -> Result<Self, LocationError> {
        match text.to_str().and_then(|text| text.split_once(':')) {
            Some(("builtin", _)) => builtin::ALL
                .iter()
                .find(|(name, _)| text == *name)
                .map(|(name, _)| Self::Builtin(name))
                .ok_or(LocationError::UnknownBuiltin),
            Some(("cluster", name)) => name
                .parse()
                .map(|Name(name)| Self::Cluster(name))
                .map_err(|_| LocationError::InvalidName),
            Some(("oci", rest)) => registries
                .artifact(rest)
                .map(|artifact| Self::Registry(artifact.into()))
                .ok_or(LocationError::InvalidReference),
            _ => Ok(Self::File(resolve(text))),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            _ => None,
        }
    }

    /// Two paths may lead to one file.
    pub fn is_same_code(&self, other: &Self) -> bool {
        let real = |location: &Self| location.file()?.canonicalize().ok();
        self == other || real(self).is_some_and(|own| Some(own) == real(other))
    }

    /// Without its folder, scheme, extension or tag.
    pub(super) fn short_name(&self) -> String {
        match self {
            Self::File(path) => path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            Self::Builtin(name) => name.trim_start_matches("builtin:").into(),
            Self::Cluster(name) => name.clone(),
            Self::Registry(artifact) => {
                let repository = artifact.reference.repository();
                repository.rsplit('/').next().unwrap_or_default().into()
            }
        }
    }

    pub(super) fn is_http_push(&self) -> bool {
        *self == Self::Builtin(builtin::HTTP_PUSH)
    }

    /// Its code arrives apart from the config, so a config is never refused for it.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Cluster(_) | Self::Registry(_))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Builtin(name) => f.write_str(name),
            Self::Cluster(name) => write!(f, "cluster:{name}"),
            Self::Registry(artifact) => write!(f, "oci://{}", artifact.reference),
        }
    }
}

impl Registries {
    fn artifact(&self, after_scheme: &str) -> Option<Artifact> {
        let text = after_scheme.strip_prefix("//")?;
        let reference: Reference = text.parse().ok()?;
        // The parser takes a name without a host for one of Docker Hub's, which anyone may register.
        let (host, _) = text
            .split_once('/')
            .filter(|(host, _)| *host == reference.registry())?;
        let registry = self.keys.registries.get(host).cloned().unwrap_or_default();
        Some(Artifact {
            uses_tls: registry.tls.unwrap_or(!is_loopback(host)),
            credentials: registry.username.zip(registry.password),
            certificates: self.certificates.clone(),
            refresh: self.keys.refresh.0,
            reference,
        })
    }
}

fn is_loopback(authority: &str) -> bool {
    let host = authority.split(':').next().unwrap_or_default();
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
