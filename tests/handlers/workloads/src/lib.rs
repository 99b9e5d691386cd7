//! The benchmark's work. The bare loop calls these functions natively, and the engine as a handler.

use std::hint::black_box;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Failure, Message, OrFail, Output, Result, Store, from_json, to_json};

/// Work that has no output of its own passes on the few values that start with this, to show how far it is.
pub const MARK: u8 = b'!';

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Empty,
    Transform,
    /// The transform, through a view of the JSON.
    View,
    Checksum,
    /// Passes every message on whole.
    Forward,
    /// Rejects every message, so that it is written whole as a dead letter.
    Reject,
    /// Counts each key's messages in a store.
    Count,
}

#[derive(Deserialize)]
struct Settings {
    work: Work,
}

#[derive(Deserialize, Serialize)]
struct Order<'a> {
    id: u64,
    email: &'a str,
    note: &'a str,
    #[serde(borrow)]
    items: Vec<Item<'a>>,
    #[serde(default)]
    total: u64,
}

#[derive(Deserialize, Serialize)]
struct Item<'a> {
    sku: &'a str,
    quantity: u64,
    cents: u64,
}

impl Work {
    /// The value of the output or dead letter, if there is one.
    pub fn apply(self, value: &[u8]) -> Result<Option<Vec<u8>>> {
        let marked = || Ok((value.first() == Some(&MARK)).then(|| value.to_vec()));
        match self {
            Self::Empty => marked(),
            Self::Count => Err(Failure::reject("counting needs a store")),
            Self::Forward | Self::Reject => Ok(Some(value.to_vec())),
            Self::Transform => transform(value).map(Some),
            Self::View => transform_by_view(&Message::new(value)).map(Some),
            Self::Checksum => {
                let mix =
                    |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
                black_box((0..64).fold(0, |hash, _| value.iter().fold(hash, mix)));
                marked()
            }
        }
    }
}

fn transform(value: &[u8]) -> Result<Vec<u8>> {
    let text = str::from_utf8(value).or_reject("not an order")?;
    let mut order: Order<'_> = from_json(text)?;
    order.total = order
        .items
        .iter()
        .map(|item| item.quantity * item.cents)
        .sum();
    order.email = "***";
    to_json(&order)
}

fn transform_by_view(message: &Message) -> Result<Vec<u8>> {
    let mut order = message.view()?;
    let items: Vec<Item<'_>> = order.get("items")?;
    let total: u64 = items.iter().map(|item| item.quantity * item.cents).sum();
    order.set("total", &total)?;
    order.set("email", "***")?;
    Ok(order.into())
}

/// A value is a number, a space and some ballast. The ballast is stored with the count, and the number is emitted with it.
fn count(message: &Message) -> Result<Vec<u8>> {
    const COUNTS: Store = Store::new("counts");
    let (id, ballast) = message.text()?.split_once(' ').unwrap_or_default();
    let stored = COUNTS
        .get("")
        .and_then(|stored| stored.first_chunk().copied());
    let count = stored.map_or(0, u64::from_be_bytes) + 1;
    COUNTS.put("", [&count.to_be_bytes(), ballast.as_bytes()].concat());
    Ok(format!("{id} {count}").into())
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    let value = match settings.work {
        Work::Reject => return Err(Failure::reject("every message is rejected")),
        Work::View => Some(transform_by_view(&message)?),
        Work::Count => Some(count(&message)?),
        work => work.apply(message.value.as_deref().unwrap_or_default())?,
    };
    Ok(Vec::from_iter(
        value.map(|value| message.into_output().with_value(value)),
    ))
}
wasmill_sdk::export!(handle);
