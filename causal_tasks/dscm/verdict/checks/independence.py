"""This module checks whether the noise that a model recovers is independent of a node's parents.

It tests features of the noise against curves of each parent, with the test that weighs the evidence for an edge.
"""

from itertools import product

import numpy as np
from scipy.stats import ncx2

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.dscm.structure.variables import Column
from causal_tasks.dscm.verdict.checks.outcome import Outcome, estimate_mean
from causal_tasks.dscm.verdict.node_rows import NodeRows, split_into_columns
from causal_tasks.independence.pair_evidence.bases import make_column_basis, orthonormalise
from causal_tasks.independence.pair_evidence.conditional import Side, compute_dependence

# These are correlations, at which the parents explain 1% and 16% of the variance of a feature of the noise.
_NEGLIGIBLE_CORRELATION = 0.1
_SERIOUS_CORRELATION = 0.4
# The first four features of a column follow its value, its distance from the middle, its skew and its tails.
_ASPECTS = {"mean": slice(0, 1), "spread": slice(1, 2), "shape": slice(2, 4)}
_MAX_TESTED_LEVELS = 10
# A level is tested only if its squared errors add up to this many wholly unexpected rows.
_MIN_SURPRISES = 3
_MIN_NEW_VARIANCE = 1e-4


def check_independence(rows: NodeRows, corrections: np.ndarray) -> Outcome:
    """Test each aspect of the noise against each input, and against the inputs together.

    Args:
        rows: The rows of a node that has inputs.
        corrections: Functions of all the inputs in each held-out row, which can show what no input does alone.
    """
    inputs = {repr(column.variable.name): _make_input_features(column, rows.is_held_out) for column in rows.inputs}
    together = "its parents together" if len(inputs) > 1 else next(iter(inputs))
    named_inputs = [*inputs.items(), (together, _whiten(corrections))]
    units = rows.held_out_units
    aspects = _make_noise_features(rows)
    outcomes = [
        _test_features(noise_features, input_features, units, f"{aspect} depends on {name}")
        for (aspect, noise_features), (name, input_features) in product(aspects, named_inputs)
        if noise_features.size and input_features.size
    ]
    if not outcomes:
        # If the model is hardly ever surprised by a level, it leaves no error that could depend on anything.
        return Outcome(p_value=1.0, excludes_serious=not aspects, size=0.0, finding="")
    clearest = min(outcomes, key=lambda outcome: (outcome.p_value, -outcome.size))
    return Outcome(
        p_value=min(len(outcomes) * clearest.p_value, 1.0),
        excludes_serious=all(outcome.excludes_serious for outcome in outcomes),
        size=max(outcome.size for outcome in outcomes),
        finding=clearest.finding,
    )


def _make_noise_features(rows: NodeRows) -> list[tuple[str, np.ndarray]]:
    """Return the words for each aspect of the noise, with its features.

    The noise of categories is independent of the parents just if each level's probability is right whatever they are.
    So their features are the errors of those probabilities, which no random draw dilutes.
    """
    if rows.noise is not None:
        basis = make_column_basis(Dataset(("noise",), rows.noise[:, None]), 0)
        return [(f"The {aspect} of its noise", basis[:, features]) for aspect, features in _ASPECTS.items()]
    assert rows.probabilities is not None
    levels = rows.child.variable.levels
    happened = rows.mark_levels()
    errors = happened - rows.probabilities
    level_count = 1 if len(levels) == 2 else _MAX_TESTED_LEVELS
    return [
        (f"The error in its probability of {levels[position]!r}", _whiten(errors[:, [position]]))
        for position in np.argsort(-happened.sum(axis=0), kind="stable")[:level_count]
        # A level that is nearly absent, or nearly certain, has errors that follow its probability and nothing else.
        if np.square(errors[:, position]).sum() >= _MIN_SURPRISES
    ]


def _make_input_features(column: Column, is_held_out: np.ndarray) -> np.ndarray:
    values = split_into_columns(column)[is_held_out]
    if column.variable.shape:
        return _whiten(values)
    name = column.variable.name
    levels = {name: column.variable.levels} if column.variable.levels else {}
    return make_column_basis(Dataset((name,), values, levels), 0)


def _whiten(features: np.ndarray) -> np.ndarray:
    return orthonormalise(standardise(features), _MIN_NEW_VARIANCE)[0]


def _test_features(noise: np.ndarray, inputs: np.ndarray, units: np.ndarray, claim: str) -> Outcome:
    """Test whether two sets of features are more than negligibly correlated. `claim` says that they are."""
    rows = len(noise)
    effective_rows = round(rows / _compute_design_effect(noise, inputs, units))
    dependence = compute_dependence(
        Side(noise, noise.shape[1]), Side(inputs, inputs.shape[1]), np.empty((rows, 0)), absorbed=rows - effective_rows
    )
    if dependence is None:
        return Outcome(p_value=1.0, excludes_serious=False, size=0.0, finding="")
    # That p-value is for no dependence at all. Under a negligible one, the statistic is a non-central chi-squared.
    freedom = noise.shape[1] * inputs.shape[1]
    statistic = effective_rows * dependence.size**2 + freedom
    p_value = float(ncx2.sf(statistic, freedom, effective_rows * _NEGLIGIBLE_CORRELATION**2))
    return Outcome(
        p_value=max(p_value, dependence.p_value),
        excludes_serious=dependence.bound < _SERIOUS_CORRELATION,
        size=dependence.size,
        finding=f"{claim}, with a correlation of {dependence.size:.2f}.",
    )


def _compute_design_effect(noise: np.ndarray, inputs: np.ndarray, units: np.ndarray) -> float:
    """Return the largest factor by which the groups raise the variance of a correlation between these features."""
    rows = len(units)
    if units.max() + 1 == rows:
        return 1.0
    products = (first * second for first, second in product(noise.T, inputs.T))
    # Between independent features of variance 1, the mean product of independent rows has a variance of 1 / rows.
    return max(1.0, *(rows * estimate_mean(values, units).standard_error ** 2 for values in products))
