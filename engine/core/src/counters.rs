//! What a subscription counts for its metrics. The pipeline owns them, so none is atomic.

use std::ops::AddAssign;

use crate::policy::cost::Cost;

const BUCKETS: usize = 14;
const SECONDS: [f64; BUCKETS] = [
    1e-5, 5e-5, 2.5e-4, 0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 300.0, 3600.0,
];
const RATIOS: [f64; BUCKETS] = [
    0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 1.0, 3.0, 10.0,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallOutcome {
    Done,
    Retry,
    Reject,
    Unavailable,
    Trap,
    Fuel,
    Timeout,
    Memory,
    Output,
}

impl CallOutcome {
    /// Metric labels, in the order of the variants.
    pub const NAMES: [&str; 9] = [
        "done",
        "retry",
        "reject",
        "unavailable",
        "trap",
        "fuel",
        "timeout",
        "memory",
        "output",
    ];
}

/// How a message ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageOutcome {
    Done,
    DeadLettered,
    Skipped,
}

impl MessageOutcome {
    /// Metric labels, in the order of the variants.
    pub const NAMES: [&str; 3] = ["done", "dead_lettered", "skipped"];
}

/// Seconds, or else ratios.
#[derive(Clone, Debug, Default)]
pub struct Histogram<const OF_SECONDS: bool> {
    counts: [u64; BUCKETS + 1],
    pub sum: f64,
}

impl<const OF_SECONDS: bool> Histogram<OF_SECONDS> {
    const BOUNDS: [f64; BUCKETS] = if OF_SECONDS { SECONDS } else { RATIOS };

    pub fn observe(&mut self, value: f64) {
        self.counts[Self::BOUNDS.iter().filter(|&&bound| value > bound).count()] += 1;
        self.sum += value;
    }

    /// Each bucket's upper bound and its own count. The last bound is `f64::MAX`.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        Self::BOUNDS
            .into_iter()
            .chain([f64::MAX])
            .zip(self.counts)
            .collect()
    }
}

impl<const OF_SECONDS: bool> AddAssign for Histogram<OF_SECONDS> {
    fn add_assign(&mut self, other: Self) {
        add_each(&mut self.counts, other.counts);
        self.sum += other.sum;
    }
}

fn add_each<const N: usize>(totals: &mut [u64; N], more: [u64; N]) {
    totals
        .iter_mut()
        .zip(more)
        .for_each(|(total, more)| *total += more);
}

/// `docs/reference/metrics.md` says what each one means.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub messages: [u64; MessageOutcome::NAMES.len()],
    pub calls: [u64; CallOutcome::NAMES.len()],
    pub input_bytes: u64,
    pub outputs: u64,
    pub output_bytes: u64,
    pub state_changes: u64,
    pub timers_fired: u64,
    pub restored_records: u64,
    pub table_records_passed_over: u64,
    pub fuel: u64,
    pub running_seconds: f64,
    pub waiting_seconds: f64,
    pub predicted_seconds: f64,
    pub actual_seconds: f64,
    pub call_duration: Histogram<true>,
    pub message_age: Histogram<true>,
    pub prediction_error: Histogram<false>,
    pub batch_duration: Histogram<true>,
    pub batch_messages: u64,
    pub batch_splits: u64,
    pub too_old: u64,
    pub iterator_stops: u64,
    pub refetched: u64,
    pub rewinds: u64,
    pub offsets_lost: u64,
    pub rebalances: u64,
    pub commits: u64,
    pub commit_failures: u64,
    pub transactions_committed: u64,
    pub transactions_aborted: u64,
    pub transactions_lost: u64,
    pub transaction_duration: Histogram<true>,
    pub kafka_errors: u64,
}

impl Counters {
    pub fn failed_calls(&self) -> u64 {
        self.calls.iter().sum::<u64>() - self.calls[CallOutcome::Done as usize]
    }

    pub(crate) fn count_call(&mut self, outcome: CallOutcome) {
        self.calls[outcome as usize] += 1;
    }

    pub(crate) fn count_cost(&mut self, cost: Cost, predicted: Option<f64>) {
        let running = cost.running.as_secs_f64();
        let waiting = cost.waiting.as_secs_f64();
        let actual = running + waiting;
        self.fuel = self.fuel.wrapping_add(cost.fuel);
        self.running_seconds += running;
        self.waiting_seconds += waiting;
        self.call_duration.observe(actual);
        if let Some(predicted) = predicted {
            self.predicted_seconds += predicted;
            self.actual_seconds += actual;
            self.prediction_error
                .observe((predicted - actual).abs() / actual.max(1e-9));
        }
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        macro_rules! add {
            ($($field:ident),*) => {
                // Spelt out in full, so that a new field cannot be forgotten here.
                let Self { messages, calls, fuel, $($field),* } = other;
                add_each(&mut self.messages, messages);
                add_each(&mut self.calls, calls);
                self.fuel = self.fuel.wrapping_add(fuel);
                $(self.$field += $field;)*
            };
        }
        add!(
            input_bytes,
            outputs,
            output_bytes,
            state_changes,
            timers_fired,
            restored_records,
            table_records_passed_over,
            running_seconds,
            waiting_seconds,
            predicted_seconds,
            actual_seconds,
            call_duration,
            message_age,
            prediction_error,
            batch_duration,
            batch_messages,
            batch_splits,
            too_old,
            iterator_stops,
            refetched,
            rewinds,
            offsets_lost,
            rebalances,
            commits,
            commit_failures,
            transactions_committed,
            transactions_aborted,
            transactions_lost,
            transaction_duration,
            kafka_errors
        );
    }
}
