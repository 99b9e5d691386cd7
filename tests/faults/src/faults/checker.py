"""Judges one subscription's history: what was sent, written, committed and deleted. It does no I/O.

- Every message has an output or a dead letter, unless the harness deleted it and a node reported that gap.
- Each record matches a message that was sent, and is a dead letter only if the handler had to fail it.
- First occurrences rise for each partition or key. Outputs from while their topic refused writes may be late.
- By the broker's clock, no commit is earlier than a record that it passes. No commit goes backwards.
- There is no duplicate before the first rough fault. After it, there is none of a message that was already committed
  when an episode ended, 30 seconds or more ago.
- Under exactly-once, which is read as `read_committed`, no fault excuses a duplicate or a late output.
- Only the wanted version handles messages, and a crashing or half-uploaded one writes no output at all.
"""

import re
import sys
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from faults.messages import FIRST_STEP, ID_HEADER, PARTITIONS, TAG, Subscription, as_avro, compose, identify
from faults.rules import Rule
from faults.state_checker import StateChecker

Headers = Sequence[tuple[str, bytes | str | None]]
EXAMPLES_PER_RULE = 5
TRACE_HEADER = "traceparent"
TIMER_VALUE = re.compile(rb"timer (\d+)")
KEY = re.compile(rb"key-(\d+)-\d+")
"""The first number is the input partition."""


def _numbers(headers: Headers, names: list[str]) -> list[int] | None:
    """The values, if these are just the headers with these names, and each is a number."""
    if [name for name, _ in headers] != names:
        return None
    try:
        return [int(value or b"") for _, value in headers]
    except ValueError:
        return None


@dataclass(frozen=True)
class Commit:
    partition: int
    offset: int
    at: int


class Partition:
    def __init__(self) -> None:
        self.first_written = array("I")
        """By offset: when Kafka first appended its output or dead letter, or 0."""
        self.committed = 0
        self.audited = 0
        self.deleted_below = 0
        self.reported_gaps: list[range] = []
        self.refused: list[range] = []
        self.unrepeatable_below = sys.maxsize
        self.version_limits: dict[bytes, int] = {}
        """For each version that was deployed, the offset from which it must handle no more."""
        self.versions_seen: set[bytes] = set()
        self.latest_version = b""

    @property
    def sent(self) -> int:
        return len(self.first_written)

    def is_excused(self, offset: int) -> bool:
        return offset < self.deleted_below and any(offset in gap for gap in self.reported_gaps)


class Checker:
    """Times are the brokers' milliseconds, and later than `epoch`."""

    def __init__(self, subscription: Subscription, seed: int, epoch: int) -> None:
        self.subscription = subscription
        self.partitions = [Partition() for _ in range(PARTITIONS)]
        self.states = [StateChecker(epoch, self._break) for _ in self.partitions if subscription.is_stateful]
        """By partition, if the subscription has state."""
        self.broken: Counter[Rule] = Counter()
        self.examples: list[str] = []
        self.finished = self.dead_letters = self.repeats = self.commits = self.deleted = self.late = 0
        self.records_read = 0
        self.traced = 0
        self.records_in_log = 0
        """With those of open and aborted transactions. Counted only under exactly-once."""
        self.commits_in_log = 0
        self._seed = seed
        self._epoch = epoch
        self._name = subscription.name.encode()
        self._highest: dict[object, int] = {}
        self._unaudited: list[Commit] = []

    @property
    def aborted_records(self) -> int:
        """Exact once no transaction is open and all has been read, as is `aborted_commits`."""
        return self.records_in_log - self.records_read if self.subscription.is_exactly_once else 0

    @property
    def aborted_commits(self) -> int:
        return self.commits_in_log - self.commits

    @property
    def timers_fired(self) -> int:
        return sum(state.timers_fired for state in self.states)

    def send(self, partition: int, count: int) -> range:
        """Notes that more messages are about to be sent, and returns their offsets."""
        log = self.partitions[partition].first_written
        log.frombytes(bytes(count * log.itemsize))
        return range(len(log) - count, len(log))

    def record(self, dead: bool, sink: int, key: bytes | None, value: bytes | None, headers: Headers, at: int) -> None:
        """Takes the next record of the partition `sink` of the output or the dead-letter topic."""
        self.records_read += 1
        if len(untraced := [header for header in headers if header[0] != TRACE_HEADER]) < len(headers):
            self.traced += 1
            headers = untraced
        if self.states and not dead and (timer := TIMER_VALUE.fullmatch(value or b"")):
            return self._take_timer(key or b"", int(timer[1]), headers)
        place = self._locate(headers)
        if place is None:
            return self._break(Rule.INVENTED, f"{key!r} = {value!r} with {headers}")
        number, offset = place
        partition, identity = self.partitions[number], identify(self.subscription, number, offset)
        sent_key, sent_value, doomed = compose(self._seed, self.subscription, identity, number)
        intact = self._is_letter_of(headers, number, offset) if dead else self._is_output(headers)
        if key != sent_key or value != sent_value or headers[0][1] != identity or not intact:
            self._break(Rule.ALTERED, f"{number}@{offset} became {key!r} = {value!r} with {headers}")
        if dead != doomed:
            self._break(Rule.MISROUTED, f"{number}@{offset}, {sent_value!r}, was written with {headers}")
        if intact and not dead and self.subscription.is_deployed:
            self._take_version(dict(headers)["version"], number, offset)

        if partition.first_written[offset]:
            self.repeats += 1
            if self.subscription.is_exactly_once:
                # This also finds an aborted read: the offsets were aborted too, so the message is handled again.
                apart = at - self._epoch - partition.first_written[offset]
                self._break(Rule.DUPLICATE, f"{number}@{offset}, {apart} ms after the first")
            elif offset < partition.unrepeatable_below:
                self._break(Rule.REPEATED, f"{number}@{offset}")
            return None
        partition.first_written[offset] = at - self._epoch
        self.finished += 1
        self.dead_letters += dead
        if self.states and not dead and (numbers := _numbers(headers[-2:], ["total", "time"])):
            total, time = numbers
            self.states[number].message(sent_key, offset, total, time, partition.deleted_below)
        if self.subscription.ordering != "none":
            sequence = (dead, sent_key) if self.subscription.ordering == "key" else (dead, sink, number)
            highest = self._highest.get(sequence, -1)
            if offset > highest:
                self._highest[sequence] = offset
            elif not dead and self._may_be_late(partition, offset):
                self.late += 1
            else:
                self._break(Rule.DISORDER, f"{number}@{offset} came after {number}@{highest}")
        return None

    def post(self, partition: int, offset: int, text: str, at: int) -> None:
        """Takes one element of a request to the webhook, which does not carry its key."""
        identity = identify(self.subscription, partition, offset)
        key, _, _ = compose(self._seed, self.subscription, identity, partition)
        self.record(False, 0, key, as_avro(text.encode()), [(ID_HEADER, identity)], at)

    def commit(self, commit: Commit) -> None:
        """Takes the group's next commit. `audit` judges it, once the records before it have been read too."""
        partition = self.partitions[commit.partition]
        if commit.offset < partition.committed:
            self._break(Rule.BACKWARD_COMMIT, f"{commit.partition} from {partition.committed} to {commit.offset}")
        partition.committed = commit.offset
        self.commits += 1
        self._unaudited.append(commit)

    def take_commits(self) -> list[Commit]:
        commits, self._unaudited = self._unaudited, []
        return commits

    def audit(self, commits: list[Commit]) -> None:
        """Call it once all records have been taken that Kafka had when these commits were read."""
        for commit in commits:
            partition, at = self.partitions[commit.partition], commit.at - self._epoch
            if commit.offset > partition.sent:
                self._break(Rule.EARLY_COMMIT, f"{commit.partition}@{commit.offset} is past the end")
            passed = partition.first_written[partition.audited : commit.offset]
            if passed and (min(passed) == 0 or max(passed) > at):
                for offset, written in enumerate(passed, partition.audited):
                    self._audit_one(commit.partition, offset, written, at)
            partition.audited += len(passed)

    def conclude(self) -> None:
        """For when all is sent, healed, read and audited."""
        for number, partition in enumerate(self.partitions):
            if partition.committed != partition.sent:
                self._break(Rule.LAG, f"{number} is committed to {partition.committed} of {partition.sent}")
            for offset in range(partition.audited, partition.sent):
                if not partition.first_written[offset] and not partition.is_excused(offset):
                    self._break(Rule.LOST, f"{number}@{offset} was never handled")
        for timer in self.overdue_timers():
            self._break(Rule.LOST_TIMER, timer)

    def overdue_timers(self) -> list[str]:
        """Those that must fire even if nothing more is sent."""
        return [
            timer
            for state, partition in zip(self.states, self.partitions, strict=False)
            for timer in state.overdue(partition.sent, partition.deleted_below)
        ]

    def delete(self, partition: int, below: int) -> None:
        self.partitions[partition].deleted_below = below

    def report_gap(self, number: int, gap: range) -> None:
        """A node says that these offsets were deleted. Only an offset that was both deleted and reported is excused."""
        partition = self.partitions[number]
        if gap.stop > partition.deleted_below:
            self._break(Rule.FALSE_GAP, f"{number}@{gap.start} to {gap.stop} of a log from {partition.deleted_below}")
        partition.reported_gaps.append(gap)

    def allow_repeats(self, from_offsets: Sequence[int]) -> None:
        """From now on a fault may repeat work, but none below these offsets."""
        for partition, offset in zip(self.partitions, from_offsets, strict=True):
            partition.unrepeatable_below = offset

    def allow_version(self, version: bytes) -> None:
        """It is about to be deployed, or rolled back to."""
        for partition in self.partitions:
            partition.version_limits[version] = sys.maxsize

    def allow_earlier_versions(self) -> None:
        """A node that starts without a control connection runs what its disk says, which may be out of date."""
        for partition in self.partitions:
            partition.version_limits = dict.fromkeys(partition.version_limits, sys.maxsize)

    def require_version(self, wanted: bytes) -> None:
        """No other version may handle what is sent from now on."""
        for partition in self.partitions:
            for version, limit in partition.version_limits.items():
                if version != wanted:
                    partition.version_limits[version] = min(limit, partition.sent)

    def partitions_handled_by(self, version: bytes) -> list[int]:
        return [number for number, partition in enumerate(self.partitions) if version in partition.versions_seen]

    def begin_refusal(self) -> None:
        """Kafka is about to refuse outputs. One that is refused at first may arrive after newer ones."""
        for partition in self.partitions:
            partition.refused.append(range(partition.committed, sys.maxsize))

    def end_refusal(self) -> None:
        for partition in self.partitions:
            partition.refused[-1] = range(partition.refused[-1].start, partition.sent)

    def _may_be_late(self, partition: Partition, offset: int) -> bool:
        """Under exactly-once a refusal aborts the newer outputs too, so it excuses nothing."""
        return not self.subscription.is_exactly_once and any(offset in span for span in partition.refused)

    def _audit_one(self, number: int, offset: int, written: int, committed_at: int) -> None:
        if 0 < written <= committed_at:
            return
        if self.partitions[number].is_excused(offset):
            self.deleted += not written
        elif written:
            self._break(Rule.EARLY_COMMIT, f"{number}@{offset} was written {written - committed_at} ms after it")
        else:
            self._break(Rule.LOST, f"{number}@{offset} was committed, but neither written nor reported as deleted")

    def _locate(self, headers: Headers) -> tuple[int, int] | None:
        """The partition and offset of the message that a record claims to come from, if there is one."""
        if not headers or headers[0][0] != ID_HEADER or not isinstance(identity := headers[0][1], bytes):
            return None
        try:
            name, first, second = identity.split(b"/")
            number, offset = int(first), int(second)
        except ValueError:
            return None
        was_sent = name == self._name and 0 <= number < PARTITIONS and 0 <= offset < self.partitions[number].sent
        return (number, offset) if was_sent else None

    def _take_version(self, version: bytes | str | None, number: int, offset: int) -> None:
        partition = self.partitions[number]
        if not isinstance(version, bytes) or offset >= partition.version_limits.get(version, 0):
            return self._break(Rule.WRONG_VERSION, f"{number}@{offset} by {version!r}")
        partition.versions_seen.add(version)
        partition.latest_version = version
        return None

    def _take_timer(self, key: bytes, name: int, headers: Headers) -> None:
        known = KEY.fullmatch(key)
        if not known or (number := int(known[1])) >= PARTITIONS:
            self._break(Rule.INVENTED_TIMER, f"the timer {name} of {key!r}")
        elif numbers := _numbers(headers, ["total"]):
            self.states[number].timer(key, name, numbers[0], self.partitions[number].sent)
        else:
            self._break(Rule.ALTERED, f"the timer {name} of {key!r} was written with {headers}")

    def _is_output(self, headers: Headers) -> bool:
        if self.subscription.is_stateful:
            if not _numbers(headers[-2:], ["total", "time"]):
                return False
            headers = headers[:-2]
        if not self.subscription.is_deployed:
            return len(headers) == 1
        names = [name for name, _ in headers[1:]]
        return names == ["tag", "version", "attempt"] and headers[1][1] == TAG.encode()

    def _is_letter_of(self, headers: Headers, partition: int, offset: int) -> bool:
        expected = {
            "wasmill.topic": self.subscription.input.encode(),
            "wasmill.partition": b"%d" % partition,
            "wasmill.offset": b"%d" % offset,
            "wasmill.subscription": self._name,
        }
        if self.subscription.has_steps:
            expected["wasmill.step"] = FIRST_STEP.encode()
        notes = dict(headers[1:])
        others = {"wasmill.attempts", "wasmill.error", "wasmill.handler", "wasmill.version"}
        return notes.keys() == expected.keys() | others and expected.items() <= notes.items()

    def _break(self, rule: Rule, detail: str) -> None:
        self.broken[rule] += 1
        if self.broken[rule] <= EXAMPLES_PER_RULE:
            self.examples.append(f"{self.subscription.name}: {rule.value}: {detail:.600}")
