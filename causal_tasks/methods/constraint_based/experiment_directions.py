"""What experiments show of the direction between two adjacent variables."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import centred_in_groups
from causal_tasks.data.preprocessing.ranks import rank_to_normal
from causal_tasks.independence.base import Link
from causal_tasks.methods.constraint_based.knowledge import Arrow

# A Bayes factor of 20.
_CLEAR = 3.0
_LEAST_ROWS = 8


def shown_directions(dataset: Dataset, links: Iterable[Link]) -> list[Arrow]:
    """The links that experiments on either end direct clearly, the clearest first.

    Setting a cause moves its effect. Setting an effect leaves its cause as it was, and cuts the two apart.
    """
    if (intervened := dataset.design.intervened) is None:
        return []
    dataset = replace(dataset, values=centred_in_groups(dataset))
    columns = [
        _features(column, name in dataset.levels) for name, column in zip(dataset.names, dataset.values.T, strict=True)
    ]
    regimes, counts = np.unique(intervened, axis=0, return_inverse=True)[1].ravel(), intervened.sum(axis=1)

    def evidence(x: int, y: int) -> float:
        """That x causes y and not the reverse, from the rows in which x was set."""
        usable = dataset.design.usable(dataset.rows, (x, y), [y])
        before, after = usable & ~intervened[:, x], usable & intervened[:, x]
        plain, alone = before & (counts == 0), after & (counts == 1)
        if min(plain.sum(), alone.sum()) >= _LEAST_ROWS:
            return _log_bayes_factor(columns[x], columns[y], plain, alone)
        if after.sum() < _LEAST_ROWS:
            return 0.0
        # Other variables were set too, and a shift may be theirs.
        cause, effect = _centred(columns[x], regimes), _centred(columns[y], regimes)
        if before.sum() >= _LEAST_ROWS:
            return _log_bayes_factor(cause, effect, before, after)
        gain = _likelihood(effect, cause, after) - _likelihood(effect, cause[:, :0], after)
        return max(gain - cause.shape[1] * effect.shape[1] * math.log(after.sum()) / 2, 0)

    found = {(a, b): evidence(a, b) - evidence(b, a) for a, b in sorted(links)}
    clear = sorted((pair for pair in found if abs(found[pair]) > _CLEAR), key=lambda pair: -abs(found[pair]))
    return [(a, b) if found[a, b] > 0 else (b, a) for a, b in clear]


def _features(column: np.ndarray, is_categorical: bool) -> np.ndarray:
    if is_categorical:
        return np.asarray((column[:, None] == np.unique(column)[1:]) * 1.0)
    return rank_to_normal(column)[:, None]


def _centred(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    means = np.array([np.bincount(groups, column) for column in values.T]).T / np.bincount(groups)[:, None]
    return np.asarray(values - means[groups])


def _log_bayes_factor(x: np.ndarray, y: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    """Between normal models. A confounder changes y's regression on x once x is set, so that may be refitted."""
    nothing, both = x[:, :0], before | after
    price = y.shape[1] * (x.shape[1] + (y.shape[1] + 3) / 2) * math.log(after.sum()) / 2
    refitted = _likelihood(y, x, before) + _likelihood(y, x, after) - price
    forwards = _likelihood(x, nothing, before) + max(_likelihood(y, x, both), refitted)
    return forwards - _likelihood(y, nothing, both) - _likelihood(x, y, before)


def _likelihood(target: np.ndarray, given: np.ndarray, rows: np.ndarray) -> float:
    inputs = np.column_stack([np.ones(rows.sum()), given[rows]])
    left = target[rows] - inputs @ np.linalg.lstsq(inputs, target[rows])[0]
    return float(-len(left) / 2 * np.linalg.slogdet(left.T @ left / len(left) + 1e-3 * np.eye(left.shape[1]))[1])
