"""This module writes the notes in which `calibrated` tells its user about the data, the prior and the graph.

Each `describe_` function returns a list of notes, which is empty if there is nothing to say.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.ranks import find_numeric_columns, measure_non_normality
from causal_tasks.data.preprocessing.row_dependence import RowStructure
from causal_tasks.errors import count_shown
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Edge, Graph, Pair
from causal_tasks.graphs.verdicts import Evidence, count_verdicts
from causal_tasks.methods.calibrated.decision import LIKELY
from causal_tasks.priors.prior import Disagreement

# A note names at most this many columns or edges, and counts the rest.
_MAX_NAMED = 5
# Outliers get a note if they exceed both this share of the rows and this number.
_NOTABLE_OUTLIER_SHARE = 0.02
_NOTABLE_OUTLIER_COUNT = 2
# This is a mean square between a standardised column and its normal scores. A lognormal with sigma 0.6 has about 0.17.
_FAR_FROM_NORMAL = 0.15
# A short column may seem further from normal by chance, so this figure, divided by the rows, is allowed on top.
_SMALL_SAMPLE_ALLOWANCE = 3


def describe_sorting(sorted_by: Sequence[str]) -> list[str]:
    """Return a note on the columns that the table was sorted by."""
    if not sorted_by:
        return []
    return [f"The rows are sorted by {_format_names(sorted_by)}, so their order was ignored."]


def describe_rows(structure: RowStructure, rows: int) -> list[str]:
    """Return a note for each way in which a table's rows depend on each other or stand out, with what was done."""
    notes = []
    effective_rows = f"{structure.effective_rows:,.0f} of {rows:,}"
    if structure.is_autocorrelated:
        notes.append(
            f"The rows are autocorrelated: counted as {effective_rows}, because neighbouring rows repeat much of the "
            "same information. The table was also scored with each row's predecessor regressed out."
        )
    if structure.batches > 1:
        batches = f"fall into about {structure.batches} runs with different means, like batches"
        if structure.is_autocorrelated:
            finding = f"The rows also {batches}."
        else:
            finding = f"The rows {batches}, so they were counted as {effective_rows}."
        notes.append(f"{finding} The table was also scored within each run.")
    if structure.clusters > 1:
        notes.append(
            f"The rows fall into about {structure.clusters} clusters, like batches or sites, so the table was also "
            "scored within each cluster."
        )
    if structure.outliers > max(_NOTABLE_OUTLIER_SHARE * rows, _NOTABLE_OUTLIER_COUNT):
        notes.append(
            f"{structure.outliers:,} of {rows:,} rows are outliers, so the table was also scored without them."
        )
    return notes


def describe_columns(dataset: Dataset, is_misfit: np.ndarray) -> list[str]:
    """Return notes on the columns that are far from normal, and on those whose residuals depend on their parents."""
    notes = []
    distances = measure_non_normality(dataset)
    max_distance = _FAR_FROM_NORMAL + _SMALL_SAMPLE_ALLOWANCE / dataset.rows
    non_normal = [dataset.names[column] for column in find_numeric_columns(dataset) if distances[column] > max_distance]
    if non_normal:
        notes.append(
            "These columns are skewed or heavy-tailed, so they were also scored by rank: "
            f"{_format_names(sorted(non_normal))}."
        )
    misfits = [dataset.names[column] for column in np.flatnonzero(is_misfit)]
    if misfits:
        notes.append(
            f"Noise depends on the parents in {len(misfits)} of {len(dataset.names)} columns, so the directions that "
            f"the data suggest are trusted less. The columns are {_format_names(sorted(misfits))}."
        )
    return notes


def describe_verdicts(stated: Collection[Pair], evidence: Evidence) -> list[str]:
    """Return a note that counts what the data alone say about the prior's `stated` edges."""
    counts = count_verdicts([Edge(*pair, DIRECTED) for pair in stated], evidence)
    if not counts:
        return []
    listed = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    return [f"What the data alone say about the prior's edges: {listed}."]


def describe_caution(cautious_edges: int, stated_edges: int) -> list[str]:
    """Return a note on how many of the prior's edges were judged cautiously."""
    if not cautious_edges:
        return []
    return [
        f"For {cautious_edges:,} of the prior's {stated_edges:,} edges, the columns break the assumptions of the "
        "method's models. Such an edge is kept unless its two columns show no dependence, and its direction was not "
        "tested."
    ]


def describe_changes(
    stated: Collection[Pair],
    disagreements: Sequence[Disagreement],
    graph: Graph,
    edge_probabilities: Mapping[Pair, float],
    threshold: float,
) -> list[str]:
    """Return notes on the stated edges that the graph lacks, and on the edges that it adds.

    Args:
        stated: The edges that the prior states but does not require.
        disagreements: The edges on which the graph and the prior differ.
        graph: The graph that was found.
        edge_probabilities: The probability of each edge.
        threshold: The probability from which a pair is joined.
    """

    def is_lost_to_a_cycle(cause: str, effect: str) -> bool:
        forwards = edge_probabilities[cause, effect]
        backwards = edge_probabilities[effect, cause]
        return forwards + backwards >= threshold and ((effect, cause) in stated or forwards >= backwards)

    added = []
    lost_to_cycles = []
    overruled = []
    for disagreement in disagreements:
        if disagreement.verdict == "added":
            added.append(disagreement)
        elif is_lost_to_a_cycle(disagreement.cause, disagreement.effect):
            lost_to_cycles.append(disagreement)
        else:
            overruled.append(disagreement)

    notes = []
    if overruled:
        edges = _format_edges(overruled, graph)
        notes.append(f"The data overruled {len(overruled)} of the prior's {len(stated)} edges: {edges}.")
    if lost_to_cycles:
        edges = _format_edges(lost_to_cycles, graph)
        notes.append(f"To avoid cycles, the graph leaves out {len(lost_to_cycles)} of the prior's edges: {edges}.")
    if added:
        noun = "edge" if len(added) == 1 else "edges"
        notes.append(f"The data added {len(added)} {noun}: {_format_edges(added, graph)}.")
    return notes


def describe_graph(graph: Graph, edge_probabilities: Mapping[Pair, float], is_series: bool) -> list[str]:
    """Return notes on the graph's unlikely edges, and on cycles where the data are not a series."""
    unlikely_edges = 0
    for source, target, mark in graph.edges:
        probability = edge_probabilities[source, target]
        if mark == UNDIRECTED:
            probability += edge_probabilities[target, source]
        if probability < LIKELY:
            unlikely_edges += 1

    notes = []
    if unlikely_edges:
        verb = "is" if unlikely_edges == 1 else "are"
        notes.append(
            f"{unlikely_edges} of the graph's {len(graph.edges)} edges {verb} less likely than not. Read the "
            "probabilities before you rely on an edge."
        )
    if graph.has_cycle and not is_series:
        notes.append(
            "The graph keeps feedback that the prior states, because the rows look like a time series. Set "
            "`feedback: false` to allow no cycle."
        )
    return notes


def _format_edges(disagreements: Iterable[Disagreement], graph: Graph) -> str:
    undirected = {(source, target) for source, target, mark in graph.edges if mark == UNDIRECTED}
    texts = []
    for cause, effect, verdict, *_ in disagreements:
        mark = UNDIRECTED if (cause, effect) in undirected else DIRECTED
        suffix = " (reversed)" if verdict == "reversed" else ""
        texts.append(f"{cause!r} {mark} {effect!r}{suffix}")
    return _join_first_few(texts)


def _format_names(names: Iterable[str]) -> str:
    return _join_first_few([repr(name) for name in names])


def _join_first_few(texts: Sequence[str]) -> str:
    shown = count_shown(len(texts), _MAX_NAMED)
    named = ", ".join(texts[:shown])
    if len(texts) > shown:
        return f"{named} and {len(texts) - shown} more"
    return named
