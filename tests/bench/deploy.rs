//! From `wasmill deploy` to the new version's first message on each of three loaded nodes.
//!
//! Each deploy has code that no node has compiled, and all three compile it on the same cores.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use wasmill_tests::{Job, Node, probe};

use crate::reload::now;
use crate::spread;

const DEPLOYS: u32 = 10;
const NODES: [&str; 3] = ["a", "b", "c"];

fn deploy(job: &Job, version: u32) {
    job.replace("upload.wasm", probe(version, "none"));
    let file = job.path("upload.wasm");
    job.command(&["deploy", "code", file.to_str().unwrap()])
        .expect_code(0);
}

fn work_on(nodes: &[Node]) {
    for node in nodes {
        node.await_messages(node.metrics().sum("messages_total") as u64 + 2000);
    }
}

pub fn run() {
    let mut job = Job::cold(3);
    job.set("handler", "cluster:code")
        .set("settings.tag", "t")
        .set_top("workload.consumers_per_subscription", 3);
    deploy(&job, 0);
    // Each has a folder of its own, so that each compiles.
    let nodes = NODES.map(|id| job.set_top("node.state_dir", id).node(id));
    for node in &nodes {
        node.await_metric("partitions", |count| count == 1.0);
    }
    // A call takes about a tenth of a millisecond, and its output is the time at which it ended.
    for partition in 0..3 {
        job.send(partition, repeat_n("clock 300000", 400_000));
    }
    let rebalances = || {
        nodes
            .iter()
            .map(|node| node.metrics().sum("rebalances_total"))
            .sum::<f64>()
    };
    let before = rebalances();
    let mut commands = Vec::new();
    for version in 1..=DEPLOYS {
        work_on(&nodes);
        let start = now();
        deploy(&job, version);
        commands.push(start..now());
    }
    work_on(&nodes);
    let rebalances = rebalances() - before;
    drop(nodes.map(Node::stop));

    let mut firsts = BTreeMap::new();
    job.kafka.scan(&job.output, |output| {
        let version: u32 = output.header("version").parse().unwrap();
        let at = output.text().parse::<f64>().unwrap() / 1000.0;
        firsts
            .entry((version, output.key_text()[..1].to_owned()))
            .or_insert(at);
    });
    let live = (1..).zip(&commands).map(|(version, command)| {
        let on_each = ["0", "1", "2"].map(|partition| firsts[&(version, partition.into())]);
        on_each.into_iter().fold(0.0, f64::max) - command.start
    });
    let returned = commands.iter().map(|command| command.end - command.start);
    println!(
        "| over {DEPLOYS} deploys, with {rebalances} rebalances | median, ms | greatest, ms |\n|---|---|---|"
    );
    for (name, figures) in [
        (
            "to the new version's first message on the last node",
            Vec::from_iter(live),
        ),
        ("to the command's exit", Vec::from_iter(returned)),
    ] {
        let [_, median, greatest] = spread(figures);
        println!("| {name} | {median:.0} | {greatest:.0} |");
    }
}
