//! The first stage and the last. Their fuel is the bytes of JSON that they make or read.

use std::time::{Duration, Instant};

use wasmill_core::policy::cost::Cost;

use super::{Chain, Input, Passage, Passed, Stop, Why};
use crate::config::{DestinationError, Part};
use crate::format::{Decoded, Encoder, Field, FormatError};
use crate::sandbox::{Failure, Fault, FaultKind, PART_HEADER, Retry};

/// A message's key and value, as far as they have been decoded.
pub(super) type Parts<'a> = [Option<Decoded<'a>>; 2];

impl Chain<'_> {
    /// Starts a passage for each message that it takes.
    pub(super) async fn decode<'m>(
        &self,
        inputs: &[Input<'m>],
        passed: &mut Passed,
    ) -> Vec<Parts<'m>> {
        if !self.formats.config().decodes() {
            passed.passages.resize_with(inputs.len(), Passage::default);
            return Vec::from_iter(inputs.iter().map(|_| [None, None]));
        }
        let mut all = Vec::with_capacity(inputs.len());
        let mut slice = self.slice(0);
        let mut clock = Instant::now();
        for input in inputs {
            let mut parts = [None, None];
            let failure =
                self.decode_parts(input, &mut parts)
                    .await
                    .err()
                    .map(|error| match error {
                        FormatError::Invalid(..) => {
                            Why::Declined(Failure::Reject(error.to_string()))
                        }
                        FormatError::Unavailable(why) => unavailable(&why),
                    });
            let bytes = parts.iter().flatten().map(|part| part.json.len()).sum();
            let waited = parts.iter().flatten().map(|part| part.waited).sum();
            let cost = lap(&mut clock, waited, bytes);
            passed.usage[0].count(cost, bytes, failure.as_ref());
            slice.spend(bytes);
            let stop = failure.map(Stop::in_decoding);
            let goes_on = stop.as_ref().is_none_or(|stop| self.passes(stop));
            all.push(parts);
            passed.passages.push(Passage {
                stop,
                cost,
                ..Passage::default()
            });
            if !goes_on || slice.is_over(clock) {
                break;
            }
        }
        all
    }

    async fn decode_parts<'m>(
        &self,
        input: &Input<'m>,
        parts: &mut Parts<'m>,
    ) -> Result<(), FormatError> {
        let message = input.message;
        let max_bytes = self.steps[0].config().max_decoded_bytes();
        for (part, bytes) in [(Part::Key, message.key), (Part::Value, message.value)] {
            let headers = message
                .headers
                .iter()
                .map(|header| (header.key.as_bytes(), header.value));
            if self.formats.decodes(part)
                && !input.is_decoded[part as usize]
                && let Some(field) = Field::of(part, bytes, headers)
            {
                parts[part as usize] = Some(self.formats.decode(field, max_bytes).await?);
            }
        }
        Ok(())
    }

    /// Also makes sure that each output has a topic.
    pub(super) async fn encode(
        &self,
        inputs: &[Input<'_>],
        decoded: &[Parts<'_>],
        passed: &mut Passed,
    ) {
        let last = self.steps.len() - 1;
        let step = self.steps[last].config();
        let mut encoder = Encoder::new(self.formats, self.writing, step.limits.output.0);
        let mut usual = (None, None);
        let mut clock = Instant::now();
        let mut encoded = 0;
        for ((passage, input), parts) in passed.passages.iter_mut().zip(inputs).zip(decoded) {
            let has_stopped_before = passage.stop.is_some();
            for output in &mut passage.outputs {
                if last > 0 {
                    output.headers.retain(|header| header.key != PART_HEADER);
                }
                if usual.0 != Some(input.message.topic) {
                    usual = (Some(input.message.topic), self.usual_topic(input));
                }
                let chosen = output.topic.clone();
                let Some(topic) = chosen.as_deref().or(usual.1.as_deref()) else {
                    let missing =
                        Why::Fault(Fault::new(FaultKind::Output, DestinationError::Missing));
                    passage.stop = self
                        .subscription
                        .map(|_| Stop::in_step(last, step, missing));
                    continue;
                };
                let bytes = output.size();
                let result = encoder.encode(output, topic, parts).await;
                if !self.formats.config().encodes() {
                    continue;
                }
                let failure = result.err().map(|error| match error {
                    FormatError::Invalid(..) => Why::Fault(Fault::new(FaultKind::Output, error)),
                    FormatError::Unavailable(why) => unavailable(&why),
                });
                let cost = lap(&mut clock, std::mem::take(&mut encoder.waited), bytes);
                passage.cost += cost;
                passed.usage[last + 2].count(cost, bytes, failure.as_ref());
                if let Some(why) = failure {
                    passage.stop = Some(Stop::in_encoding(why));
                    break;
                }
            }
            encoded += 1;
            // Those behind it will be called again. But a batch was made as a whole, and has its results.
            if passage.stop.is_some() && !has_stopped_before && self.batch.is_none() {
                break;
            }
        }
        passed.passages.truncate(encoded);
    }
}

fn unavailable(why: &str) -> Why {
    Why::Declined(Failure::Unavailable(Retry {
        reason: why.into(),
        after_ms: None,
    }))
}

/// The cost of what was done since `clock`, which is set to now.
fn lap(clock: &mut Instant, waiting: Duration, bytes: usize) -> Cost {
    let began = std::mem::replace(clock, Instant::now());
    Cost {
        fuel: bytes as u64,
        running: (*clock - began).saturating_sub(waiting),
        waiting,
    }
}
