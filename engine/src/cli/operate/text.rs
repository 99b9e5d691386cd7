//! Tables, commands and traces, for a person to read.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::{Command, time_text};

/// The name that a state has in JSON.
pub fn word(state: &impl serde::Serialize) -> String {
    plain(&json!(state))
}

/// Its two largest units, such as "3m 20s".
pub fn span(seconds: f64) -> String {
    let whole = Duration::from_secs(seconds.round() as u64);
    let text = humantime::format_duration(whole).to_string();
    Vec::from_iter(text.split(' ').take(2)).join(" ")
}

/// How long before `now` a time was.
pub fn ago(now: i64, then: i64) -> String {
    format!("{} ago", span(now.saturating_sub(then) as f64 / 1e3))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Each cell is cut to its first line.
pub fn table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    let cut = |row: [String; N]| {
        row.map(|cell| format!("{:.200}", cell.lines().next().unwrap_or_default()))
    };
    let rows = Vec::from_iter([titles.map(String::from)].into_iter().chain(rows.map(cut)));
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        String::from_iter(
            row.iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}  ")),
        )
        .trim_end()
        .to_owned()
    };
    if rows.len() == 1 {
        if_empty.into()
    } else {
        Vec::from_iter(rows.iter().map(line)).join("\n")
    }
}

pub fn history(commands: &[Command]) -> String {
    let row = |command: &Command| {
        let request = &command.request;
        let action = json!(command.request.action);
        let is_given = |(key, value): &(&String, &Value)| {
            !["kind", "node", "subscription"].contains(&key.as_str())
                && !value.is_null()
                && **value != false
                && **value != json!({})
        };
        let options = action
            .as_object()
            .into_iter()
            .flatten()
            .filter(is_given)
            .map(|(key, value)| format!("{key}={}", plain(value)));
        let head = ["kind", "node", "subscription"]
            .into_iter()
            .filter_map(|key| action.get(key).map(plain));
        let what = Vec::from_iter(head.chain(options)).join(" ");
        [
            command.serial.to_string(),
            request.id.clone(),
            time_text(request.at),
            word(&command.state),
            request.who.clone(),
            what,
            request.why.clone(),
        ]
    };
    table(
        ["SERIAL", "ID", "TIME", "STATE", "WHO", "COMMAND", "WHY"],
        commands.iter().map(row),
        "there are no commands",
    )
}

pub fn results(command: &Command) -> Vec<String> {
    let mut lines = Vec::new();
    for result in &command.results {
        let node = &result.by.node;
        let outcome = &result.outcome;
        if outcome.data.get("workers").is_some() {
            lines.push(format!(
                "{node}\n  {}",
                trace(&outcome.data).replace('\n', "\n  ")
            ));
        } else if !outcome.message.is_empty() {
            lines.push(format!("{node}: {}", outcome.message));
        }
    }
    for each in &command.partitions {
        let mut line = format!("{}/{}: {}", each.topic, each.partition, each.message);
        if let Some((skipped, repeated)) = each.skipped.zip(each.repeated) {
            line += &format!("; {skipped} skipped, {repeated} handled again");
        }
        line.extend(each.node.iter().map(|node| format!(" [{node}]")));
        lines.push(line);
    }
    lines.extend(Some(command.note.clone()).filter(|note| !note.is_empty()));
    lines
}

fn items<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value[key].as_array().into_iter().flatten()
}

/// It may come from a node of another version, so nothing about its shape is taken for granted.
pub fn trace(trace: &Value) -> String {
    let mut lines = Vec::new();
    for worker in items(trace, "workers") {
        let calls = Vec::from_iter(items(worker, "calls").map(plain)).join(", ");
        lines.push(format!(
            "{}: {}",
            plain(&worker["name"]),
            if calls.is_empty() {
                "in no long call"
            } else {
                &calls
            }
        ));
    }
    for each in items(trace, "subscriptions") {
        let [name, poller, ago] =
            ["name", "poller", "poller_turned_ms_ago"].map(|key| plain(&each[key]));
        lines.push(format!(
            "{name}: the poller is {poller}, and turned {ago} ms ago"
        ));
        for lane in items(each, "lanes") {
            let [topic, partition, offset, running, outputs, bytes] = [
                "topic",
                "partition",
                "offset",
                "running",
                "unacknowledged_outputs",
                "buffered_bytes",
            ]
            .map(|key| plain(&lane[key]));
            let paused = if lane["paused"] == true {
                ", paused"
            } else {
                ""
            };
            lines.push(format!("  {topic}/{partition} at {offset}{paused}: {running} running, {outputs} outputs under way, {bytes} bytes held"));
            lines.extend(items(lane, "messages").flat_map(message));
        }
    }
    lines.join("\n")
}

fn message(message: &Value) -> Vec<String> {
    let call = &message["call"];
    let trouble = &message["trouble"];
    let doing = match (call.is_object(), trouble["error"].as_str()) {
        (true, _) => {
            let waiting = call["waiting_for"]
                .as_str()
                .map(|what| format!(", waiting for {what}"))
                .unwrap_or_default();
            format!(
                "attempt {}, {} ms and {} fuel so far{waiting}",
                call["attempt"], call["elapsed_ms"], call["fuel"]
            )
        }
        (false, Some(error)) => format!(
            "waiting for a retry after: {}",
            error.lines().next().unwrap_or_default()
        ),
        (false, None) => "between calls".into(),
    };
    let head = format!(
        "    offset {}, since {} ms: {doing}",
        message["offset"], message["started_ms_ago"]
    );
    [head]
        .into_iter()
        .chain(items(call, "backtrace").map(|frame| format!("      at {}", plain(frame))))
        .collect()
}
