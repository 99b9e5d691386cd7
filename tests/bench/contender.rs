//! Starts each contender, as processes of its own, on a job's topics.

use std::path::{Path, PathBuf};
use std::process::Command;

use wasmill_tests::{Job, Node, checkout, handler, variable};
use workloads::Work;

pub enum Contender {
    /// With this `linger.ms`.
    Bare(u32),
    Streams,
    Quix,
    Wasmill(Setup),
}

pub struct Setup {
    pub handler: PathBuf,
    /// `None` is the default.
    pub workers: Option<u32>,
    /// Each reads the whole input.
    pub subscriptions: usize,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            handler: handler("workloads", "wasm32-wasip2"),
            workers: None,
            subscriptions: 1,
        }
    }
}

pub struct Started {
    pub processes: Vec<Node>,
    pub groups: Vec<String>,
}

impl Contender {
    /// Starts it with a new group and a new output topic.
    pub fn start(&self, job: &mut Job, work: Work) -> Started {
        job.output = format!("{}-{:x}", job.input, fastrand::u32(..));
        job.kafka.create_topic(&job.output, crate::PARTITIONS, &[]);
        let (group, cache) = (job.output.clone(), variable("WASMILL_CACHE"));
        let (program, arguments, copies): (PathBuf, Vec<String>, _) = match self {
            Self::Wasmill(setup) => return setup.start(job),
            Self::Bare(linger) => {
                let arguments = vec![
                    "bare".into(),
                    serde_json::to_string(&work).unwrap(),
                    linger.to_string(),
                ];
                (std::env::current_exe().unwrap(), arguments, 1)
            }
            Self::Streams => {
                let class_path = format!("{cache}/streams:{cache}/streams/*");
                (
                    "java".into(),
                    ["-Xmx1g", "-cp", &class_path, "Transform"]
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
            .args([&job.kafka.brokers, &group, &job.input, &job.output])
            .current_dir(job.path(""));
        Started {
            processes: (0..copies).map(|_| Node::spawn(&mut command)).collect(),
            groups: vec![group],
        }
    }
}

impl Setup {
    fn start(&self, job: &mut Job) -> Started {
        let output = job.output.clone();
        let groups =
            Vec::from_iter((0..self.subscriptions).map(|index| format!("{output}-{index}")));
        job.set_top("node.workers", self.workers)
            .set_top("node.cluster", &*output);
        job.set("handler", self.handler.to_str().unwrap())
            .set("output", &*output)
            .set("group", &*groups[0]);
        for (index, group) in groups.iter().enumerate().skip(1) {
            job.copy_subscription(&format!("s{index}"))
                .set_top(&format!("subscriptions.s{index}.group"), &**group);
        }
        Started {
            processes: vec![job.start()],
            groups,
        }
    }
}
