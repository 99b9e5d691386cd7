//! A rolling upgrade from the first release under load, and back. `tests/upgrade/run` starts it.
#![allow(clippy::unwrap_used)]

use std::iter::repeat_n;
use std::path::PathBuf;

use wasmill_tests::{Job, Node, Project, Record, meanwhile, variable};

const PARTITIONS: i32 = 6;
const IDS: [&str; 3] = ["a", "b", "c"];

fn binary(name: &str) -> PathBuf {
    variable(name).into()
}

/// An order for the handler of `wasmill new`, which rejects one without a quantity.
fn order(quantity: u32) -> String {
    format!(r#"{{"id":1,"quantity":{quantity},"price":450}}"#)
}

struct Cluster<'a> {
    job: &'a Job,
    nodes: Vec<Node>,
}

impl Cluster<'_> {
    fn config(&self, id: &str) -> PathBuf {
        let own = format!("node.id = {id:?}\nnode.state_dir = \"state-{id}\"");
        self.job.save_as(&format!("{id}.toml"), &own)
    }

    fn start(&self, binary_name: &str, id: &str) -> Node {
        let node = Node::start_binary(&binary(binary_name), &self.config(id), &["run"]);
        node.await_metric("messages_total", |count| count >= 100.0);
        node
    }

    /// Either release's CLI steers nodes of both.
    fn obeys_both_clis(&self) {
        for name in ["WASMILL_RELEASED", "WASMILL_BIN"] {
            for command in [
                &["pause", "s"][..],
                &["resume", "s"],
                &["status"],
                &["dlq", "list", "s"],
            ] {
                Node::start_binary(&binary(name), &self.config("cli"), command)
                    .wait()
                    .expect_code(0);
            }
        }
    }

    fn roll_to(&mut self, binary_name: &str) {
        for id in IDS {
            self.nodes.remove(0).stop().expect_code(0);
            self.nodes.push(self.start(binary_name, id));
            self.obeys_both_clis();
        }
    }
}

#[test]
fn nodes_are_upgraded_and_downgraded_one_by_one_with_no_loss_and_no_duplicate() {
    let project = Project::empty().with_binary(binary("WASMILL_RELEASED"));
    project
        .run(&["new", project.folder.to_str().unwrap(), "--lang", "c"])
        .expect_code(0);
    project.run(&["build"]).expect_code(0);

    let mut job = Job::new(PARTITIONS);
    std::fs::copy(
        project.folder.join("handler.wasm"),
        job.path("handler.wasm"),
    )
    .unwrap();
    job.set("settings.currency", "EUR")
        .set_top("node.state_dir", ())
        .set_top("workload.consumers_per_subscription", IDS.len());
    job.kafka
        .send(&job.input, [Record::new(0, "rejected", order(0))]);
    let send = || (0..PARTITIONS).for_each(|partition| job.send(partition, repeat_n(order(2), 50)));
    let mut cluster = Cluster {
        job: &job,
        nodes: Vec::new(),
    };
    meanwhile(20_000, send, || {
        for id in IDS {
            cluster.nodes.push(cluster.start("WASMILL_RELEASED", id));
        }
        for binary_name in ["WASMILL_BIN", "WASMILL_RELEASED", "WASMILL_BIN"] {
            cluster.roll_to(binary_name);
        }
    });

    job.assert_once_in_order(&job.output);
    assert_eq!(job.operate(&["dlq", "redrive", "s"])["state"], "done");
    assert_eq!(job.dead_letters().len(), 2);
    println!("{} messages went through 9 restarts.", job.sent());
}

#[test]
fn a_project_of_that_release_builds_with_this_one_in_each_language() {
    for language in ["rust", "c", "go", "python", "js", "ts"] {
        let project = Project::empty().with_binary(binary("WASMILL_RELEASED"));
        project
            .run(&["new", project.folder.to_str().unwrap(), "--lang", language])
            .expect_code(0);
        let project = project.with_binary(binary("WASMILL_BIN"));
        project.run(&["build"]).expect_code(0);
        let test = [
            "test",
            "handler.wasm",
            "--input",
            "input.jsonl",
            "--expect",
            "expected.jsonl",
        ];
        project.run(&test).expect_code(0);
    }
}
