"""Holds the dashboard's queries against docs/reference/metrics.md, and prints them as rules for promtool to parse."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from metrics import ROOT, Metric, documented_metrics

DASHBOARD = "deploy/grafana/wasmill.json"
METRICS = {**documented_metrics(), "up": Metric(True, frozenset(), frozenset())}
ADDED_BY_PROMETHEUS = {"job", "instance"}
VARIABLES = {"$job": "wasmill", "$subscription": ".+", "$__rate_interval": "2m", "$__range": "1h"}

SELECTOR = re.compile(r"\b(\w+(?=\{)|wasmill_\w+|up\b)(?:\{([^}]*)\})?(\[)?")
MATCHER = re.compile(r'(\w+)\s*[=!]~?=?\s*"([^"]*)"')
GROUPING = re.compile(r"\b(?:by|without|on|ignoring) ?\(([^)]*)\)")


@dataclass(frozen=True)
class Query:
    owner: str
    expression: str
    # The labels that a legend, a table or a variable takes from the result.
    shown: set[str]
    is_variable: bool = False


def panel_queries(panel: dict[str, Any]) -> Iterator[Query]:
    columns = {name for step in panel.get("transformations", []) for name in step["options"].get("indexByName", {})}
    for target in panel.get("targets", []):
        legend = set(re.findall(r"\{\{\s*(\w+)\s*\}\}", target.get("legendFormat", "")))
        yield Query(panel["title"], target["expr"], (legend | columns) - {"Value"})
    # A collapsed row holds its panels.
    for inner in panel.get("panels", []):
        yield from panel_queries(inner)


def queries(dashboard: dict[str, Any]) -> Iterator[Query]:
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = variable["query"].removeprefix("label_values(").removesuffix(")").rsplit(", ", 1)
            yield Query(variable["name"], selector, {label}, is_variable=True)
    for panel in dashboard["panels"]:
        yield from panel_queries(panel)


def selector_problems(query: Query, name: str, matchers: dict[str, str], has_range: bool) -> Iterator[str]:
    metric = METRICS[name]
    for label in sorted(matchers.keys() - metric.labels - ADDED_BY_PROMETHEUS):
        yield f"{name} has no label {label}"
    if "outcome" in matchers and not metric.words.issuperset(matchers["outcome"].split("|")):
        yield f"{name} has no outcome {matchers['outcome']}"
    if metric.is_gauge and has_range:
        yield f"{name} is a gauge, so it has no rate"
    for label in ["job", *metric.labels & {"subscription"}]:
        if not query.is_variable and matchers.get(label) != f"${label}":
            yield f"{name} is not filtered by ${label}"


def problems(query: Query) -> Iterator[str]:
    labels = set(ADDED_BY_PROMETHEUS)
    for name, matchers, bracket in SELECTOR.findall(query.expression):
        if name not in METRICS:
            yield f"{name} is not in docs/reference/metrics.md"
            return
        yield from selector_problems(query, name, dict(MATCHER.findall(matchers)), bool(bracket))
        labels |= METRICS[name].labels
    groupings = [set(re.findall(r"\w+", listed)) for listed in GROUPING.findall(query.expression)]
    for label in sorted(query.shown.union(*groupings) - labels):
        yield f"none of its metrics has the label {label}"
    for label in sorted(query.shown & labels):
        if not all(label in grouping for grouping in groupings):
            yield f"it shows the label {label}, but does not group by it"
    for variable in sorted(set(re.findall(r"\$\w+", query.expression)) - VARIABLES.keys()):
        yield f"{variable} is not a known variable"


def expand(expression: str) -> str:
    return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], expression)


def main() -> None:
    found = list(queries(json.loads((ROOT / DASHBOARD).read_text())))
    complaints = [f"{DASHBOARD}: {query.owner}: {problem}" for query in found for problem in problems(query)]
    if complaints:
        sys.exit("\n".join(complaints))
    # promtool names the rule that it cannot parse, so each is named after its panel.
    rules = [
        {"alert": re.sub(r"\W", "_", f"{query.owner} {number}"), "expr": expand(query.expression)}
        for number, query in enumerate(found)
    ]
    print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}, indent=1))


if __name__ == "__main__":
    main()
