"""Seeded JSON texts, with odd spellings, and damaged copies of them."""

import json
import random
from typing import Any, NoReturn

KEYS = ["a", "b", "", "é", "a b", '"', "😀", "quantity", "k" * 50]
_CHARACTERS = ['"', "\\", "/", "\b", "\f", "\n", "\r", "\t", "\0", "\x1f", "\x7f", "é", "€", "😀", *"abc -0,:{}[]" * 3]
_DAMAGE = [b"", b"\xff", b"\xed\xa0\x80", b"\xc3", b"\0", b"\n", b"\f", b"NaN", b"\\u", rb"\ud800", rb"\udc00"]
_DAMAGE += [bytes([byte]) for byte in b'{}[]:,"\\-+.eE01 tx']


class Samples:
    def __init__(self, seed: int) -> None:
        self.chance = random.Random(seed)

    def space(self) -> str:
        return self.chance.choice(["", "", "", " ", "\n\t", "\r "])

    def number(self) -> str:
        whole = self.chance.choice(["0", str(int(self._digits()))])
        fraction = self.chance.choice(["", "", "." + self._digits(), ".0", ".000" + self._digits()])
        exponent = self.chance.choice(["", "", "", "", "e7", "E+400", "e-05"])
        return self.chance.choice(["", "-"]) + whole + fraction + exponent

    def string(self, text: str) -> str:
        return '"' + "".join(self._character(character) for character in text) + '"'

    def value(self, depth: int = 3) -> str:
        match self.chance.randrange(5 if depth else 3):
            case 0:
                return self.number()
            case 1:
                return self.string("".join(self.chance.choices(_CHARACTERS, k=self.chance.randrange(20))))
            case 2:
                return self.chance.choice(["true", "false", "null", "7"])
            case 3:
                items = [self.space() + self.value(depth - 1) + self.space() for _ in range(self.chance.randrange(4))]
                return "[" + ",".join(items) + self.space() + "]"
            case _:
                return self.braced([member for _, member in self.members(depth - 1)])

    def members(self, depth: int = 2) -> list[tuple[str, str]]:
        """Keys, which may repeat, each with its `"key":value`."""
        keys = self.chance.choices(KEYS, k=self.chance.randrange(5))
        return [(key, f"{self.string(key)}{self.space()}:{self.space()}{self.value(depth)}") for key in keys]

    def braced(self, members: list[str]) -> str:
        return "{" + ",".join(self.space() + member + self.space() for member in members) + self.space() + "}"

    def damaged(self, text: str) -> bytes:
        data = text.encode()
        start = self.chance.randrange(len(data) + 1)
        end = start + self.chance.choice([0, 1, 1, 2, len(data)])
        return data[:start] + self.chance.choice(_DAMAGE) + data[end:]

    def _digits(self) -> str:
        return "".join(self.chance.choices("0001234567899", k=self.chance.randint(1, self.chance.choice([3, 9, 20]))))

    def _character(self, character: str) -> str:
        if self.chance.random() > 0.1:
            return json.dumps(character, ensure_ascii=False)[1:-1]
        if character == "/":
            return "\\/"
        units = character.encode("utf-16-be").hex(" ", 2).split()
        return "".join("\\u" + self.chance.choice([unit, unit.upper()]) for unit in units)


def loads(data: bytes, **options: Any) -> Any:
    """The standard parser, held to UTF-8 and to JSON's grammar. Raises `ValueError`."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    return json.loads(data.decode(), parse_constant=refuse, **options)
