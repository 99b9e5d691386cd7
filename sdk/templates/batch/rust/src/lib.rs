use serde::{Deserialize, Serialize};
use wasmill_sdk::{Failure, Message, Outcomes, Output, Result};

#[derive(Deserialize)]
struct Settings {
    currency: String,
}

#[derive(Deserialize)]
struct Order {
    id: u64,
    quantity: i64,
    price: i64,
}

#[derive(Serialize)]
struct Priced<'a> {
    id: u64,
    total: i64,
    currency: &'a str,
}

// This answers for each message. To answer for all, return `Ok(Outcomes::AllDone)` or an `Err`.
fn handle(settings: &Settings, messages: Vec<Message>) -> Result<Outcomes> {
    let results = messages.into_iter().map(|message| price(settings, message));
    Ok(results.collect())
}
wasmill_sdk::export!(batch = handle);

fn price(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    if message.is_tombstone() {
        return Ok(vec![message.into_output()]);
    }
    let order: Order = message.json()?;
    if order.quantity < 1 {
        return Err(Failure::reject("the quantity must be 1 or more"));
    }
    let priced = Priced {
        id: order.id,
        total: order.quantity * order.price,
        currency: &settings.currency,
    };
    Ok(vec![message.into_output().with_json(&priced)?])
}

#[test]
fn an_empty_order_fails_alone() {
    let settings = Settings {
        currency: "EUR".into(),
    };
    let order = |quantity| Message::new(format!(r#"{{"id":1,"quantity":{quantity},"price":5}}"#));
    let Ok(Outcomes::Each(results)) = handle(&settings, vec![order(0), order(1)]) else {
        panic!("expected a result for each message");
    };
    assert!(results[0].is_err() && results[1].is_ok());
}
