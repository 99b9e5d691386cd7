use serde_json::json;
use wasmill_tests::{Job, Record, wait_until};

use super::await_outputs;

#[test]
fn a_table_is_whole_before_the_first_message_and_then_follows_its_topic() {
    let mut job = Job::new(1);
    let topic = format!("{}-rows", job.input);
    job.set("tables.rows.topic", &*topic);
    let lookup = |key| Record {
        key: None,
        ..Record::new(0, "", format!("lookup {key}"))
    };
    job.kafka
        .send(&job.input, ["19999", "gone", "new"].map(lookup));
    let node = job.start();
    job.await_status("the missing topic", |status| {
        let error = &status["subscriptions"][0]["partitions"][0]["trouble"]["error"];
        error
            .as_str()
            .is_some_and(|error| error.contains("the table \"rows\" cannot be read"))
    });
    node.stop().expect_code(0);

    job.kafka.create_topic(&topic, 2, &[]);
    let gone = Record::new(1, "gone", "still here");
    let keyless = Record {
        key: None,
        ..gone.clone()
    };
    job.kafka.send(
        &topic,
        [
            gone.clone(),
            Record {
                value: None,
                ..gone
            },
            keyless,
        ],
    );
    job.kafka.send(
        &topic,
        (0..20_000).map(|id| Record::new(id % 2, id, format!("row {id}"))),
    );
    job.kafka
        .send_in_transaction(&topic, [Record::new(0, "new", "aborted")], false);
    let node = job.start();
    let values = Vec::from_iter(
        await_outputs(&job, 3)
            .into_iter()
            .map(|output| output.value),
    );
    assert_eq!(values, [Some("row 19999".into()), None, None]);
    node.await_log("is not compacted");
    node.await_metric("table_records_passed_over_total", |count| count == 1.0);
    assert!(
        node.metrics()
            .0
            .contains(r#"wasmill_table_lag{subscription="s",table="rows"}"#)
    );
    let table = json!({ "name": "rows", "topic": topic, "ready": true, "lag": 0, "error": null });
    job.await_status("the table", |status| {
        status["subscriptions"][0]["nodes"][0]["work"]["tables"][0] == table
    });

    job.kafka.send(&topic, [Record::new(0, "new", "committed")]);
    wait_until("the new row", || {
        job.kafka.send(&job.input, [lookup("new")]);
        job.outputs().pop().unwrap().value == Some("committed".into())
    });
    assert!(!job.kafka.has_topic(&format!("{}.timers", job.group)));

    let report = job.command(&[
        "replay",
        "s",
        "--json",
        "--from",
        "0",
        "--to",
        "1",
        "--settings",
        r#"{"tag":"x"}"#,
    ]);
    let report: serde_json::Value = report.expect_code(1).stdout.parse().unwrap();
    assert_eq!(
        report["examples"][0]["candidate"]["outputs"][0]["value"],
        "row 19999"
    );
}

#[test]
fn a_batch_looks_up_decoded_rows_and_one_that_does_not_decode_is_gone() {
    let mut job = Job::new(1);
    let topic = format!("{}-rows", job.input);
    job.kafka
        .create_topic(&topic, 1, &[("cleanup.policy", "compact")]);
    job.replace("id.avsc", r#""long""#);
    job.replace(
        "row.avsc",
        r#"{"type":"record","name":"Row","fields":[{"name":"name","type":"string"}]}"#,
    );
    job.set("tables.rows.topic", &*topic)
        .set_toml(
            "tables.rows.decode",
            "{ key = 'id.avsc', value = 'row.avsc' }",
        )
        .set_toml("batch", "{ max_messages = 3, max_wait = '10s' }");
    // Avro writes a number, and a string's length, as twice its value.
    let rows = [("\x02", "\x06Ada"), ("\x04", "\x06Bob"), ("\x04", "\x06B")];
    job.kafka
        .send(&topic, rows.map(|(key, value)| Record::new(0, key, value)));
    job.send(0, ["lookup 1", "lookup 2", "lookup 3"]);

    let node = job.start();
    let values = await_outputs(&job, 3)
        .into_iter()
        .map(|output| output.value);
    assert_eq!(
        Vec::from_iter(values),
        [Some(r#"{"name":"Ada"}"#.into()), None, None]
    );
    let metrics = node.await_messages(3);
    assert_eq!(metrics.sum("batch_duration_seconds_count"), 1.0);
    assert_eq!(metrics.sum("table_records_passed_over_total"), 1.0);
}
