//! Fires the due timers of a key: for a wake-up, or just before that key's message.

use super::{Chain, Input, Passage, Passed, Stage, State, Stop, Why};
use crate::sandbox::{Export, Fault, FaultKind, Message, Output};
use crate::state::Timer;

impl Chain<'_> {
    /// The timers' outputs and writes count as the first message's, and so stand or fall with it.
    pub(super) async fn call_after_timers(&self, state: State<'_>, inputs: &[Input<'_>]) -> Passed {
        let mut timers = self.fire_due(state, &inputs[0]).await;
        if inputs[0].is_wake_up {
            let tried = Vec::from_iter(timers.timers.iter().map(|(timer, _)| timer.clone()));
            timers.dismissal = state.session.lock().dismissal(&tried);
            return timers;
        }
        let Passage { stop, outputs, .. } = &timers.passages[0];
        let needs_own_try = stop.is_some() || !(state.shares_outputs || outputs.is_empty());
        if needs_own_try || state.session.lock().has_due_timer() {
            timers.passages[0].stop = Some(Stop {
                stage: Stage::Step(0),
                why: Why::AwaitsTimer,
            });
            return timers;
        }
        let mut passed = self.call_messages(inputs).await;
        let (own, fired) = (&mut passed.passages[0], &mut timers.passages[0]);
        own.cost += fired.cost;
        if own.stop.is_none() {
            own.timer_outputs = fired.outputs.len();
            own.outputs.splice(..0, fired.outputs.drain(..));
        }
        passed.add_usage(&timers);
        passed
    }

    /// Returns one passage for them all. It has failed only if the first has; a later one that does is left for another time.
    async fn fire_due(&self, state: State<'_>, input: &Input<'_>) -> Passed {
        let mut all = Passed::new(self.steps.len());
        let mut sum = Passage::default();
        let max_bytes = self.steps[self.steps.len() - 1].config().limits.output.0;
        let mut bytes = 0;
        while all.timers.len() < state.max_timers && bytes < max_bytes && sum.stop.is_none() {
            let savepoint = state.session.lock().savepoint();
            let next = state.session.lock().fire();
            let (timer, key) = match next {
                Ok(Some(next)) => next,
                Ok(None) => break,
                Err(error) => {
                    let why = Fault::new(FaultKind::Unavailable, error).into();
                    sum.stop = Some(Stop::in_step(0, self.steps[0].config(), why));
                    break;
                }
            };
            let mut passed = self.fire(&timer, &key, input).await;
            state.session.lock().end_firing();
            all.add_usage(&passed);
            let mut passage = passed.passages.swap_remove(0);
            sum.cost += passage.cost;
            sum.contact = passage.contact;
            if passage.stop.is_some() {
                state.session.lock().go_back(savepoint);
                if !all.timers.is_empty() {
                    break;
                }
                sum.stop = passage.stop.map(|stop| stop.of_timer(&timer.name));
            }
            for output in &mut passage.outputs {
                output.timestamp.get_or_insert(timer.at);
            }
            bytes += passage.outputs.iter().map(Output::size).sum::<usize>();
            sum.outputs.append(&mut passage.outputs);
            all.timers.push((timer, key));
        }
        all.passages.push(sum);
        all
    }

    async fn fire(&self, timer: &Timer, key: &[u8], carrier: &Input<'_>) -> Passed {
        let mut passed = Passed::new(self.steps.len());
        passed.passages.push(Passage::default());
        let mut names = self.steps.iter().map(|step| step.config().name_as_step());
        let Some(step) = names.position(|name| timer.belongs_to(&name, self.steps.len() == 1))
        else {
            let why = Fault::new(
                FaultKind::Rejected,
                format!("it was set by the step {:?}, which is gone", timer.step),
            );
            passed.passages[0].stop = Some(Stop {
                stage: Stage::Step(0),
                why: why.into(),
            });
            return passed;
        };
        let message = Message {
            offset: wasmill_core::partition::TIMER_OFFSET.0,
            timestamp: Some(timer.at),
            key: Some(key),
            value: Some(timer.name.as_bytes()),
            headers: &[],
            ..carrier.message
        };
        let inputs = [Input {
            message,
            ..*carrier
        }];
        self.call_steps(
            step,
            Export::HandleTimer,
            &inputs,
            &mut [[None, None]],
            &mut passed,
        )
        .await;
        passed
    }
}

impl Passed {
    fn add_usage(&mut self, other: &Self) {
        let stages = self.usage.iter_mut().zip(&other.usage);
        stages.for_each(|(total, &more)| *total += more);
    }
}
