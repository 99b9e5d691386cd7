"""Reads outputs, dead letters and commits into the ledger. It goes to the brokers directly, not through the proxy."""

import threading
from collections.abc import Iterable
from typing import cast

from confluent_kafka import Consumer, Message, TopicPartition

from faults import offsets_log
from faults.checker import Commit, Headers
from faults.rig.admin import Admin, Place, client_settings
from faults.rig.ledger import Ledger
from faults.rig.watch import Watch

SINK_PARTITIONS = 3
"""Of each output and dead-letter topic."""


class Reader:
    def __init__(self, brokers: str, admin: Admin, ledger: Ledger, watch: Watch) -> None:
        self._brokers, self._admin, self._ledger, self._watch = brokers, admin, ledger, watch
        self._groups = {subscription.group: checker for subscription, checker in ledger.checkers.items()}
        self._sinks = {
            topic: (checker, topic == subscription.dead_letter)
            for subscription, checker in ledger.checkers.items()
            for topic in (subscription.output, subscription.dead_letter)
        }
        self._next: dict[Place, int] = {(offsets_log.TOPIC, 0): 0}
        self._changed, self._stopping = threading.Event(), threading.Event()
        self.follow(self._sinks)
        self._thread = watch.spawn(self._run)

    def follow(self, topics: Iterable[str]) -> None:
        """Reads these topics from their start."""
        with self._ledger.lock:
            self._next |= {(topic, number): 0 for topic in topics for number in range(SINK_PARTITIONS)}
            self._changed.set()

    def drop(self, topics: list[str]) -> None:
        with self._ledger.lock:
            self._next = {place: offset for place, offset in self._next.items() if place[0] not in topics}
            self._changed.set()

    def catch_up(self) -> None:
        """Returns once all has been read that Kafka has now."""
        with self._ledger.lock:
            places = list(self._next)
        ends = self._watch.until("Kafka tells the ends of the outputs", lambda: self._admin.ends(places))
        self._watch.until(
            "the checker has read all outputs", lambda: all(self._next[place] >= end for place, end in ends.items())
        )

    def stop(self) -> None:
        self._stopping.set()
        self._changed.set()
        self._thread.join()

    def _run(self) -> None:
        # It joins no group and commits nothing, but the library wants a name.
        settings = {"group.id": "checker", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        pace = {"fetch.min.bytes": 1 << 20, "fetch.wait.max.ms": 200, "fetch.queue.backoff.ms": 20}
        while not self._stopping.is_set():
            # A new client each time, since an old one remembers the leaders of a deleted topic.
            consumer = Consumer(client_settings(self._brokers) | settings | pace)
            with self._ledger.lock:
                self._changed.clear()
                consumer.assign([TopicPartition(*place, offset) for place, offset in self._next.items()])
            while not self._changed.is_set() and not self._stopping.is_set():
                messages = consumer.consume(2000, 0.1)
                with self._ledger.lock:
                    for message in () if self._changed.is_set() else messages:
                        self._take(message)
            consumer.close()

    def _take(self, message: Message) -> None:
        topic, number, offset = message.topic(), message.partition(), message.offset()
        # Errors are those of brokers that come and go. One that lasts shows as a wait in vain.
        if message.error() or topic is None or number is None or offset is None or offset < self._next[topic, number]:
            return
        if topic != offsets_log.TOPIC:
            checker, dead = self._sinks[topic]
            headers = cast(Headers, message.headers() or ())
            checker.record(dead, number, message.key(), message.value(), headers, message.timestamp()[1])
        elif (found := offsets_log.decode(message.key() or b"", message.value())) and found[0] in self._groups:
            group, news = found
            if isinstance(news, Commit):
                self._groups[group].commit(news)
            else:
                self._ledger.take_membership(group, news)
        self._next[topic, number] = offset + 1
