"""For a handler's native tests: its logs and counters, stand-ins for HTTP and state, and the outcomes of a batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar, cast, overload

from . import _answer, _batch, _exchange
from ._exchange import Request, Response
from ._failure import Failure, Reject, Retry, Unavailable
from ._host import Level, recorder
from ._memory_state import MemoryState
from ._record import Message, Output
from ._state import PresentData, Timer, cancel_timer, to_milliseconds, to_present_bytes

__all__ = ["State", "run_batch", "stub_http", "take_counters", "take_logs"]

S = TypeVar("S")


@overload
def run_batch(
    handle_batch: Callable[[list[Message]], object], messages: list[Message], /
) -> list[list[Output] | Failure]: ...


@overload
def run_batch(
    handle_batch: Callable[[S, list[Message]], object], settings: S, messages: list[Message], /
) -> list[list[Output] | Failure]: ...


def run_batch(handle_batch: Callable[..., object], /, *arguments: Any) -> list[list[Output] | Failure]:
    """Calls a batch function, and gives each message's outputs or failure. An answer for all is repeated for each.

    What would be a fault in the engine, such as a list of the wrong length, is raised.
    """
    *settings, messages = arguments
    try:
        outcomes = _batch.call(lambda batch: handle_batch(*settings, batch), list(messages))
    except (Reject, Retry, Unavailable) as failure:
        return [failure for _ in messages]
    return [[] for _ in messages] if outcomes is None else [_checked(outcome) for outcome in outcomes]


def _checked(outcome: object) -> list[Output] | Failure:
    if isinstance(outcome, Reject | Retry | Unavailable):
        return outcome
    try:
        return _outputs(outcome)
    except (Reject, Retry, Unavailable) as failure:
        return failure


def _outputs(result: object) -> list[Output]:
    outputs = [] if result is None else _answer.listed(result)
    # Raises unless all are outputs that can be written.
    _answer.done(outputs)
    return cast(list[Output], outputs)


class State:
    """Stores, timers and tables in memory. One clock, which starts at 0, stands for both, and nothing expires."""

    def __init__(self) -> None:
        self._memory = MemoryState()

    def fill_table(self, table: str, key: PresentData, value: PresentData | None) -> None:
        """Sets a table's value for `key`, or removes it if that is `None`."""
        place = table, to_present_bytes(key, "a table's key")
        if value is None:
            self._memory.tables.pop(place, None)
        else:
            self._memory.tables[place] = to_present_bytes(value, "a table's value")

    @overload
    def run(self, handle: Callable[[Message], object], message: Message, /) -> list[Output]: ...

    @overload
    def run(self, handle: Callable[[S, Message], object], settings: S, message: Message, /) -> list[Output]: ...

    def run(self, handle: Callable[..., object], /, *arguments: Any) -> list[Output]:
        """Calls a handler with the state of the message's key, and keeps its changes unless it raises.

        The clock moves on to the message's timestamp, but only `advance_to` fires timers.
        """
        memory = self._memory
        message: Message = arguments[-1]
        memory.move_clock(message.timestamp or 0)
        key = message.key
        with memory.without_key(Reject("the message has no key")) if key is None else memory.under_key(key):
            return _outputs(handle(*arguments))

    @overload
    def run_batch(
        self, handle_batch: Callable[[list[Message]], object], messages: list[Message], /
    ) -> list[list[Output] | Failure]: ...

    @overload
    def run_batch(
        self, handle_batch: Callable[[S, list[Message]], object], settings: S, messages: list[Message], /
    ) -> list[list[Output] | Failure]: ...

    def run_batch(self, handle_batch: Callable[..., object], /, *arguments: Any) -> list[list[Output] | Failure]:
        """Like the function `run_batch`, with the tables."""
        for message in arguments[-1]:
            self._memory.move_clock(message.timestamp or 0)
        with self._memory.without_key(TypeError("a batch can use tables, but neither stores nor timers")):
            return run_batch(handle_batch, *arguments)

    @overload
    def advance_to(self, on_timer: Callable[[Timer], object], time: int | datetime, /) -> list[Output]: ...

    @overload
    def advance_to(
        self, on_timer: Callable[[S, Timer], object], settings: S, time: int | datetime, /
    ) -> list[Output]: ...

    def advance_to(self, on_timer: Callable[..., object], /, *arguments: Any) -> list[Output]:
        """Moves the clock on, fires the timers that are due by then, the earliest first, and gives all their outputs.

        What `on_timer` raises is raised, and that timer stays set.
        """
        *settings, time = arguments
        self._memory.move_clock(to_milliseconds(time))
        outputs: list[Output] = []
        while timer := self._memory.next_due():
            with self._memory.under_key(timer.key):
                cancel_timer(timer.name)
                outputs += _outputs(on_timer(*settings, timer))
        return outputs


def take_logs() -> list[tuple[Level, str]]:
    """The lines given to `log` since the last call, up to the latest 10,000."""
    logs = list(recorder.logs)
    recorder.logs.clear()
    return logs


def take_counters() -> dict[str, int]:
    """The amounts given to `count` since the last call."""
    counters = dict(recorder.counters)
    recorder.counters.clear()
    return counters


@contextmanager
def stub_http(answer: Response | Callable[[Request], Response]) -> Iterator[list[Request]]:
    """Answers each request made within the block, and gives the list to which they are added.

    To play a network failure, pass a function that raises `Unavailable` or `Retry`.
    """
    requests: list[Request] = []

    def send(request: Request) -> Response:
        requests.append(request)
        return answer if isinstance(answer, Response) else answer(request)

    before, _exchange.send = _exchange.send, send
    try:
        yield requests
    finally:
        _exchange.send = before
