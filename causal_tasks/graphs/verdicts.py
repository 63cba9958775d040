"""This module names and counts the four verdicts that the data can give on an edge."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from causal_tasks.graphs.graph import SYMMETRIC_MARKS, Edge, Pair

# Evidence maps each (source, target) to its verdict.
Evidence = Mapping[Pair, str]

SUPPORTED = "supported"
CONTRADICTED = "contradicted"
UNDECIDED = "undecided"
UNTESTED = "untested"

VERDICT_MEANINGS = {
    SUPPORTED: "the two variables depend on each other, and their neighbours do not explain it",
    CONTRADICTED: "the rows are enough to show that any direct dependence between the two is slight",
    UNDECIDED: "the rows neither show a direct dependence nor rule one out",
    UNTESTED: "no test was possible, as with too few rows or an image",
}


def read_evidence(stored: Iterable[Sequence[str]]) -> dict[Pair, str]:
    """Turn an outcome's (source, target, verdict) triples into a mapping."""
    return {(source, target): verdict for source, target, verdict in stored}


def find_verdict(edge: Edge, evidence: Evidence | None) -> str:
    """Return the verdict on an edge, or "" if there is none. An undirected edge may be listed either way."""
    if not evidence:
        return ""
    source, target, mark = edge
    if (source, target) not in evidence and mark in SYMMETRIC_MARKS:
        return evidence.get((target, source), "")
    return evidence.get((source, target), "")


def count_verdicts(edges: Iterable[Edge], evidence: Evidence | None) -> dict[str, int]:
    """Return the number of these edges with each verdict that occurs, in the order of `VERDICT_MEANINGS`."""
    counts = Counter(find_verdict(edge, evidence) for edge in edges)
    return {verdict: counts[verdict] for verdict in VERDICT_MEANINGS if counts[verdict]}


def summarise_verdicts(edges: Iterable[Edge], evidence: Evidence | None) -> str:
    """Return a sentence that counts the verdicts on a graph's edges, or "" if they have none."""
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in count_verdicts(edges, evidence).items())
    return f"What the data alone say about the graph's edges: {counts}." if counts else ""
