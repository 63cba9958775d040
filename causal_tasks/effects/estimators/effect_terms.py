"""The ways in which an effect may be curved, or differ between rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from causal_tasks.data.dataset import standardise
from causal_tasks.effects.estimators.outcome_model import EffectTerm, Link, OutcomeModel
from causal_tasks.effects.estimators.sample import Sample
from causal_tasks.effects.estimators.selection import find_threshold, project_out, select_terms

_FALSE_ALARMS = 0.005
_ROUNDS = 12
_KNOTS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MIN_ROWS_BEYOND_KNOT = 10
_MAX_PARTNERS = 20
# A curve with a knot must fit clearly better than a plain one, which is safer beyond the data.
_KNOT_HANDICAP = 8


class Shape:
    """A function of the cause times a column that does not depend on it, scaled to about unit variance.

    Args:
        sample: The rows.
        curve: Gives one column for values of the cause.
        modifier: The column to multiply by, if any.
        is_curved: Whether `curve` is more than the cause itself.
        handicap: By how much it must fit better than a simpler shape, to be preferred.
    """

    def __init__(
        self,
        sample: Sample,
        curve: EffectTerm,
        modifier: np.ndarray | None = None,
        is_curved: bool = False,
        handicap: float = 0,
    ) -> None:
        self.curve = curve
        self.modifier = modifier
        self.is_curved = is_curved
        self.handicap = handicap
        self._centre = 0.0
        self._spread = 1.0
        observed = self(sample.cause)
        self._centre = observed.mean()
        self._spread = observed.std() or 1.0

    def __call__(self, cause: np.ndarray) -> np.ndarray:
        values = self.curve(cause) if self.modifier is None else self.curve(cause) * self.modifier
        return np.asarray((values - self._centre) / self._spread)


def list_curves(sample: Sample) -> list[Shape]:
    """Return curves of a numeric cause. Beyond its range each continues as a line or a parabola."""
    if sample.compared is not None:
        return []
    cause = sample.cause
    mean = cause.mean()
    ordered = np.sort(cause)
    inner = ordered[_MIN_ROWS_BEYOND_KNOT:-_MIN_ROWS_BEYOND_KNOT]
    knots = np.unique(np.quantile(cause, _KNOTS).clip(inner[0], inner[-1])) if len(inner) else np.empty(0)
    curves: list[EffectTerm] = [lambda x: (x - mean) ** 2, lambda x: (x - mean) ** 3]
    if ordered[0] >= 0:
        offset = 0 if ordered[0] > 0 else ordered[ordered > 0][0]
        curves += [np.sqrt, lambda x: np.log(x + offset)]
    bends = [partial(_bend, knot, side, power) for knot in knots for side, power in ((1, 1), (1, 2), (-1, 2))]
    plain = [Shape(sample, curve, is_curved=True) for curve in curves]
    return plain + [Shape(sample, bend, is_curved=True, handicap=_KNOT_HANDICAP) for bend in bends]


def _bend(knot: float, side: int, power: int, cause: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(side * (cause - knot), 0) ** power)


def list_modified(sample: Sample, fitted_cause: np.ndarray, modifiers: np.ndarray) -> list[Shape]:
    """Return the cause times each modifier. It is centred on its prediction, so that confounding has no part."""
    return [
        Shape(sample, partial(_centre_cause, sample, fitted_cause, column), modifier)
        for column in range(fitted_cause.shape[1])
        for modifier in modifiers.T
    ]


def _centre_cause(sample: Sample, fitted_cause: np.ndarray, column: int, cause: np.ndarray) -> np.ndarray:
    return np.asarray(sample.encode(cause)[:, column] - fitted_cause[:, column])


def select_shapes(
    sample: Sample, covariate_terms: np.ndarray, fitted_cause: np.ndarray, modifiers: np.ndarray, link: Link
) -> OutcomeModel:
    """Fit the outcome with a constant effect, and add each curve and modifier for which the evidence is strong.

    Args:
        sample: The rows.
        covariate_terms: Rows by terms.
        fitted_cause: The prediction of the encoded cause from those.
        modifiers: Rows by the columns with which the effect may differ.
        link: Of the model.

    Returns:
        The model. Its effect terms after the first are `Shape`s.
    """
    model = OutcomeModel(sample, covariate_terms, [sample.encode], link)
    known = [*list_curves(sample), *list_modified(sample, fitted_cause, modifiers)]
    shapes: list[Shape] = []
    for _ in range(_ROUNDS):
        steps = _propose_steps(model, fitted_cause)
        candidates = [*steps, *known, *_propose_products(sample, shapes)]
        if not candidates:
            break
        columns = model.weigh(np.column_stack([shape(sample.cause) for shape in candidates]))
        # A tree has tried every threshold, which counts as many more candidates.
        counts = [sample.rows] * len(steps) + [len(candidates)] * (len(candidates) - len(steps))
        thresholds = np.array([find_threshold(count, _FALSE_ALARMS) for count in counts]) * (1 + sample.serial_lags / 2)
        # One at a time at first, since with a link each changes the others' weights.
        most = 1 if len(shapes) < _ROUNDS / 2 else 2
        handicaps = np.array([shape.handicap for shape in candidates])
        chosen = select_terms(
            model.basis, (model.residuals / model.roots)[:, None], columns, thresholds, most, handicaps
        )
        if not chosen:
            break
        for shape in (candidates[position] for position in chosen):
            shapes.append(shape)
            if shape.modifier is not None:
                # With these the model can hold the plain product of the cause and the modifier.
                products = standardise(np.column_stack([shape.modifier, fitted_cause * shape.modifier[:, None]]))
                covariate_terms = np.column_stack([covariate_terms, products])
        model = OutcomeModel(sample, covariate_terms, [sample.encode, *shapes], link)
    return model


def _propose_products(sample: Sample, shapes: Sequence[Shape]) -> list[Shape]:
    partners = sample.inputs.T[:_MAX_PARTNERS]
    products = []
    for shape in shapes:
        modifier = 1 if shape.modifier is None else shape.modifier
        products += [Shape(sample, shape.curve, modifier * partner, shape.is_curved) for partner in partners]
    return products


def _propose_steps(model: OutcomeModel, fitted_cause: np.ndarray) -> list[Shape]:
    """Let trees place a jump in a numeric cause, and the borders of regions with an effect of their own."""
    sample = model.sample
    residuals = project_out(model.basis, model.residuals / model.roots)
    least = max(_MIN_ROWS_BEYOND_KNOT, sample.rows // 20)
    shapes = []
    if sample.compared is None:
        stump = DecisionTreeRegressor(max_depth=1, min_samples_leaf=least, random_state=0)
        position = standardise(sample.cause)
        if stump.fit(position[:, None], standardise(residuals)).tree_.node_count > 1:
            jump = sample.cause[position <= stump.tree_.threshold[0]].max()
            shapes.append(Shape(sample, lambda x: (x > jump) * 1.0, is_curved=True))
    if sample.covariates:
        scores = standardise((sample.encode(sample.cause) - fitted_cause) * residuals[:, None])
        tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=2 * least, random_state=0).fit(sample.inputs, scores)
        shapes += list_modified(
            sample, fitted_cause, standardise(tree.decision_path(sample.inputs).toarray()[:, 1:] * 1.0)
        )
    return shapes
