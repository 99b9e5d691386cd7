//! Does what the message's key says.

use std::time::Duration;

use wasmill_sdk::{Failure, Level, Message, Output, Result, count, log};

#[derive(serde::Deserialize)]
struct Settings {
    greeting: String,
    limit: u32,
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    match message.key.as_deref().unwrap_or_default() {
        b"meta" => {
            let Message {
                topic,
                partition,
                offset,
                timestamp,
                attempt,
                ..
            } = message;
            let timestamp = timestamp.map_or("none".into(), |time| time.to_string());
            Ok(vec![Output::new(format!(
                "{topic} {partition} {offset} {timestamp} {attempt}"
            ))])
        }
        b"settings" => Ok(vec![Output::new(format!(
            "{} {}",
            settings.greeting, settings.limit
        ))]),
        b"none" => Ok(Vec::new()),
        b"several" => {
            let placed = Output::new("2")
                .with_topic("other")
                .with_partition(3)
                .with_timestamp(1_700_000_000_123);
            Ok(vec![Output::new("1"), placed, Output::default()])
        }
        b"retry" => Err(Failure::retry("try again")),
        b"retry-after" => Err(Failure::retry("later").after(Duration::from_millis(1500))),
        b"reject" => Err(Failure::reject("never")),
        b"unavailable" => Err(Failure::unavailable("down").after(Duration::from_millis(250))),
        b"stamp" => {
            let mut fields: serde_json::Map<_, _> = message.json()?;
            fields.insert("z".into(), true.into());
            Ok(vec![message.into_output().with_json(&fields)?])
        }
        b"view" => {
            let mut view = message.view()?;
            view.set("n", &(view.get::<u32>("n")? + 1))?;
            view.set("new", "é")?;
            view.remove("z");
            view.remove("card");
            Ok(vec![message.into_output().with_value(view)])
        }
        b"crash" => panic!("something broke"),
        b"host" => {
            log(Level::Warn, "hello from the handler");
            count("things", 2);
            Ok(Vec::new())
        }
        _ => Ok(vec![message.into_output()]),
    }
}
wasmill_sdk::export!(handle);
