"""Write wasmill handlers in Python.

A project's `handler.py` defines `handle(settings, message)`, or `handle(message)` if it has no settings:

    @dataclass
    class Settings:
        greeting: str

    def handle(settings: Settings, message: Message) -> list[Output]:
        return [message.to_output().with_value(f"{settings.greeting}, {message.text()}")]

It returns a list of outputs, one output or `None`, or it yields outputs.

Each instance reads the subscription's `settings` into the annotated type, or into a `dict` if there is no annotation.
That type, like one for `Message.json`, may be made of dataclasses, `str`, `int`, `float`, `bool`, `list[T]`,
`dict[str, T]`, unions, `None`, `Literal`, enums and `Any`. A field with a default is optional. An unknown key is an
error in settings, and is ignored in a message. For checks of your own, raise `ValueError` in `__post_init__`.

A batch handler defines `handle_batch(settings, messages)` instead. It returns an `Outcome` for each message, or
answers for all of them: it returns `None`, or raises a failure. To fail only one message, catch the failure and
return it as that message's outcome. If `handle` is defined too, it is called when there is no `[batch]`, and both
must take the same type of settings.

A handler that sets timers also defines `on_timer(settings, timer)`, or `on_timer(timer)`.

Top-level code runs once, during the build. So `log` and `count` do not reach the engine from there, and a
`random.Random()` made there gives every instance the same numbers. The `random` module's own generator is reseeded.
A codec is a module too: for one beyond ASCII, Latin-1, cp1252, UTF-8, UTF-16, UTF-32, IDNA and the escape codecs, add
a top-level line such as `import encodings.koi8_r`.

`logging` goes to the engine's log from `INFO` up, unless you give the root logger a handler.

A handler is a plain function, so its tests run in Python 3.11 or later, with the help of `wasmill.testing`.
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
