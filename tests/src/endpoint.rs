use std::convert::Infallible;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::{HeaderMap, Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use crate::variable;

#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    pub is_http2: bool,
    pub at: Instant,
}

pub struct Reply {
    pub status: u16,
    /// From the head of the request, so that reading a large body adds nothing to it.
    pub delay: Duration,
    pub header: Option<(&'static str, String)>,
    pub body: String,
}

impl Reply {
    pub fn new(status: u16) -> Self {
        Self {
            status,
            delay: Duration::ZERO,
            header: None,
            body: String::new(),
        }
    }

    pub fn after(millis: u64) -> Self {
        Self {
            delay: Duration::from_millis(millis),
            ..Self::new(200)
        }
    }
}

/// How many there are now, and the most that there ever were at once.
#[derive(Default)]
pub struct Level(AtomicUsize, AtomicUsize);

struct Raised<'a>(&'a Level);

impl Level {
    fn raise(&self) -> Raised<'_> {
        self.1.fetch_max(self.0.fetch_add(1, SeqCst) + 1, SeqCst);
        Raised(self)
    }

    pub fn now(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub fn peak(&self) -> usize {
        self.1.load(SeqCst)
    }
}

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}

pub struct Observed {
    answer: Box<dyn Fn(&Seen) -> Reply + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    pub connections: Level,
    pub calls: Level,
    pub accepted: AtomicUsize,
}

/// An HTTP server on loopback, which remembers what it was sent.
pub struct Endpoint {
    pub origin: String,
    pub observed: Arc<Observed>,
    _runtime: Runtime,
}

impl Endpoint {
    pub fn start(answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen(None, Box::new(answer))
    }

    /// With the test broker's certificate, and offering this protocol: `h2` or `http/1.1`.
    pub fn with_tls(
        protocol: &str,
        answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::listen(Some(acceptor(protocol, false)), Box::new(answer))
    }

    /// With TLS, for clients that have a certificate from the test broker's CA.
    pub fn with_client_certificates(
        answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::listen(Some(acceptor("http/1.1", true)), Box::new(answer))
    }

    fn listen(tls: Option<TlsAcceptor>, answer: Box<dyn Fn(&Seen) -> Reply + Send + Sync>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let _within = runtime.enter();
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        // Room for a thousand calls that connect at once.
        let listener = socket.listen(2048).unwrap();
        let origin = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr().unwrap()
        );
        let (seen, connections, calls, accepted) = Default::default();
        let observed = Arc::new(Observed {
            answer,
            seen,
            connections,
            calls,
            accepted,
        });
        let own = observed.clone();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(own.clone(), socket, tls.clone()));
            }
        });
        Self {
            origin,
            observed,
            _runtime: runtime,
        }
    }

    pub fn port(&self) -> &str {
        self.origin.rsplit_once(':').unwrap().1
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.observed.seen.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.observed.seen.lock().unwrap().len()
    }
}

fn acceptor(protocol: &str, verifies_clients: bool) -> TlsAcceptor {
    let authority = variable("WASMILL_TEST_CA");
    let pem = Path::new(&authority).with_file_name("server.pem");
    let chain = vec![CertificateDer::from_pem_file(&pem).unwrap()];
    let key = PrivateKeyDer::from_pem_file(&pem).unwrap();
    #[allow(deprecated, reason = "it is the provider that the engine links")]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = if verifies_clients {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(authority).unwrap())
            .unwrap();
        let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        builder.build().unwrap()
    } else {
        WebPkiClientVerifier::no_client_auth()
    };
    let builder = ServerConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let builder = builder.with_client_cert_verifier(verifier);
    let mut config = builder.with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![protocol.into()];
    Arc::new(config).into()
}

async fn serve(observed: Arc<Observed>, socket: TcpStream, tls: Option<TlsAcceptor>) {
    observed.accepted.fetch_add(1, SeqCst);
    let _open = observed.connections.raise();
    socket.set_nodelay(true).unwrap();
    let service = hyper::service::service_fn(|request| respond(observed.clone(), request));
    let _ = match tls {
        None => {
            http1::Builder::new()
                .serve_connection(TokioIo::new(socket), service)
                .await
        }
        Some(tls) => match tls.accept(socket).await {
            Ok(stream) if stream.get_ref().1.alpn_protocol() == Some(b"h2") => {
                http2::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(stream), service)
                    .await
            }
            Ok(stream) => {
                http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service)
                    .await
            }
            Err(_) => return,
        },
    };
}

async fn respond(
    observed: Arc<Observed>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let _call = observed.calls.raise();
    let arrived = tokio::time::Instant::now();
    let (head, body) = request.into_parts();
    let body = String::from_utf8_lossy(&body.collect().await.unwrap_or_default().to_bytes()).into();
    let (path, is_http2) = (
        head.uri.path_and_query().unwrap().to_string(),
        head.version == Version::HTTP_2,
    );
    let seen = Seen {
        path,
        headers: head.headers,
        body,
        is_http2,
        at: Instant::now(),
    };
    let reply = (observed.answer)(&seen);
    observed.seen.lock().unwrap().push(seen);
    if !reply.delay.is_zero() {
        tokio::time::sleep_until(arrived + reply.delay).await;
    }
    let response = Response::builder().status(reply.status);
    let response = reply
        .header
        .into_iter()
        .fold(response, |response, (name, value)| {
            response.header(name, value)
        });
    Ok(response.body(reply.body.into()).unwrap())
}
