use wasmill_sdk::{Failure, Message, NoSettings, Outcomes, Output, Result};

fn failure(kind: &str, reason: &str) -> Option<Failure> {
    match kind {
        "retry" => Some(Failure::retry(reason)),
        "reject" => Some(Failure::reject(reason)),
        "unavailable" => Some(Failure::unavailable(reason)),
        _ => None,
    }
}

fn handle(_: &NoSettings, messages: Vec<Message>) -> Result<Outcomes> {
    let values: Vec<&str> = messages.iter().map(Message::text).collect::<Result<_>>()?;
    let count = values.len();
    assert!(!values.contains(&"crash"), "something broke");
    let reason = format!("all of {count}");
    let for_all = |value: &&str| failure(value.strip_suffix("-all")?, &reason);
    if let Some(failure) = values.iter().find_map(for_all) {
        return Err(failure);
    }
    if values.iter().all(|&value| value == "quiet") {
        return Ok(Outcomes::AllDone);
    }
    let result = |(index, value): (usize, &&str)| match failure(value, "as asked") {
        Some(failure) => Err(failure),
        None => Ok(vec![Output::new(format!("{value} {index}/{count}"))]),
    };
    let missing = usize::from(values.contains(&"short"));
    Ok(values
        .iter()
        .enumerate()
        .skip(missing)
        .map(result)
        .collect())
}
wasmill_sdk::export!(batch = handle);
