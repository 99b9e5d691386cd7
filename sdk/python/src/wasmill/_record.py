"""Messages and outputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar, overload

from . import _json, _speedups
from ._failure import Reject
from ._shape import reader
from ._view import View, read_view

T = TypeVar("T")
Data = bytes | bytearray | memoryview | str | None

_allocate = object.__new__


class Header(NamedTuple):
    """Keys may repeat, and order is kept."""

    key: str
    value: bytes | None


def to_bytes(data: Data) -> bytes | None:
    if data is None or isinstance(data, bytes):
        return data
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"a key or value must be bytes, str or None, not {type(data).__name__}; for JSON use `with_json`")


@dataclass(slots=True, init=False)
class Message:
    """One Kafka record. An absent key or value is `None`, which differs from empty."""

    value: bytes | None
    """`None` is a tombstone."""
    key: bytes | None
    headers: list[Header]
    topic: str
    partition: int
    offset: int
    timestamp: int | None
    """Milliseconds since the Unix epoch."""
    attempt: int
    """1 on the first try, and again after a restart or a move to another node."""

    def __init__(
        self,
        value: Data,
        *,
        key: Data = None,
        headers: Iterable[tuple[str, Data]] = (),
        topic: str = "test",
        partition: int = 0,
        offset: int = 0,
        timestamp: int | None = None,
        attempt: int = 1,
    ) -> None:
        self.value = to_bytes(value)
        self.key = to_bytes(key)
        self.headers = [Header(name, to_bytes(data)) for name, data in headers]
        self.topic = topic
        self.partition = partition
        self.offset = offset
        self.timestamp = timestamp
        self.attempt = attempt

    @property
    def is_tombstone(self) -> bool:
        return self.value is None

    def text(self) -> str:
        """The value as text. A tombstone, or a value that is not UTF-8, raises `Reject`."""
        if self.value is None:
            raise Reject("the message is a tombstone, with no value")
        try:
            return self.value.decode()
        except UnicodeDecodeError as error:
            raise Reject(f"the value is not UTF-8: {error.reason} at byte {error.start}") from error

    @overload
    def json(self) -> Any: ...

    @overload
    def json(self, shape: type[T]) -> T: ...

    def json(self, shape: Any = None) -> Any:
        """The value read as JSON, into `shape` if given: a dataclass, say, whose unknown keys are ignored.

        A tombstone, or a value that does not fit, raises `Reject`.
        """
        value = _speedups.parse(self.value, _json.number)
        try:
            if value is NotImplemented:
                value = _json.parse(self.text())
            return value if shape is None else reader(shape, closed=False)(value)
        except (ValueError, RecursionError) as error:
            raise Reject(f"the value is not the expected JSON: {error}") from error

    def view(self) -> View:
        """The value as a JSON object whose fields are parsed only when asked for, and otherwise copied.

        A tombstone, or a value that is not a JSON object from end to end, raises `Reject`. So does one that is nested
        over 500 levels deep. To read most of the value, or to write a new object, `json` is faster.
        """
        members = _speedups.split(self.value)
        if members is not NotImplemented:
            return View(members, False)
        try:
            return read_view(self.text())
        except (ValueError, RecursionError) as error:
            raise Reject(f"the value is not the expected JSON: {error}") from error

    def header(self, key: str) -> bytes | None:
        """The value of the last header with this key."""
        for header in reversed(self.headers):
            if header.key == key:
                return header.value
        return None

    def to_output(self) -> "Output":
        """An output with this message's key, value and headers."""
        # `Output.__init__` would cost several times as much. The fields can be assigned to, so may not be bytes.
        output = _allocate(Output)
        output.value = self.value if type(self.value) is bytes else to_bytes(self.value)
        output.key = self.key if self.key is None or type(self.key) is bytes else to_bytes(self.key)
        output.headers = self.headers.copy()
        output.topic = output.partition = output.timestamp = None
        return output


@dataclass(slots=True, init=False)
class Output:
    """A record to produce. Text is written as UTF-8. Each `with_` method returns a changed copy."""

    value: bytes | None
    """`None` is a tombstone."""
    key: bytes | None
    headers: list[Header]
    topic: str | None
    """`None` is the subscription's `output`. Any other must be in `allow.topics`."""
    partition: int | None
    """`None` chooses from the key, as the Java client does."""
    timestamp: int | None
    """Milliseconds since the Unix epoch. `None` is the message's own."""

    def __init__(
        self,
        value: Data = None,
        *,
        key: Data = None,
        headers: Iterable[tuple[str, Data]] = (),
        topic: str | None = None,
        partition: int | None = None,
        timestamp: int | None = None,
    ) -> None:
        self.value = to_bytes(value)
        self.key = to_bytes(key)
        self.headers = [Header(name, to_bytes(data)) for name, data in headers]
        self.topic = topic
        self.partition = partition
        self.timestamp = timestamp

    def with_key(self, key: Data) -> Self:
        copy = self._copy()
        copy.key = to_bytes(key)
        return copy

    def with_value(self, value: Data) -> Self:
        copy = self._copy()
        copy.value = to_bytes(value)
        return copy

    def with_json(self, value: object) -> Self:
        """Sets the value to the JSON form of `value`, which may be or hold dataclasses, enums and views.

        A number that is not finite raises `Reject`.
        """
        copy = self._copy()
        try:
            copy.value = _json.write(value)
        except (ValueError, RecursionError) as error:
            raise Reject(f"the value cannot be written as JSON: {error}") from error
        return copy

    def with_header(self, key: str, value: Data) -> Self:
        """Adds a header after those that are there."""
        copy = self._copy()
        copy.headers.append(Header(key, to_bytes(value)))
        return copy

    def with_topic(self, topic: str) -> Self:
        copy = self._copy()
        copy.topic = topic
        return copy

    def with_partition(self, partition: int) -> Self:
        copy = self._copy()
        copy.partition = partition
        return copy

    def with_timestamp(self, timestamp: int) -> Self:
        copy = self._copy()
        copy.timestamp = timestamp
        return copy

    def _copy(self) -> Self:
        copy = _allocate(type(self))
        copy.value, copy.key, copy.headers = self.value, self.key, self.headers.copy()
        copy.topic, copy.partition, copy.timestamp = self.topic, self.partition, self.timestamp
        return copy
