//! A runner's writing: outputs, pipelined or one by one, and dead letters.

use std::sync::Arc;
use std::time::Duration;

use wasmill_core::lane::Start;
use wasmill_core::offsets::Delivery;

use super::{Halt, Runner};
use crate::kafka::{Error, ErrorKind, Outgoing, Record};
use crate::sandbox::Output;
use crate::subscription::dead_letter::{Cause, DeadLetter};
use crate::subscription::output::{PATIENCE, Route, Ticket, failed_delivery};

/// What librdkafka holds for a record besides its bytes, roughly.
const QUEUED_OVERHEAD: usize = 300;

/// The checked outputs of one call.
#[derive(Default)]
pub struct Parcel {
    /// Those that are still to be sent, and their routes where the handler named a topic.
    pub outputs: Vec<Output>,
    routes: Vec<Option<Arc<Route>>>,
    /// Of all the call's outputs.
    pub count: usize,
    pub bytes: usize,
}

impl Parcel {
    /// What the outputs still to be sent take of the lane's credit.
    pub fn charge(&self) -> usize {
        self.outputs.iter().map(charge).sum()
    }
}

fn charge(output: &Output) -> usize {
    output.size() + QUEUED_OVERHEAD
}

fn outgoing(
    output: &Output,
    timestamp: Option<i64>,
) -> Outgoing<'_, impl Iterator<Item = (&[u8], Option<&[u8]>)> + Send> {
    fn pair(header: &crate::sandbox::OutputHeader) -> (&[u8], Option<&[u8]>) {
        (header.key.as_bytes(), header.value.as_deref())
    }
    Outgoing {
        partition: output.partition,
        timestamp: output.timestamp.or(timestamp),
        key: output.key.as_deref(),
        value: output.value.as_deref(),
        headers: output.headers.iter().map(pair as fn(_) -> _),
    }
}

impl Runner {
    /// Checks all outputs before any is sent. If one might be refused, it sends them now, one by
    /// one, so that a refusal fails this message before the next starts.
    pub(super) async fn prepare(
        &mut self,
        outputs: Vec<Output>,
        record: &Record,
        Start {
            mut careful,
            route_epoch,
        }: Start,
    ) -> Result<Parcel, Halt> {
        let mut parcel = Parcel {
            count: outputs.len(),
            ..Parcel::default()
        };
        for (index, output) in outputs.iter().enumerate() {
            let size = output.size();
            let usual = self.default_route().filter(|_| output.topic.is_none());
            if usual.is_none_or(|route| route.objection(size, output.partition).is_some()) {
                let route = Box::pin(self.accepting_route(output, record)).await?;
                parcel.routes.resize(index, None);
                parcel.routes.push(Some(route));
            }
            careful |= !self
                .route_of(&parcel, index)
                .is_some_and(|route| route.is_safe(size, output.headers.len()));
            parcel.bytes += size;
        }
        // If routes were looked up anew since the message started, earlier outputs took the old ones.
        if careful || self.route_epoch != route_epoch {
            Box::pin(self.send_carefully(&outputs, record)).await?;
        } else {
            parcel.outputs = outputs;
        }
        Ok(parcel)
    }

    fn default_route(&self) -> Option<&Route> {
        self.output.as_ref()?.1.as_deref()
    }

    pub(super) fn forget_routes(&mut self) {
        let mut state = self.lane.lock();
        state.routes.clear();
        state.machine.reroute();
        let epoch = state.machine.route_epoch();
        drop(state);
        self.follow_routes(epoch);
    }

    pub(super) fn follow_routes(&mut self, epoch: u64) {
        if std::mem::replace(&mut self.route_epoch, epoch) != epoch {
            self.output.iter_mut().for_each(|(_, route)| *route = None);
        }
    }

    /// The output's route. The topic may have changed, so it is asked again before the message fails.
    async fn accepting_route(
        &mut self,
        output: &Output,
        record: &Record,
    ) -> Result<Arc<Route>, Halt> {
        let route = self.find_route(output.topic.as_deref(), record).await?;
        if route.objection(output.size(), output.partition).is_none() {
            return Ok(route);
        }
        self.outlet.forget(&route);
        self.forget_routes();
        let route = self.find_route(output.topic.as_deref(), record).await?;
        route
            .objection(output.size(), output.partition)
            .map_or(Ok(route), |reason| Err(Halt::Faulted(reason)))
    }

    fn route_of<'a>(&'a self, parcel: &'a Parcel, index: usize) -> Option<&'a Route> {
        parcel
            .routes
            .get(index)
            .and_then(Option::as_deref)
            .or_else(|| self.default_route())
    }

    /// A missing `output` topic is the operator's to mend, so the lane waits for it. A missing
    /// topic that the handler chose may come from the message, which then fails.
    async fn find_route(
        &mut self,
        chosen: Option<&str>,
        record: &Record,
    ) -> Result<Arc<Route>, Halt> {
        let configured = self.output.as_ref().map(|(name, _)| name.clone());
        let name = self
            .version
            .config()
            .destination(chosen, configured.as_deref())
            .map_err(Halt::Faulted)?;
        let is_configured = Some(name) == configured.as_deref();
        loop {
            match self.route(name).await {
                Ok(route) if is_configured => {
                    return Ok(self
                        .output
                        .insert((name.into(), None))
                        .1
                        .insert(route)
                        .clone());
                }
                Ok(route) => return Ok(route),
                Err(error) if error.kind == ErrorKind::UnknownTopic && !is_configured => {
                    return Err(Halt::Faulted(format!(
                        "the handler wrote to the topic {name}, which does not exist"
                    )));
                }
                Err(error) => {
                    self.stall(record, format!("cannot write to the topic {name}: {error}"))
                        .await?
                }
            }
        }
    }

    async fn route(&mut self, name: &str) -> Result<Arc<Route>, Error> {
        let (own, pace) = {
            let state = self.lane.lock();
            (state.route(name), state.machine.pace())
        };
        let found = match own.or_else(|| self.outlet.known_route(name, pace)) {
            Some(route) => route,
            None => {
                self.rest(self.outlet.clone().find_route(name.into(), pace))
                    .await?
            }
        };
        let mut state = self.lane.lock();
        let (route, epoch) = (
            state.route(name).unwrap_or(found),
            state.machine.route_epoch(),
        );
        state.routes.insert(name.into(), route.clone());
        drop(state);
        self.follow_routes(epoch);
        Ok(route)
    }

    pub(super) async fn send_pipelined(&mut self, parcel: &Parcel, record: &Record) {
        let (offset, timestamp, mut failure) = (record.offset, record.timestamp, None);
        for (index, output) in parcel.outputs.iter().enumerate() {
            let bytes = charge(output);
            while failure.is_none() {
                let ticket = Ticket::Pipelined {
                    lane: self.lane.clone(),
                    offset,
                    bytes,
                };
                match self
                    .route_of(parcel, index)
                    .map(|route| route.topic.send(outgoing(output, timestamp), ticket))
                {
                    Some(Ok(())) => break,
                    // Only a limit that the user has set can fill the queue.
                    Some(Err(error)) if error.kind == ErrorKind::QueueFull => {
                        self.rest(tokio::time::sleep(Duration::from_millis(2)))
                            .await;
                    }
                    Some(Err(error)) => failure = Some(failed_delivery(&error)),
                    None => failure = Some(Delivery::Undelivered),
                }
            }
            if let Some(failure) = failure {
                self.lane.lock().machine.report(offset, bytes, failure);
                self.lane.wake();
            }
        }
    }

    async fn send_carefully(&mut self, outputs: &[Output], record: &Record) -> Result<(), Halt> {
        // These go through another producer, so they must not overtake earlier ones.
        let lane = self.lane.clone();
        let earlier = lane.until(&lane.reported, |state| {
            state.machine.acknowledged_below(record.offset)
        });
        self.rest(earlier)
            .await
            .then_some(())
            .ok_or(Halt::Interrupted)?;
        for output in outputs {
            loop {
                let route = self.find_route(output.topic.as_deref(), record).await?;
                let Err(error) = self
                    .send_alone(&route, outgoing(output, record.timestamp), record)
                    .await
                else {
                    break;
                };
                self.forget_routes();
                match error.kind {
                    ErrorKind::TooLarge => {
                        return Err(Halt::Faulted(route.explain_too_large(output.size())));
                    }
                    kind if kind == ErrorKind::BadRecord
                        || (kind == ErrorKind::UnknownPartition && output.partition.is_some()) =>
                    {
                        return Err(Halt::Faulted(format!(
                            "Kafka refused an output for {}: {error}",
                            route.name
                        )));
                    }
                    _ => {
                        self.stall(
                            record,
                            format!("cannot write to the topic {}: {error}", route.name),
                        )
                        .await?
                    }
                }
            }
        }
        Ok(())
    }

    async fn send_alone<'a, H>(
        &mut self,
        route: &Route,
        outgoing: Outgoing<'a, H>,
        record: &Record,
    ) -> Result<(), Error>
    where
        H: Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    {
        let outlet = self.outlet.clone();
        let mut answer = std::pin::pin!(outlet.send_alone(route, outgoing));
        if let Ok(result) = self.rest(tokio::time::timeout(PATIENCE, &mut answer)).await {
            return result;
        }
        let reason = format!(
            "Kafka has not yet acknowledged a record for the topic {}",
            route.name
        );
        self.show_trouble(record, None, &reason, true);
        self.rest(answer).await
    }

    /// Returns once Kafka has the letter. Until then no commit passes the message.
    pub(super) async fn write_dead_letter(
        &mut self,
        record: &Record,
        attempts: u32,
        error: &str,
    ) -> Result<(), Halt> {
        let (config, hash) = (self.shared.config.clone(), self.version.hash().to_owned());
        let cause = Cause {
            subscription: &config.name,
            handler: &hash,
            attempts,
            error,
        };
        let letter = DeadLetter::new(&self.lane.id, record, config.dead_letter_payload, &cause);
        let name = config
            .dead_letter
            .as_ref()
            .map(|template| template.for_topic(&self.lane.id.topic))
            .unwrap_or_default();
        loop {
            let problem = match self.route(&name).await {
                _ if config.topics.matches(&name) => {
                    "the subscription reads that topic itself".into()
                }
                Ok(route) => match self.send_alone(&route, letter.outgoing(), record).await {
                    Ok(()) => return Ok(()),
                    Err(error) if error.kind == ErrorKind::TooLarge => {
                        format!(
                            "{}; raise it, or set dead_letter_payload = false",
                            route.explain_too_large(letter.size())
                        )
                    }
                    Err(error) => error.to_string(),
                },
                Err(error) => error.to_string(),
            };
            self.forget_routes();
            self.stall(
                record,
                format!("cannot write a dead letter to the topic {name}: {problem}"),
            )
            .await?;
        }
    }
}
