"""The author's `handle`, `handle_batch` and `on_timer` functions: their signatures, their settings and their calls."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, NoReturn, get_type_hints

from . import _json
from ._answer import Finish, done, failed
from ._batch import HandleBatch
from ._failure import Reject, Retry, Unavailable
from ._pack import messages
from ._record import Message
from ._shape import reader
from ._state import timer_of

Handle = Callable[[Message], object]

_USAGE = "handler.py must define `handle(settings, message)` or `handle_batch(settings, messages)`"
_NO_TIMER_FUNCTION = (
    "a timer is due, and the handler has no function for it: in handler.py, define `on_timer(timer)`, "
    "or `on_timer(settings, timer)` with the same type of settings as `handle`, without `async`"
)


@dataclass
class _NoSettings:
    pass


class _Function:
    """One of the author's functions. Raises `TypeError` if it is missing or has a wrong signature."""

    def __init__(self, module: ModuleType, name: str) -> None:
        function = getattr(module, name, None)
        if not callable(function):
            raise TypeError(_USAGE)
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{_USAGE}, without `async`")
        parameters = list(inspect.signature(function).parameters)
        if len(parameters) not in (1, 2):
            raise TypeError(f"{_USAGE}, with or without `settings`, not `{name}({', '.join(parameters)})`")
        self._function: Callable[..., object] = function
        self.shape: Any = get_type_hints(function).get(parameters[0], Any) if len(parameters) == 2 else _NoSettings

    def bind(self, settings: object) -> Callable[[Any], object]:
        function = self._function
        # Not `partial`: a call from Python to Python stays in the interpreter's loop, which is cheaper.
        return function if self.shape is _NoSettings else lambda given: function(settings, given)


class Bound(NamedTuple):
    """The functions with their settings. There is at least one of the first two."""

    handle: Handle | None
    handle_batch: HandleBatch | None
    handle_timer: Handle
    """Takes the message that stands for a timer."""


class Plugin:
    """Made while the handler is built, so that a wrong signature fails the build."""

    def __init__(self, module: ModuleType) -> None:
        self._handle: _Function | None = None
        self._handle_batch: _Function | None = None
        if hasattr(module, "handle"):
            main = self._handle = _Function(module, "handle")
            # Beside `handle`, a `handle_batch` that does not match it is just a helper with that name.
            with suppress(TypeError, ValueError, NameError):
                batch = _Function(module, "handle_batch")
                self._handle_batch = batch if batch.shape == main.shape else None
        else:
            main = self._handle_batch = _Function(module, "handle_batch")
        self._on_timer = _timer_function(module, main.shape)
        self._read_settings = reader(main.shape, closed=True)

    def bind(self, settings: str) -> Bound:
        """Raises `ValueError` if the settings do not fit."""
        value = self._read_settings(_json.parse(settings))
        return Bound(
            handle=self._handle.bind(value) if self._handle else None,
            handle_batch=self._handle_batch.bind(value) if self._handle_batch else None,
            handle_timer=_for_timers(self._on_timer.bind(value)) if self._on_timer else _lack_timer_function,
        )


def _timer_function(module: ModuleType, settings: object) -> _Function | None:
    """An `on_timer` that does not fit may be just a helper with that name, so only a timer that is due fails."""
    with suppress(Exception):
        function = _Function(module, "on_timer")
        if function.shape in (settings, Any, _NoSettings):
            return function
    return None


def _for_timers(on_timer: Callable[[Any], object]) -> Handle:
    return lambda message: on_timer(timer_of(message))


def _lack_timer_function(message: Message) -> NoReturn:
    raise TypeError(_NO_TIMER_FUNCTION)


def serve(pack: bytes, handle: Handle, finish: Finish) -> None:
    """Answers the messages of `pack` until `finish` says to stop. An exception that is no failure passes through."""
    index = 0
    for message in messages(pack):
        try:
            answer = done(handle(message))
        except (Reject, Retry, Unavailable) as failure:
            answer = failed(failure)
        if not finish(index, answer):
            return
        index += 1  # noqa: SIM113 - `enumerate` costs a pack of one message more than this does
