"""A sound history with totals and timers passes, and each way of spoiling it breaks the rule that it should."""

import unittest
from collections import Counter
from dataclasses import replace
from itertools import accumulate

from test_checker import SENT, History, Record

from faults.messages import BY_DELIVERY, STATE_BY_PARTITION, timestamp
from faults.rules import Rule
from faults.state_checker import StateChecker

WALL, ON_MESSAGE_TIME = 100, 150
"""The names of two timers."""
LAST_DUE, NOT_DUE = SENT - 150, SENT - 50
"""The last two timers on message time."""


class StatefulHistory(History):
    """Its steps are offsets of messages, and names of timers as text. `write` makes a sound engine's records of them.

    So a test can spoil the steps and leave the totals right, or spoil the records.
    """

    def __init__(self, subscription=STATE_BY_PARTITION):
        super().__init__(subscription)
        self.messages = self.records
        self.times = list(accumulate((timestamp(0, offset) for offset in range(SENT)), max))
        self.steps = []
        pending = {}
        for offset, message in enumerate(self.messages):
            for name in [name for name, due in pending.items() if due <= self.times[offset]]:
                self.steps.append(str(name))
                del pending[name]
            self.steps.append(offset)
            if offset % 50 == 0 and not message.dead:
                pending[offset] = self.times[offset] + 1000
        self.steps += [str(name) for name in pending if name % 100 == 0]

    def write(self):
        totals = Counter()
        self.records = []
        for step in self.steps:
            message = self.messages[int(step)]
            is_timer = isinstance(step, str)
            if message.dead and not is_timer:
                self.records.append(message)
                continue
            totals[message.key] += int(step) + 1
            total = ("total", b"%d" % totals[message.key])
            if is_timer:
                self.records.append(Record(False, message.key, f"timer {step}".encode(), [total]))
            else:
                time = ("time", b"%d" % self.times[step])
                self.records.append(replace(message, headers=[*message.headers, total, time]))
        return self

    def outputs_of_key(self, offset):
        """The offsets of the messages that have an output and this one's key."""
        key = self.messages[offset].key
        return [other for other, message in enumerate(self.messages) if message.key == key and not message.dead]

    def move(self, step, before):
        self.steps.remove(step)
        self.steps.insert(self.steps.index(before), step)

    def shift_totals(self, step, by):
        """Changes the total of this step's key, in all outputs from this step on."""
        start = self.steps.index(step)
        for record in self.records[start:]:
            if record.key == self.records[start].key:
                record.headers[:] = [
                    (name, b"%d" % (int(value) + by) if name == "total" else value) for name, value in record.headers
                ]


class Totals(unittest.TestCase):
    def test_a_sound_history_passes(self):
        for subscription in BY_DELIVERY["stateful"]:
            history = StatefulHistory(subscription).write()
            self.assertEqual(history.broken(), {})
            self.assertEqual(history.checker.finished, SENT)
            self.assertEqual(history.checker.timers_fired, len(history.steps) - SENT)
            self.assertGreater(history.checker.timers_fired, 50)

    def test_a_write_may_not_be_lost_or_count_twice(self):
        for step in (1001, str(WALL)):
            for sign in (-1, 1):
                history = StatefulHistory().write()
                history.shift_totals(step, by=sign * (int(step) + 1))
                self.assertEqual(history.broken(), {Rule.WRONG_TOTAL: 1})

    def test_a_total_may_not_start_over(self):
        history = StatefulHistory().write()
        total = int(dict(history.records[history.steps.index(1001)].headers)["total"])
        history.shift_totals(1001, by=1002 - total)
        self.assertEqual(history.broken(), {Rule.WRONG_TOTAL: 1})

    def test_a_dead_letter_adds_nothing(self):
        history = StatefulHistory()
        dead = history.first(dead=True)
        history.write().shift_totals(dead, by=dead + 1)
        self.assertEqual(history.broken(), {Rule.WRONG_TOTAL: 1})

    def test_a_deleted_message_adds_nothing_and_sets_no_timer(self):
        history = StatefulHistory()
        history.steps = [step for step in history.steps if int(step) not in range(90, 160)]
        history.checker.delete(0, 160)
        history.checker.report_gap(0, range(90, 160))
        self.assertEqual(history.write().broken(), {})

    def test_an_output_without_its_numbers_is_altered(self):
        for added in ([], [("total", b"1")], [("total", b"x"), ("time", b"1")], [("total", None), ("time", b"1")]):
            history = StatefulHistory().write()
            history.change(history.steps.index(SENT - 1), headers=[*history.messages[-1].headers, *added])
            self.assertEqual(history.broken(), {Rule.ALTERED: 1}, added)

    def test_a_duplicate_is_one_even_if_it_counts_once(self):
        history = StatefulHistory().write()
        history.records.append(history.records[10])
        self.assertEqual(history.broken(), {Rule.DUPLICATE: 1})


class Timers(unittest.TestCase):
    def test_a_timer_on_the_wall_clock_must_fire(self):
        for name in (WALL, SENT - 100):
            history = StatefulHistory()
            history.steps.remove(str(name))
            self.assertEqual(history.write().broken(), {Rule.LOST_TIMER: 1})

    def test_a_timer_on_message_time_is_excused_only_until_it_is_due(self):
        state = StateChecker(epoch=0, report=self.fail)
        state.message(b"key", 50, total=51, time=timestamp(0, 48), deleted_below=0)
        # The offset 148 has the very time that it was set for, though no output says so.
        self.assertEqual(state.overdue(sent=148, deleted_below=0), [])
        self.assertEqual(len(state.overdue(sent=149, deleted_below=0)), 1)
        self.assertEqual(state.overdue(sent=150, deleted_below=149), [])

    def test_a_timer_on_message_time_that_is_due_must_fire(self):
        history = StatefulHistory()
        history.steps.remove(str(LAST_DUE))
        self.assertEqual(history.write().broken()[Rule.LOST_TIMER], 1)

    def test_a_timer_fires_once(self):
        for name in (WALL, ON_MESSAGE_TIME):
            history = StatefulHistory()
            history.steps.append(str(name))
            self.assertEqual(history.write().broken(), {Rule.DUPLICATE_TIMER: 1})

    def test_a_timer_that_no_message_set_is_invented(self):
        history = StatefulHistory()
        history.steps.append(str(WALL + 1))
        self.assertEqual(history.write().broken(), {Rule.INVENTED_TIMER: 1})

    def test_a_timer_of_a_dead_letter_is_invented(self):
        history = StatefulHistory()
        history.steps.append(str(history.first(dead=True)))
        self.assertEqual(history.write().broken(), {Rule.INVENTED_TIMER: 1})

    def test_a_timer_of_another_key_is_invented(self):
        for key in (None, b"other", b"key-99-0", b"key-1-0"):
            history = StatefulHistory().write()
            history.records.append(Record(False, key, b"timer 100", [("total", b"101")]))
            self.assertEqual(history.broken(), {Rule.INVENTED_TIMER: 1}, key)

    def test_a_timer_may_not_come_before_its_message(self):
        history = StatefulHistory()
        history.move(str(WALL), before=WALL)
        self.assertEqual(history.write().broken(), {Rule.INVENTED_TIMER: 1, Rule.LOST_TIMER: 1})

    def test_a_timer_with_another_header_is_altered(self):
        history = StatefulHistory().write()
        history.records.append(Record(False, b"key-0-0", b"timer 100", [("total", b"1"), ("more", b"1")]))
        self.assertEqual(history.broken(), {Rule.ALTERED: 1})

    def test_a_timer_may_wait_for_other_keys_but_not_for_its_own(self):
        for is_overtaken, expected in [(False, {}), (True, {Rule.LATE_TIMER: 1})]:
            history = StatefulHistory()
            due = history.times[ON_MESSAGE_TIME] + 1000
            later = [offset for offset in history.outputs_of_key(ON_MESSAGE_TIME) if history.times[offset] >= due]
            history.move(str(ON_MESSAGE_TIME), before=later[is_overtaken])
            self.assertEqual(history.write().broken(), expected)

    def test_a_timer_may_not_overtake_a_message_from_before_its_time(self):
        history = StatefulHistory()
        due = history.times[ON_MESSAGE_TIME] + 1000
        earlier = [offset for offset in history.outputs_of_key(ON_MESSAGE_TIME) if history.times[offset] < due]
        history.move(str(ON_MESSAGE_TIME), before=earlier[-1])
        self.assertEqual(history.write().broken(), {Rule.EARLY_TIMER: 1})

    def test_a_timer_may_not_fire_while_no_message_has_reached_it(self):
        history = StatefulHistory()
        history.steps.append(str(NOT_DUE))
        self.assertEqual(history.write().broken(), {Rule.EARLY_TIMER: 1})


class MessageTime(unittest.TestCase):
    def test_it_is_the_highest_timestamp_so_far(self):
        for offset, error in [(4, -1), (7, 1)]:
            history = StatefulHistory()
            history.times[offset] += error
            self.assertEqual(history.write().broken(), {Rule.WRONG_TIME: 1})

    def test_a_deleted_message_need_not_have_moved_it(self):
        history = StatefulHistory()
        history.times[1] = timestamp(0, 1)
        history.checker.delete(0, 1)
        self.assertEqual(history.write().broken(), {})

    def test_not_even_a_deletion_lets_it_go_back_within_a_key(self):
        history = StatefulHistory()
        first, second, *_ = history.outputs_of_key(1)
        history.times[second] = history.times[first] - 1
        history.checker.delete(0, second + 1)
        self.assertEqual(history.write().broken(), {Rule.BACKWARD_TIME: 1})
