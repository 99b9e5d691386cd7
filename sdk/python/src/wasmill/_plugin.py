"""The author's `handle` function: its signature, its settings and its calls."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, get_type_hints

from . import _json
from ._answer import done, failed
from ._failure import Reject, Retry, Unavailable
from ._pack import messages
from ._record import Message
from ._shape import reader

Handle = Callable[[Message], object]
Finish = Callable[[int, bytes], bool]


@dataclass
class _NoSettings:
    pass


class Plugin:
    """Made while the handler is built, so that a wrong signature fails the build."""

    def __init__(self, module: ModuleType) -> None:
        usage = "handler.py must define `handle(settings, message)` or `handle(message)`"
        handle = getattr(module, "handle", None)
        if not callable(handle):
            raise TypeError(usage)
        if inspect.iscoroutinefunction(handle) or inspect.isasyncgenfunction(handle):
            raise TypeError(f"{usage}, without `async`")
        parameters = list(inspect.signature(handle).parameters)
        if len(parameters) not in (1, 2):
            raise TypeError(f"{usage}, not `handle({', '.join(parameters)})`")
        self._handle: Callable[..., object] = handle
        self._takes_settings = len(parameters) == 2
        shape: Any = get_type_hints(handle).get(parameters[0], Any) if self._takes_settings else _NoSettings
        self._read_settings = reader(shape, closed=True)

    def bind(self, settings: str) -> Handle:
        """Raises `ValueError` if the settings do not fit."""
        value = self._read_settings(_json.parse(settings))
        handle = self._handle
        # Not `partial`: a call from Python to Python stays in the interpreter's loop, which is cheaper.
        return (lambda message: handle(value, message)) if self._takes_settings else handle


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
