use serde_json::{Value, json};
use wasmill_tests::{Job, Record};

use super::await_outputs;

const START: i64 = 4_102_444_800_000;
/// The key, the second, and the order's id and product.
const ORDERS: [(&str, i64, u32, &str); 7] = [
    ("ada", 1, 1, "tea"),
    ("ada", 2, 1, "tea"),
    ("bob", 3, 1, "tea"),
    ("ada", 64, 2, "unknown"),
    ("ada", 59, 3, "jam"),
    ("bob", 65, 4, "jam"),
    ("ada", 58, 5, "tea"),
];
const PRODUCTS: [(&str, &str); 2] = [("tea", r#"{"price":0.1}"#), ("jam", r#"{"price":0.2}"#)];

#[test]
fn a_node_and_a_test_make_the_same_windows_of_deduplicated_and_enriched_orders() {
    let mut job = Job::new(1);
    let products = format!("{}-products", job.input);
    job.kafka
        .create_topic(&products, 1, &[("cleanup.policy", "compact")]);
    job.kafka.send(
        &products,
        PRODUCTS.map(|(key, value)| Record::new(0, key, value)),
    );
    for topic in [&job.input, &job.output] {
        job.kafka.set_topic_config(
            topic,
            "message.timestamp.after.max.ms",
            &i64::MAX.to_string(),
        );
    }
    let steps = r#"[
        { handler = "builtin:dedupe", settings.id = "id" },
        { handler = "builtin:enrich", settings = { table = "products", key = "product", into = "item" } },
        { handler = "builtin:window", settings = { size = "1m", grace = "5s", sum = ["item.price"] } },
    ]"#;
    job.unset("handler")
        .set_toml("steps", steps)
        .set("tables.products.topic", products);
    let orders = ORDERS.map(|(key, second, id, product)| {
        (
            key,
            START + second * 1000,
            json!({ "id": id, "product": product }),
        )
    });
    let record = |(key, time, value): &(&str, i64, Value)| Record {
        timestamp: Some(*time),
        ..Record::new(0, key, value.to_string())
    };
    job.kafka.send(&job.input, orders.iter().map(record));
    let window = |key, count, sum| {
        format!(
            r#"{key} {{"start":{START},"end":{},"count":{count},"sum":{{"item.price":{sum}}}}}"#,
            START + 60_000
        )
    };
    let expected = [window("ada", 2, "0.3"), window("bob", 1, "0.1")];

    let node = job.start();
    let mut windows = Vec::from_iter(
        await_outputs(&job, 2)
            .iter()
            .map(|each| format!("{} {}", each.key_text(), each.text())),
    );
    windows.sort();
    assert_eq!(windows, expected);
    let metrics = node.await_messages(7);
    for name in ["duplicates", "missing", "late"] {
        assert_eq!(
            metrics.sum(&format!("handler_count_total name={name}")),
            1.0,
            "{name}"
        );
    }

    let line = |(key, time, value): &(&str, i64, Value)| {
        format!(
            "{}\n",
            json!({ "key": key, "timestamp": time, "value": value })
        )
    };
    job.replace("input.jsonl", String::from_iter(orders.iter().map(line)));
    job.replace(
        "products.jsonl",
        PRODUCTS
            .map(|(key, value)| format!(r#"{{"key":"{key}","value":{value}}}"#))
            .join("\n"),
    );
    let [input, table] =
        ["input.jsonl", "products.jsonl"].map(|name| job.path(name).display().to_string());
    let arguments = [
        "test",
        "--subscription",
        "s",
        "--json",
        "--input",
        &input,
        "--table",
        &format!("products={table}"),
    ];
    let printed = job.command(&arguments).expect_code(0).stdout;
    let closing: Value = printed.lines().nth(5).unwrap().parse().unwrap();
    let show = |timer: &Value| {
        let value = &timer["outputs"][0]["value"];
        (
            timer["key"].clone(),
            value["count"].clone(),
            value["sum"]["item.price"].to_string(),
        )
    };
    let fired = Vec::from_iter(closing["timers"].as_array().unwrap().iter().map(show));
    assert_eq!(
        fired,
        [
            (json!("ada"), json!(2), "0.3".into()),
            (json!("bob"), json!(1), "0.1".into())
        ]
    );

    job.replace("expected.jsonl", printed);
    let expected = job.path("expected.jsonl");
    job.command(&[&arguments[..], &["--expect", expected.to_str().unwrap()]].concat())
        .expect_code(0);
}
