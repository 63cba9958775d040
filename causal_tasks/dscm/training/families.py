"""Training families: those of table columns in stacks, and images one by one."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from causal_tasks.dscm.family import Family, Fitted, padded, stacks
from causal_tasks.dscm.mechanisms import network, spline
from causal_tasks.dscm.mechanisms.columns import WEIGHTS, mechanism_of
from causal_tasks.dscm.mechanisms.inputs import Inputs, least_squares
from causal_tasks.dscm.mechanisms.interval_regression import FAR_BELOW, interval_regression
from causal_tasks.dscm.training.stack import Loss, Problem, solve
from causal_tasks.runtime.torch_runs import compute_repeatably, one_thread

_NEVER = -1e4
# A large count's interval is widened to this many spreads for training, or float32 could not tell its ends apart.
_NARROWEST = 0.02


def train(families: Sequence[Family], device: str = "cpu") -> list[Fitted]:
    fitted: dict[str, Fitted] = {}
    for stack in stacks(families):
        fitted |= zip((family.key for family in stack), train_stack(stack, device), strict=True)
    return [fitted[family.key] for family in families]


def train_stack(families: Sequence[Family], device: str) -> list[Fitted]:
    """They must have one `stack_label`."""
    start = time.perf_counter()
    with one_thread(), compute_repeatably(device):
        if families[0].is_image:
            from causal_tasks.dscm.images.training import train_image

            found = [train_image(family, device) for family in families]
        else:
            found = _train_columns(families, device)
    share = (time.perf_counter() - start) / len(families)
    return [replace(fitted, seconds=share, device=device) for fitted in found]


def _train_columns(families: Sequence[Family], device: str) -> list[Fitted]:
    settings, is_categorical = families[0].training, bool(families[0].child.variable.levels)
    starts, problems = zip(*map(prepared, families), strict=True)
    if settings.form == "linear" and not is_categorical:
        return [_scored(family, arrays, None) for family, arrays in zip(families, starts, strict=True)]
    numeric: Loss = network.CountLoss if families[0].child.variable.count else network.FlowLoss
    loss, inputs = network.CategoryLoss if is_categorical else numeric, problems[0].weights["direct"].shape[1]
    found = []
    for family, arrays, solution in zip(families, starts, solve(problems, loss, inputs, settings, device), strict=True):
        weights = {WEIGHTS + name: values for name, values in solution.weights.items()}
        fitted = _scored(family, arrays | weights, solution.losses)
        found.append(replace(fitted, diverged=solution.diverged or fitted.diverged))
    return found


def prepared(family: Family) -> tuple[dict[str, np.ndarray], Problem]:
    """The fixed part of a mechanism, and what is left for its network to learn.

    The line is fitted in float64, so float32 suffices for the rest even where noise is a millionth of the spread.
    """
    child, values, split = family.child.variable, family.child.values, family.split()
    is_flow = family.training.form == "flow"
    if child.levels:
        targets = (values[:, None] == np.arange(padded(len(child.levels)))).astype(np.float64)
    elif child.count:
        targets = np.log1p(values) if is_flow else values
    else:
        targets = np.log(values) if child.positive and is_flow else values
    inputs = Inputs.for_rows(family.parents, split.training, targets[split.training] if is_flow else None)
    features = inputs([torch.tensor(parent.values) for parent in family.parents], len(values)).numpy()
    width, outputs = padded(len(features)), targets.shape[1] if child.levels else 2
    weights, arrays = network.first_weights(family.seed, child.name, inputs.names(), width, outputs, is_flow), {}
    if child.levels:
        weights["bias"][:, 0] = np.log((targets[split.training].sum(axis=0) + 0.5) / len(split.training))
        weights["bias"][len(child.levels) :] = _NEVER
    elif child.count:
        ends = (np.log1p if is_flow else np.asarray)(values[:, None] + [-0.5, 0.5])
        ends[values == child.positive, 0] = -np.inf
        rows = split.training
        centre, slopes, spread = interval_regression(features[:, rows], ends[rows], targets[rows])
        targets = np.maximum((ends - (centre + slopes @ features)[:, None]) / spread, FAR_BELOW)
        targets += np.maximum(_NARROWEST - np.diff(targets), 0) * [-0.5, 0.5]
        arrays = {"centre": centre, "slopes": slopes, "spread": spread, "is_logged": is_flow}
        weights["spline"] = np.zeros(spline.PARAMETERS, np.float32)
    else:
        centre = targets[split.training].mean()
        slopes, variance = least_squares(features[:, split.training], targets[split.training])
        spread = np.sqrt(variance) or 1.0
        targets = (targets - centre - slopes @ features) / spread
        arrays = {"centre": centre, "slopes": slopes, "spread": spread, "is_logged": child.positive and is_flow}
        weights["spline"] = np.zeros(spline.PARAMETERS, np.float32)
    data = np.vstack([features, np.zeros((width - len(features), len(values))), targets.T])
    fixed = {name: np.asarray(value, dtype=np.float64) for name, value in arrays.items()} | inputs.arrays()
    return fixed, Problem(weights, data[:, split.training], data[:, split.validation])


def _scored(family: Family, arrays: dict[str, np.ndarray], losses: np.ndarray | None) -> Fitted:
    child, split = family.child.variable, family.split()
    fitted = Fitted(child, tuple(parent.variable for parent in family.parents), np.empty((0, 2)), arrays)
    parents = [torch.tensor(parent.values) for parent in family.parents]
    scores = mechanism_of(fitted).log_prob(torch.tensor(family.child.values), parents).numpy()
    means = -np.array([scores[split.training].mean(), scores[split.validation].mean()])
    if losses is None:
        losses = means[None]
    elif not child.levels and not child.count:
        # The stack leaves out the terms that training cannot change.
        logs = np.log(family.child.values) if child.positive else np.zeros(len(scores))
        jacobians = [logs[rows].mean() + np.log(arrays["spread"]) for rows in (split.training, split.validation)]
        losses = losses + jacobians + network.HALF_LOG_TAU
    problem = "" if np.isfinite(scores).all() else "it gives some rows no finite likelihood"
    return replace(fitted, losses=losses, held_out=scores[split.held_out], in_sample=-means[0], diverged=problem)
