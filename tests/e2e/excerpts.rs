//! `builtin:filter` and `builtin:route` are shown only a part of a large value, which nobody must notice.

use std::iter::repeat_n;

use serde_json::Value;
use wasmill_tests::{Job, Record, wait_for};

const PAID: &str = "[{ path = 'paid', equals = true }]";

fn large(members: &str) -> String {
    format!(r#"{{"note":"{}",{members}}}"#, "n".repeat(2000))
}

fn job(handler: &str, partitions: i32) -> Job {
    let mut job = Job::new(partitions);
    job.set("handler", handler).set("retry.attempts", 1);
    job
}

fn errors(job: &Job) -> Vec<String> {
    let error = |letter: &Record| letter.header("wasmill.error").into();
    job.dead_letters().iter().map(error).collect()
}

#[test]
fn a_filter_passes_whole_messages_and_rejects_a_fault_in_a_member_that_it_does_not_read() {
    let mut job = job("builtin:filter", 1);
    job.set_toml(
        "settings.filters",
        "[{ path = 'order.paid', equals = true }]",
    );
    let paid = r#""order":{"paid":true}"#;
    let deep = format!("{}{}", "[".repeat(100), "]".repeat(100));
    let passing = [
        large(paid),
        large(&format!(r#""n":[{}1],{paid}"#, "1,".repeat(20_000))),
        large(r#" "\u006frder" : { "paid" : true } "#),
        large(&format!(r#""order":{{"paid":false}},{paid}"#)),
        large(&format!(r#""deep":{deep},{paid}"#)),
        format!("{{{paid}}}"),
    ];
    let passing = passing.map(|value| Record {
        headers: vec![("h".into(), Some(b"1".into()))],
        ..Record::new(0, "k", value)
    });
    let tombstone = Record {
        value: None,
        ..passing[0].clone()
    };
    let expected = [&passing[..], &[tombstone]].concat();
    job.kafka.send(&job.input, expected.clone());
    let broken = large(&format!(r#"{paid},"n":01"#));
    job.send(
        0,
        [large(&format!(r#""other":{{{paid}}}"#)), broken.clone()],
    );
    let node = job.start();
    node.await_messages(9);
    // The handler would take several times as much to check the 20,000 numbers itself.
    assert!(node.metrics().sum("fuel_total") < 300_000.0);

    let fields = |record: Record| (record.key, record.value, record.headers);
    assert!(
        job.outputs()
            .into_iter()
            .map(fields)
            .eq(expected.into_iter().map(fields))
    );
    assert_eq!(job.dead_letters()[0].text(), broken);
    let errors = errors(&job);
    assert!(matches!(&errors[..], [error] if error.contains("not the expected JSON")));
}

#[test]
fn each_route_gets_the_whole_value_and_all_of_them_count_towards_the_output_limit() {
    let mut job = job("builtin:route", 1);
    let (usual, by_country) = (job.output.clone(), format!("{}-de", job.output));
    job.kafka.create_topic(&by_country, 1, &[]);
    let routes = format!(
        "{{ every = true, routes = [{{ topic = '{usual}', filters = {PAID} }}, {{ topic = '{usual}-{{country}}' }}] }}"
    );
    job.set_toml("settings", &routes)
        .set("allow.topics", format!("{usual}*"))
        .set("limits.output", "5KiB")
        .set("probation", 0);
    let both = large(r#""paid":true,"country":"de""#);
    let more = "m".repeat(1000);
    let once = large(&format!(r#""paid":true,"more":"{more}""#));
    let too_large = large(&format!(r#""paid":true,"country":"de","more":"{more}""#));
    job.send(0, [&*both, &*once, &*too_large]);
    job.run_to_end();

    assert_eq!(job.output_texts(), [&*both, &*once]);
    let routed = job.kafka.read(&by_country);
    assert_eq!(Vec::from_iter(routed.iter().map(Record::text)), [both]);
    let errors = errors(&job);
    assert!(matches!(&errors[..], [error] if error.contains("`limits.output`")));
}

#[test]
fn the_fuel_limit_counts_the_whole_value() {
    let mut job = job("builtin:filter", 1);
    let numbers = large(&format!(r#""n":[{}1],"paid":true"#, "1,".repeat(20_000)));
    job.set_toml("settings.filters", PAID)
        .set("limits.fuel", 300_000)
        .set("probation", 0)
        .send(0, [numbers]);
    job.run_to_end();
    let errors = errors(&job);
    assert!(matches!(&errors[..], [error] if error.contains("`limits.fuel`")));
}

#[test]
fn a_canary_is_not_refused_because_the_old_version_was_shown_less() {
    let mut job = job("builtin:filter", 2);
    job.set_toml("settings.filters", PAID)
        .set("rollout.canary", "50%")
        .set("rollout.for", "1s")
        .set("rollout.min_calls", 20);
    let node = job.start();
    let order = large(&format!(r#""n":[{}1],"paid":true"#, "1,".repeat(1000)));
    let send = |job: &Job| (0..2).for_each(|partition| job.send(partition, repeat_n(&*order, 50)));
    send(&job);
    node.await_messages(100);

    let on_the_numbers = "[{ path = 'n', exists = true }]";
    job.set_toml("settings.filters", on_the_numbers).save();
    node.await_metric("handler_canary", |canary| canary == 1.0);
    send(&job);
    let has_ended = |versions: &Value| versions["versions"][0]["state"] != "canary";
    let versions = wait_for("the verdict", || {
        Some(job.operate(&["versions", "s"])).filter(has_ended)
    });
    assert_eq!(versions["versions"][0]["state"], "good", "{versions}");
}
