"""Reading and writing, against the standard library. The suite runs once with the speedups and once without."""

import json
import sys
import unittest
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum
from typing import Any

from samples import Samples, loads

from wasmill import Header, Message, Output, Reject, _json, _speedups


class Size(IntEnum):
    LARGE = 3


class Colour(StrEnum):
    RED = "red"


class Corner(Enum):
    ORIGIN = (0, 0)
    RAW = b"1"


@dataclass
class Box:
    content: object


def written(value: object) -> bytes:
    return Output().with_json(value).value or b""


def spellings(data: bytes) -> Any:
    return loads(data, parse_int=str.encode, parse_float=str.encode)


class ReadTest(unittest.TestCase):
    def test_a_value_is_read_as_the_standard_parser_reads_it_and_keeps_its_digits(self) -> None:
        samples = Samples(1)
        for _ in range(3000):
            data = (samples.space() + samples.value() + samples.space()).encode()
            value = Message(data).json()
            # Unlike `==`, the text tells 1 from 1.0 and from True, and shows the order of keys.
            self.assertEqual(repr(value), repr(loads(data)), data)
            self.assertEqual(spellings(written(value)), spellings(data))

    def test_damaged_text_is_rejected_just_when_the_standard_parser_refuses_it(self) -> None:
        samples = Samples(2)
        for _ in range(6000):
            data = samples.damaged(samples.value())
            try:
                expected = loads(data)
            except ValueError:
                with self.assertRaises(Reject, msg=data):
                    Message(data).json()
            else:
                self.assertEqual(repr(Message(data).json()), repr(expected), data)

    def test_many_keys_are_told_apart(self) -> None:
        value = {f"key-{number}": number for number in range(2000)}
        self.assertEqual(Message(json.dumps([value, value])).json(), [value, value])

    def test_deep_nesting_passes_through(self) -> None:
        data = b'[{"a":' * 100 + b"1" + b"}]" * 100
        self.assertEqual(written(Message(data).json()), data)


class WriteTest(unittest.TestCase):
    def assert_standard(self, value: object) -> None:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        self.assertEqual(written(value), text.encode(errors="backslashreplace"))

    def test_a_value_is_written_as_the_standard_encoder_writes_it(self) -> None:
        samples = Samples(3)
        for _ in range(3000):
            self.assert_standard(loads(samples.value().replace("E+400", "E+40").encode()))

    def test_so_are_odd_values_beside_a_kept_spelling_or_not(self) -> None:
        reordered = OrderedDict(a=1, b=2)
        reordered.move_to_end("a")
        odd = [2**63, 2**63 - 1, -(2**63), -(10**30), 1e22, -0.0, "\ud800", "".join(map(chr, range(256))) * 100]
        odd += [(1, ()), {"a": 1, 2: [3], None: 4, 1.5: 5}, {Colour.RED: Size.LARGE}, Header("k", None)]
        odd += [reordered, defaultdict(list, a=[Colour.RED])]
        for value in odd:
            self.assert_standard([value])
        kept = Message("19.90").json()
        for value in odd:
            self.assert_standard([value])
        self.assertEqual(written([Box(kept), {1: kept}, Corner.ORIGIN]), b'[{"content":19.90},{"1":19.90},[0,0]]')

    def test_what_json_cannot_hold_is_refused(self) -> None:
        box = Box(None)
        box.content = box
        loop: list[object] = []
        loop.append(loop)
        for value in [float("nan"), [float("-inf")], {"a": float("inf")}, box, loop]:
            with self.assertRaises(Reject):
                written(value)
        for other in [b"1", [b"1"], {1, 2}, Corner.RAW, Box, {(1,): 2}]:
            with self.subTest(other), self.assertRaises(TypeError):
                written(other)


@unittest.skipUnless("_wasmill_speedups" in sys.modules, "the speedups are not on the path")
class SpeedupsTest(unittest.TestCase):
    def test_they_decline_no_ordinary_value(self) -> None:
        samples = Samples(4)
        for _ in range(1000):
            data = samples.value().encode()
            value = _speedups.parse(data, _json.number)
            self.assertIsNot(value, NotImplemented, data)
            self.assertIsInstance(_speedups.write(value, _json._simplify), bytes, data)
            self.assertEqual(_speedups.split(b'{"a":' + data + b"}"), {"a": b'"a":' + data})

    def test_they_leak_nothing_whether_they_succeed_or_decline(self) -> None:
        samples = Samples(5)
        texts = [samples.braced([member for _, member in samples.members()]) for _ in range(1000)]
        inputs = [text.encode() for text in texts] + [samples.damaged(text) for text in texts]

        def blocks_after_a_round() -> int:
            for data in inputs:
                _speedups.split(data)
                value = _speedups.parse(data, _json.number)
                _speedups.write([Box(value), {1: value}, float("nan") if len(data) % 2 else 0.5], _json._simplify)
            return sys.getallocatedblocks()

        blocks_after_a_round()
        before = blocks_after_a_round()
        self.assertLess(blocks_after_a_round() - before, 20)
