"""This module trains families: those of table columns in stacks, and images one by one."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from causal_tasks.dscm.family import Family, FittedMechanism, group_into_stacks, pad_size
from causal_tasks.dscm.mechanisms import network, spline
from causal_tasks.dscm.mechanisms.columns import WEIGHTS_PREFIX, build_column_mechanism
from causal_tasks.dscm.mechanisms.inputs import Inputs, fit_least_squares
from causal_tasks.dscm.mechanisms.interval_regression import OPEN_LOWER_END, fit_interval_regression
from causal_tasks.dscm.mechanisms.normal import LOG_SQRT_TWO_PI
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.dscm.training.stack import Loss, Problem, solve
from causal_tasks.runtime.torch_runs import compute_repeatably, use_one_thread

# The classes that only pad a stack start with this logit, so that they never get any probability.
_SPARE_CLASS_LOGIT = -1e4
# This is added to each class's count, so that a class without training rows starts with a finite logit.
_PSEUDO_COUNT = 0.5
# A flow's network gives a shift and a log-scale.
_FLOW_OUTPUTS = 2
# A large count's interval is widened to this many spreads for training, or float32 could not tell its ends apart.
_MIN_INTERVAL_WIDTH = 0.02


class _Line(NamedTuple):
    """A `_Line` is the fixed first part of a numeric mechanism. Its fields are stored under these names."""

    centre: float
    slopes: np.ndarray
    spread: float
    is_logged: bool


def train_families(families: Sequence[Family], device: str = "cpu") -> list[FittedMechanism]:
    """Train any families, and return their mechanisms in the same order."""
    fitted_by_key = {}
    for stack in group_into_stacks(families):
        for family, fitted in zip(stack, train_stack(stack, device), strict=True):
            fitted_by_key[family.key] = fitted
    return [fitted_by_key[family.key] for family in families]


def train_stack(families: Sequence[Family], device: str) -> list[FittedMechanism]:
    """Train families that have the same `stack_label`, and return their mechanisms in the same order."""
    start = time.perf_counter()
    with use_one_thread(), compute_repeatably(device):
        if families[0].is_image:
            from causal_tasks.dscm.images.training import train_image

            mechanisms = [train_image(family, device) for family in families]
        else:
            mechanisms = _train_columns(families, device)
    seconds_per_family = (time.perf_counter() - start) / len(families)
    return [replace(fitted, seconds=seconds_per_family, device=device) for fitted in mechanisms]


def prepare_problem(family: Family) -> tuple[dict[str, np.ndarray], Problem]:
    """Fit the fixed part of a table column's mechanism, and return it with what is left for the network to learn.

    The line is fitted in float64, so float32 suffices for the rest even where noise is a millionth of the spread.
    """
    child = family.child.variable
    rows = len(family.child.values)
    split = family.split()
    is_flow = family.training.form == "flow"
    targets = _encode_targets(child, family.child.values, is_flow)
    inputs = Inputs.fit(family.parents, split.training, targets[split.training] if is_flow else None)
    features = inputs([torch.tensor(parent.values) for parent in family.parents], rows).numpy()
    width = pad_size(len(features))
    outputs = targets.shape[1] if child.levels else _FLOW_OUTPUTS
    weights = network.initialise_weights(family.seed, child.name, inputs.list_names(), width, outputs, is_flow)
    line_arrays = {}
    if child.levels:
        class_counts = targets[split.training].sum(axis=0)
        weights["bias"][:, 0] = np.log((class_counts + _PSEUDO_COUNT) / len(split.training))
        weights["bias"][len(child.levels) :] = _SPARE_CLASS_LOGIT
    else:
        fit_line = _fit_count_line if child.count else _fit_continuous_line
        line, targets = fit_line(family, features, targets, split.training)
        line_arrays = {name: np.asarray(value, dtype=np.float64) for name, value in line._asdict().items()}
        weights["spline"] = np.zeros(spline.PARAMETER_SHAPE, np.float32)
    padding = np.zeros((width - len(features), rows))
    data = np.vstack([features, padding, targets.T])
    return line_arrays | inputs.to_arrays(), Problem(weights, data[:, split.training], data[:, split.validation])


def _encode_targets(child: Variable, values: np.ndarray, is_flow: bool) -> np.ndarray:
    """Return categories as padded one-hot rows, and numbers on the scale on which their line is fitted."""
    if child.levels:
        return np.asarray(values[:, None] == np.arange(pad_size(len(child.levels))), dtype=np.float64)
    if is_flow and child.count:
        return np.asarray(np.log1p(values))
    if is_flow and child.positive:
        return np.asarray(np.log(values))
    return values


def _fit_continuous_line(
    family: Family, features: np.ndarray, targets: np.ndarray, training_rows: np.ndarray
) -> tuple[_Line, np.ndarray]:
    """Return the least-squares line, and every row's standardised residual."""
    centre = targets[training_rows].mean()
    slopes, variance = fit_least_squares(features[:, training_rows], targets[training_rows])
    spread = np.sqrt(variance) or 1.0
    residuals = (targets - centre - slopes @ features) / spread
    is_logged = family.child.variable.positive and family.training.form == "flow"
    return _Line(centre, slopes, spread, is_logged), residuals


def _fit_count_line(
    family: Family, features: np.ndarray, targets: np.ndarray, training_rows: np.ndarray
) -> tuple[_Line, np.ndarray]:
    """Return the line of an interval regression, and the standardised ends of every row's interval (rows x 2)."""
    counts = family.child.values
    is_logged = family.training.form == "flow"
    ends = counts[:, None] + [-0.5, 0.5]
    if is_logged:
        ends = np.log1p(ends)
    min_count = 1 if family.child.variable.positive else 0
    ends[counts == min_count, 0] = -np.inf
    centre, slopes, spread = fit_interval_regression(
        features[:, training_rows], ends[training_rows], targets[training_rows]
    )
    means = centre + slopes @ features
    residual_ends = np.maximum((ends - means[:, None]) / spread, OPEN_LOWER_END)
    missing_width = np.maximum(_MIN_INTERVAL_WIDTH - np.diff(residual_ends), 0)
    residual_ends += missing_width * [-0.5, 0.5]
    return _Line(centre, slopes, spread, is_logged), residual_ends


def _train_columns(families: Sequence[Family], device: str) -> list[FittedMechanism]:
    settings = families[0].training
    child = families[0].child.variable
    fixed_arrays, problems = zip(*map(prepare_problem, families), strict=True)
    if settings.form == "linear" and not child.levels:
        return [_score_mechanism(family, arrays, None) for family, arrays in zip(families, fixed_arrays, strict=True)]
    inputs = problems[0].weights["direct"].shape[1]
    solutions = solve(problems, _choose_loss(child), inputs, settings, device)
    mechanisms = []
    for family, arrays, solution in zip(families, fixed_arrays, solutions, strict=True):
        weights = {WEIGHTS_PREFIX + name: values for name, values in solution.weights.items()}
        fitted = _score_mechanism(family, arrays | weights, solution.losses)
        mechanisms.append(replace(fitted, diverged=solution.diverged or fitted.diverged))
    return mechanisms


def _choose_loss(child: Variable) -> type[Loss]:
    if child.levels:
        return network.CategoryLoss
    return network.CountLoss if child.count else network.FlowLoss


def _score_mechanism(family: Family, arrays: dict[str, np.ndarray], losses: np.ndarray | None) -> FittedMechanism:
    """Return the mechanism that has these arrays, with its likelihoods. `losses` is None if it has no network."""
    child = family.child.variable
    split = family.split()
    fitted = FittedMechanism(child, tuple(parent.variable for parent in family.parents), np.empty((0, 2)), arrays)
    parents = [torch.tensor(parent.values) for parent in family.parents]
    log_probs = build_column_mechanism(fitted).log_prob(torch.tensor(family.child.values), parents).numpy()
    training_mean = log_probs[split.training].mean()
    if losses is None:
        losses = -np.array([[training_mean, log_probs[split.validation].mean()]])
    elif not child.levels and not child.count:
        # The stack leaves out the terms that training cannot change.
        logs = np.log(family.child.values) if child.positive else np.zeros(len(log_probs))
        log_jacobians = [logs[rows].mean() + np.log(arrays["spread"]) for rows in (split.training, split.validation)]
        losses = losses + log_jacobians + LOG_SQRT_TWO_PI
    diverged = "" if np.isfinite(log_probs).all() else "it gives some rows no finite likelihood"
    return replace(
        fitted, losses=losses, held_out=log_probs[split.held_out], in_sample=training_mean, diverged=diverged
    )
