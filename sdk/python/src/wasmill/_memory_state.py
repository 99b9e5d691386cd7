"""Stores, timers and tables in memory, for `wasmill.testing`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from . import _state
from ._state import Clock, Timer


@dataclass
class _KeyState:
    values: dict[tuple[str, str], bytes] = field(default_factory=dict)
    """By store and name."""
    timers: dict[str, int] = field(default_factory=dict)


class MemoryState:
    """One clock stands for both, and nothing expires."""

    def __init__(self) -> None:
        self.tables: dict[tuple[str, bytes], bytes] = {}
        self._keys: dict[bytes, _KeyState] = {}
        self._time = 0
        self._present: Callable[[], _KeyState] = _KeyState

    def move_clock(self, time: int) -> None:
        self._time = max(self._time, time)

    def next_due(self) -> Timer | None:
        timers = (Timer(name, key, at) for key, state in self._keys.items() for name, at in state.timers.items())
        due = (timer for timer in timers if timer.at <= self._time)
        return min(due, key=lambda timer: (timer.at, timer.key, timer.name), default=None)

    @contextmanager
    def under_key(self, key: bytes) -> Iterator[None]:
        """Gives the block a copy of the key's state, and keeps that unless the block raises."""
        stored = self._keys.get(key, _KeyState())
        changed = _KeyState(stored.values.copy(), stored.timers.copy())
        with self._as_host(lambda: changed):
            yield
        self._keys[key] = changed

    @contextmanager
    def without_key(self, refusal: Exception) -> Iterator[None]:
        """In the block, a store or a timer raises `refusal`."""

        def refuse() -> _KeyState:
            raise refusal

        with self._as_host(refuse):
            yield

    @contextmanager
    def _as_host(self, present: Callable[[], _KeyState]) -> Iterator[None]:
        self._present = present
        before = _state.host
        _state.host = self
        try:
            yield
        finally:
            _state.host = before

    def get(self, store: str, name: str) -> bytes | None:
        return self._present().values.get((store, name))

    def put(self, store: str, name: str, value: bytes) -> None:
        self._present().values[store, name] = value

    def delete(self, store: str, name: str) -> None:
        self._present().values.pop((store, name), None)

    def set_timer(self, name: str, clock: Clock, at: int) -> None:
        self._present().timers[name] = at

    def cancel_timer(self, name: str) -> None:
        self._present().timers.pop(name, None)

    def now(self, clock: Clock) -> int:
        return self._time

    def lookup(self, table: str, key: bytes) -> bytes | None:
        return self.tables.get((table, key))
