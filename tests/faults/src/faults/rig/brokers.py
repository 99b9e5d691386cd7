"""Apache Kafka, run by tests/kafka/broker."""

import os
import subprocess
from pathlib import Path

from faults.rig.watch import require

SCRIPT = Path(__file__).parents[4] / "kafka" / "broker"
USER, PASSWORD = "wasmill", "wasmill-secret"
# Brokers start many times in a run, and these flags make that cheaper.
SMALL_JVM = (
    "-Xms256m -Xmx512m -XX:MetaspaceSize=128m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
    " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
TRANSACTION_LOG = "__transaction_state"
TRANSACTION_PROPERTIES = """
# Replicated, so that the transaction coordinator can move.
transaction.state.log.replication.factor=3
transaction.state.log.min.isr=2
# The default of 10 s would only make each wait for a timeout longer.
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
"""
HALF_LOADED = "is out of sync with the underlying log"
"""Kafka 4.4 logs this if a group coordinator is elected twice during one load, and then serves a half-loaded log."""


def _script(*arguments: str | Path) -> None:
    environment = {"WASMILL_KAFKA_JVM_OPTS": SMALL_JVM, **os.environ}
    done = subprocess.run([SCRIPT, *arguments], env=environment, capture_output=True, text=True)
    require(done.returncode == 0, f"broker {' '.join(map(str, arguments))} failed: {done.stderr}")


class Broker:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def variable(self, name: str) -> str:
        lines = (self.folder / "env").read_text().splitlines()
        return dict(line.split("=", 1) for line in lines)[f"WASMILL_TEST_{name}"]

    def log(self) -> str:
        return (self.folder / "broker.log").read_text(errors="replace")

    def start(self, *options: str) -> None:
        _script("start", self.folder, *options)

    def stop(self) -> None:
        _script("stop", self.folder)

    def kill(self) -> None:
        _script("kill", self.folder)


def set_up_cluster(folder: Path) -> dict[int, Broker]:
    _script("cluster", folder)
    brokers = {number: Broker(folder / str(number)) for number in (1, 2, 3)}
    for broker in brokers.values():
        with (broker.folder / "server.properties").open("a") as properties:
            properties.write(TRANSACTION_PROPERTIES)
    return brokers
