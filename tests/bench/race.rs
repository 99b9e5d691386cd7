//! Measures a contender from outside: by the end of its output topic, and by `/proc`.
//!
//! Work without an output passes on a few marked messages, to show how far it is. A round ends with the
//! input or at a time limit. The rate and the CPU count from 50% to 97% of the outputs, so the first
//! half warms up. A JVM needs some 2,000,000 messages of 1 kB for that, and the tables show what its
//! optimising compiler still takes afterwards. Start-up is the time to the first output. A round counts
//! only if every committed message has its output, with the right value and in order.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::Value;
use wasmill_tests::{Job, Node, Signal};

use crate::contender::{Contender, Ordering, Started, Topology};
use crate::data::{Data, Work, unpaid_topic};
use crate::{spread, take_turns};

const SAMPLE_EVERY: Duration = Duration::from_millis(50);
/// A look at every thread is too costly for each sample.
const SAMPLES_PER_THREAD_SCAN: usize = 10;
const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Figures {
    /// Messages a second.
    pub rate: f64,
    /// Microseconds a message.
    pub cpu: f64,
    /// The percentage of that which goes to a JVM's optimising compiler.
    pub compiling: f64,
    /// Peak resident MiB.
    pub memory: f64,
    /// Seconds from starting the process to its first output.
    pub start_up: f64,
}

pub struct Entry {
    pub name: &'static str,
    pub contender: Contender,
    pub topology: Topology,
    /// It is stopped this long after its first output, if the input has not ended before.
    pub seconds: u64,
}

impl Entry {
    pub fn on_loopback(name: &'static str, contender: Contender, seconds: u64) -> Self {
        Self {
            name,
            contender,
            topology: Topology::loopback(),
            seconds,
        }
    }
}

/// Runs the entries in turn, several times, and prints a row for each. Returns each one's rounds.
pub fn race<const N: usize>(job: &mut Job, data: Data, entries: [Entry; N]) -> [Vec<Figures>; N] {
    race_some(job, data, entries.map(Some))
}

/// The same, where an entry may be left out. It then has no row and no rounds.
pub fn race_some<const N: usize>(
    job: &mut Job,
    data: Data,
    entries: [Option<Entry>; N],
) -> [Vec<Figures>; N] {
    let turns: [Vec<Option<Figures>>; N] = take_turns(|index| {
        let entry = entries[index].as_ref()?;
        Some(measure(job, data, entry))
    });
    let results: [Vec<Figures>; N] = turns.map(|rounds| rounds.into_iter().flatten().collect());
    for (entry, rounds) in entries.iter().zip(&results) {
        if let Some(entry) = entry {
            print_row(entry.name, rounds);
        }
    }
    results
}

/// Like `race`, for runs that differ in their job or their data.
pub fn tabulate<const N: usize>(
    names: [&str; N],
    run: impl FnMut(usize) -> Figures,
) -> [Vec<Figures>; N] {
    let results: [Vec<Figures>; N] = take_turns(run);
    for (name, rounds) in names.iter().zip(&results) {
        print_row(name, rounds);
    }
    results
}

fn print_row(name: &str, rounds: &[Figures]) {
    let cell = |figure: fn(&Figures) -> f64, decimals| {
        describe(rounds.iter().map(figure).collect(), decimals)
    };
    let cells = [
        cell(|f| f.rate, 0),
        cell(|f| f.cpu, 2),
        cell(|f| f.compiling, 0),
        cell(|f| f.memory, 0),
        cell(|f| f.start_up, 1),
    ];
    println!("| {name} | {} |", cells.join(" | "));
}

pub fn print_heading(title: &str) {
    println!(
        "\n| {title} | msg/s | CPU, µs a message | of that JIT, % | peak memory, MiB | start-up, s |\n|---|---|---|---|---|---|"
    );
}

/// The median, then the least and the greatest.
pub fn describe(values: Vec<f64>, decimals: usize) -> String {
    let [least, median, greatest] = spread(values);
    format!("{median:.decimals$} ({least:.decimals$} to {greatest:.decimals$})")
}

/// Compares two contenders round by round, unless one was left out.
pub fn print_ratio<T>(what: &str, of: &[T], to: &[T], figure: fn(&T) -> f64) {
    if of.is_empty() || to.is_empty() {
        return;
    }
    println!(
        "- {what}: {}",
        describe(
            of.iter()
                .zip(to)
                .map(|(of, to)| figure(of) / figure(to))
                .collect(),
            2
        )
    );
}

struct Sample {
    seconds: f64,
    outputs: u64,
    cpu_seconds: f64,
    compiler_seconds: f64,
}

pub fn measure(job: &mut Job, data: Data, entry: &Entry) -> Figures {
    let started = entry.contender.start(job, data.work, &entry.topology);
    let samples = watch(
        job,
        &started,
        data.count.div_ceil(data.stride()) * started.groups.len() as u64,
        entry,
    );
    let memory = started
        .processes
        .iter()
        .map(|process| process.status("VmHWM"))
        .sum::<u64>() as f64
        / 1024.0;
    finish(job, data, started);

    // The first half warms up. At the very end some partitions have run dry, and so has the work for a core.
    let all = samples.last().unwrap().outputs;
    let at = |percent: u64| {
        samples
            .iter()
            .rfind(|sample| sample.outputs <= all * percent / 100)
            .unwrap()
    };
    let (from, to) = (at(50), at(97));
    let messages = ((to.outputs - from.outputs) * data.stride()) as f64;
    let cpu_seconds = to.cpu_seconds - from.cpu_seconds;
    Figures {
        rate: messages / (to.seconds - from.seconds),
        cpu: cpu_seconds * 1e6 / messages,
        compiling: 100.0 * (to.compiler_seconds - from.compiler_seconds) / cpu_seconds,
        memory,
        start_up: samples[0].seconds,
    }
}

/// A sample for each time that more outputs were seen.
fn watch(job: &Job, started: &Started, expected: u64, entry: &Entry) -> Vec<Sample> {
    let start = Instant::now();
    let client: BaseConsumer = job.kafka.client(&[]).create().unwrap();
    let mut ends = TopicPartitionList::new();
    (0..entry.topology.output_partitions).for_each(|partition| {
        ends.add_partition_offset(&job.output, partition, Offset::End)
            .unwrap()
    });
    let (mut samples, mut outputs, mut limit) = (Vec::new(), 0, START_LIMIT);
    let mut compiler_seconds = 0.0;
    while outputs < expected && start.elapsed() < limit {
        std::thread::sleep(SAMPLE_EVERY);
        let found = client.offsets_for_times(ends.clone(), START_LIMIT).unwrap();
        let found = found
            .elements()
            .iter()
            .map(|end| end.offset().to_raw().unwrap() as u64)
            .sum();
        if std::mem::replace(&mut outputs, found) < found {
            if samples.is_empty() {
                limit = start.elapsed() + Duration::from_secs(entry.seconds);
            }
            let cpu_seconds = started.processes.iter().map(Node::cpu_seconds).sum();
            if samples.len().is_multiple_of(SAMPLES_PER_THREAD_SCAN) {
                let of_process = |process: &Node| process.thread_cpu_seconds("C2 Compiler");
                compiler_seconds = started.processes.iter().map(of_process).sum();
            }
            samples.push(Sample {
                seconds: start.elapsed().as_secs_f64(),
                outputs,
                cpu_seconds,
                compiler_seconds,
            });
        }
    }
    assert!(
        samples.len() >= 10,
        "too few outputs were seen to give a rate"
    );
    samples
}

/// Stops a contender. Its outputs must be right, one for each message that it committed, and in order.
pub fn finish(job: &Job, data: Data, started: Started) {
    let Started {
        processes,
        groups,
        ordering,
    } = started;
    processes
        .iter()
        .for_each(|process| process.signal(Signal::TERM));
    processes
        .into_iter()
        .for_each(|process| drop(process.wait()));

    let partitions = data.partitions as u64;
    let mut owed = vec![0_i32; data.count as usize];
    let mut without_output = 0;
    for group in &groups {
        for (partition, committed) in
            (0..).zip(job.kafka.all_committed(group, &job.input, data.partitions))
        {
            let ids =
                (0..committed.unwrap_or(0) as u64).map(|offset| offset * partitions + partition);
            for id in ids {
                if id.is_multiple_of(data.stride()) {
                    owed[id as usize] += 1;
                } else {
                    without_output += 1;
                }
            }
        }
    }
    let mut last = HashMap::new();
    job.kafka.scan(&job.output, |output| {
        let id = data.id_of(&output);
        let key: u64 = output.key_text().parse().unwrap();
        assert_eq!(key, data.key(id), "the key of message {id} is wrong");
        let (found, wanted) = (output.value.unwrap(), data.output(id));
        let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        assert!(
            found == wanted || json(&found) == json(&wanted),
            "the output of message {id} is wrong"
        );
        let sequence = match ordering {
            Ordering::Partition => id % partitions,
            Ordering::Key => key,
        };
        let before = last.insert((sequence, output.partition), id);
        assert!(
            before < Some(id) || groups.len() > 1,
            "message {id} came after {before:?}"
        );
        owed[id as usize] -= 1;
    });
    assert_eq!(
        owed.iter().enumerate().find(|(_, owed)| **owed != 0),
        None,
        "a message, and the outputs it lacks"
    );
    job.kafka.delete_topic(&job.output);
    if data.work == Work::Route {
        let unpaid = unpaid_topic(&job.output);
        let ends = (0..data.partitions).map(|partition| job.kafka.end(&unpaid, partition));
        assert_eq!(ends.sum::<i64>(), without_output);
        job.kafka.delete_topic(&unpaid);
    }
}
