"""This module simulates data from a graph.

The data have linear, MLP or Gaussian-process mechanisms with additive noise, form a time series, or come from a
network's own parameters or from a user's function.
"""

from collections.abc import Mapping
from itertools import pairwise, permutations

import numpy as np

from causal_tasks.data.checks import MAX_MAGNITUDE
from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.data.design.rows import Design
from causal_tasks.data.simulation.experiments import assign_experiments, draw_intervention_values
from causal_tasks.data.simulation.mechanisms.distributions import STANDARD_NORMAL
from causal_tasks.data.simulation.mechanisms.gaussian_process import apply_additive_process, apply_joint_process
from causal_tasks.data.simulation.network_sampling import sample_network
from causal_tasks.data.simulation.plug_in_mechanism import run_custom_mechanism
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.data.simulation.time_series import simulate_series
from causal_tasks.data.simulation.violations import NoiseDisturber, apply_recording_violations
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.network import Network
from causal_tasks.randomness import derive_rng, shuffle_by_seed

# This is part of every simulated data set's key. Raise it whenever the same settings give other numbers.
SIMULATOR_VERSION = 1
MAX_VALUES = 200_000_000
_GAUSSIAN_PROCESSES = {"gp": apply_joint_process, "gp_additive": apply_additive_process}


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
    drawn_rows = simulation.count_rows_to_draw(simulation.rows)
    if drawn_rows * len(graph.nodes) > MAX_VALUES:
        raise InputError(f"{drawn_rows:,} rows of {len(graph.nodes)} nodes pass the limit of {MAX_VALUES:,} values.")


def simulate(
    graph: Graph, simulation: Simulation, seed: int, network: Network | None = None, max_rows: int | None = None
) -> Dataset:
    """Draw a data set, with its columns in an order that the seed decides.

    Weights and noise have a stream per edge or node, so changing one setting leaves the other draws as they were.

    Args:
        graph: A DAG, or for a time series any directed graph.
        simulation: The settings.
        seed: The seed of all draws.
        network: The graph's own parameters, which the mechanism `network` needs.
        max_rows: A limit on the number of rows, for a quick look at the data.

    Raises:
        InputError: If the graph cannot be simulated with these settings, or the values overflow.
    """
    _check_can_simulate(graph, simulation, network)
    rows = min(simulation.rows, max_rows or simulation.rows)
    hidden = simulation.find_hidden_nodes(graph, seed)
    visible = [node for node in graph.nodes if node not in hidden]
    is_set = assign_experiments(visible, simulation.intervened, simulation.targets, rows, seed)
    levels: dict[str, tuple[str, ...]] = {}
    if simulation.mechanism == "network" and network is not None:
        columns = sample_network(network, rows, seed, is_set)
        levels = {name: node.levels for name, node in network.nodes.items() if node.levels}
    elif simulation.has_custom_mechanism:
        columns, levels = _simulate_custom(graph, simulation, rows, seed)
    elif simulation.max_lag:
        columns = simulate_series(graph, simulation, rows, seed, is_set)
        columns = apply_recording_violations(columns, simulation, rows, seed)
    else:
        columns, _ = _simulate_additive_noise(graph, simulation, rows, seed, is_set)
        columns = apply_recording_violations(columns, simulation, rows, seed)
    # A stored trial may have `per_node` with a user's mechanism, where it means the same.
    if simulation.scale == "standardised" or (simulation.has_custom_mechanism and simulation.scale == "per_node"):
        columns = {name: column if name in levels else standardise(column) for name, column in columns.items()}

    names = tuple(name for name in shuffle_by_seed(graph.nodes, seed, "columns") if name not in hidden)
    levels = {name: node_levels for name, node_levels in levels.items() if name not in hidden}
    values = np.column_stack([columns[name] for name in names])
    gaps = None
    if simulation.missing:
        gaps = np.column_stack([derive_rng(seed, "missing", name).random(rows) < simulation.missing for name in names])
        placeholders = np.quantile(values, 0.5, axis=0, method="lower")
        values = np.where(gaps, placeholders, values)
    intervened = None
    if is_set:
        intervened = np.column_stack([is_set.get(name, np.zeros(rows, bool)) for name in names])
    steps = np.arange(rows) if simulation.max_lag else None
    return Dataset(names, values, levels, design=Design(steps, intervened=intervened, gaps=gaps))


def _simulate_custom(
    graph: Graph, simulation: Simulation, rows: int, seed: int
) -> tuple[dict[str, np.ndarray], dict[str, tuple[str, ...]]]:
    """Return the columns from a user's mechanism, as they are recorded, and the levels of the categorical ones."""
    drawn_rows = simulation.count_rows_to_draw(rows)
    columns, levels = run_custom_mechanism(simulation.mechanism, simulation.options or {}, graph, drawn_rows, seed)
    violations = simulation.list_violations()
    if levels and violations:
        raise InputError(f"{violations[0]!r} needs numbers, but the mechanism gives categories.")
    return apply_recording_violations(columns, simulation, rows, seed), levels


def _simulate_additive_noise(
    graph: Graph, simulation: Simulation, rows: int, seed: int, is_set: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Return each node's values, and the standard deviation that `scale: per_node` divided them by.

    The columns have enough values for `rows` to be left after selection.
    """
    drawn_rows = simulation.count_rows_to_draw(rows)
    parents = graph.parents()
    disturber = NoiseDisturber(simulation, graph.nodes, seed)
    columns: dict[str, np.ndarray] = {}
    divisors = {}
    for node in graph.causal_order():
        rng = derive_rng(seed, "noise", node)
        if parents[node]:
            noise = (simulation.noise or STANDARD_NORMAL).draw(rng, drawn_rows)
            signal = _apply_mechanism(node, {parent: columns[parent] for parent in parents[node]}, simulation, seed)
            column = disturber.disturb(node, noise, signal) + signal
        else:
            column = disturber.disturb(node, simulation.root_distribution.draw(rng, drawn_rows))
        if node in is_set:
            column = np.where(is_set[node], draw_intervention_values(column, seed, node), column)
        if not np.abs(column).max() < MAX_MAGNITUDE:
            raise InputError(f"The values of {node!r} overflow. Use smaller weights or `scale: per_node`.")
        if simulation.scale == "per_node":
            divisors[node] = column.std(ddof=1)
            column = standardise(column)
        columns[node] = column
    return columns, divisors


def compute_total_effects(graph: Graph, simulation: Simulation, seed: int) -> dict[Pair, float] | None:
    """Return the true total effect per unit for each (cause, effect) pair of nodes in the table.

    The result is None unless the table has independent rows, and is linear as it is recorded.
    """
    if simulation.mechanism != "linear" or simulation.max_lag or simulation.skew or simulation.ordinal:
        return None
    hidden = simulation.find_hidden_nodes(graph, seed)
    visible = [node for node in graph.nodes if node not in hidden]
    is_set = assign_experiments(visible, simulation.intervened, simulation.targets, simulation.rows, seed)
    columns, divisors = _simulate_additive_noise(graph, simulation, simulation.rows, seed, is_set)

    # In both matrices, entry [i, j] is the effect of node i on node j.
    position = {node: index for index, node in enumerate(graph.nodes)}
    parents = graph.parents()
    weights = simulation.weights or STANDARD_NORMAL
    direct = np.zeros((len(position), len(position)))
    for cause, effect in graph.arrows:
        (weight,) = weights.draw(derive_rng(seed, "weights", cause, effect), 1, fans=len(parents[effect]) + 1)
        direct[position[cause], position[effect]] = weight / divisors.get(effect, 1)
    total = np.eye(len(direct))
    for node in graph.causal_order():
        total[:, position[node]] += total @ direct[:, position[node]]
    if simulation.scale == "standardised":
        recorded = apply_recording_violations(columns, simulation, simulation.rows, seed)
        spreads = np.array([recorded[node].std() for node in graph.nodes])
        total *= spreads[:, None] / spreads
    return {
        (cause, effect): float(total[position[cause], position[effect]]) for cause, effect in permutations(visible, 2)
    }


def _apply_mechanism(node: str, inputs: Mapping[str, np.ndarray], simulation: Simulation, seed: int) -> np.ndarray:
    """Return f(parents) for a node. A linear mechanism is an MLP without hidden layers."""
    if simulation.mechanism in _GAUSSIAN_PROCESSES:
        return _GAUSSIAN_PROCESSES[simulation.mechanism](node, inputs, seed)
    hidden_layers = (simulation.layers or 1) - 1
    widths = [simulation.units or 1] * hidden_layers + [1]
    weights = simulation.weights or STANDARD_NORMAL
    fans = len(inputs) + widths[0]
    first_weights = [weights.draw(derive_rng(seed, "weights", parent, node), widths[0], fans) for parent in inputs]
    activations = _sum_weighted(np.array(list(inputs.values())), np.array(first_weights))
    rng = derive_rng(seed, "hidden weights", node)
    for shape in pairwise(widths):
        activations = _sum_weighted(np.maximum(activations, 0), weights.draw(rng, shape, fans=sum(shape)))
    return activations[0]


def _sum_weighted(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `weights.T @ inputs` without using BLAS, whose rounding differs between processors."""
    total = np.zeros((weights.shape[1], inputs.shape[1]))
    for row, row_weights in zip(inputs, weights, strict=True):
        total += np.outer(row_weights, row)
    return total
