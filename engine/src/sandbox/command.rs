//! A plain WASI command as a handler: the value on stdin, the output on stdout, the outcome in the exit code.

use base64::prelude::{BASE64_STANDARD, Engine};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};

use super::abi::{Answer, Failure, Message, Output, OutputHeader, Retry};
use super::host::State;

/// `EX_DATAERR` and `EX_UNAVAILABLE` of sysexits.h.
const REJECT: i32 = 65;
const UNAVAILABLE: i32 = 69;

/// Gives the instance its message, and returns its stdout.
pub fn connect(state: &mut State, message: &Message<'_>, preview_1: bool) -> MemoryOutputPipe {
    let environment = state.environment.clone();
    // One byte more than the limit, so that going over it shows.
    let stdout = MemoryOutputPipe::new(environment.config.limits.output.0 + 1);
    let mut variables = vec![
        ("WASMILL_TOPIC".to_owned(), message.topic.to_owned()),
        ("WASMILL_PARTITION".into(), message.partition.to_string()),
        ("WASMILL_OFFSET".into(), message.offset.to_string()),
        ("WASMILL_ATTEMPT".into(), message.attempt.to_string()),
        (
            "WASMILL_SETTINGS".into(),
            environment.config.settings.clone(),
        ),
    ];
    variables.extend(
        message
            .timestamp
            .map(|time| ("WASMILL_TIMESTAMP".into(), time.to_string())),
    );
    let text = |bytes| {
        str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
    };
    if let Some(key) = message.key {
        variables.push(("WASMILL_KEY_BASE64".into(), BASE64_STANDARD.encode(key)));
        variables.extend(text(key).map(|key| ("WASMILL_KEY".into(), key.into())));
    }
    let headers = message
        .headers
        .iter()
        .map(|header| serde_json::json!([header.key, header.value.map(String::from_utf8_lossy)]));
    variables.push((
        "WASMILL_HEADERS".into(),
        serde_json::Value::from_iter(headers).to_string(),
    ));

    let stdin = MemoryInputPipe::new(message.value.unwrap_or_default().to_vec());
    state.change_wasi(preview_1, |wasi| {
        _ = wasi
            .arg("handler")
            .envs(&variables)
            .stdin(stdin)
            .stdout(stdout.clone())
    });
    stdout
}

/// The exit code, whether `main` returned or called `exit`. An error is a real fault.
pub fn exit_code(result: wasmtime::Result<Result<(), ()>>) -> wasmtime::Result<i32> {
    result
        .map(|status| status.is_err().into())
        .or_else(|error| error.downcast_ref().map(|&I32Exit(code)| code).ok_or(error))
}

pub fn answer(message: &Message<'_>, code: i32, stdout: &[u8], stderr: &str) -> Answer {
    let reason = || {
        if stderr.is_empty() {
            format!("exit code {code}")
        } else {
            format!("exit code {code}: {stderr}")
        }
    };
    match code {
        0 if stdout.is_empty() => Ok(Vec::new()),
        0 => Ok(vec![carry_over(message, Some(stdout))]),
        REJECT => Err(Failure::Reject(reason())),
        UNAVAILABLE => Err(Failure::Unavailable(Retry {
            reason: reason(),
            after_ms: None,
        })),
        _ => Err(Failure::Retry(Retry {
            reason: reason(),
            after_ms: None,
        })),
    }
}

/// An output with the message's key and headers.
pub fn carry_over(message: &Message<'_>, value: Option<&[u8]>) -> Output {
    let headers = message.headers.iter().map(|header| OutputHeader {
        key: header.key.into(),
        value: header.value.map(Into::into),
    });
    let key = message.key.map(Into::into);
    let value = value.map(Into::into);
    Output {
        topic: None,
        partition: None,
        timestamp: None,
        key,
        value,
        headers: headers.collect(),
    }
}
