//! Opens a connection: TCP, perhaps a proxy's tunnel, TLS, and whichever version of HTTP the server agrees to.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{Empty, Full};
use hyper::client::conn::{http1, http2};
use hyper::upgrade::Upgraded;
use hyper::{Request, header};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::sign::SingleCertAndKey;
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use wasmtime_wasi_http::Error;

use super::address::Resolver;
use super::error::SendError;
use crate::config::{self, HttpOrigin, Identity, Network, Proxy};

/// The most that is read of a response's head. A status must not be lost for the headers after it.
const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_HEAD_FIELDS: usize = 1000;
/// All requests to an HTTP/2 server share one connection, so a dead one must be noticed.
const PING_EVERY: Duration = Duration::from_secs(5);

pub enum Connection {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

/// All that decides how a connection is made. Requests share one only if they agree in it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    pub origin: HttpOrigin,
    /// Only a wildcard allows the origin, so its address must be public or in one of these.
    pub guard: Option<Vec<Network>>,
    pub identity: Option<Arc<Identity>>,
    pub proxy: Option<Proxy>,
}

impl Route {
    /// The proxy that is sent the requests themselves, as it is without TLS.
    pub fn forwarding_proxy(&self) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|_| !self.origin.tls)
    }
}

pub struct Connector {
    resolver: Resolver,
    private_roots: RootCertStore,
    builder: ConfigBuilder<ClientConfig, WantsVerifier>,
    /// Made when first needed, since reading the system's certificates is slow.
    roots: OnceLock<Arc<RootCertStore>>,
}

impl Connector {
    /// `None` unless each of the PEM texts holds certificates, and only good ones.
    pub fn new(ca_certificates: &[String], resolver: Resolver) -> Option<Self> {
        let mut private_roots = RootCertStore::empty();
        for pem in ca_certificates {
            let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
                .collect::<Result<_, _>>()
                .ok()?;
            let (good, bad) = private_roots.add_parsable_certificates(certificates);
            (good > 0 && bad == 0).then_some(())?;
        }
        let builder = ClientConfig::builder_with_provider(config::crypto_provider().into());
        Some(Self {
            resolver,
            private_roots,
            builder: builder.with_safe_default_protocol_versions().ok()?,
            roots: OnceLock::new(),
        })
    }

    /// Each route has its own, so that none resumes a TLS session that another's certificate began.
    pub fn tls(&self, route: &Route) -> TlsConnector {
        let roots = self.roots.get_or_init(|| {
            let mut roots = self.private_roots.clone();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots.into()
        });
        let builder = self.builder.clone().with_root_certificates(roots.clone());
        // The config has refused an identity that gives no key.
        let identity = route.identity.as_ref();
        let mut config = match identity.and_then(|identity| identity.certified_key().ok()) {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Arc::new(config).into()
    }

    /// `tls` is for a route that has it. `place` is kept until the socket is closed.
    pub async fn open(
        &self,
        route: &Route,
        tls: Option<&TlsConnector>,
        time: Duration,
        place: OwnedSemaphorePermit,
    ) -> Result<Connection, SendError> {
        let socket = match &route.proxy {
            Some(proxy) => self
                .dial(&proxy.origin, None, time)
                .await
                .map_err(|error| {
                    SendError::explained(format!("the proxy cannot be reached: {error}"))
                })?,
            None => {
                self.dial(&route.origin, route.guard.as_deref(), time)
                    .await?
            }
        };
        Ok(match (tls, &route.proxy) {
            (None, _) => handshake(socket, false, place).await?,
            (Some(tls), None) => secure(socket, tls, &route.origin, place).await?,
            (Some(tls), Some(proxy)) => {
                let tunnel = tunnel(socket, proxy, &route.origin).await?;
                secure(tunnel, tls, &route.origin, place).await?
            }
        })
    }

    async fn dial(
        &self,
        origin: &HttpOrigin,
        guard: Option<&[Network]>,
        time: Duration,
    ) -> Result<TcpStream, Error> {
        let addresses = self.resolver.resolve(origin, guard).await?;
        // Each address gets a share of the timeout, so that a silent one cannot use it all up.
        let share = time / addresses.len().clamp(1, 4) as u32;
        let mut socket = Err(Error::DestinationNotFound);
        for address in addresses {
            let attempt = tokio::time::timeout(share, TcpStream::connect(address)).await;
            socket = attempt.map_or(Err(Error::ConnectionTimeout), |result| {
                result.map_err(Error::Connect)
            });
            if socket.is_ok() {
                break;
            }
        }
        let socket = socket?;
        socket.set_nodelay(true).map_err(Error::Connect)?;
        Ok(socket)
    }
}

async fn tunnel(
    socket: TcpStream,
    proxy: &Proxy,
    origin: &HttpOrigin,
) -> Result<TokioIo<Upgraded>, SendError> {
    let authority = origin.authority();
    let mut request = Request::connect(&authority).header(header::HOST, &authority);
    if let Some(authorization) = &proxy.authorization {
        request = request.header(header::PROXY_AUTHORIZATION, authorization);
    }
    let request = request.body(Empty::<Bytes>::new());
    let request = request.map_err(|_| Error::HttpRequestUriInvalid)?;
    let failed = |error| SendError::explained(format!("the proxy opened no tunnel: {error}"));
    let (mut sender, connection) = http1::handshake(TokioIo::new(socket))
        .await
        .map_err(failed)?;
    tokio::spawn(connection.with_upgrades());
    let response = sender.send_request(request).await.map_err(failed)?;
    if !response.status().is_success() {
        let status = response.status().as_u16();
        return Err(SendError::explained(format!("the proxy answered {status}")));
    }
    let upgraded = hyper::upgrade::on(response).await.map_err(failed)?;
    Ok(TokioIo::new(upgraded))
}

async fn secure(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    tls: &TlsConnector,
    origin: &HttpOrigin,
    place: OwnedSemaphorePermit,
) -> Result<Connection, Error> {
    let name = ServerName::try_from(origin.host.clone());
    let name = name.map_err(|_| Error::HttpRequestUriInvalid)?;
    let stream = tls.connect(name, stream).await.map_err(Error::Tls)?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    handshake(stream, is_http2, place).await
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    is_http2: bool,
    place: OwnedSemaphorePermit,
) -> Result<Connection, Error> {
    // A connection's failure reaches each request on it, so its own result says nothing new.
    fn drive(connection: impl Future + Send + 'static, place: OwnedSemaphorePermit) {
        tokio::spawn(async move {
            connection.await;
            drop(place);
        });
    }
    if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(2 * PING_EVERY);
        builder.max_header_list_size(MAX_HEAD_BYTES as u32);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        drive(connection, place);
        Ok(Connection::Http2(sender))
    } else {
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(MAX_HEAD_BYTES)
            .max_headers(MAX_HEAD_FIELDS)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .handshake(TokioIo::new(stream))
            .await?;
        drive(connection, place);
        Ok(Connection::Http1(sender))
    }
}
