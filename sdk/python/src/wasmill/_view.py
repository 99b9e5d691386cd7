"""A JSON object whose fields stay as bytes until they are asked for."""

from itertools import accumulate
from typing import Any

from . import _json, _speedups
from ._failure import Reject

# From each key to its `"key":value`. Where a key repeats, all but the last are under the key and a position.
Members = dict[str | tuple[str, int], bytes]

_SPACE = " \t\n\r"

# The standard scanner recurses, and on WebAssembly runs out of stack before Python raises `RecursionError`.
_DEEPEST = 500
_DEPTH_STEPS = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1)
_NEITHER_BRACKET_NOR_QUOTE = bytes(byte for byte in range(256) if byte not in b'[]{}"')


class View(_json.Verbatim):
    """The top-level fields of a message's value, from `message.view()`. Write it with `with_json`.

    A field that is not set or removed keeps its bytes and its place.
    """

    __slots__ = ("_has_repeats", "_members")

    def __init__(self, members: Members, has_repeats: bool) -> None:
        self._members = members
        self._has_repeats = has_repeats

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __repr__(self) -> str:
        return f"View({self.to_json().decode()})"

    def get(self, key: str, default: Any = None) -> Any:
        """The field's value, parsed anew on each call. So a change to a list or a dict counts only once it is set."""
        member = self._members.get(key)
        if member is None:
            return default
        data = b"{" + member + b"}"
        parsed = _speedups.parse(data, _json.number)
        if parsed is NotImplemented:
            try:
                parsed = _json.parse(data.decode())
            except (ValueError, RecursionError) as error:
                raise Reject(f"the value is not the expected JSON: {error}") from error
        return parsed[key]

    def set(self, key: str, value: object) -> None:
        """Replaces the field in its place, or adds it at the end. `value` is written now, as `with_json` would."""
        if not isinstance(key, str):
            raise TypeError(f"a field's key must be a str, not {type(key).__name__}")
        try:
            member = _json.write({key: value})[1:-1]
        except (ValueError, RecursionError) as error:
            raise Reject(f"the value cannot be written as JSON: {error}") from error
        if self._has_repeats:
            self._merge_repeats(key)
        self._members[key] = member

    def remove(self, key: str) -> None:
        """Removes the field, if it is there."""
        if self._has_repeats:
            self._merge_repeats(key)
        self._members.pop(key, None)

    def to_json(self) -> bytes:
        return b"{" + b",".join(self._members.values()) + b"}"

    def _merge_repeats(self, key: str) -> None:
        """Leaves one field with this key, in the place of the first."""
        self._members = {
            name if isinstance(name, str) or name[0] != key else key: member for name, member in self._members.items()
        }


def read_view(text: str) -> View:
    """What `_speedups.split` does, for any text. Raises `ValueError` unless it is an object."""
    if _is_too_deep(text):
        raise ValueError(f"it is nested more than {_DEEPEST} levels deep")
    try:
        view = _split(text.strip(_SPACE))
    except (StopIteration, IndexError, ValueError):  # The first is how the scanner says that it found no value.
        view = None
    if view is None:
        _json.parse(text)  # Words the error, if the text is not JSON.
        raise ValueError("it is not an object")
    return view


def _is_too_deep(text: str) -> bool:
    if len(text) <= _DEEPEST or text.count("[") + text.count("{") <= _DEEPEST:
        return False
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    # Dropping two quotes in a row leaves each bracket inside or outside a string, as it was.
    marks = unescaped.translate(None, _NEITHER_BRACKET_NOR_QUOTE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    return max(accumulate(map(_DEPTH_STEPS.__getitem__, brackets)), default=0) > _DEEPEST


def _split(text: str) -> View | None:
    """Goes by single characters, since one match of a pattern costs more than all the rest of a short field."""
    last = len(text) - 1
    if text[0] != "{" or text[last] != "}":
        return None
    keys: list[str] = []
    members: list[bytes] = []
    end = 0
    while end < last:
        start = end + 1
        while text[start] in _SPACE:
            start += 1
        if text[start] != '"':
            return View({}, False) if start == last and not keys else None
        key, end = _json.skim(text, start)
        while text[end] in _SPACE:
            end += 1
        if text[end] != ":":
            return None
        end += 1
        while text[end] in _SPACE:
            end += 1
        _, end = _json.skim(text, end)
        keys.append(key)
        members.append(text[start:end].encode())
        while text[end] in _SPACE:
            end += 1
        if text[end] != "," and end != last:
            return None
    return _keyed(keys, members)


def _keyed(keys: list[str], members: list[bytes]) -> View:
    by_key: Members = {key: members[position] for position, key in enumerate(keys)}
    if len(by_key) == len(keys):
        return View(by_key, False)
    last = {key: position for position, key in enumerate(keys)}
    names = [key if last[key] == position else (key, position) for position, key in enumerate(keys)]
    return View(dict(zip(names, members, strict=True)), True)
