//! The adaptive iterator: a lane holds only the work that it expects to finish within the budget.

use std::time::{Duration, Instant};

use crate::policy::cost::{Cost, CostModel, blend};

/// The part of the budget that a lane fills. The rest absorbs ordinary error in the prediction,
/// so that only a real spike ends in a seek.
const FILL: f64 = 0.5;
pub(super) const MAX_CHAIN: usize = 32;

/// `max_poll_interval` less `safety_margin` percent.
pub fn budget(max_poll_interval: Duration, safety_margin: u8) -> Duration {
    max_poll_interval.mul_f64(f64::from(100 - safety_margin.min(100)) / 100.0)
}

/// The seconds of work that a lane may still take, while it goes through one batch.
pub(super) struct TimeRoom {
    seconds: f64,
    /// The last estimate, and the size that it was made for. It stands for sizes within an eighth of that.
    estimate: Option<(f64, usize)>,
}

impl TimeRoom {
    pub fn new(seconds: f64) -> Self {
        Self {
            seconds,
            estimate: None,
        }
    }

    /// Returns whether a message of this size was within it.
    pub fn take(&mut self, size: usize, iterator: &AdaptiveIterator) -> bool {
        self.estimate
            .take_if(|(_, known)| known.abs_diff(size) > size / 8);
        let (estimate, _) = *self
            .estimate
            .get_or_insert_with(|| (iterator.estimate(size), size));
        self.seconds -= estimate;
        self.seconds >= 0.0 && iterator.is_brief(estimate)
    }
}

/// One lane's sense of how long its messages take.
#[derive(Clone, Debug)]
pub(crate) struct AdaptiveIterator {
    /// `None` when the iterator is switched off.
    budget: Option<Duration>,
    model: CostModel,
    /// Seconds per message spent outside calls: queued for a worker, backing off, committing.
    /// It is no part of the handler's cost, but it uses up the budget all the same.
    delay: Option<f64>,
    /// How many calls run at once, on average, and how many may.
    width: f64,
    max_width: usize,
}

impl AdaptiveIterator {
    pub fn new(budget: Option<Duration>, max_width: usize) -> Self {
        Self {
            budget,
            model: CostModel::default(),
            delay: None,
            width: 1.0,
            max_width,
        }
    }

    /// The seconds of work that a lane may add to `count` messages of `bytes` in all.
    pub fn room(&self, count: usize, bytes: usize) -> f64 {
        match self.budget {
            None => f64::INFINITY,
            Some(_) if !self.model.is_warm() => -1.0,
            Some(budget) => {
                // A little more than has been seen, or the lane could never find out that more can run.
                let width = (self.width * 1.25 + 0.5).min(self.max_width as f64);
                budget.as_secs_f64() * FILL * width
                    - count as f64 * self.estimate(bytes / count.max(1))
            }
        }
    }

    /// Whether a message with this estimate may join others. One that is not would only cause a stop.
    fn is_brief(&self, estimate: f64) -> bool {
        self.budget
            .is_none_or(|budget| estimate <= budget.as_secs_f64() * FILL)
    }

    /// How many messages of one key may wait in turn while higher offsets start. A hand-over has
    /// `time` to finish them. A spike that comes later cannot undo them, so cheap ones are limited too.
    pub fn longest_chain(&self, size: usize, time: Duration) -> usize {
        let fitting = (time.as_secs_f64() / self.estimate(size)) as usize;
        self.budget
            .map_or(usize::MAX, |_| fitting.clamp(1, MAX_CHAIN))
    }

    /// The seconds that the call alone will take. `None` until one was measured.
    pub fn predict_call(&self, size: usize) -> Option<f64> {
        self.model.is_warm().then(|| self.model.predict(size))
    }

    /// The seconds that a message of `size` bytes will keep the lane busy.
    pub fn estimate(&self, size: usize) -> f64 {
        self.model.predict(size) + self.delay.unwrap_or(0.0)
    }

    /// Whether a message started now would end within the budget of the poll that brought it.
    pub fn fits(&self, size: usize, polled_at: Instant, now: Instant) -> bool {
        self.budget.is_none_or(|budget| {
            now.saturating_duration_since(polled_at).as_secs_f64() + self.estimate(size)
                <= budget.as_secs_f64()
        })
    }

    /// Learns from a call, and returns the seconds that were predicted for it.
    pub fn observe_call(&mut self, size: usize, cost: Cost) -> Option<f64> {
        // Runs are sized by the model even when the iterator is off.
        self.model
            .observe(size, cost)
            .filter(|_| self.budget.is_some())
    }

    /// A run has ended, of `width` that were under way. Each of its messages had this `delay`.
    pub fn observe_end(&mut self, delay: Duration, width: usize) {
        blend(&mut self.width, width as f64);
        let delay = delay.as_secs_f64();
        blend(self.delay.get_or_insert(delay), delay);
    }

    pub fn handler_changed(&mut self) {
        self.model.restart();
    }
}
