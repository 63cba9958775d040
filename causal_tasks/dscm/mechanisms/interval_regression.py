"""The line and spread of a normal outcome of which each row shows only an interval, as a count does."""

import numpy as np
import torch

from causal_tasks.dscm.mechanisms.network import log_normal, log_normal_between

# Stands for an interval's open lower end.
FAR_BELOW = -1e6
_MOST_STEPS, _TOLERANCE = 500, 1e-4


def interval_regression(inputs: np.ndarray, ends: np.ndarray, start: np.ndarray) -> tuple[float, np.ndarray, float]:
    """Maximum likelihood, by expectation-maximisation.

    Args:
        inputs: Inputs x rows.
        ends: Each row's lower end, which may be minus infinity, and its upper one.
        start: A value within each interval.

    Returns:
        The intercept, the slopes and the standard deviation.
    """
    design = np.vstack([np.ones(len(start)), inputs]).T
    solver = np.linalg.pinv(design, rcond=1e-12)
    line = solver @ start
    # Where the parents give the counts exactly, the likelihood would grow for ever as the spread shrank.
    least = 0.01 * float(np.min(np.diff(ends)[np.isfinite(ends[:, 0])], initial=1))
    spread = max(float((start - design @ line).std()), least)
    for _ in range(_MOST_STEPS):
        means = design @ line
        low, high = torch.tensor(np.maximum((ends.T - means) / spread, FAR_BELOW))
        at_low, at_high = ((log_normal(end) - log_normal_between(low, high)).exp() for end in (low, high))
        shift = at_low - at_high
        widest = ((high - low) ** 2 / 4).clamp(max=1)
        variance = (1 + low * at_low - high * at_high - shift**2).clamp(min=0).minimum(widest).numpy()
        expected = means + spread * shift.clamp(low, high).numpy()
        before, line = spread, solver @ expected
        spread = max(float(np.sqrt(np.mean((expected - design @ line) ** 2 + spread**2 * variance))), least)
        if max(abs(spread - before), np.abs(design @ line - means).mean()) < _TOLERANCE * spread:
            break
    return float(line[0]), line[1:], spread
