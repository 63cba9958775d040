"""This module runs a method on resampled rows, which gives edge frequencies and a consensus graph."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.services import Services
from causal_tasks.discovery.tags import Resampling
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import (
    DIRECTED,
    OPEN,
    PARTLY_DIRECTED,
    SYMMETRIC_MARKS,
    UNDIRECTED,
    Edge,
    Graph,
    LaggedEdge,
    Pair,
)
from causal_tasks.priors.constraints import Constraints
from causal_tasks.runtime.progress import ignore_progress, track
from causal_tasks.runtime.workers import Workers

# Half of a tiny table would be too few rows for any test.
_MIN_HALF_ROWS = 4

# A link is all the edges that one graph has between two nodes. There are two of them where the graph has feedback.
_Link = tuple[Edge, ...]


class _Vote(NamedTuple):
    """A `_Vote` holds a pair's commonest link, the number of graphs that have it, and whether another is as common."""

    link: _Link
    graphs: int
    is_tie: bool


def bootstrap(
    run: Callable[[Context], Result],
    context: Context,
    repeats: int,
    resampling: Resampling,
    constraints: Constraints | None = None,
) -> Result:
    """Run a method on resamples of the rows, and return the consensus graph with each edge's frequency.

    Args:
        run: A function that runs the method on the data of the context that it is given.
        context: The context of the whole run, which holds all the rows.
        repeats: The number of resamples.
        resampling: The way to draw the rows of a resample.
        constraints: Required and forbidden edges, which direct the edges that the consensus leaves undirected.
    """
    services = context.services
    # The resamples take the workers, so each runs on one process. A method that asks an LLM stays in this process.
    workers = Workers() if services.chat else services.workers
    if workers.count == 1:
        resample_services = replace(services, workers=Workers(), progress=ignore_progress)
    else:
        resample_services = Services()
    run_resample = partial(_run_on_resample, run, context.dataset, resampling, context.truth, resample_services)
    rngs = (context.stream("bootstrap", str(repeat)) for repeat in range(repeats))

    graphs = []
    lag_counts = Counter[LaggedEdge]()
    for resample_graph, resample_lags in track("Resampling", workers.map(run_resample, rngs), repeats):
        graphs.append(resample_graph)
        lag_counts.update(resample_lags)

    graph = build_consensus_graph(graphs)
    if constraints:
        graph = _direct_by_constraints(graph, constraints)
    return Result(graph, compute_edge_frequencies(graphs), lags=_select_common_lags(graph, lag_counts, repeats))


def _run_on_resample(
    run: Callable[[Context], Result],
    dataset: Dataset,
    resampling: Resampling,
    truth: Graph | None,
    services: Services,
    rng: np.random.Generator,
) -> tuple[Graph, Sequence[LaggedEdge]]:
    """Draw one resample and a seed, and return the graph and the lagged edges that the method finds with them."""
    resample = dataset.take(draw_resample_rows(dataset.rows, resampling, rng))
    seed = int(rng.integers(2**63))
    result = run(Context(resample, seed, truth=truth, services=services))
    return result.graph, result.lags


def _direct_by_constraints(graph: Graph, constraints: Constraints) -> Graph:
    """Direct each edge that a tie or a cycle left undirected, if the constraints rule out one of its directions."""
    violations = set(constraints.find_violations(graph))
    if not violations:
        return graph
    arrow_mark = PARTLY_DIRECTED if graph.ancestral_kind else DIRECTED
    edges = []
    for source, target, mark in graph.edges:
        if (source, target) in violations:
            edges.append((target, source, arrow_mark))
        elif (target, source) in violations:
            edges.append((source, target, arrow_mark))
        else:
            edges.append((source, target, mark))
    return Graph(graph.nodes, edges, kind=graph.ancestral_kind)


def _select_common_lags(graph: Graph, lag_counts: Counter[LaggedEdge], repeats: int) -> list[LaggedEdge]:
    """Return the commonest lag of each of the graph's edges, and every lag that at least half of the runs found.

    The latter are limited to the graph's edges and to each variable's own past.
    """
    directions = set(graph.arrows)
    for source, target, mark in graph.edges:
        if mark != DIRECTED:
            directions.update([(source, target), (target, source)])

    commonest_by_pair: dict[Pair, LaggedEdge] = {}
    for edge, _ in lag_counts.most_common():
        if edge[:2] in directions:
            commonest_by_pair.setdefault(edge[:2], edge)

    selected = set(commonest_by_pair.values())
    for edge, count in lag_counts.items():
        if 2 * count >= repeats and (edge[:2] in directions or edge.source == edge.target):
            selected.add(edge)
    return sorted(selected)


def draw_resample_rows(rows: int, resampling: Resampling, rng: np.random.Generator) -> np.ndarray:
    """Draw the row numbers of one resample of a table that has `rows` rows. `Resampling` explains the four ways."""
    if resampling == "rows":
        return rng.integers(rows, size=rows)
    if resampling in ("half", "ordered half"):
        half = rng.permutation(rows)[: max(rows // 2, _MIN_HALF_ROWS)]
        return half if resampling == "half" else np.sort(half)
    block_length = min(2 * math.isqrt(rows), rows)
    block_starts = rng.integers(rows - block_length + 1, size=math.ceil(rows / block_length))
    blocks = block_starts[:, None] + np.arange(block_length)
    return blocks.ravel()[:rows]


def compute_edge_frequencies(graphs: Sequence[Graph]) -> dict[Pair, float]:
    """Return the share of the graphs that have each arrow. An edge without a direction counts half for each way."""
    counts: dict[Pair, float] = defaultdict(float)
    for graph in graphs:
        for source, target, mark in graph.edges:
            if mark in SYMMETRIC_MARKS:
                counts[source, target] += 0.5
                counts[target, source] += 0.5
            else:
                counts[source, target] += 1
    return {pair: count / len(graphs) for pair, count in sorted(counts.items())}


def build_consensus_graph(graphs: Sequence[Graph]) -> Graph:
    """Return the graph of the pairs that at least half of the graphs join, each as it is most often joined.

    The commonest links are directed first. A pair is left undirected on a tie, or where its arrow would close a cycle
    and none of the graphs has one.
    """
    link_counts = _count_links(graphs)
    votes = [_find_commonest_link(counts) for counts in link_counts.values() if 2 * counts.total() >= len(graphs)]
    positions = {name: position for position, name in enumerate(graphs[0].nodes)}
    orientation = Orientation(len(positions), [(positions[a], positions[b]) for a, b in link_counts])
    allows_cycles = any(graph.has_cycle for graph in graphs)
    kind = graphs[0].ancestral_kind

    edges: list[Edge] = []
    for vote in sorted(votes, key=lambda vote: (-vote.graphs, vote.link)):
        source, target, mark = vote.link[0]
        if vote.is_tie:
            keeps_link = False
        elif mark == DIRECTED and not allows_cycles:
            keeps_link = orientation.direct(positions[source], positions[target])
        else:
            keeps_link = True
        if keeps_link:
            edges += vote.link
        else:
            edges.append(Edge(source, target, OPEN if kind else UNDIRECTED))
    return Graph(positions, edges, kind=kind)


def _count_links(graphs: Sequence[Graph]) -> dict[frozenset[str], Counter[_Link]]:
    """Count, for each pair of nodes, the graphs that join it by each link."""
    link_counts: dict[frozenset[str], Counter[_Link]] = defaultdict(Counter)
    for graph in graphs:
        links: dict[frozenset[str], _Link] = defaultdict(tuple)
        for edge in graph.edges:
            links[frozenset(edge[:2])] += (edge,)
        for pair, link in links.items():
            link_counts[pair][link] += 1
    return link_counts


def _find_commonest_link(counts: Counter[_Link]) -> _Vote:
    ranking = counts.most_common(2)
    link, graphs = ranking[0]
    return _Vote(link, graphs, is_tie=len(ranking) > 1 and ranking[1][1] == graphs)
