"""This module sets up and scores the couplings, which join the noises of a chain's members."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from causal_tasks.dscm.family import Family, FittedMechanism, find_complete_rows
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Node, list_shared_parents
from causal_tasks.dscm.structure.variables import Column, Variable


def make_coupling_families(
    components: Iterable[Sequence[Node]],
    mechanisms: Mapping[str, FittedMechanism],
    columns: Mapping[str, Column],
    training: Training,
    seed: int,
    groups: np.ndarray | None = None,
) -> dict[str, Family]:
    """Return the family of the coupling of each member of a chain but the first."""
    families = {}
    for chain in components:
        if len(chain) < 2:
            continue
        noises = [infer_noise_column(mechanisms[node.name], columns) for node in chain]
        shared_parents = [columns[name] for name in list_shared_parents(chain)]
        for position, node in enumerate(chain[1:], start=1):
            parents = (*noises[:position], *shared_parents)
            families[node.name] = Family(noises[position], parents, training, seed, groups=groups)
    return families


def subtract_independent_likelihood(coupling: FittedMechanism, family: Family) -> FittedMechanism:
    """Return a coupling whose likelihoods are its gain over independent standard normal noise."""
    independent = _compute_log_density(family.child.values)
    split = family.split()
    return replace(
        coupling,
        held_out=coupling.held_out - independent[split.held_out],
        in_sample=coupling.in_sample - float(independent[split.training].mean()),
    )


def compute_held_out_gains(families: Sequence[Family], couplings: Sequence[FittedMechanism]) -> np.ndarray | None:
    """Return each row's gain over independent noise, fold after fold, or None unless every fold has a coupling."""
    if not couplings or any(coupling.diverged for coupling in couplings):
        return None
    gains = map(subtract_independent_likelihood, couplings, families)
    return np.concatenate([gain.held_out for gain in gains])


def _compute_log_density(noise: np.ndarray) -> np.ndarray:
    """Return the standard normal's log-density, without torch."""
    return np.asarray(-0.5 * (noise**2 + np.log(2 * np.pi)))


def infer_noise_column(fitted: FittedMechanism, columns: Mapping[str, Column]) -> Column:
    """Return the noise of a chain's member where it is known, as a column that a coupling can be fitted to."""
    import torch

    from causal_tasks.dscm.mechanisms.columns import build_flow
    from causal_tasks.runtime.torch_runs import use_one_thread

    family_columns = [columns[variable.name] for variable in (fitted.child, *fitted.parents)]
    is_complete = find_complete_rows(family_columns)
    values, *parents = (torch.tensor(column.values[is_complete]) for column in family_columns)
    noise = np.full(len(is_complete), np.nan)
    with use_one_thread():
        noise[is_complete] = build_flow(fitted).abduct_for_chain(values, parents).numpy()
    return Column(Variable(f"noise of {fitted.child.name}"), noise)
