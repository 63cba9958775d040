"""This module makes the files that follow from a trial's outcome and its true graph alone."""

from collections.abc import Mapping

from causal_tasks.graphs.edge_probabilities import compute_edge_probability
from causal_tasks.graphs.formats.spreadsheet import EVIDENCE_FILE, format_edge_list_csv, format_evidence_csv
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.verdicts import Evidence, find_verdict, read_evidence
from causal_tasks.io.cells import escape_formula, format_csv_rows
from causal_tasks.plotting.comparison import MISSING, compare_edges
from causal_tasks.plotting.svg import draw_svg
from causal_tasks.priors.files.prior_files import format_disagreements_csv
from causal_tasks.records import Outcome

EDGES_FILE = "edges.csv"
ERROR_FILE = "error.txt"
GRAPH_FILE = "graph.svg"
_PROBABILITY_DIGITS = 12


def build_outcome_files(outcome: Outcome, truth: Graph | None, title: str) -> dict[str, str]:
    """Return the text of each file, by name. A trial that succeeded without finding a graph has none.

    Args:
        outcome: The trial's outcome.
        truth: The true graph, if there is one.
        title: The line to put above the picture of the graph.
    """
    if outcome.status != "ok":
        return {ERROR_FILE: f"{outcome.error}\n\n{outcome.traceback}"}
    graph = outcome.graph
    if graph is None:
        return {}
    probabilities = outcome.index_probabilities()
    evidence = read_evidence(outcome.evidence)
    files = {
        EDGES_FILE: _format_edges_csv(graph, probabilities, truth, evidence),
        GRAPH_FILE: draw_svg(graph, truth, title, evidence, probabilities),
    }
    if evidence:
        files[EVIDENCE_FILE] = format_evidence_csv(graph, evidence)
    if probabilities:
        files["probabilities.csv"] = format_edge_list_csv(Graph(graph.nodes, probabilities), probabilities)
    if outcome.disagreements:
        files["disagreements.csv"] = format_disagreements_csv(outcome.disagreements)
    if outcome.notes:
        files["notes.txt"] = "".join(f"{note}\n" for note in outcome.notes)
    return files


def encode_file(content: str | bytes) -> bytes:
    """Return the bytes of a file, with text in UTF-8."""
    return content.encode(errors="replace") if isinstance(content, str) else content


def _format_edges_csv(
    graph: Graph, probabilities: Mapping[Pair, float] | None, truth: Graph | None, evidence: Evidence
) -> str:
    """Return the graph's edges as CSV. With a truth, each has its status, and the missing edges follow."""
    if truth is None:
        return format_edge_list_csv(graph, probabilities, evidence=evidence)
    header: list[object] = ["source", "target", "mark"]
    if probabilities is not None:
        header.append("probability")
    header.append("verdict")
    if evidence:
        header.append("evidence")
    rows = [header]
    for edge, status in compare_edges(graph, truth):
        # A missing edge has no mark, so that it is not read back as one of the graph's.
        mark = "" if status == MISSING else edge.mark
        row: list[object] = [escape_formula(edge.source), escape_formula(edge.target), mark]
        if probabilities is not None:
            row.append(round(compute_edge_probability(edge, probabilities) or 0, _PROBABILITY_DIGITS))
        row.append(status)
        if evidence:
            row.append(find_verdict(edge, evidence))
        rows.append(row)
    return format_csv_rows(rows)
