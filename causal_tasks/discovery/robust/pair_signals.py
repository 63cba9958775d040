"""Signals that tables and series share. Each is about an ordered pair, a node or the whole table."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.stats import rankdata

from causal_tasks.discovery.averaging.features import Features
from causal_tasks.discovery.averaging.witness import Witness
from causal_tasks.discovery.robust.linear_scores import squared_partial_correlations

_STATED = 0.5
_MOST_GIVEN = 8


@dataclass(frozen=True)
class Signals:
    """`directed` are matrices with causes in rows, and `symmetric` ones are the same either way."""

    directed: dict[str, np.ndarray]
    symmetric: dict[str, np.ndarray]
    nodes: dict[str, np.ndarray]
    table: dict[str, float]

    def __or__(self, other: "Signals") -> "Signals":
        return Signals(*(own | more for own, more in zip(vars(self).values(), vars(other).values(), strict=True)))


def association_signals(plain: Features, adjusted: Features) -> Signals:
    """Marginal and partial correlations of the normal scores, as they are and with dependence between rows removed."""
    symmetric, table, size = {}, {}, len(plain.linear)
    for name, features in (("plain", plain), ("adjusted", adjusted)):
        precision = np.linalg.inv(features.covariance + 1e-6 * np.eye(len(features.covariance)))
        partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        for kind, squares in (("marginal", features.covariance**2), ("partial", partial)):
            starts = [numbers[0] for numbers in features.linear]
            sizes = _size(features, np.add.reduceat(np.add.reduceat(squares, starts), starts, axis=1))
            strongest = sizes.max(axis=0) + 0.02
            symmetric[f"{name} {kind}"] = sizes
            symmetric[f"{name} {kind}, of the strongest"] = sizes / np.minimum.outer(strongest, strongest)
            table[f"{name} {kind}, median"] = float(np.median(sizes[np.triu_indices(size, 1)]))
    tree = minimum_spanning_tree(2 - symmetric["plain marginal"]).toarray() > 0
    symmetric["spanning tree"] = (tree | tree.T) * 1.0
    return Signals({}, symmetric, {}, table)


def claim_signals(witness: Witness, plain: Features, adjusted: Features) -> Signals:
    """What the prior says, and the correlations that are left given the parents that it states."""
    said = np.maximum(witness.said, witness.required)
    stated = (said >= _STATED) * 1.0
    reached = np.isfinite(shortest_path(stated, unweighted=True)) & ~np.eye(len(said), dtype=bool)
    directed = {
        "claim": said,
        "claim, log odds": bounded_log_odds(said),
        "stated": stated,
        "two stated steps": np.minimum(stated @ stated, 1),
        "longer stated path": np.minimum(stated @ reached, 1),
        "plain, given stated parents": given_parents(plain, said),
        "adjusted, given stated parents": given_parents(adjusted, said),
    }
    symmetric = {"heard": witness.heard * 1.0, "stated common cause": np.minimum(stated.T @ stated, 1)}
    nodes = {"stated children": np.log1p(said.sum(axis=1)), "stated parents": np.log1p(said.sum(axis=0))}
    table = {
        "heard": float(witness.heard.sum() / (said.size - len(said))),
        "claims": math.log1p(2 * said.sum() / len(said)),
        "sureness of claims": weighted_mean(said, said),
        "graded": float(((said > 0) & (said < 1)).any()),
        "stated both ways": weighted_mean(stated.T, stated),
        "stated cycles": weighted_mean(reached.T, stated),
    }
    return Signals(directed, symmetric, nodes, table)


def agreement_signals(witness: Witness, of_data: Signals) -> Signals:
    """Skeletons first, where the data are good. Each share is less what a prior of random pairs would get."""
    said, heard, table = witness.said, witness.heard * 1.0, {}
    claimed, pairs = np.maximum(said, said.T), len(said) ** 2 - len(said)
    for name in ("ranks", "values"):
        chances = of_data.directed[name]
        joined = (chances + chances.T) * heard
        table[f"{name}, claims found"] = weighted_mean(joined, claimed) - weighted_mean(joined, heard)
        table[f"{name}, edges claimed"] = weighted_mean(claimed, joined) - weighted_mean(claimed, heard)
        table[f"{name}, directions claimed"] = weighted_mean(chances - chances.T, said)
    for name in ("plain marginal", "plain partial", "adjusted marginal", "adjusted partial"):
        sizes = of_data.symmetric[name]
        ranks = (rankdata(sizes).reshape(sizes.shape) - len(said)) / pairs
        table[f"{name}, rank of claims"] = weighted_mean(ranks - 0.5, claimed)
    tree = of_data.symmetric["spanning tree"] * heard
    table["tree claimed"] = weighted_mean(claimed, tree) - weighted_mean(claimed, heard)
    return Signals({}, {}, {}, table)


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """Weighted, and shrunk to 0 where there is little weight."""
    return float((values * weights).sum() / (weights.sum() + 0.5))


def bounded_log_odds(chances: np.ndarray) -> np.ndarray:
    """Of probabilities held a little away from 0 and 1."""
    bounded = np.clip(chances, 2e-3, 1 - 2e-3)
    return np.asarray(np.log(bounded / (1 - bounded)))


def _size(features: Features, squares: np.ndarray) -> np.ndarray:
    """A correlation's size between two columns, from the sum of squares over their features, less chance."""
    widths = np.array([len(numbers) for numbers in features.linear])
    sizes = np.sqrt(np.clip(squares - np.outer(widths, widths) / features.rows, 0, 1))
    np.fill_diagonal(sizes, 0)
    return np.asarray(sizes)


def given_parents(features: Features, chances: np.ndarray) -> np.ndarray:
    """The size of each ordered pair's, given the effect's other parents: the likeliest of those from one half up."""
    starts, squares = [numbers[0] for numbers in features.linear], np.zeros(chances.shape)

    def given(node: int, parents: int) -> np.ndarray:
        inputs = np.array(features.straight(parents), np.intp)
        found = [squared_partial_correlations(features.covariance, inputs, own) for own in features.linear[node]]
        return np.asarray(np.add.reduceat(np.sum(found, axis=0), starts))

    for node, column in enumerate(chances.T):
        likely = [at for at in np.argsort(-column, kind="stable")[:_MOST_GIVEN].tolist() if column[at] >= _STATED]
        parents = sum(1 << parent for parent in likely)
        squares[:, node] = given(node, parents)
        for parent in likely:
            squares[parent, node] = given(node, parents ^ 1 << parent)[parent]
    return _size(features, squares)
