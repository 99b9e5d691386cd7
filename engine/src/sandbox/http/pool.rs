//! The node's HTTP connections. hyper-util's own pool cannot limit how many it opens.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::{Request, Response, header};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use wasmtime_wasi_http::Error;

use super::connect::{Connection, Connector};
use crate::config::{self, HttpOrigin, Problem};

/// Under the minute after which load balancers commonly drop a silent connection.
const IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub connect: Duration,
    /// From sending the request to the head of the response.
    pub answer: Duration,
}

pub struct HttpClient {
    connector: Connector,
    max_connections: usize,
    connect_timeout: Duration,
    destinations: Mutex<HashMap<HttpOrigin, Arc<Destination>>>,
}

struct Destination {
    places: Arc<Semaphore>,
    /// With the time of their last use, the latest last. An HTTP/2 connection stays here while it is used.
    ready: Mutex<Vec<(Connection, Instant)>>,
    returned: Notify,
    /// Requests wait their turn here, so that none waits for ever.
    lease_queue: tokio::sync::Mutex<()>,
}

/// The connection that a response is arriving on. Dropping it closes an HTTP/1 connection.
pub struct BorrowedConnection(Arc<Destination>, Connection);

impl BorrowedConnection {
    /// Call it once the whole response has been read.
    pub async fn release(self) {
        if let Self(destination, Connection::Http1(mut sender)) = self
            // It never becomes ready if the server answered early and reads no more of the request.
            && let Ok(Ok(())) = timeout(Duration::from_millis(100), sender.ready()).await
        {
            destination.offer(Connection::Http1(sender));
        }
    }
}

impl HttpClient {
    pub fn new(config: &config::Config) -> Result<Arc<Self>, Problem> {
        let connector = Connector::new(&config.authorities.0).ok_or_else(|| {
            let help = "it needs PEM certificates, each starting with -----BEGIN CERTIFICATE-----";
            config
                .authorities
                .1
                .problem("this is not a file of certificates")
                .help(help)
        })?;
        Ok(Arc::new(Self {
            connector,
            max_connections: config.http.max_connections_per_destination.get() as usize,
            connect_timeout: config.http.connect_timeout.0,
            destinations: Mutex::default(),
        }))
    }

    /// What `queueing` returns is held for as long as the request waits for a connection to come free.
    pub(super) async fn send<Q>(
        &self,
        origin: &HttpOrigin,
        mut request: Request<Full<Bytes>>,
        times: Timeouts,
        queueing: impl Fn() -> Q,
    ) -> Result<(Response<Incoming>, BorrowedConnection), Error> {
        let destination = self.destination(origin);
        let uri = request.uri().clone();
        let host = request.headers_mut().remove(header::HOST);
        loop {
            let queued = queueing();
            let turn = destination.take_turn().await?;
            drop(queued);
            let (mut connection, is_new) = match turn {
                Ok(connection) => (connection, false),
                Err(place) => {
                    let time = times.connect.min(self.connect_timeout);
                    let opening = timeout(time, self.connector.open(origin, time, place));
                    (opening.await.map_err(|_| Error::ConnectionTimeout)??, true)
                }
            };
            let answer = match &mut connection {
                Connection::Http1(sender) => {
                    *request.uri_mut() = uri
                        .path_and_query()
                        .cloned()
                        .map(Into::into)
                        .unwrap_or_default();
                    request
                        .headers_mut()
                        .extend(host.clone().map(|host| (header::HOST, host)));
                    timeout(times.answer, sender.try_send_request(request)).await
                }
                Connection::Http2(sender) => {
                    if is_new {
                        destination.offer(Connection::Http2(sender.clone()));
                    }
                    *request.uri_mut() = uri.clone();
                    timeout(times.answer, sender.try_send_request(request)).await
                }
            };
            match answer.map_err(|_| Error::HttpResponseTimeout)? {
                Ok(response) => return Ok((response, BorrowedConnection(destination, connection))),
                // The server had closed a kept connection, and none of the request was sent.
                Err(mut error) => {
                    request = error
                        .take_message()
                        .filter(|_| !is_new)
                        .ok_or_else(|| error.into_error())?
                }
            }
            request.headers_mut().remove(header::HOST);
        }
    }

    fn destination(&self, origin: &HttpOrigin) -> Arc<Destination> {
        let new = || {
            let destination = Arc::new(Destination {
                places: Semaphore::new(self.max_connections).into(),
                ready: Mutex::default(),
                returned: Notify::new(),
                lease_queue: Default::default(),
            });
            tokio::spawn(close_idle(Arc::downgrade(&destination)));
            destination
        };
        self.destinations
            .lock()
            .entry(origin.clone())
            .or_insert_with(new)
            .clone()
    }
}

impl Destination {
    /// An open connection, or else the right to open one.
    async fn take_turn(&self) -> Result<Result<Connection, OwnedSemaphorePermit>, Error> {
        let _turn = self.lease_queue.lock().await;
        loop {
            if let Some(connection) = self.take_ready() {
                return Ok(Ok(connection));
            }
            tokio::select! {
                biased;
                () = self.returned.notified() => {}
                place = self.places.clone().acquire_owned() => {
                    return place.map(Err).map_err(|_| Error::ConnectionLimitReached);
                }
            }
        }
    }

    fn take_ready(&self) -> Option<Connection> {
        let mut ready = self.ready.lock();
        loop {
            match ready.pop()?.0 {
                Connection::Http1(sender) if sender.is_ready() => {
                    return Some(Connection::Http1(sender));
                }
                Connection::Http2(sender) if !sender.is_closed() => {
                    ready.push((Connection::Http2(sender.clone()), Instant::now()));
                    return Some(Connection::Http2(sender));
                }
                _ => {}
            }
        }
    }

    fn offer(&self, connection: Connection) {
        let mut ready = self.ready.lock();
        // Several can be opened before it is known that one will do.
        if matches!(connection, Connection::Http2(_)) {
            ready.clear();
        }
        ready.push((connection, Instant::now()));
        self.returned.notify_one();
    }
}

async fn close_idle(destination: Weak<Destination>) {
    loop {
        tokio::time::sleep(IDLE / 6).await;
        let Some(destination) = destination.upgrade() else {
            return;
        };
        destination
            .ready
            .lock()
            .retain(|(_, used)| used.elapsed() < IDLE);
    }
}
