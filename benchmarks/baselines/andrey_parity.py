"""Each method runs beside another implementation, with the same settings, on linear simulations of 1,000 rows from
random graphs with 8 nodes and 10 edges. Two nodes are hidden from `gfci`, `rcd` and `lpcmci`.

An edge is shared if both graphs have it with the same marks, and for `lpcmci` at the same lag. The share is of the
edges that either has. Both GRaSPs get the same random numbers. Where tests contradict each other, our `cdnod` keeps the
collider with the largest p-value, and causal-learn the first. Our `rcd` takes its kernel's width from all rows, and
lingam from the first 100.
"""

import argparse
import csv
import io
import random
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.cases import simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks import Graph, Result, discover
from causal_tasks.data.dataset import standardise
from causal_tasks.graphs.algorithms.fci_rules import convert_endpoint_matrix
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.adapters.andrey import convert_andrey_graph, fix_andrey_settings
from causal_tasks.methods.adapters.third_party import silence_output
from causal_tasks.methods.time_series.lpcmci import LINKS_FILE
from causal_tasks.names import compute_canonical_order
from causal_tasks.randomness import derive_rng

TITLE = "GRaSP, hill climbing, GFCI, CD-NOD, RCD and LPCMCI"
PEERS = ("causal-learn", "lingam", "tigramite")

_GRAPHS = RandomDag(nodes=8, edges=10)
_MAX_LAG = 2
_WEIGHTS = {"kind": "uniform", "low": 0.4, "high": 0.9}

_Edges = set[tuple[object, ...]]


class _Comparison(NamedTuple):
    """A `_Comparison` names our method and its peer, and says how to draw their table and run them."""

    method: str
    peer: str
    draw_table: Callable[[int], pd.DataFrame]
    run_peer: Callable[[pd.DataFrame], _Edges]
    settings: dict[str, object]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=10, help="the number of tables for each method")


def run(seeds: int) -> Iterator[Table]:
    """Count the graphs and the edges on which each method agrees with its peer."""
    table = Table(["method", "peer", "same skeleton", "same graph", "shared edges", "ours (s)", "peer (s)"])
    for comparison in _list_comparisons():
        # The first calls load the libraries, and are not timed.
        _compare(comparison, seed=0)
        outcomes = pd.DataFrame([_compare(comparison, seed) for seed in range(seeds)])
        table.add_row(
            f"`{comparison.method}`",
            comparison.peer,
            f"{outcomes.has_same_skeleton.sum()}/{seeds}",
            f"{(outcomes.shared == outcomes.either).sum()}/{seeds}",
            f"{outcomes.shared.sum()}/{outcomes.either.sum()}",
            f"{outcomes.our_seconds.mean():.2f}",
            f"{outcomes.peer_seconds.mean():.2f}",
        )
    yield table


def _list_comparisons() -> list[_Comparison]:
    series_settings = {"time": "rows", "max_lag": _MAX_LAG, "detrend": False}
    return [
        _Comparison("grasp", "causal-learn", _draw_table, _run_causal_learn_grasp, {}),
        _Comparison("hc", "andrey-core, on its own score", _draw_table, _run_andrey_hc, {}),
        _Comparison("gfci", "andrey-core", lambda seed: _draw_table(seed, hidden=2), _run_andrey_gfci, {}),
        _Comparison("cdnod", "causal-learn", _draw_groups, _run_causal_learn_cdnod, {"group": "g", "test": "fisherz"}),
        _Comparison("rcd", "lingam", _draw_non_gaussian, _run_rcd, {}),
        _Comparison("lpcmci", "tigramite", _draw_series, _run_tigramite_lpcmci, series_settings),
    ]


def _compare(comparison: _Comparison, seed: int) -> dict[str, float]:
    frame = comparison.draw_table(seed)
    result, our_seconds = time_call(discover, frame, comparison.method, seed=seed, **comparison.settings)
    # causal-learn's GRaSP draws from Python's global generator, which gets the seed that our search derives.
    random.seed(int(derive_rng(seed, "grasp").integers(2**63)))
    with silence_output(), redirect_stderr(io.StringIO()), fix_andrey_settings():
        theirs, peer_seconds = time_call(comparison.run_peer, frame)
    ours = _list_edges(result)
    counts = {"shared": len(ours & theirs), "either": len(ours | theirs)}
    counts["has_same_skeleton"] = _remove_marks(ours) == _remove_marks(theirs)
    return {**counts, "our_seconds": our_seconds, "peer_seconds": peer_seconds}


def _remove_marks(edges: _Edges) -> _Edges:
    return {(frozenset((source, target)), *lag) for source, target, *lag, _ in edges}


def _list_edges(result: Result) -> _Edges:
    """Return the graph's edges, or the links of the lagged PAG if the result has one."""
    if LINKS_FILE not in result.files:
        return set(result.graph.edges)
    _, *rows = csv.reader(io.StringIO(result.files[LINKS_FILE].decode()))
    return {(source, target, int(lag), mark) for source, target, lag, mark in rows}


def _draw_table(seed: int, **settings: object) -> pd.DataFrame:
    dataset = simulate_dataset(_GRAPHS.draw(seed), seed, weights=_WEIGHTS, scale="per_node", **settings)
    return pd.DataFrame(standardise(dataset.values), columns=list(dataset.names))


def _draw_series(seed: int) -> pd.DataFrame:
    dataset = simulate_dataset(_GRAPHS.draw(seed), seed, max_lag=_MAX_LAG)
    return _hide_causes(pd.DataFrame(dataset.values, columns=list(dataset.names)), seed)


def _draw_non_gaussian(seed: int) -> pd.DataFrame:
    """Return a table whose roots and noise all have heavy tails, since RCD directs nothing without them."""
    dag = _GRAPHS.draw(seed)
    rng = np.random.default_rng(seed)
    columns: dict[str, np.ndarray] = {}
    for node in dag.causal_order():
        effects = [rng.uniform(0.4, 0.9) * columns[parent] for parent in dag.parents()[node]]
        columns[node] = rng.normal(size=1000) ** 3 + sum(effects)
    return _hide_causes(pd.DataFrame(columns), seed)


def _hide_causes(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the table without the first two nodes of the causal order, with the others in the order that we use."""
    visible = _GRAPHS.draw(seed).causal_order()[2:]
    return frame[[visible[position] for position in compute_canonical_order(visible)]]


def _draw_groups(seed: int) -> pd.DataFrame:
    """Return a table with two groups, which are the halves of a root of the graph."""
    frame = _draw_table(seed)
    root = _GRAPHS.draw(seed).causal_order()[0]
    return frame.drop(columns=root).assign(g=(frame[root] > 0).astype(int))


def _run_causal_learn_grasp(frame: pd.DataFrame) -> _Edges:
    from causallearn.search.PermutationBased.GRaSP import grasp

    return set(convert_endpoint_matrix(list(frame), grasp(frame.to_numpy(), verbose=False).graph).edges)


def _run_andrey_hc(frame: pd.DataFrame) -> _Edges:
    import andrey

    with andrey.config(tie_break="position"):
        return set(convert_andrey_graph(list(frame), andrey.hc(frame.to_numpy()).structure).edges)


def _run_andrey_gfci(frame: pd.DataFrame) -> _Edges:
    import andrey

    output = andrey.gfci(frame.to_numpy(), lambda_value=2, alpha=0.01)
    return set(convert_andrey_graph(list(frame), output.structure).edges)


def _run_causal_learn_cdnod(frame: pd.DataFrame) -> _Edges:
    from causallearn.search.ConstraintBased.CDNOD import cdnod

    values = frame.to_numpy()
    endpoints = cdnod(values[:, :-1], values[:, -1:], show_progress=False).G.graph
    return set(convert_endpoint_matrix(list(frame)[:-1], endpoints[:-1, :-1]).edges)


def _run_rcd(frame: pd.DataFrame) -> _Edges:
    import lingam

    names = list(frame)
    weights = lingam.RCD().fit(frame.to_numpy()).adjacency_matrix_.T
    edges = [(names[a], names[b], "<->" if np.isnan(weights[a, b]) else "-->") for a, b in np.argwhere(weights != 0)]
    return set(Graph(names, edges).edges)


def _run_tigramite_lpcmci(frame: pd.DataFrame) -> _Edges:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.lpcmci import LPCMCI

    names = list(frame)
    marks = LPCMCI(DataFrame(frame.to_numpy()), ParCorr()).run_lpcmci(tau_max=_MAX_LAG)["graph"]
    links: _Edges = set()
    for source, target, lag in np.argwhere(marks != "").tolist():
        # An end on which the rules conflict counts as a circle.
        mark = str(marks[source, target, lag]).replace("x", "o")
        is_repeated = lag == 0 and mark in ("o-o", "<->") and source > target
        if mark in ("-->", "o->", "o-o", "<->") and not is_repeated:
            links.add((names[source], names[target], lag, mark))
    return links
