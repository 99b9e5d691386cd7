//! What many subscriptions cost a node while they have nothing to do.
//!
//! Nearly all of the threads are librdkafka's.

use std::time::Duration;

use wasmill_tests::{Job, wait_until};

use crate::contender::{Setup, baseline};
use crate::race::{describe, print_ratio};
use crate::{rounds, take_turns};

const SUBSCRIPTIONS: u32 = 200;
const SETTLE: Duration = Duration::from_secs(10);
const WATCH: Duration = Duration::from_secs(20);

struct Usage {
    /// Peak resident MiB.
    memory: f64,
    cores: f64,
    threads: f64,
}

pub fn run() {
    println!("| {SUBSCRIPTIONS} idle subscriptions | peak memory, MiB | cores | threads |");
    println!("|---|---|---|---|");
    let Some(baseline) = baseline() else {
        let wasmill: Vec<Usage> = (0..rounds()).map(|_| measure(&Setup::default())).collect();
        print_row("wasmill", &wasmill);
        return;
    };
    let setups = [Setup::default(), baseline];
    let [wasmill, baseline]: [Vec<Usage>; 2] = take_turns(|index| measure(&setups[index]));
    print_row("wasmill", &wasmill);
    print_row("wasmill, baseline", &baseline);
    print_ratio("memory, against the baseline", &wasmill, &baseline, |u| {
        u.memory
    });
    print_ratio("CPU, against the baseline", &wasmill, &baseline, |u| {
        u.cores
    });
    print_ratio("threads, against the baseline", &wasmill, &baseline, |u| {
        u.threads
    });
}

fn print_row(name: &str, rounds: &[Usage]) {
    let memory = describe(rounds.iter().map(|usage| usage.memory).collect(), 0);
    let cores = describe(rounds.iter().map(|usage| usage.cores).collect(), 2);
    let threads = describe(rounds.iter().map(|usage| usage.threads).collect(), 0);
    println!("| {name} | {memory} | {cores} | {threads} |");
}

fn measure(setup: &Setup) -> Usage {
    let mut job = Job::new(1);
    std::fs::copy(&setup.handler, job.path("handler.wasm")).unwrap();
    job.set("settings.work", "empty");
    for index in 1..SUBSCRIPTIONS {
        job.set_top(&format!("subscriptions.s{index}.topics"), job.input.clone());
        job.set_top(&format!("subscriptions.s{index}.handler"), "handler.wasm");
        job.set_top(&format!("subscriptions.s{index}.settings.work"), "empty");
    }
    let node = job.start_binary(&setup.binary);
    wait_until("all to run", || {
        node.metrics().sum("partitions") == f64::from(SUBSCRIPTIONS)
    });
    std::thread::sleep(SETTLE);
    let before = node.cpu_seconds();
    std::thread::sleep(WATCH);
    Usage {
        cores: (node.cpu_seconds() - before) / WATCH.as_secs_f64(),
        memory: node.status("VmHWM") as f64 / 1024.0,
        threads: node.status("Threads") as f64,
    }
}
