"""The linear estimator is least squares, with robust standard errors."""

import numpy as np

from causal_tasks.effects.estimators.contrast import Contrast
from causal_tasks.effects.estimators.outcome_model import OutcomeModel
from causal_tasks.effects.estimators.sample import Estimate, Sample
from causal_tasks.effects.estimators.terms.selection import orthonormalise, project_out
from causal_tasks.errors import InputError, quote_names

# A regression needs this many rows beyond the number of terms that it adjusts for.
_MIN_SPARE_ROWS = 6
# If the covariates leave the encoded cause a smaller standard deviation, they determine it.
_MIN_RESIDUAL_SPREAD = 1e-7


def estimate_linear(sample: Sample) -> Estimate:
    """Regress the outcome on the cause and the covariates.

    Raises:
        InputError: If the rows are too few, or if the covariates determine the cause.
    """
    check_sample(sample)
    contrast = Contrast(OutcomeModel(sample, sample.covariate_matrix, [sample.encode_cause]))
    return contrast.estimate(contrast.weights)


def check_sample(sample: Sample) -> None:
    """Raise `InputError` if the rows are too few, or if the covariates determine the cause."""
    covariate_names = quote_names(dict.fromkeys(covariate.name for covariate in sample.covariates))
    if not sample.rows or sample.rows < len(sample.covariates) + _MIN_SPARE_ROWS + sample.fixed_terms.count:
        raise InputError(f"{sample.rows} usable rows are too few to adjust for {covariate_names or 'nothing'}.")
    if not _has_varying_cause(sample):
        raise InputError(
            f"{sample.cause_name!r} does not vary given {covariate_names or 'the rows that can be used'}, "
            "so its effect cannot be estimated."
        )


def _has_varying_cause(sample: Sample) -> bool:
    """Return whether the compared levels occur, and the cause is no linear function of the other terms."""
    if len(sample.levels) < 2 or not np.isin(sample.compared_levels or (), sample.levels).all():
        return False
    basis = orthonormalise(sample.fixed_terms.remove(sample.covariate_matrix))
    residuals = project_out(basis, sample.fixed_terms.remove(sample.encode_cause(sample.cause)))
    smallest_singular_value = np.linalg.norm(residuals, -2)
    return bool(smallest_singular_value > _MIN_RESIDUAL_SPREAD * np.sqrt(sample.rows))
