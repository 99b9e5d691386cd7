//! One step's calls: on the messages, or on what the step before has made of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use atomic_refcell::AtomicRefCell;
use parking_lot::Mutex;
use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;

use super::formats::Parts;
use super::{Chain, Input, Passage, Passed, Slice, Stop, Why};
use crate::config::{Limits, Part};
use crate::handler::Lease;
use crate::sandbox::{
    BatchAnswer, Call, CallObserver, Export, Fault, FaultKind, Header, Message, Output,
    OutputHeader, PART_HEADER, SharedState,
};
use crate::state::Session;

/// What an output takes in memory besides its bytes.
const OUTPUT_OVERHEAD: usize = size_of::<Output>();

/// One step at work on some messages.
struct StepRun<'a> {
    chain: &'a Chain<'a>,
    index: usize,
    inputs: &'a [Input<'a>],
    messages: Vec<Message<'a>>,
    /// For each of those, the index of its passage, and after the first step the output that it is.
    owners: Arc<[usize]>,
    sources: &'a [Output],
    export: Export,
    state: Option<StepState>,
    passed: &'a mut Passed,
}

/// Keeps the session on the message whose call is under way.
#[derive(Clone)]
struct StepState {
    session: Arc<Mutex<Session>>,
    /// For each of the step's messages, whether an earlier step has given it another key. It is empty for the first step.
    rekeyed: Arc<[bool]>,
}

impl StepState {
    /// Returns false if a timer of that message's key comes first. The first message's have fired.
    fn enter(&self, place: usize, owner: usize) -> bool {
        let mut session = self.session.lock();
        session.enter(owner, self.rekeyed.get(place) == Some(&true));
        owner == 0 || !session.has_due_timer()
    }
}

impl Chain<'_> {
    /// With an `entry`, that export gets the inputs themselves.
    pub(super) async fn call_step(
        &self,
        index: usize,
        entry: Option<Export>,
        inputs: &[Input<'_>],
        decoded: &[Parts<'_>],
        passed: &mut Passed,
    ) {
        let mut owners = Vec::with_capacity(inputs.len());
        let mut sources = Vec::new();
        for (owner, passage) in passed.passages.iter_mut().enumerate() {
            let count = if entry.is_some() {
                1
            } else {
                passage.outputs.len()
            };
            if passage.stop.is_none() {
                owners.extend(std::iter::repeat_n(owner, count));
                sources.append(&mut passage.outputs);
            }
        }
        if owners.is_empty() {
            return;
        }
        let headers = Vec::from_iter(sources.iter().map(|output| output.borrowed().headers));
        let message = |(place, &owner): (usize, &usize)| match sources.get(place) {
            Some(output) => made_of(output, &headers[place], inputs[owner].message),
            None => as_decoded(inputs[owner].message, &decoded[owner]),
        };
        let step = &self.steps[index];
        let state = self.state.map(|state| {
            state
                .session
                .lock()
                .begin_step(step.config(), self.steps.len() == 1);
            let is_rekeyed = |(output, &owner): (&Output, &usize)| {
                output.key.as_deref() != as_decoded(inputs[owner].message, &decoded[owner]).key
            };
            StepState {
                session: state.session.clone(),
                rekeyed: sources.iter().zip(&owners).map(is_rekeyed).collect(),
            }
        });
        let mut run = StepRun {
            chain: self,
            index,
            inputs,
            messages: owners.iter().enumerate().map(message).collect(),
            owners: owners.into(),
            sources: &sources,
            export: entry.unwrap_or(Export::Handle),
            state,
            passed,
        };
        (self.entering)(index);
        let for_these = |mut lease: Lease| {
            lease.traces = self.traces.cloned();
            lease.state = self.state.map(|state| state.session.clone() as SharedState);
            lease
        };
        match step.pool.lease().await.map(for_these) {
            Ok(lease) if step.config().is_batched => Box::pin(run.call_batch(lease)).await,
            Ok(lease) => run.call_each(lease).await,
            Err(error) => run.end_at(0, Why::no_instance(&error)),
        }
    }
}

fn as_decoded<'a>(message: Message<'a>, parts: &'a Parts<'_>) -> Message<'a> {
    let json = |part: Part| parts[part as usize].as_ref().map(|decoded| &*decoded.json);
    Message {
        key: json(Part::Key).or(message.key),
        value: json(Part::Value).or(message.value),
        ..message
    }
}

fn made_of<'a>(
    output: &'a Output,
    headers: &'a [Header<'a>],
    original: Message<'a>,
) -> Message<'a> {
    Message {
        key: output.key.as_deref(),
        value: output.value.as_deref(),
        headers,
        timestamp: output.timestamp.or(original.timestamp),
        ..original
    }
}

impl StepRun<'_> {
    async fn call_each(&mut self, mut lease: Lease) {
        let observer = Arc::new(AtomicRefCell::new(Calls {
            owners: self.owners.clone(),
            limits: self.chain.steps[self.index].config().limits,
            slice: self.chain.slice(self.index),
            state: self.state.clone(),
            first: 0,
            ended: Vec::with_capacity(self.messages.len()),
            own_bytes: 0,
            own_time: Duration::ZERO,
        }));
        let mut next = 0;
        while next < self.messages.len() {
            let owner = self.owners[next];
            if self
                .state
                .as_ref()
                .is_some_and(|state| !state.enter(next, owner))
            {
                return self.passed.passages.truncate(owner);
            }
            observer.borrow_mut().first = next;
            let result = lease
                .call_each(self.export, &self.messages[next..], observer.clone())
                .await;
            let calls = std::mem::take(&mut observer.borrow_mut().ended);
            for call in calls {
                let owner = self.owners[next];
                let answer = call.result.map_err(Why::from);
                let answer = answer.and_then(|answer| answer.map_err(Why::Declined));
                self.take(next, answer, call.cost, call.contact);
                next += 1;
                if self.holds_back_the_rest(owner) {
                    return self.passed.passages.truncate(owner + 1);
                }
            }
            let is_of_stopped = |&owner: &usize| self.passed.passages[owner].stop.is_some();
            while self.owners.get(next).is_some_and(is_of_stopped) {
                next += 1;
            }
            let Some(&owner) = self.owners.get(next) else {
                return;
            };
            if let Err(error) = result {
                return self.end_at(next, Why::no_instance(&error));
            }
            if self.owners[next - 1] != owner && observer.borrow().slice.is_over(Instant::now()) {
                return self.passed.passages.truncate(owner);
            }
        }
    }

    async fn call_batch(&mut self, mut lease: Lease) {
        self.keep_to_batch_limits();
        if let Some(state) = &self.state {
            state.enter(0, self.owners[0]);
        }
        let call = match lease.call_batch(&self.messages).await {
            Ok(call) => call,
            Err(error) => return self.end_at(0, Why::no_instance(&error)),
        };
        let share = call.cost.share(self.messages.len());
        let why = match call.answer {
            BatchAnswer::Failed(failure) => Why::Declined(failure),
            BatchAnswer::Faulted(fault) => fault.into(),
            BatchAnswer::Each(answers) => {
                for (place, answer) in answers.into_iter().enumerate() {
                    self.take(place, answer.map_err(Why::Declined), share, call.contact);
                }
                // Those behind it will be called again, so later steps are spared them.
                let is_last = self.index + 1 == self.chain.steps.len();
                let first =
                    (0..self.passed.passages.len()).find(|&owner| self.holds_back_the_rest(owner));
                if let Some(owner) = first.filter(|_| !is_last) {
                    self.passed.passages.truncate(owner + 1);
                }
                return;
            }
        };
        for place in 0..self.messages.len() {
            self.take(place, Err(why.clone()), share, call.contact);
        }
        // The messages that never got here are part of the batch too, until it has been split.
        let stop = self.stop(why);
        for passage in &mut self.passed.passages {
            passage.stop = Some(stop.clone());
            passage.contact = call.contact;
        }
        self.passed.failed_as_whole = true;
    }

    /// The lane has counted the messages as they were consumed. Since then they may have grown, or multiplied.
    fn keep_to_batch_limits(&mut self) {
        let limits = self
            .chain
            .batch
            .filter(|_| self.chain.is_free_to_repeat(self.index));
        let Some(limits) = limits else { return };
        let mut bytes = 0;
        let fitting = self
            .messages
            .iter()
            .take(limits.max_messages)
            .take_while(|message| {
                bytes += message.size();
                bytes <= limits.max_bytes
            });
        // The parts of one message stay together, and the first message goes whatever its size.
        if let Some(&owner) = self.owners.get(fitting.count()) {
            let kept = owner.max(self.owners[0] + 1);
            self.messages
                .truncate(self.owners.partition_point(|&owner| owner < kept));
            self.passed.passages.truncate(kept);
        }
    }

    fn holds_back_the_rest(&self, owner: usize) -> bool {
        let stop = self.passed.passages[owner].stop.as_ref();
        stop.is_some_and(|stop| !self.chain.passes(stop))
    }

    fn stop(&self, why: Why) -> Stop {
        Stop::in_step(self.index, self.chain.steps[self.index].config(), why)
    }

    fn end_at(&mut self, place: usize, why: Why) {
        self.take(place, Err(why), Cost::default(), Contact::None);
        self.passed.passages.truncate(self.owners[place] + 1);
    }

    /// Adds one call's result to its message's passage.
    fn take(
        &mut self,
        place: usize,
        answer: Result<Vec<Output>, Why>,
        cost: Cost,
        contact: Contact,
    ) {
        let answer = answer.and_then(|outputs| self.complete(outputs, place));
        let bytes = self.messages[place].size();
        self.passed.usage[self.index + 1].count(cost, bytes, answer.as_ref().err());
        let answer = answer.map_err(|why| self.stop(why));
        let passage: &mut Passage = &mut self.passed.passages[self.owners[place]];
        passage.cost += cost;
        if contact != Contact::None {
            passage.contact = contact;
        }
        match answer {
            _ if passage.stop.is_some() => {}
            Ok(outputs) if passage.outputs.is_empty() => passage.outputs = outputs,
            Ok(outputs) => passage.outputs.extend(outputs),
            Err(stop) => {
                passage.outputs.clear();
                passage.stop = Some(stop);
            }
        }
    }

    /// Checks the topics that the step has chosen, and carries over what it has left open.
    fn complete(&self, mut outputs: Vec<Output>, place: usize) -> Result<Vec<Output>, Why> {
        let step = self.chain.steps[self.index].config();
        let source = self.sources.get(place);
        let is_last = self.index + 1 == self.chain.steps.len();
        let count = outputs.len();
        for (number, output) in outputs.iter_mut().enumerate() {
            if let Some(topic) = &output.topic {
                self.chain
                    .check_choice(step, topic, &self.inputs[self.owners[place]])
                    .map_err(|error| Why::Fault(Fault::new(FaultKind::Output, error)))?;
            } else if let Some(source) = source {
                output.topic.clone_from(&source.topic);
                output.partition = output.partition.or(source.partition);
            }
            output.timestamp = output
                .timestamp
                .or(source.and_then(|source| source.timestamp));
            if !is_last {
                mark_part(output, source, (count > 1).then_some(number + 1));
            }
        }
        Ok(outputs)
    }
}

/// As in `2`, or `2.1` for a part of a part.
fn mark_part(output: &mut Output, source: Option<&Output>, number: Option<usize>) {
    let is_mark = |header: &OutputHeader| header.key == PART_HEADER;
    let earlier = source.and_then(|source| {
        source
            .headers
            .iter()
            .find(|each| is_mark(each))?
            .value
            .clone()
    });
    let value = match (earlier, number.map(|number| number.to_string())) {
        (Some(earlier), Some(number)) => Some([&earlier[..], b".", number.as_bytes()].concat()),
        (earlier, number) => earlier.or(number.map(Into::into)),
    };
    output.headers.retain(|header| !is_mark(header));
    if value.is_some() {
        let key = PART_HEADER.into();
        output.headers.push(OutputHeader { key, value });
    }
}

/// Collects calls from inside the guest, and holds all of those for one message to the limits of one.
struct Calls {
    owners: Arc<[usize]>,
    limits: Limits,
    slice: Slice,
    state: Option<StepState>,
    /// The place of the first in `ended`.
    first: usize,
    ended: Vec<Call>,
    /// What the calls for the present message have made and taken.
    own_bytes: usize,
    own_time: Duration,
}

impl CallObserver for AtomicRefCell<Calls> {
    fn ended(&self, index: usize, call: Call) -> bool {
        self.borrow_mut().take(index, call)
    }
}

impl Calls {
    fn take(&mut self, index: usize, mut call: Call) -> bool {
        // A fault can take the place of an answer.
        self.ended.truncate(index);
        let place = self.first + index;
        let is_same_owner = |other: Option<usize>| {
            other.and_then(|other| self.owners.get(other)) == self.owners.get(place)
        };
        let (is_further, has_more) = (
            is_same_owner(place.checked_sub(1)),
            is_same_owner(Some(place + 1)),
        );
        if !is_further {
            self.own_bytes = 0;
            self.own_time = Duration::ZERO;
        }
        if let Ok(Ok(outputs)) = &call.result {
            let bytes: usize = outputs
                .iter()
                .map(|output| output.size() + OUTPUT_OVERHEAD)
                .sum();
            self.slice.spend(bytes);
            self.own_bytes += bytes;
            self.own_time += call.cost.time();
            if is_further && self.own_bytes > self.limits.output.0 {
                let text = format!(
                    "its outputs for one message are more than `limits.output` ({})",
                    self.limits.output
                );
                call.result = Err(Fault::new(FaultKind::Output, text));
            } else if has_more && self.own_time > self.limits.timeout.0 {
                let timeout = humantime::format_duration(self.limits.timeout.0);
                let text =
                    format!("its calls for one message ran past `limits.timeout` ({timeout})");
                call.result = Err(Fault::new(FaultKind::Timeout, text));
            }
        }
        let is_done = matches!(call.result, Ok(Ok(_)));
        let mut goes_on = is_done && (has_more || !self.slice.is_over(call.ended));
        match (&self.state, self.owners.get(place + 1)) {
            (Some(state), _) if !is_done => state.session.lock().discard(),
            (Some(state), Some(&next)) if goes_on => goes_on = state.enter(place + 1, next),
            _ => {}
        }
        self.ended.push(call);
        goes_on
    }
}
