//! Blocking work that a poller sends away, so that it can keep turning.

use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::kafka::Error;

/// One question at a time, asked again after a pause.
pub struct Errand<T> {
    answer: Option<oneshot::Receiver<Result<T, Error>>>,
    answered_at: Option<Instant>,
}

impl<T> Default for Errand<T> {
    fn default() -> Self {
        Self {
            answer: None,
            answered_at: None,
        }
    }
}

impl<T: Send + 'static> Errand<T> {
    /// Returns an answer that has arrived. If none is awaited and `pause` has passed since the
    /// last, sends off the work that `prepare` returns. Its end wakes the calling thread.
    pub fn poll<F>(
        &mut self,
        runtime: &Handle,
        pause: Duration,
        prepare: impl FnOnce() -> F,
    ) -> Option<Result<T, Error>>
    where
        F: FnOnce() -> Result<T, Error> + Send + 'static,
    {
        let Some(answer) = &mut self.answer else {
            if self.answered_at.is_none_or(|at| at.elapsed() >= pause) {
                let (work, caller, (reply, answer)) =
                    (prepare(), std::thread::current(), oneshot::channel());
                runtime.spawn_blocking(move || {
                    let _ = reply.send(work());
                    caller.unpark();
                });
                self.answer = Some(answer);
            }
            return None;
        };
        let result = match answer.try_recv() {
            Ok(result) => result,
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Closed) => Err(Error::other("a request to Kafka was cut short")),
        };
        *self = Self {
            answer: None,
            answered_at: Some(Instant::now()),
        };
        Some(result)
    }
}
