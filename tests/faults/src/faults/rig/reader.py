"""Reads outputs, dead letters, commits and group membership into the ledger."""

from collections.abc import Iterable
from typing import cast

from confluent_kafka import Message

from faults import offsets_log
from faults.checker import Commit, Headers
from faults.rig.admin import Admin, Place
from faults.rig.ledger import Ledger
from faults.rig.tail import Tail
from faults.rig.watch import NotYet, Watch

SINK_PARTITIONS = 3
"""Of each output and dead-letter topic."""
COMMITS: Place = (offsets_log.TOPIC, 0)


class Reader:
    """One consumer reads what the checker judges. A second one also sees open and aborted transactions.

    The second counts records, and follows the groups' members, which an open transaction would hide from the first.
    """

    def __init__(self, brokers: str, admin: Admin, ledger: Ledger, watch: Watch, isolation: str) -> None:
        self._admin, self._ledger, self._watch = admin, ledger, watch
        self._groups = {subscription.group: checker for subscription, checker in ledger.checkers.items()}
        self._sinks = {
            topic: (checker, topic == subscription.dead_letter)
            for subscription, checker in ledger.checkers.items()
            for topic in subscription.sinks
        }
        self._judged = Tail(brokers, isolation, ledger.lock, self._take_judged)
        self._uncommitted = Tail(brokers, "read_uncommitted", ledger.lock, self._take_uncommitted)
        self._tails = (self._judged, self._uncommitted)
        self.follow(self._sinks)
        for tail in self._tails:
            tail.follow([COMMITS])
            tail.start(watch)

    def follow(self, topics: Iterable[str]) -> None:
        """Reads these topics from their start."""
        places = [(topic, number) for topic in topics for number in range(SINK_PARTITIONS)]
        self._judged.follow(places)
        self._uncommitted.follow(place for place in places if self._sinks[place[0]][0].subscription.is_exactly_once)

    def drop(self, topics: list[str]) -> None:
        for tail in self._tails:
            tail.drop(topics)

    def catch_up(self) -> None:
        """Returns once all has been read that Kafka has now, and so once the transactions that are open have ended."""
        self._catch_up(self._judged.places())

    def catch_up_on_commits(self) -> None:
        self._catch_up([COMMITS])

    def stop(self) -> None:
        for tail in self._tails:
            tail.stop()

    def _catch_up(self, places: list[Place]) -> None:
        ends = self._watch.until("Kafka tells the ends of the outputs", lambda: self._admin.ends(places))

        def has_read_all() -> bool:
            if behind := [place for tail in self._tails for place in tail.behind(ends)]:
                raise NotYet(f"it is behind on {behind}")
            return True

        self._watch.until("the checker has read all outputs", has_read_all)

    def _take_judged(self, topic: str, number: int, message: Message) -> None:
        if topic != offsets_log.TOPIC:
            checker, dead = self._sinks[topic]
            headers = cast(Headers, message.headers() or ())
            checker.record(dead, number, message.key(), message.value(), headers, message.timestamp()[1])
        elif (found := offsets_log.decode(message.key() or b"", message.value())) and found[0] in self._groups:
            group, news = found
            if isinstance(news, Commit):
                self._groups[group].commit(news)

    def _take_uncommitted(self, topic: str, _number: int, message: Message) -> None:
        if topic != offsets_log.TOPIC:
            self._sinks[topic][0].records_in_log += 1
        elif (found := offsets_log.decode(message.key() or b"", message.value())) and found[0] in self._groups:
            group, news = found
            if isinstance(news, Commit):
                self._groups[group].commits_in_log += 1
            else:
                self._ledger.take_membership(group, news)
