"""This module simulates tables to train on, from clean ones to ones with many faults. No real table is among them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from causal_tasks import Dataset, Graph
from causal_tasks.data.dataset import standardise
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.discovery.running import sort_columns_canonically
from scripts.edge_model.discrete_tables import sample_categories, sample_counts, sample_mixed
from scripts.edge_model.draws import Rng, build_graph, choose, draw_dag, draw_mask, draw_names, draw_subset
from scripts.edge_model.faults import (
    MESSY_KINDS,
    add_memory,
    draw_noise,
    draw_weights,
    record_values,
    vary_constant_columns,
)

# Training draws this many tables of each kind. The last two kinds are messy, as real tables are. The last has a
# reference graph that states what a field believes, of which the data show only a part.
TABLE_COUNTS = {
    "clean": 170,
    "discrete": 120,
    "counts": 50,
    "mixed": 110,
    "weak": 70,
    "designed": 60,
    "sparse": 90,
    "one violation": 260,
    "few faults": 130,
    "many faults": 110,
    "loose reference": 190,
}
# These kinds come from the library's own simulator.
_SIMULATOR_KINDS = ("clean", "weak", "designed", "one violation")
_MIN_DESIGNED_ROWS = 100
# Each range of the number of nodes has this probability.
_NODE_RANGES = {(2, 4): 0.09, (5, 8): 0.31, (9, 14): 0.475, (15, 24): 0.095, (25, 40): 0.025, (41, 70): 0.005}
# Each of the simulator's violations has a strength in this range.
_VIOLATION_RANGES = {
    "hidden_causes": (0.15, 0.7),
    "measurement_error": (0.05, 0.45),
    "skew": (0.3, 1.5),
    "ordinal": (0.3, 1),
    "varying_noise": (0.3, 1.5),
    "autocorrelation": (0.4, 0.97),
    "batch_effects": (0.2, 1.5),
    "outliers": (0.005, 0.06),
    "selection": (0.2, 0.8),
}
# Each fault has this probability in a table with many.
_FAULTS = {
    "curves": 0.5,
    "noise shape": 0.6,
    "varying noise": 0.5,
    "hidden causes": 0.5,
    "global factor": 0.4,
    "silent edges": 0.4,
    "omitted edges": 0.4,
    "disputed directions": 0.15,
    "autocorrelation": 0.2,
    "dynamics": 0.3,
    "batches": 0.25,
    "skew": 0.6,
    "coarse": 0.3,
    "measurement error": 0.5,
    "outliers": 0.3,
    "selection": 0.15,
}
# These are faults of a reference graph, and come only with data that show other faults.
_REFERENCE_FAULTS = ("silent edges", "omitted edges", "disputed directions")
_LOOSE_REFERENCE_FAULTS = {"silent edges": 0.9, "omitted edges": 0.9, "disputed directions": 0.65, "feedback": 0.25}
_CURVES: list[Callable[[np.ndarray], np.ndarray]] = [
    lambda x: np.tanh(2 * x),
    lambda x: np.maximum(x, 0),
    lambda x: np.exp(np.clip(x, -3, 3) / 1.5),
    lambda x: x + 0.5 * x**2,
    lambda x: x**2,
    lambda x: np.sin(1.5 * x),
    lambda x: x**3,
]


class _EffectStyle(NamedTuple):
    """An `_EffectStyle` says how the parents of one table act on their children.

    Attributes:
        curved_share: The share of effects that are curved.
        curves: The positions in `_CURVES` of the curves that they may have.
        lagged_share: The share of effects that come from earlier rows, or None if the rows have no dynamics.
    """

    curved_share: float
    curves: np.ndarray
    lagged_share: float | None


def draw_table(rng: Rng, kind: str) -> tuple[Dataset, Graph]:
    """Draw a table of one of the kinds in `TABLE_COUNTS`, and its reference graph, which may have feedback."""
    rows, nodes = _draw_shape(rng, kind)
    edges = draw_dag(rng, nodes, kind)
    names = draw_names(rng, nodes)
    if kind in _SIMULATOR_KINDS:
        graph = build_graph(names, edges)
        return sort_columns_canonically(_run_simulator(rng, graph, rows, kind)), graph

    if kind == "discrete":
        values = sample_categories(rng, edges, rows)
        categorical = list(range(nodes))
    elif kind == "mixed":
        values, categorical = sample_mixed(rng, edges, rows)
    elif kind == "counts":
        values = sample_counts(rng, edges, rows)
        categorical = []
    else:
        faults = _draw_faults(rng, kind)
        values, edges = _sample_with_faults(rng, edges, rows, faults, is_messy=kind in MESSY_KINDS)
        values, categorical = record_values(rng, values, rows, faults)
    vary_constant_columns(values)

    levels = {}
    for column in categorical:
        level_count = int(values[:, column].max()) + 1
        levels[names[column]] = tuple(str(level) for level in range(level_count))
    return sort_columns_canonically(Dataset(tuple(names), values, levels)), build_graph(names, edges)


def _draw_shape(rng: Rng, kind: str) -> tuple[int, int]:
    """Draw the numbers of rows and of nodes."""
    nodes = int(rng.integers(*choose(rng, _NODE_RANGES), endpoint=True))
    varied_rows = int(np.exp(rng.uniform(4.2, 8.3)))
    very_few_rows = int(rng.integers(2, 50)) + nodes
    rows = choose(rng, {1000: 0.3, varied_rows: 0.67, very_few_rows: 0.03})
    if kind == "sparse":
        # Without these, the network would answer with the usual density for small, short tables that can show little.
        nodes = min(nodes, int(rng.integers(2, 16)))
        few_rows = nodes + int(np.exp(rng.uniform(1, 5)))
        rows = choose(rng, {rows: 0.5, few_rows: 0.5})
    return max(rows, nodes + 2), nodes


def _draw_faults(rng: Rng, kind: str) -> set[str]:
    if kind == "sparse" and rng.random() < 0.6:
        return set()
    if kind in ("few faults", "sparse"):
        data_faults = [name for name in _FAULTS if name not in _REFERENCE_FAULTS]
        count = choose(rng, {0: 0.1, 1: 0.7, 2: 0.2})
        return set(rng.choice(data_faults, count, replace=False))
    if kind == "many faults":
        return draw_subset(rng, _FAULTS)
    severity = rng.uniform(0.5, 1.2)
    probabilities = {name: severity * probability for name, probability in _FAULTS.items()}
    return {"loose"} | draw_subset(rng, probabilities | _LOOSE_REFERENCE_FAULTS)


def _run_simulator(rng: Rng, graph: Graph, rows: int, kind: str) -> Dataset:
    """Sample a table from the library's simulator, under random settings."""
    is_clean = kind != "one violation"
    settings = {"rows": rows, **_draw_mechanism_settings(rng, is_clean)}
    if kind == "weak":
        low = rng.uniform(0.1, 0.3)
        settings = {"rows": rows, "weights": {"kind": "uniform", "low": low, "high": low + rng.uniform(0.1, 0.4)}}
    if kind == "designed" and rows >= _MIN_DESIGNED_ROWS:
        if rng.random() < 0.6:
            settings["intervened"] = rng.uniform(0.2, 0.7)
        else:
            settings["missing"] = rng.uniform(0.05, 0.3)
    if len(graph.nodes) > 25:
        settings["scale"] = "per_node"
    violation_count = 0 if is_clean else choose(rng, {1: 0.85, 2: 0.15})
    for violation in rng.choice(list(_VIOLATION_RANGES), violation_count, replace=False):
        settings[violation] = rng.uniform(*_VIOLATION_RANGES[violation])

    seed = int(rng.integers(2**32, 2**62))
    dataset = simulate(graph, Simulation.model_validate(settings), seed)
    if "batch_effects" in settings and rng.random() < 0.4:
        return dataset.take(rng.permutation(rows))
    return dataset


def _draw_mechanism_settings(rng: Rng, is_clean: bool) -> dict[str, object]:
    """Draw the simulator's scale, mechanism, weights and noise."""
    settings: dict[str, object] = {"scale": choose(rng, {"raw": 1.3 if is_clean else 0.3, "per_node": 1})}
    if rng.random() < (0.45 if is_clean else 0.12):
        settings["mechanism"] = "mlp"
        settings["weights"] = {"kind": choose(rng, {"uniform": 0.7, "normal": 0.3})}
        settings["layers"] = choose(rng, {3: 0.8, 5: 0.2})
    elif rng.random() < (0.3 if is_clean else 0.7):
        settings["weights"] = {"kind": "uniform", "low": rng.uniform(0.2, 0.5), "high": rng.uniform(0.8, 1.5)}
    if rng.random() < 0.2:
        settings["noise"] = {"kind": rng.choice(["normal", "laplace"]), "sd": rng.uniform(0.3, 1.4)}
    elif rng.random() < 0.1:
        settings["noise"] = {"kind": "uniform", "low": 0, "high": rng.uniform(1, 4)}
    return settings


def _sample_with_faults(
    rng: Rng, edges: np.ndarray, rows: int, faults: set[str], is_messy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values before they are recorded, and the reference, which may differ from the graph that made them."""
    nodes = len(edges)
    if "selection" in faults:
        # Recording will keep half of the rows.
        rows *= 2
    weights, reference = draw_weights(rng, edges, faults, is_messy)
    noise = draw_noise(rng, rows, nodes, faults)
    style = _draw_effect_style(rng, faults)
    has_dynamics = "dynamics" in faults
    is_scaled = is_messy or rng.random() < 0.6
    child_noise_scale = np.exp(rng.uniform(-1.4, 0.3)) if is_messy else 1

    values = np.zeros((rows, nodes))
    for node in range(nodes):
        parents = np.flatnonzero(weights[:, node])
        signal = _sum_effects(rng, values, parents, weights[:, node], style)
        node_noise = noise[:, node] * rng.uniform(0.6, 1.3)
        if len(parents):
            node_noise = node_noise * child_noise_scale
            if "varying noise" in faults and rng.random() < 0.8:
                driver = values[:, rng.choice(parents)] if rng.random() < 0.5 else signal
                node_noise = _vary_noise(rng, node_noise, driver)
        column = signal + node_noise
        if has_dynamics:
            random_walk_weight = 0.1 if is_messy else 0
            column = add_memory(column, choose(rng, {rng.uniform(0, 0.95): 0.9, 1.0: random_walk_weight}))
        values[:, node] = standardise(column) if is_scaled or has_dynamics else column

    if has_dynamics and is_messy and rng.random() < 0.35:
        # Some effects act back on their causes, one row later.
        for cause, effect in np.argwhere(reference & draw_mask(rng, edges.shape, 0.1, 0.6)):
            values[:, cause] += rng.normal(0, 0.4) * np.roll(values[:, effect], 1)
            reference[effect, cause] = True
    if "feedback" in faults:
        # The reference states feedback that the data do not have.
        reference |= (reference & draw_mask(rng, edges.shape, 0.05, 0.5)).T
    return values, reference


def _draw_effect_style(rng: Rng, faults: set[str]) -> _EffectStyle:
    curved_share = rng.uniform(0.3, 1)
    curves = rng.choice(len(_CURVES), size=rng.integers(1, 5), replace=False)
    lagged_share = rng.uniform(0, 1)
    return _EffectStyle(
        curved_share=curved_share if "curves" in faults else 0.0,
        curves=curves,
        lagged_share=lagged_share if "dynamics" in faults else None,
    )


def _sum_effects(
    rng: Rng, values: np.ndarray, parents: np.ndarray, weights: np.ndarray, style: _EffectStyle
) -> np.ndarray:
    """Return what its parents add to a node, sometimes with an interaction of the first two."""
    signal = np.zeros(len(values))
    for parent in parents:
        cause = values[:, parent]
        if rng.random() < style.curved_share:
            curve = _CURVES[rng.choice(style.curves)]
            cause = standardise(curve(standardise(cause)))
        if style.lagged_share is not None and rng.random() < style.lagged_share:
            cause = np.roll(cause, rng.geometric(0.6))
        signal += weights[parent] * cause
    if len(parents) > 1 and rng.random() < style.curved_share / 4:
        signal += rng.normal(0, 0.5) * standardise(values[:, parents[0]] * values[:, parents[1]])
    return signal


def _vary_noise(rng: Rng, noise: np.ndarray, driver: np.ndarray) -> np.ndarray:
    """Return the noise with a spread that follows the driver, and about the same variance in all."""
    influence = np.clip(standardise(driver), -3, 3) * rng.uniform(0.2, 0.8)
    factors = np.exp(influence) if rng.random() < 0.5 else 0.2 + np.abs(influence)
    return noise * factors / np.sqrt(np.mean(factors**2))
