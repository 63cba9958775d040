"""How the cause depends on the covariates, and whether that leaves rows to compare."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from causal_tasks.effects.estimators.sample import Covariate, Sample, UnsupportedError
from causal_tasks.effects.estimators.selection import orthonormalise, project_out

# A level is out of a row's reach if its probability there is below this share of its frequency.
_OUT_OF_REACH = 0.01
_MAX_OUT_OF_REACH = 0.3
_NOTABLE_SHARE = 0.05
# So many rows of a level beside a region that lacks it show whether it only fades out there, or stops at a rule.
_NEIGHBOURS = 40
_MAX_NEAR_SPAN = 0.64
_ABRUPT_RATE = 0.35
_MIN_EXPECTED = 18
_MIN_FREE_VARIANCE = 0.002


def fit_cause(sample: Sample, covariate_terms: np.ndarray) -> np.ndarray:
    """Return the least-squares prediction of the encoded cause."""
    cause = sample.encode(sample.cause)
    basis = orthonormalise(sample.fixed_terms.remove(covariate_terms))
    return cause - project_out(basis, sample.fixed_terms.remove(cause))


def fit_propensities(sample: Sample, covariate_terms: np.ndarray) -> np.ndarray:
    """Return the probability of each level of a categorical cause, as rows by levels."""
    if sample.fixed or sample.serial_lags or not covariate_terms.size:
        fitted = fit_cause(sample, covariate_terms)
        return np.column_stack([1 - fitted.sum(axis=1), fitted]).clip(0, 1)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-8)
    return np.asarray(
        model.fit(covariate_terms, sample.levels.searchsorted(sample.cause)).predict_proba(covariate_terms)
    )


def check_free_variation(sample: Sample, covariate_terms: np.ndarray) -> None:
    """Raise `UnsupportedError` if curves in the covariates determine the cause, but for their own error."""
    cause = sample.encode(sample.cause)
    linear, flexible = (np.var(cause - fit_cause(sample, terms), axis=0) for terms in (sample.inputs, covariate_terms))
    if (flexible < _MIN_FREE_VARIANCE * linear).any():
        raise UnsupportedError(
            f"There is no overlap: what is adjusted for all but determines {sample.cause_name!r}, so no rows that are "
            "otherwise alike differ in it."
        )


def check_overlap(sample: Sample, propensities: np.ndarray) -> list[str]:
    """Check that the compared levels both occur among all kinds of rows.

    Returns:
        A note, if the estimate extrapolates to some rows.

    Raises:
        UnsupportedError: If a rule keeps a level from a part of the rows, or a level is out of reach of many.
    """
    name = sample.cause_name
    advice = "Use `where` to keep the rows that can have both."
    is_out = np.zeros(sample.rows, bool)
    for level in sample.compared or ():
        has_level = sample.cause == level
        for share, rule in _find_empty_regions(sample, has_level):
            raise UnsupportedError(
                f"There is no overlap: where {rule} ({share:.0%} of the rows), one of the compared levels of {name!r} "
                f"never occurs, so nothing shows its effect there. {advice}"
            )
        is_out |= propensities[:, sample.levels.searchsorted(level)] < _OUT_OF_REACH * has_level.mean()
    # With fixed terms, a probability is a straight line's, and often 0 in a small group.
    share = 0 if sample.fixed else is_out.mean()
    if share > _MAX_OUT_OF_REACH:
        raise UnsupportedError(
            f"There is too little overlap: {share:.0%} of the rows have almost no chance of one of the compared levels "
            f"of {name!r}. {advice}"
        )
    if share > _NOTABLE_SHARE:
        return [f"{share:.0%} of the rows have almost no chance of one level of {name!r}, so for them it extrapolates."]
    return []


def _find_empty_regions(sample: Sample, has_level: np.ndarray) -> Iterator[tuple[float, str]]:
    """Yield the share and the rule of each region that lacks the level, although the rows just outside it have it."""
    if not sample.covariates:
        return
    values = np.column_stack([each.values for each in sample.covariates]).astype(np.float32)
    least = max(int(_NOTABLE_SHARE * sample.rows / 2), 1)
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=3, min_samples_leaf=least, random_state=0)
    nodes = tree.fit(values, has_level).tree_
    pending = [(0, np.ones(sample.rows, bool), list[str]())]
    for node, members, rules in pending:
        if nodes.children_left[node] < 0:
            continue
        column = values[:, nodes.feature[node]]
        threshold = nodes.threshold[node]
        for child, is_above in ((nodes.children_left[node], False), (nodes.children_right[node], True)):
            inside = members & ((column > threshold) == is_above)
            own_rules = [*rules, _describe_split(sample.covariates[nodes.feature[node]], threshold, is_above)]
            pending.append((child, inside, own_rules))
            if has_level[inside].any() or inside.mean() < _NOTABLE_SHARE:
                continue
            outside = members & ~inside
            if _stops_abruptly(np.abs(column[outside] - threshold), has_level[outside], int(inside.sum())):
                yield float(inside.mean()), " and ".join(own_rules)


def _stops_abruptly(distances: np.ndarray, has_level: np.ndarray, size: int) -> bool:
    """Whether a level is as common at an empty region's edge as further out, and too common to be absent by chance.

    Args:
        distances: Of the rows outside the region, from its edge.
        has_level: Which of those have the level.
        size: The number of rows in the region.
    """
    nearest = np.sort(distances[has_level])[:_NEIGHBOURS]
    if len(nearest) < _MIN_EXPECTED:
        return False
    is_near = distances <= nearest[len(nearest) // 2 - 1]
    rate = has_level[is_near].mean()
    # A category has no edge at which a level could fade out.
    is_even = not np.ptp(distances) or is_near.sum() <= _MAX_NEAR_SPAN * (distances <= nearest[-1]).sum()
    return bool((is_even or rate >= _ABRUPT_RATE) and rate * size >= _MIN_EXPECTED)


def _describe_split(covariate: Covariate, threshold: float, is_above: bool) -> str:
    if covariate.level is not None:
        return f"{covariate.name!r} is {'' if is_above else 'not '}{covariate.level!r}"
    return f"{covariate.name!r} is {'above' if is_above else 'at most'} {threshold:.4g}"
