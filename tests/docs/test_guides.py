"""Follows the tutorial and each guide from top to bottom. A test adds only what its page assumes the reader has."""

import json
import os
import re
import shlex
import shutil

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from pages import GUIDES, ROOT
from reader import BROKERS, PATIENCE, ReaderTest, free_port

# What the pages create. The rest of the broker belongs to other tests.
OWN_TOPICS = re.compile(r"wasmill\..*|(orders|events|warehouse|customers|payments|users)(-[a-z]+)?")


class Guides(ReaderTest):
    def setUp(self) -> None:
        self.kafka = AdminClient({"bootstrap.servers": BROKERS})
        self.clear_broker()
        super().setUp()

    def own_topics(self) -> list[str]:
        return [name for name in self.kafka.list_topics(timeout=PATIENCE).topics if OWN_TOPICS.fullmatch(name)]

    def clear_broker(self) -> None:
        """Deleting a topic deletes its offsets too."""
        if topics := self.own_topics():
            for deletion in self.kafka.delete_topics(topics).values():
                deletion.result(PATIENCE)

    def create_topics(self, *names: str) -> None:
        for creation in self.kafka.create_topics([NewTopic(name, 1) for name in names]).values():
            creation.result(PATIENCE)

    def send(self, topic: str, value: object) -> None:
        self.shell(f"echo {shlex.quote(json.dumps(value))} | kcat -P -b {BROKERS} -t {topic}")

    def read(self, topic: str) -> list[str]:
        return self.shell(f"kcat -C -q -e -b {BROKERS} -t {topic} -X fetch.wait.max.ms=10").splitlines()

    def test_tutorial_first_handler(self) -> None:
        self.follow("docs/tutorial/first-handler.md")
        self.assertEqual(len(self.read("orders-priced")), 2)

    def test_guides_webhooks(self) -> None:
        shutil.copy(ROOT / "examples/tenant-webhooks/receiver.py", self.folder)
        port = free_port()
        self.addresses |= {":8082": f":{port}", "receiver.py 8082": f"receiver.py {port}"}
        self.follow("docs/guides/webhooks.md")
        receiver = self.background.pop(0)
        self.assertEqual(re.findall(r'^accepted .*"order":(\d)', receiver.output(), re.MULTILINE), ["3", "1", "2"])
        self.stop()
        self.assertEqual(self.read("events-dead"), [])

    def test_guides_bulk_loading(self) -> None:
        port = free_port()
        # The server writes beside its config.
        shutil.copy(ROOT / "tests/examples/clickhouse.xml", self.folder)
        self.variables |= {"CLICKHOUSE_PASSWORD": "hunter2", "CLICKHOUSE_WATCHDOG_ENABLE": "0"}
        binary = shlex.quote(os.environ["WASMILL_TEST_CLICKHOUSE"])
        server = self.start(f"exec {binary} --config-file=clickhouse.xml -- --http_port={port}")
        self.until("ClickHouse", lambda: "Ready for connections" in server.output())
        self.addresses[":8123"] = f":{port}"
        self.follow("docs/guides/bulk-loading.md")
        inserts = self.shell("""sql "SELECT value FROM system.events WHERE event = 'InsertQuery'" """)
        self.assertLess(int(inserts), 100)

    def test_guides_avro(self) -> None:
        registry = self.start(f"exec {shlex.quote(os.environ['WASMILL_TEST_SCHEMA_REGISTRY'])}")
        self.until("the registry", lambda: registry.output().endswith("\n"))
        url = registry.output().strip()
        self.addresses["http://localhost:8081"] = url
        self.follow("docs/guides/avro.md")
        self.stop()
        self.assertIn("customers-eu-value", self.shell(f"curl -fsS {url}/subjects"))
        # A zero byte and the schema's id, then 2, "DE" and "***" in Avro.
        (record,) = self.read("customers-eu")
        self.assertEqual((record[0], record[5:]), ("\0", "\x04\x04DE\x06***"))

    def test_guides_deduplicating(self) -> None:
        self.follow("docs/guides/deduplicating.md")
        self.assertEqual([json.loads(each)["payment_id"] for each in self.read("payments-unique")], ["a", "b"])

    def test_guides_connecting(self) -> None:
        self.addresses["kafka.example.com:9093"] = os.environ["WASMILL_TEST_SASL"]
        shutil.copy(os.environ["WASMILL_TEST_CA"], self.folder / "ca.pem")
        (self.folder / "kafka-password").write_text("wasmill-secret\n")
        self.create_topics("users", "users-clean")
        self.send("users", {"email": "a@example.com"})
        self.follow("docs/guides/connecting.md")
        self.until("the output", lambda: self.read("users-clean"))
        self.stop()
        self.assertIn("--topic 'users-clean'", self.shell("sh -n acls.sh; cat acls.sh"))

    def test_guides_releasing_a_handler(self) -> None:
        self.follow("docs/guides/releasing-a-handler.md")
        self.stop()

    def test_guides_deploying(self) -> None:
        config = (ROOT / "deploy/systemd/wasmill.toml").read_text()
        (self.folder / "wasmill.toml").write_text(self.localize(config))
        self.make_certificate("admin.crt", "admin.key")
        self.shell("cp admin.crt ca.pem; mkdir secrets")
        self.shell("for name in admin-token read-token; do openssl rand -hex 16 >secrets/$name; done")
        self.create_topics("customers", "customers-clean", "customers-dead")
        self.follow("docs/guides/deploying.md")
        self.stop()

    def test_guides_incident(self) -> None:
        self.follow("docs/guides/incident.md")
        self.until("the duplicate from the seek", lambda: len(self.read("users-clean")) == 2)
        self.stop()

    def test_guides_migrating(self) -> None:
        self.build_starter()
        self.create_topics("orders", "orders-priced")
        self.send("orders", {"id": 1, "quantity": 1, "price": 1})
        old_consumer = f"kcat -q -e -b {BROKERS} -X auto.offset.reset=earliest -G pricing-service orders"
        self.assertEqual(json.loads(self.shell(old_consumer))["id"], 1)
        self.send("orders", {"id": 2, "quantity": 1, "price": 1})
        self.follow("docs/guides/migrating.md")
        self.until("the output", lambda: self.read("orders-priced"))
        self.stop()
        self.assertEqual([json.loads(each)["id"] for each in self.read("orders-priced")], [2])

    def test_every_page_has_a_test(self) -> None:
        for page in GUIDES:
            name = f"test_{page.parent.name}_{page.stem.replace('-', '_')}"
            self.assertTrue(hasattr(self, name), f"{name} is missing")
