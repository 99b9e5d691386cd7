//! A handler's log calls, stdout and stderr, on their way to the engine's log.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::abi::Message;
use super::abi::host::Level;
use super::environment::Environment;
use crate::telemetry::{Trace, Traces};

const MAX_LINE: usize = 8 << 10;
/// What the engine adds to a line, roughly. Counting it keeps a flood of empty lines in bounds.
const LINE_OVERHEAD: usize = 100;
/// A subscription may log this many times `limits.log` a second, over all its calls.
const CALLS_PER_SECOND: usize = 16;
/// How much of the end of stderr is kept to explain a trap.
const STDERR_TAIL_BYTES: usize = 2 << 10;

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

/// One instance's log.
#[derive(Clone)]
pub(super) struct GuestLog(Arc<Shared>);

struct Shared {
    /// Something was written during this call.
    used: AtomicBool,
    /// Which of the `places` is that of the present call. It changes without the lock.
    index: AtomicUsize,
    call: Mutex<CallLog>,
}

struct CallLog {
    environment: Arc<Environment>,
    topic: String,
    /// The partition and offset of each message that went into the guest together, and of the present one.
    places: Vec<(i32, i64)>,
    place: Option<(i32, i64)>,
    /// Which part each is of the message at its place. Only signatures need that.
    parts: Vec<Option<Vec<u8>>>,
    attempt: u32,
    traces: Option<Arc<Traces>>,
    /// Unfinished lines, by stream.
    partial: [Vec<u8>; 2],
    stderr_tail: Vec<u8>,
    logged: usize,
    dropped: usize,
}

impl GuestLog {
    pub fn new(environment: &Arc<Environment>) -> Self {
        let call = CallLog {
            environment: environment.clone(),
            topic: String::new(),
            places: Vec::new(),
            place: None,
            parts: Vec::new(),
            attempt: 0,
            traces: None,
            partial: Default::default(),
            stderr_tail: Vec::new(),
            logged: 0,
            dropped: 0,
        };
        Self(Arc::new(Shared {
            used: AtomicBool::new(false),
            index: AtomicUsize::new(0),
            call: Mutex::new(call),
        }))
    }

    pub fn writer(&self, stream: Stream) -> Writer {
        Writer {
            log: self.clone(),
            stream,
        }
    }

    /// Tags the lines that follow with the first of these, which share their topic and attempt.
    pub fn begin(&self, messages: &[Message<'_>], traces: Option<&Arc<Traces>>) {
        let mut call = self.0.call.lock();
        messages[0].topic.clone_into(&mut call.topic);
        call.attempt = messages[0].attempt;
        call.traces = traces.cloned();
        call.places.clear();
        call.places.extend(
            messages
                .iter()
                .map(|message| (message.partition, message.offset)),
        );
        if !call.environment.config.credentials.signing_keys.is_empty() {
            let part = |message: &Message<'_>| {
                let mut headers = message.headers.iter();
                headers
                    .find(|header| header.key == super::PART_HEADER)?
                    .value
                    .map(Into::into)
            };
            call.parts = messages.iter().map(part).collect();
        }
        self.move_to(0);
    }

    /// Tags them with another of those messages.
    pub fn move_to(&self, index: usize) {
        self.0.index.store(index, Relaxed);
    }

    fn present(&self) -> MutexGuard<'_, CallLog> {
        let mut call = self.0.call.lock();
        call.place = call.places.get(self.0.index.load(Relaxed)).copied();
        call
    }

    /// The topic, partition and offset of the last message, and its attempt.
    pub fn message(&self) -> Option<((String, i32, i64), u32)> {
        let call = self.present();
        call.place
            .map(|(partition, offset)| ((call.topic.clone(), partition, offset), call.attempt))
    }

    /// Names the present message, the same on every try and node.
    pub fn message_id(&self) -> String {
        let call = self.present();
        let (partition, offset) = call.place.unwrap_or_default();
        let id = format!("{}:{partition}:{offset}", call.topic);
        match call.parts.get(self.0.index.load(Relaxed)) {
            Some(Some(part)) => format!("{id}:{}", part.escape_ascii()),
            _ => id,
        }
    }

    /// What continues the present message's trace, if it is in one.
    pub fn trace_headers(&self) -> Vec<(&'static str, String)> {
        self.present()
            .trace()
            .into_iter()
            .flat_map(Trace::headers)
            .collect()
    }

    pub fn line(&self, level: Level, text: &str) {
        self.0.used.store(true, Relaxed);
        let mut call = self.present();
        if level == Level::Error {
            call.stderr_tail = call
                .environment
                .config
                .secrets
                .hide_and_cut(text, STDERR_TAIL_BYTES)
                .into();
        }
        call.emit(level, text.as_bytes());
    }

    /// Ends a call, and returns the last of what it wrote to stderr or logged as an error.
    pub fn end(&self) -> String {
        if !self.0.used.load(Relaxed) {
            return String::new();
        }
        self.0.used.store(false, Relaxed);
        let mut call = self.present();
        [Stream::Stdout, Stream::Stderr]
            .into_iter()
            .for_each(|stream| call.flush(stream));
        if call.dropped > 0 {
            call.environment
                .log
                .dropped
                .fetch_add(call.dropped as u64, Relaxed);
            // A call that could log nothing is only counted, or these notices would be the flood.
            if call.logged > 0 {
                let subscription = &*call.environment.subscription;
                let dropped_bytes = call.dropped;
                tracing::warn!(
                    subscription,
                    dropped_bytes,
                    "the handler's log was cut at `limits.log`"
                );
            }
        }
        call.logged = 0;
        call.dropped = 0;
        let stderr_tail = std::mem::take(&mut call.stderr_tail);
        // Twice what is shown was kept, so that the cut comes after secrets are hidden.
        let stderr_tail = String::from_utf8_lossy(&stderr_tail);
        let stderr_tail = call.environment.config.secrets.hide(&stderr_tail);
        stderr_tail
            [stderr_tail.ceil_char_boundary(stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES))..]
            .trim()
            .to_owned()
    }

    fn write(&self, stream: Stream, bytes: &[u8]) {
        self.0.used.store(true, Relaxed);
        let mut call = self.present();
        if let Stream::Stderr = stream {
            call.stderr_tail
                .extend_from_slice(&bytes[bytes.len().saturating_sub(2 * STDERR_TAIL_BYTES)..]);
            let excess = call.stderr_tail.len().saturating_sub(2 * STDERR_TAIL_BYTES);
            call.stderr_tail.drain(..excess);
        }
        if call.is_full() {
            call.dropped += bytes.len();
            return;
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let partial = &mut call.partial[stream as usize];
            partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") || partial.len() >= MAX_LINE {
                call.flush(stream);
            }
        }
    }
}

impl CallLog {
    fn trace(&self) -> Option<&Trace> {
        let traces = self.traces.as_ref()?;
        if self.environment.config.is_batched {
            return traces.of_batch();
        }
        let (_, offset) = self.place?;
        traces.at_offset(offset)
    }

    fn is_full(&self) -> bool {
        self.logged >= self.environment.config.limits.log.0
    }

    fn flush(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.partial[stream as usize]);
        if self.is_full() {
            self.dropped += line.len();
        } else if !line.trim_ascii().is_empty() {
            self.emit(
                if let Stream::Stderr = stream {
                    Level::Warn
                } else {
                    Level::Info
                },
                &line,
            );
        }
    }

    fn emit(&mut self, level: Level, line: &[u8]) {
        if level == Level::Debug && !tracing::enabled!(target: "handler", tracing::Level::DEBUG) {
            return;
        }
        let Environment {
            subscription,
            config,
            log,
            ..
        } = &*self.environment;
        let kept = line.len().min(MAX_LINE);
        if self.is_full()
            || log.charge(kept + LINE_OVERHEAD) >= config.limits.log.0 * CALLS_PER_SECOND
        {
            self.dropped += line.len();
            return;
        }
        self.logged += kept + LINE_OVERHEAD;
        self.dropped += line.len() - kept;

        // As a field the text is quoted and escaped, so it cannot pose as another line.
        let text = config
            .secrets
            .hide_and_cut(&String::from_utf8_lossy(line.trim_ascii_end()), MAX_LINE);
        let subscription = &**subscription;
        let text = &*text;
        let topic = self.place.map(|_| self.topic.as_str());
        let (partition, offset) = self.place.unzip();
        let trace_id = self.trace().map(Trace::id);
        match level {
            Level::Debug => {
                tracing::debug!(target: "handler", subscription, topic, partition, offset, trace_id, text)
            }
            Level::Info => {
                tracing::info!(target: "handler", subscription, topic, partition, offset, trace_id, text)
            }
            Level::Warn => {
                tracing::warn!(target: "handler", subscription, topic, partition, offset, trace_id, text)
            }
            Level::Error => {
                tracing::error!(target: "handler", subscription, topic, partition, offset, trace_id, text)
            }
        }
    }
}

/// Stdout or stderr. It never blocks and never fails.
#[derive(Clone)]
pub(super) struct Writer {
    log: GuestLog,
    stream: Stream,
}

impl IsTerminal for Writer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Writer {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.log.write(self.stream, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<std::io::Result<usize>> {
        self.log.write(self.stream, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
