import unittest
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from wasmill import Clock, Message, Output, Reject, Retry, Store, Table, Timer, cancel_timer, testing

STORE = Store("s")
TABLE = Table("t")


@dataclass
class Order:
    total: float


def within_a_call(body: Callable[[], None]) -> None:
    testing.State().run(lambda message: body(), Message(None, key="k"))


class StoreTest(unittest.TestCase):
    def test_each_key_has_its_own_values_which_only_a_call_that_succeeds_changes(self) -> None:
        def handle(message: Message) -> Iterator[Output]:
            STORE.put_json("count", STORE.get_json("count", int, default=0) + 1)
            yield Output(STORE["count"])
            if message.is_tombstone:
                raise Retry("as asked")

        state = testing.State()
        self.assertEqual(state.run(handle, Message("", key="a")), [Output("1")])
        self.assertRaises(Retry, state.run, handle, Message(None, key="a"))
        for key, count in [("a", "2"), ("b", "1"), ("", "1"), ("", "2")]:
            self.assertEqual(state.run(handle, Message("", key=key)), [Output(count)])
        self.assertRaisesRegex(Reject, "has no key", state.run, handle, Message(""))

    def test_absent_empty_and_null_differ(self) -> None:
        def body() -> None:
            STORE["empty"] = ""
            STORE.put_json("null", None)
            self.assertEqual(("empty" in STORE, "empty" in Store("other")), (True, False))
            self.assertEqual((STORE.get("empty", 1), STORE.get_text("empty", 1)), (b"", ""))
            self.assertIsNone(STORE.get_json("null", default=1))
            del STORE["empty"]
            STORE.delete("empty")
            self.assertEqual([STORE.get("empty"), STORE.get_text("empty"), STORE.get_json("empty", Order)], [None] * 3)
            self.assertRaises(KeyError, lambda: STORE["empty"])

        within_a_call(body)

    def test_a_value_that_cannot_be_read_is_rejected_and_a_slip_is_a_fault(self) -> None:
        def body() -> None:
            STORE.put("bytes", b"\xff")
            STORE.put_json("json", {"total": "1"})
            self.assertRaisesRegex(Reject, "the stored value is not UTF-8", STORE.get_text, "bytes")
            self.assertRaisesRegex(Reject, "the stored value is not UTF-8", STORE.get_json, "bytes")
            self.assertRaisesRegex(Reject, "not the expected JSON: `total`", STORE.get_json, "json", Order)
            self.assertRaises(Reject, STORE.put_json, "n", float("nan"))
            slips: list[Any] = [None, 1.5, {}, 2**63, datetime(2030, 1, 1)]
            for slip in slips:
                self.assertRaises(TypeError, STORE.put, "n", slip)
                self.assertRaises(TypeError, STORE.get, slip)
                self.assertRaises(TypeError, TABLE.get, slip)
                self.assertRaises(TypeError, Clock.WALL.set_timer, "n", slip)
            self.assertRaisesRegex(TypeError, "not iterable", list, STORE)

        within_a_call(body)
        self.assertRaisesRegex(RuntimeError, "only while `handle` or `on_timer` runs", STORE.get, "n")

    def test_numbers_keep_their_digits(self) -> None:
        text = '{"id":89490200001234567890,"total":19.90,"limit":1E5}'

        def body() -> None:
            STORE.put_json("order", Message(text).json())
            self.assertEqual(Output().with_json(STORE.get_json("order")), Output(text))
            self.assertEqual(Output().with_json(STORE.get_json("order", Order)), Output('{"total":19.90}'))

        within_a_call(body)


class TableTest(unittest.TestCase):
    def test_it_needs_no_key_and_works_in_a_batch_which_a_store_does_not(self) -> None:
        def handle(message: Message) -> Output:
            return Output(TABLE.get(message.text(), "none"))

        state = testing.State()
        state.fill_table("t", "é".encode(), "found")
        state.fill_table("t", "gone", "x")
        state.fill_table("t", "gone", None)
        self.assertEqual(state.run(handle, Message("é")), [Output("found")])
        batch = [Message("é", key="k"), Message("gone", key="k")]
        outcomes = state.run_batch(lambda messages: map(handle, messages), batch)
        self.assertEqual(outcomes, [[Output("found")], [Output("none")]])
        with self.assertRaisesRegex(TypeError, "neither stores nor timers"):
            state.run_batch(lambda messages: STORE.delete("n"), batch)


class TimerTest(unittest.TestCase):
    def test_they_fire_once_the_earliest_first_with_the_state_of_their_key(self) -> None:
        def handle(message: Message) -> None:
            STORE["n"] = message.text()
            Clock.MESSAGE.set_timer("moved", 1)
            Clock.MESSAGE.set_timer("moved", Clock.MESSAGE.now() + int(message.text()))
            Clock.WALL.set_timer("cancelled", 2)
            cancel_timer("cancelled")

        def on_timer(label: str, timer: Timer) -> Output:
            return timer.to_output().with_value(f"{label} {timer.name}@{timer.at} {STORE.get_text('n')}")

        state = testing.State()
        state.run(handle, Message("50", key="a", timestamp=100))
        state.run(handle, Message("20", key="b", timestamp=0))
        self.assertEqual(state.advance_to(on_timer, "due", 119), [])
        self.assertEqual(
            state.advance_to(on_timer, "due", 150),
            [Output("due moved@120 20", key="b"), Output("due moved@150 50", key="a")],
        )
        self.assertEqual(state.advance_to(on_timer, "due", 1000), [])

    def test_one_that_fails_stays_set_and_changes_nothing(self) -> None:
        def fail(timer: Timer) -> None:
            STORE["n"] = ""
            raise Retry("as asked")

        at = datetime(2027, 1, 15, 8, 0, 0, 1000, UTC)
        state = testing.State()
        state.run(lambda message: Clock.WALL.set_timer("t", at), Message(None, key="k"))
        self.assertRaises(Retry, state.advance_to, fail, at)
        outputs = state.advance_to(lambda timer: Output(f"{timer.at} {'n' in STORE}"), at)
        self.assertEqual(outputs, [Output("1800000000001 False")])
