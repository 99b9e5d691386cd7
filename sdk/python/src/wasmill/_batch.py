"""Calls a batch function, and answers for each of its messages or for all of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from ._answer import Finish, done, failed
from ._failure import Failure, Reject, Retry, Unavailable
from ._pack import messages
from ._record import Message, Output

Outcome: TypeAlias = Output | Iterable[Output] | Failure | None
"""What became of one message of a batch: its outputs, or a failure that is returned and not raised."""

HandleBatch = Callable[[list[Message]], object]

_ALL = 0xFFFFFFFF


def serve(pack: bytes, handle_batch: HandleBatch, finish: Finish) -> None:
    """Answers `pack` as one batch. An exception that is no failure passes through."""
    for index, answer in _answers(handle_batch, list(messages(pack))):
        finish(index, answer)


def serve_singly(pack: bytes, handle_batch: HandleBatch, finish: Finish) -> None:
    """Answers each message of `pack` as a batch of its own, until `finish` says to stop."""
    for index, message in enumerate(messages(pack)):
        [(_, answer)] = _answers(handle_batch, [message])
        if not finish(index, answer):
            return


def call(handle_batch: HandleBatch, batch: list[Message]) -> list[object] | None:
    """An outcome for each message, or `None` if all are done. A failure of all passes through."""
    # The function may change the list that it is given.
    size = len(batch)
    result = handle_batch(batch)
    if result is None:
        return None
    if isinstance(result, Failure):
        raise TypeError(f"`handle_batch` must raise a {type(result).__name__} that is for all messages, not return it")
    if not isinstance(result, Iterable) or isinstance(result, str | bytes | dict):
        raise TypeError(f"`handle_batch` must return an outcome for each message or None, not {type(result).__name__}")
    outcomes = list(result)
    if len(outcomes) != size:
        raise ValueError(f"the batch handler returned {len(outcomes)} results for {size} messages")
    return outcomes


def _answers(handle_batch: HandleBatch, batch: list[Message]) -> Iterator[tuple[int, bytes]]:
    try:
        outcomes = call(handle_batch, batch)
    except (Reject, Retry, Unavailable) as failure:
        yield _ALL, _failed(failure)
        return
    if outcomes is None:
        yield _ALL, done(None)
    else:
        yield from enumerate(map(_answer, outcomes))


def _answer(outcome: object) -> bytes:
    if isinstance(outcome, (Reject, Retry, Unavailable)):
        return _failed(outcome)
    try:
        return done(outcome)
    except (Reject, Retry, Unavailable) as failure:
        # The outcome was a generator, which has run only now.
        return _failed(failure)


def _failed(failure: Reject | Retry | Unavailable) -> bytes:
    # A caught failure leads to the frame that lists it. That cycle would keep the whole batch until a collection.
    failure.__traceback__ = failure.__cause__ = failure.__context__ = None
    return failed(failure)
