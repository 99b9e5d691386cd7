"""The records of `__consumer_offsets`: every commit that Kafka accepted, and each group's members."""

from dataclasses import dataclass

from faults.checker import Commit

TOPIC = "__consumer_offsets"
COMMIT = 1
CLASSIC_GROUP = 2
MEMBER_METADATA = 5
MEMBER_ASSIGNMENT = 8

Members = list[tuple[str, int]]
"""Client ids in order, each with the number of its partitions."""


@dataclass(frozen=True)
class MemberClient:
    member: str
    client: str | None
    """`None` once the member has left the group."""


@dataclass(frozen=True)
class MemberAssignment:
    member: str
    partitions: int


class ConsumerGroup:
    """A group under the consumer protocol, which has records for each member instead of one for the whole group."""

    def __init__(self) -> None:
        self._clients: dict[str, str] = {}
        self._partitions: dict[str, int] = {}

    def apply(self, change: MemberClient | MemberAssignment) -> None:
        if isinstance(change, MemberAssignment):
            self._partitions[change.member] = change.partitions
        elif change.client is None:
            self._clients.pop(change.member, None)
            self._partitions.pop(change.member, None)
        else:
            self._clients[change.member] = change.client

    def members(self) -> Members:
        return sorted((client, self._partitions.get(member, 0)) for member, client in self._clients.items())


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> bytes:
        self._at += max(size, 0)
        if self._at > len(self._data):
            raise ValueError(f"{self._data!r} is cut short")
        return self._data[self._at - max(size, 0) : self._at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), signed=True)

    def text(self) -> str:
        return self.take(self.number(2)).decode()

    def blob(self) -> bytes:
        return self.take(self.number(4))

    def varint(self) -> int:
        """Unsigned, with the lowest seven bits first."""
        value = 0
        shift = 0
        while True:
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7

    def compact_length(self) -> int:
        """Flexible versions store a length plus 1, and 0 for null. Null counts as empty here."""
        return max(self.varint() - 1, 0)

    def compact_blob(self) -> bytes:
        return self.take(self.compact_length())

    def skip_tagged_fields(self) -> None:
        for _ in range(self.varint()):
            _tag = self.varint()
            self.take(self.varint())

    def version(self, *known: int) -> int:
        if (version := self.number(2)) not in known:
            raise ValueError(f"{self._data!r} has an unknown version")
        return version


def decode(key: bytes, value: bytes | None) -> tuple[str, Commit | Members | MemberClient | MemberAssignment] | None:
    """The group and what is said of it, or `None` for a record about something else."""
    name = _Fields(key)
    kind = name.number(2)
    if kind not in (COMMIT, CLASSIC_GROUP, MEMBER_METADATA, MEMBER_ASSIGNMENT):
        return None
    group = name.text()
    if kind == MEMBER_METADATA:
        client = None if value is None else _client(_Fields(value))
        return group, MemberClient(name.text(), client)
    if kind == MEMBER_ASSIGNMENT:
        partitions = 0 if value is None else _count_assigned(_Fields(value))
        return group, MemberAssignment(name.text(), partitions)
    if value is None:
        return None
    if kind == CLASSIC_GROUP:
        return group, _members(_Fields(value))
    _topic, partition = name.text(), name.number(4)
    return group, _commit(partition, _Fields(value))


def _commit(partition: int, value: _Fields) -> Commit:
    version, offset, _leader_epoch = value.version(3, 4), value.number(8), value.number(4)
    _metadata = value.text() if version == 3 else value.compact_blob()
    # The record's own timestamp is its batch's, which can be from before the commit arrived.
    return Commit(partition, offset, at=value.number(8))


def _members(value: _Fields) -> Members:
    value.version(3)
    _type, _generation, _protocol, _leader, _at = value.text(), value.take(4), value.text(), value.text(), value.take(8)
    members = []
    for _ in range(value.number(4)):
        _id, _instance, client, _host = (value.text() for _ in range(4))
        _timeouts, _subscription, assignment = value.take(8), value.blob(), value.blob()
        members.append((client, _count_partitions(_Fields(assignment)) if assignment else 0))
    return sorted(members)


def _count_partitions(assignment: _Fields) -> int:
    _version, count = assignment.take(2), 0
    for _ in range(assignment.number(4)):
        _topic, partitions = assignment.text(), assignment.number(4)
        assignment.take(4 * partitions)
        count += partitions
    return count


def _client(value: _Fields) -> str:
    value.version(0)
    _instance = value.compact_blob()
    _rack = value.compact_blob()
    return value.compact_blob().decode()


def _count_assigned(value: _Fields) -> int:
    """Partitions that the member has been told to give up are listed apart, and do not count."""
    value.version(0)
    _epoch = value.number(4)
    _previous_epoch = value.number(4)
    _state = value.number(1)
    count = 0
    for _ in range(value.compact_length()):
        _topic_id = value.take(16)
        partitions = value.compact_length()
        value.take(4 * partitions)
        value.skip_tagged_fields()
        count += partitions
    return count
