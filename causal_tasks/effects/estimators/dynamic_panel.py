"""This module removes the bias that a panel's own means put into a regression on its past (Nickell, 1981).

A series' mean includes its future, which today's noise affects. The bias shrinks with the length of the series and not
with their number, so in a wide panel it outgrows the standard error. Forward deviations (Arellano and Bover, 1995)
avoid it, with deviations from the past as instruments (Hayakawa, 2009).
"""

import math

import numpy as np
import pandas as pd
from scipy import sparse

from causal_tasks.data.preprocessing.patterns.terms import Residualiser
from causal_tasks.effects.estimators.linear import estimate_linear
from causal_tasks.effects.estimators.sample import Estimate, Sample
from causal_tasks.effects.estimators.terms.selection import ROUNDING_ERROR, orthonormalise, project_out

_MIN_SERIES = 10
# With more steps than this for each series in the panel, the bias is under half a standard error.
_MAX_STEPS_PER_SERIES = 3
_MAX_STEPS = 100
# The two regressions disagree if they differ by this many standard errors of their difference.
_MIN_DISAGREEMENT = 2.0
# The variance of that difference counts as at least this share of the plain regression's.
_MIN_RELATIVE_VARIANCE = 0.25
_MIN_ROWS_PER_INSTRUMENT = 4
# Forward deviations of a term that is constant within a series are rounding errors below this size.
_MIN_DEVIATION = 1e-9


def correct_for_short_series(sample: Sample, estimate: Estimate, looks_ahead: bool) -> Estimate | None:
    """Move an estimate by the difference between the instrumented and the plain regression.

    Args:
        sample: The rows, sorted by series and time. Their `groups` are the series.
        estimate: The estimate within series.
        looks_ahead: Whether the outcome lies after the cause. If not, the bias is usually slight, and is removed only
            where the two regressions disagree.

    Returns:
        The corrected estimate, or None if no correction is needed or possible.
    """
    if sample.groups is None:
        return None
    lengths = np.bincount(sample.groups)
    if len(lengths) < _MIN_SERIES or np.median(lengths) > min(_MAX_STEPS_PER_SERIES * len(lengths), _MAX_STEPS):
        return None
    instrumented = _estimate_instrumented(sample, sample.groups)
    if instrumented is None:
        return None
    plain = estimate_linear(sample)
    bias = plain.value - instrumented.value
    added_variance = max(instrumented.standard_error**2 - plain.standard_error**2, 0)
    bias_error = math.sqrt(max(added_variance, _MIN_RELATIVE_VARIANCE * plain.standard_error**2))
    if not looks_ahead and abs(bias) < _MIN_DISAGREEMENT * bias_error:
        return None
    standard_error = math.sqrt(estimate.standard_error**2 + added_variance)
    corrected = estimate._replace(value=estimate.value - bias, standard_error=standard_error)
    return corrected.add_note(
        "The series are short for their number, so their past serves as an instrument. That widens the interval."
    )


def _estimate_instrumented(sample: Sample, series: np.ndarray) -> Estimate | None:
    """Estimate by two-stage least squares. Return None if the rows are too few or the instruments miss the cause."""
    cause = sample.encode_cause(sample.cause)
    cause_width = cause.shape[1]
    regressors = np.column_stack([cause, sample.covariate_matrix])
    by_series = pd.DataFrame(regressors).groupby(series)
    earlier_rows = by_series.cumcount().to_numpy()[:, None]
    past_means = (by_series.cumsum().to_numpy() - regressors) / np.maximum(earlier_rows, 1)
    instruments = regressors - past_means

    forward = _make_forward_deviations(series)
    has_future = np.diff(forward.indptr) > 0
    has_past = earlier_rows[:, 0] > 0
    is_inner = has_future & has_past
    forward = forward[is_inner]
    if forward.shape[0] < _MIN_ROWS_PER_INSTRUMENT * instruments.shape[1]:
        return None
    blocks = [forward @ sparse.csr_array(block) for block in sample.fixed_blocks]
    fixed_terms = Residualiser(forward.shape[0], [block.multiply(abs(block) > _MIN_DEVIATION) for block in blocks])
    regressors = fixed_terms.remove(forward @ regressors)
    outcome = fixed_terms.remove(forward @ sample.outcome)

    instrument_basis = orthonormalise(fixed_terms.remove(instruments[is_inner]))
    first_stage = regressors - project_out(instrument_basis, regressors)
    if np.linalg.matrix_rank(first_stage) < np.linalg.matrix_rank(first_stage[:, cause_width:]) + cause_width:
        return None
    pseudoinverse = np.linalg.pinv(first_stage, ROUNDING_ERROR)
    baseline, treated = (sample.encode_cause(values)[0] for values in sample.interventions)
    weights = (treated - baseline) @ pseudoinverse[:cause_width]
    residuals = outcome - regressors @ (pseudoinverse @ outcome)
    # The errors are clustered by series.
    scores = np.bincount(series[is_inner], weights * residuals)
    return Estimate(float(weights @ outcome), math.sqrt(scores @ scores * len(scores) / (len(scores) - 1)))


def _make_forward_deviations(series: np.ndarray) -> sparse.csr_array:
    """Return the matrix that subtracts from each row the mean of its series' later rows. A last row becomes empty."""
    blocks = []
    for length in np.bincount(series):
        later_rows = np.arange(length)[::-1, None]
        deviations = np.eye(length) - np.triu(np.ones((length, length)), 1) / np.maximum(later_rows, 1)
        blocks.append(sparse.csr_array(deviations * np.sqrt(later_rows / (later_rows + 1))))
    return sparse.csr_array(sparse.block_diag(blocks, format="csr"))
