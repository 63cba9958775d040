"""A time series from a summary graph, which may have feedback."""

from collections.abc import Callable, Mapping
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from causal_tasks.data.dataset import standardised
from causal_tasks.data.simulation.experiments import set_values
from causal_tasks.data.simulation.violations import DisturbedNoise
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import Graph, LaggedEdge
from causal_tasks.randomness import shuffled, stream

if TYPE_CHECKING:
    from causal_tasks.data.simulation.settings import Simulation

_BURN_IN = 200
_OWN_PAST = (0.2, 0.8)
_MOST_RADIUS, _SHRINKAGE = 0.95, 0.95
# A curve is tabulated this far either way, and level beyond.
_REACH, _POINTS = 10, 801


def lagged_edges(graph: Graph, max_lag: int, seed: int) -> list[LaggedEdge]:
    """Each edge with one lag from 0 to `max_lag`; one that would close a cycle within a step has at least 1."""
    position = {name: at for at, name in enumerate(graph.nodes)}
    within = Orientation(len(position), [(position[a], position[b]) for a, b in graph.arrows])
    edges = []
    for cause, effect in shuffled(graph.arrows, seed, "order of lags"):
        rng = stream(seed, "lag", cause, effect)
        if not (lag := int(rng.integers(max_lag + 1))) and not within.direct(position[cause], position[effect]):
            lag = int(rng.integers(max_lag)) + 1
        edges.append(LaggedEdge(cause, effect, lag))
    return sorted(edges)


def series_columns(
    graph: Graph, simulation: "Simulation", rows: int, seed: int, is_set: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """A node is a share of its last value, plus a term for each cause at that edge's lag, plus noise."""
    if not (simulation.max_lag and simulation.weights and simulation.noise):
        raise ValueError("A series needs `max_lag`, weights and noise.")
    edges, disturbed = lagged_edges(graph, simulation.max_lag, seed), DisturbedNoise(simulation, graph.nodes, seed)
    own = {node: stream(seed, "own past", node).uniform(*_OWN_PAST) for node in graph.nodes}
    weights = {}
    for edge in edges:
        rng = stream(seed, "weights", *edge[:2])
        weights[edge] = float(simulation.weights.draw(rng, 1)[0] * rng.choice([-1, 1]))
    # Curves are bounded, so only linear feedback can explode.
    while simulation.mechanism == "linear" and _radius(own, weights, simulation.max_lag) > _MOST_RADIUS:
        weights = {edge: weight * _SHRINKAGE for edge, weight in weights.items()}
    length, within = rows + _BURN_IN, TopologicalSorter(dict.fromkeys(graph.nodes, ()))
    noise = {node: disturbed.of(node, simulation.noise.draw(stream(seed, "noise", node), length), None) for node in own}
    terms: dict[str, list[tuple[str, int, Callable[[float], float]]]] = {node: [] for node in own}
    for edge, weight in weights.items():
        curve = weight.__mul__ if simulation.mechanism == "linear" else _curve(edge, weight, simulation, seed)
        terms[edge.target].append((edge.source, edge.lag, curve))
        within.add(edge.target, *[edge.source] * (edge.lag == 0))
    order = list(within.static_order())

    def run(fixed: Mapping[str, Mapping[int, float]]) -> dict[str, np.ndarray]:
        columns = {node: each.tolist() for node, each in noise.items()}
        for step in range(simulation.max_lag or 1, length):
            for node in order:
                column = columns[node]
                column[step] += own[node] * column[step - 1]
                for cause, lag, term in terms[node]:
                    column[step] += term(columns[cause][step - lag])
                if node in fixed:
                    column[step] = fixed[node].get(step - _BURN_IN, column[step])
        return {node: np.array(column[_BURN_IN:]) for node, column in columns.items()}

    columns = run({})
    if is_set:
        values = {node: set_values(columns[node], seed, node) for node in is_set}
        columns = run({node: {at: values[node][at] for at in np.flatnonzero(is_set[node]).tolist()} for node in is_set})
    return {node: standardised(each) if simulation.scale == "per_node" else each for node, each in columns.items()}


def _radius(own: Mapping[str, float], weights: Mapping[LaggedEdge, float], max_lag: int) -> float:
    """The spectral radius of the process: below 1 it is stationary."""
    size, position = len(own), {name: at for at, name in enumerate(own)}
    matrices = np.zeros((max_lag + 1, size, size))
    matrices[1] = np.diag(list(own.values()))
    for (cause, effect, lag), weight in weights.items():
        matrices[lag, position[effect], position[cause]] = weight
    companion = np.eye(max_lag * size, k=-size)
    companion[:size] = np.linalg.solve(np.eye(size) - matrices[0], np.hstack(list(matrices[1:])))
    return round(float(np.abs(np.linalg.eigvals(companion)).max()), 6)


def _curve(edge: LaggedEdge, weight: float, simulation: "Simulation", seed: int) -> Callable[[float], float]:
    """A random tanh network of one input, whose output spreads as a line of slope `weight` would."""
    rng, grid = stream(seed, "curve", *edge[:2]), np.linspace(-_REACH, _REACH, _POINTS)
    hidden = grid[:, None] / 1.5
    for inputs, outputs in pairwise([1, *[simulation.units or 1] * ((simulation.layers or 2) - 1)]):
        hidden = np.tanh(hidden @ rng.normal(0, 1.5 / np.sqrt(inputs), (inputs, outputs)) + rng.normal(0, 0.7, outputs))
    heights, density = hidden @ rng.normal(size=hidden.shape[1]), np.exp(-(grid**2) / (2 * 1.5**2))
    heights -= np.average(heights, weights=density)
    # Rounded, since BLAS and tanh differ in the last digit between processors.
    table = (heights * 1.5 * weight / np.sqrt(np.average(heights**2, weights=density))).round(6).tolist()

    def term(value: float) -> float:
        at, part = divmod(min(max((value + _REACH) / (2 * _REACH), 0), 1 - 1e-12) * (_POINTS - 1), 1)
        return float(table[int(at)] * (1 - part) + table[int(at) + 1] * part)

    return term
