"""Simulated series have 10 variables, 15 links and feedback, with lags up to 3. Our methods run beside tigramite's
PCMCI+. Figures are the mean F1 of the summary graph, which has an edge wherever one variable drives another at any lag.
The expert is simulated and LLM-like, at precision and recall 0.8.

Two worlds come from our simulator and two from tigramite's. Neither simulator is among those that `calibrated` was
trained on, though both are additive as those are.
"""

import argparse
from collections.abc import Iterator
from itertools import count, islice, product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.cases import GOOD_EXPERT, simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks import Graph, discover, score
from causal_tasks.discovery.results.lagged_edges import summarise_lagged_edges
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.calibrated.method import compile_kernels

TITLE = "Simulated series"
PEERS = ("tigramite",)

_NODES = 10
_LINKS = 15
_MAX_LAG = 3
# A series that passes this value is taken to have exploded.
_MAX_VALUE = 100
_METHODS = ("granger", "var_lingam", "pcmci_plus", "pc", "calibrated")
_METHODS_WITH_PRIOR = ("pc_prior", "calibrated")
_Case = tuple[pd.DataFrame, Graph]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=10)


def run(seeds: int) -> Iterator[Table]:
    """Score each method in each world, on long and on short series."""
    compile_kernels()
    with_expert = [f"{method}, expert" for method in _METHODS_WITH_PRIOR]
    table = Table(
        ["simulator", "rows", "tigramite", *_METHODS, *with_expert, "tigramite (s)", "calibrated (s)"],
        caption=f"Each row covers {seeds} seeds.",
    )
    worlds = [
        ("ours", _draw_our_cases, "linear"),
        ("ours", _draw_our_cases, "mlp"),
        ("tigramite", _draw_tigramite_cases, "linear"),
        ("tigramite", _draw_tigramite_cases, "nonlinear"),
    ]
    for rows, (simulator, draw_cases, mechanism) in product((1000, 250), worlds):
        with threadpool_limits(1):
            cases = islice(draw_cases(mechanism, rows), seeds)
            figures = [_measure(frame, truth, seed) for seed, (frame, truth) in enumerate(cases)]
        table.add_row(f"{simulator}, {mechanism}", rows, *(f"{mean:.2f}" for mean in np.mean(figures, axis=0)))
    yield table


def _draw_our_cases(mechanism: str, rows: int) -> Iterator[_Case]:
    for seed in count():
        truth = RandomDag(nodes=_NODES, edges=_LINKS, feedback=0.2).draw(seed)
        dataset = simulate_dataset(truth, seed, mechanism=mechanism, max_lag=_MAX_LAG, rows=rows)
        yield dataset.to_frame().drop(columns="time"), truth


def _draw_tigramite_cases(mechanism: str, rows: int) -> Iterator[_Case]:
    """Yield the draws of tigramite's simulator, except those that explode or have no feedback."""
    from tigramite.toymodels.structural_causal_processes import (
        generate_structural_causal_process,
        structural_causal_process,
    )

    names = [f"x{number}" for number in range(_NODES)]
    weights = [-0.5, -0.4, -0.3, -0.2, 0.2, 0.3, 0.4, 0.5]
    own_weights = [0.3, 0.5, 0.7, 0.9]
    share_without_lag = 0.3
    for seed in count():
        functions = ["linear", mechanism]
        links, noises = generate_structural_causal_process(
            _NODES, _LINKS, functions, weights, own_weights, share_without_lag, _MAX_LAG, noise_seed=seed, seed=seed
        )
        with np.errstate(all="ignore"):
            values, has_failed = structural_causal_process(links, rows, noises, seed=seed)
        edges = []
        for effect, inputs in links.items():
            edges += [(names[cause], names[effect]) for (cause, _lag), *_ in inputs if cause != effect]
        truth = Graph(names, edges)
        if not has_failed and np.abs(values).max() < _MAX_VALUE and truth.has_cycle:
            yield pd.DataFrame(values, columns=names), truth


def _run_tigramite(frame: pd.DataFrame) -> Graph:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    # The marks are indexed by cause, effect and lag.
    marks = PCMCI(DataFrame(frame.to_numpy()), ParCorr()).run_pcmciplus(tau_max=_MAX_LAG, pc_alpha=0.01)["graph"]
    arrows = np.argwhere(marks == "-->").tolist()
    is_undirected = np.isin(marks[:, :, 0], ("o-o", "x-x"))
    graph, _ = summarise_lagged_edges(list(frame), arrows, np.argwhere(np.triu(is_undirected)).tolist())
    return graph


def _measure(frame: pd.DataFrame, truth: Graph, seed: int) -> list[float]:
    """Return the figures of one series, in the order of the table's columns."""
    peer_graph, peer_seconds = time_call(_run_tigramite, frame)
    graphs = [peer_graph]
    seconds = {}
    for method in _METHODS:
        result, seconds[method] = time_call(discover, frame, method, time="rows")
        graphs.append(result.graph)
    prior = GOOD_EXPERT.draw(truth, seed)
    graphs += [discover(frame, method, prior, time="rows").graph for method in _METHODS_WITH_PRIOR]
    return [*(score(graph, truth).values["f1"] for graph in graphs), peer_seconds, seconds["calibrated"]]
