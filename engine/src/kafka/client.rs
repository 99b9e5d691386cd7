//! Owners for librdkafka's handle, queues and events.

use std::ffi::{CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::bindings as rd;
use rdkafka::error::KafkaError;

use super::callbacks::{self, Context};
use super::error::{c_string, check, from_code, take_error, text};
use super::report::Loans;
use super::{Error, Waker};
use crate::config::{PasswordUser, Properties};

#[derive(Clone, Copy)]
pub(super) enum Role {
    Consumer,
    Producer,
}

struct Handle {
    raw: NonNull<rd::rd_kafka_t>,
    context: Box<Context>,
    username: CString,
}

// SAFETY: librdkafka's handles may be used from any thread, and from several at once.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: every queue and topic holds the client, so none is left. The context is dropped
        // after this call, which ends the threads that log.
        unsafe {
            rd::rd_kafka_destroy_flags(self.raw.as_ptr(), rd::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE)
        }
    }
}

pub(super) struct Client {
    /// `None` only while it is dropped.
    handle: Option<Handle>,
    pub loans: Mutex<Loans>,
}

impl Client {
    /// `config` is made from `user`.
    pub fn new(
        role: Role,
        config: &ClientConfig,
        subscription: &Arc<str>,
        user: &Properties,
    ) -> Result<Arc<Self>, Error> {
        user.check_login()
            .map_err(|problem| Error::other(problem.to_string()))?;
        let client = Self::create(role, config, subscription, user, true)?;
        user.renewed_password.follow(&client);
        Ok(client)
    }

    /// Has librdkafka judge a config, with a client that reaches neither a broker nor a source of tokens.
    pub fn try_out(role: Role, mut config: ClientConfig, user: &Properties) -> Result<(), Error> {
        config.remove("bootstrap.servers").set("log_level", "0");
        Self::create(role, &config, &"(check)".into(), user, false).map(drop)
    }

    fn create(
        role: Role,
        config: &ClientConfig,
        subscription: &Arc<str>,
        user: &Properties,
        gets_tokens: bool,
    ) -> Result<Arc<Self>, Error> {
        // The crate's own error quotes the value. `check_subscription` gives the details.
        let config = config.create_native_config().map_err(|error| match error {
            KafkaError::ClientConfig(_, _, name, _) => {
                Error::other(format!("the property `{name}` is not valid"))
            }
            _ => Error::other("a property holds a NUL character"),
        })?;
        let username = c_string(user.get("sasl.username").unwrap_or_default())?;
        let context = Box::new(Context {
            subscription: subscription.clone(),
            secrets: user.secrets.clone(),
            token_source: user.token_source.clone().filter(|_| gets_tokens),
            has_lost_connection: false.into(),
            connections: Default::default(),
        });
        let (kind, events) = match role {
            Role::Consumer => (
                rd::rd_kafka_type_t::RD_KAFKA_CONSUMER,
                rd::RD_KAFKA_EVENT_REBALANCE | rd::RD_KAFKA_EVENT_OFFSET_COMMIT,
            ),
            Role::Producer => (
                rd::rd_kafka_type_t::RD_KAFKA_PRODUCER,
                rd::RD_KAFKA_EVENT_DR,
            ),
        };
        let uses_tokens = user.uses_tokens();
        // With no source, the callback does nothing but take the place of librdkafka's own.
        let has_own_callback = user.token_source.is_some() || (user.uses_oidc() && !gets_tokens);
        let mut reason: [c_char; 512] = [0; 512];
        // SAFETY: the config is alive, and the context outlives the handle that points to it.
        let raw = unsafe {
            rd::rd_kafka_conf_set_events(config.ptr(), events | rd::RD_KAFKA_EVENT_ERROR);
            let context = std::ptr::from_ref(&*context).cast_mut().cast();
            rd::rd_kafka_conf_set_opaque(config.ptr(), context);
            rd::rd_kafka_conf_set_log_cb(config.ptr(), Some(callbacks::log));
            rd::rd_kafka_conf_interceptor_add_on_new(
                config.ptr(),
                c"wasmill".as_ptr(),
                Some(callbacks::count_connections),
                context,
            );
            if has_own_callback {
                rd::rd_kafka_conf_set_oauthbearer_token_refresh_cb(
                    config.ptr(),
                    Some(callbacks::refresh_token),
                );
            }
            rd::rd_kafka_conf_enable_sasl_queue(config.ptr(), uses_tokens.into());
            rd::rd_kafka_new(kind, config.ptr(), reason.as_mut_ptr(), reason.len())
        };
        let Some(raw) = NonNull::new(raw) else {
            // SAFETY: librdkafka wrote a C string.
            return Err(Error::other(
                user.secrets.hide(&unsafe { text(reason.as_ptr()) }),
            ));
        };
        // The handle now owns the config.
        let _ = ManuallyDrop::new(config);
        let client = Arc::new(Self {
            handle: Some(Handle {
                raw,
                context,
                username,
            }),
            loans: Mutex::default(),
        });
        if uses_tokens {
            // Tokens are then refreshed by librdkafka's own thread, even while nobody polls.
            // SAFETY: the handle is alive, and the error object is ours.
            unsafe { take_error(rd::rd_kafka_sasl_background_callbacks_enable(client.raw()))? };
        }
        Ok(client)
    }

    pub fn raw(&self) -> *mut rd::rd_kafka_t {
        self.handle
            .as_ref()
            .map_or(std::ptr::null_mut(), |handle| handle.raw.as_ptr())
    }

    /// Whether any connection has ever failed. A closed one raises no event, and only the log tells.
    pub fn has_lost_connection(&self) -> bool {
        let handle = self.handle.as_ref();
        handle.is_some_and(|handle| handle.context.has_lost_connection.load(Relaxed))
    }

    /// How many of its connections to this broker were closed as soon as they were set up.
    pub fn dropped_connections(&self, broker: i32) -> u32 {
        let count = |handle: &Handle| Some(handle.context.connections.lock().get(&broker)?.dropped);
        self.handle.as_ref().and_then(count).unwrap_or(0)
    }

    pub fn hide(&self, text: &str) -> String {
        self.handle
            .as_ref()
            .map(|handle| handle.context.secrets.hide(text).into_owned())
            .unwrap_or_default()
    }
}

/// Connections that are open stay so. The next login has the new password.
impl PasswordUser for Client {
    fn use_password(&self, password: &str) {
        if let (Some(handle), Ok(password)) = (&self.handle, c_string(password)) {
            // SAFETY: the handle is alive, and copies the strings. It fails only for a null one.
            let _ = unsafe {
                take_error(rd::rd_kafka_sasl_set_credentials(
                    self.raw(),
                    handle.username.as_ptr(),
                    password.as_ptr(),
                ))
            };
        }
    }
}

impl Drop for Client {
    /// Destroying a handle has no deadline, and takes long with the brokers down.
    fn drop(&mut self) {
        // In this order, since the handle may read what it has borrowed for as long as it lives.
        let remains = (self.handle.take(), std::mem::take(self.loans.get_mut()));
        // If no thread can be had, the closure is dropped here, which does the same work.
        let _ = std::thread::Builder::new()
            .name("kafka-close".into())
            .spawn(move || drop(remains));
    }
}

pub(super) struct Queue {
    raw: NonNull<rd::rd_kafka_queue_t>,
    waker: Option<Arc<Waker>>,
    pub client: Arc<Client>,
}

// SAFETY: a queue has its own lock.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    /// Wakes `waker` whenever the queue stops being empty.
    ///
    /// # Safety
    /// `raw` is null, or a queue of `client` that the caller owns.
    pub unsafe fn new(
        client: &Arc<Client>,
        raw: *mut rd::rd_kafka_queue_t,
        waker: Option<Arc<Waker>>,
    ) -> Result<Self, Error> {
        unsafe extern "C" fn wake(_: *mut rd::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: the queue holds the waker until this callback is removed.
            unsafe { &*waker.cast::<Waker>() }.wake();
        }
        let raw = NonNull::new(raw).ok_or_else(|| Error::other("librdkafka has no such queue"))?;
        if let Some(waker) = &waker {
            // SAFETY: the queue is alive, and `drop` removes the callback before the waker goes.
            unsafe {
                rd::rd_kafka_queue_cb_event_enable(
                    raw.as_ptr(),
                    Some(wake),
                    Arc::as_ptr(waker).cast_mut().cast(),
                )
            };
        }
        Ok(Self {
            raw,
            waker,
            client: client.clone(),
        })
    }

    pub fn raw(&self) -> *mut rd::rd_kafka_queue_t {
        self.raw.as_ptr()
    }

    pub fn poll(&self, timeout_ms: i32) -> Option<Event<'_>> {
        // SAFETY: the queue is alive.
        let raw = NonNull::new(unsafe { rd::rd_kafka_queue_poll(self.raw(), timeout_ms) })?;
        Some(Event {
            raw,
            client: &self.client,
        })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is ours. The callback runs under the queue's lock, so none is under
        // way once it has been removed.
        unsafe {
            if self.waker.is_some() {
                rd::rd_kafka_queue_cb_event_enable(self.raw(), None, std::ptr::null_mut());
            }
            rd::rd_kafka_queue_destroy(self.raw());
        }
    }
}

pub(super) struct Event<'a> {
    raw: NonNull<rd::rd_kafka_event_t>,
    client: &'a Client,
}

impl Event<'_> {
    pub fn raw(&self) -> *mut rd::rd_kafka_event_t {
        self.raw.as_ptr()
    }

    pub fn kind(&self) -> rd::rd_kafka_event_type_t {
        // SAFETY: the event is alive.
        unsafe { rd::rd_kafka_event_type(self.raw()) }
    }

    pub fn code(&self) -> rd::rd_kafka_resp_err_t {
        // SAFETY: the event is alive.
        unsafe { rd::rd_kafka_event_error(self.raw()) }
    }

    pub fn result(&self) -> Result<(), Error> {
        check(self.code()).map_err(|_| {
            // SAFETY: the event is alive, and so is the string that it owns.
            let reason = unsafe { text(rd::rd_kafka_event_error_string(self.raw())) };
            let mut error = from_code(self.code(), self.client.hide(&reason));
            // SAFETY: only an error event is asked whether it is fatal.
            error.fatal = self.kind() == rd::RD_KAFKA_EVENT_ERROR
                && unsafe { rd::rd_kafka_event_error_is_fatal(self.raw()) } != 0;
            error
        })
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        unsafe { rd::rd_kafka_event_destroy(self.raw()) }
    }
}
