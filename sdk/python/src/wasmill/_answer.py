"""Writes what became of one message in the contract's layout."""

from collections.abc import Callable, Iterable
from struct import Struct

from ._failure import Reject, Retry, Unavailable
from ._host import encodable
from ._pack import ABSENT, NO_TIMESTAMP
from ._record import Output, to_bytes

Finish = Callable[[int, bytes], bool]

_DONE = 0
_RETRY = 1
_REJECT = 2
_UNAVAILABLE = 3

_NO_PARTITION = -(2**31)
_NO_WAIT = 2**32 - 1

_done_head = Struct("<II").pack
_output_head = Struct("<qiiiiI").pack
_header_head = Struct("<ii").pack
_failure_head = Struct("<III").pack
_NO_OUTPUTS = _done_head(_DONE, 0)
_ONE_OUTPUT = _done_head(_DONE, 1)


def done(result: object) -> bytes:
    """The answer for what `handle` returned or yielded. Raises `TypeError` unless that is outputs or `None`."""
    if result is None:
        return _NO_OUTPUTS
    outputs = result if type(result) is list else listed(result)
    parts = [_ONE_OUTPUT if len(outputs) == 1 else _done_head(_DONE, len(outputs))]
    for output in outputs:
        if not isinstance(output, Output):
            raise TypeError(f"the handler gave a {type(output).__name__} where an Output belongs")
        # The fields can be assigned to, so they may no longer be bytes.
        key = output.key
        if key is not None and type(key) is not bytes:
            key = to_bytes(key)
        value = output.value
        if type(value) is not bytes:
            value = to_bytes(value)
        topic = None if output.topic is None else _text("topic", output.topic)
        headers = _headers(output) if output.headers else ()
        head = _output_head(
            NO_TIMESTAMP if output.timestamp is None else _integer("timestamp", output.timestamp, 64),
            _NO_PARTITION if output.partition is None else _integer("partition", output.partition, 32),
            ABSENT if topic is None else len(topic),
            ABSENT if key is None else len(key),
            ABSENT if value is None else len(value),
            len(headers),
        )
        parts.append(head)
        if topic:
            parts.append(topic)
        if key:
            parts.append(key)
        if headers:
            parts += headers
        if value:
            parts.append(value)
    return b"".join(parts)


def failed(failure: Reject | Retry | Unavailable) -> bytes:
    reason = encodable(failure.reason).encode()
    if isinstance(failure, Reject):
        return _failure_head(_REJECT, _NO_WAIT, len(reason)) + reason
    kind = _RETRY if isinstance(failure, Retry) else _UNAVAILABLE
    wait = _NO_WAIT if failure.after_ms is None else min(failure.after_ms, _NO_WAIT - 1)
    return _failure_head(kind, wait, len(reason)) + reason


def listed(result: object) -> list[object]:
    if isinstance(result, Output):
        return [result]
    if not isinstance(result, Iterable) or isinstance(result, str | bytes | dict):
        raise TypeError(f"the handler must give outputs or None for a message, not {type(result).__name__}")
    return list(result)


def _headers(output: Output) -> list[bytes]:
    headers = []
    for name, data in output.headers:
        key = _text("header key", name)
        value = to_bytes(data)
        headers.append(_header_head(len(key), ABSENT if value is None else len(value)) + key + (value or b""))
    return headers


def _text(name: str, value: object) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"an output's {name} must be a str, not {type(value).__name__}")
    return value.encode()


def _integer(name: str, value: object, bits: int) -> int:
    limit = 1 << bits - 1
    if not isinstance(value, int) or not -limit <= value < limit:
        raise TypeError(f"an output's {name} must be an int of {bits} bits, not {value!r}")
    # The least number would read as absent. The engine refuses any negative one, so it is moved by one.
    return max(value, 1 - limit)
