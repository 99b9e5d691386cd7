//! What librdkafka calls on its own threads: for its log, for tokens, and when a connection comes or goes.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use rdkafka::bindings::{self as rd, rd_kafka_resp_err_t as Code};
use tracing::{debug, info, warn};
use wasmill_core::sink::Connections;

use super::error::{c_string, text};
use super::{Error, token};
use crate::config::{Secrets, TokenSource};

/// One client's. It is the opaque pointer of that client's config.
pub(super) struct Context {
    pub subscription: Arc<str>,
    pub secrets: Secrets,
    pub token_source: Option<TokenSource>,
    pub has_lost_connection: AtomicBool,
    /// By the broker's id.
    pub connections: Mutex<BTreeMap<i32, Connections>>,
}

/// # Safety
/// `client` is null, or was made with a context that is still alive.
unsafe fn context_of<'a>(client: *const rd::rd_kafka_t) -> Option<&'a Context> {
    // SAFETY: the caller's promise.
    unsafe {
        rd::rd_kafka_opaque(client.as_ref()?)
            .cast::<Context>()
            .as_ref()
    }
}

pub(super) unsafe extern "C" fn log(
    client: *const rd::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    // SAFETY: the context outlives the client's threads, and the other two are C strings.
    let (context, facility, line) = unsafe { (context_of(client), text(facility), text(line)) };
    let Some(context) = context else { return };
    context
        .has_lost_connection
        .fetch_or(facility == "FAIL", Relaxed);
    let subscription = &*context.subscription;
    let detail = &*context.secrets.hide(&line);
    match (facility.as_str(), level) {
        // Failures arrive as events too. And one list of properties serves both kinds of client,
        // so each would complain of the other's.
        ("FAIL" | "CONFWARN", _) | (_, 5 | 6) => {
            debug!(subscription, facility, detail, "librdkafka")
        }
        (_, ..=4) => warn!(subscription, facility, detail, "librdkafka"),
        // Level 7 is sent only when the user sets the `debug` property.
        _ => info!(subscription, facility, detail, "librdkafka"),
    }
}

/// It is called at the start, at 80% of a token's lifetime, and 10 s after a failure, on a thread that may block.
pub(super) unsafe extern "C" fn refresh_token(
    client: *mut rd::rd_kafka_t,
    _config: *const c_char,
    _context: *mut c_void,
) {
    // SAFETY: the context outlives the client's threads.
    let context = unsafe { context_of(client) };
    let Some(source) = context.and_then(|context| context.token_source.as_ref()) else {
        return;
    };
    let result = token::get(source).and_then(|token| {
        let value = c_string(&token.value)?;
        let mut reason: [c_char; 512] = [0; 512];
        // SAFETY: the client is alive, and copies the strings. On failure it writes a C string.
        unsafe {
            let code = rd::rd_kafka_oauthbearer_set_token(
                client,
                value.as_ptr(),
                token.expires_at_millis(),
                c"wasmill".as_ptr(),
                null_mut(),
                0,
                reason.as_mut_ptr(),
                reason.len(),
            );
            match code {
                Code::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
                _ => Err(Error::other(text(reason.as_ptr()))),
            }
        }
    });
    if let Err(error) = result {
        let reason = c_string(&error.to_string()).unwrap_or_else(|_| c"it failed".into());
        // SAFETY: the client is alive, and copies the string.
        unsafe { rd::rd_kafka_oauthbearer_set_token_failure(client, reason.as_ptr()) };
    }
}

/// The log leaves out a failure that repeats, so only an interceptor sees every connection.
pub(super) unsafe extern "C" fn count_connections(
    client: *mut rd::rd_kafka_t,
    _config: *const rd::rd_kafka_conf_t,
    context: *mut c_void,
    _reason: *mut c_char,
    _reason_size: usize,
) -> Code {
    unsafe extern "C" fn on_state_change(
        _client: *mut rd::rd_kafka_t,
        broker: i32,
        _protocol: *const c_char,
        _host: *const c_char,
        _port: c_int,
        state: *const c_char,
        context: *mut c_void,
    ) -> Code {
        // SAFETY: the state is a C string, and the context outlives the client's threads.
        let (state, context) = unsafe { (CStr::from_ptr(state), &*context.cast::<Context>()) };
        let mut all = context.connections.lock();
        match state.to_bytes() {
            b"UP" => all.entry(broker).or_default().note_up(Instant::now()),
            b"DOWN" => all.entry(broker).or_default().note_down(Instant::now()),
            _ => {}
        }
        Code::RD_KAFKA_RESP_ERR_NO_ERROR
    }
    // SAFETY: the client is being made, which is when interceptors may be added.
    unsafe {
        rd::rd_kafka_interceptor_add_on_broker_state_change(
            client,
            c"wasmill".as_ptr(),
            Some(on_state_change),
            context,
        )
    }
}
