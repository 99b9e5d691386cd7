//! The same JSON transform in each language: its calls on a node and under `wasmill test`, and its starts.
//!
//! A call's time and fuel are means from the node's own metrics. A start is a whole `wasmill test` of
//! one message. A first start has an empty cache, and a start after an edit has the previous build's.

use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Value, json};
use wasmill_tests::{Job, Project};

use crate::contender::{Contender, Setup, Topology, baseline};
use crate::data::{Data, Work, order, transformed};
use crate::race::{describe, finish, print_ratio};
use crate::{rounds, spread};

const TESTED: u64 = 5000;
const BACKLOG: Data = Data {
    work: Work::Transform,
    partitions: 1,
    count: 30_000,
    keys: None,
};

/// Each language's source file, and its projects under `tests/workloads`. The baseline builds the first.
const LANGUAGES: [(&str, &[&str]); 4] = [
    ("handler.c", &["c", "c-view"]),
    ("handler.go", &["go", "go-view"]),
    ("handler.js", &["js"]),
    ("handler.py", &["python", "python-view"]),
];

pub fn run() {
    println!(
        "| project | µs on a node | µs alone | fuel on a node | file, MB | first start, s | after an edit, s | cached start, s |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut job = BACKLOG.job();
    let rust = [
        Subject::prebuilt("rust", Setup::default(), Work::Transform),
        Subject::prebuilt("rust-view", Setup::default(), Work::View),
    ];
    let old = baseline().map(|setup| Subject::prebuilt("rust", setup, Work::Transform));
    compare(&mut job, &rust, old);
    for (source, names) in LANGUAGES {
        let build = |name: &&str| Subject::built(name, source, Setup::default().binary);
        let old = baseline().map(|setup| Subject::built(names[0], source, setup.binary));
        compare(&mut job, &Vec::from_iter(names.iter().map(build)), old);
    }
    job.kafka.delete_topic(&job.input);
}

/// Prints a row for each, and then for the baseline's.
fn compare(job: &mut Job, subjects: &[Subject], mut old: Option<Subject>) {
    if let Some(old) = &mut old {
        old.name += ", the baseline";
    }
    let all = Vec::from_iter(subjects.iter().chain(&old));
    let first_starts = Vec::from_iter(all.iter().map(|subject| subject.start()));
    let mut calls = vec![Vec::new(); all.len()];
    for _ in 0..rounds() {
        for (subject, calls) in all.iter().zip(&mut calls) {
            calls.push(subject.mean_call(job));
        }
    }
    if let Some(old) = &old {
        old.assert_runs_after_an_upgrade();
    }
    for ((subject, first), calls) in all.iter().zip(first_starts).zip(&calls) {
        let cell = |figure: fn(&Call) -> f64| describe(calls.iter().map(figure).collect(), 1);
        let size = subject.handler().metadata().unwrap().len() as f64 / 1e6;
        let cached = spread((0..3).map(|_| subject.start()).collect())[1];
        let edited = subject.start_after_edit();
        let edited = edited.map_or(String::new(), |seconds| format!("{seconds:.2}"));
        println!(
            "| {} | {} | {} | {:.0} | {size:.1} | {first:.2} | {edited} | {cached:.2} |",
            subject.name,
            cell(|call| call.micros),
            cell(|call| call.micros_alone),
            calls[0].fuel
        );
    }
    if let Some(old) = calls.get(subjects.len()) {
        let what = format!("{}, times faster than the baseline", subjects[0].name);
        print_ratio(&what, old, &calls[0], |call| call.micros);
        print_ratio("the same alone", old, &calls[0], |call| call.micros_alone);
    }
}

#[derive(Clone)]
struct Call {
    micros: f64,
    fuel: f64,
    /// Under `wasmill test`, where each message is a pack of its own.
    micros_alone: f64,
}

struct Subject {
    name: String,
    binary: PathBuf,
    project: Project,
    source: Option<&'static str>,
    work: Work,
}

impl Subject {
    fn prebuilt(name: &str, setup: Setup, work: Work) -> Self {
        let project = Project::empty().with_binary(setup.binary.clone());
        project.write("handler.wasm", std::fs::read(setup.handler).unwrap());
        Self {
            name: name.into(),
            binary: setup.binary,
            project,
            source: None,
            work,
        }
    }

    fn built(name: &str, source: &'static str, binary: PathBuf) -> Self {
        let project = Project::copy_of(&format!("tests/workloads/{name}"));
        let project = project.with_binary(binary.clone());
        project.run(&["build"]).expect_code(0);
        Self {
            name: name.into(),
            binary,
            project,
            source: Some(source),
            work: Work::Transform,
        }
    }

    fn handler(&self) -> PathBuf {
        self.project.folder.join("handler.wasm")
    }

    /// Checks the outputs that today's engine gets from its file.
    fn assert_runs_after_an_upgrade(&self) {
        let setup = Setup {
            handler: self.handler(),
            ..Setup::default()
        };
        Self::prebuilt(&self.name, setup, self.work).micros_alone();
    }

    fn test(&self, count: u64, more: &[&str]) -> String {
        let input = Vec::from_iter((0..count).map(order)).join(&b'\n');
        self.project.write("in", input);
        let arguments = [
            "test",
            "handler.wasm",
            "--json",
            "--input",
            "in",
            "--settings",
            &json!({ "work": self.work.name() }).to_string(),
        ];
        let exit = self.project.run(&[&arguments, more].concat());
        exit.expect_code(0).stdout
    }

    /// The seconds of a whole `wasmill test` of one message.
    fn start(&self) -> f64 {
        let start = Instant::now();
        self.test(1, &[]);
        start.elapsed().as_secs_f64()
    }

    fn start_after_edit(&self) -> Option<f64> {
        let name = self.source?;
        let source = std::fs::read_to_string(self.project.folder.join(name)).unwrap();
        assert!(source.contains("***"));
        self.project.write(name, source.replace("***", "(hidden)"));
        self.project.run(&["build"]).expect_code(0);
        Some(self.start())
    }

    /// Every output is checked.
    fn mean_call(&self, job: &mut Job) -> Call {
        let setup = Setup {
            binary: self.binary.clone(),
            handler: self.handler(),
            work: Some(self.work),
            ..Setup::default()
        };
        job.set_top("node.state_dir", self.project.state_dir().to_str());
        let started = Contender::Wasmill(setup).start(job, BACKLOG.work, &Topology::loopback());
        let metrics = started.processes[0].await_messages(BACKLOG.count);
        finish(job, BACKLOG, started);
        let calls = metrics.sum("calls_total");
        Call {
            micros: metrics.sum("running_seconds_total") * 1e6 / calls,
            fuel: metrics.sum("fuel_total") / calls,
            micros_alone: self.micros_alone(),
        }
    }

    fn micros_alone(&self) -> f64 {
        let expected = |id| {
            let value: Value = serde_json::from_slice(&transformed(id)).unwrap();
            format!(
                "{}\n",
                json!({ "outcome": "done", "outputs": [{ "value": value }] })
            )
        };
        self.project
            .write("out", String::from_iter((0..TESTED).map(expected)));
        let report = self.test(TESTED, &["--expect", "out"]);
        let micros = |line: &str| line.parse::<Value>().unwrap()["micros"].as_f64().unwrap();
        report.lines().map(micros).sum::<f64>() / TESTED as f64
    }
}
