//! Signatures as Standard Webhooks specifies them.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use sha2::{Digest, Sha256};

const ID: &str = "webhook-id";

/// `message` names the one that is being handled. `now` is in seconds since the Unix epoch.
pub fn sign(request: &mut Parts, body: &[u8], message: &str, keys: &[Vec<u8>], now: i64) {
    let id = match request.headers.get(ID) {
        Some(own) => own.as_bytes().to_owned(),
        None => id(request, body, message).into_bytes(),
    };
    let signatures = keys.iter().filter_map(|key| {
        let mac = Hmac::<Sha256>::new_from_slice(key).ok()?;
        let mac = mac.chain_update(&id).chain_update(format!(".{now}."));
        let signature = mac.chain_update(body).finalize().into_bytes();
        Some(format!("v1,{}", BASE64_STANDARD.encode(signature)))
    });
    let signatures = Vec::from_iter(signatures).join(" ");
    for (name, value) in [
        (ID, id),
        ("webhook-timestamp", now.to_string().into()),
        ("webhook-signature", signatures.into()),
    ] {
        if let Ok(value) = HeaderValue::try_from(value) {
            request.headers.insert(name, value);
        }
    }
}

/// The same on every try and node. Receivers drop what has a known id, so it differs with the URL
/// and the body: a message can cause several requests, and a batch can be cut differently.
fn id(request: &Parts, body: &[u8], message: &str) -> String {
    let hash = Sha256::new()
        .chain_update(format!("{message} {} {}\n", request.method, request.uri))
        .chain_update(body);
    format!("msg_{:.32x}", hash.finalize())
}
