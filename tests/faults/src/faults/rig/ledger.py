"""The checkers of all subscriptions, and their groups' members, shared by the threads that feed them."""

import threading
import time
from collections import Counter
from collections.abc import Sequence

from faults.checker import Checker
from faults.messages import Subscription
from faults.offsets_log import ConsumerGroup, MemberAssignment, MemberClient, Members
from faults.rig.admin import Place
from faults.rig.node import Event
from faults.rig.watch import require

GAP_MESSAGE = "messages were deleted from the topic before they were handled"


class Ledger:
    def __init__(self, seed: int, protocol: str, subscriptions: Sequence[Subscription]) -> None:
        self.seed = seed
        self.has_table = any(each.has_table for each in subscriptions)
        self._protocol = protocol
        self._consumer_groups = {each.group: ConsumerGroup() for each in subscriptions}
        self.defers_verdict = False
        """The run goes on after a violation, so that all are counted."""
        self.lock = threading.Lock()
        self.members: dict[str, Members] = {each.group: [] for each in subscriptions}
        self.rebalances: Counter[str] = Counter()
        """By group. One rebalance may count several times."""
        self.epoch = int(time.time() - 1) * 1000
        self.checkers = {each: Checker(each, seed, self.epoch) for each in subscriptions}

    def sent(self) -> dict[Place, int]:
        return {
            (subscription.input, number): partition.sent
            for subscription, checker in self.checkers.items()
            for number, partition in enumerate(checker.partitions)
        }

    def committed(self) -> dict[Place, int]:
        return {
            (subscription.input, number): partition.committed
            for subscription, checker in self.checkers.items()
            for number, partition in enumerate(checker.partitions)
        }

    def finished(self) -> int:
        return sum(checker.finished for checker in self.checkers.values())

    def overdue_timers(self) -> list[str]:
        with self.lock:
            return [
                f"{subscription.name}: {timer}"
                for subscription, checker in self.checkers.items()
                for timer in checker.overdue_timers()
            ]

    def allow_repeats(self, from_offsets: dict[Place, int]) -> None:
        with self.lock:
            for subscription, checker in self.checkers.items():
                checker.allow_repeats([from_offsets[subscription.input, n] for n in range(len(checker.partitions))])

    def take_membership(self, group: str, news: Members | MemberClient | MemberAssignment) -> None:
        """Only the chosen protocol's records count, so a run whose nodes speak the other one never settles."""
        if isinstance(news, list):
            if self._protocol == "classic":
                self.members[group] = news
                self.rebalances[group] += 1
        elif self._protocol == "consumer":
            self._consumer_groups[group].apply(news)
            members = self._consumer_groups[group].members()
            # A member's record is also written when it only learns the epoch of a rebalance that is over.
            if members != self.members[group]:
                self.rebalances[group] += 1
            self.members[group] = members

    def take_event(self, event: Event) -> None:
        if event["message"] == GAP_MESSAGE:
            (checker,) = (checker for each, checker in self.checkers.items() if each.name == event["subscription"])
            number = int(event["partition"].removeprefix(checker.subscription.input).strip("/[]"))
            with self.lock:
                checker.report_gap(number, range(event["expected"], event["resumed_at"]))

    def require_no_violation(self) -> None:
        if not self.defers_verdict:
            self.give_verdict()

    def give_verdict(self) -> None:
        with self.lock:
            lines = [line for checker in self.checkers.values() for line in checker.examples]
            for subscription, checker in self.checkers.items():
                lines += (f"{subscription.name}: {count} times, {rule.value}" for rule, count in checker.broken.items())
        require(not lines, "\n  ".join(["the checker objects:", *lines]))
