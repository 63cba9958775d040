"""This module prepares the networks of a table column: it fits what is fixed, and leaves the rest as a `Problem`.

The fixed part is fitted in float64, so float32 suffices for the rest even where noise is a millionth of the spread.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.family import Family, FittedMechanism, pad_size
from causal_tasks.dscm.mechanisms import network, spline, tails
from causal_tasks.dscm.mechanisms.base import WEIGHTS_PREFIX
from causal_tasks.dscm.mechanisms.inputs import Inputs, fit_least_squares
from causal_tasks.dscm.mechanisms.links import Link
from causal_tasks.dscm.mechanisms.normal import LOG_SQRT_TWO_PI, OPEN_END, draw_truncated
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.dscm.training.interval_regression import compute_truncated_moments, fit_interval_regression
from causal_tasks.dscm.training.link_choice import choose_link, list_links
from causal_tasks.dscm.training.patterns import Basis, finds_changing_scale
from causal_tasks.dscm.training.regression import fit_mean
from causal_tasks.dscm.training.stack import Loss, Problem, Solution
from causal_tasks.randomness import derive_rng

# The classes that only pad a stack start with this logit, so that they never get any probability.
_SPARE_CLASS_LOGIT = -1e4
# This is added to each class's count, so that a class without training rows starts with a finite logit.
_PSEUDO_COUNT = 0.5
# A large count's interval is widened to this many spreads for training, or float32 could not tell its ends apart.
_MIN_INTERVAL_WIDTH = 0.02
_EXACT_WIDTH = 1e-4
# A spline that depends on the parents can change in this many ways.
_SPLINE_CHANGES = 2


class Part:
    """A `Part` is one network of a mechanism, with what is fixed before it is trained.

    Most mechanisms have one part. One with atoms has a classifier that chooses among them, and a flow for the rest.

    Attributes:
        family: The family that the part belongs to.
        variable: What the part gives.
        values: The variable's values in the part's training rows, and then in its validation rows.
        parents: The parents' values in those rows.
        training_rows: The number of training rows.
        problem: What the network has to learn, or None if there is no network.
        loss_offsets: What the stack leaves out of the training and of the validation loss, as it cannot change it.
    """

    def __init__(self, family: Family, variable: Variable, column: np.ndarray, is_used: np.ndarray) -> None:
        training, validation, _ = family.split().select(is_used)
        if not (len(training) and len(validation)):
            # Where nearly all rows are atoms, the few others have to serve for both.
            training = np.concatenate([training, validation])
            validation = training
        rows = np.concatenate([training, validation])
        self.family = family
        self.variable = variable
        self.values = column[rows]
        self.parents = [torch.tensor(parent.values[rows]) for parent in family.parents]
        self.training_rows = len(training)
        self.loss_offsets: np.ndarray = np.zeros(2)
        self._rows = rows
        self._is_flow = family.training.form == "flow"
        self._fixed: dict[str, np.ndarray] = {}
        self._needs_network = True
        self._inputs = Inputs.fit(family.parents, rows)
        self._features = self._inputs(self.parents, len(rows)).numpy()
        is_classifier = self.loss_type is network.CategoryLoss
        self._targets = self._prepare_classes() if is_classifier else self._prepare_numbers()
        self.problem = None
        if is_classifier:
            self.problem = self._make_classifier_problem()
        elif self._is_flow:
            self.problem = self._make_flow_problem()

    @property
    def loss_type(self) -> type[Loss]:
        """This is the loss that trains the network."""
        if self.variable.levels and not self.variable.ordered:
            return network.CategoryLoss
        support = self.variable.value_support
        has_intervals = support.values or support.step or support.atoms
        return network.IntervalLoss if has_intervals else network.FlowLoss

    @cached_property
    def basis(self) -> Basis:
        """The basis has smooth functions of the parents, in the part's rows."""
        return Basis(self._features)

    def assemble(self, solution: Solution | None) -> FittedMechanism:
        """Return the mechanism that has the fixed arrays and a solution's weights, as yet without likelihoods."""
        parents = tuple(parent.variable for parent in self.family.parents)
        arrays = self._fixed | self._inputs.to_arrays()
        if self._is_flow:
            arrays |= self.basis.compression.to_arrays()
        if solution is None:
            return FittedMechanism(self.variable, parents, np.empty((0, 2)), arrays)
        arrays |= {WEIGHTS_PREFIX + name: values for name, values in solution.weights.items()}
        return FittedMechanism(self.variable, parents, solution.losses, arrays, diverged=solution.diverged)

    def condition_spline(self) -> Problem:
        """Return the problem of the same flow with tails and a spline that depend on the parents."""
        weights = self._initialise_flow(network.SPLINE_OUTPUTS_START + _SPLINE_CHANGES)
        weights["spline_changes"] = spline.make_smooth_changes(_SPLINE_CHANGES).reshape(-1, _SPLINE_CHANGES)
        return self._make_problem(weights, self.basis.compressed)

    def _choose_logged_parents(self, targets: np.ndarray) -> None:
        """Let a positive parent enter by its logarithm where a line then predicts the targets better."""
        if not self._is_flow:
            return
        inputs = Inputs.fit(self.family.parents, self._rows, targets)
        if inputs.floors.any():
            self._inputs = inputs
            self._features = inputs(self.parents, len(self._rows)).numpy()
            vars(self).pop("basis", None)

    def _prepare_classes(self) -> np.ndarray:
        """Return the classes as padded one-hot rows."""
        targets = np.asarray(self.values[:, None] == np.arange(pad_size(len(self.variable.levels))), dtype=np.float64)
        self._choose_logged_parents(targets)
        return targets

    def _prepare_numbers(self) -> np.ndarray:
        """Fit the link and the mean, and return the standardised residuals, or the two ends of their intervals."""
        ends: np.ndarray | None
        if self.variable.value_support.values:
            link = Link()
            middles, ends = self._place_cuts()
        else:
            links = list_links(self.variable.support, self.values)
            link = choose_link(links, self.values, self.basis) if self._is_flow else links[0]
            middles = link.apply(torch.tensor(self.values))[0].numpy()
            ends = self._find_ends(link) if self.loss_type is network.IntervalLoss else None
        self._choose_logged_parents(middles)
        self._fixed["link"] = np.array(link, dtype=np.float64)
        if ends is not None:
            return self._fit_intervals(middles, ends)
        residuals = self._fit_mean(middles) if self._is_flow else self._fit_least_squares(middles)
        log_slopes = link.apply(torch.tensor(self.values))[1].numpy()
        self._set_loss_offsets(np.log(self._fixed["spread"]) + LOG_SQRT_TWO_PI - log_slopes)
        return residuals

    def _place_cuts(self) -> tuple[np.ndarray, np.ndarray]:
        """Cut a standard normal so that it gives each value its share, and return each row's middle and ends."""
        every_value = self.variable.value_support.every_value
        positions = np.searchsorted(every_value, self.values)
        counts = np.bincount(positions, minlength=len(every_value)) + _PSEUDO_COUNT
        shares = torch.tensor(np.append(0, counts.cumsum() / counts.sum()))
        cuts = torch.special.ndtri(shares).numpy()
        self._fixed["cuts"] = cuts
        middles = torch.special.ndtri((shares[:-1] + shares[1:]) / 2).numpy()
        return middles[positions], np.column_stack([cuts[positions], cuts[positions + 1]])

    def _find_ends(self, link: Link) -> np.ndarray:
        ends = np.column_stack(self.variable.find_intervals(self.values))
        is_finite = np.isfinite(ends)
        ends[is_finite] = link.apply(torch.tensor(ends[is_finite]))[0].numpy()
        return ends

    def _fit_least_squares(self, targets: np.ndarray) -> np.ndarray:
        training = slice(self.training_rows)
        means = self._features[:, training].mean(axis=1)
        slopes, variance = fit_least_squares(self._features[:, training] - means[:, None], targets[training])
        centre = targets[training].mean() - slopes @ means
        spread = np.sqrt(variance) or 1.0
        self._fix_line(centre, slopes, spread, is_straight=True)
        return np.asarray((targets - centre - slopes @ self._features)[:, None] / spread)

    def _fit_mean(self, targets: np.ndarray) -> np.ndarray:
        regression, self._needs_network = fit_mean(self.basis, targets, self.training_rows)
        spread = np.sqrt(np.mean(regression.residuals**2)) or 1.0
        self._fix_line(regression.centre, regression.slopes, spread, is_straight=regression.curve is None)
        if regression.curve:
            self._fixed |= regression.curve.to_arrays()
        return np.asarray(regression.residuals[:, None] / spread)

    def _fit_intervals(self, middles: np.ndarray, ends: np.ndarray) -> np.ndarray:
        # A value between the bounds of a censored variable is trained on as a narrow interval.
        is_exact = ends[:, 0] == ends[:, 1]
        ends = ends + is_exact[:, None] * _EXACT_WIDTH * middles.std() * np.array([-0.5, 0.5])
        fitted = slice(None if self._is_flow else self.training_rows)
        centre, slopes, spread = fit_interval_regression(self._features[:, fitted], ends[fitted], middles[fitted])
        means = centre + slopes @ self._features
        residual_ends = np.clip((ends - means[:, None]) / spread, -OPEN_END, OPEN_END)
        is_curved = False
        if self._is_flow:
            is_curved, self._needs_network = self._test_intervals(*torch.tensor(residual_ends.T))
        self._fix_line(centre, slopes, spread, is_straight=not is_curved)
        residual_ends += np.maximum(_MIN_INTERVAL_WIDTH - np.diff(residual_ends), 0) * [-0.5, 0.5]
        self._set_loss_offsets(np.where(is_exact, np.log(spread * np.diff(residual_ends)[:, 0]), 0))
        return np.asarray(residual_ends)

    def _test_intervals(self, low: Tensor, high: Tensor) -> tuple[bool, bool]:
        """Return whether a line leaves a curve in these standardised intervals, and whether it leaves any pattern."""
        if not self.parents:
            return False, False
        expected, _ = compute_truncated_moments(low, high)
        is_curved = self.basis.finds_curve(expected, np.ones(len(expected)))
        drawn = draw_truncated(low, high, derive_rng(self.family.seed, "scale of the noise", self.variable.name))
        return is_curved, is_curved or finds_changing_scale(self.basis, drawn.numpy())

    def _set_loss_offsets(self, row_offsets: np.ndarray) -> None:
        self.loss_offsets = np.array([offsets.mean() for offsets in np.split(row_offsets, [self.training_rows])])

    def _fix_line(self, centre: float, slopes: np.ndarray, spread: float, is_straight: bool) -> None:
        line = {"centre": centre, "slopes": slopes, "spread": spread, "is_straight": is_straight}
        self._fixed |= {name: np.asarray(value, dtype=np.float64) for name, value in line.items()}

    def _initialise_weights(self, outputs: int) -> dict[str, np.ndarray]:
        names = self._inputs.list_names()
        width = pad_size(len(names))
        return network.initialise_weights(self.family.seed, self.variable.name, names, width, outputs, self._is_flow)

    def _initialise_flow(self, outputs: int) -> dict[str, np.ndarray]:
        weights = self._initialise_weights(outputs)
        weights |= {"tails": np.zeros((tails.PARAMETER_COUNT, 1)), "spline": np.zeros(spline.PARAMETER_SHAPE)}
        if self.loss_type is network.FlowLoss and not self._needs_network:
            shift, log_scale, weights["tails"] = tails.guess_shape(self._targets[: self.training_rows, 0])
            weights["bias"][: network.AFFINE_OUTPUTS, 0] = shift, log_scale
        return weights

    def _make_classifier_problem(self) -> Problem:
        weights = self._initialise_weights(self._targets.shape[1])
        class_counts = self._targets[: self.training_rows].sum(axis=0)
        weights["bias"][:, 0] = np.log((class_counts + _PSEUDO_COUNT) / self.training_rows)
        weights["bias"][len(self.variable.levels) :] = _SPARE_CLASS_LOGIT
        return self._make_problem(weights, self.basis.compressed if self._is_flow else self._features)

    def _make_flow_problem(self) -> Problem:
        weights = self._initialise_flow(network.AFFINE_OUTPUTS)
        if self._needs_network:
            return self._make_problem(weights, self.basis.compressed)
        # Without inputs, weights of 0 get no gradient. So only the noise's shape is trained, and in the same stack.
        for name in ("first", "first_bias", "second", "second_bias"):
            weights[name] = np.zeros_like(weights[name])
        return self._make_problem(weights, self._features[:0])

    def _make_problem(self, weights: dict[str, np.ndarray], features: np.ndarray) -> Problem:
        padding = np.zeros((weights["direct"].shape[1] - len(features), len(self.values)))
        data = np.vstack([features, padding, self._targets.T])
        return Problem(weights, data[:, : self.training_rows], data[:, self.training_rows :])
