use serde::Deserialize;
use serde_json::json;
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

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    if message.is_tombstone() {
        return Ok(vec![message.into_output()]);
    }
    let order: Order = message.json()?;
    if order.quantity < 1 {
        return Err(Failure::reject("the quantity must be 1 or more"));
    }
    let priced = json!({ "id": order.id, "total": order.quantity * order.price, "currency": settings.currency });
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
