//! What users stored with an earlier release opens whole. The fixtures are in `tests/compat`.

use std::path::Path;
use std::process::Command;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use wasmill_tests::{Kafka, Node, Record, checkout, hash};

fn send_records(kafka: &Kafka, file: &Path) {
    // Commands leave the history after a week, so the leading digits of their times become those of a day or two ago.
    let lately = format!(
        r#"at":{}"#,
        UNIX_EPOCH.elapsed().unwrap().as_millis() / 100_000_000 - 1
    );
    for line in std::fs::read_to_string(file).unwrap().lines() {
        let stored: Value = serde_json::from_str(line).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let headers = stored["headers"].as_array().into_iter().flatten();
        let headers = headers
            .map(|header| (text(&header[0]), Some(text(&header[1]).into())))
            .collect();
        let value = text(&stored["value"])
            .replace(r#"at":17982"#, &lately)
            .replace(r#"at":17985"#, &lately);
        // The topics here have other ids than those that the records were written for.
        let value = value.replace(r#""topic_id":"#, r#""topic_id":null,"earlier_topic_id":"#);
        let record = Record {
            headers,
            ..Record::new(0, text(&stored["key"]), value)
        };
        kafka.send(&text(&stored["topic"]), [record]);
    }
}

#[test]
fn release_1() {
    let (kafka, folder) = (Kafka::shared(), tempfile::tempdir().unwrap());
    let path = |name| folder.path().join(name);
    let copy = "umask 077; cp -R --no-preserve=mode \"$0\"/. .; mv handler.wasm good.wasm; mv rolled-back.wasm handler.wasm";
    let copied = Command::new("sh")
        .args(["-ec", copy])
        .arg(checkout("tests/compat/1"))
        .current_dir(&folder)
        .status();
    assert!(copied.unwrap().success());
    for topic in [
        ".commands",
        ".reports",
        ".state",
        "-dead",
        "-orders",
        "-orders-priced",
    ] {
        kafka.create_topic(
            &format!("compat-1{topic}"),
            if topic == "-orders" { 2 } else { 1 },
            &[],
        );
    }
    send_records(&kafka, &path("records.jsonl"));
    let order =
        |partition| Record::new(partition, partition, r#"{"id":1,"quantity":2,"price":450}"#);
    kafka.send("compat-1-orders", [order(0), order(1)]);

    let node = Node::start(&path("wasmill.toml"), &["run"]);
    let ask = |arguments: &[&str]| -> Value {
        let exit = Node::start(&path("wasmill.toml"), &[arguments, &["--json"]].concat())
            .wait()
            .expect_code(0);
        serde_json::from_str(&exit.stdout).unwrap()
    };
    wasmill_tests::wait_until("the commit", || {
        kafka.committed("compat-1-orders", "compat-1-orders", 0) == Some(1)
    });
    let metrics = node.get("/metrics", Some("only-reads")).1;
    assert!(
        metrics.contains(&hash(&std::fs::read(path("good.wasm")).unwrap())),
        "the last good version does not run"
    );
    assert!(
        node.log().contains("rolled back") && !node.log().contains("passed over"),
        "{}",
        node.log()
    );
    // Partition 1 is paused.
    let outputs = kafka.read("compat-1-orders-priced");
    let outputs = Vec::from_iter(
        outputs
            .iter()
            .map(|output| (output.key_text(), output.text())),
    );
    assert_eq!(outputs, [("0", r#"{"id":1,"total":900,"currency":"EUR"}"#)]);

    let history = ask(&["commands"]);
    assert_eq!(history.as_array().unwrap().len(), 11, "{history}");
    assert!(
        history.to_string().contains("1 dead-lettered again"),
        "{history}"
    );
    assert!(
        history.to_string().contains("maintenance") && !history.to_string().contains("expired\""),
        "{history}"
    );
    assert!(
        ask(&["constraints", "list"])
            .to_string()
            .contains(r#""reason":"busy""#)
    );
    let letter = &ask(&["dlq", "list", "orders"])["letters"][0];
    assert_eq!(
        (&letter["message"]["offset"], &letter["headers"][0][0]),
        (&json!(3), &json!("source"))
    );
    node.stop();
}

#[test]
fn release_2() {
    let (kafka, folder) = (Kafka::shared(), tempfile::tempdir().unwrap());
    for name in ["wasmill.toml", "handler.wasm"] {
        std::fs::copy(
            checkout("tests/compat/2").join(name),
            folder.path().join(name),
        )
        .unwrap();
    }
    for topic in [
        ".commands",
        ".reports",
        ".state",
        "-dead",
        "-orders",
        "-orders-priced",
    ] {
        kafka.create_topic(&format!("compat-2{topic}"), 1, &[]);
    }
    send_records(&kafka, &checkout("tests/compat/2/records.jsonl"));
    let config = folder.path().join("wasmill.toml");
    let ask = |arguments: &[&str]| -> Value {
        let exit = Node::start(&config, &[arguments, &["--json"]].concat()).wait();
        serde_json::from_str(&exit.expect_code(0).stdout).unwrap()
    };
    assert_eq!(
        ask(&["status", "audit"])["subscriptions"][0]["group"],
        "compat-2.audit"
    );
    assert_eq!(ask(&["commands"]).as_array().unwrap().len(), 4);
    assert_eq!(
        ask(&["dlq", "list", "orders"])["counts"],
        json!({ "waiting": 2, "handled": 0, "failed_again": 1, "discarded": 1 })
    );

    let order =
        r#"{"id":1,"email":"a@example.com","items":[{"quantity":2,"cents":450}],"review":false}"#;
    kafka.send("compat-2-orders", [Record::new(0, "k", order)]);
    let log = Node::start(&config, &["run", "--until-end"])
        .wait()
        .expect_code(0)
        .log;
    assert!(!log.contains("passed over"), "{log}");
    assert!(
        kafka.read("compat-2-orders-priced")[0]
            .text()
            .contains(r#""total_cents":900"#)
    );
}

#[test]
fn release_3() {
    let (kafka, folder) = (Kafka::shared(), tempfile::tempdir().unwrap());
    let config = folder.path().join("wasmill.toml");
    std::fs::copy(checkout("tests/compat/3/wasmill.toml"), &config).unwrap();
    for topic in [".code", ".state", "-orders", "-orders-priced"] {
        kafka.create_topic(&format!("compat-3{topic}"), 1, &[]);
    }
    send_records(&kafka, &checkout("tests/compat/3/records.jsonl"));
    let code = |name| std::fs::read(checkout("tests/compat/1").join(name)).unwrap();
    let uploads = kafka.read("compat-3.state");
    let mut ids = Vec::from_iter(
        uploads
            .iter()
            .filter_map(|record| record.key_text().strip_prefix("upload/")),
    );
    ids.dedup();
    for (id, name) in ids.iter().zip(["handler.wasm", "rolled-back.wasm"]) {
        kafka.send(
            "compat-3.code",
            [Record::new(0, format!("{id}/0"), code(name))],
        );
    }
    let runs_the_good_version = |outputs: usize| {
        kafka.send(
            "compat-3-orders",
            [Record::new(0, "k", r#"{"id":1,"quantity":2,"price":450}"#)],
        );
        let log = Node::start(&config, &["run", "--until-end"])
            .wait()
            .expect_code(0)
            .log;
        assert!(
            !log.contains("passed over") && !log.contains("rolled back to"),
            "{log}"
        );
        assert_eq!(kafka.read("compat-3-orders-priced").len(), outputs);
        let listed = Node::start(&config, &["versions", "orders", "--json"])
            .wait()
            .stdout;
        let listed: Value = serde_json::from_str(&listed).unwrap();
        let labels = Vec::from_iter(
            listed["versions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|each| &each["label"]),
        );
        assert_eq!(
            (labels, &listed["wanted"]),
            (vec![&json!("v2"), &json!("v1")], &json!("ad64de076f0a"))
        );
    };
    runs_the_good_version(1);

    // And now from the disk alone.
    kafka.delete_topic("compat-3.state");
    let stored = std::fs::read(checkout("tests/compat/3/orders.last-good")).unwrap();
    std::fs::write(
        folder
            .path()
            .join("state/handlers/compat-3/orders.last-good"),
        stored,
    )
    .unwrap();
    runs_the_good_version(2);
}
