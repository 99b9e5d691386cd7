"""Between `plugin.wit` and the SDK's own types. componentize-py imports this, and generates `wit_world` for it."""

import logging
import os
from typing import NoReturn

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import handler as wire
from wit_world.imports import host

from . import _crash, _exchange, _host, _plugin, _snapshot, _wasi_http
from ._failure import Reject, Retry, Unavailable
from ._host import Level, encodable
from ._record import Message, Output, to_bytes

logging.root.setLevel(logging.INFO)
_PLUGIN = _plugin.Plugin(_snapshot.load_handler())
_handle: _plugin.Handle


class _Engine:
    def log(self, level: Level, text: str) -> None:
        host.log(host.Level[level.name], text)

    def count(self, name: str, amount: int) -> None:
        host.count(name, amount)


class _LogBridge(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The levels of `logging` are 10, 20, 30 and 40, and the SDK's are 0 to 3.
        level = Level(min(max(record.levelno // 10 - 1, 0), 3))
        try:
            _host.log(level, self.format(record))
        except Exception:
            self.handleError(record)


class Handler(exports.Handler):
    def init(self, settings: str) -> None:
        global _handle
        _snapshot.thaw()
        _host.sink = _Engine()
        _exchange.send = _wasi_http.send
        if not logging.root.handlers:
            logging.root.addHandler(_LogBridge())
        try:
            _handle = _PLUGIN.bind(settings)
        except ValueError as error:
            raise Err(encodable(str(error))) from None
        except BaseException as error:
            raise Err(encodable(_crash.report(error))) from None

    def handle(self, message: wire.Message) -> list[wire.Output]:
        failure: wire.Failure
        try:
            return [_output(output) for output in _plugin.outputs(_handle(_message(message)))]
        except Reject as error:
            failure = wire.Failure_Reject(encodable(error.reason))
        except Retry as error:
            failure = wire.Failure_Retry(wire.Retry(encodable(error.reason), error.after_ms))
        except Unavailable as error:
            failure = wire.Failure_Unavailable(wire.Retry(encodable(error.reason), error.after_ms))
        except BaseException as error:
            _abort(error)
        raise Err(failure)


def _message(message: wire.Message) -> Message:
    return Message(
        message.value,
        key=message.key,
        headers=[(header.key, header.value) for header in message.headers],
        topic=message.topic,
        partition=message.partition,
        offset=message.offset,
        timestamp=message.timestamp,
        attempt=message.attempt,
    )


def _output(output: Output) -> wire.Output:
    # The fields can be assigned to, so they may no longer be bytes.
    headers = [wire.Header(key, to_bytes(value)) for key, value in output.headers]
    key, value = to_bytes(output.key), to_bytes(output.value)
    return wire.Output(output.topic, output.partition, output.timestamp, key, value, headers)


def _abort(error: BaseException) -> NoReturn:
    """Traps. Left to the bindings, the exception would be buried under their own panic message."""
    _host.log(Level.ERROR, _crash.report(error))
    os.abort()
