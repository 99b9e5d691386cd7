"""Judges the totals and timers in a stateful subscription's outputs. It does no I/O.

With the setting `tally`, the probe adds `offset + 1` to its key's total for each message, and again when the timer
fires that is named by that offset. Each output says what the total has become.

Every total must follow from its key's previous one. Each timer fires once, after its message's output, and one on
message time keeps its place among its key's messages. Most timestamps are out of order, so a node that forgets message
time shows it. Kafka stamps the outputs, so this sees neither a timer's timestamp nor an early one on the wall clock.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from faults.messages import latest_in_order, timestamp
from faults.rules import Rule

TIMER_EVERY = 50
"""A message whose offset is a multiple of this sets a timer."""
WALL_TIMER_EVERY = 100
"""These timers are on the wall clock, and the others on message time."""
TIMER_MILLISECONDS = 1000


@dataclass
class KeyState:
    total: int = 0
    time: int | None = None
    """The message time that its last message saw."""
    pending: dict[int, int | None] = field(default_factory=dict)
    """By name, the message time at which each timer is due, or `None` for one on the wall clock."""
    fired: set[int] = field(default_factory=set)
    last_due: int | None = None
    """Of the timer on message time that has fired since its last message."""


class StateChecker:
    """For one input partition. A key's outputs share an output partition, so they arrive in the order of the calls."""

    def __init__(self, epoch: int, report: Callable[[Rule, str], None]) -> None:
        self.keys: defaultdict[bytes, KeyState] = defaultdict(KeyState)
        self.totals_checked = 0
        self.timers_fired = 0
        self._epoch = epoch
        self._report = report

    def message(self, key: bytes, offset: int, total: int, time: int, deleted_below: int) -> None:
        """Takes a message's output."""
        state, what = self.keys[key], f"{key!r} at {offset}"
        self._add(state, offset, total, what)

        expected = timestamp(self._epoch, latest_in_order(offset))
        # The engine may never have seen the message that moved the clock, if that was deleted.
        if time > expected or (time < expected and latest_in_order(offset) >= deleted_below):
            self._report(Rule.WRONG_TIME, f"{what} saw {time}, not {expected}")
        if state.time is not None and time < state.time:
            self._report(Rule.BACKWARD_TIME, f"{what} saw {time} after {state.time}")
        state.time = time

        for name, due in state.pending.items():
            if due is not None and due <= time:
                self._report(Rule.LATE_TIMER, f"{what} saw {time}, and the timer {name} was set for {due}")
        if state.last_due is not None and time < state.last_due:
            self._report(Rule.EARLY_TIMER, f"{what} saw {time}, after a timer that was set for {state.last_due}")
        state.last_due = None

        if offset % WALL_TIMER_EVERY == 0:
            state.pending[offset] = None
        elif offset % TIMER_EVERY == 0:
            state.pending[offset] = time + TIMER_MILLISECONDS

    def timer(self, key: bytes, name: int, total: int, sent: int) -> None:
        """Takes a timer's output, once this many messages have been sent."""
        state, what = self.keys[key], f"the timer {name} of {key!r}"
        self._add(state, name, total, what)
        if name not in state.pending:
            self._report(Rule.DUPLICATE_TIMER if name in state.fired else Rule.INVENTED_TIMER, what)
            return
        due = state.pending.pop(name)
        state.fired.add(name)
        self.timers_fired += 1
        if due is None:
            return
        if due > timestamp(self._epoch, latest_in_order(sent - 1)):
            self._report(Rule.EARLY_TIMER, f"{what} was set for {due}, which no message has reached")
        state.last_due = due

    def overdue(self, sent: int, deleted_below: int) -> list[str]:
        """The timers that have yet to fire, and need no more input for that."""
        latest = latest_in_order(sent - 1)
        if latest >= deleted_below:
            now = timestamp(self._epoch, latest)
        else:
            now = max((state.time for state in self.keys.values() if state.time is not None), default=0)
        return [
            f"the timer {name} of {key!r}"
            for key, state in self.keys.items()
            for name, due in state.pending.items()
            if due is None or due <= now
        ]

    def _add(self, state: KeyState, offset: int, total: int, what: str) -> None:
        self.totals_checked += 1
        if total != state.total + offset + 1:
            self._report(Rule.WRONG_TOTAL, f"{what} has {total}, not {state.total} + {offset + 1}")
        # Going on from the output's own total counts one mistake once.
        state.total = total
