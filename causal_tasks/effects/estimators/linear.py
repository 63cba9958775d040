"""Least squares."""

import numpy as np

from causal_tasks.effects.estimators.contrast import Contrast
from causal_tasks.effects.estimators.outcome_model import OutcomeModel
from causal_tasks.effects.estimators.sample import Estimate, Sample
from causal_tasks.effects.estimators.selection import orthonormalise, project_out
from causal_tasks.errors import InputError, quote_names

_SPARE_ROWS = 6
_NO_VARIATION = 1e-7


def estimate_linear(sample: Sample) -> Estimate:
    """Regress the outcome on the cause and the covariates.

    Raises:
        InputError: As `check_sample` does.
    """
    check_sample(sample)
    contrast = Contrast(OutcomeModel(sample, sample.inputs, [sample.encode]))
    return contrast.estimate(contrast.weights)


def check_sample(sample: Sample) -> None:
    """Raise `InputError` if the rows are too few, or if the covariates determine the cause."""
    given = quote_names(dict.fromkeys(each.name for each in sample.covariates))
    if sample.rows < len(sample.covariates) + _SPARE_ROWS + (sample.fixed_terms.count if sample.rows else 0):
        raise InputError(f"{sample.rows} usable rows are too few to adjust for {given or 'nothing'}.")
    if len(sample.levels) > 1 and np.isin(sample.compared or (), sample.levels).all():
        basis = orthonormalise(sample.fixed_terms.remove(sample.inputs))
        residuals = project_out(basis, sample.fixed_terms.remove(sample.encode(sample.cause)))
        if np.linalg.norm(residuals, -2) > _NO_VARIATION * np.sqrt(sample.rows):
            return
    raise InputError(
        f"{sample.cause_name!r} does not vary given {given or 'the rows that can be used'}, "
        "so its effect cannot be estimated."
    )
