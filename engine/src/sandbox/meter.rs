//! Times a call, slices it, and ends it at its timeout.
//!
//! A call's future is being polled (running), suspended until it is woken (waiting), or woken and
//! not yet polled (queued for a worker). Only the first two count. Fuel makes the guest yield, and
//! wasmtime's call hook runs at each yield and host call with the guest's stack live, so no epoch
//! timer is needed: that is about 15% faster.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;

const IDLE: u64 = u64::MAX;

#[derive(Debug, thiserror::Error)]
#[error("timed out")]
pub(super) struct TimedOut;

/// Shared by one instance's calls, its hook and its waker. Times are nanoseconds since `epoch`.
pub(super) struct Meter {
    epoch: Instant,
    pub(super) slice_start: AtomicU64,
    /// The present call's time up to `counted_to`. In a pack, a call can begin in the middle of a poll.
    running: AtomicU64,
    waiting: AtomicU64,
    counted_to: AtomicU64,
    /// When the call times out, if it runs on without a break.
    pub(super) deadline: AtomicU64,
    exempt_waits: Mutex<ExemptWaits>,
    /// When the present call began, or `IDLE`.
    began: AtomicU64,
    fuel_given: AtomicU64,
    /// As of the guest's last yield or host call.
    pub(super) fuel_left: AtomicU64,
    /// The guest is suspended in a host call.
    in_host: AtomicBool,
    /// A trace wants the stack.
    pub(super) backtrace_requested: AtomicBool,
    /// The thread and the stack that were seen then.
    pub(super) seen: Mutex<Option<(String, Vec<String>)>>,
    /// The requests that the host is making for the guest.
    notes: Mutex<Vec<Arc<str>>>,
    wake: Mutex<WakeState>,
}

#[derive(Default)]
struct WakeState {
    task: Option<Waker>,
    /// When the call was first woken since its last poll.
    woken_at: Option<Instant>,
}

/// Waits for the node's memory or connections, which are not the call's own doing.
#[derive(Default)]
struct ExemptWaits {
    /// How many are under way, and since when there has been one.
    open: Option<(u32, Instant)>,
    closed: Duration,
}

/// Runs a closure when it is dropped.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

pub(super) struct Timed<T> {
    pub result: T,
    pub running: Duration,
    pub waiting: Duration,
    pub ended: Instant,
}

impl<T> Timed<T> {
    /// The result, and the times alone.
    pub fn split(self) -> (T, Timed<()>) {
        let times = Timed {
            result: (),
            running: self.running,
            waiting: self.waiting,
            ended: self.ended,
        };
        (self.result, times)
    }

    pub fn with<U>(self, result: U) -> Timed<U> {
        self.map(|_| result)
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Timed<U> {
        Timed {
            result: change(self.result),
            running: self.running,
            waiting: self.waiting,
            ended: self.ended,
        }
    }
}

impl Wake for Meter {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let WakeState { task, woken_at } = &mut *self.wake.lock();
        woken_at.get_or_insert_with(Instant::now);
        task.iter().for_each(Waker::wake_by_ref);
    }
}

impl Meter {
    pub fn new() -> Self {
        Self {
            epoch: Instant::now(),
            slice_start: AtomicU64::new(0),
            running: AtomicU64::new(0),
            waiting: AtomicU64::new(0),
            counted_to: AtomicU64::new(0),
            deadline: AtomicU64::new(u64::MAX),
            exempt_waits: Mutex::default(),
            began: AtomicU64::new(IDLE),
            fuel_given: AtomicU64::new(0),
            fuel_left: AtomicU64::new(0),
            in_host: false.into(),
            backtrace_requested: false.into(),
            seen: Mutex::default(),
            notes: Mutex::default(),
            wake: Mutex::default(),
        }
    }

    pub(super) fn nanos(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.epoch).as_nanos() as u64
    }

    fn begin(&self, now: u64) {
        self.began.store(now, Relaxed);
        self.running.store(0, Relaxed);
        self.waiting.store(0, Relaxed);
    }

    /// The call runs from `now` on, and times out once it has taken `timeout` in all.
    fn run_from(&self, now: u64, timeout: Duration) {
        let timeout = u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX);
        let left = timeout.saturating_sub(self.running.load(Relaxed) + self.waiting.load(Relaxed));
        self.counted_to.store(now, Relaxed);
        self.deadline.store(now.saturating_add(left), Relaxed);
    }

    /// Counts the time that the call has run up to now, which is given in both forms.
    fn count_to(&self, now: u64, ended: Instant) -> Timed<()> {
        let running =
            self.running.load(Relaxed) + now.saturating_sub(self.counted_to.load(Relaxed));
        self.running.store(running, Relaxed);
        Timed {
            result: (),
            running: Duration::from_nanos(running),
            waiting: Duration::from_nanos(self.waiting.load(Relaxed)),
            ended,
        }
    }

    /// Ends one call of a pack and begins the next, while the guest runs.
    pub fn lap(&self, timeout: Duration) -> Result<Timed<()>, TimedOut> {
        let ended = Instant::now();
        let now = self.nanos(ended);
        if now >= self.deadline.load(Relaxed) {
            return Err(TimedOut);
        }
        let times = self.count_to(now, ended);
        self.begin(now);
        self.run_from(now, timeout);
        Ok(times)
    }

    /// Waiting is off the clock until the result is dropped.
    pub fn exempt_wait(&self) -> impl Send {
        {
            let mut waits = self.exempt_waits.lock();
            let (count, _) = waits.open.get_or_insert((0, Instant::now()));
            *count += 1;
        }
        Finally(move || {
            let ExemptWaits { open, closed } = &mut *self.exempt_waits.lock();
            open.iter_mut().for_each(|(count, _)| *count -= 1);
            *closed += open
                .take_if(|(count, _)| *count == 0)
                .map_or(Duration::ZERO, |(_, since)| since.elapsed());
        })
    }

    fn exempted(&self, now: Instant) -> Duration {
        let ExemptWaits { open, closed } = *self.exempt_waits.lock();
        closed
            + open.map_or(Duration::ZERO, |(_, since)| {
                now.saturating_duration_since(since)
            })
    }

    /// Says what the guest may be waiting for, until the result is dropped.
    pub fn note(&self, text: String) -> impl Send {
        let text: Arc<str> = text.into();
        self.notes.lock().push(text.clone());
        Finally(move || self.notes.lock().retain(|note| !Arc::ptr_eq(note, &text)))
    }

    pub fn give_fuel(&self, fuel: u64) -> u64 {
        self.fuel_given.store(fuel, Relaxed);
        self.fuel_left.store(fuel, Relaxed);
        fuel
    }

    pub fn request_backtrace(&self) {
        *self.seen.lock() = None;
        self.backtrace_requested
            .store(self.began.load(Relaxed) != IDLE, Relaxed);
    }

    pub fn has_answered(&self) -> bool {
        !self.backtrace_requested.load(Relaxed)
            || self.in_host.load(Relaxed)
            || self.began.load(Relaxed) == IDLE
    }

    /// `None` between calls.
    pub fn snapshot(&self) -> Option<CallSnapshot> {
        let began = Some(self.began.load(Relaxed)).filter(|&began| began != IDLE)?;
        let (worker, backtrace) = self.seen.lock().clone().unzip();
        let waiting_for = self.in_host.load(Relaxed).then(|| {
            match (self.notes.lock().join(", "), self.exempt_waits.lock().open) {
                (requests, None) if requests.is_empty() => "wasi:io/poll, as in a sleep".into(),
                (requests, Some(_)) if requests.is_empty() => "`node.handler_memory`".into(),
                (requests, Some(_)) => format!("a connection for {requests}"),
                (requests, None) => requests,
            }
        });
        Some(CallSnapshot {
            attempt: 0,
            elapsed_ms: self.nanos(Instant::now()).saturating_sub(began) / 1_000_000,
            fuel: self
                .fuel_given
                .load(Relaxed)
                .saturating_sub(self.fuel_left.load(Relaxed)),
            waiting_for,
            worker,
            backtrace: backtrace.unwrap_or_default(),
        })
    }

    /// Whether the call was woken since its last poll. If so, the task is woken now.
    fn suspend(&self, task: &Waker) -> bool {
        let mut wake = self.wake.lock();
        wake.task
            .get_or_insert_with(|| task.clone())
            .clone_from(task);
        if wake.woken_at.is_some() {
            task.wake_by_ref();
        }
        wake.woken_at.is_some()
    }

    /// How long the call has waited for the host, since it was suspended.
    fn resume(&self, suspension: Suspension, now: Instant) -> Duration {
        let woken_at = self.wake.lock().woken_at.take().unwrap_or(now);
        let exempted = self.exempted(now).saturating_sub(suspension.exempted);
        woken_at
            .saturating_duration_since(suspension.since)
            .saturating_sub(exempted)
    }
}

struct Suspension {
    since: Instant,
    /// The total of exempt waits by then.
    exempted: Duration,
}

/// Drives the calls of one instance. One that ends in its first poll, as most do, takes no lock.
pub(super) struct CallTimer {
    pub meter: Arc<Meter>,
    /// Wakes the meter, which notes the time and passes it on.
    waker: Waker,
}

impl CallTimer {
    pub fn new(meter: Arc<Meter>) -> Self {
        Self {
            waker: Waker::from(meter.clone()),
            meter,
        }
    }

    /// The caller drops the call after a timeout, which is what ends one that waits in the host.
    pub async fn time<T>(
        &self,
        timeout: Duration,
        mut call: Pin<&mut impl Future<Output = wasmtime::Result<T>>>,
    ) -> Timed<wasmtime::Result<T>> {
        let meter = &*self.meter;
        let mut suspension = None;
        let mut alarm: Option<Pin<Box<tokio::time::Sleep>>> = None;
        let _idle = Finally(|| meter.began.store(IDLE, Relaxed));
        poll_fn(|task| {
            let start = Instant::now();
            let start_nanos = meter.nanos(start);
            meter.in_host.store(false, Relaxed);
            match suspension.take() {
                Some(suspension) => {
                    let waited = meter.resume(suspension, start).as_nanos() as u64;
                    meter.waiting.fetch_add(waited, Relaxed);
                }
                None => meter.begin(start_nanos),
            }
            meter.slice_start.store(start_nanos, Relaxed);
            meter.run_from(start_nanos, timeout);

            // Even with no time left the call is polled once more, so that the hook ends it with a
            // backtrace. Dropping the call would give none.
            let mut context = Context::from_waker(&self.waker);
            let poll = call.as_mut().poll(&mut context);
            let ended = Instant::now();
            let times = meter.count_to(meter.nanos(ended), ended);
            let left =
                Duration::from_nanos(meter.deadline.load(Relaxed).saturating_sub(start_nanos));
            let result = match poll {
                Poll::Ready(result) => result,
                Poll::Pending if left.is_zero() => Err(TimedOut.into()),
                Poll::Pending => {
                    suspension = Some(Suspension {
                        since: ended,
                        exempted: meter.exempted(ended),
                    });
                    if !meter.suspend(task.waker()) {
                        meter.in_host.store(true, Relaxed);
                        let sleep =
                            alarm.insert(Box::pin(tokio::time::sleep_until((start + left).into())));
                        if sleep.as_mut().poll(&mut context).is_ready() {
                            self.waker.wake_by_ref();
                        }
                    }
                    return Poll::Pending;
                }
            };
            Poll::Ready(times.with(result))
        })
        .await
    }
}

#[derive(JsonSchema, Serialize)]
#[schemars(rename = "Call")]
pub struct CallSnapshot {
    pub attempt: u32,
    pub elapsed_ms: u64,
    /// As of the guest's last yield or host call.
    pub fuel: u64,
    /// The pending host call, if the guest is suspended in one.
    pub waiting_for: Option<String>,
    /// These two are known if the guest has run since the trace was asked for. The innermost frame comes first.
    pub worker: Option<String>,
    pub backtrace: Vec<String>,
}
