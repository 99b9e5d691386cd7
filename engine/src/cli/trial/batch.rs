//! Cuts messages into batches, as a node would if all of them were there at once.

use std::collections::VecDeque;

use wasmill_core::config::BatchLimits;

use crate::chain::Input;
use crate::config::Push;
use crate::sandbox::Message;

pub fn cut<'a, 'm>(
    mut messages: &'a [Input<'m>],
    limits: BatchLimits,
    push: Option<&Push>,
) -> VecDeque<&'a [Input<'m>]> {
    let kind = |Input { message, .. }: &Input<'m>| {
        let url = push.and_then(|push| url(push, message));
        (message.topic, message.partition, url)
    };
    let mut batches = VecDeque::new();
    while let Some(first) = messages.first().map(kind) {
        let mut bytes = 0;
        let fitting = messages
            .iter()
            .take(limits.max_messages)
            .take_while(|input| {
                bytes += input.message.size();
                bytes <= limits.max_bytes && kind(input) == first
            });
        let (batch, rest) = messages.split_at(fitting.count().max(1));
        batches.push_back(batch);
        messages = rest;
    }
    batches
}

fn url(push: &Push, message: &Message<'_>) -> Option<String> {
    let header = |name: &str| message.headers.iter().rfind(|each| each.key == name)?.value;
    Some(push.url.fill(message.value, header).ok()?.url())
}
