"""Running a method on resampled rows, for edge frequencies and a consensus graph."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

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
from causal_tasks.runtime.progress import ignore_progress
from causal_tasks.runtime.workers import Workers


def bootstrap(
    run: Callable[[Context], Result],
    context: Context,
    repeats: int,
    resampling: Resampling,
    constraints: Constraints | None = None,
) -> Result:
    graphs, lags, services = [], Counter[LaggedEdge](), context.services
    # The resamples take the workers. One that asks an LLM stays in this process.
    workers = Workers() if services.chat else services.workers
    own = replace(services, workers=Workers(), progress=ignore_progress) if workers.count == 1 else Services()
    once = partial(_resampled_run, run, context.dataset, resampling, context.truth, own)
    for found, lagged in workers.map(once, (context.stream("bootstrap", str(repeat)) for repeat in range(repeats))):
        graphs.append(found)
        lags.update(lagged)
        services.progress("Resampling", len(graphs) / repeats)
    graph = consensus(graphs)
    if constraints and (broken := set(constraints.find_violations(graph))):
        # A tie or a cycle left it undirected, but one direction is ruled out.
        arrow = PARTLY_DIRECTED if graph.ancestral_kind else DIRECTED
        edges = [
            (b, a, arrow) if (a, b) in broken else (a, b, arrow) if (b, a) in broken else (a, b, mark)
            for a, b, mark in graph.edges
        ]
        graph = Graph(graph.nodes, edges, kind=graph.ancestral_kind)
    return Result(graph, edge_frequencies(graphs), lags=_usual_lags(graph, lags, repeats))


def _resampled_run(
    run: Callable[[Context], Result],
    data: Dataset,
    resampling: Resampling,
    truth: Graph | None,
    services: Services,
    rng: np.random.Generator,
) -> tuple[Graph, Sequence[LaggedEdge]]:
    resampled = data.take(resampled_rows(data.rows, resampling, rng))
    result = run(Context(resampled, int(rng.integers(2**63)), truth=truth, services=services))
    return result.graph, result.lags


def _usual_lags(graph: Graph, counts: Counter[LaggedEdge], repeats: int) -> list[LaggedEdge]:
    """Those of half the runs, and the commonest of each of the graph's edges."""
    joined = {*graph.arrows, *(pair for a, b, mark in graph.edges if mark != DIRECTED for pair in ((a, b), (b, a)))}
    commonest = {edge[:2]: edge for edge, _ in reversed(counts.most_common()) if edge[:2] in joined}
    usual = (edge for edge, count in counts.items() if 2 * count >= repeats)
    return sorted({*commonest.values(), *(edge for edge in usual if edge[:2] in joined or edge.source == edge.target)})


def resampled_rows(rows: int, resampling: Resampling, rng: np.random.Generator) -> np.ndarray:
    if resampling == "rows":
        return rng.integers(rows, size=rows)
    if resampling in ("half", "ordered half"):
        half = rng.permutation(rows)[: max(rows // 2, 4)]
        return half if resampling == "half" else np.sort(half)
    length = min(2 * math.isqrt(rows), rows)
    starts = rng.integers(rows - length + 1, size=math.ceil(rows / length))
    return (starts[:, None] + np.arange(length)).ravel()[:rows]


def edge_frequencies(graphs: Sequence[Graph]) -> dict[Pair, float]:
    """The share of graphs with each arrow. An edge without a direction counts half for each."""
    counts: dict[Pair, float] = defaultdict(float)
    for source, target, mark in (edge for graph in graphs for edge in graph.edges):
        for pair in [(source, target), (target, source)] if mark in SYMMETRIC_MARKS else [(source, target)]:
            counts[pair] += 0.5 if mark in SYMMETRIC_MARKS else 1
    return {pair: count / len(graphs) for pair, count in sorted(counts.items())}


def consensus(graphs: Sequence[Graph]) -> Graph:
    """The pairs joined in at least half the graphs, each as it is most often joined.

    A pair is left undirected on a tie, or where its arrow would close a cycle and no graph had one.
    """
    ways: dict[frozenset[str], Counter[tuple[Edge, ...]]] = defaultdict(Counter)
    for graph in graphs:
        joined: dict[frozenset[str], tuple[Edge, ...]] = defaultdict(tuple)
        for edge in graph.edges:
            joined[frozenset(edge[:2])] += (edge,)
        for pair, edges in joined.items():
            ways[pair][edges] += 1
    kept = [counts.most_common(2) for counts in ways.values() if 2 * counts.total() >= len(graphs)]
    position = {name: i for i, name in enumerate(graphs[0].nodes)}
    orientation = Orientation(len(position), [(position[a], position[b]) for a, b in ways])
    may_cycle = any(graph.has_cycle for graph in graphs)
    kind = graphs[0].ancestral_kind
    chosen: list[Edge] = []
    for (edges, count), *runner_up in sorted(kept, key=lambda top: (-top[0][1], top[0][0])):
        source, target, mark = edges[0]
        is_tie = bool(runner_up) and runner_up[0][1] == count
        if is_tie or (
            mark == DIRECTED and not may_cycle and not orientation.direct(position[source], position[target])
        ):
            edges = (Edge(source, target, OPEN if kind else UNDIRECTED),)
        chosen += edges
    return Graph(position, chosen, kind=kind)
