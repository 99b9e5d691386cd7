"""Versions of the handler tests/handlers/probe, made by overwriting the marks in its file."""

import hashlib
import itertools
import random
import re
from pathlib import Path

from faults.rig.watch import require


def short_hash(wasm: bytes) -> str:
    """What logs and metrics call this file."""
    return hashlib.sha256(wasm).hexdigest()[:12]


def version_of(wasm: bytes) -> bytes:
    """What this file writes in the header `version`."""
    found = re.search(rb"<version:(\d{4})>", wasm)
    assert found, "every version of the probe has the mark"
    return found[1]


def padded(wasm: bytes, size: int) -> bytes:
    """With a custom section of this many bytes, which do not compress."""
    section = b"\x03pad" + random.Random(0).randbytes(size)
    length = bytes((len(section) >> 7 * index) & 0x7F | (0x80 if index < 4 else 0) for index in range(5))
    return wasm + b"\0" + length + section


class Probe:
    def __init__(self, path: Path) -> None:
        self.original = path.read_bytes()
        self._numbers = itertools.count(1)

    def new_version(self, flaw: str = "none") -> bytes:
        """One that no node has seen. The flaw `crash` traps, `slow` burns fuel, and `fixed` mends `unmended`."""
        wasm = self.original
        marks = {"<version:0000>": f"<version:{next(self._numbers):04}>", "<flaw:none >": f"<flaw:{flaw:5}>"}
        for old, new in marks.items():
            require(old.encode() in wasm, f"the probe lacks the mark {old}")
            wasm = wasm.replace(old.encode(), new.encode(), 1)
        return wasm
