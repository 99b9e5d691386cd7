//! The examples that call HTTP services or keep state, and the configs in `deploy/`. `languages` has the other examples.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use wasmill_tests::{
    Endpoint, Exit, Kafka, Node, Project, Record, Reply, Seen, checkout, wait_until,
};

/// The server that an example's README starts, on a free port.
struct StandIn {
    child: Child,
    origin: String,
}

impl StandIn {
    fn start(script: &str) -> Self {
        let child = Command::new("python3")
            .arg(checkout(script))
            .arg("0")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut server = Self {
            child,
            origin: String::new(),
        };
        let first_line = BufReader::new(server.child.stdout.take().unwrap())
            .lines()
            .next();
        server.origin = first_line.expect("the stand-in did not start").unwrap();
        server
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn copy_of(folder: &str, files: &[&str]) -> Project {
    let project = Project::empty();
    for name in files {
        project.write(name, std::fs::read(checkout(folder).join(name)).unwrap());
    }
    project
}

#[track_caller]
fn assert_as_expected(project: &Project, handler: &[&str], variables: [(&str, &str); 2]) {
    let mut command = project.command(&[
        "test",
        "--allow-http",
        "--input",
        "input.jsonl",
        "--expect",
        "expected.jsonl",
    ]);
    let exit = Exit::of(command.args(handler).envs(variables)).expect_code(0);
    assert!(exit.log.contains("all as expected"), "{}", exit.log);
}

/// An example's topics, which all start with `shop.`, under a prefix that no other test has.
struct Shop {
    kafka: Kafka,
    name: String,
}

impl Shop {
    fn with_topics(topics: &[&str]) -> Self {
        let shop = Self {
            kafka: Kafka::shared(),
            name: format!("t{:012x}", fastrand::u64(..1 << 48)),
        };
        for topic in topics {
            shop.kafka.create_topic(&shop.topic(topic), 1, &[]);
        }
        shop
    }

    fn topic(&self, name: &str) -> String {
        format!("{}.{name}", self.name)
    }

    fn read(&self, topic: &str) -> Vec<Record> {
        self.kafka.read(&self.topic(topic))
    }

    /// Runs the project's own config until the end, with these values in place of its variables.
    fn start<'a>(
        &'a self,
        project: &Project,
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Node {
        let mut config = std::fs::read_to_string(project.folder.join("wasmill.toml")).unwrap();
        for (name, value) in variables
            .into_iter()
            .chain([("KAFKA_BROKERS", self.kafka.brokers.as_str())])
        {
            while let Some(start) = config.find(&format!("${{{name}")) {
                let end = start + config[start..].find('}').unwrap();
                config.replace_range(start..=end, value);
            }
        }
        assert!(!config.contains("${"), "a variable is left in {config}");
        let config = config.replace("\"shop.", &format!("\"{}.", self.name));
        // The folder in which `wasmill test` has left the compiled handler.
        let node = format!(
            "[node]\ncluster = '{}'\nstate_dir = '../cache/wasmill'",
            self.name
        );
        project.write(
            "node.toml",
            format!("{config}\n{node}\n[admin]\nlisten = '127.0.0.1:0'\n"),
        );
        Node::start(&project.folder.join("node.toml"), &["run", "--until-end"])
    }
}

#[test]
fn an_order_that_is_paid_too_late_raises_an_alert_with_its_customer() {
    let project = Project::built_from("examples/unpaid-orders");
    let test = "test handler.wasm --input input.jsonl --expect expected.jsonl --table customers=customers.jsonl";
    project.run(&Vec::from_iter(test.split(' '))).expect_code(0);

    let shop = Shop::with_topics(&[
        "order-events",
        "order-events-dead",
        "orders",
        "unpaid-orders",
        "customers",
    ]);
    shop.kafka.send(
        &shop.topic("customers"),
        [Record::new(0, "c1", r#"{"name":"Ada"}"#)],
    );
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let event = |(minutes_ago, key, kind): (i64, &str, &str)| Record {
        timestamp: Some(now - minutes_ago * 60_000),
        ..Record::new(
            0,
            key,
            json!({ "type": kind, "customer_id": "c1", "amount": 5 }).to_string(),
        )
    };
    let events = [
        (90, "a", "placed"),
        (89, "b", "placed"),
        (31, "a", "paid"),
        (29, "b", "paid"),
    ];
    shop.kafka
        .send(&shop.topic("order-events"), events.map(event));
    shop.start(&project, []).wait().expect_code(0);
    wait_until("the alert", || !shop.read("unpaid-orders").is_empty());
    let alerts = shop.read("unpaid-orders");
    assert_eq!((alerts.len(), alerts[0].key_text()), (1, "b"));
    assert!(
        alerts[0].text().contains(r#""customer":{"name":"Ada"}"#),
        "{}",
        alerts[0].text()
    );
}

#[test]
fn each_service_gets_its_own_messages_while_the_other_is_down() {
    let project = copy_of(
        "examples/push-orders",
        &["wasmill.toml", "input.jsonl", "expected.jsonl"],
    );
    let stand_in = StandIn::start("examples/push-orders/services.py");
    let handler = ["builtin:http-push", "--subscription", "warehouse"];
    assert_as_expected(
        &project,
        &handler,
        [
            ("SERVICES", stand_in.origin.as_str()),
            ("WAREHOUSE_TOKEN", "try-me"),
        ],
    );

    let locked_out = Arc::new(AtomicBool::new(true));
    let is_locked_out = locked_out.clone();
    let services =
        Endpoint::start(
            move |seen| match (seen.path.as_str(), is_locked_out.load(SeqCst)) {
                ("/warehouse", true) => Reply::new(401),
                ("/warehouse", false) if seen.body.contains("unknown") => Reply::new(422),
                _ => Reply::new(204),
            },
        );
    let shop = Shop::with_topics(&["orders", "refunds", "warehouse-dead", "invoicing-dead"]);
    let [card, invoice, unknown, refund] =
        [("card", 1), ("invoice", 2), ("unknown", 3), ("invoice", 4)]
            .map(|(payment, step)| json!({ "payment": payment, "step": step }).to_string());
    let orders = [card.as_str(), invoice.as_str(), unknown.as_str()];
    shop.kafka.send(
        &shop.topic("orders"),
        orders.map(|value| Record::new(0, "1", value)),
    );
    shop.kafka.send(
        &shop.topic("refunds"),
        [Record::new(0, "1", refund.as_str())],
    );
    let sent_to = |path: &str| -> Vec<Seen> {
        services
            .seen()
            .into_iter()
            .filter(|seen| seen.path == path)
            .collect()
    };
    let bodies =
        |path: &str| -> Vec<String> { sent_to(path).into_iter().map(|seen| seen.body).collect() };

    let node = shop.start(
        &project,
        [
            ("SERVICES", services.origin.as_str()),
            ("WAREHOUSE_TOKEN", "hunter2"),
        ],
    );
    wait_until("both invoices, and a second try at the warehouse", || {
        sent_to("/invoicing").len() >= 2 && sent_to("/warehouse").len() >= 2
    });
    locked_out.store(false, SeqCst);
    node.wait().expect_code(0);

    let mut invoiced = bodies("/invoicing");
    invoiced.sort();
    assert_eq!(invoiced, [invoice.as_str(), refund.as_str()]);
    let mut shipped = bodies("/warehouse");
    shipped.dedup();
    assert_eq!(shipped, orders);
    assert!(
        sent_to("/warehouse")
            .iter()
            .all(|seen| seen.headers["authorization"] == "Bearer hunter2")
    );
    assert!(
        sent_to("/invoicing")
            .iter()
            .all(|seen| !seen.headers.contains_key("authorization"))
    );
    let dead = shop.read("warehouse-dead");
    assert_eq!(
        Vec::from_iter(dead.iter().map(Record::text)),
        [unknown.as_str()]
    );
    assert_eq!(shop.read("invoicing-dead").len(), 0);
}

#[test]
fn a_slow_api_is_called_concurrently_within_its_quota() {
    let project = Project::built_from("examples/geocode-addresses");
    let stand_in = StandIn::start("examples/geocode-addresses/geocoder.py");
    assert_as_expected(
        &project,
        &["handler.wasm"],
        [
            ("GEOCODER", stand_in.origin.as_str()),
            ("GEOCODER_KEY", "try-me"),
        ],
    );

    let refusals = std::sync::Mutex::new(vec![401, 429]);
    let api = Endpoint::start(move |_| match refusals.lock().unwrap().pop() {
        Some(status) => Reply::new(status),
        None => Reply {
            body: json!({ "latitude": 1.5, "longitude": 2.5 }).to_string(),
            ..Reply::after(500)
        },
    });
    let shop = Shop::with_topics(&["addresses", "places", "addresses-dead"]);
    let addresses = (0..80).map(|key| {
        Record::new(
            0,
            key,
            json!({ "text": format!("{key} High Street") }).to_string(),
        )
    });
    shop.kafka.send(&shop.topic("addresses"), addresses);
    shop.start(
        &project,
        [
            ("GEOCODER", api.origin.as_str()),
            ("GEOCODER_KEY", "hunter2"),
        ],
    )
    .wait()
    .expect_code(0);

    let places = shop.read("places");
    assert_eq!(
        (places.len(), api.count(), shop.read("addresses-dead").len()),
        (80, 82, 0)
    );
    for place in &places {
        let text = format!("{} High Street", place.key_text());
        let expected = json!({ "text": text, "position": { "latitude": 1.5, "longitude": 2.5 } });
        assert_eq!(
            serde_json::from_str::<Value>(place.text()).unwrap(),
            expected
        );
    }
    // At 10 a second the last 60 requests take 6 s. With only `inflight` to hold them back they would take 1.5 s.
    let seen = api.seen();
    let taken = seen[81].at.duration_since(seen[21].at);
    assert!(taken >= Duration::from_secs(4), "{taken:?}");
    let peak = api.observed.calls.peak();
    assert!((2..=20).contains(&peak), "{peak} calls at once");
}

#[test]
fn each_deployment_has_a_valid_config_that_needs_its_token() {
    for folder in [
        "deploy/compose/config",
        "deploy/kubernetes",
        "deploy/systemd",
    ] {
        let project = copy_of(folder, &["wasmill.toml"]);
        std::fs::create_dir(project.folder.join("secrets")).unwrap();
        project.write("secrets/read-token", "for-reading\n");
        project.write("secrets/kafka-password", "hunter2\n");
        let check = |token: &str| {
            project.write("secrets/admin-token", token);
            Exit::of(
                project
                    .command(&["check"])
                    .env("WASMILL_TOKEN", token)
                    .env("POD_NAME", "wasmill-0"),
            )
        };
        let valid = check("for-steering").expect_code(0);
        assert!(
            valid.stdout.contains("is valid") && !valid.log.contains("warning"),
            "{folder}: {}",
            valid.log
        );
        let refused = check("").expect_code(2);
        assert!(
            refused.log.contains("the token is empty"),
            "{folder}: {}",
            refused.log
        );
    }
}
