"""Removing the bias that a panel's own means put into a regression on its past (Nickell, 1981).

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
from causal_tasks.effects.estimators.selection import orthonormalise, project_out

_MIN_SERIES = 10
# With more steps than this for each series in the panel, the bias is under half a standard error.
_MAX_STEPS_PER_SERIES = 3
_MAX_STEPS = 100
_DISAGREEMENT = 2.0


def correct_for_short_series(sample: Sample, found: Estimate, looks_ahead: bool) -> Estimate:
    """Move an estimate by the difference between the instrumented and the plain regression.

    Args:
        sample: Its `groups` are the series, and its rows are sorted by series and time.
        found: The estimate within series.
        looks_ahead: Whether the outcome lies after the cause. If not, the bias is usually slight, and is removed only
            where the two regressions disagree.
    """
    if sample.groups is None:
        return found
    lengths = np.bincount(sample.groups)
    if len(lengths) < _MIN_SERIES or np.median(lengths) > min(_MAX_STEPS_PER_SERIES * len(lengths), _MAX_STEPS):
        return found
    if (instrumented := _estimate_instrumented(sample, sample.groups)) is None:
        return found
    plain = estimate_linear(sample)
    bias = plain.value - instrumented.value
    cost = max(instrumented.error**2 - plain.error**2, 0)
    if not looks_ahead and abs(bias) < _DISAGREEMENT * math.sqrt(max(cost, plain.error**2 / 4)):
        return found
    note = "The series are short for their number, so their past serves as an instrument. That widens the interval."
    return found._replace(value=found.value - bias, error=math.sqrt(found.error**2 + cost), notes=(*found.notes, note))


def _estimate_instrumented(sample: Sample, series: np.ndarray) -> Estimate | None:
    """Two-stage least squares. It is None if the instruments leave nothing of the cause."""
    cause = sample.encode(sample.cause)
    regressors = np.column_stack([cause, sample.inputs])
    members = pd.DataFrame(regressors).groupby(series)
    earlier = members.cumcount().to_numpy()[:, None]
    instruments = regressors - (members.cumsum().to_numpy() - regressors) / np.maximum(earlier, 1)
    forward = _make_forward_deviations(series)
    # A series' first row has no past, and its last no future.
    is_inner = (np.diff(forward.indptr) > 0) & (earlier[:, 0] > 0)
    forward = forward[is_inner]
    if forward.shape[0] < 4 * instruments.shape[1]:
        return None
    others = (forward @ sparse.csr_array(block) for block in sample.fixed)
    fixed = Residualiser(forward.shape[0], [block.multiply(abs(block) > 1e-9) for block in others])
    regressors = fixed.remove(forward @ regressors)
    outcome = fixed.remove(forward @ sample.outcome)
    predicted = regressors - project_out(orthonormalise(fixed.remove(instruments[is_inner])), regressors)
    if np.linalg.matrix_rank(predicted) < np.linalg.matrix_rank(predicted[:, cause.shape[1] :]) + cause.shape[1]:
        return None
    solver = np.linalg.pinv(predicted, 1e-10)
    baseline, raised = (sample.encode(setting)[0] for setting in sample.settings)
    weights = (raised - baseline) @ solver[: cause.shape[1]]
    residuals = outcome - regressors @ (solver @ outcome)
    scores = np.bincount(series[is_inner], weights * residuals)
    return Estimate(float(weights @ outcome), math.sqrt(scores @ scores * len(scores) / (len(scores) - 1)))


def _make_forward_deviations(series: np.ndarray) -> sparse.csr_array:
    """Return the matrix that takes from each row the mean of its series' later rows. A last row becomes empty."""
    blocks = []
    for length in np.bincount(series):
        later = np.arange(length)[::-1, None]
        deviations = np.eye(length) - np.triu(np.ones((length, length)), 1) / np.maximum(later, 1)
        blocks.append(sparse.csr_array(deviations * np.sqrt(later / (later + 1))))
    return sparse.csr_array(sparse.block_diag(blocks, format="csr"))
