//! The adaptive iterator, with a poll interval of 6 s and so a budget of 5.4 s.

use std::iter::repeat_n;

use wasmill_tests::{Job, Metrics, Signal, meanwhile, wait_until};

/// Runs `slow` on partition 0, while partition 1 gets a message whenever it has handled the last.
/// Returns the final metrics, once it is shown that the neighbour moved between any two slow calls.
fn beside_a_neighbour(mut job: Job, slow: Vec<&str>) -> Metrics {
    job.set("max_poll_interval", "6s")
        .set_top("node.workers", 1)
        .send(0, slow.iter().copied());
    let node = job.start();
    let neighbour = || {
        job.send(1, ["neighbour"]);
        node.await_metric("lag partition=1", |lag| lag == 0.0);
    };
    let slow_ones_done = || {
        job.output_texts()
            .iter()
            .filter(|text| *text != "neighbour")
            .count()
            == slow.len()
    };
    meanwhile(10_000, neighbour, || {
        wait_until("the slow partition", slow_ones_done)
    });
    let metrics = node.await_messages(job.sent());
    node.stop();
    job.assert_each_once_in_order();
    let outputs = job.output_texts();
    assert!(
        outputs
            .windows(2)
            .all(|pair| pair[0] == "neighbour" || !pair[1].starts_with("sleep")),
        "{outputs:?}"
    );
    assert_eq!(
        metrics.sum("rebalances_total"),
        1.0,
        "only the first assignment"
    );
    metrics
}

fn cheap_then_slow() -> Vec<&'static str> {
    repeat_n("cheap call", 200)
        .chain(repeat_n("sleep 2000", 6))
        .collect()
}

#[test]
fn a_spike_stops_the_lane_frees_the_tail_and_seeks_back() {
    let metrics = beside_a_neighbour(Job::new(2), cheap_then_slow());
    assert_eq!(metrics.sum("iterator_stops_total"), 1.0);
    assert!(metrics.sum("refetched_messages_total") >= 4.0);
}

#[test]
fn an_inactive_iterator_neither_predicts_nor_stops() {
    let mut job = Job::new(2);
    job.set("adaptive_iterator.active", false)
        .set("adaptive_iterator.clean_after_yielding", false);
    let metrics = beside_a_neighbour(job, cheap_then_slow());
    for name in [
        "iterator_stops_total",
        "refetched_messages_total",
        "predicted_cost_seconds_total",
    ] {
        assert_eq!(metrics.sum(name), 0.0, "{name}");
    }
}

#[test]
fn steady_slow_work_causes_no_seek() {
    let metrics = beside_a_neighbour(Job::new(2), vec!["sleep 1000"; 12]);
    assert_eq!(metrics.sum("iterator_stops_total"), 0.0);
    assert!(
        metrics.sum("waiting_seconds_total") >= 11.0
            && metrics.sum("predicted_cost_seconds_total") >= 10.0
    );
}

#[test]
fn a_call_of_15_seconds_costs_no_rebalance() {
    beside_a_neighbour(Job::new(2), vec!["cheap", "sleep 15000", "cheap"]);
}

#[test]
fn a_wider_safety_margin_stops_where_the_default_does_not() {
    for (margin, stops) in [(10, 0.0), (80, 1.0)] {
        let mut job = Job::new(2);
        job.set("adaptive_iterator.safety_margin", margin);
        let metrics = beside_a_neighbour(
            job,
            repeat_n("cheap call", 20)
                .chain(repeat_n("sleep 1000", 3))
                .collect(),
        );
        assert_eq!(metrics.sum("iterator_stops_total"), stops, "at {margin}%");
    }
}

#[test]
fn sync_marking_commits_each_message_before_the_next_and_async_does_not() {
    for (marking, committed) in [("sync", 20), ("async", 0)] {
        let mut job = Job::new(1);
        job.set("adaptive_iterator.marking", marking)
            .set("commit_interval", "1h");
        job.send(0, repeat_n("quick", 20).chain(["sleep 3600000"]));
        let node = job.start();
        node.await_metric("handler_count_total name=calls", |calls| calls == 21.0);
        node.signal(Signal::KILL);
        assert_eq!(job.committed(0), Some(committed), "{marking}");
    }
}
