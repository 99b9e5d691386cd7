use std::iter::repeat_n;
use std::path::Path;

use wasmill_tests::{Job, Node, wait_until};

use super::{await_totals, begin, send, tallying};

fn records_restored(node: &Node) -> u64 {
    node.await_log("the state is restored");
    node.entries("the state is restored")[0]["records"]
        .as_u64()
        .unwrap()
}

fn garble(folder: &Path) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        match path.is_dir() {
            true => garble(&path),
            false => std::fs::write(&path, [0x5a; 4096]).unwrap(),
        }
    }
}

/// Sends one message, whose total must be this.
fn assert_goes_on(job: &Job, total: u64) {
    let before = job.outputs().len();
    send(job, 0, &[("a", "next")]);
    assert_eq!(
        await_totals(job, before + 1)[before..],
        [format!("a next {total}")]
    );
}

#[test]
fn a_restart_reads_only_the_tail_and_a_lost_or_damaged_disk_is_rebuilt() {
    let job = tallying(1);
    let node = job.node("a");
    begin(&job);
    node.stop().expect_code(0);
    let [disk, old] = ["state/state", "old"].map(|name| job.path(name));

    let node = job.node("a");
    assert_eq!(records_restored(&node), 0);
    assert_goes_on(&job, 4);
    node.stop();

    std::fs::rename(&disk, &old).unwrap();
    let node = job.node("a");
    assert_eq!(records_restored(&node), 5);
    assert_goes_on(&job, 7);
    node.stop();

    std::fs::remove_dir_all(&disk).unwrap();
    std::fs::rename(&old, &disk).unwrap();
    let node = job.node("a");
    assert_eq!(records_restored(&node), 1);
    assert_goes_on(&job, 11);
    node.stop();

    garble(&disk);
    let node = job.node("a");
    node.await_log("will be rebuilt");
    assert_goes_on(&job, 16);
}

#[test]
fn a_partition_that_restores_shows_its_progress_and_holds_no_other_up() {
    let mut job = tallying(2);
    job.set("max_poll_interval", "6s");
    let changelog = format!("{}.store.totals", job.group);
    job.kafka
        .create_topic(&changelog, 2, &[("cleanup.policy", "compact")]);
    // What a dead owner has left open may yet commit, so it is waited for.
    let _open = job.kafka.leave_transaction_open(&job.group, &changelog);
    (0..2).for_each(|partition| send(&job, partition, &[("a", "first")]));
    let node = job.start();
    assert_eq!(await_totals(&job, 2), ["a first 1", "a timer 0 2"]);
    job.await_status("the progress", |status| {
        let partitions = &status["subscriptions"][0]["partitions"];
        (0..2).any(|index| partitions[index]["restoring"]["remaining"] == 1)
    });
    assert!(
        job.command(&["status"])
            .stdout
            .contains("restoring  1 of 1 offsets to go")
    );

    let _fencing = job.kafka.leave_transaction_open(&job.group, &job.dead);
    assert_eq!(await_totals(&job, 4)[2..], ["a first 1", "a timer 0 2"]);
    let metrics = node.await_metric("restoring_partitions", |count| count == 0.0);
    assert_eq!(metrics.sum("rebalances_total"), 1.0);
}

#[test]
fn a_standby_has_nothing_left_to_read_when_it_takes_over() {
    let mut job = tallying(1);
    job.set("standby", true);
    let first = job.ranked_node("a");
    begin(&job);
    let second = job.ranked_node("b");
    send(&job, 0, &Vec::from_iter(repeat_n(("a", "drop"), 9)));
    wait_until("the commit", || job.committed(0) == Some(10));
    second.await_metric("restored_records_total", |count| count >= 13.0);
    job.await_status("the copy", |status| {
        status["subscriptions"][0]["nodes"][1]["work"]["standby"]["partitions"] == 1
    });
    first.stop().expect_code(0);
    assert_eq!(records_restored(&second), 0);
    assert_goes_on(&job, 67);
}
