//! The first stage and the last. Their fuel is the bytes of JSON that they make or read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_codec::Projection;
use wasmill_core::cpu_cache;
use wasmill_core::policy::cost::Cost;

use super::{Chain, Input, Passage, Passed, Stop, Why};
use crate::config::{DestinationError, Part};
use crate::format::{Decoded, EncodeError, Encoder, Field, FormatError, WriterSchema};
use crate::sandbox::{Failure, Fault, FaultKind, PART_HEADER, Retry};

/// A message's key and value, as far as they have been decoded.
pub(super) type Parts<'a> = [Option<Decoded<'a>>; 2];

/// What is carried from one message to the next.
#[derive(Default)]
struct Decoding {
    /// For each part. Most messages have the schema of the one before.
    last: [Option<Arc<WriterSchema>>; 2],
    /// The time that it has waited for the registry.
    waited: Duration,
}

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
        let mut decoding = Decoding::default();
        let mut slice = self.slice(0);
        let mut clock = Instant::now();
        for (index, input) in inputs.iter().enumerate() {
            if let Some(later) = inputs.get(index + cpu_cache::AHEAD) {
                later.message.load_into_cache();
            }
            let mut parts = [None, None];
            let result = self.decode_parts(input, &mut parts, &mut decoding).await;
            let failure = result.err().map(undecodable);
            let bytes = parts.iter().flatten().map(|part| part.json.len()).sum();
            let left_out: usize = parts.iter().flatten().map(|part| part.left_out).sum();
            let cost = lap(&mut clock, std::mem::take(&mut decoding.waited), bytes);
            passed.usage[0].count(cost, bytes, failure.as_ref());
            slice.spend(bytes + left_out);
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
        decoding: &mut Decoding,
    ) -> Result<(), FormatError> {
        let message = input.message;
        let first = &self.steps[0];
        for (part, bytes, projection) in [
            (Part::Key, message.key, &Projection::All),
            (Part::Value, message.value, &first.projection),
        ] {
            let headers = message
                .headers
                .iter()
                .map(|header| (header.key.as_bytes(), header.value));
            if self.formats.decodes(part)
                && !input.is_decoded[part as usize]
                && let Some(field) = Field::of(part, bytes, headers)
            {
                let last = &mut decoding.last[part as usize];
                let schema = match last.as_ref().filter(|last| field.is_written_with(last)) {
                    Some(same) => same.clone(),
                    None => {
                        let (schema, waited) = self.formats.schema_of(field).await?;
                        decoding.waited += waited;
                        last.insert(schema).clone()
                    }
                };
                let max_bytes = first.config().max_decoded_bytes();
                parts[part as usize] = Some(field.decode(schema, projection, max_bytes)?);
            }
        }
        Ok(())
    }

    /// The step before this one may have seen only a projection. This gives its outputs what this one has to see.
    pub(super) fn reproject(&self, step: usize, decoded: &mut [Parts<'_>], passed: &mut Passed) {
        let [had, wanted] = [step - 1, step].map(|index| &self.steps[index].projection);
        if *had == Projection::All {
            return;
        }
        let mut clock = Instant::now();
        for (index, (passage, [_, value])) in passed.passages.iter_mut().zip(decoded).enumerate() {
            let partial = value.as_mut().filter(|value| value.is_partial());
            let output = passage
                .outputs
                .first_mut()
                .and_then(|output| output.value.as_mut());
            let Some((value, output)) = partial.zip(output) else {
                continue;
            };
            let result = value.reproject(output, had, wanted);
            let cost = lap(&mut clock, Duration::ZERO, value.json.len());
            passage.cost += cost;
            passed.usage[0].add_cost(cost);
            if let Err(error) = result {
                passage.outputs.clear();
                let stop = passage.stop.insert(Stop::in_decoding(undecodable(error)));
                if !self.passes(stop) {
                    return passed.passages.truncate(index + 1);
                }
            }
        }
    }

    /// Also makes sure that each output has a topic.
    pub(super) async fn encode(
        &self,
        inputs: &[Input<'_>],
        decoded: &mut [Parts<'_>],
        passed: &mut Passed,
    ) {
        let last = self.steps.len() - 1;
        let step = self.steps[last].config();
        let mut encoder = Encoder::new(
            self.formats,
            self.writing,
            &self.steps[last].projection,
            step.limits.output.0,
        );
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
                let was_partial = parts.iter().flatten().any(Decoded::is_partial);
                let result = encoder.encode(output, topic, parts).await;
                let stop = result.err().map(unencodable);
                let encodes = self.formats.config().encodes();
                if encodes || was_partial {
                    let cost = lap(&mut clock, std::mem::take(&mut encoder.waited), bytes);
                    passage.cost += cost;
                    // Without `encode`, all that it has done is to decode what a projection had left out.
                    match encodes {
                        true => passed.usage[last + 2].count(
                            cost,
                            bytes,
                            stop.as_ref().map(|stop| &stop.why),
                        ),
                        false => passed.usage[0].add_cost(cost),
                    }
                }
                if stop.is_some() {
                    passage.stop = stop;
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

fn undecodable(error: FormatError) -> Why {
    match error {
        FormatError::Invalid(..) => Why::Declined(Failure::Reject(error.to_string())),
        FormatError::Unavailable(why) => unavailable(&why),
    }
}

fn unencodable(error: EncodeError) -> Stop {
    match error {
        EncodeError::Input(error) => Stop::in_decoding(undecodable(error)),
        EncodeError::Output(FormatError::Unavailable(why)) => Stop::in_encoding(unavailable(&why)),
        EncodeError::Output(misfit) => {
            Stop::in_encoding(Why::Fault(Fault::new(FaultKind::Output, misfit)))
        }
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
