//! A transactional producer's calls. Each blocks, and needs another thread to take the delivery reports.

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::bindings as rd;
use rdkafka::bindings::rd_kafka_resp_err_t as Code;
use wasmill_core::action::OffsetCommit;

use super::client::Client;
use super::error::{c_string, take_error, text};
use super::settings::millis;
use super::{Error, ErrorKind, list};

const RETRY_AFTER: Duration = Duration::from_millis(100);

/// A consumer group, and the place that a member had in it at one moment.
pub struct Membership(NonNull<rd::rd_kafka_consumer_group_metadata_t>);

// SAFETY: it is a plain copy, which no client refers to.
unsafe impl Send for Membership {}

impl Membership {
    /// For a group that has no members.
    pub fn none_in(group: &str) -> Result<Self, Error> {
        // SAFETY: the name is alive, and is copied.
        Self::own(unsafe { rd::rd_kafka_consumer_group_metadata_new(c_string(group)?.as_ptr()) })
    }

    pub(super) fn of(consumer: &Client) -> Result<Self, Error> {
        // SAFETY: the handle is alive. The copy that it returns is ours, and so are its fields.
        unsafe {
            let membership = Self::own(rd::rd_kafka_consumer_group_metadata(consumer.raw()))?;
            let raw = membership.0.as_ptr();
            // A broker does not check a commit that names no member, so it would not fence this one.
            let is_member = rd::rd_kafka_consumer_group_metadata_generation_id(raw) >= 0
                && !text(rd::rd_kafka_consumer_group_metadata_member_id(raw)).is_empty();
            let outsider = || Error::new(ErrorKind::NotAMember, "the consumer is not in its group");
            is_member.then_some(membership).ok_or_else(outsider)
        }
    }

    fn own(raw: *mut rd::rd_kafka_consumer_group_metadata_t) -> Result<Self, Error> {
        NonNull::new(raw)
            .map(Self)
            .ok_or_else(|| Error::other("the consumer has no group"))
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // SAFETY: the object is ours.
        unsafe { rd::rd_kafka_consumer_group_metadata_destroy(self.0.as_ptr()) }
    }
}

#[derive(Clone)]
pub struct Transactions {
    pub(super) producer: Arc<Client>,
    pub(super) timeout: Duration,
}

impl Transactions {
    pub fn init(&self) -> Result<(), Error> {
        // SAFETY: `call` passes a handle that is alive.
        self.call(|raw, wait| unsafe { rd::rd_kafka_init_transactions(raw, wait) })
    }

    pub fn begin(&self) -> Result<(), Error> {
        // SAFETY: as above.
        self.call(|raw, _| unsafe { rd::rd_kafka_begin_transaction(raw) })
    }

    pub fn send_offsets(
        &self,
        commits: &[OffsetCommit],
        membership: &Membership,
    ) -> Result<(), Error> {
        let list = list::of_commits(commits)?;
        // SAFETY: as above, and the list and the membership are borrowed.
        self.call(|raw, wait| unsafe {
            rd::rd_kafka_send_offsets_to_transaction(raw, list.ptr(), membership.0.as_ptr(), wait)
        })
    }

    pub fn commit(&self) -> Result<(), Error> {
        // SAFETY: `call` passes a handle that is alive.
        self.call(|raw, wait| unsafe { rd::rd_kafka_commit_transaction(raw, wait) })
    }

    pub fn abort(&self) -> Result<(), Error> {
        // SAFETY: as above.
        self.call(|raw, wait| unsafe { rd::rd_kafka_abort_transaction(raw, wait) })
    }

    pub fn has_lost_connection(&self) -> bool {
        self.producer.has_lost_connection()
    }

    /// Why the open transaction must be aborted. Its records are only told that they were dropped,
    /// but any other call fails with the cause. This one asks no broker.
    pub fn cause_of_abort(&self) -> Option<Error> {
        // It is asked only once, since a step under way may be waiting for the caller.
        let impatient = Self {
            timeout: Duration::ZERO,
            ..self.clone()
        };
        impatient.begin().err().filter(|error| !error.fatal)
    }

    /// Repeats a call for as long as that may help, and the transaction can live. An error is fatal
    /// unless an abort gets over it.
    fn call(
        &self,
        call: impl Fn(*mut rd::rd_kafka_t, i32) -> *mut rd::rd_kafka_error_t,
    ) -> Result<(), Error> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let wait = deadline.saturating_duration_since(Instant::now());
            let raw = call(self.producer.raw(), millis(wait.max(RETRY_AFTER)));
            if raw.is_null() {
                return Ok(());
            }
            // SAFETY: the error object is ours, and alive until it is taken.
            let (code, is_retriable, is_abortable, error) = unsafe {
                (
                    rd::rd_kafka_error_code(raw),
                    rd::rd_kafka_error_is_retriable(raw) != 0,
                    rd::rd_kafka_error_txn_requires_abort(raw) != 0,
                    take_error(raw),
                )
            };
            if !is_retriable || Instant::now() + RETRY_AFTER >= deadline {
                return error.map_err(|error| {
                    let text = self.producer.hide(&format!("{error}{}", advice(code)));
                    let mut error = Error::new(error.kind, text);
                    error.fatal = !is_abortable;
                    error
                });
            }
            std::thread::sleep(RETRY_AFTER);
        }
    }
}

fn advice(code: Code) -> &'static str {
    match code {
        Code::RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            "; `wasmill check --acls` lists the ACL that it needs"
        }
        Code::RD_KAFKA_RESP_ERR__FENCED | Code::RD_KAFKA_RESP_ERR_PRODUCER_FENCED => {
            "; either its transaction outlasted `transaction.timeout.ms`, or another node has the same `node.id`"
        }
        _ => "",
    }
}
