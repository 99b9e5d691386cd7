//! The same JSON transform in each language, under `wasmill test`.

use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Value, json};
use wasmill_tests::Project;

use crate::contender::{Setup, baseline};
use crate::data::{order, transformed};
use crate::race::{describe, print_ratio};
use crate::{rounds, spread};

const COUNT: u64 = 5000;

/// Each language's source file, and its projects under `tests/workloads`. The baseline builds the first.
const LANGUAGES: [(&str, &[&str]); 4] = [
    ("handler.c", &["c", "c-view"]),
    ("handler.go", &["go", "go-view"]),
    ("handler.js", &["js", "js-view"]),
    ("handler.py", &["python", "python-view"]),
];

pub fn run() {
    println!(
        "| project | µs a message | fuel | file, MB | first start, s | after an edit, s | cached start, s |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut rust = vec![
        Subject::prebuilt("rust", Setup::default(), "transform"),
        Subject::prebuilt("rust-view", Setup::default(), "view"),
    ];
    rust.extend(
        baseline().map(|setup| Subject::prebuilt("rust, the baseline", setup, "transform")),
    );
    compare(&rust);
    for (source, names) in LANGUAGES {
        let build = |name: &&str| Subject::built(name, source, Setup::default().binary);
        let mut subjects = Vec::from_iter(names.iter().map(build));
        subjects.extend(baseline().map(|setup| {
            let mut subject = Subject::built(names[0], source, setup.binary);
            subject.name += ", the baseline";
            subject
        }));
        compare(&subjects);
    }
}

/// Prints a row for each. The baseline, if there is one, comes last.
fn compare(subjects: &[Subject]) {
    let first_starts = Vec::from_iter(subjects.iter().map(Subject::start));
    let mut calls = vec![Vec::new(); subjects.len()];
    for _ in 0..rounds() {
        for (subject, calls) in subjects.iter().zip(&mut calls) {
            calls.push(subject.mean_call());
        }
    }
    for ((subject, first), calls) in subjects.iter().zip(first_starts).zip(&calls) {
        let micros = describe(calls.iter().map(|call| call.micros).collect(), 1);
        let file = subject.project.folder.join("handler.wasm");
        let size = file.metadata().unwrap().len() as f64 / 1e6;
        let cached = spread((0..3).map(|_| subject.start()).collect())[1];
        let edited = subject.start_after_edit();
        let edited = edited.map_or(String::new(), |seconds| format!("{seconds:.2}"));
        println!(
            "| {} | {micros} | {:.0} | {size:.1} | {first:.2} | {edited} | {cached:.2} |",
            subject.name, calls[0].fuel
        );
    }
    if let Some((old, new)) = baseline().and(calls.split_last()) {
        for (subject, new) in subjects.iter().zip(new) {
            let what = format!("the baseline's call, against {}", subject.name);
            print_ratio(&what, old, new, |call| call.micros);
        }
    }
}

#[derive(Clone)]
struct Call {
    micros: f64,
    fuel: f64,
}

struct Subject {
    name: String,
    project: Project,
    source: Option<&'static str>,
    settings: String,
}

impl Subject {
    fn prebuilt(name: &str, setup: Setup, work: &str) -> Self {
        let project = Project::empty().with_binary(setup.binary);
        project.write("handler.wasm", std::fs::read(setup.handler).unwrap());
        Self {
            name: name.into(),
            project,
            source: None,
            settings: json!({ "work": work }).to_string(),
        }
    }

    fn built(name: &str, source: &'static str, binary: PathBuf) -> Self {
        let project = Project::copy_of(&format!("tests/workloads/{name}")).with_binary(binary);
        project.run(&["build"]).expect_code(0);
        Self {
            name: name.into(),
            project,
            source: Some(source),
            settings: "{}".into(),
        }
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
            &self.settings,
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
    fn mean_call(&self) -> Call {
        let expected = |id| {
            let value: Value = serde_json::from_slice(&transformed(id)).unwrap();
            format!(
                "{}\n",
                json!({ "outcome": "done", "outputs": [{ "value": value }] })
            )
        };
        self.project
            .write("out", String::from_iter((0..COUNT).map(expected)));
        let report = self.test(COUNT, &["--expect", "out"]);
        let results = Vec::from_iter(report.lines().map(|line| line.parse::<Value>().unwrap()));
        let mean = |name: &str| {
            let values = results.iter().map(|result| result[name].as_f64().unwrap());
            values.sum::<f64>() / COUNT as f64
        };
        Call {
            micros: mean("micros"),
            fuel: mean("fuel"),
        }
    }
}
