"""This module fits lines and gradient-boosted trees to a node's inputs, with scikit-learn.

The rows that were not held out are split into folds. A learner is fitted once without each fold, so that every row has
a prediction from a learner that was not fitted to it. The held-out rows get the mean of those learners' predictions.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

FOLDS = 3
# The held-out rows have this in place of the number of a fold.
HELD_OUT = -1
_TREE_SETTINGS: dict[str, Any] = {
    "learning_rate": 0.2,
    "max_iter": 300,
    "max_leaf_nodes": 8,
    "min_samples_leaf": 10,
    "l2_regularization": 1.0,
    "early_stopping": True,
    "n_iter_no_change": 5,
    "random_state": 0,
}
_MAX_LOGISTIC_ITERATIONS = 300


class _Fold(NamedTuple):
    """A `_Fold` holds masks of the rows that a learner is fitted to, that stop its training, and that it predicts."""

    fitted: np.ndarray
    stopping: np.ndarray
    predicted: np.ndarray


def predict_by_line(features: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each row's prediction by least squares, from lines that were not fitted to that row."""
    sums = np.zeros(len(targets))
    for fold in _iterate_folds(folds):
        if features.size:
            line = LinearRegression().fit(features[fold.fitted], targets[fold.fitted])
            sums[fold.predicted] += line.predict(features[fold.predicted])
        else:
            sums[fold.predicted] += targets[fold.fitted].mean()
    return _average(sums, folds)


def predict_by_trees(features: np.ndarray, targets: np.ndarray, folds: np.ndarray, loss: str) -> np.ndarray:
    """Return each row's prediction under that loss, from trees that were not fitted to that row."""
    sums = np.zeros(len(targets))
    for fold in _iterate_folds(folds):
        trees = HistGradientBoostingRegressor(loss=loss, **_TREE_SETTINGS)
        trees.fit(
            features[fold.fitted], targets[fold.fitted], X_val=features[fold.stopping], y_val=targets[fold.stopping]
        )
        sums[fold.predicted] += trees.predict(features[fold.predicted])
    return _average(sums, folds)


def predict_classes(features: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities by logistic regression and by trees, each as a matrix of held-out rows x classes."""
    is_held_out = folds == HELD_OUT
    counts = np.bincount(classes[~is_held_out], minlength=classes.max() + 1)
    fitted_rows = counts.sum()
    frequencies = np.tile(counts / fitted_rows, (is_held_out.sum(), 1))
    linear = frequencies
    boosted = frequencies
    if features.size and np.count_nonzero(counts) > 1:
        regression = LogisticRegression(max_iter=_MAX_LOGISTIC_ITERATIONS)
        regression.fit(features[~is_held_out], classes[~is_held_out])
        linear = _predict_probabilities(regression, features[is_held_out], len(counts))
        by_fold = []
        for fold in _iterate_folds(folds):
            trees = _fit_class_trees(features, classes, fold)
            if trees is None:
                by_fold.append(frequencies)
            else:
                by_fold.append(_predict_probabilities(trees, features[is_held_out], len(counts)))
        boosted = np.mean(by_fold, axis=0)
    return _add_spare_row(linear, fitted_rows), _add_spare_row(boosted, fitted_rows)


def _add_spare_row(probabilities: np.ndarray, fitted_rows: int) -> np.ndarray:
    """Share one more row among the classes, so that a class that the learners never saw is not impossible."""
    return np.asarray((probabilities * fitted_rows + 1 / probabilities.shape[1]) / (fitted_rows + 1))


def _fit_class_trees(features: np.ndarray, classes: np.ndarray, fold: _Fold) -> Any:
    """Return the trees of one fold, or None if its rows have too few classes to learn from."""
    known_classes = np.unique(classes[fold.fitted])
    stopping = fold.stopping & np.isin(classes, known_classes)
    if len(known_classes) < 2 or not stopping.any():
        return None
    trees = HistGradientBoostingClassifier(**_TREE_SETTINGS)
    return trees.fit(features[fold.fitted], classes[fold.fitted], X_val=features[stopping], y_val=classes[stopping])


def _predict_probabilities(classifier: Any, features: np.ndarray, class_count: int) -> np.ndarray:
    probabilities = np.zeros((len(features), class_count))
    probabilities[:, classifier.classes_] = classifier.predict_proba(features)
    return probabilities


def _iterate_folds(folds: np.ndarray) -> Iterator[_Fold]:
    is_held_out = folds == HELD_OUT
    for number in range(FOLDS):
        is_own = folds == number
        yield _Fold(fitted=~is_own & ~is_held_out, stopping=is_own, predicted=is_own | is_held_out)


def _average(sums: np.ndarray, folds: np.ndarray) -> np.ndarray:
    return np.asarray(sums / np.where(folds == HELD_OUT, FOLDS, 1))
