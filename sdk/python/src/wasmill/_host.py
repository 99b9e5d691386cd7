"""Logs and counters. They go to the engine once `init` has run, and are kept for `wasmill.testing` otherwise."""

from collections import Counter, deque
from enum import Enum
from typing import Protocol


class Level(Enum):
    DEBUG = 0
    INFO = 1
    WARN = 2
    ERROR = 3


class Sink(Protocol):
    def log(self, level: Level, text: str) -> None: ...

    def count(self, name: str, amount: int) -> None: ...


class Recorder:
    def __init__(self) -> None:
        self.logs: deque[tuple[Level, str]] = deque(maxlen=10_000)
        self.counters: Counter[str] = Counter()

    def log(self, level: Level, text: str) -> None:
        self.logs.append((level, text))

    def count(self, name: str, amount: int) -> None:
        self.counters[name] += amount


recorder = Recorder()
sink: Sink = recorder


def log(level: Level, text: object) -> None:
    """Writes to the engine's log, tagged with the subscription and the present message."""
    sink.log(level, encodable(str(text)))


def count(name: str, amount: int = 1) -> None:
    """Adds to a counter that the engine serves as `wasmill_handler_count_total{name="..."}`.

    A subscription can have 100 names, each of up to 64 ASCII letters, digits, spaces and `._-:/$*[]`.
    """
    if not isinstance(amount, int) or not 0 <= amount < 2**64:
        raise ValueError(f"a counter grows by a whole number from 0 to 2**64 - 1, not by {amount!r}")
    sink.count(encodable(name), amount)


def encodable(text: str) -> str:
    """Escapes lone surrogates, which JSON input can hold and a WIT string cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
