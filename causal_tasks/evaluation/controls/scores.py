"""This module scores a graph on a table's control columns, which needs no reference graph."""

from collections.abc import Mapping

from causal_tasks.evaluation.controls.columns import Controls
from causal_tasks.evaluation.metrics import Scores
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.io.cells import escape_formula, format_csv_rows

CONTROLS_FILE = "controls.csv"


def score_controls(graph: Graph, controls: Controls) -> Scores:
    """Score a graph on the pairs that include an added column. A pair is joined by an edge of any mark or direction.

    Args:
        graph: A method's graph over the real and the added columns.
        controls: The added columns.

    Returns:
        `decoys_kept`, the share of the stated decoy edges that are joined; `planted_found`, the share of the planted
        pairs that are joined; and `control_f1`, the F1 of all joined pairs with an added column against the planted
        ones. A score that is undefined is absent, with the reason.
    """
    joined = {frozenset(edge[:2]) for edge in graph.edges if not controls.added.isdisjoint(edge[:2])}
    decoys_kept = sum(frozenset(edge) in joined for edge in controls.decoy_edges)
    planted_found = sum(frozenset(edge) in joined for edge in controls.planted_edges)
    scores = Scores()
    scores.add_ratio("decoys_kept", decoys_kept, len(controls.decoys), "the table has no decoys")
    if controls.planted:
        scores.values["planted_found"] = planted_found / len(controls.planted)
        scores.values["control_f1"] = 2 * planted_found / (len(joined) + len(controls.planted))
    else:
        scores.leave_out(("planted_found", "control_f1"), "the table has no planted effects")
    return scores


def format_controls(graph: Graph, probabilities: Mapping[Pair, float] | None, controls: Controls) -> str:
    """Return a CSV table of what became of each control edge, and of every other edge at an added column.

    Args:
        graph: A method's graph over the real and the added columns.
        probabilities: The method's edge probabilities, if it gives any. Those of a pair's two directions are summed.
        controls: The added columns.
    """
    roles = {(decoy.name, decoy.target): f"decoy, a copy of {decoy.copy_of}" for decoy in controls.decoys}
    roles |= {(planted.source, planted.name): f"planted, {planted.shape}" for planted in controls.planted}
    for source, target, _ in graph.edges:
        if not controls.added.isdisjoint((source, target)) and (target, source) not in roles:
            roles.setdefault((source, target), "false edge")
    joined = {frozenset(edge[:2]) for edge in graph.edges}
    rows: list[tuple[object, ...]] = [("source", "target", "role", "joined", "probability")]
    for (source, target), role in roles.items():
        probability = None
        if probabilities is not None:
            both_ways = probabilities.get((source, target), 0) + probabilities.get((target, source), 0)
            probability = round(min(both_ways, 1), 4)
        answer = "yes" if frozenset((source, target)) in joined else "no"
        rows.append((escape_formula(source), escape_formula(target), role, answer, probability))
    return format_csv_rows(rows)
