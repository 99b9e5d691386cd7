//! Offsets that finished above a commit travel in its metadata.

use wasmill_tests::{Job, probe, wait_until};

use crate::concurrency::{distinct_and_repeated, send};

/// A job whose rejected messages block their keys until the handler is fixed.
fn blocking_by_key() -> Job {
    let mut job = Job::new(1);
    job.set("ordering", "key");
    job.set("on_failure", "block");
    job.set("commit_interval", "50ms");
    job
}

fn restart_behind_a_stuck_key(protocol: &str) {
    let mut job = blocking_by_key();
    job.property("group.protocol", protocol);
    send(&job, 1, 1500, |serial| {
        let key = serial % 15;
        let command = if key == 3 { "unmended" } else { "fine" };
        (key, command.into())
    });
    let node = job.start();
    node.await_messages(1400);
    node.await_metric("stuck_messages", |stuck| stuck == 1.0);
    node.stop();
    assert_eq!(job.committed(0), Some(3));
    let metadata = job.kafka.commit_metadata(&job.group, &job.input, 0);
    assert!(metadata.starts_with("wm1:"), "{metadata:?}");

    // Once this comes out, the new node has read past all that it might have repeated.
    send(&job, 1, 1, |_| (99, "last".into()));
    let node = job.start();
    wait_until("the new message", || {
        job.output_texts().contains(&"last".into())
    });
    node.await_metric("stuck_messages", |stuck| stuck == 1.0);
    assert_eq!(distinct_and_repeated(&job), (1401, 0));
    assert_eq!(job.committed(0), Some(3));

    job.replace("handler.wasm", probe(1, "fixed"));
    wait_until("the commit", || job.committed(0) == Some(1501));
    node.stop();
    assert_eq!(distinct_and_repeated(&job), (1501, 0));
}

#[test]
fn a_restart_behind_a_stuck_key_repeats_nothing_and_still_owes_that_key() {
    restart_behind_a_stuck_key("classic");
}

#[test]
fn a_restart_behind_a_stuck_key_repeats_nothing_with_the_kafka_4_protocol() {
    restart_behind_a_stuck_key("consumer");
}

#[test]
fn a_stuck_key_with_far_more_messages_than_the_buffer_holds_stops_no_other_key() {
    let mut job = blocking_by_key();
    job.set_top("node.buffer", "256KiB");
    // The stuck key has 300 messages, of 3 MB in all.
    let large = format!("unmended {}", "x".repeat(10_000));
    send(&job, 1, 1500, |serial| {
        let key = serial % 5;
        let command = if key == 3 { large.as_str() } else { "fine" };
        (key, command.into())
    });
    let node = job.start();
    let buffered = node.await_messages(1200).sum("buffered_bytes");
    assert!(buffered <= 256.0 * 1024.0, "{buffered} bytes are buffered");
    wait_until("the commit", || job.committed(0) == Some(3));
    assert_eq!(distinct_and_repeated(&job), (1200, 0));

    job.replace("handler.wasm", probe(1, "fixed"));
    wait_until("the last commit", || job.committed(0) == Some(1500));
    node.stop();
    assert_eq!(distinct_and_repeated(&job), (1500, 0));
}

#[test]
fn metadata_that_another_client_committed_skips_and_repeats_nothing() {
    let long = "x".repeat(4000);
    let foreign: [&[u8]; 5] = [
        b"checkpoint 17 of another client",
        b"\xff\xfe\0\x80",
        b"wm1:",
        "wm1: é is no map \u{1}".as_bytes(),
        long.as_bytes(),
    ];
    let mut job = Job::new(foreign.len() as i32);
    job.set("ordering", "key");
    for (index, metadata) in foreign.into_iter().enumerate() {
        let partition = index as i32;
        job.send(partition, ["old", "old", "new", "new", "new"]);
        job.kafka
            .commit(&job.group, &job.input, partition, 2, metadata);
    }
    job.run_to_end();
    assert_eq!(job.output_texts(), ["new"; 15]);
    assert_eq!(
        job.kafka.all_committed(&job.group, &job.input, 5),
        [Some(5); 5]
    );
}
