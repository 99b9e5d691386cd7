//! Starts each contender, as processes of its own, on a job's topics.
//!
//! Unless a part says otherwise, each delivers at least once and commits every 5 seconds.
//!
//! - wasmill has its defaults, with metering and limits on. Its Rust handler is built with the flags
//!   that `wasmill new` gives a project.
//! - Kafka Streams uses Jackson with typed records, Java 17 with `-Xmx1g`, a thread for each core,
//!   `batch.size` 200000 and `fetch.min.bytes` 100000.
//! - Quix Streams has a process for each core, `linger.ms` 100 and `fetch.queue.backoff.ms` 5.
//! - The published baseline is the first release, `92a438a`, with the handler as its own SDK built it.

use std::path::{Path, PathBuf};
use std::process::Command;

use wasmill_tests::{Job, Kafka, Node, checkout, handler, variable};

use crate::data::{Work, unpaid_topic};

pub enum Contender {
    /// With this `linger.ms`.
    Bare(u32),
    Streams,
    StreamsExactlyOnce,
    Quix,
    Wasmill(Setup),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ordering {
    Partition,
    Key,
}

/// How a contender reaches Kafka, and what it writes to. The benchmark's own clients always go direct.
#[derive(Clone)]
pub struct Topology {
    pub brokers: String,
    pub output_partitions: i32,
}

impl Topology {
    pub fn loopback() -> Self {
        Self {
            brokers: Kafka::shared().brokers,
            output_partitions: crate::PARTITIONS,
        }
    }
}

/// An earlier wasmill to compare with, and the `workloads` handler as its SDK built it.
pub fn baseline() -> Option<Setup> {
    let folder = std::env::var_os("WASMILL_BASELINE").filter(|path| !path.is_empty())?;
    let folder = Path::new(&folder);
    Some(Setup {
        binary: folder.join("wasmill"),
        handler: folder.join("workloads.wasm"),
        ..Setup::default()
    })
}

/// This wasmill with the baseline's handler, as after an upgrade without a rebuild.
pub fn with_baseline_handler() -> Option<Setup> {
    Some(Setup {
        handler: baseline()?.handler,
        ..Setup::default()
    })
}

/// Whether `CONTENDERS` lists this one, or is not set.
pub fn is_selected(name: &str) -> bool {
    const NAMES: [&str; 5] = ["bare", "view", "streams", "quix", "python"];
    let Ok(list) = std::env::var("CONTENDERS") else {
        return true;
    };
    let selected: Vec<&str> = list.split_terminator(',').collect();
    for word in &selected {
        assert!(NAMES.contains(word), "CONTENDERS takes {NAMES:?}");
    }
    selected.contains(&name)
}

pub struct Setup {
    pub binary: PathBuf,
    pub handler: PathBuf,
    /// `None` is the default.
    pub workers: Option<u32>,
    /// Each reads the whole input.
    pub subscriptions: usize,
    pub ordering: Ordering,
    pub is_exactly_once: bool,
    /// `false` turns `check.crcs` off.
    pub checks_crcs: bool,
    /// Turns traces on.
    pub collector: Option<String>,
    /// In place of the data's, for another way to the same outputs.
    pub work: Option<Work>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            binary: PathBuf::from(variable("WASMILL_BIN")),
            handler: handler("workloads", "wasm32-wasip2"),
            workers: None,
            subscriptions: 1,
            ordering: Ordering::Partition,
            is_exactly_once: false,
            checks_crcs: true,
            collector: None,
            work: None,
        }
    }
}

pub struct Started {
    pub processes: Vec<Node>,
    pub groups: Vec<String>,
    /// The order that its outputs must keep.
    pub ordering: Ordering,
}

impl Contender {
    /// Starts it with a new group and a new output topic.
    pub fn start(&self, job: &mut Job, work: Work, topology: &Topology) -> Started {
        job.output = format!("{}-{:x}", job.input, fastrand::u32(..));
        job.kafka
            .create_topic(&job.output, topology.output_partitions, &[]);
        if work == Work::Route {
            job.kafka
                .create_topic(&unpaid_topic(&job.output), topology.output_partitions, &[]);
        }
        self.start_again(job, work, topology)
    }

    /// The same, with the group and the output topic of its last start.
    pub fn start_again(&self, job: &mut Job, work: Work, topology: &Topology) -> Started {
        let (group, cache) = (job.output.clone(), variable("WASMILL_CACHE"));
        let (program, arguments, copies): (PathBuf, Vec<String>, _) = match self {
            Self::Wasmill(setup) => return setup.start(job, work, &topology.brokers),
            Self::Bare(linger) => {
                let arguments = vec!["bare".into(), work.name(), linger.to_string()];
                (std::env::current_exe().unwrap(), arguments, 1)
            }
            Self::Streams | Self::StreamsExactlyOnce => {
                let guarantee =
                    format!("-DexactlyOnce={}", matches!(self, Self::StreamsExactlyOnce));
                let class_path = format!("{cache}/streams:{cache}/streams/*");
                (
                    "java".into(),
                    [
                        "-Xmx1g",
                        &guarantee,
                        "-cp",
                        &class_path,
                        "Jobs",
                        &work.name(),
                    ]
                    .map(Into::into)
                    .into(),
                    1,
                )
            }
            // It scales by processes.
            Self::Quix => (
                Path::new(&cache).join("quix/bin/python"),
                vec![
                    checkout("tests/bench/contenders/quix/transform.py")
                        .to_str()
                        .unwrap()
                        .into(),
                ],
                std::thread::available_parallelism().unwrap().get(),
            ),
        };
        let mut command = Command::new(program);
        command
            .args(arguments)
            .args([&topology.brokers, &group, &job.input, &job.output])
            .current_dir(job.path(""));
        Started {
            processes: (0..copies).map(|_| Node::spawn(&mut command)).collect(),
            groups: vec![group],
            ordering: Ordering::Partition,
        }
    }
}

impl Setup {
    fn start(&self, job: &mut Job, work: Work, brokers: &str) -> Started {
        let output = job.output.clone();
        let groups =
            Vec::from_iter((0..self.subscriptions).map(|index| format!("{output}-{index}")));
        job.set_top("node.workers", self.workers)
            .set_top("node.cluster", &*output);
        self.work.unwrap_or(work).configure(job, &self.handler);
        job.set("group", &*groups[0]);
        job.set_top("kafka.brokers", brokers);
        job.set_top("telemetry.otlp_endpoint", self.collector.clone());
        job.set(
            r#"kafka."check.crcs""#,
            (!self.checks_crcs).then_some(false),
        );
        job.set("delivery", self.is_exactly_once.then_some("exactly-once"));
        match self.ordering {
            Ordering::Partition => job.set("ordering", "partition"),
            Ordering::Key => job.set("ordering", "key"),
        };
        if matches!(work, Work::Reject) {
            // Dead letters take the place of outputs, so they are timed and checked in the same way.
            job.unset("output");
            job.set("dead_letter", &*output);
        } else {
            let dead_letter = job.dead.clone();
            job.set("output", &*output);
            job.set("dead_letter", dead_letter);
        }
        for (index, group) in groups.iter().enumerate().skip(1) {
            job.copy_subscription(&format!("s{index}"))
                .set_top(&format!("subscriptions.s{index}.group"), &**group);
        }
        Started {
            processes: vec![job.start_binary(&self.binary)],
            groups,
            ordering: self.ordering,
        }
    }
}
