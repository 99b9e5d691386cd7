"""Packs and answers, against bytes that are laid out here as the contract words it."""

import struct
import unittest

from wasmill import Header, Message, Output, Reject, Retry, Unavailable
from wasmill._answer import done, failed
from wasmill._pack import messages
from wasmill._plugin import Handle, serve

ABSENT = 0xFFFFFFFF
LEAST_S64 = -(2**63)
LEAST_S32 = -(2**31)

MESSAGES = [
    Message("v", key="k", topic="orders", partition=7, offset=5_000_000_000, timestamp=1_700_000_000_123, attempt=2),
    Message(None, topic="orders"),
    Message("", key="", topic="orders", timestamp=0),
    Message(b"\x00\xff", headers=[("h", "1"), ("é", None), ("h", ""), ("", b"\xff")], topic="élsewhere"),
    Message(None, key="last", topic="élsewhere", timestamp=-1),
]


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def length(field: bytes | None) -> int:
    return ABSENT if field is None else len(field)


def fields(topic: str | None, record: Message | Output) -> bytes:
    name = None if topic is None else topic.encode()
    data = words(length(name), length(record.key), length(record.value), len(record.headers))
    data += (name or b"") + (record.key or b"")
    for key, value in record.headers:
        data += words(len(key.encode()), length(value)) + key.encode() + (value or b"")
    return data + (record.value or b"")


def pack(contents: list[Message]) -> bytes:
    data = words(len(contents))
    topic = None
    for message in contents:
        timestamp = LEAST_S64 if message.timestamp is None else message.timestamp
        data += struct.pack("<qqiI", message.offset, timestamp, message.partition, message.attempt)
        data += fields(None if message.topic == topic else message.topic, message)
        topic = message.topic
    return data


def answer(*outputs: Output) -> bytes:
    data = words(0, len(outputs))
    for output in outputs:
        timestamp = LEAST_S64 if output.timestamp is None else output.timestamp
        partition = LEAST_S32 if output.partition is None else output.partition
        data += struct.pack("<qi", timestamp, partition) + fields(output.topic, output)
    return data


def served(contents: list[Message], handle: Handle, stop_after: int) -> list[tuple[int, bytes]]:
    answers: list[tuple[int, bytes]] = []

    def finish(index: int, answer: bytes) -> bool:
        answers.append((index, answer))
        return len(answers) < stop_after

    serve(pack(contents), handle, finish)
    return answers


class PackTest(unittest.TestCase):
    def test_every_field_is_read_and_absent_differs_from_empty(self) -> None:
        read = list(messages(pack(MESSAGES)))
        self.assertEqual(read, MESSAGES)
        self.assertIs(type(read[3].headers[0]), Header)

    def test_messages_share_no_list_of_headers(self) -> None:
        first, second, *_ = messages(pack(MESSAGES))
        first.headers.append(Header("h", None))
        self.assertEqual(second.headers, [])

    def test_a_message_is_decoded_only_when_it_is_asked_for(self) -> None:
        reader = messages(pack(MESSAGES[:1]) + b"cut short")
        self.assertEqual(next(reader), MESSAGES[0])
        with self.assertRaises(struct.error):
            next(reader)


class AnswerTest(unittest.TestCase):
    def test_every_field_is_written_and_absent_differs_from_empty(self) -> None:
        outputs = [message.to_output() for message in MESSAGES]
        outputs += [Output("v", topic="é", partition=3, timestamp=5), Output(topic="", partition=0, timestamp=0)]
        self.assertEqual(done(outputs), answer(*outputs))

    def test_a_handler_may_give_none_one_or_many(self) -> None:
        self.assertEqual(done(None), answer())
        self.assertEqual(done(Output("1")), answer(Output("1")))
        self.assertEqual(done(Output(digit) for digit in "12"), answer(Output("1"), Output("2")))
        for result in ["", {}, 7, [Message("1")], Output(partition=2**31), Output(timestamp=2**63)]:
            with self.subTest(result), self.assertRaises(TypeError):
                done(result)

    def test_fields_that_were_assigned_are_converted(self) -> None:
        output = Output()
        for name, value in [("key", "é"), ("value", bytearray(b"v")), ("headers", [("h", "1")])]:
            setattr(output, name, value)
        self.assertEqual(done(output), answer(Output("v", key="é", headers=[("h", "1")])))

    def test_the_least_numbers_do_not_read_as_absent(self) -> None:
        least = Output(partition=LEAST_S32, timestamp=LEAST_S64)
        self.assertEqual(done(least), answer(Output(partition=LEAST_S32 + 1, timestamp=LEAST_S64 + 1)))

    def test_a_failure_has_its_kind_wait_and_reason(self) -> None:
        self.assertEqual(failed(Retry("é")), words(1, ABSENT, 2) + "é".encode())
        self.assertEqual(failed(Retry("", after=float("inf"))), words(1, ABSENT - 1, 0))
        self.assertEqual(failed(Reject("\ud800")), words(2, ABSENT, 6) + rb"\ud800")
        self.assertEqual(failed(Unavailable("x", after=0)), words(3, 0, 1) + b"x")


class ServeTest(unittest.TestCase):
    def test_each_message_gets_its_own_answer(self) -> None:
        def handle(message: Message) -> object:
            yield message.to_output()
            message.text()

        first, second, third = served(MESSAGES[:3], handle, stop_after=3)
        self.assertEqual(first, (0, answer(Output("v", key="k"))))
        self.assertEqual(second, (1, failed(Reject("the message is a tombstone, with no value"))))
        self.assertEqual(third, (2, answer(Output("", key=""))))

    def test_no_message_is_handled_once_finish_says_to_stop(self) -> None:
        seen: list[Message] = []
        self.assertEqual(served(MESSAGES, seen.append, stop_after=2), [(0, answer()), (1, answer())])
        self.assertEqual(seen, MESSAGES[:2])

    def test_a_crash_passes_through(self) -> None:
        with self.assertRaises(ZeroDivisionError):
            served(MESSAGES, lambda message: 1 / 0, stop_after=5)
