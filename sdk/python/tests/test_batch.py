import gc
import unittest
import weakref
from collections.abc import Callable, Iterator

from test_pack import MESSAGES, answer, pack

from wasmill import Failure, Message, Outcome, Output, Reject, Retry, Unavailable
from wasmill._answer import Finish, failed
from wasmill._batch import HandleBatch, serve, serve_singly
from wasmill.testing import run_batch

ALL = 0xFFFFFFFF
TOMBSTONE = "the message is a tombstone, with no value"


def served(
    contents: list[Message],
    handle_batch: HandleBatch,
    loop: Callable[[bytes, HandleBatch, Finish], None] = serve,
    stop_after: int = 0,
) -> list[tuple[int, bytes]]:
    answers: list[tuple[int, bytes]] = []

    def finish(index: int, answer: bytes) -> bool:
        answers.append((index, answer))
        return len(answers) < stop_after

    loop(pack(contents), handle_batch, finish)
    return answers


def lazily(message: Message) -> Iterator[Output]:
    yield Output(message.text())


def mixed(messages: list[Message]) -> list[Outcome]:
    return [lazily(messages[0]), lazily(messages[1]), None, Output("1"), Retry("later", after=2)]


def down(messages: list[Message]) -> None:
    raise Unavailable("down")


class BatchTest(unittest.TestCase):
    def test_all_messages_come_in_one_call_and_none_is_done_for_all(self) -> None:
        batches: list[list[Message]] = []
        self.assertEqual(served(MESSAGES, batches.append), [(ALL, answer())])
        self.assertEqual(batches, [MESSAGES])

    def test_each_message_gets_its_own_outcome(self) -> None:
        expected = [answer(Output("v")), failed(Reject(TOMBSTONE)), answer(), answer(Output("1"))]
        self.assertEqual(served(MESSAGES, mixed), list(enumerate([*expected, failed(Retry("later", after=2))])))

    def test_a_raised_failure_is_for_all_even_after_a_yield(self) -> None:
        self.assertEqual(served(MESSAGES, down), [(ALL, failed(Unavailable("down")))])
        answers = served(MESSAGES, lambda messages: (Output(message.text()) for message in messages))
        self.assertEqual(answers, [(ALL, failed(Reject(TOMBSTONE)))])

    def test_a_wrong_number_of_results_is_a_crash(self) -> None:
        def shortened(messages: list[Message]) -> list[Outcome]:
            messages.pop()
            return [None for _ in messages]

        self.assertRaisesRegex(ValueError, "4 results for 5 messages", served, MESSAGES, shortened)
        self.assertRaisesRegex(ValueError, "0 results for 1 messages", served, MESSAGES, shortened, serve_singly)
        self.assertRaisesRegex(ValueError, "5 results for 2 messages", served, MESSAGES[:2], mixed)

    def test_what_is_no_outcome_is_a_crash(self) -> None:
        for result in [Output("1"), Reject("no"), "a", {0: None}, ["a"], [ValueError()], [Failure("")], [[Retry("")]]]:
            with self.subTest(result), self.assertRaises(TypeError):
                served(MESSAGES[:1], lambda messages: result)  # noqa: B023 - it is called at once

    def test_numbers_keep_their_digits_in_any_output(self) -> None:
        def gather(messages: list[Message]) -> list[Outcome]:
            return [None, Output().with_json([message.json() for message in messages])]

        answers = served([Message("19.90"), Message("1E5")], gather)
        self.assertEqual(answers[1], (1, answer(Output("[19.90,1E5]"))))

    def test_a_caught_failure_does_not_keep_its_batch(self) -> None:
        held: list[weakref.ref[set[int]]] = []

        def handle_batch(messages: list[Message]) -> list[Outcome]:
            offsets = {message.offset for message in messages}
            held.append(weakref.ref(offsets))
            outcomes: list[Outcome] = []
            try:
                messages[0].json()
            except Reject as failure:
                outcomes.append(failure)
            return outcomes

        gc.disable()
        self.addCleanup(gc.enable)
        served([Message("not JSON")], handle_batch)
        self.assertIsNone(held[0]())

    def test_without_batches_each_message_is_a_batch_until_finish_says_to_stop(self) -> None:
        def handle_batch(messages: list[Message]) -> list[Outcome] | None:
            [message] = messages
            return [Output("1")] if message.text() else None

        answers = served(MESSAGES, handle_batch, serve_singly, stop_after=3)
        self.assertEqual(answers, [(0, answer(Output("1"))), (1, failed(Reject(TOMBSTONE))), (2, answer())])


class RunBatchTest(unittest.TestCase):
    def test_it_gives_outputs_or_a_failure_for_each_message(self) -> None:
        first, second, third, fourth, fifth = run_batch(mixed, MESSAGES)
        self.assertEqual([first, third, fourth], [[Output("v")], [], [Output("1")]])
        self.assertEqual([type(second), type(fifth)], [Reject, Retry])

    def test_an_answer_for_all_is_repeated(self) -> None:
        self.assertEqual(run_batch(lambda settings, messages: None, {}, MESSAGES[:2]), [[], []])
        self.assertEqual([type(outcome) for outcome in run_batch(down, MESSAGES[:2])], [Unavailable, Unavailable])

    def test_a_fault_is_raised(self) -> None:
        self.assertRaisesRegex(ValueError, "0 results for 5 messages", run_batch, lambda messages: [], MESSAGES)
        self.assertRaises(TypeError, run_batch, lambda messages: [messages], MESSAGES[:1])
