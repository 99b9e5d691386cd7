import unittest
from dataclasses import dataclass
from datetime import timedelta

from wasmill import Level, Message, Output, Reject, Retry, Unavailable, count, log, testing


@dataclass
class Point:
    x: int


class RecordTest(unittest.TestCase):
    def test_a_value_that_can_never_be_read_is_rejected(self) -> None:
        for value in [None, b"\xff", "", "{", '"seven"', '{"x":true}', '{"x":1,"y":NaN}', "[" * 100_000]:
            with self.subTest(repr(value)[:20]), self.assertRaises(Reject):
                Message(value).json(Point)
        self.assertEqual(Message('{"x":7,"y":8}').json(Point), Point(7))

    def test_an_output_made_from_a_message_keeps_its_key_and_headers(self) -> None:
        headers = [("h", "1"), ("n", None), ("h", "2")]
        message = Message("v", key="k", headers=headers)
        self.assertEqual(message.header("h"), b"2")
        self.assertEqual(message.to_output().with_json([Point(1)]), Output('[{"x":1}]', key="k", headers=headers))

    def test_outputs_made_from_one_base_share_nothing(self) -> None:
        base = Output("v")
        base.with_header("h", "1").with_topic("t")
        self.assertEqual(base, Output("v"))

    def test_null_differs_from_empty(self) -> None:
        self.assertTrue(Message(None).is_tombstone)
        self.assertFalse(Message("").is_tombstone)
        self.assertNotEqual(Output(None), Output(""))

    def test_json_that_was_read_is_written_back_or_rejected(self) -> None:
        text = '["é","\\ud800"]'
        self.assertEqual(Output().with_json(Message(text).json()).value, text.encode())
        with self.assertRaises(Reject):
            Output().with_json(Message("1e999").json() * 2)


class HostTest(unittest.TestCase):
    def test_a_wait_is_in_seconds_and_fits_the_contract(self) -> None:
        self.assertIsNone(Retry("x").after_ms)
        self.assertEqual(Unavailable("x", after=timedelta(minutes=1)).after_ms, 60_000)
        for seconds, milliseconds in [(1.5, 1500), (-1, 0), (float("inf"), 2**32 - 1)]:
            self.assertEqual(Retry("x", after=seconds).after_ms, milliseconds)

    def test_logs_and_counters_are_kept_for_tests(self) -> None:
        log(Level.WARN, "é\ud800")
        count("things")
        count("things", 2)
        self.assertEqual(testing.take_logs(), [(Level.WARN, "é\\ud800")])
        self.assertEqual(testing.take_counters(), {"things": 3})
        self.assertEqual((testing.take_logs(), testing.take_counters()), ([], {}))
        with self.assertRaises(ValueError):
            count("things", -1)
