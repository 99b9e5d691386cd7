//! A node's threads and memory do not follow its backlog or its partitions.

use std::iter::repeat_n;
use std::process::Command;

use wasmill_tests::{Job, Node, Record, variable, wait_until};

fn backlog_without_an_output_topic(ordering: &str) {
    let mut job = Job::new(1);
    job.output = format!("{}-later", job.input);
    job.set("output", "{topic}-later");
    job.set("ordering", ordering);
    job.set("inflight", 1000);
    job.set_top("node.workers", 2);
    job.send(0, repeat_n("echo", 5000));
    let node = job.start();
    let threads = node.peak_threads_during(|| {
        node.await_metric("partition_stuck", |stuck| stuck == 1.0);
    });
    assert!(threads < 100, "{threads} threads");
    let calls = node.metrics().sum("handler_count_total name=calls");
    assert!(calls <= 250.0, "{calls} calls with nowhere to write");

    job.kafka.create_topic(&job.output, 1, &[]);
    node.await_messages(5000);
    node.stop();
    job.assert_each_once(&job.output);
    assert_eq!(job.dead_letters(), []);
}

#[test]
fn a_missing_output_topic_costs_few_threads_and_calls_under_key_ordering() {
    backlog_without_an_output_topic("key");
}

#[test]
fn a_missing_output_topic_costs_few_threads_and_calls_without_ordering() {
    backlog_without_an_output_topic("none");
}

#[test]
fn prefetch_has_one_bound_for_the_node_and_starves_no_partition() {
    const PARTITIONS: i32 = 48;
    const BOUND: f64 = 40e6;
    let mut job = Job::new(PARTITIONS);
    job.set_top("node.buffer", "4MiB");
    job.set("commit_interval", "100ms");
    let record = |partition: i32| Record {
        headers: vec![("padding".into(), Some(vec![b'x'; 10_000]))],
        ..Record::new(partition, "k", "sleep 50")
    };
    // 91 MB in all.
    let backlog = (0..PARTITIONS).flat_map(|partition| repeat_n(record(partition), 190));
    job.kafka.send(&job.input, backlog);
    let node = job.start();
    let selector = "prefetched_bytes subscription=s";
    let mut peak = node
        .await_metric(selector, |bytes| bytes > 0.0)
        .sum(selector);
    wait_until("progress on every partition", || {
        peak = peak.max(node.metrics().sum(selector));
        let committed = job.kafka.all_committed(&job.group, &job.input, PARTITIONS);
        committed.iter().all(|offset| *offset >= Some(20))
    });
    assert!(peak <= BOUND, "{peak} bytes were prefetched");
    node.stop();
    job.kafka.delete_topic(&job.input);
    job.kafka.delete_topic(&job.output);
}

/// The most threads that a node has from its start until it has handled a message of each partition.
fn peak_threads_with(partitions: i32) -> u64 {
    let job = Job::new(partitions);
    let records = (0..partitions).flat_map(|partition| job.numbered(partition, ["echo"]));
    job.kafka.send(&job.input, records);
    let node = job.start();
    let threads = node.peak_threads_during(|| {
        node.await_messages(job.sent());
    });
    node.stop();
    job.assert_each_once_in_order();
    job.kafka.delete_topic(&job.input);
    threads
}

#[test]
fn threads_do_not_follow_the_partition_count() {
    let few = peak_threads_with(2);
    let many = peak_threads_with(150);
    assert!(
        many <= few + 20,
        "{few} threads with 2 partitions, and {many} with 150"
    );
}

#[test]
fn a_node_raises_its_limit_of_open_files_or_says_that_it_cannot() {
    let mut job = Job::new(1);
    for number in 1..10 {
        job.copy_subscription(&format!("s{number}"));
    }
    job.send(0, ["echo"]);
    let start = |limit: &str| {
        let script = format!(r#"ulimit {limit} && exec "$0" run --log-format json -c "$1""#);
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &script, &variable("WASMILL_BIN")])
            .arg(job.save());
        Node::spawn(shell.env("XDG_CACHE_HOME", job.path("cache")))
    };
    let node = start("-Sn 64");
    node.await_messages(10);
    let open = std::fs::read_dir(format!("/proc/{}/fd", node.pid()))
        .unwrap()
        .count();
    assert!(open > 64 && !node.stop().log.contains("too low"));

    let node = start("-n 128");
    node.await_log("the limit of open files is too low");
    let needed = node.entries("open files is too low")[0]["needed"]
        .as_u64()
        .unwrap();
    assert!(
        (open..2 * open).contains(&(needed as usize)),
        "{needed} against {open}"
    );
}
