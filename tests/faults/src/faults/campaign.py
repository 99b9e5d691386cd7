"""A run on one cluster, in three stages: no faults, faults that must repeat nothing, and the rest.

In an episode, up to five faults strike at once, and another begins when one has healed. The next episode starts once
the backlog is committed, and every node has its share of the partitions and runs the wanted version. After each stage
the input stops, and consumer lag must reach 0. No group may rebalance in an episode whose faults all have
`keeps_groups`.
"""

import time
from collections import deque
from signal import SIGTERM

from faults import flatness, inject
from faults.catalog import VETERAN
from faults.figures import Figures, say
from faults.rig.admin import Place
from faults.rig.cluster import Cluster
from faults.rig.watch import require
from faults.schedule import Episode, warm_up

CALM_SAMPLES = 9
STRAGGLER_SECONDS = 30
"""How long after healing a node may still write a repeat. Later, what was committed by then may not come again."""


class Campaign:
    def __init__(self, cluster: Cluster) -> None:
        self.figures = Figures()
        self._cluster = cluster
        self._healed: deque[tuple[float, dict[Place, int]]] = deque()

    def run(self, calm_seconds: float, episodes: list[Episode], messages: int) -> None:
        cluster = self._cluster
        cluster.settle()
        say("the cluster is up")
        cluster.feed.start()
        # Producers and instances are made when they are first needed.
        cluster.await_input(2)
        cluster.settle()
        if calm_seconds:
            self._calm(calm_seconds)
        if episodes:
            inject.play(cluster, warm_up())
        self._sample()
        for gentle in (True, False):
            if stage := [episode for episode in episodes if episode.gentle == gentle]:
                self._stage(stage, gentle)

        while (left := messages - cluster.ledger.finished()) > 0:
            cluster.await_input(min(10, left / cluster.feed.rate))
            cluster.settle()
            self._sample()
        cluster.drain()
        while len(self.figures.usage) < flatness.FEWEST_SAMPLES:
            self._sample()
        self._require_flat(VETERAN, self.figures.usage)
        codes = [node.end(SIGTERM) for node in cluster.members]
        require(not any(codes), f"the nodes exited with {codes} at the end")
        require(cluster.services.trace_exports, "the collector got no traces")
        cluster.reader.catch_up()
        cluster.ledger.require_no_violation()

    def _calm(self, seconds: float) -> None:
        cluster, samples = self._cluster, []
        for _ in range(CALM_SAMPLES):
            cluster.await_input(seconds / CALM_SAMPLES)
            samples.append([node.usage() for node in cluster.members])
        for node, usage in zip(cluster.members, zip(*samples, strict=True), strict=True):
            self._require_flat(node.name, list(usage))
        self._end_stage("no faults")

    def _stage(self, episodes: list[Episode], gentle: bool) -> None:
        cluster = self._cluster
        if not gentle:
            cluster.ledger.allow_repeats(cluster.ledger.committed())
        for episode in episodes:
            say(f"  {episode}")
            rebalances = cluster.ledger.rebalances.copy()
            if not gentle:
                cluster.releases.allow_earlier()
            seconds = inject.play(cluster, episode)
            healed = time.monotonic()
            cluster.settle()
            self.figures.recoveries.append(time.monotonic() - healed)
            if episode.keeps_groups:
                rebalanced = cluster.ledger.rebalances - rebalances
                require(not rebalanced, f"{episode} caused a rebalance of {', '.join(rebalanced)}")
            self.figures.episodes.append(episode)
            self._sample()
            took = ", ".join(f"{each:.1f}" for each in seconds)
            memory, threads, descriptors = self.figures.usage[-1]
            say(
                f"    took {took} s, and {self.figures.recoveries[-1]:.1f} s to catch up;"
                f" {VETERAN} has {memory} MiB, {threads} threads, {descriptors} descriptors"
            )
            if not gentle:
                self._forbid_old_repeats()
        self._end_stage("gentle faults" if gentle else "rough faults")

    def _forbid_old_repeats(self) -> None:
        now, ledger = time.monotonic(), self._cluster.ledger
        self._healed.append((now, ledger.committed()))
        while now - self._healed[0][0] > STRAGGLER_SECONDS:
            ledger.allow_repeats(self._healed.popleft()[1])

    def _end_stage(self, name: str) -> None:
        self._cluster.drain()
        stage = self.figures.end_stage(name, self._cluster.ledger.checkers.values())
        say(f"passed with {name}: {stage.messages:,} messages, {stage.repeats:,} repeats, lag 0")
        self._cluster.feed.start()

    def _sample(self) -> None:
        self.figures.usage.append(self._cluster.nodes[VETERAN].usage())

    @staticmethod
    def _require_flat(name: str, usage: list[flatness.Usage]) -> None:
        grown = flatness.growth(usage)
        require(not grown, f"on {name}, {'; '.join(grown)}")
