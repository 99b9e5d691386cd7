import json
import unittest
from contextlib import suppress
from dataclasses import dataclass

from samples import KEYS, Samples, loads

from wasmill import Message, Output, Reject


@dataclass
class Point:
    x: int


def written(value: object) -> bytes:
    return Output().with_json(value).value or b""


class ViewTest(unittest.TestCase):
    def test_a_field_is_replaced_in_its_place_and_the_rest_keep_their_bytes(self) -> None:
        view = Message(r'{"n":19.90,"\u0061":1,"s":"\u00e9\/","gone":0,"l":[ 1E5 ]}').view()
        view.set("a", Point(view.get("a") + 1))
        view.set("new", view.get("n"))
        view.remove("gone")
        view.remove("never there")
        self.assertEqual(written(view), rb'{"n":19.90,"a":{"x":2},"s":"\u00e9\/","l":[ 1E5 ],"new":19.90}')

    def test_a_repeated_key_is_set_in_its_first_place(self) -> None:
        view = Message('{"a":1,"b":2,"a":3,"b":4}').view()
        view.set("a", view.get("a") + 1)
        self.assertEqual(written(view), b'{"a":4,"b":2,"b":4}')

    def test_a_missing_field_differs_from_null(self) -> None:
        view = Message('{"a":null}').view()
        self.assertEqual((view.get("a", 7), view.get("b", 7), view.get("b")), (None, 7, None))
        self.assertEqual(("a" in view, "b" in view), (True, False))

    def test_a_change_to_a_value_counts_only_once_it_is_set(self) -> None:
        view = Message('{"a":[1]}').view()
        items = view.get("a")
        items.append(2)
        self.assertEqual(view.get("a"), [1])
        view.set("a", items)
        items.append(3)
        self.assertEqual(written(view), b'{"a":[1,2]}')

    def test_a_view_is_written_inside_other_values(self) -> None:
        view = Message('{"a": 1.0E1}').view()
        self.assertEqual(written({"in": [view], 1: view}), b'{"in":[{"a": 1.0E1}],"1":{"a": 1.0E1}}')
        view.set("b", view)
        self.assertEqual(written(view), b'{"a": 1.0E1,"b":{"a": 1.0E1}}')

    def test_what_cannot_be_set_changes_nothing(self) -> None:
        view = Message('{"a":1}').view()
        with self.assertRaises(Reject):
            view.set("a", float("nan"))
        with self.assertRaises(TypeError):
            view.set(1, 1)  # type: ignore[arg-type]
        self.assertEqual(written(view), b'{"a":1}')

    def test_anything_but_a_whole_object_is_rejected(self) -> None:
        values = [None, b'{"a":"\xff"}', "", "[]", "7", "{", "{,}", '{"a":1,}', '{"a":1}}', '{"a":{}', '{"a":[NaN]}']
        for value in [*values, '{"a":' + "[" * 100_000 + "}"]:
            with self.subTest(repr(value)[:20]), self.assertRaises(Reject):
                Message(value).view()

    def test_deep_nesting_is_kept_up_to_a_limit(self) -> None:
        def nested(depth: int) -> bytes:
            decoys = rb'"\\":"\"' + b"[" * 600 + b'","]]":[' + b"{}," * 600 + b'""]'
            return b"{" + decoys + b',"a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

        self.assertEqual(written(Message(nested(500)).view()), nested(500))
        for depth in [501, 100_000]:
            with self.assertRaisesRegex(Reject, "more than 500 levels"):
                Message(nested(depth)).view()

    def test_random_changes_match_a_list_of_members(self) -> None:
        samples = Samples(1)
        for _ in range(2000):
            members = samples.members()
            text = samples.space() + samples.braced([member for _, member in members]) + samples.space()
            view, parsed = Message(text).view(), json.loads(text)
            for step in range(samples.chance.randrange(4)):
                key = samples.chance.choice(KEYS)
                places = [place for place, (name, _) in enumerate(members) if name == key]
                place = places[0] if places else len(members)
                members = [(name, member) for name, member in members if name != key]
                if samples.chance.random() < 0.6:
                    view.set(key, step)
                    parsed[key] = step
                    members.insert(place, (key, f"{json.dumps(key, ensure_ascii=False)}:{step}"))
                else:
                    view.remove(key)
                    parsed.pop(key, None)
            self.assertEqual({key: view.get(key) for key in KEYS if key in view}, parsed, text)
            self.assertEqual(written(view).decode(), "{" + ",".join(member for _, member in members) + "}")

    def test_damaged_text_is_rejected_just_when_the_standard_parser_finds_no_object(self) -> None:
        samples = Samples(2)
        for _ in range(6000):
            data = samples.damaged(samples.braced([member for _, member in samples.members()]))
            expected = None
            with suppress(ValueError):
                expected = loads(data)
            if isinstance(expected, dict):
                view = Message(data).view()
                self.assertEqual(loads(written(view)), expected, data)
                self.assertEqual({key: view.get(key) for key in expected}, expected, data)
            else:
                with self.assertRaises(Reject, msg=data):
                    Message(data).view()
