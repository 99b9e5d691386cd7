"""Runs each deployment's node on its own config. Only the addresses and the names in Kafka are changed."""

import json
import os
import re
import secrets
import shlex
import signal
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.request
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

import deployments
from deployments import Deployment
from metrics import documented_metrics
from sandbox import bubblewrap, write_seccomp_filter

T = TypeVar("T")

BROKERS = os.environ["WASMILL_TEST_BROKERS"]
PATIENCE = 60
ADMIN_TOKEN = secrets.token_hex(16)
READ_TOKEN = secrets.token_hex(16)
SECRETS = {"admin-token": ADMIN_TOKEN, "read-token": READ_TOKEN, "kafka-password": "wasmill-secret"}

# Stores use the disk in ways that the samples do not.
STATEFUL_SUBSCRIPTION = """
[subscriptions.unique]
topics = ["NAME.customers-clean"]
handler = "builtin:dedupe"
output = "NAME.unique"
tables.customers.topic = "NAME.customers"
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class DeploymentTest(unittest.TestCase):
    def setUp(self) -> None:
        self.name = f"d{secrets.token_hex(6)}"
        self.port = free_port()
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="wasmill-deploy-")))
        self.config = folder / "config"
        self.state = folder / "state"
        self.log = folder / "log"
        (self.config / "secrets").mkdir(parents=True)
        self.state.mkdir(mode=0o700)

    def test_compose(self) -> None:
        deployment = deployments.compose(ADMIN_TOKEN)
        self.assertIn("KAFKA_BROKERS", deployment.variables)
        deployment.variables["KAFKA_BROKERS"] = BROKERS
        self.start(deployment, brokers=None)
        self.pass_a_message()
        self.add_a_store()
        self.check_metrics(ADMIN_TOKEN)
        self.stop(deployment)

    def test_kubernetes(self) -> None:
        deployment = deployments.kubernetes()
        self.start(deployment, brokers=os.environ["WASMILL_TEST_SASL"])
        # The pod must be ready although `pricing` has no code yet, or no rollout would end.
        for path in deployment.probes:
            self.until_served(path)
        self.pass_a_message()
        self.add_a_store()
        self.check_metrics(READ_TOKEN)
        # As by `kubectl exec`.
        status = [*bubblewrap(deployment, self.config, self.state), "wasmill", "status"]
        self.assertIn("wasmill-0", subprocess.check_output(status, text=True, timeout=PATIENCE))
        self.stop(deployment)

    def test_systemd(self) -> None:
        deployment = deployments.systemd()
        self.start(deployment, brokers=BROKERS)
        self.pass_a_message()
        self.add_a_store()
        self.check_metrics(READ_TOKEN)
        self.assertRegex(Path(f"/proc/{self.pid}/status").read_text(), r"Seccomp:\s2")
        reload = shlex.split(deployments.unit("ExecReload")[-1])
        subprocess.run(reload, env={"MAINPID": str(self.pid)}, check=True)
        self.until("the reload", lambda: "reading the config and the handlers again" in self.log.read_text())
        self.stop(deployment)

    def write_config(self, deployment: Deployment, brokers: str | None) -> None:
        text = deployment.config.read_text()
        text = re.sub(r'(?m)^((?:topics|output|dead_letter) = \[?")', rf"\1{self.name}.", text)
        text = re.sub(r'(?m)^listen = ".*:8640"$', f'listen = "127.0.0.1:{self.port}"', text)
        text = text.replace("[node]\n", f'[node]\ncluster = "{self.name}"\n')
        if brokers:
            text = re.sub(r"(?m)^brokers = .*$", f'brokers = "{brokers}"', text)
        (self.config / "wasmill.toml").write_text(text)
        for path in deployment.secret_files:
            (self.config / path).write_text(SECRETS[Path(path).name] + "\n")

    def start(self, deployment: Deployment, brokers: str | None) -> None:
        self.write_config(deployment, brokers)
        admin = AdminClient({"bootstrap.servers": BROKERS})
        names = ("customers", "customers-clean", "customers-dead", "unique")
        for creation in admin.create_topics([NewTopic(f"{self.name}.{name}", 1) for name in names]).values():
            creation.result(PATIENCE)

        command = bubblewrap(deployment, self.config, self.state)
        with self.log.open("wb") as log, tempfile.TemporaryFile() as seccomp, tempfile.TemporaryFile() as info:
            if deployment.system_calls is not None:
                write_seccomp_filter(deployment.system_calls, seccomp)
                command += ["--seccomp", str(seccomp.fileno())]
            command += ["--info-fd", str(info.fileno()), *deployment.command]
            shared = [seccomp.fileno(), info.fileno()]
            self.node = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=shared)
            self.addCleanup(self.node.wait)
            self.addCleanup(self.node.kill)
            self.until_served("/healthz")
            info.seek(0)
            self.pid: int = json.load(info)["child-pid"]

    def pass_a_message(self) -> None:
        producer = Producer({"bootstrap.servers": BROKERS})
        producer.produce(f"{self.name}.customers", b'{"id":7,"email":"a@example.com"}', b"7")
        self.assertEqual(producer.flush(PATIENCE), 0)
        self.expect_masked_message("customers-clean")

    def add_a_store(self) -> None:
        draft = self.config / "draft"
        config = self.config / "wasmill.toml"
        draft.write_text(config.read_text() + STATEFUL_SUBSCRIPTION.replace("NAME", self.name))
        draft.replace(config)
        self.expect_masked_message("unique")

    def expect_masked_message(self, topic: str) -> None:
        with closing(Consumer({"bootstrap.servers": BROKERS, "group.id": self.name})) as consumer:
            consumer.assign([TopicPartition(f"{self.name}.{topic}", 0, OFFSET_BEGINNING)])
            value = self.until(f"a message in {topic}", lambda: consumer.poll(0.1)).value()
        self.assertEqual(value, b'{"id":7,"email":"***"}')

    def check_metrics(self, token: str) -> None:
        """The dashboard is checked against docs/reference/metrics.md, so that must list the served labels."""
        documented = documented_metrics()
        for name, listed in re.findall(r"(?m)^(wasmill_\w+)(?:\{(.*)\})? ", self.until_served("/metrics", token)):
            labels = set(re.findall(r'(\w+)="(?:[^"\\]|\\.)*"', listed))
            self.assertLessEqual(labels, documented[name].labels, name)
            # Only subscriptions with steps give `step` everywhere.
            self.assertLessEqual(documented[name].labels - labels, {"step"}, name)

    def stop(self, deployment: Deployment) -> None:
        os.kill(self.pid, signal.SIGTERM)
        self.assertEqual(self.node.wait(deployment.grace_seconds), 0, self.log.read_text())
        # A node carries on after most of these, and only warns.
        self.assertNotRegex(self.log.read_text(), "Read-only file system|Permission denied|not permitted")
        self.assertTrue(list(self.state.glob("compiled/*")), "the volume has no compiled code")

    def until_served(self, path: str, token: str | None = None) -> str:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", headers=headers)
        without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def fetch() -> str | None:
            try:
                with without_proxies.open(request, timeout=PATIENCE) as response:
                    return str(response.read().decode())
            except OSError:
                return None

        return self.until(f"a 200 from {path}", fetch)

    def until(self, what: str, check: Callable[[], T | None]) -> T:
        """Returns the first result of `check` that is neither None nor False."""
        deadline = time.monotonic() + PATIENCE
        while (result := check()) is None or result is False:
            if self.node.poll() is not None or time.monotonic() > deadline:
                self.fail(f"waited in vain for {what}. Exit code: {self.node.poll()}. Log:\n{self.log.read_text()}")
            time.sleep(0.05)
        return result
