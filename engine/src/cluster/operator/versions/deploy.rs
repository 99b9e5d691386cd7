//! Puts code in Kafka, follows what the nodes make of it, and removes code that is of no more use.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;

use crate::cluster::refusal::blocking;
use crate::cluster::view::View;
use crate::cluster::wire::{HandlerReport, Record, Topic};
use crate::cluster::{Operator, Refusal, new_id, now};
use crate::config::Location;
use crate::handler::code::{CHUNK_BYTES, Upload, Wasm, latest_upload};
use crate::kafka::{Edge, Offset, Queries, Reader, TopicPartition};

/// The control producer gives a record up after 10 seconds, so no more than these may wait.
const CHUNKS_IN_FLIGHT: usize = 4;

#[derive(Serialize)]
pub struct Deployment {
    pub name: String,
    pub hash: String,
    pub label: Option<String>,
    /// One for each subscription that takes this code, on each living node.
    pub nodes: Vec<NodeDeployment>,
}

#[derive(Serialize)]
pub struct NodeDeployment {
    pub node: String,
    pub subscription: String,
    pub outcome: NodeOutcome,
    pub version: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeOutcome {
    Pending,
    Running,
    Canary,
    Refused,
    /// A later deploy has taken its place.
    Superseded,
}

impl Deployment {
    pub fn has(&self, outcome: NodeOutcome) -> bool {
        self.nodes.iter().any(|node| node.outcome == outcome)
    }
}

impl Operator {
    /// The upload is announced first, so that its chunks can be found and removed if it is never finished.
    pub async fn upload(
        &self,
        name: &str,
        wasm: &Wasm,
        (who, why, label): (String, String, Option<String>),
        progress: impl Fn(u64),
    ) -> Result<Upload, Refusal> {
        let mut upload = Upload {
            id: new_id(),
            name: name.into(),
            sha256: wasm.sha256.to_string(),
            bytes: wasm.bytes.len() as u64,
            offsets: None,
            at: now(),
            who,
            why,
            label,
        };
        let config = self.link.config.clone();
        let queries =
            blocking(move || Ok(Reader::new(config.control.current().client())?.queries())).await?;
        self.create_code_topic(&queries).await?;
        let start = self.end_of_code_topic(&queries).await?;
        self.link.write(&Record::Upload(upload.clone())).await?;

        let mut in_flight = VecDeque::new();
        for (key, chunk) in upload.chunk_keys().zip(wasm.bytes.chunks(CHUNK_BYTES)) {
            in_flight.push_back(self.link.send(Topic::Code, &key, Some(chunk)));
            if in_flight.len() >= CHUNKS_IN_FLIGHT
                && let Some(oldest) = in_flight.pop_front()
            {
                oldest.await?;
            }
            progress(chunk.len() as u64);
        }
        for written in in_flight {
            written.await?;
        }

        upload.offsets = Some(start.0..self.end_of_code_topic(&queries).await?.0);
        upload.at = self.link.view().next_time(now());
        self.link.write(&Record::Upload(upload.clone())).await?;
        self.link
            .read_back(|view| view.uploads.get(&upload.id) == Some(&upload))
            .await;
        Ok(upload)
    }

    async fn create_code_topic(&self, queries: &Queries) -> Result<(), Refusal> {
        let (link, queries) = (self.link.clone(), queries.clone());
        let created = blocking(move || Ok(link.ensure_topic(Topic::Code, &queries)?)).await;
        created.map_err(|error| {
            let topic = self.link.describe_topic(Topic::Code);
            Refusal::Unavailable(format!(
                "the code topic cannot be had: {error}. Create it with one partition: {topic}"
            ))
        })
    }

    /// A topic that was just made may have no leader yet.
    async fn end_of_code_topic(&self, queries: &Queries) -> Result<Offset, Refusal> {
        let id = TopicPartition::new(self.link.topic_name(Topic::Code), 0);
        let patience = tokio::time::Instant::now() + Duration::from_secs(10);
        loop {
            let (queries, ids) = (queries.clone(), [id.clone()]);
            let end = blocking(move || {
                queries.partitions(&ids[0].topic)?;
                Ok(queries.offsets(&ids, Edge::Latest)?)
            });
            match end.await {
                Ok(mut ends) => return Ok(ends.remove(&id).unwrap_or_default()),
                Err(error) if tokio::time::Instant::now() > patience => return Err(error),
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    /// As it stands once every node has answered, or after `patience`.
    pub async fn await_deployment(&self, upload: &Upload, patience: Duration) -> Deployment {
        let deadline = tokio::time::Instant::now() + patience;
        let mut changes = self.link.changes();
        loop {
            let now = self.link.clock().as_of;
            let deployment = self.link.view().deployment(upload, now);
            if !deployment.has(NodeOutcome::Pending) || tokio::time::Instant::now() >= deadline {
                return deployment;
            }
            let _ = tokio::time::timeout(Duration::from_millis(250), changes.changed()).await;
        }
    }

    /// An upload's record goes after its chunks, so that the next deploy finishes what this one could not.
    pub async fn remove_old_code(&self) -> Result<(), Refusal> {
        let spent = self.link.view().spent_uploads(now());
        for upload in spent {
            let tombstones = upload
                .chunk_keys()
                .map(|key| self.link.send(Topic::Code, &key, None));
            for written in Vec::from_iter(tombstones) {
                written.await?;
            }
            self.link
                .send(Topic::State, &Record::Upload(upload).key(), None)
                .await?;
        }
        Ok(())
    }
}

impl View {
    pub fn deployment(&self, upload: &Upload, now: i64) -> Deployment {
        let location = Location::Cluster(upload.name.clone()).to_string();
        let is_superseded =
            latest_upload(&self.uploads, &upload.name).is_some_and(|latest| latest.at > upload.at);
        let mut nodes = Vec::new();
        for report in self.alive(now).map(|last_report| &last_report.report) {
            let subscriptions = report.subscriptions.iter();
            for (name, handler) in subscriptions.flat_map(|(name, each)| each.handlers(name)) {
                if handler.location != location {
                    continue;
                }
                let outcome = match outcome(handler, upload) {
                    NodeOutcome::Pending if is_superseded => NodeOutcome::Superseded,
                    outcome => outcome,
                };
                let runs = matches!(outcome, NodeOutcome::Running | NodeOutcome::Canary);
                let refusal = handler
                    .refusal
                    .clone()
                    .filter(|_| outcome == NodeOutcome::Refused);
                nodes.push(NodeDeployment {
                    node: report.node.clone(),
                    subscription: name.to_string(),
                    outcome,
                    version: handler.configured.clone().filter(|_| runs),
                    reason: refusal.map(|(_, why)| why),
                });
            }
        }
        Deployment {
            name: upload.name.clone(),
            hash: format!("{:.12}", upload.sha256),
            label: upload.label.clone(),
            nodes,
        }
    }
}

fn outcome(handler: &HandlerReport, upload: &Upload) -> NodeOutcome {
    if handler.upload.as_ref() != Some(&upload.id) {
        NodeOutcome::Pending
    } else if handler.refusal.is_some() {
        NodeOutcome::Refused
    } else if handler.version == handler.configured {
        NodeOutcome::Running
    } else {
        NodeOutcome::Canary
    }
}
