//! One request for a whole batch.
//!
//! A reject of the whole has the engine split the batch. So that is the answer to whatever keeps
//! these messages from going in one request, and nothing is sent ahead of a message that fails.

use std::fmt::Write;
use std::hash::Hasher;

use wasmill_sdk::http::encode;
use wasmill_sdk::{Failure, Message, Outcomes, Result, count};

use crate::settings::{BatchFormat, Outcome, Settings};
use crate::{conclude, passes, request_for, send, url_for};

/// Servers commonly refuse 8 KiB of headers.
const MAX_OFFSETS_BYTES: usize = 4096;
const TOO_LARGE: u16 = 413;

pub fn handle(settings: &Settings, messages: Vec<Message>) -> Result<Outcomes> {
    let mut passed = Vec::with_capacity(messages.len());
    for message in &messages {
        if passes(settings, message)? {
            passed.push(message);
        }
    }
    if !passed.is_empty() {
        post(settings, &passed)?;
    }
    if passed.len() < messages.len() {
        count("filtered", (messages.len() - passed.len()) as u64);
    }
    Ok(Outcomes::AllDone)
}

fn post(settings: &Settings, messages: &[&Message]) -> Result<()> {
    let first = messages[0];
    let mut request = request_for(settings, first)?;
    if settings.url.has_placeholders() {
        for message in &messages[1..] {
            if url_for(settings, message)? != request.url {
                return Err(Failure::reject("the messages have different URLs"));
            }
        }
    }
    let offsets = offsets(messages);
    if offsets.len() > MAX_OFFSETS_BYTES {
        return Err(Failure::reject("the offsets do not fit a header"));
    }
    let last = messages[messages.len() - 1].offset;
    let place = format!("{}:{}", encode(&first.topic), first.partition);
    request = request
        .with_header("Wasmill-First-Offset", first.offset.to_string())
        .with_header("Wasmill-Last-Offset", last.to_string())
        .with_header(
            format!("{}-Batch-Id", settings.header_prefix()),
            format!(
                "{place}:{}-{last}:{:016x}",
                first.offset,
                fingerprint(&offsets)
            ),
        )
        .with_header("Wasmill-Offsets", offsets);
    let format = settings.table.batch_format.unwrap_or_default();
    let response = send(request, body(messages, format)?)?;
    let outcome = match response.status {
        TOO_LARGE if messages.len() > 1 => Outcome::Reject,
        status => settings.outcome(status),
    };
    conclude(&response, outcome)
}

/// Ranges and single offsets, one offset for each element of the body: `5-9,12`. If an earlier step
/// has made three messages of one, it is `12x3`.
fn offsets(messages: &[&Message]) -> String {
    let shared = messages.chunk_by(|a, b| a.offset == b.offset);
    let counted = Vec::from_iter(shared.map(|parts| (parts[0].offset, parts.len())));
    let mut text = String::new();
    for range in counted.chunk_by(|a, b| a.1 == 1 && b.1 == 1 && a.0.checked_add(1) == Some(b.0)) {
        let comma = if text.is_empty() { "" } else { "," };
        let _ = match range {
            [(first, _), .., (last, _)] => write!(text, "{comma}{first}-{last}"),
            [(offset, count @ 2..)] => write!(text, "{comma}{offset}x{count}"),
            _ => write!(text, "{comma}{}", range[0].0),
        };
    }
    text
}

/// Tells apart batches with the same ends. It is FNV-1a, which stays the same from release to release.
fn fingerprint(text: &str) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

fn body(messages: &[&Message], format: BatchFormat) -> Result<Vec<u8>> {
    let size = |message: &&Message| message.value.as_ref().map_or(4, Vec::len) + 1;
    let mut body = Vec::with_capacity(1 + messages.iter().map(size).sum::<usize>());
    for message in messages {
        // A value that is not JSON could end its element, and add others.
        if !message.is_tombstone() {
            matching::document(message, 0)?;
        }
        let value = message.value.as_deref().unwrap_or(b"null");
        match format {
            BatchFormat::Array => {
                body.push(if body.is_empty() { b'[' } else { b',' });
                body.extend_from_slice(value);
            }
            // In valid JSON a line break is only ever whitespace.
            BatchFormat::Ndjson => {
                let on_one_line = |&byte| {
                    if byte == b'\n' || byte == b'\r' {
                        b' '
                    } else {
                        byte
                    }
                };
                body.extend(value.iter().map(on_one_line));
                body.push(b'\n');
            }
        }
    }
    if format == BatchFormat::Array {
        body.push(b']');
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use serde_json::{Value, json};
    use wasmill_sdk::http::{Request, Response};
    use wasmill_sdk::testing::serve;

    use super::*;
    use crate::tests::settings;

    fn push(
        table: Value,
        values: &[Option<&str>],
        status: u16,
    ) -> (Result<Outcomes>, Vec<Request>) {
        let sent = Rc::new(RefCell::new(Vec::new()));
        let seen = sent.clone();
        serve(move |request| {
            seen.borrow_mut().push(request.clone());
            Ok(Response::new(status, ""))
        });
        let messages = (5..).zip(values).map(|(offset, value)| {
            let mut message = value.map_or_else(Message::tombstone, Message::new);
            message.offset = offset;
            message
        });
        let outcomes = handle(&settings(table).unwrap(), messages.collect());
        (outcomes, sent.take())
    }

    fn header<'a>(request: &'a Request, name: &str) -> &'a [u8] {
        let mut headers = request.headers.iter();
        &headers.find(|(key, _)| key == name).unwrap().1
    }

    #[test]
    fn each_element_is_its_value_as_it_was_written() {
        let values = [Some("{\"n\":\r\n19.90}"), None, Some("\"a\\nb\"")];
        for (format, kind, body) in [
            (
                "array",
                "application/json",
                "[{\"n\":\r\n19.90},null,\"a\\nb\"]",
            ),
            (
                "ndjson",
                "application/x-ndjson",
                "{\"n\":  19.90}\nnull\n\"a\\nb\"\n",
            ),
        ] {
            let (outcomes, sent) = push(json!({ "batch_format": format }), &values, 200);
            assert_eq!(outcomes, Ok(Outcomes::AllDone));
            assert_eq!(sent[0].body.as_deref(), Some(body.as_bytes()));
            assert_eq!(header(&sent[0], "content-type"), kind.as_bytes());
        }
    }

    #[test]
    fn the_offsets_are_those_of_the_elements() {
        let table = json!({ "filters": [{ "path": "$", "equals": 1 }] });
        let values = ["1", "1", "1", "2", "1", "2"].map(Some);
        let (_, sent) = push(table, &values, 200);
        assert_eq!(header(&sent[0], "Wasmill-Offsets"), b"5-7,9");
        assert_eq!(header(&sent[0], "Wasmill-Last-Offset"), b"9");
    }

    #[test]
    fn what_cannot_go_in_one_request_is_left_to_be_split() {
        let by_tenant = json!({ "url": "https://example.com/{t}" });
        for (table, values, status, requests) in [
            (json!({}), ["1", "1,2"], 200, 0),
            (by_tenant, [r#"{"t":1}"#, r#"{"t":2}"#], 200, 0),
            (json!({ "status": { "done": ["4xx"] } }), ["1", "2"], 413, 1),
        ] {
            let (outcomes, sent) = push(table, &values.map(Some), status);
            assert!(matches!(outcomes, Err(Failure::Reject { .. })));
            assert_eq!(sent.len(), requests);
        }
    }
}
