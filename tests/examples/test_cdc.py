"""examples/cdc, between Confluent's serializers."""

import json
import shutil
from datetime import date, datetime
from decimal import Decimal

from formats import AVRO, Schema
from harness import BROKERS, CACHE, EXAMPLES, WASMILL
from schema_harness import Record, SchemaTest

KEY = AVRO.of_fields("Key", [{"name": "id", "type": "long"}])
PARSERS = {"balance": Decimal, "born_on": date.fromisoformat, "created_at": datetime.fromisoformat}


def typed(event):
    """From the JSON form to the types of Python's Avro library."""

    def row(columns):
        return columns and {
            name: value and PARSERS.get(name, lambda same: same)(value) for name, value in columns.items()
        }

    return event and {**event, "before": row(event["before"]), "after": row(event["after"])}


class Cdc(SchemaTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(EXAMPLES / "cdc", self.folder, dirs_exist_ok=True)

    def lines(self, file):
        return [json.loads(line) for line in (self.folder / file).read_text().splitlines()]

    def test_the_samples_are_as_expected_with_no_registry(self):
        config = self.folder / "wasmill.toml"
        config.write_text(config.read_text().replace("http://localhost:8081", self.proxy().url))
        trial = self.wasmill(
            "test", "--subscription", "customers", "--input", "input.jsonl", "--expect", "expected.jsonl"
        )
        self.assertIn("all as expected", trial.stdout + trial.stderr)

    def test_events_are_filtered_redacted_and_written_as_avro_without_a_new_column(self):
        source, target, dead = (f"{self.name}.public.customers{suffix}" for suffix in ("", "-eu", "-dead"))
        self.create_topics(source, target, dead)
        envelope = Schema(AVRO, "envelope", (self.folder / "envelope.avsc").read_text())
        samples = self.lines("input.jsonl")
        expected = [output for result in self.lines("expected.jsonl") for output in result["outputs"]]
        self.send(
            source, *(self.serialize(source, envelope, typed(each["value"]), (KEY, each["key"])) for each in samples)
        )

        altered = json.loads(envelope.text)
        altered["fields"][0]["type"][1]["fields"].append({"name": "passport", "type": "string"})
        event = typed(samples[0]["value"])
        event["after"]["passport"] = "X1234567"
        self.send(
            source,
            self.serialize(source, Schema(AVRO, "altered", json.dumps(altered)), event, (KEY, samples[0]["key"])),
        )
        expected.append(expected[0])
        self.send(source, Record(b"ada@example.com"))

        config = (self.folder / "wasmill.toml").read_text().replace('"shop.public.customers', f'"{source}')
        config += f"[node]\ncluster = '{self.name}'\nstate_dir = '{CACHE.name}/wasmill'\n"
        (self.folder / "wasmill.toml").write_text(config + "[admin]\nlisten = '127.0.0.1:0'\n")
        variables = {"KAFKA_BROKERS": BROKERS, "SCHEMA_REGISTRY": self.registry.url}
        self.assert_succeeds(self.start([WASMILL, "run", "--until-end"], variables))

        written = [
            (self.deserialize(target, KEY, each, "key"), self.deserialize(target, envelope, each))
            for each in self.read(target)
        ]
        self.assertEqual(written, [(each["key"], typed(each["value"])) for each in expected])
        self.assertEqual(self.registry.versions(f"{target}-value"), [1])
        self.assertEqual([each.value for each in self.read(dead)], [None])
