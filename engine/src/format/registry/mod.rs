//! What a process knows of a schema registry. It asks one question at a time, and each only once.

mod api;
mod http;

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tracing::warn;
use wasmill_codec::{Definition, Schema, SchemaId};
use wasmill_core::policy::lookups::LookupPacer;

use crate::config::SchemaRegistry;
use api::Reference;
use http::Client;

/// How long a failure is the answer to its question, or an outage to all questions.
const FAILURE_LIFE: Duration = Duration::from_secs(2);
const OUTAGE_LIFE: Duration = Duration::from_secs(1);
/// An output that does not fit the latest version has that looked up again, unless this was in vain just now.
const RECHECK_EVERY: Duration = Duration::from_millis(500);
/// With more answers than this, all are forgotten.
const MAX_ANSWERS: usize = 10_000;

static REGISTRIES: Mutex<Vec<Weak<Registry>>> = Mutex::new(Vec::new());

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Question {
    Id(SchemaId),
    /// Of a subject. `None` is the latest.
    Version(String, Option<u32>),
    Schema(Arc<Draft>),
}

/// A schema whose id is wanted.
#[derive(PartialEq, Eq, Hash)]
pub struct Draft {
    pub subject: String,
    pub definition: Definition,
    /// `None` for a file, whose imports have yet to be found in the registry.
    pub references: Option<Vec<Reference>>,
    pub registers: bool,
}

pub struct Registered {
    pub schema: Arc<Schema>,
    pub references: Vec<Reference>,
    /// The answer to [`Question::Id`] need not repeat these.
    pub id: Option<u32>,
    pub guid: Option<SchemaId>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LookupError {
    #[error("{0}")]
    Unavailable(Arc<str>),
    #[error("the registry does not have it")]
    Unknown,
    #[error("{0}")]
    Unusable(Arc<str>),
}

type Answer = Result<Arc<Registered>, LookupError>;

pub struct Registry {
    client: Client,
    answers: RwLock<HashMap<Question, Kept>>,
    failures: Mutex<HashMap<Question, (LookupError, Instant)>>,
    learnt: AtomicU64,
    /// Held for the one question that may be under way.
    turn: tokio::sync::Mutex<Turn>,
}

struct Kept {
    registered: Arc<Registered>,
    asked_at: Instant,
    /// When it was last found to be the same as before.
    confirmed_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Freshness {
    Any,
    Rechecked,
}

#[derive(Default)]
struct Turn {
    pacer: LookupPacer,
    outage: Option<(LookupError, Instant)>,
}

impl Registry {
    pub fn shared(settings: &Arc<SchemaRegistry>) -> Arc<Self> {
        let mut all = REGISTRIES.lock();
        all.retain(|each| each.strong_count() > 0);
        let mut alive = all.iter().filter_map(Weak::upgrade);
        if let Some(same) = alive.find(|each| each.client.settings == *settings) {
            return same;
        }
        let registry = Arc::new(Self {
            client: Client::new(settings.clone()),
            answers: RwLock::default(),
            failures: Mutex::default(),
            learnt: AtomicU64::new(0),
            turn: tokio::sync::Mutex::default(),
        });
        all.push(Arc::downgrade(&registry));
        registry
    }

    pub fn learnt(&self) -> u64 {
        self.learnt.load(Relaxed)
    }

    pub fn known(&self, question: &Question) -> Option<Answer> {
        self.known_as(question, Freshness::Any)
    }

    /// A latest version that is due to be looked up again still does for now, so that no message waits for that.
    pub async fn ask(self: &Arc<Self>, question: &Question) -> Answer {
        if question.can_change() && self.take_refresh(question) {
            let (registry, question) = (self.clone(), question.clone());
            tokio::spawn(async move {
                if let Err(error) = registry.ask_afresh(&question).await {
                    warn!(%error, "{question} cannot be looked up again, so the last that was found stays in use");
                }
            });
        }
        self.fetch(question, Freshness::Any).await
    }

    pub async fn ask_afresh(&self, question: &Question) -> Answer {
        let freshness = if question.can_change() {
            Freshness::Rechecked
        } else {
            Freshness::Any
        };
        self.fetch(question, freshness).await
    }

    /// Returns true to one caller each time that it is due.
    fn take_refresh(&self, question: &Question) -> bool {
        let mut answers = self.answers.write();
        let kept = answers.get_mut(question);
        let due = kept.filter(|kept| kept.asked_at.elapsed() >= self.client.settings.refresh);
        due.map(|kept| kept.asked_at = Instant::now()).is_some()
    }

    fn known_as(&self, question: &Question, freshness: Freshness) -> Option<Answer> {
        let is_recent = |at: Instant| at.elapsed() < RECHECK_EVERY;
        if let Some(kept) = self.answers.read().get(question)
            && (freshness == Freshness::Any || kept.confirmed_at.is_some_and(is_recent))
        {
            return Some(Ok(kept.registered.clone()));
        }
        let failures = self.failures.lock();
        let (error, at) = failures.get(question)?;
        (at.elapsed() < FAILURE_LIFE).then(|| Err(error.clone()))
    }

    async fn fetch(&self, question: &Question, freshness: Freshness) -> Answer {
        if let Some(answer) = self.known_as(question, freshness) {
            return answer;
        }
        let mut turn = self.turn.lock().await;
        if let Some(answer) = self.known_as(question, freshness) {
            return answer;
        }
        if let Some((error, _)) = turn
            .outage
            .as_ref()
            .filter(|(_, at)| at.elapsed() < OUTAGE_LIFE)
        {
            return Err(error.clone());
        }
        tokio::time::sleep(turn.pacer.wait(Instant::now())).await;
        let error = match api::answer(&self.client, question).await {
            Ok(registered) => return Ok(self.keep(question, registered)),
            Err(error) => error,
        };
        let now = Instant::now();
        turn.pacer.failed(now);
        let is_outage = error.is_outage();
        let error = error.into_lookup_error(&self.client.settings.url);
        if is_outage {
            turn.outage = Some((error.clone(), now));
        } else {
            let mut failures = self.failures.lock();
            failures.retain(|_, (_, at)| at.elapsed() < FAILURE_LIFE);
            failures.insert(question.clone(), (error.clone(), now));
        }
        Err(error)
    }

    fn keep(&self, question: &Question, mut registered: Registered) -> Arc<Registered> {
        let mut answers = self.answers.write();
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        // With one copy of a schema, it is quick to see that an output has the same as its input.
        let mut known = answers.values().map(|kept| &kept.registered.schema);
        if let Some(same) = known.find(|&schema| *schema == registered.schema) {
            registered.schema = same.clone();
        }
        let registered = Arc::new(registered);
        let is_same = answers
            .get(question)
            .is_some_and(|kept| kept.registered.id == registered.id);
        let kept = Kept {
            registered: registered.clone(),
            asked_at: Instant::now(),
            confirmed_at: is_same.then(Instant::now),
        };
        answers.insert(question.clone(), kept);
        self.learnt
            .fetch_add(matches!(question, Question::Id(_)).into(), Relaxed);
        registered
    }
}

impl Question {
    fn can_change(&self) -> bool {
        matches!(self, Self::Version(_, None))
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "the schema {id}"),
            Self::Version(subject, None) => write!(f, "the subject {subject:.300}"),
            Self::Version(subject, Some(version)) => {
                write!(f, "version {version} of the subject {subject:.300}")
            }
            Self::Schema(draft) => {
                write!(f, "this schema under the subject {:.300}", draft.subject)
            }
        }
    }
}
