//! Posts each message, or each batch, to a URL. See `docs/reference/builtins.md`.

mod batch;
mod settings;

use matching::Subject;
use wasmill_sdk::http::{Request, Response, encode};
use wasmill_sdk::{Failure, Message, Output, Result, count};

use settings::{Outcome, Settings};

/// Servers refuse long headers, and a message must not fail for the length of its key.
const MAX_KEY_BYTES: usize = 1024;

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    if !passes(settings, &message)? {
        count("filtered", 1);
        return Ok(Vec::new());
    }
    let Message {
        topic,
        partition,
        offset,
        ..
    } = &message;
    // An earlier step has made several messages of one.
    let part = message
        .header("wasmill.part")
        .map(|part| format!(":{}", encode(part)));
    let mut request = request_for(settings, &message)?
        .with_header("Wasmill-Offset", offset.to_string())
        .with_header(
            format!("{}-Message-Id", settings.header_prefix()),
            format!(
                "{}:{partition}:{offset}{}",
                encode(topic),
                part.unwrap_or_default()
            ),
        );
    if let Some(key) = message
        .key
        .as_ref()
        .filter(|key| key.len() <= MAX_KEY_BYTES)
    {
        request = request.with_header("Wasmill-Key", encode(key));
    }
    if message.is_tombstone() {
        request = request.with_header("Wasmill-Tombstone", "true");
    }
    for name in &settings.table.forward_headers {
        request.headers.extend(
            message
                .header(name)
                .map(|value| (name.clone(), printable(value))),
        );
    }
    let response = send(request, message.value.unwrap_or_default())?;
    conclude(&response, settings.outcome(response.status)).map(|()| Vec::new())
}
wasmill_sdk::export!(handle, batch = batch::handle);

fn passes(settings: &Settings, message: &Message) -> Result<bool> {
    Subject::new(message).passes(&settings.table.filters, settings.table.mode)
}

fn url_for(settings: &Settings, message: &Message) -> Result<String> {
    let filled = settings
        .url
        .fill(message.value.as_deref(), |name| message.header(name));
    Ok(filled.map_err(Failure::reject)?.url())
}

/// What a request for this message has in common with one for a batch that starts with it.
fn request_for(settings: &Settings, message: &Message) -> Result<Request> {
    let mut request = settings.template.clone();
    request.url = url_for(settings, message)?;
    Ok(request
        .with_header("Wasmill-Topic", encode(&message.topic))
        .with_header("Wasmill-Partition", message.partition.to_string())
        .with_header(
            format!("{}-Retry-Count", settings.header_prefix()),
            message.attempt.saturating_sub(1).to_string(),
        ))
}

fn send(request: Request, body: Vec<u8>) -> Result<Response> {
    request
        .with_header("Content-Length", body.len().to_string())
        .with_body(body)
        .for_status_only()
        .send()
}

fn conclude(response: &Response, outcome: Outcome) -> Result<()> {
    // The body stays out of it: servers echo paths and credentials.
    let reason = || format!("the server answered {}", response.status);
    let failure = match outcome {
        Outcome::Done => return Ok(()),
        Outcome::Unavailable => Failure::unavailable(reason()),
        Outcome::Retry => Failure::retry(reason()),
        Outcome::Reject => Failure::reject(reason()),
    };
    Err(response
        .retry_after()
        .into_iter()
        .fold(failure, Failure::after))
}

/// Percent-encodes what is not printable ASCII.
fn printable(value: &[u8]) -> Vec<u8> {
    value
        .iter()
        .flat_map(|&byte| {
            if (b' '..=b'~').contains(&byte) {
                vec![byte]
            } else {
                encode([byte]).into()
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};
    use wasmill_sdk::testing::serve;

    use super::*;

    pub fn settings(mut more: Value) -> Result<Settings, String> {
        more.as_object_mut()
            .unwrap()
            .entry("url")
            .or_insert("https://example.com/in".into());
        serde_json::from_value(more).map_err(|error| error.to_string())
    }

    #[test]
    fn statuses_follow_the_defaults_unless_they_are_listed() {
        use Outcome::*;
        let statuses = [200, 204, 301, 400, 404, 408, 429, 500, 502, 503, 504];
        let usual = settings(json!({})).unwrap();
        assert_eq!(
            statuses.map(|status| usual.outcome(status)),
            [
                Done,
                Done,
                Reject,
                Reject,
                Reject,
                Retry,
                Unavailable,
                Retry,
                Unavailable,
                Unavailable,
                Unavailable
            ]
        );
        let changed = settings(json!({ "status": { "done": [404], "retry": ["4xx"] } })).unwrap();
        assert_eq!(
            [400, 404, 429, 503].map(|status| changed.outcome(status)),
            [Retry, Done, Retry, Unavailable]
        );
    }

    #[test]
    fn a_refused_credential_is_an_outage_unless_hermes_rules_or_a_list_say_otherwise() {
        use Outcome::*;
        let outcomes = |table| {
            let settings = settings(table).unwrap();
            [301, 401, 403, 408, 429, 500, 503].map(|status| settings.outcome(status))
        };
        assert_eq!(outcomes(json!({}))[1..3], [Unavailable, Unavailable]);
        assert_eq!(
            outcomes(json!({ "status": { "reject": [401, 403] } }))[1..3],
            [Reject, Reject]
        );
        assert_eq!(
            outcomes(json!({ "status_preset": "hermes" })),
            [Retry, Reject, Reject, Reject, Reject, Retry, Unavailable]
        );
    }

    #[test]
    fn retry_after_becomes_the_wait() {
        serve(|_| Ok(Response::new(429, "slow\ndown").with_header("retry-after", "3")));
        let expected =
            Failure::unavailable("the server answered 429").after(Duration::from_secs(3));
        assert_eq!(
            handle(&settings(json!({})).unwrap(), Message::new("1")),
            Err(expected)
        );
    }

    #[test]
    fn a_filtered_message_makes_no_request() {
        serve(|_| panic!("a request was made"));
        let settings = settings(json!({ "filters": [{ "path": "a", "equals": 1 }] })).unwrap();
        assert_eq!(handle(&settings, Message::new("{}")), Ok(vec![]));
    }

    #[test]
    fn settings_that_could_never_work_are_refused() {
        for (table, complaint) in [
            (json!({ "url": "example.com" }), "must start with"),
            (
                json!({ "url": "https://ada:hunter2@example.com" }),
                "`username`",
            ),
            (json!({ "timeout": "5" }), "a duration"),
            (json!({ "username": "ada" }), "either"),
            (json!({ "bearer_token": "hunter2\n" }), "control character"),
            (json!({ "headers": { "Host": "a" } }), "cannot be set"),
            (
                json!({ "bearer_token": "a", "forward_headers": ["Authorization"] }),
                "fixed value",
            ),
            (
                json!({ "status": { "done": [404], "retry": [404] } }),
                "one list",
            ),
        ] {
            let refusal = settings(table).err().unwrap();
            assert!(
                refusal.contains(complaint) && !refusal.contains("hunter2"),
                "{refusal}"
            );
        }
    }
}
