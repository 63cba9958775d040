"""This module simulates a time series from a summary graph, which may have feedback."""

from collections.abc import Callable, Mapping
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.data.simulation.experiments import draw_intervention_values
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.data.simulation.violations import NoiseDisturber
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import Graph, LaggedEdge
from causal_tasks.randomness import derive_rng, shuffle_by_seed

_BURN_IN = 200
# A node's coefficient on its own last value is drawn from this range.
_PERSISTENCE_RANGE = (0.2, 0.8)
# The weights shrink by this factor until the spectral radius is no larger than the limit.
_SHRINKAGE = 0.95
_MAX_SPECTRAL_RADIUS = 0.95
# A curve is tabulated this far either way, and is level beyond.
_CURVE_REACH = 10
_CURVE_POINTS = 801
# A curve is scaled for an input with this standard deviation.
_INPUT_SD = 1.5


class _Term(NamedTuple):
    """A `_Term` adds a function of a cause's value, `lag` steps earlier, to a node."""

    cause: str
    lag: int
    function: Callable[[float], float]


def draw_lagged_edges(graph: Graph, max_lag: int, seed: int) -> list[LaggedEdge]:
    """Draw a lag from 0 to `max_lag` for each edge. One that would close a cycle within a step gets at least 1."""
    position = {name: index for index, name in enumerate(graph.nodes)}
    instantaneous = Orientation(len(position), [(position[a], position[b]) for a, b in graph.arrows])
    edges = []
    for cause, effect in shuffle_by_seed(graph.arrows, seed, "order of lags"):
        rng = derive_rng(seed, "lag", cause, effect)
        lag = int(rng.integers(max_lag + 1))
        if lag == 0 and not instantaneous.direct(position[cause], position[effect]):
            lag = int(rng.integers(max_lag)) + 1
        edges.append(LaggedEdge(cause, effect, lag))
    return sorted(edges)


def simulate_series(
    graph: Graph, simulation: Simulation, rows: int, seed: int, is_set: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return a series for each node: a share of its last value, plus a term for each cause at its lag, plus noise.

    Args:
        graph: The summary graph.
        simulation: The settings, which must have `max_lag`.
        rows: The number of steps to return, after a burn-in.
        seed: The seed of all draws.
        is_set: For each target of an experiment, a mask of the steps in which it is set.
    """
    max_lag = simulation.max_lag
    if not (max_lag and simulation.weights and simulation.noise):
        raise ValueError("A series needs `max_lag`, weights and noise.")
    persistence = {node: derive_rng(seed, "own past", node).uniform(*_PERSISTENCE_RANGE) for node in graph.nodes}
    weights = {}
    for edge in draw_lagged_edges(graph, max_lag, seed):
        rng = derive_rng(seed, "weights", edge.source, edge.target)
        weights[edge] = float(simulation.weights.draw(rng, 1)[0] * rng.choice([-1, 1]))
    # Curves are bounded, so only linear feedback can explode.
    if simulation.mechanism == "linear":
        while _compute_spectral_radius(persistence, weights, max_lag) > _MAX_SPECTRAL_RADIUS:
            weights = {edge: weight * _SHRINKAGE for edge, weight in weights.items()}
    terms = _make_terms(graph, weights, simulation, seed)

    disturber = NoiseDisturber(simulation, graph.nodes, seed)
    noise = {}
    for node in graph.nodes:
        drawn = simulation.noise.draw(derive_rng(seed, "noise", node), rows + _BURN_IN)
        noise[node] = disturber.disturb(node, drawn)

    columns = _run_process(noise, persistence, terms, max_lag, interventions={})
    if is_set:
        # The undisturbed run gives the mean and spread from which the set values are drawn.
        interventions = {}
        for node, mask in is_set.items():
            set_values = draw_intervention_values(columns[node], seed, node)
            interventions[node] = {row: set_values[row] for row in np.flatnonzero(mask).tolist()}
        columns = _run_process(noise, persistence, terms, max_lag, interventions)
    if simulation.scale == "per_node":
        return {node: standardise(column) for node, column in columns.items()}
    return columns


def _make_terms(
    graph: Graph, weights: Mapping[LaggedEdge, float], simulation: Simulation, seed: int
) -> dict[str, list[_Term]]:
    """Return the terms of each node, with the nodes in an order that puts instantaneous causes first."""
    terms: dict[str, list[_Term]] = {node: [] for node in graph.nodes}
    sorter = TopologicalSorter(dict.fromkeys(graph.nodes, ()))
    for edge, weight in weights.items():
        function = weight.__mul__ if simulation.mechanism == "linear" else _make_curve(edge, weight, simulation, seed)
        terms[edge.target].append(_Term(edge.source, edge.lag, function))
        if edge.lag == 0:
            sorter.add(edge.target, edge.source)
    return {node: terms[node] for node in sorter.static_order()}


def _run_process(
    noise: Mapping[str, np.ndarray],
    persistence: Mapping[str, float],
    terms: Mapping[str, list[_Term]],
    max_lag: int,
    interventions: Mapping[str, Mapping[int, float]],
) -> dict[str, np.ndarray]:
    """Step through time, and return each node's series after the burn-in.

    `interventions` holds the value that a node is set to in a row, where rows count from the end of the burn-in.
    """
    # Single items of a list are faster to reach than those of an array.
    columns = {node: values.tolist() for node, values in noise.items()}
    length = len(next(iter(noise.values())))
    for step in range(max_lag, length):
        for node, node_terms in terms.items():
            column = columns[node]
            column[step] += persistence[node] * column[step - 1]
            for cause, lag, function in node_terms:
                column[step] += function(columns[cause][step - lag])
            if node in interventions:
                column[step] = interventions[node].get(step - _BURN_IN, column[step])
    return {node: np.array(column[_BURN_IN:]) for node, column in columns.items()}


def _compute_spectral_radius(
    persistence: Mapping[str, float], weights: Mapping[LaggedEdge, float], max_lag: int
) -> float:
    """Return the spectral radius of the linear process's companion matrix. Below 1, the process is stationary."""
    size = len(persistence)
    position = {name: index for index, name in enumerate(persistence)}
    # Entry [lag, i, j] is the weight of node j, that many steps earlier, on node i.
    matrices = np.zeros((max_lag + 1, size, size))
    matrices[1] = np.diag(list(persistence.values()))
    for (cause, effect, lag), weight in weights.items():
        matrices[lag, position[effect], position[cause]] = weight
    companion = np.eye(max_lag * size, k=-size)
    companion[:size] = np.linalg.solve(np.eye(size) - matrices[0], np.hstack(list(matrices[1:])))
    return round(float(np.abs(np.linalg.eigvals(companion)).max()), 6)


def _make_curve(edge: LaggedEdge, weight: float, simulation: Simulation, seed: int) -> Callable[[float], float]:
    """Return a random tanh network of one input, whose output spreads as that of a line of slope `weight` would.

    The network is evaluated once on a grid, and the returned function interpolates that table.
    """
    rng = derive_rng(seed, "curve", edge.source, edge.target)
    grid = np.linspace(-_CURVE_REACH, _CURVE_REACH, _CURVE_POINTS)
    hidden_widths = [simulation.units or 1] * ((simulation.layers or 2) - 1)
    activations = grid[:, None] / _INPUT_SD
    for inputs, outputs in pairwise([1, *hidden_widths]):
        layer_weights = rng.normal(0, 1.5 / np.sqrt(inputs), (inputs, outputs))
        biases = rng.normal(0, 0.7, outputs)
        activations = np.tanh(activations @ layer_weights + biases)
    heights = activations @ rng.normal(size=activations.shape[1])
    density = np.exp(-(grid**2) / (2 * _INPUT_SD**2))
    heights -= np.average(heights, weights=density)
    spread = np.sqrt(np.average(heights**2, weights=density))
    # The table is rounded, since BLAS and tanh differ in the last digit between processors.
    table = (heights * _INPUT_SD * weight / spread).round(6).tolist()

    def interpolate(value: float) -> float:
        share_of_range = min(max((value + _CURVE_REACH) / (2 * _CURVE_REACH), 0), 1 - 1e-12)
        point, fraction = divmod(share_of_range * (_CURVE_POINTS - 1), 1)
        return float(table[int(point)] * (1 - fraction) + table[int(point) + 1] * fraction)

    return interpolate
