"""componentize-py saves the interpreter's memory after the imports, and an instance has no files to import more."""

import gc
import importlib
import importlib.util
import linecache
import random
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from . import _crash

# What the standard library imports only on first use.
_LATE_IMPORTS = [
    "_colorize",  # traceback
    "_strptime",  # datetime.strptime
    "ast",  # traceback
    "copy",  # dataclasses.asdict
    "encodings.ascii",
    "encodings.cp1252",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.punycode",
    "encodings.raw_unicode_escape",
    "encodings.unicode_escape",
    "encodings.utf_8",
    "encodings.utf_8_sig",
    "encodings.utf_16",
    "encodings.utf_16_be",
    "encodings.utf_16_le",
    "encodings.utf_32",
    "encodings.utf_32_be",
    "encodings.utf_32_le",
    "heapq",  # Counter.most_common
    "tokenize",  # linecache
    "unicodedata",  # traceback, re
    "warnings",
]


def load_handler() -> ModuleType:
    """Imports `handler.py`, with the project's `vendor` folder on the path. Runs at build time."""
    for name in _LATE_IMPORTS:
        with suppress(ModuleNotFoundError):  # The private ones come and go between versions of Python.
            importlib.import_module(name)
    spec = importlib.util.find_spec("handler")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the project has no handler.py")
    project = Path(spec.origin).parent
    vendor = project / "vendor"
    # Ahead of a virtual environment that happens to be active.
    sys.path.insert(sys.path.index(str(project)) + 1 if str(project) in sys.path else 0, str(vendor))
    try:
        module = importlib.import_module("handler")
    except ModuleNotFoundError as error:
        _crash.explain_lacking(error)
        raise
    for loaded in list(sys.modules.values()):
        file = getattr(loaded, "__file__", None)
        if isinstance(file, str) and Path(file).is_relative_to(project) and not Path(file).is_relative_to(vendor):
            _keep_source(file)
    return module


def _keep_source(file: str) -> None:
    """Lets a traceback quote the author's lines. linecache never drops an entry that has no modification time."""
    if lines := linecache.getlines(file):
        linecache.cache[file] = (0, None, lines, file)


def freeze() -> None:
    """Hides what the build made from the cyclic collector, whose visits would copy the snapshot's shared pages."""
    gc.collect()
    gc.freeze()


def thaw() -> None:
    """Runs on each new instance, which would otherwise draw the same numbers as every other."""
    random.seed()
