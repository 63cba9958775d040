"""The default estimator: a flexible model of the outcome, corrected by weights that balance the covariates."""

import math
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.effects.estimators.balancing import estimate_balanced
from causal_tasks.effects.estimators.contrast import Contrast
from causal_tasks.effects.estimators.covariate_terms import count_information, find_covariate_terms, make_curves
from causal_tasks.effects.estimators.effect_terms import Shape, list_curves, list_modified, select_shapes
from causal_tasks.effects.estimators.linear import check_sample
from causal_tasks.effects.estimators.outcome_model import EffectTerm, OutcomeModel
from causal_tasks.effects.estimators.propensity import (
    check_free_variation,
    check_overlap,
    fit_cause,
    fit_propensities,
)
from causal_tasks.effects.estimators.sample import Estimate, Sample, UnsupportedError
from causal_tasks.effects.estimators.selection import orthonormalise

_MAX_MODIFIERS = 60
_MAX_BALANCED = 25
# Inverse probabilities matter most among the omitted terms, so they are penalised least.
_PRIORITY = 3
# In twice the log-likelihood: what the log link must gain, and what each shape costs.
_PRICE = 10
_MAX_BEYOND_RANGE = 0.5


def estimate_doubly_robust(sample: Sample) -> Estimate:
    """Estimate the mean effect over the rows, whatever its shape.

    Raises:
        InputError: For too few rows, or a cause that is linear in the covariates.
        UnsupportedError: If there is no overlap, or if a curved effect would rest mostly on values beyond the data.
    """
    check_sample(sample)
    # scikit-learn warns when a nearly singular fit takes another solver, which does no harm here.
    with warnings.catch_warnings(action="ignore"):
        return _estimate(sample)


def _estimate(sample: Sample) -> Estimate:
    curves, selected, further = find_covariate_terms(sample)
    terms = np.column_stack([sample.inputs, curves, selected])
    notes = []
    omitted: list[EffectTerm] = []
    if sample.compared is None:
        precisions = _fit_precisions(sample, terms)
    else:
        propensities = fit_propensities(sample, terms)
        if not sample.serial_lags:
            notes += check_overlap(sample, propensities)
        omitted += _list_inverse_probabilities(sample, propensities)
        precisions = _keep_varying(propensities[:, 1:])
        if not sample.fixed:
            terms = np.column_stack([terms, precisions])
    check_free_variation(sample, terms)
    terms = np.column_stack([terms, further])
    fitted_cause = fit_cause(sample, terms)
    indexes = np.column_stack([precisions, fitted_cause, _fit_baseline(sample)])
    plain = _keep_varying(np.column_stack([indexes, sample.inputs]))
    modifiers = _keep_varying(
        np.column_stack([plain, *(curve for each in plain.T for curve in make_curves(each)[:1]), selected, curves])
    )
    model = _choose_model(sample, terms, fitted_cause, modifiers[:, :_MAX_MODIFIERS])
    omitted += list_modified(sample, fitted_cause, plain[:, : min(_MAX_BALANCED, int(count_information(sample) / 10))])
    for curve in list_curves(sample)[:2]:
        # A chosen curve's misfit within the data says nothing of what lies beyond them.
        omitted.append(partial(_hold_within, curve, sample.levels[-1]) if _is_curved(model) else curve)
    contrast = Contrast(model)
    found = estimate_balanced(contrast, omitted, is_shaped=len(model.effect_terms) > 1)
    shape_notes = list(_describe_shape(contrast))
    notes += shape_notes + _check_range(model, shape_notes)
    error = math.hypot(found.error, _measure_extrapolation(model))
    return found._replace(error=error, notes=tuple(notes))


def _keep_varying(columns: np.ndarray) -> np.ndarray:
    """Standardise the columns that vary by more than rounding errors."""
    return standardise(columns[:, np.ptp(columns, axis=0) > 1e-9])


def _fit(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    basis = orthonormalise(terms - terms.mean(axis=0))
    return np.asarray(target.mean() + basis @ (basis.T @ target))


def _fit_baseline(sample: Sample) -> np.ndarray:
    """An effect is often largest where the outcome is high anyway. Few terms keep the rows' own noise out of this."""
    if not sample.covariates or sample.serial_lags:
        return np.empty((sample.rows, 0))
    inputs = np.column_stack([sample.inputs, sample.encode(sample.cause)])
    slopes = np.linalg.lstsq(sample.fixed_terms.remove(inputs), sample.fixed_terms.remove(sample.outcome))[0]
    return standardise(sample.inputs @ slopes[: sample.inputs.shape[1], None])


def _fit_precisions(sample: Sample, terms: np.ndarray) -> np.ndarray:
    """Least squares stresses the rows in which a numeric cause varies most. Return columns that can undo that."""
    squares = (sample.encode(sample.cause) - fit_cause(sample, terms))[:, 0] ** 2
    spreads = [_fit(terms, np.sqrt(squares)) ** 2] if sample.covariates else []
    if sample.groups is not None and not sample.serial_lags:
        spreads.append((np.bincount(sample.groups, squares) / np.bincount(sample.groups))[sample.groups])
    precisions = [1 / np.maximum(spread / spread.mean(), 0.1) for spread in spreads]
    return np.column_stack([np.empty((sample.rows, 0)), *precisions])


def _list_inverse_probabilities(sample: Sample, propensities: np.ndarray) -> Iterator[EffectTerm]:
    """Yield the clever covariates of targeted learning, with the bound of Gruber and others (2022) on probabilities."""
    for level in sample.compared or ():
        chances = propensities[:, sample.levels.searchsorted(level)]
        bounded = np.maximum(chances, min(5 / math.sqrt(sample.rows) / math.log(sample.rows), chances.mean() / 10))
        if np.ptp(bounded) > 1e-9:
            shape = Shape(sample, partial(_centre_indicator, level, chances), 1 / bounded)
            yield partial(_prioritise, shape)


def _centre_indicator(level: float, chances: np.ndarray, cause: np.ndarray) -> np.ndarray:
    return np.asarray((cause == level) - chances)


def _hold_within(shape: Shape, top: float, cause: np.ndarray) -> np.ndarray:
    return shape(np.minimum(cause, top))


def _prioritise(shape: Shape, cause: np.ndarray) -> np.ndarray:
    return _PRIORITY * shape(cause)


def _choose_model(sample: Sample, terms: np.ndarray, fitted_cause: np.ndarray, modifiers: np.ndarray) -> OutcomeModel:
    """An outcome of two values gets the logit link. One that is never negative gets the log link if it fits better."""
    fit = partial(select_shapes, sample, terms, fitted_cause, modifiers)
    if sample.fixed or sample.serial_lags:
        return fit("identity")
    if len(np.unique(sample.outcome)) == 2:
        return fit("logit")
    additive = fit("identity")
    if sample.outcome.min() < 0 or not np.ptp(sample.outcome):
        return additive
    multiplicative = fit("log")

    def measure_misfit(model: OutcomeModel) -> float:
        squares = ((model.residuals / multiplicative.roots) ** 2).sum()
        return float(sample.rows * np.log(squares + 1e-300) + _PRICE * len(model.effect_terms))

    return multiplicative if measure_misfit(multiplicative) + _PRICE < measure_misfit(additive) else additive


def _is_curved(model: OutcomeModel) -> bool:
    return any(isinstance(term, Shape) and term.is_curved for term in model.effect_terms)


def _describe_shape(contrast: Contrast) -> Iterator[str]:
    model = contrast.model
    sample = model.sample
    if _is_curved(model) or (sample.compared is None and model.link == "log"):
        low, high = np.quantile(sample.cause, [0.25, 0.75])
        # A small step, since a whole unit may cross the turn or leave the data.
        step = min(1, (high - low) / 10) or 1
        slopes = (model.predict(sample.cause + step)[0] - model.predict(sample.cause)[0]) / step
        yield (
            f"The effect is curved: the outcome changes by {slopes[sample.cause <= low].mean():.3g} per unit where "
            f"{sample.cause_name!r} is at most {low:.3g}, and by {slopes[sample.cause >= high].mean():.3g} where it is "
            f"at least {high:.3g}. The estimate is the mean over all rows."
        )
    elif len(model.effect_terms) > 1:
        low, high = np.quantile(contrast.changes, [0.1, 0.9])
        yield (
            f"The effect differs between rows, for most of them from {low:.3g} to {high:.3g} as a difference. "
            "The estimate is the mean over all rows, and `by` gives it for subgroups."
        )


def _check_range(model: OutcomeModel, shape_notes: list[str]) -> list[str]:
    """Return a note if one unit more mostly leaves the data. Raise `UnsupportedError` if the effect is curved too."""
    sample = model.sample
    share = float(sample.shares @ (sample.settings[1] > sample.levels[-1]))
    if share <= _MAX_BEYOND_RANGE:
        return []
    beyond = f"One unit more takes {sample.cause_name!r} beyond its observed range in {share:.0%} of the rows"
    if _is_curved(model):
        advice = "Give it in smaller units, such as percent."
        raise UnsupportedError(
            " ".join([f"{beyond}, where nothing shows how its curve goes on.", advice, *shape_notes])
        )
    return [f"{beyond}, so the estimate extends the slope within that range."]


def _measure_extrapolation(model: OutcomeModel) -> float:
    """Return how much the estimate depends on the way in which a curve goes on beyond the data.

    It may go straight on, follow its formula, keep the bend of its top quarter, or return to its mean slope.
    """
    sample = model.sample
    bottom, top = sample.levels[[0, -1]]
    raised = sample.settings[1]
    beyond = np.maximum(raised - top, 0)
    if not beyond.any() or not _is_curved(model):
        return 0.0

    def predict_below_top(distance: float) -> np.ndarray:
        return model.predict(np.full(sample.rows, max(top - distance, bottom)))[0]

    near, wide = np.maximum((top - bottom) / np.array([20, 8]), np.diff(sample.levels).min())
    at_top = predict_below_top(0)
    straight = beyond * (at_top - predict_below_top(near)) / near
    bend = (at_top - 2 * predict_below_top(wide) + predict_below_top(2 * wide)) / wide**2
    others = (
        np.where(beyond > 0, model.predict(raised)[0] - at_top, 0),
        straight + bend * beyond**2 / 2,
        beyond * (at_top - predict_below_top(top - bottom)) / (top - bottom),
    )
    moved = max(abs(float(sample.shares @ (other - straight))) for other in others)
    if sample.scale == "difference":
        return moved
    mean = sample.outcome.mean()
    return float(moved / (mean if sample.scale == "ratio" else mean * (1 - mean)))
