"""Gives a test a schema registry, subscriptions with topics of their own, and a node that runs them all."""

import json
import os
import subprocess
import uuid
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import Schema as ConfluentSchema
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.serialization import SerializationContext
from formats import TOPIC_STRATEGY, Format, Schema
from harness import BROKERS, CACHE, KAFKA, PATIENCE, WASMILL, Process, ProcessTest
from registry import Proxy, Registry

VALUE = {"value": "registry"}
BOTH = {"key": "registry", "value": "registry"}
COPY = {"handler": "builtin:filter", "settings": {"filters": []}}
MASK = {"handler": "builtin:redact", "settings": {"mask": ["$..email"]}}
ADA = {"id": 7, "email": "ada@example.com", "paid": True}
MASKED = {**ADA, "email": "***"}


def order(format: Format, **more: Any) -> Schema:
    """ADA fits it."""
    return format.record("Order", id=int, email=str, paid=bool, **more)


def prefix(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4)


def guid_header(version: dict[str, Any]) -> bytes:
    return b"\1" + uuid.UUID(version["guid"]).bytes


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def to_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {to_toml(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_toml, value)) + "]"
    return json.dumps(value)


@dataclass
class Record:
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes]] = field(default_factory=list)

    @classmethod
    def of_json(cls, value: object) -> "Record":
        return cls(json.dumps(value).encode())

    def json(self) -> Any:
        return json.loads(self.value)

    def error(self) -> str:
        """That of a dead letter."""
        return dict(self.headers)["wasmill.error"].decode()


@dataclass
class Subscription:
    name: str
    input: str
    output: str
    dead_letter: str


class SchemaTest(ProcessTest):
    maxDiff = None

    def setUp(self) -> None:
        super().setUp()
        self.producer = Producer({**KAFKA, "enable.idempotence": True, "linger.ms": 0})
        self.admin = AdminClient(KAFKA)
        self.consumer = Consumer({**KAFKA, "group.id": self.name, "enable.auto.commit": False, "fetch.wait.max.ms": 10})
        self.addCleanup(self.consumer.close)
        self.subscriptions: dict[str, dict[str, Any]] = {}
        self.start_registry()

    def start_registry(self, authorization: str = "", login: dict[str, str] | None = None) -> None:
        """It takes the place of any earlier one. `login` is for Confluent's client."""
        process = self.start([os.environ["WASMILL_TEST_SCHEMA_REGISTRY"], "-authorization", authorization], {})
        self.registry = Registry(self.until_logged(process, "http://"), authorization)
        self.client = self.enterContext(SchemaRegistryClient({"url": self.registry.url, **(login or {})}))

    def proxy(self) -> Proxy:
        proxy = Proxy(self.registry.url)
        self.addCleanup(proxy.close)
        return proxy

    def create_topics(self, *names: str) -> None:
        for creation in self.admin.create_topics([NewTopic(name, 1) for name in names]).values():
            creation.result(PATIENCE)

    def subscribe(self, name: str, **keys: Any) -> Subscription:
        """Creates its topics, and adds it to the config."""
        job = Subscription(name, *(f"{self.name}.{name}{suffix}" for suffix in ("", "-out", "-dead")))
        self.create_topics(job.input, job.output, job.dead_letter)
        topics = {"topics": [job.input], "output": job.output, "dead_letter": job.dead_letter}
        self.subscriptions[name] = {**topics, "retry": {"attempts": 1}, "commit_interval": "100ms", **keys}
        return job

    def write_config(self, **registry: Any) -> None:
        tables = {
            "kafka": {"brokers": BROKERS},
            "node": {"cluster": self.name, "state_dir": f"{CACHE.name}/wasmill"},
            "admin": {"listen": "127.0.0.1:0"},
            "workload": {"active": False},
            "schema_registry": {"url": self.registry.url, **registry},
            "subscriptions": self.subscriptions,
        }
        lines = [f"{name} = {to_toml(table)}\n" for name, table in tables.items()]
        (self.folder / "wasmill.toml").write_text("".join(lines))

    def start_node(self, *flags: str, **registry: Any) -> Process:
        self.write_config(**registry)
        return self.start([WASMILL, "run", "--log-format", "json", *flags], {})

    def run_node(self, **registry: Any) -> None:
        """Until it has handled what was sent."""
        self.assert_succeeds(self.start_node("--until-end", **registry))

    def wasmill(self, *arguments: str, stdin: str = "", code: int = 0) -> subprocess.CompletedProcess[str]:
        variables = {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": CACHE.name}
        command = [WASMILL, *arguments]
        result = subprocess.run(
            command, cwd=self.folder, env=variables, input=stdin, capture_output=True, text=True, timeout=PATIENCE
        )
        self.assertEqual(result.returncode, code, result.stdout + result.stderr)
        return result

    def serialize(
        self,
        topic: str,
        schema: Schema,
        value: Any,
        key: tuple[Schema, Any] | None = None,
        in_header: bool = False,
    ) -> Record:
        """Registers the schemas under the topic's subjects, and gives the record to Confluent's serializers."""
        # This registry tells a schema's GUID on a look-up, but not on registration.
        options = {**TOPIC_STRATEGY, "auto.register.schemas": False}
        if in_header:
            options["schema.id.serializer"] = header_schema_id_serializer
        headers: list[tuple[str, bytes]] = []

        def write(part: str, schema: Schema, value: Any) -> bytes:
            registered = ConfluentSchema.from_dict(schema.register(self.registry, f"{topic}-{part}"))
            context = SerializationContext(topic, part, headers)
            return schema.format.write(self.client, schema, registered, value, context, options)

        return Record(key=key and write("key", *key), value=write("value", schema, value), headers=headers)

    def deserialize(self, topic: str, schema: Schema, record: Record, part: str = "value") -> Any:
        context = SerializationContext(topic, part, record.headers)
        return schema.format.read(self.client, schema, getattr(record, part), context)

    def send(self, topic: str, *records: Record) -> None:
        errors = []
        for each in records:
            self.producer.produce(
                topic, each.value, each.key, headers=each.headers, on_delivery=lambda error, _: errors.append(error)
            )
        self.assertEqual(self.producer.flush(PATIENCE), 0)
        self.assertFalse(any(errors))

    def send_values(self, job: Subscription, schema: Schema, *values: Any) -> list[Record]:
        records = [self.serialize(job.input, schema, value) for value in values]
        self.send(job.input, *records)
        return records

    def count(self, topic: str) -> int:
        return self.consumer.get_watermark_offsets(TopicPartition(topic, 0), PATIENCE)[1]

    def until_count(self, topic: str, count: int) -> None:
        self.until(f"{count} records in {topic}", lambda: self.count(topic) >= count)

    def read(self, topic: str) -> list[Record]:
        if not (count := self.count(topic)):
            return []
        self.consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        messages = self.consumer.consume(count, PATIENCE)
        self.consumer.unassign()
        return [Record(each.value(), each.key(), each.headers() or []) for each in messages]

    def outputs(self, job: Subscription) -> list[Record]:
        """Fails if there is a dead letter."""
        self.assertEqual([letter.error() for letter in self.read(job.dead_letter)], [])
        return self.read(job.output)

    def output_values(self, job: Subscription, schema: Schema) -> list[Any]:
        return [self.deserialize(job.output, schema, record) for record in self.outputs(job)]

    def assert_written_with(self, record: Record, version: dict[str, Any]) -> None:
        self.assertEqual(record.value[:5], prefix(version["id"]))
