"""This module trains families: those of table columns in stacks, and images one by one."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from causal_tasks.dscm.coverage import measure_coverage
from causal_tasks.dscm.family import Family, FittedMechanism, group_into_stacks
from causal_tasks.dscm.mechanisms.base import WEIGHTS_PREFIX
from causal_tasks.dscm.mechanisms.columns import ATOMS_PREFIX, build_column_mechanism, build_flow
from causal_tasks.dscm.mechanisms.network import CategoryLoss
from causal_tasks.dscm.training.candidates import list_candidates
from causal_tasks.dscm.training.parts import Part
from causal_tasks.dscm.training.patterns import finds_changing_shape
from causal_tasks.dscm.training.stack import Problem, Solution, solve
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.progress import track
from causal_tasks.runtime.torch_runs import compute_repeatably, use_one_thread

# Levels lose their order only if that gains this many standard errors on the validation rows.
_MIN_UNORDERED_GAIN = 1.0


def train_families(families: Sequence[Family], device: str = "cpu") -> list[FittedMechanism]:
    """Train any families, and return their mechanisms in the same order."""
    fitted_by_key = {}
    for stack in track("Training", list(group_into_stacks(families))):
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


def _train_columns(families: Sequence[Family], device: str) -> list[FittedMechanism]:
    """Train every part with one spline for all rows, and again with a conditional one if its noise changes shape."""
    candidates_by_family = [list_candidates(family) for family in families]
    parts = [part for candidates in candidates_by_family for candidate in candidates for part in candidate]
    solutions = _solve_all({part: part.problem for part in parts if part.problem}, device)
    changing = {
        part: part.condition_spline() for part, solution in solutions.items() if _has_changing_shape(part, solution)
    }
    for part, conditioned in _solve_all(changing, device).items():
        solutions[part] = _keep_better(solutions[part], conditioned)
    mechanisms = []
    for family, candidates in zip(families, candidates_by_family, strict=True):
        fitted_candidates = [_assemble(family, candidate, solutions) for candidate in candidates]
        mechanisms.append(_score_mechanism(family, _choose(family, fitted_candidates)))
    return mechanisms


def _solve_all(problems: Mapping[Part, Problem], device: str) -> dict[Part, Solution]:
    """Solve the problems, with those of one loss and one shape in one stack."""
    stacks: dict[tuple[object, ...], list[Part]] = defaultdict(list)
    for part, problem in problems.items():
        stacks[part.loss_type, problem.describe_shape(part.family.training.batch_size)].append(part)
    solutions: dict[Part, Solution] = {}
    for members in stacks.values():
        first = members[0]
        solved = solve([problems[part] for part in members], first.loss_type, first.family.training, device)
        solutions.update(zip(members, solved, strict=True))
    return solutions


def _has_changing_shape(part: Part, solution: Solution) -> bool:
    if part.loss_type is CategoryLoss or not part.parents or solution.diverged:
        return False
    rng = derive_rng(part.family.seed, "shape of the noise", part.variable.name)
    noise = build_flow(part.assemble(solution)).abduct(torch.tensor(part.values), part.parents, rng)
    return finds_changing_shape(part.basis, noise.numpy())


def _keep_better(shared: Solution, conditioned: Solution) -> Solution:
    """Return the solution whose spline depends on the parents if the validation rows favour it, and else the other."""
    is_better = not conditioned.diverged and conditioned.losses[:, 1].min() < shared.losses[:, 1].min()
    return conditioned if is_better else shared


def _express_losses(part: Part, fitted: FittedMechanism) -> FittedMechanism:
    """Return the mechanism with its losses in the data's units. A stack leaves out the terms that it cannot change."""
    if len(fitted.losses):
        return replace(fitted, losses=fitted.losses + part.loss_offsets)
    log_probs = build_column_mechanism(fitted).log_prob(torch.tensor(part.values), part.parents).numpy()
    training, validation = np.split(log_probs, [part.training_rows])
    return replace(fitted, losses=-np.array([[training.mean(), validation.mean()]]))


def _assemble(family: Family, parts: Sequence[Part], solutions: Mapping[Part, Solution]) -> FittedMechanism:
    """Return the mechanism of a single part, or of a hurdle model's classifier and flow."""
    fitted_parts = [_express_losses(part, part.assemble(solutions.get(part))) for part in parts]
    if len(parts) == 1:
        return fitted_parts[0]
    first, second = fitted_parts
    epochs = np.arange(max(len(first.losses), len(second.losses)))
    chooser_losses, rest_losses = (each.losses[np.minimum(epochs, len(each.losses) - 1)] for each in fitted_parts)
    losses = chooser_losses + rest_losses * len(parts[1].values) / len(parts[0].values)
    arrays = {**second.arrays, **{ATOMS_PREFIX + name: values for name, values in first.arrays.items()}}
    return FittedMechanism(
        family.child.variable, first.parents, losses, arrays, diverged=first.diverged or second.diverged
    )


def _choose(family: Family, candidates: Sequence[FittedMechanism]) -> FittedMechanism:
    """Return the first candidate, unless the validation rows favour the second."""
    if len(candidates) == 1:
        return candidates[0]
    simple, flexible = candidates
    rows = family.split().validation
    gains = _score_rows(family, flexible, rows) - _score_rows(family, simple, rows)
    margin = _MIN_UNORDERED_GAIN if simple.child.levels else 0
    if WEIGHTS_PREFIX + "spline_changes" in simple.arrays:
        # A conditional spline can mimic unordered levels, so then it is the order that has to prove itself.
        margin = -margin
    is_favoured = gains.mean() > margin * gains.std() / np.sqrt(len(gains))
    return flexible if simple.diverged or (is_favoured and not flexible.diverged) else simple


def _score_rows(family: Family, fitted: FittedMechanism, rows: np.ndarray) -> np.ndarray:
    """Return the log-likelihood of these rows of the family."""
    parents = [torch.tensor(parent.values[rows]) for parent in family.parents]
    return build_column_mechanism(fitted).log_prob(torch.tensor(family.child.values[rows]), parents).numpy()


def _score_mechanism(family: Family, fitted: FittedMechanism) -> FittedMechanism:
    """Return the mechanism with its likelihoods, and with the record of where its parents had data."""
    split = family.split()
    log_probs = _score_rows(family, fitted, np.concatenate(split))
    diverged = "" if np.isfinite(log_probs).all() else "it gives some rows no finite likelihood"
    return replace(
        fitted,
        arrays={**fitted.arrays, **measure_coverage(family, fitted.arrays)},
        held_out=log_probs[-len(split.held_out) :],
        in_sample=log_probs[: len(split.training)].mean(),
        diverged=fitted.diverged or diverged,
    )
