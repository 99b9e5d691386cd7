//! The benchmark's work. The bare loop calls these functions natively, and the engine as a handler.

use std::hint::black_box;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Failure, Message, OrFail, Output, Result};

/// Work that has no output of its own passes on the few values that start with this, to show how far it is.
pub const MARK: u8 = b'!';

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Empty,
    Transform,
    Checksum,
    /// Passes every message on whole.
    Forward,
    /// Rejects every message, so that it is written whole as a dead letter.
    Reject,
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
    pub fn apply(self, value: &[u8]) -> serde_json::Result<Option<Vec<u8>>> {
        let marked = || Ok((value.first() == Some(&MARK)).then(|| value.to_vec()));
        match self {
            Self::Empty => marked(),
            Self::Forward | Self::Reject => Ok(Some(value.to_vec())),
            Self::Transform => {
                let mut order: Order<'_> = serde_json::from_slice(value)?;
                order.total = order
                    .items
                    .iter()
                    .map(|item| item.quantity * item.cents)
                    .sum();
                order.email = "***";
                let mut output = Vec::with_capacity(value.len() + 32);
                serde_json::to_writer(&mut output, &order).map(|()| Some(output))
            }
            Self::Checksum => {
                let mix =
                    |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
                black_box((0..64).fold(0, |hash, _| value.iter().fold(hash, mix)));
                marked()
            }
        }
    }
}

fn handle(settings: &Settings, message: Message) -> Result<Vec<Output>> {
    if matches!(settings.work, Work::Reject) {
        return Err(Failure::reject("every message is rejected"));
    }
    let value = settings
        .work
        .apply(message.value.as_deref().unwrap_or_default())
        .or_reject("not an order")?;
    Ok(value
        .map(|value| message.into_output().with_value(value))
        .into_iter()
        .collect())
}
wasmill_sdk::export!(handle);
