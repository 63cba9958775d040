"""Simulated tables to train on, from clean ones to ones with many faults at once. No real table is among them."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.signal import lfilter
from scipy.special import softmax

from causal_tasks import Dataset, Graph
from causal_tasks.data.dataset import standardise
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.discovery.running import in_canonical_order

Rng = np.random.Generator
T = TypeVar("T")

# How many of each kind. The last two are messy, as real tables are, and the last has a reference graph that states
# what a field believes: the data show only part of it.
TABLES = {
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
_LEAST_DESIGNED_ROWS = 100
_MESSY = ("many faults", "loose reference")
_NODES = {(2, 4): 0.09, (5, 8): 0.31, (9, 14): 0.475, (15, 24): 0.095, (25, 40): 0.025, (41, 70): 0.005}
_VIOLATIONS = {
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
# Each fault's chance in a table with many.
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
_OF_REFERENCES = ("silent edges", "omitted edges", "disputed directions")
_OF_LOOSE_REFERENCES = {"silent edges": 0.9, "omitted edges": 0.9, "disputed directions": 0.65, "feedback": 0.25}
_CURVES: list[Callable[[np.ndarray], np.ndarray]] = [
    lambda x: np.tanh(2 * x),
    lambda x: np.maximum(x, 0),
    lambda x: np.exp(np.clip(x, -3, 3) / 1.5),
    lambda x: x + 0.5 * x**2,
    lambda x: x**2,
    lambda x: np.sin(1.5 * x),
    lambda x: x**3,
]


def choose(rng: Rng, chances: dict[T, float]) -> T:
    return list(chances)[rng.choice(len(chances), p=np.array(list(chances.values())) / sum(chances.values()))]


def draw_table(rng: Rng, kind: str) -> tuple[Dataset, Graph]:
    """A table of one of the kinds in `TABLES`, and its reference graph, which may have feedback."""
    nodes = int(rng.integers(*choose(rng, _NODES), endpoint=True))
    rows = choose(rng, {1000: 0.3, int(np.exp(rng.uniform(4.2, 8.3))): 0.67, int(rng.integers(2, 50)) + nodes: 0.03})
    if kind == "sparse":
        # Or small and short tables, which can show little, would get the usual density for an answer.
        nodes = min(nodes, int(rng.integers(2, 16)))
        rows = choose(rng, {rows: 0.5, nodes + int(np.exp(rng.uniform(1, 5))): 0.5})
    rows, edges = max(rows, nodes + 2), draw_dag(rng, nodes, kind)
    names = [f"v{number}" for number in rng.choice(10**6, nodes, replace=False)]
    if kind == "discrete":
        values, levels = _discrete(rng, edges, rows)
    elif kind == "mixed":
        values, levels = _mixed(rng, edges, rows)
    elif kind == "counts":
        values, levels = _counts(rng, edges, rows), []
    elif kind in ("clean", "weak", "designed", "one violation"):
        return in_canonical_order(_of_simulator(rng, graph_of(names, edges), rows, kind)), graph_of(names, edges)
    else:
        faults = _faults(rng, kind)
        values, edges = _mechanisms(rng, edges, rows, faults, is_messy=kind in _MESSY)
        values, levels = recorded(rng, values, rows, faults)
    values[0, np.ptp(values, axis=0) == 0] += 1
    named = {names[at]: tuple(map(str, range(int(values[:, at].max()) + 1))) for at in levels}
    return in_canonical_order(Dataset(tuple(names), values, named)), graph_of(names, edges)


def _faults(rng: Rng, kind: str) -> set[str]:
    if kind == "sparse" and rng.random() < 0.6:
        return set()
    if kind in ("few faults", "sparse"):
        usual = [name for name in _FAULTS if name not in _OF_REFERENCES]
        return set(rng.choice(usual, choose(rng, {0: 0.1, 1: 0.7, 2: 0.2}), replace=False))
    if kind == "many faults":
        return {name for name, chance in _FAULTS.items() if rng.random() < chance}
    share = rng.uniform(0.5, 1.2)
    chances = {name: share * chance for name, chance in _FAULTS.items()} | _OF_LOOSE_REFERENCES
    return {"loose", *(name for name, chance in chances.items() if rng.random() < chance)}


def graph_of(names: list[str], edges: np.ndarray) -> Graph:
    return Graph(names, [(names[a], names[b]) for a, b in np.argwhere(edges)])


def draw_dag(rng: Rng, nodes: int, kind: str) -> np.ndarray:
    """Upper triangular: uniform, with hubs, between near neighbours in the order, or a tree."""
    dense = {"many faults": 0.14, "loose reference": 0.25}.get(kind, 0.05)
    per_node = choose(rng, {rng.uniform(0.8, 2.2): 0.86, rng.uniform(2.2, 3.8): dense, 0.3: 0.03})
    earlier, later = np.triu_indices(nodes, 1)
    if kind == "sparse":
        return np.triu(rng.random((nodes, nodes)) < max(rng.uniform(-0.8, 1.4), 0) / nodes, 1)
    count = min(round(per_node * nodes), round(len(earlier) * rng.uniform(0.5, 0.8))) * (rng.random() > 0.015)
    edges, shape = np.zeros((nodes, nodes), bool), choose(rng, {"uniform": 5, "hubs": 2.5, "near": 1.5, "tree": 1})
    if shape == "tree":
        for node in range(1, nodes):
            edges[max(node - rng.geometric(0.4), 0), node] = True
        return edges[::-1, ::-1].T.copy() if rng.random() < 0.5 else edges
    odds = {
        "uniform": np.ones(len(earlier)),
        "hubs": rng.lognormal(size=nodes)[earlier] * rng.lognormal(0, 0.7, nodes)[later],
        "near": 1.0 / (later - earlier) ** 1.5,
    }[shape]
    chosen = rng.choice(len(earlier), count, replace=False, p=odds / odds.sum())
    edges[earlier[chosen], later[chosen]] = True
    return edges


def _of_simulator(rng: Rng, graph: Graph, rows: int, kind: str) -> Dataset:
    is_clean = kind != "one violation"
    settings: dict[str, object] = {"rows": rows, "scale": choose(rng, {"raw": 1 * is_clean + 0.3, "per_node": 1})}
    if rng.random() < (0.45 if is_clean else 0.12):
        weights = choose(rng, {"uniform": 0.7, "normal": 0.3})
        settings |= {"mechanism": "mlp", "weights": {"kind": weights}, "layers": choose(rng, {3: 0.8, 5: 0.2})}
    elif rng.random() < (0.3 if is_clean else 0.7):
        settings["weights"] = {"kind": "uniform", "low": rng.uniform(0.2, 0.5), "high": rng.uniform(0.8, 1.5)}
    if rng.random() < 0.2:
        settings["noise"] = {"kind": rng.choice(["normal", "laplace"]), "sd": rng.uniform(0.3, 1.4)}
    elif rng.random() < 0.1:
        settings["noise"] = {"kind": "uniform", "low": 0, "high": rng.uniform(1, 4)}
    if kind == "weak":
        low = rng.uniform(0.1, 0.3)
        settings = {"rows": rows, "weights": {"kind": "uniform", "low": low, "high": low + rng.uniform(0.1, 0.4)}}
    if kind == "designed" and rows >= _LEAST_DESIGNED_ROWS:
        settings |= {"intervened": rng.uniform(0.2, 0.7)} if rng.random() < 0.6 else {"missing": rng.uniform(0.05, 0.3)}
    if len(graph.nodes) > 25:
        settings["scale"] = "per_node"
    for name in rng.choice(list(_VIOLATIONS), 0 if is_clean else choose(rng, {1: 0.85, 2: 0.15}), replace=False):
        settings[name] = rng.uniform(*_VIOLATIONS[name])
    dataset = simulate(graph, Simulation.model_validate(settings), int(rng.integers(2**32, 2**62)))
    return dataset.take(rng.permutation(rows)) if "batch_effects" in settings and rng.random() < 0.4 else dataset


def _discrete(rng: Rng, edges: np.ndarray, rows: int) -> tuple[np.ndarray, list[int]]:
    """Sample a categorical network whose effects range from slight to deterministic."""
    values = np.zeros((rows, len(edges)), int)
    sizes = rng.choice([2, 2, 3, 3, 4, 5], len(edges))
    usual_effect = rng.uniform(0.5, 2)
    for node, size in enumerate(sizes):
        parents = np.flatnonzero(edges[:, node])
        logits = np.tile(rng.normal(0, 1, size), (rows, 1))
        for parent in parents:
            logits += rng.normal(0, usual_effect * rng.lognormal(0, 0.7), (sizes[parent], size))[values[:, parent]]
        if len(parents) > 1 and rng.random() < 0.3:
            lines = np.unique(values[:, parents], axis=0, return_inverse=True)[1].ravel()
            logits += rng.normal(0, usual_effect, (lines.max() + 1, size))[lines]
        if len(parents) and rng.random() < 0.05:
            logits *= 100
        drawn = (softmax(logits, axis=1).cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
        values[:, node] = np.unique(drawn, return_inverse=True)[1]
    return values * 1.0, list(range(len(edges)))


def _mixed(rng: Rng, edges: np.ndarray, rows: int) -> tuple[np.ndarray, list[int]]:
    """Sample a linear model in which some nodes are cut into classes, and their effects feel only the class."""
    values, levels = np.zeros((rows, len(edges))), []
    share_cut, usual_weight = rng.uniform(0.2, 0.8), rng.uniform(0.4, 1.2)
    for node in range(len(edges)):
        parents = standardise(values[:, edges[:, node]])
        weights = usual_weight * rng.uniform(0.6, 1.4, parents.shape[1]) * rng.choice([-1, 1], parents.shape[1])
        values[:, node] = parents @ weights + rng.normal(size=rows)
        if rng.random() < share_cut:
            classes = rng.choice([2, 2, 3, 4, 5])
            cuts = np.quantile(values[:, node], np.cumsum(rng.dirichlet(np.full(classes, 6)))[:-1])
            values[:, node] = np.unique(np.digitize(values[:, node], cuts), return_inverse=True)[1]
            if rng.random() < 0.6:
                levels.append(node)
    return values, levels


def _counts(rng: Rng, edges: np.ndarray, rows: int) -> np.ndarray:
    """Sample counts whose rates follow their parents, some with extra zeros or extra spread."""
    values = np.zeros((rows, len(edges)))
    is_additive = rng.random() < 0.6
    for node in range(len(edges)):
        parents = values[:, edges[:, node]]
        if is_additive:
            effects = rng.uniform(0.5, 3, parents.shape[1]) / np.maximum(parents.std(axis=0), 0.5)
            rates = rng.lognormal(0, 0.8) + parents @ effects
        else:
            effects = rng.uniform(0.3, 0.9, parents.shape[1]) * rng.choice([-1, 1], parents.shape[1])
            rates = rng.lognormal(0.5, 0.8) * np.exp(np.clip(standardise(np.log1p(parents)) @ effects, -3, 3))
        if rng.random() < 0.25:
            rates = rates * rng.gamma(3, 1 / 3, rows)
        if rng.random() < (0.15 if parents.size else 0.5):
            rates = 3 * rates * (rng.random(rows) > rng.uniform(0.3, 0.9))
        values[:, node] = rng.poisson(rates)
    return values


def _mechanisms(
    rng: Rng, edges: np.ndarray, rows: int, faults: set[str], is_messy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The values before they are recorded, and the reference graph, which may differ from the one that made them."""
    nodes, rows = len(edges), rows * (2 if "selection" in faults else 1)
    weights, reference = draw_weights(rng, edges, faults, is_messy)
    noise, values = draw_noise(rng, rows, nodes, faults), np.zeros((rows, nodes))
    curved = rng.uniform(0.3, 1) * ("curves" in faults)
    forms = rng.choice(len(_CURVES), size=rng.integers(1, 5), replace=False)
    has_dynamics, lagged = "dynamics" in faults, rng.uniform(0, 1)
    is_scaled, loudness = is_messy or rng.random() < 0.6, np.exp(rng.uniform(-1.4, 0.3)) if is_messy else 1
    for node in range(nodes):
        signal, parents = np.zeros(rows), np.flatnonzero(weights[:, node])
        for parent in parents:
            cause = values[:, parent]
            if rng.random() < curved:
                cause = standardise(_CURVES[rng.choice(forms)](standardise(cause)))
            if has_dynamics and rng.random() < lagged:
                cause = np.roll(cause, rng.geometric(0.6))
            signal += weights[parent, node] * cause
        if len(parents) > 1 and rng.random() < curved / 4:
            signal += rng.normal(0, 0.5) * standardise(values[:, parents[0]] * values[:, parents[1]])
        own = noise[:, node] * rng.uniform(0.6, 1.3) * (loudness if len(parents) else 1)
        if "varying noise" in faults and len(parents) and rng.random() < 0.8:
            driver = standardise(values[:, rng.choice(parents)] if rng.random() < 0.5 else signal)
            bounded = np.clip(driver, -3, 3) * rng.uniform(0.2, 0.8)
            factors = np.exp(bounded) if rng.random() < 0.5 else 0.2 + np.abs(bounded)
            own = own * factors / np.sqrt(np.mean(factors**2))
        column = signal + own
        if has_dynamics:
            column = lfilter([1], [1, -choose(rng, {rng.uniform(0, 0.95): 0.9, 1.0: 0.1 * is_messy})], column)
        values[:, node] = standardise(column) if is_scaled or has_dynamics else column
    if has_dynamics and is_messy and rng.random() < 0.35:
        for cause, effect in np.argwhere(reference & (rng.random(edges.shape) < rng.uniform(0.1, 0.6))):
            values[:, cause] += rng.normal(0, 0.4) * np.roll(values[:, effect], 1)
            reference[effect, cause] = reference[cause, effect] = True
    if "feedback" in faults:
        reference |= (reference & (rng.random(edges.shape) < rng.uniform(0.05, 0.5))).T
    return values, reference


def draw_weights(rng: Rng, edges: np.ndarray, faults: set[str], is_messy: bool) -> tuple[np.ndarray, np.ndarray]:
    signs = np.where(rng.random(edges.shape) < rng.choice([0.5, 0.5, 0.8, 1]), 1, -1)
    sizes = rng.uniform(rng.uniform(0.2, 0.5), rng.uniform(0.7, 1.5), edges.shape)
    if is_messy:
        sizes = rng.lognormal(-0.7, rng.uniform(0.2, 0.8), edges.shape)
    weights, reference, is_loose = edges * signs * sizes, edges.copy(), "loose" in faults
    if "silent edges" in faults:
        silent = rng.random(edges.shape) < (rng.uniform(0.25, 0.75) if is_loose else rng.uniform(0.1, 0.45))
        weights *= np.where(silent, rng.uniform(0, 0.15, edges.shape), 1)
    if "omitted edges" in faults:
        per_pair = (rng.uniform(0.8, 3.5) if is_loose else rng.uniform(0.3, 2)) / len(edges)
        omitted = np.triu(~edges, 1) & (rng.random(edges.shape) < per_pair)
        weights += omitted * signs * sizes * rng.uniform(0.5 if is_loose else 0.25, 1)
    if "disputed directions" in faults:
        # The data follow a somewhat different order, so some of their edges run against the reference.
        order = np.argsort(np.arange(len(edges)) + rng.normal(0, rng.uniform(0.1, 0.35) * len(edges), len(edges)))
        weights, reference = np.triu((weights + weights.T)[np.ix_(order, order)], 1), reference[np.ix_(order, order)]
    return weights, reference


def draw_noise(rng: Rng, rows: int, nodes: int, faults: set[str]) -> np.ndarray:
    noise = rng.normal(size=(rows, nodes))
    if "noise shape" in faults:
        shapes = [rng.standard_t(3, noise.shape), rng.exponential(size=noise.shape), rng.random(noise.shape)]
        shapes += [rng.laplace(size=noise.shape), rng.gumbel(size=noise.shape), rng.lognormal(0, 0.7, noise.shape)]
        picks = rng.choice(rng.choice(len(shapes), 2), nodes)
        noise = standardise(np.array(shapes)[picks, :, np.arange(nodes)].T)
    if "hidden causes" in faults:
        for _ in range(rng.integers(1, nodes // 3 + 2)):
            children = rng.choice(nodes, min(rng.integers(2, 5), nodes), replace=False)
            loadings = rng.uniform(0.5, 1.3, len(children)) * rng.choice([-1, 1], len(children))
            noise[:, children] += rng.normal(size=(rows, 1)) * loadings
    if "global factor" in faults:
        factors = rng.integers(1, 4)
        noise += (
            rng.normal(size=(rows, factors)) @ rng.normal(rng.random(), 0.6, (factors, nodes)) * rng.uniform(0.3, 1)
        )
    if "autocorrelation" in faults:
        carried = np.clip(rng.uniform(0.3, 0.97) + rng.choice([0, 0.15]) * rng.normal(size=nodes), 0, 0.98)
        noise = np.column_stack(
            [lfilter([1], [1, -each], column) for each, column in zip(carried, noise.T, strict=True)]
        )
    if "dynamics" in faults and rng.random() < 0.5:
        time = np.linspace(-1, 1, rows)
        seasons = np.column_stack([time, np.sin(time * rng.uniform(5, 100)), np.cumsum(rng.normal(size=rows))])
        noise += standardise(seasons) @ (rng.normal(size=(3, nodes)) * rng.uniform(0, 0.7, (3, 1)))
    if "batches" in faults and rng.random() < 0.4:
        noise += _shifts(rng, rows, nodes)
    return standardise(noise)


def _shifts(rng: Rng, rows: int, nodes: int) -> np.ndarray:
    count = choose(rng, {int(rng.integers(2, 7)): 0.7, int(rng.integers(7, 25)): 0.3})
    batches = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 8)))
    shifts = rng.normal(0, rng.uniform(0.3, 1.5), (count, nodes)) * (rng.random(nodes) < rng.choice([0.5, 1, 1]))
    return shifts[np.sort(batches) if rng.random() < 0.55 else batches]


def recorded(rng: Rng, values: np.ndarray, rows: int, faults: set[str]) -> tuple[np.ndarray, list[int]]:
    """The table, and its categorical columns."""
    values, nodes, levels = standardise(values), values.shape[1], []
    if "selection" in faults:
        chosen = values[:, rng.choice(nodes, rng.integers(1, 4))].sum(axis=1) + rng.normal(0, rng.random(), len(values))
        values = standardise(values[np.sort(np.argsort(chosen)[-rows:])])
    if "batches" in faults and rng.random() < 0.8:
        values = standardise(values + _shifts(rng, rows, nodes))
    if "measurement error" in faults:
        values = standardise(
            values + rng.normal(size=values.shape) * rng.uniform(0.1, 0.8) * rng.uniform(0.5, 1.2, nodes)
        )
    if "skew" in faults:
        skews = rng.uniform(0.4, 1.3) * rng.uniform(0.5, 1.2, nodes) * (rng.random(nodes) < rng.choice([0.5, 1, 1]))
        values = standardise(np.where(skews > 0, np.exp(skews * np.clip(values, -5, 5)), values))
    if "outliers" in faults:
        hit = rng.random((rows, nodes if rng.random() < 0.6 else 1)) < rng.uniform(0.005, 0.06)
        values = values + hit * rng.normal(0, rng.uniform(3, 10), values.shape)
    for at in np.flatnonzero(rng.random(nodes) < rng.choice([0.2, 0.5, 1])) if "coarse" in faults else ():
        form = choose(rng, {"ordinal": 0.6, "binary": 0.12, "floor": 0.15, "categorical": 0.13})
        if form == "floor":
            values[:, at] = np.maximum(values[:, at], np.quantile(values[:, at], rng.uniform(0.2, 0.7)))
            continue
        cuts = np.quantile(
            values[:, at], np.cumsum(rng.dirichlet(np.full(2 if form == "binary" else rng.integers(3, 8), 6)))[:-1]
        )
        values[:, at] = np.unique(np.digitize(values[:, at], cuts), return_inverse=True)[1]
        levels += [at] * (form == "categorical")
    return values, levels
