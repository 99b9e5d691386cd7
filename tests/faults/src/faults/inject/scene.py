"""What a fault is carried out in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from faults.messages import Subscription
from faults.rig.cluster import Cluster
from faults.rig.node import Event, Node
from faults.schedule import Episode, Fault

T = TypeVar("T")


@dataclass(frozen=True)
class Scene:
    cluster: Cluster
    episode: Episode
    fault: Fault

    @property
    def node(self) -> Node:
        return self.cluster.nodes[self.fault.node]

    def until(self, what: str, answer: Callable[[], T | None]) -> T:
        return self.cluster.watch.until(f"{what}, for {self.fault}", answer)

    def keep_up(self) -> None:
        self.cluster.watch.hold(self.fault.lasts)

    def listen(self) -> Callable[[str], list[Event]]:
        """A search of what is logged from now on, by the fault's node or else by any."""
        nodes = [self.node] if self.fault.node else self.cluster.nodes.values()
        marks = {node: len(node.events) for node in nodes}
        return lambda text: [event for node, mark in marks.items() for event in node.logged(mark, text)]

    def await_on_each_subscription(
        self, logged: Callable[[str], list[Event]], text: str, among: Sequence[Subscription] = ()
    ) -> None:
        names = {each.name for each in self.fault.subscriptions or among or self.cluster.subscriptions}

        def have_logged() -> bool:
            # A step logs as SUBSCRIPTION@STEP.
            return names <= {event.get("subscription", "").partition("@")[0] for event in logged(text)}

        self.until(f"each subscription logs {text!r}", have_logged)
