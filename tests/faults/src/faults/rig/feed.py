"""The producer of the input, at a steady rate. It goes to the brokers directly, not through the proxy."""

import threading
import time
from collections.abc import Iterable

from confluent_kafka import KafkaError, Message, Producer

from faults.messages import ID_HEADER, PARTITIONS, ROWS, TABLE, compose, identify, lookup, timestamp
from faults.rig.admin import client_settings
from faults.rig.ledger import Ledger
from faults.rig.watch import Failure, Watch

TICK = 0.25


class Feed:
    def __init__(self, brokers: str, rate: int, ledger: Ledger, watch: Watch) -> None:
        self.rate = rate
        self._ledger, self._watch = ledger, watch
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        # Idempotence makes a message's number its offset.
        self._producer = Producer(
            client_settings(brokers)
            | {
                "enable.idempotence": True,
                "message.timeout.ms": 0,
                "linger.ms": 50,
                "queue.buffering.max.messages": 0,
                "delivery.report.only.error": True,
                "on_delivery": self._refused,
            }
        )

    def start(self) -> None:
        self._stopping.clear()
        self._thread = self._watch.spawn(self._run)

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def write_rows(self, rows: Iterable[bytes]) -> None:
        for row in rows:
            self._producer.produce(TABLE, lookup(row), row)

    def is_flushed(self) -> bool:
        return self._producer.flush(1) == 0

    def _run(self) -> None:
        began, done = time.monotonic(), 0
        while not self._stopping.wait(TICK):
            due = int((time.monotonic() - began) * self.rate / (PARTITIONS * len(self._ledger.checkers)))
            self._send_to_each_partition(due - done)
            if self._ledger.has_table:
                # A row keeps its value, but the nodes' copies have something to follow.
                self.write_rows([ROWS[due % len(ROWS)]])
            done = due
            self._producer.poll(0)

    def _send_to_each_partition(self, count: int) -> None:
        for subscription, checker in self._ledger.checkers.items():
            topic = subscription.input
            for partition in range(PARTITIONS):
                with self._ledger.lock:
                    offsets = checker.send(partition, count)
                for offset in offsets:
                    identity = identify(subscription, partition, offset)
                    key, value, _ = compose(self._ledger.seed, subscription, identity, partition)
                    # To the producer, 0 means now.
                    at = timestamp(self._ledger.epoch, offset) if subscription.is_stateful else 0
                    self._producer.produce(topic, value, key, partition, timestamp=at, headers=[(ID_HEADER, identity)])

    def _refused(self, error: KafkaError, message: Message) -> None:
        self._watch.fail(Failure(f"the harness could not send its input to {message.topic()}: {error}"))
