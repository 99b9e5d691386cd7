//! From saving a handler to its first message, and the pause in between, on a partition with a backlog.

use std::time::SystemTime;

use wasmill_tests::{Job, probe};

use crate::spread;

const SWAPS: u32 = 15;

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1000.0
}

pub fn run() {
    let mut job = Job::cold(1);
    // Each call takes about a tenth of a millisecond, and its output is the time at which it ended.
    job.set("settings.tag", "t")
        .send(0, std::iter::repeat_n("clock 100000", 1_000_000));
    let node = job.start();
    let mut saves = Vec::new();
    for version in 1..=SWAPS {
        // Each version runs for a while first, for the pauses to be compared with.
        let handled = node
            .await_metric("partitions", |count| count == 1.0)
            .sum("messages_total");
        node.await_messages(handled as u64 + 10_000);
        let wasm = probe(version, "none");
        saves.push(now());
        job.replace("handler.wasm", &wasm);
        node.await_handler(&wasm);
    }
    node.await_messages(node.metrics().sum("messages_total") as u64 + 10_000);
    node.stop();

    let mut calls: Vec<(u32, f64)> = Vec::new();
    job.kafka.scan(&job.output, |output| {
        calls.push((
            output.header("version").parse().unwrap(),
            output.text().parse::<f64>().unwrap() / 1000.0,
        ));
    });
    let longest_gap = |from: f64, to: f64| {
        let within = calls
            .windows(2)
            .filter(|pair| pair[1].1 > from && pair[1].1 <= to);
        within.map(|pair| pair[1].1 - pair[0].1).fold(0.0, f64::max)
    };
    let mut rows = [
        (
            "from the save to the new version's first message",
            Vec::new(),
        ),
        (
            "between the old version's last message and that one",
            Vec::new(),
        ),
        ("longest gap from the save to that message", Vec::new()),
        ("longest gap in as long a time before the save", Vec::new()),
    ];
    for (version, saved) in (1..).zip(saves) {
        let first = calls.iter().position(|call| call.0 == version).unwrap();
        let (last_old, first_new) = (calls[first - 1].1, calls[first].1);
        let took = first_new - saved;
        let figures = [
            took,
            first_new - last_old,
            longest_gap(saved, first_new),
            longest_gap(saved - took, saved),
        ];
        rows.iter_mut()
            .zip(figures)
            .for_each(|((_, row), figure)| row.push(figure));
    }
    println!(
        "| over {SWAPS} swaps, none from the cache | median, ms | greatest, ms |\n|---|---|---|"
    );
    for (name, figures) in rows {
        let [_, median, greatest] = spread(figures);
        println!("| {name} | {median:.1} | {greatest:.1} |");
    }
}
