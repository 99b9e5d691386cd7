//! Why a handler's code cannot be used.

use crate::config::TermsError;
use crate::sandbox::{InitError, LoadError};

/// Why a handler cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it is larger than the limit of 128 MiB")]
    TooLarge,
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Init(#[from] InitError),
    #[error(transparent)]
    Terms(#[from] TermsError),
    #[error("nothing has been deployed yet; run `wasmill deploy {0} FILE`")]
    NotDeployed(String),
    #[error("its code is not on this node")]
    NotHere,
    #[error("{0}")]
    Unreachable(String),
    #[error("its code is damaged: it does not have its SHA-256")]
    Damaged,
    #[error("it is not an OCI artifact with one layer of type application/wasm")]
    NotAnArtifact,
}

impl Refusal {
    /// Whether the code was found, and would not start.
    pub(super) fn is_of_the_code(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Init(_))
    }
}

/// A panic in the compiler refuses the file, and no more.
pub(super) async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| LoadError::Compile(error.to_string()))?
}
