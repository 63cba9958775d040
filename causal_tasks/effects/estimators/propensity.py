"""This module models how the cause depends on the covariates, and checks that this leaves rows to compare."""

from collections import deque
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from causal_tasks.effects.estimators.sample import Covariate, Sample, UnsupportedError
from causal_tasks.effects.estimators.terms.selection import orthonormalise, project_out

# A level is out of a row's reach if its probability there is below this share of its frequency.
_MIN_RELATIVE_PROPENSITY = 0.01
# If a level is out of reach of a larger share of the rows, there is no estimate.
_MAX_UNREACHED_SHARE = 0.3
# A lack of overlap in a smaller share of the rows is ignored.
_MIN_NOTABLE_SHARE = 0.05
# So many rows of a level beside a region that lacks it show whether it only fades out there, or stops at a rule.
_NEIGHBOURS = 40
# If the level does not fade, the nearer half of those neighbours spans at most this share of the rows that all span.
_MAX_NEAR_SPAN = 0.64
# A level that is this common at a region's edge stops abruptly, even if it is more common further out.
_MIN_ABRUPT_RATE = 0.35
# A level's absence from a region is no accident if this many of the region's rows should have it.
_MIN_EXPECTED_ROWS = 18
# Curves must leave this share of the variance of the cause that straight lines leave.
_MIN_FREE_VARIANCE = 0.002

_OVERLAP_ADVICE = "Use `where` to keep the rows that can have both."


def fit_cause(sample: Sample, covariate_terms: np.ndarray) -> np.ndarray:
    """Return the least-squares prediction of the encoded cause."""
    cause = sample.encode_cause(sample.cause)
    basis = orthonormalise(sample.fixed_terms.remove(covariate_terms))
    return cause - project_out(basis, sample.fixed_terms.remove(cause))


def fit_propensities(sample: Sample, covariate_terms: np.ndarray) -> np.ndarray:
    """Return each row's probability of each level of a categorical cause, with a column for each level.

    The model is logistic. With fixed blocks, in a series or without covariates, it is linear and clipped.
    """
    if sample.fixed_blocks or sample.serial_lags or not covariate_terms.size:
        fitted = fit_cause(sample, covariate_terms)
        return np.column_stack([1 - fitted.sum(axis=1), fitted]).clip(0, 1)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-8)
    model.fit(covariate_terms, sample.levels.searchsorted(sample.cause))
    return np.asarray(model.predict_proba(covariate_terms))


def check_free_variation(sample: Sample, covariate_terms: np.ndarray) -> None:
    """Raise `UnsupportedError` if curves in the covariates determine the cause, apart from their own error of fit."""
    cause = sample.encode_cause(sample.cause)
    linear_variance = np.var(cause - fit_cause(sample, sample.covariate_matrix), axis=0)
    flexible_variance = np.var(cause - fit_cause(sample, covariate_terms), axis=0)
    if (flexible_variance < _MIN_FREE_VARIANCE * linear_variance).any():
        raise UnsupportedError(
            f"There is no overlap: the variables that are adjusted for almost determine {sample.cause_name!r}, so "
            "rows that are alike in them do not differ in it."
        )


def check_overlap(sample: Sample, propensities: np.ndarray) -> list[str]:
    """Check that the compared levels both occur among all kinds of rows.

    Returns:
        A note if the estimate extrapolates to some rows, and otherwise an empty list.

    Raises:
        UnsupportedError: If a rule keeps a level from a part of the rows, or a level is out of reach of many.
    """
    name = sample.cause_name
    is_unreached = np.zeros(sample.rows, bool)
    for level in sample.compared_levels or ():
        has_level = sample.cause == level
        if region := _find_empty_region(sample, has_level):
            raise UnsupportedError(
                f"There is no overlap: where {' and '.join(region.rules)} ({region.rows.mean():.0%} of the rows), one "
                f"of the compared levels of {name!r} never occurs, so nothing shows its effect there. {_OVERLAP_ADVICE}"
            )
        probabilities = propensities[:, sample.levels.searchsorted(level)]
        is_unreached |= probabilities < _MIN_RELATIVE_PROPENSITY * has_level.mean()
    if sample.fixed_blocks:
        # The probabilities then come from a straight line, and are often 0 in a small group.
        return []
    share = is_unreached.mean()
    if share > _MAX_UNREACHED_SHARE:
        raise UnsupportedError(
            f"There is too little overlap: {share:.0%} of the rows have almost no chance of one of the compared levels "
            f"of {name!r}. {_OVERLAP_ADVICE}"
        )
    if share > _MIN_NOTABLE_SHARE:
        return [
            f"{share:.0%} of the rows have almost no chance of one level of {name!r}, so the estimate extrapolates "
            "to them."
        ]
    return []


class _Region(NamedTuple):
    """A `_Region` is a `node` of a tree, with a mask of its `rows` and the `rules` that lead to it."""

    node: int
    rows: np.ndarray
    rules: tuple[str, ...]


def _find_empty_region(sample: Sample, has_level: np.ndarray) -> _Region | None:
    """Return a region that lacks the level although the rows just outside it have it, or None if a tree finds none."""
    if not sample.covariates:
        return None
    # scikit-learn's trees split on single-precision values.
    values = np.column_stack([covariate.values for covariate in sample.covariates]).astype(np.float32)
    min_leaf_rows = max(int(_MIN_NOTABLE_SHARE * sample.rows / 2), 1)
    classifier = DecisionTreeClassifier(
        criterion="entropy", max_depth=3, min_samples_leaf=min_leaf_rows, random_state=0
    )
    tree = classifier.fit(values, has_level).tree_
    pending = deque([_Region(node=0, rows=np.ones(sample.rows, bool), rules=())])
    while pending:
        node, rows, rules = pending.popleft()
        is_leaf = tree.children_left[node] < 0
        if is_leaf:
            continue
        feature = tree.feature[node]
        threshold = tree.threshold[node]
        column = values[:, feature]
        for child, is_above in ((tree.children_left[node], False), (tree.children_right[node], True)):
            inside = rows & ((column > threshold) == is_above)
            region = _Region(child, inside, (*rules, _describe_split(sample.covariates[feature], threshold, is_above)))
            pending.append(region)
            if has_level[inside].any() or inside.mean() < _MIN_NOTABLE_SHARE:
                continue
            outside = rows & ~inside
            if _has_abrupt_edge(np.abs(column[outside] - threshold), has_level[outside], int(inside.sum())):
                return region
    return None


def _has_abrupt_edge(distances: np.ndarray, has_level: np.ndarray, region_size: int) -> bool:
    """Return whether a level stays common up to an empty region's edge, and is too common to be absent by chance.

    Args:
        distances: The distance from the edge of each row outside the region.
        has_level: A mask of the outside rows that have the level.
        region_size: The number of rows in the region.
    """
    nearest = np.sort(distances[has_level])[:_NEIGHBOURS]
    if len(nearest) < _MIN_EXPECTED_ROWS:
        return False
    is_near = distances <= nearest[len(nearest) // 2 - 1]
    near_rate = has_level[is_near].mean()
    # A category has no edge at which a level could fade out.
    is_category = not np.ptp(distances)
    is_even = is_category or is_near.sum() <= _MAX_NEAR_SPAN * (distances <= nearest[-1]).sum()
    return bool((is_even or near_rate >= _MIN_ABRUPT_RATE) and near_rate * region_size >= _MIN_EXPECTED_ROWS)


def _describe_split(covariate: Covariate, threshold: float, is_above: bool) -> str:
    if covariate.level is not None:
        verb = "is" if is_above else "is not"
        return f"{covariate.name!r} {verb} {covariate.level!r}"
    side = "above" if is_above else "at most"
    return f"{covariate.name!r} is {side} {threshold:.4g}"
