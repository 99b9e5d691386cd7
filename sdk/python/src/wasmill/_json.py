"""Strict JSON in, compact JSON out, with each number as it was written."""

import dataclasses
import json
import re
from _json import encode_basestring, make_encoder, make_scanner
from enum import Enum
from typing import Any, ClassVar, NoReturn, Self, cast


class Written:
    """A number that Python would spell otherwise, such as 19.90. Any arithmetic on it gives a plain one."""

    text: str
    alive: ClassVar[int] = 0

    def spelt(self, text: str) -> Self:
        self.text = text
        Written.alive += 1
        return self

    def __del__(self) -> None:
        Written.alive -= 1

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


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return value.value
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


# Made once: `json.loads` and `json.dumps` make a new one on each call that passes an option.
_decoder = json.JSONDecoder(parse_constant=_refuse, parse_float=_float)
_slow_decoder = json.JSONDecoder(parse_constant=_refuse, parse_float=_float, parse_int=_int)
_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
_NEGATIVE_ZERO = re.compile(r"-0(?![\w.-])")

# The C code inside them, without the Python around it. A circular value ends in `RecursionError` with no check.
_scan = make_scanner(cast(Any, _decoder))
_encode = make_encoder(None, _plain, encode_basestring, None, ":", ",", False, False, False)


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
    # The standard encoder is faster, but cannot be told how to spell a number.
    text = _with_spellings(value) if Written.alive else "".join(_encode(value, 0))
    # A lone surrogate becomes `\udXXX`, which is also how JSON spells it.
    return text.encode("utf-8", "backslashreplace")


def _with_spellings(value: object) -> str:
    if isinstance(value, Written):
        return value.text
    if value is None or isinstance(value, str | int | float):
        return _encoder.encode(value)
    if isinstance(value, list | tuple):
        return "[" + ",".join([_with_spellings(item) for item in value]) + "]"
    if isinstance(value, dict):
        return "{" + ",".join([f"{_key(key)}:{_with_spellings(item)}" for key, item in value.items()]) + "}"
    return _with_spellings(_plain(value))


def _key(key: object) -> str:
    return _encoder.encode(key) if isinstance(key, str) else _encoder.encode({key: 0})[1:-3]
