"""This module gives each held-out row its log-likelihood under the two baselines, in the measure of the model's own.

A node that has levels or a few values is classified. Any other gets a regression with noise of a fitted shape, which
gives a density to a value that has one, and a probability to a cell such as a count's. An atom or a cell with an open
end, such as the 0 of a zero-inflated node, is a class of its own, and the regression shares out what those leave.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.dscm.structure.variables import Column
from causal_tasks.dscm.verdict.baselines import learners
from causal_tasks.dscm.verdict.baselines.noise_shape import NoiseShape
from causal_tasks.dscm.verdict.node_rows import NodeRows, split_into_columns
from causal_tasks.independence.kernels.byte_cache import ByteCache
from causal_tasks.randomness import derive_rng

_MIN_REGRESSED_ROWS = 12
# Residuals below this share of the values' size are rounding errors.
_EXACT_SHARE = 1e-12
# The gamma loss needs sizes above 0.
_MIN_RESIDUAL_SIZE = 1e-6
_MAX_CORRECTED_CLASSES = 4
_MAX_CLASSIFIED_VALUES = 12
# This is added to the count of each listed value, so that one that was only held out is not impossible.
_PSEUDO_COUNT = 0.5
# This is the class of the rows that the regression scores.
_REGRESSED = 0
# The graphs of a sweep share most of their families, and so most of their baselines.
_cache = ByteCache(64 * 2**20)


class NoBaselines(Exception):
    """`NoBaselines` is raised, with the reason as a sentence, if no baseline can be fitted to a node."""


class ExactFunction(NoBaselines):
    """`ExactFunction` is raised if a line gives the node's values exactly, so that the node has no noise."""


class BaselineScores(NamedTuple):
    """`BaselineScores` hold what the baselines say about each held-out row.

    Attributes:
        linear: The log-likelihood under the linear baseline.
        boosted: The log-likelihood under the boosted baseline.
        corrections: A few columns that say how the trees depart from the line. They are functions of the inputs that
            were learnt without the held-out rows, and show where a model is most likely to have missed something.
    """

    linear: np.ndarray
    boosted: np.ndarray
    corrections: np.ndarray

    @property
    def nbytes(self) -> int:
        """This is the memory that the scores take, in bytes."""
        return sum(part.nbytes for part in self)


class _Problem(NamedTuple):
    """A `_Problem` holds a node's values, the alternative matrices of its features, and how its rows are divided."""

    child: Column
    feature_sets: list[np.ndarray]
    units: np.ndarray
    is_held_out: np.ndarray


class _Scale(NamedTuple):
    """A `_Scale` stretches the values between two limits over the whole line, as a logarithm or a logit does."""

    lower: float = -np.inf
    upper: float = np.inf

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return the values on this scale. Those at or beyond a limit become infinite."""
        if self == _Scale():
            return values
        inside = np.clip(values, self.lower, self.upper)
        from_lower = np.log(inside - self.lower) if np.isfinite(self.lower) else 0
        from_upper = np.log(self.upper - inside) if np.isfinite(self.upper) else 0
        return np.asarray(from_lower - from_upper)

    def compute_log_slopes(self, values: np.ndarray) -> np.ndarray:
        """Return the log of the scale's derivative at each value."""
        if self == _Scale():
            return np.zeros(len(values))
        return np.asarray(np.log(1 / (values - self.lower) + 1 / (self.upper - values)))


class _Cells(NamedTuple):
    """`_Cells` hold the rows of a regression.

    Attributes:
        low: The lower end of each row's cell.
        high: The upper end, which equals the lower one where the likelihood is a density.
        limits: The two values between which all the regression's probability lies.
        bounded_scale: The scale between the node's own bounds.
    """

    low: np.ndarray
    high: np.ndarray
    limits: np.ndarray
    bounded_scale: _Scale


class _Line(NamedTuple):
    """A `_Line` holds a least-squares fit on one scale: the targets, their predictions, and a normal log-likelihood."""

    scale: _Scale
    targets: np.ndarray
    means: np.ndarray
    log_likelihood: float


def score_baselines(rows: NodeRows, seed: int) -> BaselineScores:
    """Fit both baselines to the rows that the model was fitted to, and score the held-out rows.

    Raises:
        NoBaselines: If too few rows are left to fit them to, or the node has no noise.
    """
    digest = hashlib.sha256(rows.is_held_out.tobytes() + rows.units.tobytes()).hexdigest()
    key = (seed, digest, *(column.digest for column in (rows.child, *rows.inputs)))
    # The logarithm of 0 is the infinite end of a cell.
    with np.errstate(divide="ignore"):
        return _cache.get(key, lambda: _score_node(rows, derive_rng(seed, "baselines", rows.child.variable.name)))


def _score_node(rows: NodeRows, rng: np.random.Generator) -> BaselineScores:
    variable = rows.child.variable
    feature_sets = _list_feature_sets(rows.inputs, len(rows.units))
    problem = _Problem(rows.child, feature_sets, rows.units, rows.is_held_out)
    listed_values = variable.support.values
    if variable.levels or (listed_values and (len(listed_values) <= _MAX_CLASSIFIED_VALUES or not rows.inputs)):
        return _classify(problem, rng)
    if not listed_values:
        return _regress(problem, rng)
    # Many listed values may follow the parents smoothly, or each in a way of its own. One fold decides which.
    is_fitted = ~rows.is_held_out
    rehearsal = _Problem(
        child=Column(variable, rows.child.values[is_fitted]),
        feature_sets=[features[is_fitted] for features in feature_sets],
        units=rows.units[is_fitted],
        is_held_out=_draw_folds(rows.units, rows.is_held_out, rng)[is_fitted] == 0,
    )
    score = max((_regress, _classify), key=lambda score: score(rehearsal, rng).boosted.mean())
    return score(problem, rng)


def _classify(problem: _Problem, rng: np.random.Generator) -> BaselineScores:
    """Score the baselines that take each value as a class."""
    classes = np.unique(problem.child.values, return_inverse=True)[1]
    return _score_classes(problem.feature_sets[0], classes, _draw_folds(problem.units, problem.is_held_out, rng))


def _regress(problem: _Problem, rng: np.random.Generator) -> BaselineScores:
    """Score the baselines that classify only the atoms and the open cells, and regress the other values."""
    child, feature_sets, units, is_held_out = problem
    classes, cells = _separate_classes(child, is_held_out)
    is_regressed = classes == _REGRESSED
    regressed_folds = _draw_folds(units[is_regressed], is_held_out[is_regressed], rng)
    regressed = _score_regressions([features[is_regressed] for features in feature_sets], cells, regressed_folds, rng)
    if is_regressed.all():
        return regressed
    # The regression's corrections are left out. They exist only for its own rows, so they would give the class away.
    scores = _score_classes(feature_sets[0], classes, _draw_folds(units, is_held_out, rng))
    scores.linear[is_regressed[is_held_out]] += regressed.linear
    scores.boosted[is_regressed[is_held_out]] += regressed.boosted
    return scores


def _separate_classes(column: Column, is_held_out: np.ndarray) -> tuple[np.ndarray, _Cells]:
    """Return each row's class, and the cells of the rows in the class that is regressed."""
    support = column.variable.support
    values = column.values
    if support.values:
        is_atom = np.isin(values, support.atoms)
        positions = np.searchsorted(support.values, values[~is_atom])
        return _number_classes(values, is_atom), _make_frequency_cells(positions, is_held_out[~is_atom])
    low, high = support.find_intervals(values)
    is_special = np.isinf(low) | np.isinf(high) | np.isin(values, support.atoms)
    lower_limit = high[low == -np.inf].max(initial=support.lower)
    upper_limit = low[high == np.inf].min(initial=support.upper)
    limits = np.array([lower_limit, upper_limit])
    cells = _Cells(low[~is_special], high[~is_special], limits, _Scale(support.lower, support.upper))
    return _number_classes(values, is_special), cells


def _number_classes(values: np.ndarray, is_special: np.ndarray) -> np.ndarray:
    """Give each special value a class of its own, and all other values the class that is regressed."""
    return np.where(is_special, 1 + np.searchsorted(np.unique(values[is_special]), values), _REGRESSED)


def _make_frequency_cells(positions: np.ndarray, is_held_out: np.ndarray) -> _Cells:
    """Give listed values cells between 0 and 1 that are as wide as their shares, so that any of them may be common."""
    counts = np.bincount(positions[~is_held_out], minlength=positions.max(initial=0) + 1) + _PSEUDO_COUNT
    # A margin at each end keeps the cells finite on the logit scale.
    cuts = (_PSEUDO_COUNT + np.append(0, counts.cumsum())) / (counts.sum() + 2 * _PSEUDO_COUNT)
    return _Cells(cuts[positions], cuts[positions + 1], cuts[[0, -1]], _Scale(lower=0, upper=1))


def _list_feature_sets(inputs: tuple[Column, ...], rows: int) -> list[np.ndarray]:
    """Return the inputs as a matrix of rows x features, and again with logarithms if any input is positive."""
    plain = [np.empty((rows, 0))]
    logged = [np.empty((rows, 0))]
    for column in inputs:
        if levels := column.variable.levels:
            block = np.equal.outer(column.values, np.arange(len(levels))).astype(float)
            plain.append(block)
            logged.append(block)
        else:
            block = split_into_columns(column)
            plain.append(standardise(block))
            logged.append(standardise(np.log(block) if column.variable.positive else block))
    has_logarithms = any(column.variable.positive for column in inputs)
    return [np.hstack(plain), np.hstack(logged)] if has_logarithms else [np.hstack(plain)]


def _draw_folds(units: np.ndarray, is_held_out: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold. A group stays whole, or the residuals would be too small for a new group."""
    fitted_units, positions = np.unique(units[~is_held_out], return_inverse=True)
    if len(fitted_units) < learners.FOLDS or len(positions) < _MIN_REGRESSED_ROWS:
        raise NoBaselines("Too few rows vary for the baselines to be fitted.")
    folds = np.full(len(units), learners.HELD_OUT)
    folds[~is_held_out] = rng.permutation(len(fitted_units))[positions] % learners.FOLDS
    return folds


def _score_classes(features: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> BaselineScores:
    is_held_out = folds == learners.HELD_OUT
    linear, boosted = learners.predict_classes(features, classes, folds)
    own_class = (np.arange(len(linear)), classes[is_held_out])
    commonest = np.argsort(-np.bincount(classes[~is_held_out]), kind="stable")[:_MAX_CORRECTED_CLASSES]
    return BaselineScores(np.log(linear[own_class]), np.log(boosted[own_class]), (boosted - linear)[:, commonest])


def _score_regressions(
    feature_sets: list[np.ndarray], cells: _Cells, folds: np.ndarray, rng: np.random.Generator
) -> BaselineScores:
    """Score a line with a constant spread, and then trees that correct the line and predict the spread."""
    is_held_out = folds == learners.HELD_OUT
    line = _choose_line(feature_sets, cells, folds, rng)
    residuals = line.targets - line.means
    size = np.abs(residuals[~is_held_out]).mean()
    if size <= _EXACT_SHARE * np.abs(line.targets).mean():
        raise ExactFunction("Its parents determine it exactly, so it has no noise to judge.")
    linear = _score_cells(line, line.means, np.full(len(folds), size), cells, is_held_out)
    features = feature_sets[0]
    if not features.size:
        return BaselineScores(linear, linear.copy(), np.empty((len(linear), 0)))
    shifts = learners.predict_by_trees(features, residuals / size, folds, "squared_error")
    sizes = np.maximum(np.abs(residuals / size - shifts), _MIN_RESIDUAL_SIZE)
    spreads = learners.predict_by_trees(features, sizes, folds, "gamma")
    boosted = _score_cells(line, line.means + size * shifts, size * spreads, cells, is_held_out)
    return BaselineScores(linear, boosted, np.column_stack([shifts, np.log(spreads)])[is_held_out])


def _choose_line(feature_sets: list[np.ndarray], cells: _Cells, folds: np.ndarray, rng: np.random.Generator) -> _Line:
    """Return the line that fits best, over the scales that the values allow and the sets of features."""
    is_fitted = folds != learners.HELD_OUT
    # A cell counts as a uniform draw from it, since the noise's shape would otherwise have spikes at the tied values.
    values = cells.low + (cells.high - cells.low) * rng.random(len(folds))
    candidates = dict.fromkeys([_Scale(), _Scale(lower=0), cells.bounded_scale])
    scales = [scale for scale in candidates if scale.lower < cells.low.min() and cells.high.max() < scale.upper]
    lines = []
    for scale in scales:
        targets = scale.apply(values)
        mean_log_slope = scale.compute_log_slopes(values[is_fitted]).mean()
        for features in feature_sets:
            means = learners.predict_by_line(features, targets, folds)
            log_spread = np.log((targets - means)[is_fitted].std())
            lines.append(_Line(scale, targets, means, mean_log_slope - log_spread))
    return max(lines, key=lambda line: line.log_likelihood)


def _score_cells(
    line: _Line, means: np.ndarray, spreads: np.ndarray, cells: _Cells, is_held_out: np.ndarray
) -> np.ndarray:
    """Return each held-out row's log-likelihood, given each row's predicted mean and spread on the line's scale."""
    shape = NoiseShape.fit(((line.targets - means) / spreads)[~is_held_out])
    low = cells.low[is_held_out]
    high = cells.high[is_held_out]

    def find_residuals(values: np.ndarray) -> np.ndarray:
        return np.asarray((line.scale.apply(values) - means[is_held_out]) / spreads[is_held_out])

    log_slopes = line.scale.compute_log_slopes(low) - np.log(spreads[is_held_out])
    log_densities = shape.compute_log_density(find_residuals(low)) + log_slopes
    log_masses = shape.compute_log_mass(find_residuals(low), find_residuals(high))
    log_total = shape.compute_log_mass(find_residuals(cells.limits[:1]), find_residuals(cells.limits[1:]))
    return np.asarray(np.where(low == high, log_densities, log_masses) - log_total)
