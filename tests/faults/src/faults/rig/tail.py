"""A consumer that follows partitions from their start. It goes to the brokers directly, not through the proxy."""

import threading
from collections.abc import Callable, Iterable, Mapping

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from faults.rig.admin import Place, client_settings
from faults.rig.watch import Watch

Take = Callable[[str, int, Message], None]
"""Gets each record, after its topic and partition."""

SETTINGS = {
    # It joins no group and commits nothing, but the library wants a name.
    "group.id": "checker",
    "enable.auto.commit": False,
    "auto.offset.reset": "earliest",
    # A log can end in transaction markers and aborted records. Only this event tells that they were passed.
    "enable.partition.eof": True,
    "fetch.min.bytes": 1 << 20,
    "fetch.wait.max.ms": 200,
    "fetch.queue.backoff.ms": 20,
}


class Tail:
    def __init__(self, brokers: str, isolation: str, lock: threading.Lock, take: Take) -> None:
        """`take` is called with `lock` held."""
        self._settings = client_settings(brokers) | SETTINGS | {"isolation.level": isolation}
        self._lock = lock
        self._take = take
        self._next: dict[Place, int] = {}
        self._changed = threading.Event()
        self._stopping = threading.Event()

    def start(self, watch: Watch) -> None:
        self._thread = watch.spawn(self._run)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def follow(self, places: Iterable[Place]) -> None:
        with self._lock:
            self._next |= dict.fromkeys(places, 0)
            self._changed.set()

    def drop(self, topics: list[str]) -> None:
        with self._lock:
            self._next = {place: offset for place, offset in self._next.items() if place[0] not in topics}
            self._changed.set()

    def places(self) -> list[Place]:
        with self._lock:
            return list(self._next)

    def behind(self, ends: Mapping[Place, int]) -> list[Place]:
        """Those of its partitions that it has not read up to these offsets."""
        with self._lock:
            return [place for place, offset in self._next.items() if offset < ends.get(place, 0)]

    def _run(self) -> None:
        while not self._stopping.is_set():
            # A new client each time, since an old one remembers the leaders of a deleted topic.
            consumer = Consumer(self._settings)
            with self._lock:
                self._changed.clear()
                consumer.assign([TopicPartition(*place, offset) for place, offset in self._next.items()])
            while not self._changed.is_set() and not self._stopping.is_set():
                messages = consumer.consume(2000, 0.1)
                with self._lock:
                    for message in () if self._changed.is_set() else messages:
                        self._advance(message)
            consumer.close()

    def _advance(self, message: Message) -> None:
        topic, number, offset = message.topic(), message.partition(), message.offset()
        error = message.error()
        # Errors are those of brokers that come and go. One that lasts shows as a wait in vain.
        if error and error.code() != KafkaError._PARTITION_EOF:
            return
        if topic is None or number is None or offset is None or offset < self._next[topic, number]:
            return
        if error:
            self._next[topic, number] = offset
        else:
            self._take(topic, number, message)
            self._next[topic, number] = offset + 1
