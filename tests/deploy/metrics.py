"""The metrics that docs/reference/metrics.md lists."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Metric:
    is_gauge: bool
    labels: frozenset[str]
    # The words that its row quotes, among them the values of `outcome`.
    words: frozenset[str]


def quoted(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"`(\w+)`", text))


def documented_metrics() -> dict[str, Metric]:
    """By the name of the series, of which a histogram has three."""
    page = (ROOT / "docs/reference/metrics.md").read_text()
    rows = re.findall(r"^\| `(wasmill_\w+)` \| (\w+) \|(.*?)\|(.*)\|$", page, re.MULTILINE)
    metrics = {}
    # The page gives these two labels in prose, for all rows from a certain one on.
    implied: set[str] = set()
    for name, kind, listed, meaning in rows:
        if name == "wasmill_messages_total":
            implied.add("subscription")
        if name == "wasmill_step_calls_total":
            implied.add("step")
        labels = quoted(listed) | implied
        words = quoted(meaning)
        if kind == "histogram":
            metrics[f"{name}_bucket"] = Metric(False, labels | {"le"}, words)
            metrics[f"{name}_sum"] = metrics[f"{name}_count"] = Metric(False, labels, words)
        else:
            metrics[name] = Metric(kind == "gauge", labels, words)
    return metrics
