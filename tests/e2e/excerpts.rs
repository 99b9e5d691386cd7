//! `builtin:filter` and `builtin:route` are shown only a part of a large value, which nobody must notice.

use wasmill_tests::{Job, Record};

fn large(members: &str) -> String {
    format!(r#"{{"note":"{}",{members}}}"#, "n".repeat(2000))
}

fn job(handler: &str) -> Job {
    let mut job = Job::new(1);
    job.set("handler", handler)
        .set("retry.attempts", 1)
        .set("probation", 0);
    job
}

fn errors(job: &Job) -> Vec<String> {
    let error = |letter: &Record| letter.header("wasmill.error").into();
    job.dead_letters().iter().map(error).collect()
}

#[test]
fn a_filter_passes_whole_messages_and_rejects_a_fault_in_a_member_that_it_does_not_read() {
    let mut job = job("builtin:filter");
    job.set_toml(
        "settings.filters",
        "[{ path = 'order.paid', equals = true }]",
    );
    // Too little for the handler to check the 20,000 numbers itself.
    job.set("limits.fuel", 100_000);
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
    job.run_to_end();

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
    let mut job = job("builtin:route");
    let (usual, by_country) = (job.output.clone(), format!("{}-de", job.output));
    job.kafka.create_topic(&by_country, 1, &[]);
    let paid = "filters = [{ path = 'paid', equals = true }]";
    let routes = format!(
        "{{ every = true, routes = [{{ topic = '{usual}', {paid} }}, {{ topic = '{usual}-{{country}}' }}] }}"
    );
    job.set_toml("settings", &routes)
        .set("allow.topics", format!("{usual}*"))
        .set("limits.output", "5KiB");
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
