//! The admin port's certificate, which follows its files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tracing::{info, warn};

use crate::config::{AdminTls, Identity, IdentityError, Problem, crypto_provider};

/// The files are read again by the first handshake after this long.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Fails unless the files hold a certificate and its key.
pub fn acceptor(files: &AdminTls) -> Result<TlsAcceptor, Problem> {
    let unusable = |error: &dyn std::error::Error| {
        Problem::new(format!("[admin.tls] cannot be used: {error}"))
    };
    let certificate = Certificate {
        state: Mutex::new(State {
            key: read(files).map_err(|error| unusable(&error))?.into(),
            read_at: Instant::now(),
            is_refused: false,
        }),
        files: files.clone(),
    };
    let config = ServerConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(&error))?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(certificate));
    Ok(Arc::new(config).into())
}

fn read(files: &AdminTls) -> Result<CertifiedKey, IdentityError> {
    Identity::read(&files.certificate, &files.key)?.certified_key()
}

#[derive(Debug)]
struct Certificate {
    files: AdminTls,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    key: Arc<CertifiedKey>,
    read_at: Instant,
    is_refused: bool,
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let state = &mut *self.state.lock();
        if state.read_at.elapsed() >= FRESH_FOR {
            state.take(read(&self.files));
        }
        Some(state.key.clone())
    }
}

impl State {
    /// The two files are not renewed at one instant, so a pair that does not fit leaves the old one in force.
    fn take(&mut self, read: Result<CertifiedKey, IdentityError>) {
        self.read_at = Instant::now();
        let was_refused = std::mem::replace(&mut self.is_refused, read.is_err());
        match read {
            Ok(key) if key.cert != self.key.cert => {
                info!("the admin port has a renewed certificate");
                self.key = key.into();
            }
            Err(error) if !was_refused => {
                warn!(%error, "the files of [admin.tls] were refused; the old certificate carries on");
            }
            _ => {}
        }
    }
}
