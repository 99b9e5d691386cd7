//! One request over `wasi:http`.

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, Method, OutgoingBody, OutgoingRequest,
    RequestOptions, Scheme, http_error_code,
};
use wasip2::io::streams::StreamError;

use super::{Request, Response};
use crate::{Failure, OrFail, Result};

pub fn send(request: &Request) -> Result<Response> {
    let (outgoing, origin) = build(request)?;
    let options = RequestOptions::new();
    let nanos = request
        .timeout
        .map(|timeout| timeout.as_nanos().try_into().unwrap_or(u64::MAX));
    // wasmill supports both.
    let _ = (
        options.set_first_byte_timeout(nanos),
        options.set_between_bytes_timeout(nanos),
    );

    let body = outgoing
        .body()
        .ok()
        .or_retry("the request's body cannot be opened")?;
    let answer =
        outgoing_handler::handle(outgoing, Some(options)).map_err(|code| failure(origin, &code))?;
    // If the writing fails, the answer says why.
    if write(&body, request.body.as_deref().unwrap_or_default()).is_some() {
        let _ = OutgoingBody::finish(body, None);
    } else {
        drop(body);
    }
    read(&answer, request.reads_body).map_err(|code| failure(origin, &code))
}

/// Returns the origin too. Only that goes into a reason, since the rest of a URL may hold a secret.
fn build(request: &Request) -> Result<(OutgoingRequest, &str)> {
    let url = request.url.split('#').next().unwrap_or_default();
    let (scheme, rest) = match url.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (Scheme::Https, rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (Scheme::Http, rest),
        _ => {
            return Err(Failure::reject(
                "the URL does not start with http:// or https://",
            ));
        }
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let headers = Fields::new();
    for (name, value) in &request.headers {
        headers
            .append(name, value)
            .ok()
            .or_reject(&format!("the header {name:?} cannot be sent"))?;
    }
    let outgoing = OutgoingRequest::new(headers);
    let method = match request.method.as_str() {
        "GET" => Method::Get,
        "POST" => Method::Post,
        other => Method::Other(other.into()),
    };
    outgoing
        .set_method(&method)
        .ok()
        .or_reject("the method is not valid")?;
    let slash = if path.starts_with('/') { "" } else { "/" };
    let set = outgoing
        .set_scheme(Some(&scheme))
        .and(outgoing.set_authority(Some(authority)));
    let set = set.and(outgoing.set_path_with_query(Some(&format!("{slash}{path}"))));
    set.ok()
        .filter(|()| !authority.contains('@'))
        .or_reject("the URL is not valid, or has a user name")?;
    Ok((outgoing, &url[..url.len() - path.len()]))
}

fn write(body: &OutgoingBody, mut bytes: &[u8]) -> Option<()> {
    let stream = body.write().ok()?;
    while !bytes.is_empty() {
        match usize::try_from(stream.check_write().ok()?).unwrap_or(usize::MAX) {
            0 => stream.subscribe().block(),
            room => stream
                .write(bytes.split_off(..room.min(bytes.len()))?)
                .ok()?,
        }
    }
    Some(())
}

fn read(answer: &FutureIncomingResponse, with_body: bool) -> Result<Response, ErrorCode> {
    answer.subscribe().block();
    let incoming = answer
        .get()
        .and_then(Result::ok)
        .ok_or(ErrorCode::InternalError(None))??;
    let mut response = Response {
        status: incoming.status(),
        headers: incoming.headers().entries(),
        body: Vec::new(),
    };
    if !with_body {
        return Ok(response);
    }
    let body = incoming
        .consume()
        .map_err(|()| ErrorCode::InternalError(None))?;
    let stream = body.stream().map_err(|()| ErrorCode::InternalError(None))?;
    loop {
        match stream.blocking_read(1 << 20) {
            Ok(bytes) => response.body.extend(bytes),
            Err(StreamError::Closed) => return Ok(response),
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(http_error_code(&error).unwrap_or(ErrorCode::HttpResponseIncomplete));
            }
        }
    }
}

fn failure(origin: &str, code: &ErrorCode) -> Failure {
    use ErrorCode::*;
    let down = |why: &str| Failure::unavailable(format!("{origin} cannot be reached: {why}"));
    let failed = |why: &str| Failure::retry(format!("the request to {origin} failed: {why}"));
    match code {
        DnsTimeout | DnsError(_) | DestinationNotFound => down("its name was not found"),
        ConnectionRefused => down("the connection was refused"),
        ConnectionTimeout => down("connecting timed out"),
        ConnectionTerminated | HttpResponseIncomplete => down("the connection was closed"),
        DestinationUnavailable | DestinationIpUnroutable => down("there is no route to it"),
        TlsCertificateError => {
            down("its certificate is not trusted; a private authority goes in `http.ca_file`")
        }
        TlsProtocolError | TlsAlertReceived(_) => down("the TLS handshake failed"),
        HttpResponseTimeout | ConnectionReadTimeout | ConnectionWriteTimeout => {
            failed("it timed out")
        }
        HttpRequestDenied => {
            failed("the origin is not in `allow.http`, or HTTP is not available here")
        }
        DestinationIpProhibited => failed("its address is not allowed by `allow.networks`"),
        HttpRequestBodySize(_) | HttpResponseBodySize(_) => failed("a body is over `limits.http`"),
        other => failed(&format!("{other:?}")),
    }
}
