//! Why a request about the cluster was not carried out.

use crate::kafka::{self, LocateError};

/// Why nothing was done.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Off(&'static str),
    #[error("{0}")]
    Unavailable(String),
}

impl From<kafka::Error> for Refusal {
    fn from(error: kafka::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<LocateError> for Refusal {
    fn from(error: LocateError) -> Self {
        match error {
            LocateError::NoTimes => Self::Invalid(error.to_string()),
            LocateError::Kafka(error) => error.into(),
        }
    }
}

impl Refusal {
    pub(super) fn no_subscription(name: &str) -> Self {
        Self::Unknown(format!(
            "there is no subscription {:?}",
            format!("{name:.100}")
        ))
    }
}

/// Runs work that waits for the brokers, off the async threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Refusal::Unavailable(error.to_string()))?
}
