"""Strict JSON in, compact JSON out, with each number as it was written."""

import dataclasses
import json
import re
from _json import encode_basestring, make_encoder, make_scanner
from enum import Enum
from math import isfinite
from typing import Any, NoReturn, Self, cast

from . import _speedups

_JSON_TYPES = (str, int, float, list, tuple, dict)

# How many `Written` numbers exist. Not kept on the class, since each change to a class empties Python's caches for it.
_written_alive = 0


class Verbatim:
    """A value that is JSON already."""

    __slots__ = ()

    def to_json(self) -> bytes:
        raise NotImplementedError


class _VerbatimFound(Exception):
    """Stops the standard encoder, which has no way to copy JSON into what it writes."""


class Written:
    """A number that Python would spell otherwise, such as 19.90. Any arithmetic on it gives a plain one."""

    text: str

    def spelt(self, text: str) -> Self:
        global _written_alive
        self.text = text
        _written_alive += 1
        return self

    def __del__(self) -> None:
        global _written_alive
        _written_alive -= 1

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return parse, (self.text,)


# Libraries such as `statistics` make their results with `type(number)(...)`, which must give a plain one.
class WrittenFloat(Written, float):
    def __new__(cls, *arguments: Any) -> Any:
        return float(*arguments)


class WrittenInt(Written, int):
    def __new__(cls, *arguments: Any) -> Any:
        return int(*arguments)


def kind_of(value: object) -> type:
    """The type of a parsed value."""
    kind = type(value)
    return float if kind is WrittenFloat else int if kind is WrittenInt else kind


def _float(text: str) -> float:
    number = float(text)
    return number if repr(number) == text else float.__new__(WrittenFloat, number).spelt(text)


def _int(text: str) -> int:
    return int.__new__(WrittenInt, 0).spelt(text) if text == "-0" else int(text)


def number(text: str) -> float:
    """The value of any JSON number."""
    return _float(text) if "." in text or "e" in text or "E" in text else _int(text)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


def _plain(value: object) -> object:
    if isinstance(value, Verbatim):
        raise _VerbatimFound
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return value.value
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


# Made once: `json.loads` makes a new one on each call that passes an option.
_decoder = json.JSONDecoder(parse_constant=_refuse, parse_float=_float)
_slow_decoder = json.JSONDecoder(parse_constant=_refuse, parse_float=_float, parse_int=_int)
_NEGATIVE_ZERO = re.compile(r"-0(?![\w.-])")

# The decoder's C code, without the Python around it.
_scan = make_scanner(cast(Any, _decoder))

# Checks the value at a position, and gives it with its end. Its numbers are not converted, and are of no use.
skim = make_scanner(cast(Any, json.JSONDecoder(parse_constant=_refuse, parse_float=len, parse_int=len)))


def parse(text: str) -> Any:
    if _NEGATIVE_ZERO.search(text):
        return _slow_decoder.decode(text)
    try:
        value, end = _scan(text, 0)
        if end == len(text) or not text[end:].strip(" \t\n\r"):
            return value
    except StopIteration:
        pass
    # It skips white space at the start, and words the errors.
    return _decoder.decode(text)


def write(value: object) -> bytes:
    if isinstance(value, Verbatim):
        return value.to_json()
    data: bytes = _speedups.write(value, _simplify)
    return _write(value) if data is NotImplemented else data


def _simplify(value: object) -> object:
    """For what the speedups cannot write: its JSON as bytes, or a dict to write in its place."""
    if isinstance(value, Written):
        return value.text.encode()
    if isinstance(value, Verbatim):
        return value.to_json()
    # A dataclass that extends a JSON type is written as that type.
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, _JSON_TYPES)
    return _plain(value) if is_record else _write(value)


def _write(value: object) -> bytes:
    try:
        # The standard encoder is faster, but cannot be told how to spell a number.
        text = _with_spellings(value) if _written_alive else _encode(value)
    except _VerbatimFound:
        text = _with_spellings(value)
    # A lone surrogate becomes `\udXXX`, which is also how JSON spells it.
    return text.encode("utf-8", "backslashreplace")


def _encode(value: object) -> str:
    """`json.dumps`, compact and strict, without the Python around its C code."""
    # The dict is for finding circular values, which on WebAssembly would trap before Python raised `RecursionError`.
    encode = make_encoder({}, _plain, encode_basestring, None, ":", ",", False, False, False)
    return "".join(encode(value, 0))


def _with_spellings(value: object) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, Written):
        return value.text
    if type(value) is int:
        return repr(value)
    if isinstance(value, dict):
        return "{" + ",".join([f"{_key(key)}:{_with_spellings(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([_with_spellings(item) for item in value]) + "]"
    if type(value) is float and isfinite(value):
        return repr(value)
    if value is None or isinstance(value, _JSON_TYPES):
        return _encode(value)
    if isinstance(value, Verbatim):
        return value.to_json().decode()
    return _with_spellings(_plain(value))


def _key(key: object) -> str:
    return encode_basestring(key) if isinstance(key, str) else _encode({key: 0})[1:-3]
