use std::fmt::{self, Display};
use std::time::Duration;

/// What a handler returns.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The ways in which a handler can decline a message.
///
/// `?` turns any [`std::error::Error`] into [`Failure::Retry`]. [`OrFail`] chooses another kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Another try may succeed. It spends one attempt. Without `after`, the subscription's backoff applies.
    Retry {
        reason: String,
        after: Option<Duration>,
    },
    /// No try will succeed, so `on_failure` applies at once.
    Reject { reason: String },
    /// Something that the handler needs is down. It spends no attempt, and slows the whole subscription.
    Unavailable {
        reason: String,
        after: Option<Duration>,
    },
}

impl Failure {
    pub fn retry(reason: impl Display) -> Self {
        Self::Retry {
            reason: reason.to_string(),
            after: None,
        }
    }

    pub fn reject(reason: impl Display) -> Self {
        Self::Reject {
            reason: reason.to_string(),
        }
    }

    pub fn unavailable(reason: impl Display) -> Self {
        Self::Unavailable {
            reason: reason.to_string(),
            after: None,
        }
    }

    /// Sets the wait before the next try. A rejection has no next try, and stays as it is.
    #[must_use]
    pub fn after(mut self, wait: Duration) -> Self {
        if let Self::Retry { after, .. } | Self::Unavailable { after, .. } = &mut self {
            *after = Some(wait);
        }
        self
    }

    pub fn reason(&self) -> &str {
        let (Self::Retry { reason, .. }
        | Self::Reject { reason }
        | Self::Unavailable { reason, .. }) = self;
        reason
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason())
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::retry(causes.fold(error.to_string(), |reason, cause| {
            format!("{reason}: {cause}")
        }))
    }
}

/// Turns a `None` or an `Err` into a failure of a chosen kind: `total.or_reject("no total")?`.
pub trait OrFail<T>: Sized {
    #[doc(hidden)]
    fn or_reason(self, context: &str) -> Result<T, String>;

    fn or_retry(self, context: &str) -> Result<T> {
        self.or_reason(context).map_err(Failure::retry)
    }

    fn or_reject(self, context: &str) -> Result<T> {
        self.or_reason(context).map_err(Failure::reject)
    }

    fn or_unavailable(self, context: &str) -> Result<T> {
        self.or_reason(context).map_err(Failure::unavailable)
    }
}

impl<T> OrFail<T> for Option<T> {
    fn or_reason(self, context: &str) -> Result<T, String> {
        self.ok_or_else(|| context.into())
    }
}

impl<T, E: Display> OrFail<T> for Result<T, E> {
    fn or_reason(self, context: &str) -> Result<T, String> {
        self.map_err(|error| format!("{context}: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_mark_retries_unless_another_kind_is_chosen() {
        let parse = |text: &str| -> Result<u8> { Ok(text.parse()?) };
        assert_eq!(
            parse("x"),
            Err(Failure::retry("invalid digit found in string"))
        );
        assert_eq!(
            "x".parse::<u8>().or_reject("bad id"),
            Err(Failure::reject("bad id: invalid digit found in string"))
        );
        assert_eq!(
            None::<u8>.or_unavailable("no rates"),
            Err(Failure::unavailable("no rates"))
        );
    }
}
