"""Write wasmill handlers in Python.

A project's `handler.py` defines `handle(settings, message)`, or `handle(message)` if it has no settings:

    @dataclass
    class Settings:
        greeting: str

    def handle(settings: Settings, message: Message) -> list[Output]:
        return [message.to_output().with_value(f"{settings.greeting}, {message.text()}")]

A batch handler defines `handle_batch(settings, messages)` instead. It returns an `Outcome` for each message, or
answers for all of them: it returns `None`, or raises a failure.

A handler that sets timers also defines `on_timer(settings, timer)`, or `on_timer(timer)`.

A handler is a plain function, so its tests run in any Python.
"""

from . import http
from ._batch import Outcome
from ._failure import Failure, Reject, Retry, Unavailable
from ._host import Level, count, log
from ._record import Header, Message, Output
from ._state import Clock, Store, Table, Timer, cancel_timer
from ._view import View

__all__ = [
    "Clock",
    "Failure",
    "Header",
    "Level",
    "Message",
    "Outcome",
    "Output",
    "Reject",
    "Retry",
    "Store",
    "Table",
    "Timer",
    "Unavailable",
    "View",
    "cancel_timer",
    "count",
    "http",
    "log",
]
