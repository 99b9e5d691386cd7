//! The value is a list of commands, joined by `;`. Those that read something have an output each.

use wasmill_sdk::{
    Clock, Failure, Message, NoSettings, OrFail, Output, Result, Store, Table, Timer, cancel_timer,
};

fn shown(value: Option<Vec<u8>>) -> String {
    value.map_or("none".into(), |value| {
        format!("some:{}", String::from_utf8_lossy(&value))
    })
}

fn obey(command: &str) -> Result<Option<String>> {
    let time = |text: &str| text.parse::<i64>().or_reject("not a time");
    match Vec::from_iter(command.split(' '))[..] {
        ["get", store, name] => return Ok(Some(shown(Store::new(store).get(name)))),
        ["lookup", table, key] => return Ok(Some(shown(Table::new(table).get(key)))),
        ["now"] => {
            let [wall, message] = [Clock::Wall, Clock::Message].map(Clock::now);
            return Ok(Some(format!("wall {wall} message {message}")));
        }
        ["put", store, name] => Store::new(store).put(name, ""),
        ["put", store, name, value] => Store::new(store).put(name, value),
        ["delete", store, name] => Store::new(store).delete(name),
        ["wall", name, at] => Clock::Wall.set_timer(name, time(at)?),
        ["time", name, at] => Clock::Message.set_timer(name, time(at)?),
        ["cancel", name] => cancel_timer(name),
        _ => return Err(Failure::reject("as asked")),
    }
    Ok(None)
}

fn handle(_: &NoSettings, message: Message) -> Result<Vec<Output>> {
    let mut outputs = Vec::new();
    for command in message.text()?.split(';') {
        outputs.extend(obey(command)?.map(|text| Output::default().with_value(text)));
    }
    Ok(outputs)
}

fn on_timer(_: &NoSettings, timer: Timer) -> Result<Vec<Output>> {
    if timer.name == "bad" {
        return Err(Failure::reject("as asked"));
    }
    let stored = shown(Store::new("a").get("n"));
    let text = format!("{}@{} {stored}", timer.name, timer.at);
    Ok(vec![timer.into_output().with_value(text)])
}
wasmill_sdk::export!(handle, timer = on_timer);
