//! The node's HTTP connections. hyper-util's own pool cannot limit how many it opens.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{Request, Response, StatusCode, header};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use wasmtime_wasi_http::Error;

use super::address::Resolver;
use super::connect::{Connection, Connector, Route};
use super::error::SendError;
use crate::config::{self, Problem};

const USER_AGENT: &str = concat!("wasmill/", env!("CARGO_PKG_VERSION"));
/// Under the minute after which load balancers commonly drop a silent connection.
const IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub connect: Duration,
    /// From sending the request to the head of the response.
    pub answer: Duration,
}

pub struct Connections {
    connector: Connector,
    max_connections: usize,
    connect_timeout: Duration,
    pools: Mutex<HashMap<Route, Arc<Pool>>>,
}

/// The connections of one route.
struct Pool {
    tls: OnceLock<TlsConnector>,
    places: Arc<Semaphore>,
    /// With the time of their last use, the latest last. An HTTP/2 connection stays here while it is used.
    ready: Mutex<Vec<(Connection, Instant)>>,
    returned: Notify,
    /// Requests wait their turn here, so that none waits for ever.
    lease_queue: tokio::sync::Mutex<()>,
}

/// The connection that a response is arriving on. Dropping it closes an HTTP/1 connection.
pub struct BorrowedConnection(Arc<Pool>, Connection);

impl BorrowedConnection {
    /// Call it once the whole response has been read.
    pub async fn release(self) {
        if let Self(pool, Connection::Http1(mut sender)) = self
            // It never becomes ready if the server answered early and reads no more of the request.
            && let Ok(Ok(())) = timeout(Duration::from_millis(100), sender.ready()).await
        {
            pool.offer(Connection::Http1(sender));
        }
    }
}

impl Connections {
    pub fn new(config: &config::Config) -> Result<Arc<Self>, Problem> {
        let connector = Connector::new(&config.ca_certificates.0, Resolver::new(&config.http))
            .ok_or_else(|| {
                let help =
                    "it needs PEM certificates, each starting with -----BEGIN CERTIFICATE-----";
                config
                    .ca_certificates
                    .1
                    .problem("this is not a file of certificates")
                    .help(help)
            })?;
        Ok(Arc::new(Self {
            connector,
            max_connections: config.http.max_connections_per_destination.get() as usize,
            connect_timeout: config.http.connect_timeout.0,
            pools: Mutex::default(),
        }))
    }

    /// What `queueing` returns is held for as long as the request waits for a connection to come free.
    pub(super) async fn send<Q>(
        self: &Arc<Self>,
        route: &Route,
        mut request: Request<Full<Bytes>>,
        times: Timeouts,
        queueing: impl Fn() -> Q,
    ) -> Result<(Response<Incoming>, BorrowedConnection), SendError> {
        let pool = self.pool(route);
        let uri = request.uri().clone();
        let proxy = route.forwarding_proxy();
        let headers = request.headers_mut();
        let host = headers.remove(header::HOST);
        let user_agent = headers.entry(header::USER_AGENT);
        user_agent.or_insert(HeaderValue::from_static(USER_AGENT));
        let authorization = proxy.and_then(|proxy| proxy.authorization.as_ref()?.parse().ok());
        headers.extend(authorization.map(|value| (header::PROXY_AUTHORIZATION, value)));
        loop {
            let queued = queueing();
            let turn = pool.take_turn().await?;
            drop(queued);
            let (mut connection, is_new) = match turn {
                Ok(connection) => (connection, false),
                Err(place) => (self.open(route, &pool, times.connect, place).await?, true),
            };
            let answer = match &mut connection {
                Connection::Http1(sender) => {
                    *request.uri_mut() = match (proxy, uri.path_and_query()) {
                        (Some(_), _) => uri.clone(),
                        (None, path) => path.cloned().map(Into::into).unwrap_or_default(),
                    };
                    request
                        .headers_mut()
                        .extend(host.clone().map(|host| (header::HOST, host)));
                    timeout(times.answer, sender.try_send_request(request)).await
                }
                Connection::Http2(sender) => {
                    if is_new {
                        pool.offer(Connection::Http2(sender.clone()));
                    }
                    *request.uri_mut() = uri.clone();
                    timeout(times.answer, sender.try_send_request(request)).await
                }
            };
            let is_proxys =
                |status| proxy.is_some() && status == StatusCode::PROXY_AUTHENTICATION_REQUIRED;
            match answer.map_err(|_| SendError::after_sending(Error::HttpResponseTimeout))? {
                // As a response, it would be held against the message.
                Ok(response) if is_proxys(response.status()) => {
                    return Err(SendError::explained("the proxy answered 407"));
                }
                Ok(response) => return Ok((response, BorrowedConnection(pool, connection))),
                // The server had closed a kept connection, and none of the request was sent.
                Err(mut error) => {
                    request = error
                        .take_message()
                        .filter(|_| !is_new)
                        .ok_or_else(|| SendError::after_sending(error.into_error().into()))?
                }
            }
            request.headers_mut().remove(header::HOST);
        }
    }

    async fn open(
        &self,
        route: &Route,
        pool: &Pool,
        time: Duration,
        place: OwnedSemaphorePermit,
    ) -> Result<Connection, SendError> {
        let time = time.min(self.connect_timeout);
        let tls = || pool.tls.get_or_init(|| self.connector.tls(route));
        let opening = self
            .connector
            .open(route, route.origin.tls.then(tls), time, place);
        let opened = timeout(time, Box::pin(opening)).await;
        opened.map_err(|_| Error::ConnectionTimeout)?
    }

    fn pool(self: &Arc<Self>, route: &Route) -> Arc<Pool> {
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.get(route) {
            return pool.clone();
        }
        let pool = Arc::new(Pool {
            tls: OnceLock::new(),
            places: Semaphore::new(self.max_connections).into(),
            ready: Mutex::default(),
            returned: Notify::new(),
            lease_queue: Default::default(),
        });
        tokio::spawn(close_idle(Arc::downgrade(self), route.clone()));
        pools.insert(route.clone(), pool.clone());
        pool
    }
}

impl Pool {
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

/// Ends by dropping the pool, since a wildcard allows any number of origins.
async fn close_idle(client: Weak<Connections>, route: Route) {
    loop {
        tokio::time::sleep(IDLE / 6).await;
        let Some(client) = client.upgrade() else {
            return;
        };
        let mut pools = client.pools.lock();
        let is_in_use = pools.get(&route).is_some_and(|pool| {
            // Looked at first, since a borrower gives its connection back before it lets go.
            let is_borrowed = Arc::strong_count(pool) > 1;
            let mut ready = pool.ready.lock();
            ready.retain(|(_, used)| used.elapsed() < IDLE);
            is_borrowed || !ready.is_empty()
        });
        if !is_in_use {
            pools.remove(&route);
            return;
        }
    }
}
