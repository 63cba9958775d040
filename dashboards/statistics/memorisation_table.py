"""Memorisation tests as a table: mean F1 on the hidden part, with a column for each share of context."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from causal_tasks.records import TrialRecord
from dashboards.statistics.summary import Summary, summarise

NOTE = "Mean F1 on the hidden part. (k/n): only k of n seeds were scored."
LABELS = "graph", "published", "llm", "control", "test"
_FIGURES = {"node_f1": "nodes", "edge_f1": "edges"}


def memorisation_table(records: Iterable[TrialRecord]) -> tuple[list[str], list[list[str]]]:
    """Its header and its rows."""
    cells: dict[tuple[str, ...], dict[float, str]] = defaultdict(dict)
    for summary in summarise(records):
        settings = summary.configuration
        control = settings["memorisation.control"]
        graph = " as ".join(str(settings[name]) for name in ("dataset", "memorisation.title") if name in settings)
        labels = graph, settings.get("graph.published", ""), settings["llm.name"], "" if control == "none" else control
        for test, figure in _figures(summary):
            cells[*labels, test][settings["memorisation.context"]] = figure
    shares = sorted({share for row in cells.values() for share in row})
    rows = [[*labels, *(row.get(share, "") for share in shares)] for labels, row in cells.items()]
    return [*LABELS, *(f"{100 * share:g}% shown" for share in shares)], rows


def _figures(summary: Summary) -> Iterator[tuple[str, str]]:
    test, total = summary.configuration["method"], summary.statuses.total()
    for metric, part in _FIGURES.items():
        if test == "M3" or (test == "M1") == (part == "nodes"):
            found = summary.of(metric)
            scored = f" ({found.count}/{total})" if found and found.count < total else ""
            yield f"{test} {part}", f"{found.mean:.2f}{scored}" if found else "-"
