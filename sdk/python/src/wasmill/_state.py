"""What a handler remembers between messages, and what it looks up."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Any, ClassVar, Generic, Protocol, TypeVar, overload

from . import _json, _speedups
from ._failure import Reject
from ._host import encodable
from ._record import Message, Output
from ._shape import reader

T = TypeVar("T")
D = TypeVar("D")
K = TypeVar("K")
PresentData = bytes | bytearray | memoryview | str

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Host(Protocol):
    """The interface `state` of `plugin.wit`."""

    def get(self, store: str, name: str) -> bytes | None: ...

    def put(self, store: str, name: str, value: bytes) -> None: ...

    def delete(self, store: str, name: str) -> None: ...

    def set_timer(self, name: str, clock: "Clock", at: int) -> None: ...

    def cancel_timer(self, name: str) -> None: ...

    def now(self, clock: "Clock") -> int: ...

    def lookup(self, table: str, key: bytes) -> bytes | None: ...


host: Host | None = None
"""There is none while the handler is built, which is when its top level runs."""


def _host() -> Host:
    if host is None:
        raise RuntimeError(
            "stores, tables and clocks work only while `handle` or `on_timer` runs; in a test, use `testing.State`"
        )
    return host


class _Values(Generic[K]):
    """Reads values by a key. One that is absent differs from one that is empty."""

    _WHAT: ClassVar[str]
    # The engine cannot list keys. Without this, Python would iterate by asking for the items 0, 1 and so on.
    __iter__ = None

    def __init__(self, name: str) -> None:
        """It may be made at a module's top level, but works only during a call."""
        self.name = _name(name)

    def _read(self, key: K) -> bytes | None:
        raise NotImplementedError

    def __contains__(self, key: K) -> bool:
        return self._read(key) is not None

    def __getitem__(self, key: K) -> bytes:
        value = self._read(key)
        if value is None:
            raise KeyError(key)
        return value

    @overload
    def get(self, key: K, /) -> bytes | None: ...

    @overload
    def get(self, key: K, /, default: D) -> bytes | D: ...

    def get(self, key: K, /, default: object = None) -> object:
        value = self._read(key)
        return default if value is None else value

    @overload
    def get_text(self, key: K, /) -> str | None: ...

    @overload
    def get_text(self, key: K, /, default: D) -> str | D: ...

    def get_text(self, key: K, /, default: object = None) -> object:
        """A value that is not UTF-8 raises `Reject`."""
        value = self._read(key)
        return default if value is None else self._text(value)

    @overload
    def get_json(self, key: K, /, *, default: object = None) -> Any: ...

    @overload
    def get_json(self, key: K, shape: type[T], /) -> T | None: ...

    @overload
    def get_json(self, key: K, shape: type[T], /, *, default: D) -> T | D: ...

    def get_json(self, key: K, shape: Any = None, /, *, default: object = None) -> Any:
        """The value read as JSON, into `shape` if given. One that does not fit raises `Reject`."""
        data = self._read(key)
        if data is None:
            return default
        value = _speedups.parse(data, _json.number)
        try:
            if value is NotImplemented:
                value = _json.parse(self._text(data))
            return value if shape is None else reader(shape, closed=False)(value)
        except (ValueError, RecursionError) as error:
            raise Reject(f"{self._WHAT} is not the expected JSON: {error}") from error

    def _text(self, value: bytes) -> str:
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise Reject(f"{self._WHAT} is not UTF-8: {error.reason} at byte {error.start}") from error


class Store(_Values[str]):
    """One of the subscription's `stores`: named values, for the present message's key.

    Changes count only if the call succeeds.
    """

    _WHAT = "the stored value"

    def _read(self, key: str) -> bytes | None:
        return _host().get(self.name, _name(key))

    def put(self, name: str, value: PresentData) -> None:
        """Text is written as UTF-8. The store's `ttl` counts from here."""
        _host().put(self.name, _name(name), to_present_bytes(value, "a stored value"))

    def put_json(self, name: str, value: object) -> None:
        """Takes what `Output.with_json` does."""
        try:
            data = _json.write(value)
        except (ValueError, RecursionError) as error:
            raise Reject(f"the value cannot be written as JSON: {error}") from error
        self.put(name, data)

    def delete(self, name: str) -> None:
        """Removes the value, if there is one."""
        _host().delete(self.name, _name(name))

    __setitem__ = put
    __delitem__ = delete


class Table(_Values[PresentData]):
    """One of the subscription's `tables`: the latest value for each key of a topic."""

    _WHAT = "the table's value"

    def _read(self, key: PresentData) -> bytes | None:
        return _host().lookup(self.name, to_present_bytes(key, "a table's key"))


class Clock(Enum):
    """Times are in milliseconds since the Unix epoch."""

    WALL = 0
    """The node's time of day."""
    MESSAGE = 1
    """The highest timestamp that the partition has had up to the present message."""

    def now(self) -> int:
        return _host().now(self)

    def set_timer(self, name: str, at: int | datetime) -> None:
        """Has `on_timer` called once this clock reaches `at`. It replaces the present key's timer of that name."""
        _host().set_timer(_name(name), self, to_milliseconds(at))


def cancel_timer(name: str) -> None:
    """Removes the present key's timer of that name, if there is one, on either clock."""
    _host().cancel_timer(_name(name))


@dataclass(frozen=True, slots=True)
class Timer:
    """A timer that is due."""

    name: str
    key: bytes
    at: int
    """The time that it was set for."""

    def to_output(self) -> Output:
        """An output with this timer's key, and no value yet."""
        return Output(key=self.key)


def timer_of(message: Message) -> Timer:
    """The timer that a message of `handle-timer` stands for."""
    return Timer(message.text(), message.key or b"", message.timestamp or 0)


def to_milliseconds(time: int | datetime) -> int:
    if isinstance(time, datetime) and time.utcoffset() is not None:
        return (time - _EPOCH) // _MILLISECOND
    if not isinstance(time, int) or not -(2**63) <= time < 2**63:
        raise TypeError(f"a time must be an int of milliseconds, or a datetime with a time zone, not {time!r}")
    return int(time)


def to_present_bytes(data: PresentData, what: str) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"{what} must be bytes or str, not {type(data).__name__}")


def _name(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    return encodable(name)
