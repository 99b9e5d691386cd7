//! Obeys a message whose value is a command, such as `sleep 200`, and then echoes it.
//! The command may be in quotes, as a decoded Avro string is. Any other message is just echoed.

mod tally;

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer};
use wasmill_sdk::{Failure, Header, Level, Message, Outcomes, Output, Result, Table, count, log};

/// Tests overwrite these marks in the built file, to make other versions of the handler.
static VERSION: [u8; 14] = *b"<version:0000>";
static FLAW: [u8; 12] = *b"<flaw:none >";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// Adds the headers `tag`, `version` and `attempt` to each output.
    tag: Option<String>,
    #[serde(default)]
    token: String,
    /// Obeys no command, and writes each message's headers as the value of its output.
    #[serde(default)]
    show_headers: bool,
    /// Keeps a total and timers for each key.
    #[serde(default)]
    tally: bool,
    /// Rounds to compute while the settings are read, which happens in `init`.
    #[serde(default, rename = "burn_in_init", deserialize_with = "burn_in_init")]
    _burnt: bool,
}

fn burn_in_init<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<bool, D::Error> {
    burn(u64::deserialize(deserializer)?);
    Ok(true)
}

fn mark(mark: &'static [u8]) -> &'static str {
    str::from_utf8(black_box(mark))
        .ok()
        .and_then(|text| text.split([':', '>']).nth(1))
        .unwrap_or_default()
        .trim()
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    count("calls", 1);
    if settings.show_headers {
        return Ok(vec![Output::new(show(&message.headers))]);
    }
    let text = message.text().unwrap_or_default();
    let text = text.trim_matches('"').to_owned();
    let (command, argument) = text.split_once(' ').unwrap_or((&text, ""));
    let number: u64 = argument.parse().unwrap_or(0);
    match mark(&FLAW) {
        "crash" => panic!("this version is broken"),
        "slow" => burn(10_000),
        "deny" => return Err(Failure::reject("this version rejects all")),
        _ => {}
    }
    let tally = settings.tally.then(|| tally::add(&message)).transpose()?;
    let attempt = message.attempt;
    let mut output = message.into_output();
    match command {
        // These fail only until the handler is mended.
        "unmended" if mark(&FLAW) != "fixed" => return Err(Failure::reject("not mended yet")),
        "retry" if u64::from(attempt) <= number => {
            return Err(Failure::retry(format!("attempt {attempt}")));
        }
        "reject" => return Err(Failure::reject(argument)),
        "unavailable-until" if (SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64) < number => {
            return Err(Failure::unavailable("the service is down"));
        }
        "drop" => return Ok(Vec::new()),
        "tombstone" => output.value = None,
        "keyless" => output.key = None,
        "topic" => output.topic = Some(argument.into()),
        "partition" => output.partition = argument.parse().ok(),
        "timestamp" => output.timestamp = argument.parse().ok(),
        "emit" => output.value = Some(vec![b'x'; number as usize]),
        "two-then-noise" => {
            return Ok(vec![
                output.clone().with_value("first"),
                output.clone().with_value("second"),
                output.with_value(noise(number)),
            ]);
        }
        "header" => output = output.with_header(argument, "added"),
        "log" => log(Level::Info, argument),
        "log-token" => log(Level::Info, format!("the token is {}", settings.token)),
        "count" => (0..number).for_each(|index| count(&format!("counter-{index}"), 1)),
        "clock" => {
            burn(number);
            output.value = Some(
                SystemTime::UNIX_EPOCH
                    .elapsed()?
                    .as_micros()
                    .to_string()
                    .into(),
            );
        }
        #[cfg(target_env = "p2")]
        "get" => {
            let response = wasmill_sdk::http::Request::get(argument).send()?;
            output.value = Some(format!("{} {}", response.status, response.body.len()).into());
        }
        #[cfg(target_env = "p2")]
        "get-text" => output.value = Some(wasmill_sdk::http::Request::get(argument).send()?.body),
        #[cfg(target_env = "p2")]
        "get-many" => (0..10_100)
            .try_for_each(|_| wasmill_sdk::http::Request::get(argument).send().map(drop))?,
        "lookup" => output.value = Table::new("rows").get(argument),
        "fill" => tally::TOTALS.put("filling", noise(number)),
        "peek" => output.value = Some(peek().into()),
        _ => strain(command, argument, number),
    }
    if let Some(tag) = &settings.tag {
        output = output
            .with_header("tag", tag.as_str())
            .with_header("version", mark(&VERSION))
            .with_header("attempt", attempt.to_string());
    }
    output.headers.extend(tally.into_iter().flatten());
    Ok(vec![output])
}

fn handle_batch(settings: &Settings, messages: Vec<Message>) -> Result<Outcomes> {
    let each = |message| handle(settings, message);
    Ok(messages.into_iter().map(each).collect())
}
wasmill_sdk::export!(handle, batch = handle_batch, timer = tally::on_timer);

/// `key=value;` for each header, or `key;` where the value is null.
fn show(headers: &[Header]) -> Vec<u8> {
    let mut shown = Vec::new();
    for header in headers {
        shown.extend_from_slice(header.key.as_bytes());
        if let Some(value) = &header.value {
            shown.push(b'=');
            shown.extend_from_slice(value);
        }
        shown.push(b';');
    }
    shown
}

/// Bytes that do not compress, and are the same on every call.
fn noise(length: u64) -> Vec<u8> {
    let mut state: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut bytes = Vec::new();
    for _ in 0..length {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        bytes.push(state as u8);
    }
    bytes
}

fn strain(command: &str, argument: &str, number: u64) {
    match command {
        "sleep" => std::thread::sleep(Duration::from_millis(number)),
        "burn" => burn(number),
        "loop" => burn(u64::MAX),
        "panic" => explode(argument),
        "recurse" => _ = recurse(number),
        "allocate" => drop(black_box(vec![1u8; (number as usize) << 20])),
        "leak" => _ = black_box(vec![1u8; (number as usize) << 10].leak()),
        "print" => {
            let line = "x".repeat((1 << 20) - 1);
            (0..number).for_each(|_| println!("{line}"));
        }
        #[cfg(target_env = "p2")]
        "handles" => (0..number)
            .for_each(|_| std::mem::forget(wasip2::clocks::monotonic_clock::subscribe_duration(1))),
        #[cfg(target_env = "p2")]
        "random" => _ = wasip2::random::random::get_random_bytes(number),
        #[cfg(target_env = "p2")]
        "host-loop" => loop {
            wasip2::random::random::get_random_bytes(1 << 20);
        },
        _ => {}
    }
}

#[inline(never)]
fn burn(rounds: u64) {
    (0..rounds).for_each(|round| _ = black_box(round));
}

#[inline(never)]
fn explode(message: &str) {
    panic!("{message}");
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == 0 {
        0
    } else {
        black_box(recurse(depth - 1)) + 1
    }
}

/// What the handler can see of its host.
fn peek() -> String {
    let (files, socket) = (
        std::fs::read_dir("/").is_ok(),
        std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
    );
    format!(
        "files={files} socket={socket} variables={}",
        std::env::vars().count()
    )
}
