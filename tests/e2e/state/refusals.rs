use wasmill_tests::{Job, wait_until};

use super::{await_totals, begin, send, tallying};

fn await_trouble(job: &Job, words: &str) {
    job.await_status(words, |status| {
        let partition = &status["subscriptions"][0]["partitions"][0];
        let error = partition["trouble"]["error"].as_str().unwrap_or_default();
        partition["state"] == "stuck" && error.contains(words)
    });
}

#[test]
fn what_would_count_a_message_twice_is_refused_with_a_node_and_without() {
    let job = tallying(1);
    let node = job.node("a");
    begin(&job);
    job.await_owner("a");
    let refuses = |arguments: &[&str], words: &str| {
        let exit = job.command(arguments);
        let text = exit.stdout + &exit.log;
        assert!(exit.code != Some(0) && text.contains(words), "{text}");
    };
    refuses(&["dlq", "redrive", "s"], "has stores");
    refuses(&["seek", "s", "--to", "earliest"], "twice");
    node.stop().expect_code(0);
    refuses(&["seek", "s", "--to", "earliest"], "twice");

    send(&job, 0, &[("a", "skipped"), ("a", "third")]);
    job.operate(&["seek", "s", "--to", "2", "--partition", "0"]);
    let _node = job.node("a");
    assert_eq!(await_totals(&job, 3)[2..], ["a third 5"]);
}

#[test]
fn offsets_that_another_tool_has_set_wait_for_an_operators_word() {
    let job = tallying(1);
    let node = job.node("a");
    begin(&job);
    node.stop().expect_code(0);
    send(&job, 0, &[("a", "second")]);
    job.kafka.commit(&job.group, &job.input, 0, 1, b"");
    let _node = job.node("a");
    await_trouble(&job, "were not committed with it");
    assert_eq!(job.outputs().len(), 2);
    job.operate(&["seek", "s", "--to", "1", "--partition", "0"]);
    assert_eq!(await_totals(&job, 3)[2..], ["a second 4"]);
}

#[test]
fn a_changelog_that_would_lose_values_and_an_input_that_has_grown_stop_the_work() {
    let job = tallying(1);
    let changelog = format!("{}.store.totals", job.group);
    job.kafka.create_topic(&changelog, 1, &[]);
    let _node = job.start();
    await_trouble(&job, "cleanup.policy");
    job.kafka
        .set_topic_config(&changelog, "cleanup.policy", "compact");
    begin(&job);
    job.kafka.grow_topic(&job.input, 2);
    await_trouble(&job, "partitions");
}

#[test]
fn a_full_disk_loses_no_message() {
    let mut job = tallying(1);
    job.set_top("node.state_size", "1MiB");
    send(&job, 0, &[("a", "drop")]);
    job.send(0, std::iter::repeat_n("fill 500000", 60));
    let node = job.node("a");
    wait_until("the limit", || {
        job.send(0, ["drop"]);
        node.log().contains("`node.state_size`")
    });
    node.stop();
    job.set_top("node.state_size", "1GiB").run_to_end();
    assert_eq!(job.dead_letters(), []);
    assert_eq!(job.committed(0), Some(job.sent() as i64 + 1));
}
