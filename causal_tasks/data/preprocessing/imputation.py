"""This module imputes gaps by chained equations (van Buuren, 2018), through scikit-learn's `IterativeImputer`.

Each gap gets a random draw given the rest of its row, and not a best guess, so that the columns keep their spread and
their dependence. The draws are sound if the values that are present decide which are missing.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.names import compute_canonical_order
from causal_tasks.randomness import derive_rng

_ROUNDS = 8
_MAX_PREDICTORS = 40
_MAX_LEVELS = 50
_NEIGHBOURS_IN_TIME = (-2, -1, 1, 2)
_MIN_DONORS = 20
# A split must gain this many rows' worth of variance. Noise alone seldom does, even in a bootstrap sample.
_MIN_SPLIT_GAIN = 15


def draw_imputations(dataset: Dataset, count: int, seed: int) -> Iterator[np.ndarray]:
    """Yield `count` copies of the values, each with other draws in its gaps.

    Args:
        dataset: A table whose design has gaps. Its groups, experiments and neighbouring steps inform the draws too.
        count: The number of copies to make.
        seed: The seed of the draws, which do not depend on the order of the columns.
    """
    order = compute_canonical_order(dataset.names)
    dataset = dataset.select(order)
    gaps = dataset.design.gaps
    if gaps is None:
        raise ValueError("The table has no gaps to impute.")
    table = pd.DataFrame(np.where(gaps, np.nan, dataset.values))
    # `_ConditionalDraw` knows categories by their whole numbers, which no standardised column has.
    categories = {
        position: np.unique(table[position].dropna())
        for position, name in enumerate(dataset.names)
        if name in dataset.levels or table[position].nunique() <= 2
    }
    means = table.mean().to_numpy()
    spreads = table.std().fillna(0).replace(0, 1).to_numpy()
    numbers = (table - means) / spreads
    inputs = numbers.to_numpy(copy=True)
    for position, values in categories.items():
        inputs[:, position] = np.searchsorted(values, dataset.values[:, position])
    inputs = np.column_stack([np.where(gaps, np.nan, inputs), *_encode_design(dataset, numbers)])
    for number in range(count):
        drawn = _run_chain(inputs, derive_rng(seed, "imputation", str(number)))[:, : len(order)]
        completed = drawn * spreads + means
        for position, values in categories.items():
            completed[:, position] = values[drawn[:, position].astype(int)]
        yield np.where(gaps, completed, dataset.values)[:, np.argsort(order)]


def _run_chain(inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Run one chain of imputations, and return the inputs with their gaps filled."""
    has_several_gaps_in_a_row = np.isnan(inputs).sum(axis=1).max() > 1
    imputer = IterativeImputer(
        _ConditionalDraw(lambda: rng),
        max_iter=_ROUNDS if has_several_gaps_in_a_row else 2,
        tol=0,
        n_nearest_features=_MAX_PREDICTORS if inputs.shape[1] > _MAX_PREDICTORS else None,
        initial_strategy="most_frequent",
        skip_complete=True,
        keep_empty_features=True,
        random_state=int(rng.integers(2**32)),
    )
    # Random draws never settle, which the imputer warns of.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return np.asarray(imputer.fit_transform(inputs))


def _encode_design(dataset: Dataset, numbers: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield complete predictors that stand for each row's group, experiment and neighbours in time."""
    design = dataset.design
    groups = np.zeros(dataset.rows) if design.groups is None else design.groups
    if design.groups is not None and len(np.unique(groups)) <= _MAX_LEVELS:
        yield groups
    elif design.groups is not None:
        # Groups that are too many to be categories are described by the means of their other rows.
        by_group = numbers.groupby(groups)
        other_sums = by_group.transform("sum") - numbers.fillna(0)
        other_counts = by_group.transform("count") - numbers.notna()
        other_means = other_sums / other_counts
        yield other_means.replace([np.inf, -np.inf], np.nan).fillna(0).to_numpy()
    if design.intervened is not None:
        yield design.intervened[:, design.intervened.any(axis=0)]
    if design.steps is not None:
        for shift in _NEIGHBOURS_IN_TIME:
            filled = numbers.ffill() if shift > 0 else numbers.bfill()
            yield filled.groupby(groups).shift(shift).fillna(0).to_numpy()


def _is_coded(column: np.ndarray) -> bool:
    """Return whether a column holds whole numbers, which stand for categories here."""
    return bool((column == np.round(column)).all())


class _ConditionalDraw(BaseEstimator):
    """This regression's `predict` gives a random draw. It is fitted to a bootstrap sample, to add its own uncertainty.

    A category comes from a logistic regression. A number is a linear prediction, plus the residual of a donor row from
    the same leaf of a tree. The tree splits only where the residuals' mean or size clearly differs.

    Args:
        generator: A function that returns the random generator. The imputer would copy a generator itself, and so
            repeat its draws.
    """

    def __init__(self, generator: Callable[[], np.random.Generator]) -> None:
        self.generator = generator

    def fit(self, inputs: np.ndarray, target: np.ndarray) -> Self:
        """Fit the model to a bootstrap sample of the rows."""
        self.levels_ = {
            position: np.unique(column)[:_MAX_LEVELS] for position, column in enumerate(inputs.T) if _is_coded(column)
        }
        rows = self.generator().integers(len(target), size=len(target))
        self.is_categorical_ = _is_coded(target)
        inputs = self._encode(inputs[rows])
        target = target[rows]
        self.constant_ = None
        if np.ptp(target) == 0:
            self.constant_ = target[0]
        elif self.is_categorical_:
            self.model_ = LogisticRegression(C=10, max_iter=200).fit(inputs, target)
        else:
            self.model_ = Ridge(alpha=0.1).fit(inputs, target)
            self._fit_donors(inputs, target)
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Return a random draw of the target for each row."""
        if self.constant_ is not None:
            return np.full(len(inputs), self.constant_)
        rng = self.generator()
        inputs = self._encode(inputs)
        if self.is_categorical_:
            cumulative = self.model_.predict_proba(inputs).cumsum(axis=1)[:, :-1]
            chosen = (cumulative < rng.random((len(inputs), 1))).sum(axis=1)
            return np.asarray(self.model_.classes_[chosen])
        linear = self.model_.predict(inputs)
        leaves = self.tree_.apply(np.column_stack([inputs, linear]))
        donors = rng.integers(self.leaves_.searchsorted(leaves), self.leaves_.searchsorted(leaves, "right"))
        return np.asarray(linear + self.residuals_[donors])

    def _encode(self, inputs: np.ndarray) -> np.ndarray:
        """Return the inputs with categories as indicators. For a categorical target, numbers get capped squares too."""
        parts = []
        for position, column in enumerate(inputs.T):
            if position in self.levels_:
                parts.append(column[:, None] == self.levels_[position])
                continue
            parts.append(column)
            if self.is_categorical_:
                parts.append(np.minimum(column**2, 9) / 3)
        return np.column_stack(parts).astype(float)

    def _fit_donors(self, inputs: np.ndarray, target: np.ndarray) -> None:
        """Fit the tree, and store the residuals sorted by their leaf."""
        linear = self.model_.predict(inputs)
        residuals = target - linear
        features = np.column_stack([inputs, linear])
        self.tree_ = DecisionTreeRegressor(
            min_samples_leaf=_MIN_DONORS, min_impurity_decrease=_MIN_SPLIT_GAIN / len(target), random_state=0
        )
        self.tree_.fit(features, standardise(np.column_stack([residuals, np.abs(residuals)])))
        leaves = self.tree_.apply(features)
        order = np.argsort(leaves, kind="stable")
        self.leaves_ = leaves[order]
        self.residuals_ = residuals[order]
