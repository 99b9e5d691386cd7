//! A total for each key, which a checker can work out from the offsets alone.

use wasmill_sdk::{Clock, Header, Message, Output, Result, Store, Timer};

use crate::Settings;

pub const TOTALS: Store = Store::new("totals");

/// Every 50th offset also sets a timer. Returns the headers for the message's output.
pub fn add(message: &Message) -> Result<Vec<Header>> {
    let total = count(message.offset)?;
    if message.offset % 50 == 0 {
        let clock = if message.offset % 100 == 0 {
            Clock::Wall
        } else {
            Clock::Message
        };
        clock.set_timer(&message.offset.to_string(), clock.now() + 1000);
    }
    let output = Output::default().with_header("total", total);
    Ok(output
        .with_header("time", Clock::Message.now().to_string())
        .headers)
}

/// Counts its message once more.
pub fn on_timer(_: &Settings, timer: Timer) -> Result<Vec<Output>> {
    let total = count(timer.name.parse()?)?;
    let value = format!("timer {}", timer.name);
    Ok(vec![
        timer
            .into_output()
            .with_value(value)
            .with_header("total", total),
    ])
}

fn count(offset: i64) -> Result<String> {
    let total = TOTALS.get_json::<i64>("total")?.unwrap_or(0) + offset + 1;
    TOTALS.put_json("total", &total)?;
    Ok(total.to_string())
}
