"""Data from a graph: additive noise on linear or MLP mechanisms, a time series, or a network's own parameters."""

from collections.abc import Mapping
from itertools import pairwise, permutations

import numpy as np

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.data.design.rows import Design
from causal_tasks.data.simulation.experiments import set_rows, set_values
from causal_tasks.data.simulation.network_sampling import sample_columns
from causal_tasks.data.simulation.plug_in_mechanism import own_columns
from causal_tasks.data.simulation.settings import STANDARD_NORMAL, Simulation
from causal_tasks.data.simulation.time_series import series_columns
from causal_tasks.data.simulation.violations import DisturbedNoise, recorded
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.network import Network
from causal_tasks.randomness import shuffled, stream

# Part of every simulated data set's key: raise it whenever the same settings give other numbers.
SIMULATOR_VERSION = 1
MAX_VALUES = 200_000_000


def _check_can_simulate(graph: Graph, simulation: Simulation, network: Network | None) -> None:
    if not graph.nodes:
        raise InputError("The graph has no nodes.")
    if simulation.mechanism == "network" and network is None:
        raise InputError("The mechanism 'network' needs a BIF file, or a conditional Gaussian network, as the graph.")
    for edge in graph.edges:
        if edge.mark != "-->":
            raise InputError(
                f"Simulation needs a DAG, but {edge.source!r} {edge.mark} {edge.target!r} is not directed."
            )
    try:
        if not simulation.max_lag:
            graph.causal_order()
    except InputError as error:
        remedy = "Give `max_lag` for a time series, or use it as the truth of a table."
        raise InputError(f"Simulation needs a DAG. {error} {remedy}") from None
    if (drawn := simulation.rows_before_selection(simulation.rows)) * len(graph.nodes) > MAX_VALUES:
        raise InputError(f"{drawn:,} rows of {len(graph.nodes)} nodes pass the limit of {MAX_VALUES:,} values.")


def simulate(
    graph: Graph, simulation: Simulation, seed: int, network: Network | None = None, most_rows: int | None = None
) -> Dataset:
    """Draw a data set, or only `most_rows` rows of it, with its columns in a seeded order.

    Weights and noise have a stream per edge or node, so changing one setting leaves the other draws as they were.
    """
    _check_can_simulate(graph, simulation, network)
    rows, levels = min(simulation.rows, most_rows or simulation.rows), {}
    hidden = simulation.hidden_in(graph, seed)
    is_set = set_rows(
        [node for node in graph.nodes if node not in hidden], simulation.intervened, simulation.targets, rows, seed
    )
    if simulation.mechanism == "network" and network is not None:
        columns = sample_columns(network, rows, seed, is_set)
        levels = {name: node.levels for name, node in network.nodes.items() if node.levels}
    elif simulation.is_own:
        drawn = simulation.rows_before_selection(rows)
        columns, levels = own_columns(simulation.mechanism, simulation.options or {}, graph, drawn, seed)
        if levels and simulation.violated():
            raise InputError(f"{simulation.violated()[0]!r} needs numbers, but the mechanism gives categories.")
        columns = recorded(columns, simulation, rows, seed)
        columns |= {
            name: standardised(columns[name])
            for name in columns
            if simulation.scale == "per_node" and name not in levels
        }
    elif simulation.max_lag:
        columns = recorded(series_columns(graph, simulation, rows, seed, is_set), simulation, rows, seed)
    else:
        columns = _additive_noise_columns(graph, simulation, simulation.rows_before_selection(rows), seed, is_set)
        columns = recorded(columns, simulation, rows, seed)
    names = tuple(name for name in shuffled(graph.nodes, seed, "columns") if name not in hidden)
    levels = {name: found for name, found in levels.items() if name not in hidden}
    values, gaps = np.column_stack([columns[name] for name in names]), None
    if simulation.missing:
        gaps = np.column_stack([stream(seed, "missing", name).random(rows) < simulation.missing for name in names])
        values = np.where(gaps, np.quantile(values, 0.5, axis=0, method="lower"), values)
    intervened = np.column_stack([is_set.get(name, np.zeros(rows, bool)) for name in names]) if is_set else None
    steps = np.arange(rows) if simulation.max_lag else None
    return Dataset(names, values, levels, design=Design(steps, intervened=intervened, gaps=gaps))


def _additive_noise_columns(
    graph: Graph,
    simulation: Simulation,
    rows: int,
    seed: int,
    is_set: Mapping[str, np.ndarray],
    spreads: dict[str, float] | None = None,
) -> dict[str, np.ndarray]:
    """`spreads` receives what each node was divided by."""
    parents, disturbed = graph.parents(), DisturbedNoise(simulation, graph.nodes, seed)
    columns: dict[str, np.ndarray] = {}
    for node in graph.causal_order():
        noise = simulation.noise if parents[node] else None
        column = (noise or STANDARD_NORMAL).draw(stream(seed, "noise", node), rows)
        if parents[node]:
            signal = _mechanism(node, {parent: columns[parent] for parent in parents[node]}, simulation, seed)
            column = disturbed.of(node, column, signal) + signal
        else:
            column = disturbed.of(node, column, None)
        if node in is_set:
            column = np.where(is_set[node], set_values(column, seed, node), column)
        if not np.abs(column).max() < 1e150:
            raise InputError(f"The values of {node!r} overflow. Use smaller weights or `scale: per_node`.")
        if spreads is not None and simulation.scale == "per_node":
            spreads[node] = column.std(ddof=1)
        columns[node] = standardised(column) if simulation.scale == "per_node" else column
    return columns


def total_effects(graph: Graph, simulation: Simulation, seed: int) -> dict[Pair, float] | None:
    """The true effect of each node on each other, per unit; None unless the table is linear as it is recorded."""
    if simulation.mechanism != "linear" or simulation.max_lag or simulation.skew or simulation.ordinal:
        return None
    visible = [node for node in graph.nodes if node not in simulation.hidden_in(graph, seed)]
    is_set = set_rows(visible, simulation.intervened, simulation.targets, simulation.rows, seed)
    spreads: dict[str, float] = {}
    _additive_noise_columns(graph, simulation, simulation.rows_before_selection(simulation.rows), seed, is_set, spreads)
    direct, at = np.zeros((len(graph.nodes),) * 2), graph.nodes.index
    for cause, effect in graph.arrows:
        weight = (simulation.weights or STANDARD_NORMAL).draw(
            stream(seed, "weights", cause, effect), 1, len(graph.parents()[effect]) + 1
        )[0]
        direct[at(cause), at(effect)] = weight / spreads.get(effect, 1)
    total = np.eye(len(direct))
    for node in graph.causal_order():
        total[:, at(node)] += total @ direct[:, at(node)]
    return {(a, b): float(total[at(a), at(b)]) for a, b in permutations(visible, 2)}


def _mechanism(node: str, inputs: Mapping[str, np.ndarray], simulation: Simulation, seed: int) -> np.ndarray:
    widths = [simulation.units or 1] * ((simulation.layers or 1) - 1) + [1]
    weights, fans = simulation.weights or STANDARD_NORMAL, len(inputs) + widths[0]
    first = [weights.draw(stream(seed, "weights", parent, node), widths[0], fans) for parent in inputs]
    hidden = _weighted_sums(np.array(list(inputs.values())), np.array(first))
    rng = stream(seed, "hidden weights", node)
    for shape in pairwise(widths):
        hidden = _weighted_sums(np.maximum(hidden, 0), weights.draw(rng, shape, sum(shape)))
    return hidden[0]


def _weighted_sums(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights.T @ inputs` without BLAS, whose rounding differs between processors."""
    total = np.zeros((weights.shape[1], inputs.shape[1]))
    for row, row_weights in zip(inputs, weights, strict=True):
        total += np.outer(row_weights, row)
    return total
