//! Opens a connection: TCP, TLS, and whichever version of HTTP the server agrees to.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier, crypto};
use wasmtime_wasi_http::Error;

use super::MAX_FIELD_BYTES;
use crate::config::HttpOrigin;

/// All requests to an HTTP/2 server share one connection, so a dead one must be noticed.
const PING_EVERY: Duration = Duration::from_secs(5);

pub enum Connection {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

pub struct Connector {
    private_roots: RootCertStore,
    builder: ConfigBuilder<ClientConfig, WantsVerifier>,
    /// Made when first needed, since reading the system's certificates is slow.
    tls: OnceLock<TlsConnector>,
}

impl Connector {
    /// `None` unless each of the PEM texts holds certificates, and only good ones.
    pub fn new(authorities: &[String]) -> Option<Self> {
        let mut private_roots = RootCertStore::empty();
        for pem in authorities {
            let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
                .collect::<Result<_, _>>()
                .ok()?;
            let (good, bad) = private_roots.add_parsable_certificates(certificates);
            (good > 0 && bad == 0).then_some(())?;
        }
        #[allow(
            deprecated,
            reason = "ring lacks only post-quantum key exchange, and is far quicker to build"
        )]
        let builder = ClientConfig::builder_with_provider(crypto::ring::default_provider().into());
        Some(Self {
            private_roots,
            builder: builder.with_safe_default_protocol_versions().ok()?,
            tls: OnceLock::new(),
        })
    }

    fn tls(&self) -> &TlsConnector {
        self.tls.get_or_init(|| {
            let mut roots = self.private_roots.clone();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            let mut config = self
                .builder
                .clone()
                .with_root_certificates(roots)
                .with_no_client_auth();
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
            Arc::new(config).into()
        })
    }

    /// `place` is kept until the socket is closed.
    pub async fn open(
        &self,
        origin: &HttpOrigin,
        time: Duration,
        place: OwnedSemaphorePermit,
    ) -> Result<Connection, Error> {
        let addresses = tokio::net::lookup_host((origin.host.as_str(), origin.port)).await;
        let addresses = Vec::from_iter(addresses.map_err(|_| Error::DnsError {
            rcode: None,
            info_code: None,
        })?);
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
        if !origin.tls {
            return handshake(socket, false, place).await;
        }
        let name =
            ServerName::try_from(origin.host.clone()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let stream = self.tls().connect(name, socket).await.map_err(Error::Tls)?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        handshake(stream, is_http2, place).await
    }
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
        builder.max_header_list_size(MAX_FIELD_BYTES as u32);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        drive(connection, place);
        Ok(Connection::Http2(sender))
    } else {
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(MAX_FIELD_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        drive(connection, place);
        Ok(Connection::Http1(sender))
    }
}
