use std::iter::repeat_n;
use std::path::{Path, PathBuf};

use wasmill_tests::{Job, Node, Signal, wait_for, wait_until};

use super::{await_totals, begin, send, tallying};

fn records_restored(node: &Node) -> u64 {
    node.await_log("the state is restored");
    node.entries("the state is restored")[0]["records"]
        .as_u64()
        .unwrap()
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => Vec::from_iter(entries.flat_map(|entry| files_in(&entry.unwrap().path()))),
        Err(_) => vec![path.into()],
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

    for file in files_in(&disk) {
        std::fs::write(file, [0x5a; 4096]).unwrap();
    }
    let node = job.node("a");
    node.await_log("will be rebuilt");
    assert_goes_on(&job, 16);
}

#[test]
fn the_writes_of_a_backlog_survive_a_crash_and_are_not_read_again_after_a_stop() {
    let mut job = tallying(1);
    job.property("session.timeout.ms", "6000");
    // Every fiftieth offset sets a timer, which adds to its key's total.
    let key = |offset: &i64| if offset % 50 == 0 { "other" } else { "a" };
    for (signal, end) in [(Signal::KILL, 2001), (Signal::TERM, 4002)] {
        let offsets = job.kafka.end(&job.input, 0)..end;
        send(
            &job,
            0,
            &Vec::from_iter(offsets.map(|offset| (key(&offset), "drop"))),
        );
        let node = job.node("a");
        wait_until("the commit", || job.committed(0) == Some(end));
        node.signal(signal);
        node.wait();

        let node = job.node("a");
        let restored = records_restored(&node);
        assert!(signal == Signal::KILL || restored == 0, "{restored}");
        let value = format!("after {end}");
        send(&job, 0, &[("a", &value)]);
        let find = || {
            job.outputs()
                .into_iter()
                .find(|output| output.text() == value)
        };
        let own = (0..=end).filter(|offset| key(offset) == "a");
        let total: i64 = own.map(|offset| offset + 1).sum();
        assert_eq!(
            wait_for("its output", find).header("total"),
            total.to_string()
        );
        node.stop().expect_code(0);
    }
}

#[test]
fn one_changed_byte_in_a_value_on_disk_never_reaches_the_handler() {
    let job = tallying(1);
    let node = job.node("a");
    begin(&job);
    send(&job, 0, &Vec::from_iter(repeat_n(("a", "drop"), 48)));
    wait_until("the commit", || job.committed(0) == Some(49));
    node.stop().expect_code(0);

    let mut changed = 0;
    for file in files_in(&job.path("state/state")) {
        let mut bytes = std::fs::read(&file).unwrap();
        if let Some(at) = bytes.windows(4).rposition(|total| total == b"1226") {
            bytes[at] = b'9';
            std::fs::write(&file, bytes).unwrap();
            changed += 1;
        }
    }
    assert_eq!(changed, 1);
    let _node = job.node("a");
    assert_goes_on(&job, 1226 + 50);
}

#[test]
fn a_restore_that_a_crash_cuts_short_goes_on_where_it_was() {
    let mut job = tallying(1);
    job.property("session.timeout.ms", "6000");
    let node = job.node("a");
    begin(&job);
    node.stop().expect_code(0);
    std::fs::remove_dir_all(job.path("state/state")).unwrap();
    let changelog = format!("{}.store.totals", job.group);
    let _open = job.kafka.leave_transaction_open(&job.group, &changelog);

    let node = job.node("a");
    let metrics = node.await_metric("restored_records_total", |count| count == 4.0);
    assert_eq!(metrics.sum("restoring_partitions"), 1.0);
    node.signal(Signal::KILL);
    node.wait();

    let _fencing = job.kafka.leave_transaction_open(&job.group, &job.dead);
    let node = job.node("a");
    assert_eq!(records_restored(&node), 0);
    assert_goes_on(&job, 4);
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
