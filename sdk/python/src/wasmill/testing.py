"""For a handler's native tests: what it has logged and counted, a stand-in for HTTP, and the outcomes of a batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, overload

from . import _answer, _batch, _exchange
from ._exchange import Request, Response
from ._failure import Failure, Reject, Retry, Unavailable
from ._host import Level, recorder
from ._record import Message, Output

__all__ = ["run_batch", "stub_http", "take_counters", "take_logs"]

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
        outputs = [] if outcome is None else _answer.listed(outcome)
    except (Reject, Retry, Unavailable) as failure:
        return failure
    # Raises unless all are outputs that can be written.
    _answer.done(outputs)
    return cast(list[Output], outputs)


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
