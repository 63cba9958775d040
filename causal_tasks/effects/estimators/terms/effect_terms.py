"""This module chooses the terms by which an effect may be curved, or may differ between rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from causal_tasks.data.dataset import standardise
from causal_tasks.effects.estimators.outcome_model import EffectTerm, Link, OutcomeModel
from causal_tasks.effects.estimators.sample import Sample
from causal_tasks.effects.estimators.terms.selection import compute_threshold, project_out, select_terms

_FALSE_ALARM_RATE = 0.005
_ROUNDS = 12
_KNOT_QUANTILES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MIN_ROWS_BEYOND_KNOT = 10
# A tree may split the rows into at most about this many parts of the smallest size.
_MAX_TREE_PARTS = 20
# A chosen shape is multiplied by up to this many covariates, to make further candidates.
_MAX_PRODUCT_COVARIATES = 20
# A curve with a knot must fit clearly better than a plain one, which is safer beyond the data.
_KNOT_HANDICAP = 8


class Shape:
    """A `Shape` is a function of the cause, times a column that does not depend on the cause.

    Its values are centred and scaled so that they have unit variance under the observed cause.

    Args:
        sample: The rows.
        curve: A function that returns one column for values of the cause.
        modifier: The column to multiply by, if any.
        is_curved: Whether `curve` is more than the cause itself.
        handicap: The margin by which the shape must fit better than a simpler one to be preferred.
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
        observed = self._compute_unscaled(sample.cause)
        self._centre = observed.mean()
        self._spread = observed.std() or 1.0

    def __call__(self, cause: np.ndarray) -> np.ndarray:
        """Return the term's value in each row, with the cause at these values."""
        return np.asarray((self._compute_unscaled(cause) - self._centre) / self._spread)

    def _compute_unscaled(self, cause: np.ndarray) -> np.ndarray:
        values = self.curve(cause)
        return values if self.modifier is None else values * self.modifier


def has_curved_effect(model: OutcomeModel) -> bool:
    """Return whether any of the model's terms is a curve of the cause."""
    return any(isinstance(term, Shape) and term.is_curved for term in model.effect_terms)


def list_cause_curves(sample: Sample) -> list[Shape]:
    """Return curves of a numeric cause: its square, its cube, its root and logarithm if they exist, and hinges.

    Beyond the range of the cause, each hinge continues as a line or a parabola. A categorical cause has no curves.
    """
    if sample.compared_levels is not None:
        return []
    mean = sample.cause.mean()
    ordered = np.sort(sample.cause)
    curves: list[EffectTerm] = [lambda cause: (cause - mean) ** 2, lambda cause: (cause - mean) ** 3]
    if ordered[0] >= 0:
        offset = 0 if ordered[0] > 0 else ordered[ordered > 0][0]
        curves += [np.sqrt, lambda cause: np.log(cause + offset)]
    shapes = [Shape(sample, curve, is_curved=True) for curve in curves]

    inner = ordered[_MIN_ROWS_BEYOND_KNOT:-_MIN_ROWS_BEYOND_KNOT]
    if not len(inner):
        return shapes
    for knot in np.unique(np.quantile(sample.cause, _KNOT_QUANTILES).clip(inner[0], inner[-1])):
        for side, power in ((1, 1), (1, 2), (-1, 2)):
            hinge = partial(_compute_hinge, knot, side, power)
            shapes.append(Shape(sample, hinge, is_curved=True, handicap=_KNOT_HANDICAP))
    return shapes


def _compute_hinge(knot: float, side: int, power: int, cause: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(side * (cause - knot), 0) ** power)


def list_interactions(sample: Sample, fitted_cause: np.ndarray, modifiers: np.ndarray) -> list[Shape]:
    """Return the cause times each modifier. The cause is centred on its prediction, so that confounding has no part."""
    return [
        Shape(sample, partial(_centre_cause, sample, fitted_cause, column), modifier)
        for column in range(fitted_cause.shape[1])
        for modifier in modifiers.T
    ]


def _centre_cause(sample: Sample, fitted_cause: np.ndarray, column: int, cause: np.ndarray) -> np.ndarray:
    return np.asarray(sample.encode_cause(cause)[:, column] - fitted_cause[:, column])


def select_shapes(
    sample: Sample, covariate_terms: np.ndarray, fitted_cause: np.ndarray, modifiers: np.ndarray, link: Link
) -> OutcomeModel:
    """Fit the outcome with a constant effect, and add each curve and modifier for which the evidence is strong.

    Args:
        sample: The rows.
        covariate_terms: A column for each term that is adjusted for.
        fitted_cause: The prediction of the encoded cause from the covariate terms.
        modifiers: The columns with which the effect may differ.
        link: The link function of the model.

    Returns:
        The model. Its effect terms after the first are `Shape`s.
    """
    model = OutcomeModel(sample, covariate_terms, [sample.encode_cause], link)
    basic_candidates = [*list_cause_curves(sample), *list_interactions(sample, fitted_cause, modifiers)]
    shapes: list[Shape] = []
    for _ in range(_ROUNDS):
        steps = _propose_steps(model, fitted_cause)
        other_candidates = [*basic_candidates, *_propose_products(sample, shapes)]
        # Shapes are added one at a time at first, since with a link each changes the others' weights.
        max_shapes = 1 if len(shapes) < _ROUNDS / 2 else 2
        chosen = _choose_shapes(model, steps, other_candidates, max_shapes)
        if not chosen:
            break
        shapes += chosen
        for shape in chosen:
            if shape.modifier is not None:
                # With these terms the model can hold the plain product of the cause and the modifier.
                products = standardise(np.column_stack([shape.modifier, fitted_cause * shape.modifier[:, None]]))
                covariate_terms = np.column_stack([covariate_terms, products])
        model = OutcomeModel(sample, covariate_terms, [sample.encode_cause, *shapes], link)
    return model


def _choose_shapes(model: OutcomeModel, steps: list[Shape], others: list[Shape], max_shapes: int) -> list[Shape]:
    """Return the significant candidates that explain most of the model's residuals."""
    sample = model.sample
    candidates = [*steps, *others]
    if not candidates:
        return []
    columns = model.weigh(np.column_stack([shape(sample.cause) for shape in candidates]))
    thresholds = np.full(len(candidates), compute_threshold(len(candidates), _FALSE_ALARM_RATE))
    # A tree has tried a split at every row, so each of its steps counts as that many candidates.
    thresholds[: len(steps)] = compute_threshold(sample.rows, _FALSE_ALARM_RATE)
    thresholds *= 1 + sample.serial_lags / 2
    handicaps = np.array([shape.handicap for shape in candidates])
    chosen = select_terms(model.basis, model.pearson_residuals[:, None], columns, thresholds, max_shapes, handicaps)
    return [candidates[position] for position in chosen]


def _propose_products(sample: Sample, shapes: Sequence[Shape]) -> list[Shape]:
    """Return each chosen shape times each of the first covariates."""
    covariates = sample.covariate_matrix.T[:_MAX_PRODUCT_COVARIATES]
    products = []
    for shape in shapes:
        modifier = 1 if shape.modifier is None else shape.modifier
        products += [Shape(sample, shape.curve, modifier * covariate, shape.is_curved) for covariate in covariates]
    return products


def _propose_steps(model: OutcomeModel, fitted_cause: np.ndarray) -> list[Shape]:
    """Let trees place a jump in a numeric cause, and the borders of regions with an effect of their own."""
    sample = model.sample
    residuals = project_out(model.basis, model.pearson_residuals)
    min_leaf_rows = max(_MIN_ROWS_BEYOND_KNOT, sample.rows // _MAX_TREE_PARTS)
    shapes = []
    if sample.compared_levels is None:
        standardised_cause = standardise(sample.cause)
        stump = DecisionTreeRegressor(max_depth=1, min_samples_leaf=min_leaf_rows, random_state=0)
        stump.fit(standardised_cause[:, None], standardise(residuals))
        if stump.tree_.node_count > 1:
            jump = sample.cause[standardised_cause <= stump.tree_.threshold[0]].max()
            shapes.append(Shape(sample, lambda cause: (cause > jump).astype(float), is_curved=True))
    if sample.covariates:
        scores = standardise((sample.encode_cause(sample.cause) - fitted_cause) * residuals[:, None])
        tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=2 * min_leaf_rows, random_state=0)
        tree.fit(sample.covariate_matrix, scores)
        # The first node is the root, which holds every row.
        regions = tree.decision_path(sample.covariate_matrix).toarray()[:, 1:].astype(float)
        shapes += list_interactions(sample, fitted_cause, standardise(regions))
    return shapes
