"""A small network that turns the signals into edge probabilities. `scripts/combiner` trains it on simulated tables."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path

from causal_tasks.discovery.averaging.witness import Witness
from causal_tasks.discovery.robust.pair_signals import Signals

WEIGHTS = Path(__file__).with_name("combiner.npz")
PARTS = ("pairs", "nodes", "table")
_SOURCES = ("claim", "ranks with prior", "values with prior")
_MOST_UNSUPPORTED = 0.3
# On more columns, the layers' outputs for every pair take much of a run's time and memory.
_MOST_IN_DOUBLE = 40


def inputs_of(signals: Signals) -> dict[str, np.ndarray]:
    """The arrays of `PARTS`, with signals along the last axis, and the weights of the pairs in each pool."""
    directed = list(signals.directed.values())
    others = 1 - np.eye(len(directed[0]))
    claim, ranks, values = (signals.directed[name] for name in _SOURCES)
    found, claimed = (ranks + values) / 2, np.maximum(claim, claim.T)
    arrays = {
        "pairs": np.stack(
            [*directed, *(each.T for each in directed), *signals.symmetric.values()], -1, dtype=np.float32
        ),
        "nodes": np.stack(list(signals.nodes.values()), axis=-1),
        "table": np.array(list(signals.table.values())),
        "pools": np.stack([np.maximum(claim, found), claim, found * (1 - claimed)]) * others,
    }
    return {name: values.astype(np.float32, copy=False) for name, values in arrays.items()}


def signal_names(signals: Signals) -> list[str]:
    """In the order in which `inputs_of` lays them out."""
    return [f"{kind}: {name}" for kind, named in vars(signals).items() for name in named]


def standardise(inputs: Mapping[str, np.ndarray], stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each signal is first held within the range that training met, so that the network never extrapolates."""
    scaled = dict(inputs)
    for part in PARTS:
        low, high, mean, spread = stored[f"range of {part}"]
        scaled[part] = (inputs[part].clip(low, high) - mean) / spread
    return scaled


def log_odds(weights: Mapping[str, Any], pairs: Any, nodes: Any, table: Any, pools: Any) -> tuple[Any, Any]:
    """Of each ordered pair's edge alone, and of edges both ways, against none, for a batch of tables of one size.

    A first layer reads each pair. Its output is averaged over each node's likely edges, and over the table's stated
    and unstated ones, which shows how prior and data get on; two more layers read the pair in that light. The
    arrays are NumPy's or, in training, torch's.
    """

    def ends(causes: Any, effects: Any, whole: Any) -> Any:
        return (causes + whole[:, None])[:, :, None] + effects[:, None]

    tables, size = nodes.shape[:2]
    shared = table @ weights["table"] + weights["bias"]
    first = (pairs @ weights["pairs"] + ends(nodes @ weights["cause"], nodes @ weights["effect"], shared)).clip(min=0)
    flat = pools.reshape(tables, -1, size * size)
    pooled = flat @ first.reshape(tables, size * size, -1) / (flat.sum(2)[..., None] + 1)
    context = (pooled.reshape(tables, -1) @ weights["pools"] + table @ weights["table to context"]).clip(min=0)
    likely = pools[:, 0, :, :, None]
    near = first * likely
    around = near.sum(1) / (likely.sum(1) + 1) @ weights["in"] + near.sum(2) / (likely.sum(2) + 1) @ weights["out"]
    shared = context @ weights["context"] + weights["second bias"]
    second = first @ weights["forwards"] + (first @ weights["backwards"]).swapaxes(1, 2)
    second = (second + ends(around @ weights["around cause"], around @ weights["around effect"], shared)).clip(min=0)
    third = (second @ weights["third"] + weights["third bias"]).clip(min=0)
    last = third @ weights["last"] + pairs @ weights["direct"] + weights["last bias"]
    return last[..., 0], (last[..., 1] + last[..., 1].swapaxes(1, 2)) / 2


def combined_probabilities(signals: Signals, witness: Witness, feedback: np.ndarray, penalty: float = 1) -> np.ndarray:
    """Each edge's probability, with causes in rows.

    Args:
        signals: Of one table under one prior.
        witness: That prior, whose required and forbidden edges are hard.
        feedback: The edges that may lie on a cycle. Unless both of a pair's are, they sum to at most 1.
        penalty: Divides the odds of every edge, since the network would make up for a stricter score.
    """
    alone, both = combined_odds(signals, WEIGHTS) / penalty
    # An edge that closes a cycle of required ones is as good as forbidden.
    follows = np.isfinite(shortest_path(witness.required * 1.0, unweighted=True))
    allowed, two_way = ~(witness.forbidden | follows.T), feedback & feedback.T
    odds = (alone + np.where(two_way, both, both / 2)) * allowed
    total = 1 + odds + odds.T - both * two_way
    return np.where(witness.required, 1, supported(signals, total) * odds / total).round(6)


def supported(signals: Signals, total: np.ndarray) -> np.ndarray:
    """The factor that keeps a pair's probability low if no source supports it, given the `total` of its odds.

    With few rows the network falls back on the density of its training graphs, which is no reason for an edge.
    """
    support = np.max([signals.directed[name] + signals.directed[name].T for name in _SOURCES], axis=0)
    return np.asarray(np.minimum(np.maximum(2 * support, _MOST_UNSUPPORTED) / np.maximum(1 - 1 / total, 1e-9), 1))


def combined_odds(signals: Signals, path: Path) -> np.ndarray:
    """Of each ordered pair's edge alone, and of edges both ways, against none, by the networks in that file."""
    stored = _stored(path, np.float32 if len(signals.directed[_SOURCES[0]]) > _MOST_IN_DOUBLE else np.float64)
    if signal_names(signals) != stored["signals"].tolist():
        raise RuntimeError("The combiner was trained on other signals. Run `python -m scripts.combiner`.")
    batch = {name: values[None] for name, values in standardise(inputs_of(signals), stored).items()}
    layers = {name.removeprefix("weights of "): each for name, each in stored.items() if name.startswith("weights of ")}
    networks = [{name: each[at] for name, each in layers.items()} for at in range(len(layers["bias"]))]
    mean = np.array([log_odds(weights, **batch) for weights in networks], np.float64).mean(axis=0)
    return np.asarray(np.exp(mean[:, 0].clip(-30, 30)))


@cache
def _stored(path: Path, precision: type) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as file:
        return {name: each if name == "signals" else each.astype(precision) for name, each in file.items()}
