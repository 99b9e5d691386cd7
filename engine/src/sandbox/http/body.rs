//! Bodies, which the host takes whole, so that a slow or careless guest never ties up a connection.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Frame, Incoming};
use hyper::header::HeaderValue;
use hyper::{HeaderMap, Response};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use wasmtime_wasi_http::{Error, WasiBody};

use super::MAX_FIELD_BYTES;
use super::pool::BorrowedConnection;

/// A body that takes longer than this arrives while the guest goes on. It may need only the status.
const BODY_PATIENCE: Duration = Duration::from_millis(50);
/// An announced length is not charged for, so it is believed only this far.
const MAX_RESERVED_BYTES: usize = 2 << 20;
/// A shorter token would be found in ordinary text.
const MIN_MASKED_BYTES: usize = 8;

/// `limits.http`: a permit for each byte of the bodies that the host holds for one instance.
#[derive(Clone)]
pub struct BodyBudget(Arc<Semaphore>);

/// A body that gives its part of the budget back once the guest has let go of it.
pub struct ChargedBody {
    body: Vec<u8>,
    charge: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for ChargedBody {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

/// How a response is taken.
pub struct Reading {
    pub silence: Duration,
    pub total: Duration,
    /// A server may echo the access token, which the guest must not see.
    pub token: Option<Arc<str>>,
}

impl BodyBudget {
    pub fn new(bytes: usize) -> Self {
        Self(Semaphore::new(bytes).into())
    }

    /// Room is made at once for the bytes that are `expected`.
    pub async fn collect(
        &self,
        mut stream: impl Body<Data = Bytes, Error = Error> + Unpin,
        expected: usize,
        silence: Duration,
        too_large: Error,
    ) -> Result<ChargedBody, Error> {
        let mut whole = ChargedBody {
            body: Vec::with_capacity(expected.min(MAX_RESERVED_BYTES)),
            charge: None,
        };
        while let Some(frame) = timeout(silence, stream.frame())
            .await
            .map_err(|_| Error::ConnectionReadTimeout)?
        {
            let Ok(data) = frame?.into_data() else {
                continue;
            };
            let count = u32::try_from(data.len()).unwrap_or(u32::MAX);
            match (
                self.0.clone().try_acquire_many_owned(count),
                &mut whole.charge,
            ) {
                (Ok(more), Some(charge)) => charge.merge(more),
                (Ok(first), none) => *none = Some(first),
                (Err(_), _) => return Err(too_large),
            }
            whole.body.extend_from_slice(&data);
        }
        Ok(whole)
    }

    /// Once a response has a status, nothing about it fails the request. The guest meets a body that
    /// is too large, too slow or cut short only if it reads on.
    pub async fn receive(
        self,
        response: Response<Incoming>,
        connection: BorrowedConnection,
        reading: Reading,
    ) -> Response<WasiBody> {
        let (mut head, body) = response.into_parts();
        let token = reading
            .token
            .filter(|token| token.len() >= MIN_MASKED_BYTES);
        head.headers = presentable(&head.headers, token.as_deref());
        let mut whole = Box::pin(async move {
            let body = body.map_err(|_| Error::HttpResponseIncomplete);
            let body = self.collect(body, 0, reading.silence, Error::HttpResponseBodySize(None));
            let body = timeout(reading.total, body).await;
            let mut whole = body.unwrap_or(Err(Error::ConnectionReadTimeout))?;
            connection.release().await;
            mask(&mut whole.body, token.as_deref());
            Ok(Bytes::from_owner(whole))
        });
        let body = match timeout(BODY_PATIENCE, &mut whole).await {
            Ok(Ok(bytes)) => Full::new(bytes).map_err(Error::from).boxed_unsync(),
            Ok(Err(error)) => one_frame(async { Err(error) }),
            // The task ends when the guest drops the response.
            Err(_) => one_frame(wasmtime_wasi::runtime::spawn(whole)),
        };
        Response::from_parts(head, body)
    }
}

fn one_frame(whole: impl Future<Output = Result<Bytes, Error>> + Send + 'static) -> WasiBody {
    let frames = futures_util::stream::once(async { whole.await.map(Frame::data) });
    http_body_util::StreamBody::new(frames).boxed_unsync()
}

/// Copies the headers that fit the limit, so that they do not keep the connection's whole buffer alive.
fn presentable(headers: &HeaderMap, token: Option<&str>) -> HeaderMap {
    let mut room = MAX_FIELD_BYTES;
    let copy = headers.iter().filter_map(|(name, value)| {
        room = room.checked_sub(name.as_str().len() + value.len())?;
        let mut value = value.as_bytes().to_owned();
        mask(&mut value, token);
        Some((name.clone(), HeaderValue::try_from(value).ok()?))
    });
    copy.collect()
}

fn mask(bytes: &mut [u8], token: Option<&str>) {
    let Some(token) = token else { return };
    for start in Vec::from_iter(memchr::memmem::find_iter(bytes, token)) {
        bytes[start..start + token.len()].fill(b'*');
    }
}
