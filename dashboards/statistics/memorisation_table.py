"""This module tabulates memorisation tests, with a column for each share of the graph that the model was shown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from causal_tasks.records import TrialRecord
from dashboards.statistics.summary import Summary, summarise

NOTE = "Each entry is the mean F1 on the hidden part of the graph. (k/n) means that only k of n seeds were scored."
LABEL_COLUMNS = ("graph", "published", "llm", "control", "test")
# M1 asks the model for the hidden nodes, M2 for the hidden edges, and M3 for both.
_PARTS_BY_TEST = {"M1": ("nodes",), "M2": ("edges",), "M3": ("nodes", "edges")}
_METRICS_BY_PART = {"nodes": "node_f1", "edges": "edge_f1"}


def build_memorisation_table(records: Iterable[TrialRecord]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of a table of mean F1 on the hidden part of each graph."""
    entries: dict[tuple[str, ...], dict[float, str]] = defaultdict(dict)
    for summary in summarise(records):
        settings = summary.configuration
        control = settings["memorisation.control"]
        labels = (
            format_graph_name(settings),
            settings.get("graph.published", ""),
            settings["llm.name"],
            "" if control == "none" else control,
        )
        test = settings["method"]
        for part in _PARTS_BY_TEST[test]:
            entry = _format_score(summary, _METRICS_BY_PART[part])
            entries[*labels, f"{test} {part}"][settings["memorisation.context"]] = entry
    shares = sorted({share for by_share in entries.values() for share in by_share})
    header = [*LABEL_COLUMNS, *(f"{100 * share:g}% shown" for share in shares)]
    rows = [[*labels, *(by_share.get(share, "") for share in shares)] for labels, by_share in entries.items()]
    return header, rows


def format_graph_name(settings: Mapping[str, Any]) -> str:
    """Return the name of a memorisation test's graph, with any title under which the model was asked about it."""
    return " as ".join(str(settings[name]) for name in ("dataset", "memorisation.title") if name in settings)


def _format_score(summary: Summary, metric: str) -> str:
    score = summary.estimate(metric)
    if score is None:
        return "-"
    total = summary.statuses.total()
    if score.count < total:
        return f"{score.mean:.2f} ({score.count}/{total})"
    return f"{score.mean:.2f}"
