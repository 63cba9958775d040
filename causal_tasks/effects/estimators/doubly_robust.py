"""The default estimator fits a flexible model of the outcome, and corrects it by weights that balance the covariates.

It takes four steps:

1. Choose the terms to adjust for, model the cause from them, and check overlap.
2. Fit the outcome, with each curve and effect modifier for which the evidence is strong.
3. Correct the model's effect by weights that balance the terms that the model may have missed.
4. Widen the standard error by the doubt about values of the cause beyond the data.
"""

import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.effects.estimators.balancing import estimate_balanced
from causal_tasks.effects.estimators.contrast import Contrast
from causal_tasks.effects.estimators.effect_shape import check_range, describe_shape, measure_extrapolation_error
from causal_tasks.effects.estimators.linear import check_sample
from causal_tasks.effects.estimators.outcome_model import EffectTerm, OutcomeModel
from causal_tasks.effects.estimators.propensity import (
    check_free_variation,
    check_overlap,
    fit_cause,
    fit_propensities,
)
from causal_tasks.effects.estimators.sample import Estimate, Sample, stack_columns
from causal_tasks.effects.estimators.terms.candidates import make_curves
from causal_tasks.effects.estimators.terms.covariate_terms import (
    CovariateTerms,
    count_effective_rows,
    find_covariate_terms,
)
from causal_tasks.effects.estimators.terms.effect_terms import (
    Shape,
    has_curved_effect,
    list_cause_curves,
    list_interactions,
    select_shapes,
)
from causal_tasks.effects.estimators.terms.selection import TINY, orthonormalise

_MAX_MODIFIERS = 60
_MAX_BALANCED_MODIFIERS = 25
_ROWS_PER_BALANCED_MODIFIER = 10
# Inverse propensities matter most among the omitted terms. This factor on them lowers their ridge penalty.
_INVERSE_PROPENSITY_SCALE = 3
# The log link, and each effect term, must add this much to twice the log-likelihood.
_COMPLEXITY_PENALTY = 10
# A column with a smaller range varies only by rounding errors.
_MIN_RANGE = 1e-9
# A variance counts as at least this share of the mean variance, so that a few rows cannot get all the weight.
_MIN_RELATIVE_VARIANCE = 0.1
# The floor on a level's propensities stays this many times below their mean, even if the level is rare.
_MIN_MEAN_TO_FLOOR_RATIO = 10


def estimate_doubly_robust(sample: Sample) -> Estimate:
    """Estimate the mean effect over the rows, whatever its shape.

    Raises:
        InputError: For too few rows, or a cause that is linear in the covariates.
        UnsupportedError: If there is no overlap, or if a curved effect would rest mostly on values beyond the data.
    """
    check_sample(sample)
    # scikit-learn warns when a nearly singular fit takes another solver, which does no harm here.
    with warnings.catch_warnings(action="ignore"):
        covariate_terms = find_covariate_terms(sample)
        cause_model = _fit_cause_model(sample, covariate_terms)
        main_modifiers, all_modifiers = _list_modifiers(sample, cause_model, covariate_terms)
        model = _choose_outcome_model(sample, cause_model, all_modifiers[:, :_MAX_MODIFIERS])
        omitted_terms = _list_omitted_terms(model, cause_model, main_modifiers)
        contrast = Contrast(model)
        estimate = estimate_balanced(contrast, omitted_terms, effect_varies=len(model.effect_terms) > 1)
        shape_notes = describe_shape(contrast)
        notes = (*cause_model.notes, *shape_notes, *check_range(model, shape_notes))
        standard_error = math.hypot(estimate.standard_error, measure_extrapolation_error(model))
    return estimate._replace(standard_error=standard_error, notes=notes)


class _CauseModel(NamedTuple):
    """A `_CauseModel` holds what the covariates say about the cause.

    Args:
        terms: A column for each term that is adjusted for.
        fitted_cause: The prediction of the encoded cause from those terms.
        summaries: The propensities of a categorical cause, or the precisions of a numeric one.
        inverse_propensities: The terms whose balance makes the estimate doubly robust, for a categorical cause.
        notes: Sentences on overlap.
    """

    terms: np.ndarray
    fitted_cause: np.ndarray
    summaries: np.ndarray
    inverse_propensities: list[EffectTerm]
    notes: list[str]


def _fit_cause_model(sample: Sample, covariate_terms: CovariateTerms) -> _CauseModel:
    """Model the cause from the covariates, and raise `UnsupportedError` if there is no overlap."""
    terms = np.column_stack([sample.covariate_matrix, covariate_terms.curves, covariate_terms.selected])
    notes = []
    inverse_propensities = []
    if sample.compared_levels is None:
        summaries = _fit_precisions(sample, terms)
    else:
        propensities = fit_propensities(sample, terms)
        if not sample.serial_lags:
            notes = check_overlap(sample, propensities)
        inverse_propensities = _list_inverse_propensities(sample, propensities)
        summaries = _standardise_varying(propensities[:, 1:])
        if not sample.fixed_blocks:
            terms = np.column_stack([terms, summaries])
    check_free_variation(sample, terms)
    terms = np.column_stack([terms, covariate_terms.lenient])
    return _CauseModel(terms, fit_cause(sample, terms), summaries, inverse_propensities, notes)


def _standardise_varying(columns: np.ndarray) -> np.ndarray:
    """Standardise the columns that vary by more than rounding errors, and drop the others."""
    return standardise(columns[:, np.ptp(columns, axis=0) > _MIN_RANGE])


def _fit_precisions(sample: Sample, terms: np.ndarray) -> np.ndarray:
    """Return the inverse variance of a numeric cause given the covariates, and given the group, as columns.

    Least squares stresses the rows in which the cause varies most. As effect modifiers, these columns can undo that.
    """
    residuals = sample.encode_cause(sample.cause) - fit_cause(sample, terms)
    squares = residuals[:, 0] ** 2
    variances = []
    if sample.covariates:
        variances.append(_fit_least_squares(terms, np.sqrt(squares)) ** 2)
    if sample.groups is not None and not sample.serial_lags:
        group_variances = np.bincount(sample.groups, squares) / np.bincount(sample.groups)
        variances.append(group_variances[sample.groups])
    precisions = [1 / np.maximum(variance / variance.mean(), _MIN_RELATIVE_VARIANCE) for variance in variances]
    return stack_columns(sample.rows, precisions)


def _fit_least_squares(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the fitted values of a regression on the terms and a constant."""
    basis = orthonormalise(terms - terms.mean(axis=0))
    return np.asarray(target.mean() + basis @ (basis.T @ target))


def _list_inverse_propensities(sample: Sample, propensities: np.ndarray) -> list[EffectTerm]:
    """Return the clever covariates of targeted learning, with the bound of Gruber and others (2022) on propensities."""
    gruber_bound = 5 / math.sqrt(sample.rows) / math.log(sample.rows)
    terms: list[EffectTerm] = []
    for level in sample.compared_levels or ():
        probabilities = propensities[:, sample.levels.searchsorted(level)]
        floor = min(gruber_bound, probabilities.mean() / _MIN_MEAN_TO_FLOOR_RATIO)
        bounded = np.maximum(probabilities, floor)
        if np.ptp(bounded) > _MIN_RANGE:
            shape = Shape(sample, partial(_centre_indicator, level, probabilities), modifier=1 / bounded)
            terms.append(partial(_evaluate_scaled, shape))
    return terms


def _centre_indicator(level: float, probabilities: np.ndarray, cause: np.ndarray) -> np.ndarray:
    return np.asarray((cause == level) - probabilities)


def _evaluate_scaled(shape: Shape, cause: np.ndarray) -> np.ndarray:
    return _INVERSE_PROPENSITY_SCALE * shape(cause)


def _list_modifiers(
    sample: Sample, cause_model: _CauseModel, covariate_terms: CovariateTerms
) -> tuple[np.ndarray, np.ndarray]:
    """Return the main columns with which the effect may differ, and a longer list that adds curves to them."""
    scores = [cause_model.summaries, cause_model.fitted_cause, _fit_prognostic_score(sample)]
    main_modifiers = _standardise_varying(np.column_stack([*scores, sample.covariate_matrix]))
    first_curves = [curve for column in main_modifiers.T for curve in make_curves(column)[:1]]
    all_modifiers = np.column_stack([main_modifiers, *first_curves, covariate_terms.selected, covariate_terms.curves])
    return main_modifiers, _standardise_varying(all_modifiers)


def _fit_prognostic_score(sample: Sample) -> np.ndarray:
    """Return the covariates' linear prediction of the outcome, as a matrix of one column or none.

    An effect is often largest where the outcome is high anyway. Few terms keep the rows' own noise out of the score.
    """
    if not sample.covariates or sample.serial_lags:
        return np.empty((sample.rows, 0))
    covariates = sample.covariate_matrix
    regressors = np.column_stack([covariates, sample.encode_cause(sample.cause)])
    slopes = np.linalg.lstsq(sample.fixed_terms.remove(regressors), sample.fixed_terms.remove(sample.outcome))[0]
    return standardise(covariates @ slopes[: covariates.shape[1], None])


def _choose_outcome_model(sample: Sample, cause_model: _CauseModel, modifiers: np.ndarray) -> OutcomeModel:
    """Fit the outcome under the link that suits it.

    An outcome of two values gets the logit link. One that is never negative gets the log link if that fits better. A
    series, or a sample with fixed blocks, always gets the identity.
    """
    fit = partial(select_shapes, sample, cause_model.terms, cause_model.fitted_cause, modifiers)
    if sample.fixed_blocks or sample.serial_lags:
        return fit("identity")
    if len(np.unique(sample.outcome)) == 2:
        return fit("logit")
    additive = fit("identity")
    if sample.outcome.min() < 0 or not np.ptp(sample.outcome):
        return additive
    multiplicative = fit("log")

    def measure_misfit(model: OutcomeModel) -> float:
        # Both models are measured under the same weights, so that their sums of squares can be compared.
        squares = ((model.residuals / multiplicative.root_weights) ** 2).sum()
        return float(sample.rows * np.log(squares + TINY) + _COMPLEXITY_PENALTY * len(model.effect_terms))

    if measure_misfit(multiplicative) + _COMPLEXITY_PENALTY < measure_misfit(additive):
        return multiplicative
    return additive


def _list_omitted_terms(model: OutcomeModel, cause_model: _CauseModel, main_modifiers: np.ndarray) -> list[EffectTerm]:
    """Return the terms that the weights should balance, in case the true outcome has them."""
    sample = model.sample
    modifier_count = min(_MAX_BALANCED_MODIFIERS, int(count_effective_rows(sample) / _ROWS_PER_BALANCED_MODIFIER))
    interactions = list_interactions(sample, cause_model.fitted_cause, main_modifiers[:, :modifier_count])
    terms: list[EffectTerm] = [*cause_model.inverse_propensities, *interactions]
    square_and_cube = list_cause_curves(sample)[:2]
    if has_curved_effect(model):
        # A chosen curve's misfit within the data says nothing of what lies beyond them.
        return [*terms, *(partial(_evaluate_clipped, curve, sample.levels[-1]) for curve in square_and_cube)]
    return [*terms, *square_and_cube]


def _evaluate_clipped(shape: Shape, max_cause: float, cause: np.ndarray) -> np.ndarray:
    return shape(np.minimum(cause, max_cause))
