"""Between `plugin.wit` and the SDK's own types. componentize-py imports this, and generates `wit_world` for it."""

import logging
import os
from typing import NoReturn

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import host, state

from . import _batch, _crash, _exchange, _host, _plugin, _snapshot, _state, _wasi_http
from ._host import Level, encodable

logging.root.setLevel(logging.INFO)
_PLUGIN = _plugin.Plugin(_snapshot.load_handler())
_handle: _plugin.Handle | None
_handle_batch: _batch.HandleBatch | None
_handle_timer: _plugin.Handle


class _Engine:
    def log(self, level: Level, text: str) -> None:
        host.log(host.Level[level.name], text)

    def count(self, name: str, amount: int) -> None:
        host.count(name, amount)


class _EngineState:
    get = staticmethod(state.get)
    put = staticmethod(state.put)
    delete = staticmethod(state.delete)
    cancel_timer = staticmethod(state.cancel_timer)
    lookup = staticmethod(state.lookup)

    def set_timer(self, name: str, clock: _state.Clock, at: int) -> None:
        state.set_timer(name, state.Clock[clock.name], at)

    def now(self, clock: _state.Clock) -> int:
        return state.now(state.Clock[clock.name])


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
        global _handle, _handle_batch, _handle_timer
        _snapshot.thaw()
        _host.sink = _Engine()
        _state.host = _EngineState()
        _exchange.send = _wasi_http.send
        if not logging.root.handlers:
            logging.root.addHandler(_LogBridge())
        try:
            _handle, _handle_batch, _handle_timer = _PLUGIN.bind(settings)
        except ValueError as error:
            raise Err(encodable(str(error))) from None
        except BaseException as error:
            raise Err(encodable(_crash.report(error))) from None

    def handle(self, pack: bytes) -> None:
        try:
            if _handle is not None:
                _plugin.serve(pack, _handle, host.finish)
            elif _handle_batch is not None:
                _batch.serve_singly(pack, _handle_batch, host.finish)
        except BaseException as error:
            _abort(error)


class BatchHandler(exports.BatchHandler):
    def takes_batches(self) -> bool:
        return _handle_batch is not None

    def handle_batch(self, pack: bytes) -> None:
        assert _handle_batch is not None, "the engine asks `takes_batches` first"
        try:
            _batch.serve(pack, _handle_batch, host.finish)
        except BaseException as error:
            _abort(error)


class TimerHandler(exports.TimerHandler):
    def handle_timer(self, pack: bytes) -> None:
        try:
            _plugin.serve(pack, _handle_timer, host.finish)
        except BaseException as error:
            _abort(error)


def _abort(error: BaseException) -> NoReturn:
    """Traps. Left to the bindings, the exception would be buried under their own panic message."""
    _host.log(Level.ERROR, _crash.report(error))
    os.abort()


_snapshot.freeze()
