//! Retries, `unavailable`, and the three failure policies.

use std::time::SystemTime;

use wasmill_tests::{Job, Record, wait_until};

#[test]
fn retries_keep_the_order_until_attempts_run_out() {
    let mut job = Job::new(1);
    job.set("settings.tag", "t")
        .set("retry.backoff", "10ms")
        .send(0, ["retry 3", "retry 4", "last"]);
    job.run_to_end();
    let outputs = job.outputs();
    assert_eq!(
        Vec::from_iter(
            outputs
                .iter()
                .map(|out| (out.text(), out.header("attempt")))
        ),
        [("retry 3", "4"), ("last", "1")]
    );
    let dead = job.dead_letters();
    assert_eq!(
        Vec::from_iter(
            dead.iter()
                .map(|dead| (dead.text(), dead.header("wasmill.attempts")))
        ),
        [("retry 4", "4")]
    );
}

#[test]
fn a_dead_letter_keeps_the_message_and_says_where_it_came_from() {
    for keep in [true, false] {
        let mut job = Job::new(2);
        job.set("dead_letter_payload", keep).send(1, ["first"]);
        let value = format!("reject {}", "é".repeat(5000));
        let own = vec![("own".to_owned(), None)];
        job.kafka.send(
            &job.input,
            [Record {
                headers: own.clone(),
                ..Record::new(1, "key", value.clone())
            }],
        );
        job.run_to_end();

        let [dead] = &job.dead_letters()[..] else {
            panic!("expected one dead letter")
        };
        assert_eq!(
            (dead.key.clone(), dead.value.clone()),
            keep.then(|| ("key".into(), value.into())).unzip()
        );
        assert_eq!(
            dead.headers[..dead.headers.len() - 8],
            own[..usize::from(keep)]
        );
        let notes = ["topic", "partition", "offset", "subscription", "attempts"]
            .map(|name| dead.header(&format!("wasmill.{name}")));
        assert_eq!(notes, [&job.input, "1", "1", "s", "1"]);
        assert_eq!(dead.header("wasmill.error"), "é".repeat(1024));
        assert_eq!(dead.header("wasmill.handler").len(), 12);
    }
}

#[test]
fn skip_passes_the_message_by() {
    let mut job = Job::new(1);
    job.set("on_failure", "skip").send(0, ["reject no", "next"]);
    assert!(
        job.run_to_end()
            .stdout
            .contains("1 done, 0 dead-lettered, 1 skipped")
    );
    assert_eq!(
        (job.output_texts(), job.dead_letters(), job.committed(0)),
        (vec!["next".into()], vec![], Some(2))
    );
}

#[test]
fn block_holds_its_partition_alone_and_keeps_trying() {
    let mut job = Job::new(2);
    job.unset("dead_letter").set("retry.max_backoff", "100ms");
    job.send(0, ["before", "reject no", "behind"]);
    let node = job.start();
    node.await_metric("calls_total outcome=reject", |tries| tries > 6.0);
    job.send(1, ["neighbour"]);
    let metrics = node.await_messages(2);
    assert_eq!(
        (
            metrics.sum("partition_stuck partition=0"),
            metrics.sum("partition_stuck partition=1")
        ),
        (1.0, 0.0)
    );
    assert_eq!(metrics.sum("lag partition=0"), 2.0);
    node.stop();
    assert_eq!(
        (job.output_texts(), job.committed(0)),
        (vec!["before".into(), "neighbour".into()], Some(1))
    );
}

#[test]
fn the_ttl_ends_unlimited_retries() {
    let mut job = Job::new(1);
    job.set("retry.attempts", "unlimited")
        .set("retry.ttl", "1s")
        .send(0, ["retry 1000000"]);
    job.run_to_end();
    assert_eq!(job.dead_letters().len(), 1);
}

#[test]
fn unavailable_spends_no_attempts_and_slows_all_partitions_to_probes() {
    let mut job = Job::new(8);
    job.set("retry.attempts", 1)
        .set("retry.backoff", "1ms")
        .set("retry.multiplier", 1);
    let node = job.start();
    node.await_ready();
    let recovery = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() + 5000;
    let down = format!("unavailable-until {recovery}");
    job.kafka.send(
        &job.input,
        (0..8).flat_map(|partition| job.numbered(partition, [&*down, "a", "b"])),
    );
    node.await_metric("probing", |probing| probing == 1.0);
    let metrics = node.await_messages(24);
    assert!(
        metrics.sum("calls_total outcome=unavailable") < 20.0,
        "{}",
        metrics.sum("calls_total outcome=unavailable")
    );
    assert_eq!(metrics.sum("probing"), 0.0);
    node.stop();
    job.assert_each_once_in_order();
}

#[test]
fn a_dead_letter_that_cannot_be_written_blocks_until_it_can() {
    let mut job = Job::new(1);
    job.dead = format!("{}-later", job.input);
    job.set("dead_letter", "{topic}-later")
        .set("commit_interval", "10ms")
        .send(0, ["first", "reject no", "last"]);
    let node = job.start();
    node.await_metric("partition_stuck", |stuck| stuck == 1.0);
    node.await_log("cannot write a dead letter");
    wait_until("the first commit", || job.committed(0) == Some(1));
    job.kafka.create_topic(&job.dead, 1, &[]);
    assert_eq!(node.await_messages(3).sum("partition_stuck"), 0.0);
    node.stop();
    assert_eq!((job.output_texts().len(), job.dead_letters().len()), (2, 1));
}

#[test]
fn a_partition_that_was_held_up_with_a_deep_backlog_goes_on_where_it_was() {
    let mut job = Job::new(1);
    job.set("limits.timeout", "1m").send(0, ["sleep 4000"]);
    job.send(0, std::iter::repeat_n("x".repeat(1000), 30_000));
    job.run_to_end();
    job.assert_each_once_in_order();
}

#[test]
fn a_backlog_that_is_all_rejected_is_dead_lettered_once_and_in_order() {
    let job = Job::new(2);
    for partition in 0..2 {
        job.send(partition, std::iter::repeat_n("reject no", 2000));
    }
    job.run_to_end();
    job.assert_once_in_order(&job.dead);
    assert_eq!(job.outputs(), []);
    assert_eq!(
        job.kafka.all_committed(&job.group, &job.input, 2),
        [Some(2000); 2]
    );
}
