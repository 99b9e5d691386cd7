//! Predicts what a call will cost from the calls before it.

use std::time::Duration;

/// The weight of the newest call in each running average.
const GAIN: f64 = 1.0 / 8.0;
/// A call is a spike when it takes this many times what was expected...
const SPIKE_RATIO: f64 = 2.0;
/// ...and this many seconds more, which is longer than the operating system usually parks a thread.
const SPIKE_FLOOR: f64 = 0.02;
/// The part of a spike that is still remembered after one more call.
const SPIKE_DECAY: f64 = 0.9;
/// One call may claim at most this many times the present price of fuel. A parked thread then
/// barely moves the price, while a lasting slowdown still gets through in a few calls.
const PRICE_STEP: f64 = 3.0;
const CLASSES: usize = u32::BITS as usize;

/// What one call was measured to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub fuel: u64,
    /// Time on a worker thread.
    pub running: Duration,
    /// Time suspended in a host call, such as a sleep.
    pub waiting: Duration,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.fuel = self.fuel.saturating_add(other.fuel);
        self.running += other.running;
        self.waiting += other.waiting;
    }
}

impl Cost {
    pub fn time(&self) -> Duration {
        self.running + self.waiting
    }

    /// One message's part in the call for a batch of `count`.
    pub fn share(&self, count: usize) -> Self {
        Self {
            fuel: self.fuel / count as u64,
            running: self.running / count as u32,
            waiting: self.waiting / count as u32,
        }
    }
}

/// The average size and fuel of the messages whose sizes share a power of two.
#[derive(Clone, Copy, Debug, Default)]
struct Point {
    size: f64,
    fuel: f64,
}

impl Point {
    fn slope_to(self, other: Point) -> f64 {
        (other.fuel - self.fuel) / (other.size - self.size)
    }
}

/// Time = fuel for this size × seconds per fuel + waiting, and never less than a recent spike.
///
/// Fuel is the same on a busy machine as on an idle one, so the curve of fuel over size stays
/// sharp, and one shared figure follows the speed of the machine.
#[derive(Clone, Debug, Default)]
pub(crate) struct CostModel {
    points: [Point; CLASSES],
    /// Bit `n` is set when `points[n]` holds data.
    known: u32,
    fuel: f64,
    running: f64,
    waiting: f64,
    spike: f64,
}

impl CostModel {
    /// Whether the model has seen a call.
    pub fn is_warm(&self) -> bool {
        self.known != 0
    }

    /// The time in seconds that a message of `size` bytes is expected to take.
    pub fn predict(&self, size: usize) -> f64 {
        self.expected(size).max(self.spike)
    }

    /// Learns from a call, and returns what would have been predicted for it.
    pub fn observe(&mut self, size: usize, cost: Cost) -> Option<f64> {
        let fuel = cost.fuel.max(1) as f64;
        let waiting = cost.waiting.as_secs_f64();
        let running = cost.running.as_secs_f64();
        let predicted = if self.is_warm() {
            let expected = self.expected(size);
            let predicted = expected.max(self.spike);
            self.remember_spike(expected, running + waiting);
            let running = running.min(PRICE_STEP * fuel * self.price());
            blend(&mut self.fuel, fuel);
            blend(&mut self.running, running);
            blend(&mut self.waiting, waiting);
            Some(predicted)
        } else {
            self.fuel = fuel;
            self.running = running.max(1e-9);
            self.waiting = waiting;
            None
        };

        let (size, class) = locate(size);
        let point = &mut self.points[class];
        if self.known & (1 << class) == 0 {
            *point = Point { size, fuel };
            self.known |= 1 << class;
        } else {
            blend(&mut point.size, size);
            blend(&mut point.fuel, fuel);
        }
        predicted
    }

    /// Starts again for new code. How slow the old code was lives on as a spike.
    pub fn restart(&mut self) {
        *self = Self {
            spike: self.spike.max(self.running + self.waiting),
            ..Self::default()
        };
    }

    fn remember_spike(&mut self, expected: f64, actual: f64) {
        // Flushed to zero, since arithmetic on ever smaller floats ends up slow.
        self.spike = if self.spike < 1e-9 {
            0.0
        } else {
            self.spike * SPIKE_DECAY
        };
        if actual > expected * SPIKE_RATIO && actual > expected + SPIKE_FLOOR {
            self.spike = self.spike.max(actual);
        }
    }

    fn price(&self) -> f64 {
        self.running / self.fuel
    }

    fn expected(&self, size: usize) -> f64 {
        if self.is_warm() {
            self.fuel_for(size) * self.price() + self.waiting
        } else {
            0.0
        }
    }

    /// Reads the curve: straight lines between the known points, continued with care beyond them.
    fn fuel_for(&self, size: usize) -> f64 {
        let (size, class) = locate(size);
        let own = if self.points[class].size <= size {
            1 << class
        } else {
            0
        };
        let below = self.known & (((1 << class) - 1) | own);
        let above = self.known & !below;
        match (self.highest(below), self.lowest(above)) {
            (Some((low, _)), Some((high, _))) => low.fuel + low.slope_to(high) * (size - low.size),
            (Some((last, rest)), None) => {
                let proportional = last.fuel / last.size;
                let slope = self
                    .highest(rest)
                    .map_or(proportional, |(other, _)| other.slope_to(last));
                last.fuel + slope.clamp(0.0, 2.0 * proportional) * (size - last.size)
            }
            (None, Some((first, rest))) => {
                let slope = self
                    .lowest(rest)
                    .map_or(0.0, |(other, _)| first.slope_to(other));
                first.fuel - slope.clamp(0.0, first.fuel / first.size) * (first.size - size)
            }
            (None, None) => 0.0,
        }
    }

    /// The largest point of a set of classes, and the set without it.
    fn highest(&self, set: u32) -> Option<(Point, u32)> {
        let class = set.checked_ilog2()?;
        Some((self.points[class as usize], set & !(1 << class)))
    }

    fn lowest(&self, set: u32) -> Option<(Point, u32)> {
        Some((
            *self.points.get(set.trailing_zeros() as usize)?,
            set & (set - 1),
        ))
    }
}

fn locate(size: usize) -> (f64, usize) {
    let size = u32::try_from(size).unwrap_or(u32::MAX).max(1);
    (f64::from(size), size.ilog2() as usize)
}

pub(crate) fn blend(average: &mut f64, sample: f64) {
    *average += GAIN * (sample - *average);
    if *average < 1e-12 {
        *average = 0.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cpu(fuel: u64, nanos_per_fuel: u64) -> Cost {
        Cost {
            fuel,
            running: Duration::from_nanos(fuel * nanos_per_fuel),
            waiting: Duration::ZERO,
        }
    }

    #[track_caller]
    fn assert_near(actual: f64, expected: f64, tolerance: f64) {
        assert!(
            (actual / expected - 1.0).abs() <= tolerance,
            "{actual} is not near {expected}"
        );
    }

    fn trained(fuel: impl Fn(usize) -> u64) -> CostModel {
        let mut random = fastrand::Rng::with_seed(1);
        let mut model = CostModel::default();
        for _ in 0..500 {
            let size = (100.0 * 1000f64.powf(random.f64())) as usize;
            model.observe(size, cpu(fuel(size), 1));
        }
        model
    }

    #[test]
    fn follows_fuel_that_grows_with_size() {
        let model = trained(|size| 20_000 + 80 * size as u64);
        for size in [50, 100, 3_000, 100_000, 1_000_000] {
            assert_near(
                model.predict(size),
                (20_000 + 80 * size) as f64 * 1e-9,
                0.02,
            );
        }
    }

    #[test]
    fn follows_a_curve_that_is_not_a_line() {
        let model = trained(|size| (size * size / 1000) as u64 + 1000);
        for size in [1_000, 7_000, 60_000] {
            assert_near(
                model.predict(size),
                (size * size / 1000 + 1000) as f64 * 1e-9,
                0.2,
            );
        }
    }

    #[test]
    fn a_slower_machine_seen_on_small_messages_raises_the_prediction_for_large_ones() {
        let mut model = trained(|size| 100 * size as u64);
        for _ in 0..100 {
            model.observe(200, cpu(20_000, 4));
        }
        assert_near(model.predict(50_000), 0.02, 0.05);
    }

    #[test]
    fn adds_waiting_time() {
        let mut model = CostModel::default();
        model.observe(
            100,
            Cost {
                waiting: Duration::from_millis(30),
                ..cpu(10_000_000, 1)
            },
        );
        assert_near(model.predict(100), 0.04, 0.001);
    }

    #[test]
    fn remembers_a_spike_and_lets_it_fade() {
        let mut model = trained(|_| 1000);
        model.observe(
            100,
            Cost {
                waiting: Duration::from_secs(2),
                ..cpu(1000, 1)
            },
        );
        assert_near(model.predict(100), 2.0, 0.001);
        model.observe(100, cpu(1000, 1));
        assert_near(model.predict(100), 1.8, 0.001);
        for _ in 0..300 {
            model.observe(100, cpu(1000, 1));
        }
        assert_near(model.predict(100), 1e-6, 0.01);
    }

    #[test]
    fn a_briefly_parked_thread_barely_moves_the_prediction() {
        let mut model = trained(|_| 50_000);
        model.observe(100, cpu(50_000, 100));
        assert_near(model.predict(100), 50e-6, 0.26);
    }

    #[test]
    fn a_restart_keeps_in_mind_that_the_work_was_slow() {
        let mut model = trained(|_| 1_000_000_000);
        model.restart();
        assert!(!model.is_warm());
        model.observe(100, cpu(1000, 1));
        assert_near(model.predict(100), 1.0, 0.001);
    }
}
