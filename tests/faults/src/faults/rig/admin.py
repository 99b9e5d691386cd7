"""Questions and orders to Kafka. While it cannot answer, each raises `NotYet`."""

import logging
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
)

from faults.rig.watch import NotYet

Place = tuple[str, int]
Right = tuple[ResourceType, str, ResourcePatternType, str, str, AclOperation, AclPermissionType]
TIMEOUT = 5


def client_settings(brokers: str) -> dict[str, Any]:
    return {
        "bootstrap.servers": brokers,
        "broker.address.family": "v4",
        "reconnect.backoff.max.ms": 500,
        "topic.metadata.refresh.interval.ms": 2000,
        "log_level": 0,
        "error_cb": logging.getLogger(__name__).debug,
    }


def _results(futures: Mapping[Any, Future[Any]], harmless: int | None = None) -> dict[Any, Any]:
    results = {}
    for key, future in futures.items():
        try:
            results[key] = future.result(2 * TIMEOUT)
        except KafkaException as error:
            if error.args[0].code() != harmless:
                raise NotYet(error) from error
        except TimeoutError as error:
            raise NotYet("Kafka did not answer") from error
    return results


class Admin:
    def __init__(self, brokers: str) -> None:
        self._brokers = brokers
        self.forget()

    def forget(self) -> None:
        """Drops what the client knows of topics, which misleads it once one has been recreated."""
        self._client = AdminClient(client_settings(self._brokers))

    def create_topics(
        self, names: Iterable[str], partitions: int, keeps_timestamps: bool = False, is_compacted: bool = False
    ) -> bool:
        config = {
            "message.timestamp.type": "CreateTime" if keeps_timestamps else "LogAppendTime",
            "cleanup.policy": "compact" if is_compacted else "delete",
        }
        topics = [NewTopic(name, partitions, config=config) for name in names]
        client = self._client
        _results(client.create_topics(topics, request_timeout=TIMEOUT), KafkaError.TOPIC_ALREADY_EXISTS)
        return True

    def delete_topics(self, names: Iterable[str]) -> bool:
        client = self._client
        _results(client.delete_topics(list(names), request_timeout=TIMEOUT), KafkaError.UNKNOWN_TOPIC_OR_PART)
        return True

    def delete_records(self, below: Mapping[Place, int]) -> bool:
        client, places = self._client, [TopicPartition(*place, offset) for place, offset in below.items()]
        results = _results(client.delete_records(places, request_timeout=TIMEOUT))
        return {(each.topic, each.partition): result.low_watermark for each, result in results.items()} == below

    def in_sync(self) -> dict[Place, set[int]]:
        """Each partition's replicas that are in sync. One without a leader has none."""
        return {place: set(each.isrs if each.leader >= 0 else ()) for place, each in self._partitions().items()}

    def leader(self, place: Place) -> int:
        partition = self._partitions().get(place)
        if partition is None or partition.leader < 0:
            raise NotYet(f"{place} has no leader")
        return int(partition.leader)

    def _partitions(self) -> dict[Place, Any]:
        try:
            topics = self._client.list_topics(timeout=TIMEOUT).topics
        except KafkaException as error:
            raise NotYet(error) from error
        return {
            (name, number): partition
            for name, topic in topics.items()
            for number, partition in topic.partitions.items()
        }

    def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        client, asked = self._client, {TopicPartition(*place): latest for place in places}
        results = _results(client.list_offsets(asked, request_timeout=TIMEOUT))
        ends = {(each.topic, each.partition): result.offset for each, result in results.items()}
        if len(ends) < len(asked) or min(ends.values()) < 0:
            raise NotYet("a partition has no end")
        return ends

    def add_acls(self, rights: Iterable[Right]) -> bool:
        client = self._client
        _results(client.create_acls([AclBinding(*right) for right in rights], request_timeout=TIMEOUT))
        return True

    def remove_acls(self, rights: Iterable[Right]) -> bool:
        client = self._client
        _results(client.delete_acls([AclBindingFilter(*right) for right in rights], request_timeout=TIMEOUT))
        return True

    def has_acl(self, right: Right) -> bool:
        client = self._client
        return bool(_results({0: client.describe_acls(AclBindingFilter(*right), request_timeout=TIMEOUT)})[0])
