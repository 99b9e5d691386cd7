"""JSON in C, from the SDK's `speedups` folder. `wasmill build` compiles it in if it finds clang.

Each function returns `NotImplemented` for whatever it leaves to the Python code, which gives the same results.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

parse: Callable[[bytes | None, Callable[[str], object]], Any]
split: Callable[[bytes | None], Any]
write: Callable[[object, Callable[[object], object]], Any]


def _decline(first: object, second: object = None) -> Any:
    return NotImplemented


try:
    _module = import_module("_wasmill_speedups")
except ModuleNotFoundError:
    parse = split = write = _decline
else:
    parse, split, write = _module.parse, _module.split, _module.write
