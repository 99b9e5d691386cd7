//! The handler of `wasmill demo`: it totals an order and hides the customer's address.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Failure, Message, Output, Result, count};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    currency: String,
    max_total: u64,
}

#[derive(Deserialize)]
struct Order {
    id: u64,
    email: String,
    items: Vec<Item>,
    review: bool,
}

#[derive(Deserialize)]
struct Item {
    quantity: u64,
    cents: u64,
}

#[derive(Serialize)]
struct Clean<'a> {
    id: u64,
    email: String,
    total_cents: u64,
    average_cents: u64,
    currency: &'a str,
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    let order: Order = message.json()?;
    if order.review {
        // Stands in for a call to a slow service.
        std::thread::sleep(Duration::from_millis(150));
        count("reviewed", 1);
    }
    let total_cents: u64 = order
        .items
        .iter()
        .map(|item| item.quantity * item.cents)
        .sum();
    if total_cents / 100 > settings.max_total {
        return Err(Failure::reject(format!(
            "the total is over {} {}",
            settings.max_total, settings.currency
        )));
    }
    // A bug left in on purpose, to show a crash: an order may have no items.
    let average_cents = total_cents / order.items.len() as u64;
    let email = format!(
        "***@{}",
        order.email.split_once('@').map_or("", |(_, domain)| domain)
    );
    let clean = Clean {
        id: order.id,
        email,
        total_cents,
        average_cents,
        currency: &settings.currency,
    };
    Ok(vec![message.into_output().with_json(&clean)?])
}
wasmill_sdk::export!(handle);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_an_order_up_to_the_limit() {
        let order = Message::new(
            r#"{"id":7,"email":"a@example.com","items":[{"quantity":3,"cents":100}],"review":false}"#,
        );
        let with_limit = |max_total| {
            handle(
                &Settings {
                    currency: "EUR".into(),
                    max_total,
                },
                order.clone(),
            )
        };
        let clean = r#"{"id":7,"email":"***@example.com","total_cents":300,"average_cents":300,"currency":"EUR"}"#;
        assert_eq!(with_limit(3), Ok(vec![Output::new(clean)]));
        assert_eq!(
            with_limit(2),
            Err(Failure::reject("the total is over 2 EUR"))
        );
    }
}
