"""What `calibrated` tells its user about the data and the prior."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from causal_tasks.data.preprocessing.ranks import find_numeric_columns, measure_non_normality
from causal_tasks.data.preprocessing.row_dependence import RowStructure
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Edge, Graph, Pair
from causal_tasks.graphs.verdicts import Evidence, count_verdicts
from causal_tasks.methods.calibrated.tables.data_posteriors import Posteriors
from causal_tasks.priors.prior import Disagreement

_NAMED = 5
_DOUBTFUL = 0.5
_NOTABLE_OUTLIERS = 0.02
# The mean square between a standardised column and its normal scores; a lognormal with sigma 0.6 has about 0.17.
_FAR_FROM_NORMAL = 0.15


def data_metrics(posteriors: Posteriors) -> dict[str, float]:
    """The figures behind `data_notes`."""
    rows = posteriors.rows
    return {
        "effective_rows": round(rows.effective_rows),
        "row_groups": max(rows.batches, rows.clusters),
        "outlying_rows": rows.outliers,
        "misfit_columns": int(posteriors.value_checks.fails.sum()),
    }


def data_notes(posteriors: Posteriors) -> list[str]:
    """A sentence for each assumption that the table was seen to break, with what was done about it."""
    dataset, notes = posteriors.dataset, list(_row_notes(posteriors.rows, posteriors.dataset.rows))
    distances = measure_non_normality(dataset)[numeric := find_numeric_columns(dataset)]
    if odd := sorted(
        dataset.names[at] for at in np.array(numeric, int)[distances > _FAR_FROM_NORMAL + 3 / dataset.rows]
    ):
        notes.append(f"Skewed or heavy-tailed, and so also scored by rank: {_some(map(repr, odd))}.")
    if misfits := sorted(np.array(dataset.names)[posteriors.value_checks.fails > 0].tolist()):
        notes.append(
            f"Noise depends on the parents in {len(misfits)} of {len(dataset.names)} columns, so the data's own "
            f"directions are trusted less: {_some(map(repr, misfits))}."
        )
    return notes


def _row_notes(rows: RowStructure, count: int) -> Iterator[str]:
    counted = f"counted as {rows.effective_rows:,.0f} of {count:,}"
    if rows.is_autocorrelated:
        yield f"The rows are autocorrelated: {counted}, and also scored with the row before regressed out."
    if rows.batches > 1:
        opening = "The rows also fall" if rows.is_autocorrelated else "The rows fall"
        done = "also scored" if rows.is_autocorrelated else f"{counted}, and also scored"
        yield f"{opening} into about {rows.batches} runs with different means, like batches: {done} within each."
    if rows.clusters > 1:
        yield f"The rows fall into about {rows.clusters} clusters, like batches or sites: also scored within each."
    if rows.outliers > max(_NOTABLE_OUTLIERS * count, 2):
        yield f"{rows.outliers:,} of {count:,} rows are outliers: also scored without them."


def note_sorting(sorted_by: Sequence[str]) -> list[str]:
    """Return a sentence on the columns that the table was sorted by, if there are any."""
    if not sorted_by:
        return []
    return [f"The rows are sorted by {_some(map(repr, sorted_by))}, so their order was ignored."]


def note_verdicts(stated: Collection[Pair], evidence: Evidence) -> list[str]:
    """Return a sentence that counts what the data alone say about the prior's `stated` edges, if there are any."""
    counts = count_verdicts([Edge(*pair, DIRECTED) for pair in stated], evidence)
    listed = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    return [f"What the data alone say about the prior's edges: {listed}."] if counts else []


def note_caution(cautious: int, stated: int) -> list[str]:
    """Return a sentence on how many of the prior's edges were judged cautiously, if any were."""
    if not cautious:
        return []
    return [
        f"For {cautious:,} of the prior's {stated:,} edges the columns break the scores' assumptions. There the "
        "prior stands unless the pair shows no dependence, and its direction was not tested."
    ]


def note_changes(
    stated: Collection[Pair],
    disputed: Sequence[Disagreement],
    graph: Graph,
    chances: Mapping[Pair, float],
    threshold: float,
) -> list[str]:
    """Return sentences on the stated edges that the graph lacks, and on those that it adds.

    Args:
        stated: The prior's edges, hard constraints aside.
        disputed: Where the graph and the prior differ.
        graph: The graph that was found.
        chances: Each ordered pair's probability.
        threshold: The probability from which a pair is joined.
    """
    undirected = {edge[:2] for edge in graph.edges if edge.mark == UNDIRECTED}

    def is_in_a_cycle(cause: str, effect: str) -> bool:
        own, opposite = chances[cause, effect], chances[effect, cause]
        return own + opposite >= threshold and ((effect, cause) in stated or own >= opposite)

    def draw(edges: Sequence[Disagreement]) -> str:
        return _some(
            f"{a!r} {UNDIRECTED if (a, b) in undirected else DIRECTED} {b!r}{' (reversed)' * (verdict == 'reversed')}"
            for a, b, verdict, *_ in edges
        )

    added = [each for each in disputed if each.verdict == "added"]
    lost = [each for each in disputed if each.verdict != "added"]
    cyclic = [each for each in lost if is_in_a_cycle(*each[:2])]
    overruled = [each for each in lost if each not in cyclic]
    notes = []
    if overruled:
        notes.append(f"The data overruled {len(overruled)} of the prior's {len(stated)} edges: {draw(overruled)}.")
    if cyclic:
        notes.append(f"Breaking cycles cost the prior {len(cyclic)} of its edges: {draw(cyclic)}.")
    if added:
        notes.append(f"The data added {len(added)} edge{'s' * (len(added) > 1)}: {draw(added)}.")
    return notes


def graph_notes(graph: Graph, chances: Mapping[Pair, float], is_series: bool = False) -> list[str]:
    """What to know before using the graph, given each ordered pair's probability."""
    notes = []
    joined = (chances[a, b] + chances[b, a] * (mark == UNDIRECTED) for a, b, mark in graph.edges)
    if doubtful := sum(chance < _DOUBTFUL for chance in joined):
        notes.append(
            f"Less likely than not: {doubtful} of the graph's {len(graph.edges)} edges. Read the probabilities."
        )
    if graph.has_cycle and not is_series:
        notes.append(
            "The graph keeps feedback that the prior states, as a series can have. `feedback: false` allows no cycle."
        )
    return notes


def _some(texts: Iterable[str]) -> str:
    every = list(texts)
    return ", ".join(every[:_NAMED]) + (f" and {len(every) - _NAMED} more" if len(every) > _NAMED else "")
