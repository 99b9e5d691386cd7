"""What a run measured, for the table in docs/how-it-works/reliability.md."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import median

from faults import flatness
from faults.checker import Checker
from faults.rules import Rule
from faults.schedule import Episode

_BEGAN = time.monotonic()


def say(text: str) -> None:
    print(f"{time.monotonic() - _BEGAN:6.1f} s  {text}", flush=True)


@dataclass(frozen=True)
class Stage:
    name: str
    faults: int
    messages: int
    repeats: int


@dataclass
class Figures:
    stages: list[Stage] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    recoveries: list[float] = field(default_factory=list)
    usage: list[flatness.Usage] = field(default_factory=list)

    def end_stage(self, name: str, checkers: Collection[Checker]) -> Stage:
        stage = Stage(
            name,
            faults=sum(len(each.faults) for each in self.episodes) - sum(each.faults for each in self.stages),
            messages=sum(each.finished for each in checkers) - sum(each.messages for each in self.stages),
            repeats=sum(each.repeats for each in checkers) - sum(each.repeats for each in self.stages),
        )
        self.stages.append(stage)
        return stage

    def tables(self, checkers: Collection[Checker]) -> str:
        kinds = Counter(fault.kind.name for episode in self.episodes for fault in episode.faults)
        totals = {
            "Messages handled": f"{sum(each.finished for each in checkers):,}",
            "Of those, dead letters": f"{sum(each.dead_letters for each in checkers):,}",
            "Records with a trace": f"{sum(each.traced for each in checkers):,}",
            "Faults": f"{kinds.total()}, in {len(self.episodes)} episodes",
            "Commits checked": f"{sum(each.commits for each in checkers):,}",
            "Lost": f"{sum(each.broken[Rule.LOST] for each in checkers):,}",
            "Deleted by retention, and reported": f"{sum(each.deleted for each in checkers):,}",
            "Outputs that came late after a refusal": f"{sum(each.late for each in checkers):,}",
        }
        if once := [each for each in checkers if each.subscription.is_exactly_once]:
            totals["Messages under exactly-once"] = f"{sum(each.finished for each in once):,}"
            totals["Duplicates of those"] = f"{sum(each.repeats for each in once):,}"
            totals["Aborted outputs and dead letters in the log"] = f"{sum(each.aborted_records for each in once):,}"
            totals["Aborted commits in the log"] = f"{sum(each.aborted_commits for each in once):,}"
        if states := [state for each in checkers for state in each.states]:
            totals["Totals checked"] = f"{sum(each.totals_checked for each in states):,}"
            totals["Timers fired"] = f"{sum(each.timers_fired for each in states):,}"
        if self.recoveries:
            spread = f"median {median(self.recoveries):.1f} s, longest {max(self.recoveries):.1f} s"
            totals["From the end of an episode to a committed backlog"] = spread
        for name, early, late in zip(("MiB", "Threads", "Descriptors"), *flatness.levels(self.usage), strict=True):
            totals[f"{name} of the oldest node: early peak, late median"] = f"{early}, {late}"
        lines = ["| What | Measured |", "|---|---|", *(f"| {name} | {value} |" for name, value in totals.items())]
        lines += ["", "| Stage | Faults | Messages | Repeats |", "|---|---|---|---|"]
        lines += [f"| With {s.name} | {s.faults} | {s.messages:,} | {s.repeats:,} |" for s in self.stages]
        return "\n".join([*lines, "", ", ".join(f"{count} `{name}`" for name, count in kinds.most_common())])
