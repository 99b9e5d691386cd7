//! What users stored with an earlier release opens whole. The fixtures are in `tests/compat`.

use std::process::Command;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use wasmill_tests::{Kafka, Node, Record, checkout, hash};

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
    // Commands leave the history after a week, so the leading digits of their times become those of a day or two ago.
    let lately = format!(
        r#"at":{}"#,
        UNIX_EPOCH.elapsed().unwrap().as_millis() / 100_000_000 - 1
    );
    for line in std::fs::read_to_string(path("records.jsonl"))
        .unwrap()
        .lines()
    {
        let stored: Value = serde_json::from_str(line).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let headers = stored["headers"].as_array().into_iter().flatten();
        let headers = headers
            .map(|header| (text(&header[0]), Some(text(&header[1]).into())))
            .collect();
        let value = text(&stored["value"]).replace(r#"at":17982"#, &lately);
        let record = Record {
            headers,
            ..Record::new(0, text(&stored["key"]), value)
        };
        kafka.send(&text(&stored["topic"]), [record]);
    }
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
