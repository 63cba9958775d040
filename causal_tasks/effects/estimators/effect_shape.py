"""This module describes an effect that is not constant, and allows for values of the cause beyond the data."""

import numpy as np

from causal_tasks.effects.estimators.contrast import Contrast
from causal_tasks.effects.estimators.outcome_model import OutcomeModel
from causal_tasks.effects.estimators.sample import UnsupportedError
from causal_tasks.effects.estimators.terms.effect_terms import has_curved_effect

# One unit more may take this share of the rows beyond the observed range without a remark.
_MAX_SHARE_BEYOND_RANGE = 0.5
# Local slopes are measured over at most a tenth of the interquartile range.
_STEPS_PER_INTERQUARTILE_RANGE = 10
# A curve's last slope is measured over a twentieth of the range, and its last bend over two eighths.
_SLOPE_STEPS_PER_RANGE = 20
_BEND_STEPS_PER_RANGE = 8


def describe_shape(contrast: Contrast) -> list[str]:
    """Return a note if the effect is curved or differs between rows, and otherwise an empty list."""
    model = contrast.model
    if has_curved_effect(model) or (model.sample.compared_levels is None and model.link == "log"):
        return [_describe_curve(model)]
    if len(model.effect_terms) > 1:
        low, high = np.quantile(contrast.row_effects, [0.1, 0.9])
        return [
            f"The effect differs between rows, for most of them from {low:.3g} to {high:.3g} as a difference. "
            "The estimate is the mean over all rows, and `by` gives it for subgroups."
        ]
    return []


def _describe_curve(model: OutcomeModel) -> str:
    cause = model.sample.cause
    low, high = np.quantile(cause, [0.25, 0.75])
    # The step is small, since a whole unit may cross the turn or leave the data.
    step = min(1, (high - low) / _STEPS_PER_INTERQUARTILE_RANGE) or 1
    slopes = (model.predict(cause + step).means - model.predict(cause).means) / step
    return (
        f"The effect is curved: the outcome changes by {slopes[cause <= low].mean():.3g} per unit where "
        f"{model.sample.cause_name!r} is at most {low:.3g}, and by {slopes[cause >= high].mean():.3g} where it is "
        f"at least {high:.3g}. The estimate is the mean over all rows."
    )


def check_range(model: OutcomeModel, shape_notes: list[str]) -> list[str]:
    """Return a note if one unit more takes most rows beyond the observed range of the cause.

    Raises:
        UnsupportedError: If it does, and the effect is curved. The message ends with the `shape_notes`.
    """
    sample = model.sample
    _, raised_cause = sample.interventions
    share = float(sample.row_shares @ (raised_cause > sample.levels[-1]))
    if share <= _MAX_SHARE_BEYOND_RANGE:
        return []
    finding = f"One unit more takes {sample.cause_name!r} beyond its observed range in {share:.0%} of the rows"
    if has_curved_effect(model):
        problem = f"{finding}, where nothing shows how its curve goes on. Give it in smaller units, such as percent."
        raise UnsupportedError(" ".join([problem, *shape_notes]))
    return [f"{finding}, so the estimate extends the slope within that range."]


def measure_extrapolation_error(model: OutcomeModel) -> float:
    """Return how much the estimate depends on the way in which a curve goes on beyond the data.

    The curve may follow its formula, keep the bend of its top quarter, or return to its mean slope. The result is the
    largest difference between any of these and a curve that goes straight on, on the scale of the estimate.
    """
    sample = model.sample
    bottom, top = sample.levels[[0, -1]]
    _, raised_cause = sample.interventions
    overshoot = np.maximum(raised_cause - top, 0)
    if not overshoot.any() or not has_curved_effect(model):
        return 0.0

    def predict_below_top(distance: float) -> np.ndarray:
        return model.predict(np.full(sample.rows, max(top - distance, bottom))).means

    span = top - bottom
    smallest_gap = np.diff(sample.levels).min()
    slope_step = max(span / _SLOPE_STEPS_PER_RANGE, smallest_gap)
    bend_step = max(span / _BEND_STEPS_PER_RANGE, smallest_gap)
    top_outcome = predict_below_top(0)
    curvature = (top_outcome - 2 * predict_below_top(bend_step) + predict_below_top(2 * bend_step)) / bend_step**2

    # Each of these is the change in each row's outcome beyond the top of the range.
    straight_change = overshoot * (top_outcome - predict_below_top(slope_step)) / slope_step
    formula_change = np.where(overshoot > 0, model.predict(raised_cause).means - top_outcome, 0)
    bent_change = straight_change + curvature * overshoot**2 / 2
    mean_slope_change = overshoot * (top_outcome - predict_below_top(span)) / span
    alternatives = (formula_change, bent_change, mean_slope_change)
    error = max(abs(float(sample.row_shares @ (change - straight_change))) for change in alternatives)

    if sample.scale == "difference":
        return error
    mean = sample.outcome.mean()
    if sample.scale == "ratio":
        return float(error / mean)
    return float(error / (mean * (1 - mean)))
