//! The same JSON transform in each language, under `wasmill test`.

use std::time::Instant;

use serde_json::{Value, json};
use wasmill_tests::{Project, handler};
use workloads::Work;

use crate::data::order;
use crate::spread;

const COUNT: u64 = 5000;

pub fn run() {
    println!(
        "| language | µs a message | against Rust | fuel | file, MB | first start, s | cached start, s |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut rust = None;
    for language in ["rust", "c", "go", "js", "python"] {
        let (project, settings) = if language == "rust" {
            let project = Project::empty();
            project.write(
                "handler.wasm",
                std::fs::read(handler("workloads", "wasm32-wasip2")).unwrap(),
            );
            (project, r#"{"work":"transform"}"#)
        } else {
            (
                Project::built_from(&format!("tests/workloads/{language}")),
                "{}",
            )
        };
        let test = |count: u64| {
            let expected = |id| {
                let value: Value =
                    serde_json::from_slice(&Work::Transform.apply(&order(id)).unwrap().unwrap())
                        .unwrap();
                format!(
                    "{}\n",
                    json!({ "outcome": "done", "outputs": [{ "value": value }] })
                )
            };
            project.write("in", Vec::from_iter((0..count).map(order)).join(&b'\n'));
            project.write("out", String::from_iter((0..count).map(expected)));
            let arguments = [
                "test",
                "handler.wasm",
                "--json",
                "--input",
                "in",
                "--expect",
                "out",
                "--settings",
                settings,
            ];
            let start = Instant::now();
            (
                project.run(&arguments).expect_code(0).stdout,
                start.elapsed().as_secs_f64(),
            )
        };
        let (first, cached) = (test(1).1, spread((0..3).map(|_| test(1).1).collect())[1]);
        let results: Vec<Value> = test(COUNT)
            .0
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        let mean = |name: &str| {
            results
                .iter()
                .map(|result| result[name].as_f64().unwrap())
                .sum::<f64>()
                / COUNT as f64
        };
        let (micros, fuel) = (mean("micros"), mean("fuel"));
        let size = project
            .folder
            .join("handler.wasm")
            .metadata()
            .unwrap()
            .len() as f64
            / 1e6;
        let ratio = micros / *rust.get_or_insert(micros);
        println!(
            "| {language} | {micros:.0} | {ratio:.1} | {fuel:.0} | {size:.1} | {first:.2} | {cached:.2} |"
        );
    }
}
