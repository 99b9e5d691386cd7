"""A node and its operator over TLS and SASL SCRAM, with no rights but those that `wasmill check --acls` prints."""

import json
import re
from contextlib import ExitStack, closing
from pathlib import Path
from signal import SIGTERM
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from faults.figures import say
from faults.rig.admin import Admin, Right, client_settings
from faults.rig.brokers import PASSWORD, USER, Broker
from faults.rig.node import CONFIG, HANDLER, STATE, Node, operate
from faults.rig.probe import Probe, short_hash
from faults.rig.watch import Watch, require

WRONG_PASSWORD = "not-the-password"
RESOURCES = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "cluster": ResourceType.BROKER,
    "transactional-id": ResourceType.TRANSACTIONAL_ID,
}
INPUT, OUTPUT, DEAD, ALLOWED = "orders", "orders-out", "orders-dead", "audit-eu"


def rights_of(printed: list[dict[str, Any]]) -> list[Right]:
    return [
        (
            RESOURCES[entry["resource"]],
            entry["name"],
            ResourcePatternType[entry["pattern"].upper()],
            f"User:{USER}",
            "*",
            AclOperation[re.sub(r"(?<=.)([A-Z])", r"_\1", operation).upper()],
            AclPermissionType.ALLOW,
        )
        for entry in printed
        for operation in entry["operations"]
    ]


def _config(broker: Broker, password: str, protocol: str) -> bytes:
    return f"""[kafka]
brokers = "{broker.variable("SASL")}"

[kafka.properties]
"broker.address.family" = "v4"
"security.protocol" = "SASL_SSL"
"ssl.ca.location" = "{broker.variable("CA")}"
"sasl.mechanism" = "SCRAM-SHA-512"
"sasl.username" = "{USER}"
"sasl.password" = "{password}"
"group.protocol" = "{protocol}"

[node]
id = "secured"
state_dir = "{STATE}"

[admin]
listen = "127.0.0.1:0"

[subscriptions.orders]
topics = ["{INPUT}"]
handler = "{HANDLER}"
output = "{OUTPUT}"
dead_letter = "{DEAD}"
allow.topics = ["audit-*"]
probation = 0
delivery = "exactly-once"
""".encode()


class SecureRun:
    def __init__(self, stack: ExitStack, folder: Path, binary: Path, probe: Probe, protocol: str) -> None:
        self._protocol = protocol
        self._binary, self._probe, self._watch = binary, probe, Watch()
        self._broker = Broker(folder / "secure-broker")
        stack.callback(self._broker.kill)
        self._broker.start("--authorizer")
        self._plaintext = self._broker.variable("BROKERS")
        self._admin = Admin(self._plaintext)
        self._watch.until("the topics exist", lambda: self._admin.create_topics([INPUT, OUTPUT, DEAD, ALLOWED], 1))
        self._node = Node("secured", folder / "secured", binary, self._watch)
        stack.callback(self._node.destroy)
        self._node.write(HANDLER, probe.original)

    def run(self) -> None:
        self._wrong_password_is_reported()
        say("passed with a wrong password")
        self._node.write(CONFIG, _config(self._broker, PASSWORD, self._protocol))
        self._refused("authoriz", "status")
        require(self._denials(), "the authorizer logged no denial of a user without rights")

        rights = rights_of(self._command("check", "--acls"))
        self._watch.until("the rights are granted", lambda: self._admin.add_acls(rights))
        self._watch.until("the rights hold", lambda: all(map(self._admin.has_acl, rights)))
        before = len(self._denials())
        self._work()
        denials = self._denials()[before:]
        require(not denials, "\n  ".join(["wasmill asked for more than it printed:", *denials[:10]]))
        say(f"passed over TLS and SCRAM, under the {len(rights)} printed rights")

    def _wrong_password_is_reported(self) -> None:
        node = self._node
        node.write(CONFIG, _config(self._broker, WRONG_PASSWORD, self._protocol))
        node.start()
        self._watch.until("the node reports its password", lambda: "Authentication failed" in json.dumps(node.events))
        require(node.get("/readyz")[0] == 503, "a node that cannot log in is ready")
        said = self._refused("Authentication failed", "status")
        node.end(SIGTERM)
        require(WRONG_PASSWORD not in said + (node.folder / "node.log").read_text(), "the password was printed")

    def _work(self) -> None:
        node, until = self._node, self._watch.until
        self._send(b"first", b"unmended", f"topic {ALLOWED}".encode(), b"last")
        node.start()
        self._expect(OUTPUT, b"first", b"last")
        self._expect(DEAD, b"unmended")
        self._expect(ALLOWED, f"topic {ALLOWED}".encode())
        until("the node leads", lambda: self._command("status")["leader"] == node.name)
        until("status shows the partition's owner", lambda: self._partition("owner") == [node.name])

        self._command("trace", node.name)
        self._command("constraints", "set", "--topic", INPUT, "1")
        self._command("pause", "orders")
        self._command("seek", "orders", "--to", "3", "--resume")
        self._expect(OUTPUT, b"first", b"last", b"last")

        letters = self._command("dlq", "list", "orders")
        require(letters["waiting"] == len(letters["letters"]) == 1, f"dlq list gave {letters}")
        mended = self._probe.new_version("fixed")
        node.write(HANDLER, mended)
        until("the mended handler runs", lambda: node.metric("handler_info", short_hash(mended)))
        self._command("dlq", "redrive", "orders")
        self._expect(OUTPUT, b"first", b"last", b"last", b"unmended")
        require(self._command("dlq", "list", "orders")["waiting"] == 0, "the redrive was not remembered")
        require(len(self._command("commands")) == 4, "the history does not have the four commands")
        require(node.end(SIGTERM) == 0, "the stop was not clean")

        # With no node, the CLI asks the broker and commits by itself.
        self._command("seek", "orders", "--to", "1")
        until("status shows the seek", lambda: self._partition("committed") == [1])

    def _partition(self, field: str) -> list[object]:
        return [each[field] for shown in self._command("status")["subscriptions"] for each in shown["partitions"]]

    def _command(self, *arguments: str) -> Any:
        done = operate(self._binary, self._node.folder / CONFIG, *arguments, "--json")
        problem = f"`wasmill {' '.join(arguments)}` exited with {done.returncode}: {done.stderr} {done.stdout}"
        require(done.returncode == 0, "\n  ".join([problem, *self._denials()[-3:]]))
        return json.loads(done.stdout)

    def _refused(self, reason: str, *arguments: str) -> str:
        done = operate(self._binary, self._node.folder / CONFIG, *arguments)
        problem = f"`wasmill {' '.join(arguments)}` exited with {done.returncode} and said: {done.stderr}"
        require(done.returncode == 1 and reason.lower() in done.stderr.lower(), f"expected {reason!r}, but {problem}")
        return done.stdout + done.stderr

    def _denials(self) -> list[str]:
        return [line for line in self._broker.log().splitlines() if f"User:{USER} is Denied" in line]

    def _send(self, *values: bytes) -> None:
        producer = Producer(client_settings(self._plaintext) | {"enable.idempotence": True})
        for value in values:
            producer.produce(INPUT, value)
        self._watch.until("the input is sent", lambda: producer.flush(1) == 0)

    def _expect(self, topic: str, *values: bytes) -> None:
        found: list[bytes | None] = []
        settings = client_settings(self._plaintext) | {"group.id": "checker", "enable.auto.commit": False}
        with closing(Consumer(settings | {"fetch.wait.max.ms": 50})) as consumer:
            consumer.assign([TopicPartition(topic, 0, 0)])

            def has_enough() -> bool:
                found.extend(message.value() for message in consumer.consume(100, 0.1) if not message.error())
                return len(found) >= len(values)

            self._watch.until(f"{topic} has {len(values)} records", has_enough)
        require(found == list(values), f"{topic} has {found}, and not {values}")
