//! The task that owns a subscription's pipeline and clients. It runs no handler code, waits for no
//! broker, and holds no rule: it turns what happens into events, and actions into calls.

mod actions;
mod changes;
mod events;
mod fetcher;
mod log;
mod membership;
mod producer_pool;
mod producers;
mod queries;
mod runs;
mod state;
mod transactions;

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc, oneshot, watch};
use tracing::error;
use wasmill_core::action::{BatchId, RedriveStep};
use wasmill_core::command::{CommandError, CommandId, CommandOutcome, PartitionCommand};
use wasmill_core::group::{Goal, Phase};
use wasmill_core::lane::LaneTrace;
use wasmill_core::pipeline::{self, Pipeline, RedriveEvent};
use wasmill_core::policy::destinations::DownDestination;

use super::message::Message;
use super::payload::Payloads;
use super::resources::Priority;
use super::{Ending, Shared, Status};
use crate::config::Client;
use crate::handler::Running;
use crate::kafka::{self, Consumer, Error, TopicPartition, Waker};
use fetcher::Fetcher;
use log::Log;
use producers::Producers;
use queries::BackgroundQueries;
use runs::Runs;
use state::State;
use transactions::Steps;
use wasmill_core::action;

const TICK: Duration = Duration::from_millis(100);
const REPLACE_CLIENTS_AFTER: Duration = Duration::from_secs(5);
/// Leaving spares the others a session timeout, but has to wait for a rebalance under way.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(8);
const LEAVE_TO_REJOIN_TIMEOUT: Duration = Duration::from_secs(2);

type Reply = oneshot::Sender<Result<CommandOutcome, CommandError>>;

/// From the rest of the node.
pub(super) enum Request {
    /// The node's pauses have changed, or the subscription is to stop.
    Tick,
    Command {
        partition: TopicPartition,
        command: PartitionCommand,
        expires: Instant,
        reply: Reply,
    },
    ResetAttempts(TopicPartition),
    Trace {
        max_messages: usize,
        reply: oneshot::Sender<Vec<LaneTrace>>,
    },
    BeginRedrive(std::sync::mpsc::Sender<RedriveStep<Message>>),
    Redrive(RedriveEvent<Message>),
}

/// Runs the subscription until it is stopped, with new clients after each fatal error.
pub(super) async fn run(
    shared: Arc<Shared>,
    mut requests: mpsc::UnboundedReceiver<Request>,
) -> Ending {
    let mut goal = None;
    loop {
        let ending = match Poller::connect(&shared, &mut goal).await {
            Ok(poller) => poller.run(&mut requests, &mut goal).await,
            Err(error) => action::Ending::ReplaceClients(error),
        };
        let error = match ending {
            action::Ending::Leave { is_clean: true, .. } => return Ending::Clean,
            action::Ending::Leave { .. } => return Ending::Forced,
            action::Ending::MissingTopics(topics) => {
                return Ending::Failed(format!("the topic {} does not exist", topics.join(", ")));
            }
            action::Ending::Fenced(error) => {
                return Ending::Failed(format!(
                    "another consumer has joined with the same `group.instance.id`: {error}"
                ));
            }
            action::Ending::ReplaceClients(error) => error.to_string(),
        };
        error!(
            subscription = &*shared.config.name,
            error, "the Kafka client failed, and will be replaced"
        );
        {
            let mut status = shared.status.lock();
            status.phase = Phase::Joining;
            status.partitions.clear();
            status.restoring.clear();
            status.last_turn = Instant::now();
            status.counters.kafka_errors += 1;
        }
        // Requests are dropped meanwhile, as for any partition that is not this node's.
        let stop =
            async { while shared.stop.get().is_none() && requests.recv().await.is_some() {} };
        if tokio::time::timeout(REPLACE_CLIENTS_AFTER, stop)
            .await
            .is_ok()
        {
            return Ending::Forced;
        }
    }
}

/// One pipeline, with one set of clients.
struct Poller {
    shared: Arc<Shared>,
    pipeline: Pipeline<Payloads>,
    /// librdkafka's queues wake it.
    woken: Arc<Notify>,
    fetcher: Fetcher,
    producers: Producers,
    /// Batches that are due, and that the producers have yet to get.
    unsent: VecDeque<BatchId>,
    steps: Steps,
    queries: BackgroundQueries,
    runs: Runs,
    state: Option<State>,
    versions: Vec<watch::Receiver<Running>>,
    log: Log,

    replies: BTreeMap<CommandId, Reply>,
    commands_taken: u64,
    redrive: Option<std::sync::mpsc::Sender<RedriveStep<Message>>>,

    /// When the present turn began.
    now: Instant,
    next_tick: Instant,
    /// An event has come since the pipeline was last advanced.
    has_news: bool,
    /// It is counted among the node's subscriptions that have a backlog.
    has_backlog: bool,
}

impl Poller {
    async fn connect(shared: &Arc<Shared>, goal: &mut Option<Goal>) -> Result<Self, Error> {
        let woken = Arc::new(Notify::new());
        let waker = Waker::for_task(&woken);
        let own = shared.clone();
        // Making a client loads certificates, which is slow.
        let make_consumer = move || {
            let client = Client {
                session: own.resources.session_timeout,
                fetch_bytes: own.resources.fetch_bytes(),
                ..own.config.client()
            };
            Consumer::with_waker(client, waker)
        };
        let consumer = shared
            .resources
            .blocking(Priority::Local, make_consumer)
            .await?;
        let now = Instant::now();
        Ok(Self {
            shared: shared.clone(),
            pipeline: Pipeline::new(
                pipeline_config(shared),
                Payloads::new(shared),
                goal.take(),
                now,
            ),
            producers: Producers::new(Waker::for_task(&woken)),
            unsent: VecDeque::new(),
            state: State::start(shared, &woken)?,
            woken,
            steps: Steps::new(),
            queries: BackgroundQueries::new(shared, consumer.queries()),
            fetcher: Fetcher::new(consumer, now),
            runs: Runs::new(shared),
            versions: shared.versions(),
            log: Log::new(shared.config.name.clone(), now),
            replies: BTreeMap::new(),
            commands_taken: 0,
            redrive: None,
            now,
            next_tick: now,
            has_news: false,
            has_backlog: false,
        })
    }

    async fn run(
        mut self,
        requests: &mut mpsc::UnboundedReceiver<Request>,
        goal: &mut Option<Goal>,
    ) -> action::Ending {
        let mut alarm = std::pin::pin!(tokio::time::sleep(TICK));
        let ending = loop {
            let deadline = match self.turn(requests) {
                ControlFlow::Continue(deadline) => deadline,
                ControlFlow::Break(ending) => break ending,
            };
            if deadline <= self.now {
                tokio::task::yield_now().await;
                continue;
            }
            if alarm.deadline() != deadline.into() {
                alarm.as_mut().reset(deadline.into());
            }
            tokio::select! {
                biased;
                Some(report) = self.runs.reports.recv() => self.take_report(report),
                () = self.woken.notified() => {}
                Some(request) = requests.recv() => self.take_request(request),
                Some(answer) = self.queries.answers.recv() => self.take_answer(answer),
                Some(answer) = self.steps.answers.recv() => {
                    self.now = Instant::now();
                    self.take_transaction_answer(answer);
                }
                () = &mut alarm => {}
            }
        };
        self.publish();
        self.set_backlog(false);
        self.producers.purge();
        self.state = None;
        *goal = self.pipeline.take_goal();
        match ending {
            action::Ending::Leave { by, .. } => self.leave(by).await,
            // A commit has an unknown outcome, though the consumer may be well. Its partitions are not to wait for its session.
            action::Ending::ReplaceClients(_) if self.shared.config.is_exactly_once => {
                self.leave(Instant::now() + LEAVE_TO_REJOIN_TIMEOUT).await;
            }
            _ => {}
        }
        ending
    }

    /// Returns when the next turn is due, unless something happens before.
    fn turn(
        &mut self,
        requests: &mut mpsc::UnboundedReceiver<Request>,
    ) -> ControlFlow<action::Ending, Instant> {
        self.now = Instant::now();
        while let Ok(request) = requests.try_recv() {
            self.take_request(request);
        }
        self.take_events();
        let is_tick = self.now >= self.next_tick;
        if is_tick {
            self.next_tick = self.now + TICK;
            self.take_node_settings();
            self.producers.give_up_on_dropped_batch();
            self.fetcher.adapt_wait(&mut self.pipeline, self.now);
        }
        // Workers get their next runs first, so that they do not wait while messages are copied.
        let mut deadline = self.advance()?;
        if self.fetcher.has_more(&self.pipeline) {
            self.fetcher.deliver(&mut self.pipeline, self.now);
            deadline = self.advance()?;
        }
        if !self.unsent.is_empty() {
            self.produce();
        }
        if is_tick {
            self.publish();
        }
        if self.has_news || !self.unsent.is_empty() || self.fetcher.has_more(&self.pipeline) {
            return ControlFlow::Continue(self.now);
        }
        ControlFlow::Continue(
            deadline.map_or(self.next_tick, |deadline| deadline.min(self.next_tick)),
        )
    }

    fn advance(&mut self) -> ControlFlow<action::Ending, Option<Instant>> {
        self.has_news = false;
        let deadline = self.pipeline.advance(self.now);
        self.carry_out_actions()?;
        ControlFlow::Continue(deadline)
    }

    fn publish(&mut self) {
        self.fetcher.measure_queues(&mut self.pipeline, self.now);
        self.log.report_omitted(self.now);
        let mut present = self.pipeline.status();
        // A `url` without placeholders is one destination, which has the subscription's own breaker.
        let sole = present.outage.clone().and_then(|outage| {
            let name = self.sole_destination()?;
            Some(DownDestination { name, outage })
        });
        present.down_destinations.extend(sole);
        let mut status = self.shared.status.lock();
        let mut counters = std::mem::take(&mut status.counters);
        counters += self.pipeline.take_counters();
        *status = Status {
            phase: present.phase,
            activity: present.activity,
            last_turn: self.now,
            probing: present.outage.is_some(),
            down_destinations: present.down_destinations,
            rate_limit: present.rate_limit,
            partitions: present.partitions,
            missing_topics: present.missing_topics,
            counters,
            progress: present.progress,
            ..Status::new(self.now)
        };
        if let Some(state) = &self.state {
            state.show(&mut status);
        }
    }

    fn sole_destination(&self) -> Option<Arc<str>> {
        self.versions.iter().rev().find_map(|versions| {
            let versions = versions.borrow();
            let config = versions.on(kafka::PartitionId(0))?.config();
            let origin = config.push.as_ref()?.fixed_origin()?.to_string();
            Some(config.secrets.hide(&origin).into())
        })
    }

    async fn leave(self, by: Instant) {
        let Self {
            fetcher,
            mut log,
            shared,
            ..
        } = self;
        let consumer = fetcher.into_consumer();
        let deadline = by.min(Instant::now() + LEAVE_TIMEOUT);
        // All subscriptions of a node leave at once, so this does not wait its turn as a query does.
        let left = shared
            .resources
            .control
            .spawn_blocking(move || consumer.leave(deadline))
            .await;
        if let Ok(Err(error)) = left {
            log.kafka_error(format!(
                "could not leave the group, which will notice at its session timeout: {error}"
            ));
        }
    }
}

fn pipeline_config(shared: &Shared) -> pipeline::Config {
    let config = &shared.config;
    pipeline::Config {
        lane: config.lane_settings(shared.resources.time_for_calls_in_stop()),
        sink: kafka::sink_settings(config),
        retry: config.retry,
        rate_limit: config.rate_limit,
        commit_interval: config.commit_interval,
        max_poll_interval: config.max_poll_interval,
        budget: config.budget,
        workers: shared.resources.workers.metrics().num_workers(),
        topic_discovery: config
            .topics
            .has_pattern()
            .then(|| kafka::metadata_refresh_interval(&config.kafka)),
        watches_only: shared.watching,
        seed: fastrand::u64(..),
    }
}
