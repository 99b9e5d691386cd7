"""Checks parsed JSON against a type annotation, and builds the dataclasses that it names."""

import dataclasses
from collections.abc import Callable
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ._json import kind_of

Reader = Callable[[Any], Any]

_NAMES: dict[Any, str] = {
    NoneType: "null",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}


class Mismatch(ValueError):
    """The data does not fit the type. A type that JSON can never fit is a `TypeError` instead."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"`{path.removeprefix('.')}`: {problem}" if path else problem)
        self.problem = problem
        self.path = path

    def under(self, step: str) -> "Mismatch":
        return Mismatch(self.problem, step + self.path)


@cache
def reader(shape: Any, *, closed: bool) -> Reader:
    """A function from parsed JSON to `shape`. If `closed`, a key that its dataclass lacks is a mismatch."""
    origin, arguments = get_origin(shape), get_args(shape)
    if shape is Any or shape is object:
        return lambda value: value
    if shape is float:
        return _float
    if shape in _NAMES:
        return lambda value: _expect(shape, value)
    if origin is list and arguments:
        return _list(reader(arguments[0], closed=closed))
    if origin is dict and arguments and arguments[0] is str:
        return _dict(reader(arguments[1], closed=closed))
    if origin is Union or origin is UnionType:
        return _union(arguments, closed)
    if origin is Literal:
        return _choice([(choice, choice) for choice in arguments])
    if isinstance(shape, type) and issubclass(shape, Enum):
        return _choice([(member.value, member) for member in shape])
    if isinstance(shape, type) and dataclasses.is_dataclass(shape):
        return _dataclass(shape, closed)
    raise TypeError(f"{shape!r} cannot be read from JSON")


def _expect(kind: type, value: Any) -> Any:
    # Not `isinstance`, to which a boolean is an integer.
    if type(value) is not kind and kind_of(value) is not kind:
        raise Mismatch(f"expected {_NAMES[kind]}, found {_NAMES[kind_of(value)]}")
    return value


def _float(value: Any) -> Any:
    try:
        return float(value) if kind_of(value) is int else _expect(float, value)
    except OverflowError:
        raise Mismatch("the number is too large") from None


def _list(read_item: Reader) -> Reader:
    def read(value: Any) -> list[Any]:
        items: list[Any] = []
        for item in _expect(list, value):
            try:
                items.append(read_item(item))
            except Mismatch as mismatch:
                raise mismatch.under(f"[{len(items)}]") from None
        return items

    return read


def _dict(read_item: Reader) -> Reader:
    def read(value: Any) -> dict[str, Any]:
        items = {}
        for key, item in _expect(dict, value).items():
            try:
                items[key] = read_item(item)
            except Mismatch as mismatch:
                raise mismatch.under(f".{key}") from None
        return items

    return read


def _union(shapes: tuple[Any, ...], closed: bool) -> Reader:
    nullable = NoneType in shapes
    # `float` goes last, so that an integer stays one wherever that is allowed.
    ordered = sorted((shape for shape in shapes if shape is not NoneType), key=lambda shape: shape is float)
    readers = [reader(shape, closed=closed) for shape in ordered]

    def read(value: Any) -> Any:
        if value is None and nullable:
            return None
        mismatches = []
        for read_one in readers:
            try:
                return read_one(value)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        raise mismatches[0] if len(mismatches) == 1 else Mismatch("; or ".join(map(str, mismatches)))

    return read


def _choice(choices: list[tuple[Any, Any]]) -> Reader:
    def read(value: Any) -> Any:
        for written, meant in choices:
            if kind_of(value) is type(written) and value == written:
                return meant
        raise Mismatch("expected one of " + ", ".join(repr(written) for written, _ in choices))

    return read


def _dataclass(shape: Any, closed: bool) -> Reader:
    hints = get_type_hints(shape)
    fields = [field for field in dataclasses.fields(shape) if field.init]
    required = [f.name for f in fields if f.default is dataclasses.MISSING and f.default_factory is dataclasses.MISSING]
    readers: dict[str, Reader] = {}
    # A value of exactly its field's type needs no reader.
    kinds = {field.name: hints[field.name] for field in fields}

    def read(value: Any) -> Any:
        # Filled on first use, since a dataclass may contain itself.
        if not readers:
            readers.update({field.name: reader(hints[field.name], closed=closed) for field in fields})
        arguments = {}
        for key, item in (value if type(value) is dict else _expect(dict, value)).items():
            if type(item) is kinds.get(key):
                arguments[key] = item
            elif read_field := readers.get(key):
                try:
                    arguments[key] = read_field(item)
                except Mismatch as mismatch:
                    raise mismatch.under(f".{key}") from None
            elif closed:
                known = ", ".join(f"`{name}`" for name in readers)
                raise Mismatch(f"unknown field `{key}`, expected " + (f"one of {known}" if known else "none"))
        for name in required:
            if name not in arguments:
                raise Mismatch(f"missing field `{name}`")
        try:
            return shape(**arguments)
        except ValueError as error:  # From `__post_init__`.
            raise Mismatch(str(error)) from error

    return read
