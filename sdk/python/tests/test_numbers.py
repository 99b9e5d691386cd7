import copy
import random
import statistics
import unittest
from dataclasses import dataclass

from wasmill import Message, Output


@dataclass
class Priced:
    price: float
    count: int


def written(value: object) -> str:
    return (Output().with_json(value).value or b"").decode()


class Numbers(unittest.TestCase):
    def test_what_a_handler_leaves_alone_is_written_as_it_was_read(self) -> None:
        fields = '"iccid":89490200001234567890,"sum":12345678901234567.89,"l":[1E5,-0,1e999,19.90,null,"é"]'
        value = copy.deepcopy(Message("{" + fields + "}").json())
        self.assertEqual(written(value | {1: (True, 19.9)}), "{" + fields + ',"1":[true,19.9]}')

    def test_a_dataclass_keeps_a_spelling_until_the_number_changes(self) -> None:
        priced = Message('{"price":19.90,"count":-0}').json(Priced)
        self.assertEqual((priced, written(priced)), (Priced(19.9, 0), '{"price":19.90,"count":-0}'))
        self.assertEqual(written([priced.price * 2, priced.count + 1]), "[39.8,1]")
        self.assertEqual(written(statistics.mean([priced.price, 0.1])), repr(statistics.mean([19.9, 0.1])))

    def test_any_number_passes_through(self) -> None:
        chance = random.Random(1)

        def digits() -> str:
            return "".join(chance.choices("0001234567899", k=chance.randint(1, 20)))

        for _ in range(3000):
            number = chance.choice(["", "-"]) + chance.choice(["0", str(int(digits()))])
            number += chance.choice(["", "." + digits()]) + chance.choice(["", "", "e7", "E+400", "e-0400"])
            self.assertEqual(written(Message(f"[{number}]").json()), f"[{number}]")
