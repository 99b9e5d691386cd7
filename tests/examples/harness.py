"""Runs an example's own config, on topics that no other test has."""

import atexit
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
import unittest
import urllib.request
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

T = TypeVar("T")

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WASMILL = os.environ["WASMILL_BIN"]
BROKERS = os.environ["WASMILL_TEST_BROKERS"]
KAFKA = {"bootstrap.servers": BROKERS}
PATIENCE = 60
# Shared by the tests, so that the handler is compiled once.
CACHE = tempfile.TemporaryDirectory(prefix="wasmill-examples-")
atexit.register(CACHE.cleanup)


def fetch(url: str, body: str | None = None, method: str | None = None, headers: dict[str, str] | None = None) -> str:
    request = urllib.request.Request(url, body.encode() if body else None, headers or {}, method=method)
    without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxies.open(request, timeout=PATIENCE) as response:
        return response.read().decode()


class Process:
    """A child, with all its output in a file."""

    def __init__(self, command: list[str], folder: Path, variables: dict[str, str]) -> None:
        self.name = Path(command[0]).name
        descriptor, log = tempfile.mkstemp(".log", dir=folder)
        self.log = Path(log)
        environment = {"PATH": os.environ["PATH"], **variables}
        with open(descriptor, "wb") as output:
            self.child = subprocess.Popen(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def lines(self) -> list[str]:
        """Leaves out one that is still being written."""
        return self.log.read_text(errors="replace").split("\n")[:-1]

    def describe(self) -> str:
        return "\n".join([f"--- {self.name}, with exit code {self.child.poll()}:", *self.lines()[-15:]])

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()


class ProcessTest(unittest.TestCase):
    """Has a name and a folder of its own, and kills what it has started."""

    def setUp(self) -> None:
        self.name = f"e{secrets.token_hex(6)}"
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="wasmill-examples-")))
        self.processes: list[Process] = []

    def start(self, command: list[str], variables: dict[str, str]) -> Process:
        process = Process(command, self.folder, variables)
        self.addCleanup(process.kill)
        self.processes.append(process)
        return process

    def until(self, what: str, check: Callable[[], T | None]) -> T:
        """Returns the first true result of `check`."""
        deadline = time.monotonic() + PATIENCE
        while not (result := check()):
            if time.monotonic() > deadline:
                self.fail("\n".join([f"waited in vain for {what}", *map(Process.describe, self.processes)]))
            time.sleep(0.05)
        return result

    def assert_succeeds(self, process: Process) -> None:
        self.until(f"the end of {process.name}", lambda: process.child.poll() is not None)
        self.assertEqual(process.child.returncode, 0, process.describe())

    def until_logged(self, process: Process, text: str) -> str:
        return self.until(repr(text), lambda: next((line for line in process.lines() if text in line), None))


class ExampleTest(ProcessTest):
    example: str
    input_topic: str
    dead_letter_topic: str

    def setUp(self) -> None:
        super().setUp()
        shutil.copytree(EXAMPLES / self.example, self.folder, dirs_exist_ok=True)

    def assert_samples_as_expected(self, variables: dict[str, str]) -> None:
        """Runs the `wasmill test` of the README."""
        flags = ["--allow-http", "--input", "input.jsonl", "--expect", "expected.jsonl"]
        trial = self.start([WASMILL, "test", "builtin:http-push", *flags], {"XDG_CACHE_HOME": CACHE.name, **variables})
        self.assert_succeeds(trial)
        self.assertIn("all as expected", trial.log.read_text())

    def send(self, messages: Iterable[tuple[str, object]], partitions: int) -> None:
        """Creates the topics, and sends each key with its value as JSON."""
        topic = f"{self.name}.{self.input_topic}"
        admin = AdminClient(KAFKA)
        topics = [NewTopic(topic, partitions), NewTopic(f"{self.name}.{self.dead_letter_topic}", 1)]
        for creation in admin.create_topics(topics).values():
            creation.result(PATIENCE)
        errors = []
        producer = Producer({**KAFKA, "enable.idempotence": True})
        for key, value in messages:
            producer.produce(topic, json.dumps(value), key, on_delivery=lambda error, _: errors.append(error))
        self.assertEqual(producer.flush(PATIENCE), 0)
        self.assertFalse(any(errors))

    def dead_letters(self) -> list[Any]:
        """Their values."""
        consumer = Consumer({**KAFKA, "group.id": self.name, "enable.auto.commit": False, "fetch.wait.max.ms": 10})
        try:
            partition = TopicPartition(f"{self.name}.{self.dead_letter_topic}", 0, OFFSET_BEGINNING)
            _, end = consumer.get_watermark_offsets(partition, PATIENCE)
            consumer.assign([partition])
            return [json.loads(letter.value()) for letter in consumer.consume(end, PATIENCE)]
        finally:
            consumer.close()

    def start_node(self, variables: dict[str, str]) -> Process:
        """It exits once it has handled what was sent."""
        config = (self.folder / "wasmill.toml").read_text().replace('"shop.', f'"{self.name}.')
        config += f"[node]\ncluster = '{self.name}'\nstate_dir = '{CACHE.name}/wasmill'\n"
        config += "[admin]\nlisten = '127.0.0.1:0'\n"
        (self.folder / "node.toml").write_text(config)
        command = [WASMILL, "run", "--until-end", "--log-format", "json", "--config", "node.toml"]
        return self.start(command, {"KAFKA_BROKERS": BROKERS, **variables})
