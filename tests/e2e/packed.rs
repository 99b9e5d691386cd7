//! Packed calls: each message has its own limits, and a guest that lies fails only its own message.

use wasmill_tests::{Job, Record, checkout};

/// Before the message of interest, so that the cost model has learnt to make long runs.
const WARM_UP: usize = 2000;

fn run_around(job: &mut Job, odd_ones: &[&str]) -> Vec<(String, String)> {
    let plain = |count| std::iter::repeat_n("plain", count);
    let spaced = odd_ones.iter().flat_map(|&odd| plain(200).chain([odd]));
    job.set("retry.attempts", 1).set("probation", 0);
    job.send(0, plain(WARM_UP).chain(spaced).chain(plain(200)));
    job.run_to_end();
    let failure = |letter: &Record| (letter.text().into(), letter.header("wasmill.error").into());
    job.dead_letters().iter().map(failure).collect()
}

#[test]
fn a_guest_that_lies_about_its_answers_fails_that_message_and_no_other() {
    let lies = [
        ("twice", "it answered twice"),
        ("none", "it gave no answer"),
        ("index", "it answered for another message"),
        ("malformed", "its answer is cut short"),
    ];
    let mut job = Job::new(1);
    job.replace(
        "handler.wasm",
        wat::parse_file(checkout("tests/handlers/liar.wat")).unwrap(),
    );
    let failures = run_around(&mut job, &lies.map(|(lie, _)| lie));
    let expected = lies.map(|(lie, cause)| {
        (
            lie.into(),
            format!("the handler broke the contract: {cause}"),
        )
    });
    assert_eq!(failures, expected);
    assert_eq!(job.committed(0), Some(job.sent() as i64));
}

#[test]
fn fuel_and_time_are_counted_for_each_message_of_a_pack() {
    let mut job = Job::new(1);
    // A few plain messages together would use this up.
    job.set("limits.fuel", 50_000).set("limits.timeout", "2s");
    let failures = run_around(&mut job, &["loop", "sleep 60000", "reject it"]);
    let causes = ["`limits.fuel`", "`limits.timeout`", "it"];
    assert_eq!(failures.len(), causes.len(), "{failures:?}");
    for ((_, error), cause) in failures.iter().zip(causes) {
        assert!(error.contains(cause), "{error}");
    }
    let serials = Vec::from_iter(
        job.outputs()
            .iter()
            .map(|output| output.key_text()[2..].parse::<u64>().unwrap()),
    );
    assert_eq!(serials.len() as u64, job.sent() - 3);
    assert!(serials.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_warm_handler_with_garbage_and_exceptions_is_held_to_each_messages_limits() {
    let mut job = Job::new(1);
    job.replace(
        "handler.wasm",
        wat::parse_file(checkout("tests/handlers/collected.wat")).unwrap(),
    );
    // The plain messages together make several times this much garbage.
    job.set("limits.memory", "8MiB").set("limits.timeout", "2s");
    let failures = run_around(&mut job, &["hoard", "throw", "catch for ever"]);
    let causes = ["`limits.memory`", "exception", "`limits.timeout`"];
    assert_eq!(failures.len(), causes.len(), "{failures:?}");
    for ((_, error), cause) in failures.iter().zip(causes) {
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(job.committed(0), Some(job.sent() as i64));
}
