//! Posts each message to a URL. See `docs/http.md`.

mod settings;

use matching::Subject;
use wasmill_sdk::http::encode;
use wasmill_sdk::{Failure, Message, Output, Result, count};

use settings::{Outcome, Settings};

/// Servers refuse long headers, and a message must not fail for the length of its key.
const MAX_KEY_BYTES: usize = 1024;

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    let table = &settings.table;
    if !Subject::new(&message).passes(&table.filters, table.mode)? {
        count("filtered", 1);
        return Ok(Vec::new());
    }
    let Message {
        topic,
        partition,
        offset,
        attempt,
        ..
    } = &message;
    let maker = if table.hermes_headers {
        "Hermes"
    } else {
        "Wasmill"
    };
    let mut request = (settings.template.clone())
        .with_header("Wasmill-Topic", encode(topic))
        .with_header("Wasmill-Partition", partition.to_string())
        .with_header("Wasmill-Offset", offset.to_string())
        .with_header(
            format!("{maker}-Message-Id"),
            format!("{}:{partition}:{offset}", encode(topic)),
        )
        .with_header(
            format!("{maker}-Retry-Count"),
            attempt.saturating_sub(1).to_string(),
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
    for name in &table.forward_headers {
        request.headers.extend(
            message
                .header(name)
                .map(|value| (name.clone(), printable(value))),
        );
    }

    let body = message.value.unwrap_or_default();
    let response = request
        .with_header("Content-Length", body.len().to_string())
        .with_body(body)
        .for_status_only()
        .send()?;
    // The body stays out of it: servers echo paths and credentials.
    let reason = || format!("the server answered {}", response.status);
    let failure = match settings.outcome(response.status) {
        Outcome::Done => return Ok(Vec::new()),
        Outcome::Unavailable => Failure::unavailable(reason()),
        Outcome::Retry => Failure::retry(reason()),
        Outcome::Reject => Failure::reject(reason()),
    };
    Err(response
        .retry_after()
        .into_iter()
        .fold(failure, Failure::after))
}
wasmill_sdk::export!(handle);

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
    use wasmill_sdk::http::Response;
    use wasmill_sdk::testing::serve;

    use super::*;

    fn settings(mut more: Value) -> Result<Settings, String> {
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
