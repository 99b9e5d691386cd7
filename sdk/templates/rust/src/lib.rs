use serde::{Deserialize, Serialize};
use wasmill_sdk::{Failure, Message, Output, Result};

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

// Structs are the fastest way to make a new value. To change a few fields and keep the rest, use `message.view()`.
fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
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
wasmill_sdk::export!(handle);

#[test]
fn rejects_an_empty_order() {
    let message = Message::new(r#"{"id":1,"quantity":0,"price":5}"#);
    assert!(
        handle(
            &Settings {
                currency: "EUR".into()
            },
            message
        )
        .is_err()
    );
}
