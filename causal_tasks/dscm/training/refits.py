"""This module fits a model again to halves of its table, to show how much of an effect is the fit's own error."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.dscm.cells import encode_column
from causal_tasks.dscm.family import Family, FittedMechanism, split_rows
from causal_tasks.dscm.fitting import Diverged, Fit, make_families
from causal_tasks.dscm.groups import number_groups
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.variables import Column
from causal_tasks.dscm.training.couplings import make_coupling_families
from causal_tasks.dscm.training.families import train_families
from causal_tasks.dscm.verdict.fitted_table import check_same_table
from causal_tasks.errors import InputError
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.progress import display_progress


class _Half(NamedTuple):
    """A `_Half` holds a random half of the rows, the seed to fit them with, and their groups."""

    columns: dict[str, Column]
    seed: int
    groups: np.ndarray | None


def refit_on_halves(fit: Fit, frame: pd.DataFrame, nodes: Collection[str], count: int, seed: int) -> list[Fit]:
    """Fit some of a model's mechanisms again to random halves of its table.

    Halves are used because a bootstrap's repeated rows would be on both sides of the split that stops the training.
    If the rows have groups, a half has half of the groups.

    Args:
        fit: The model.
        frame: The table that the model was fitted to, with its rows in the same order.
        nodes: The nodes that get new mechanisms, as do the other members of their chains.
        count: The number of halves.
        seed: The seed of the halves and of their fits.

    Returns:
        A model for each half, without the nodes that are images.

    Raises:
        InputError: If an image is a parent, `frame` is another table, half of it is too few rows, or a fit diverges.
    """
    if fit.has_image_parent():
        raise InputError("An image is a parent, and images are not fitted again.")
    table_nodes = tuple(node for node in fit.description.nodes if not fit.mechanisms[node.name].child.shape)
    description = Description(table_nodes)
    old_mechanisms = {name: fit.mechanisms[name] for name in description.names}
    columns = {
        name: Column(fitted.child, encode_column(fitted.child, frame[name], f"Column {name!r}", allow_gaps=True))
        for name, fitted in old_mechanisms.items()
    }
    check_same_table(fit.match_table(len(frame)), columns)
    chains = [chain for chain in description.list_components() if any(node.name in nodes for node in chain)]
    members = [node for chain in chains for node in chain]
    rngs = [derive_rng(seed, "refits", str(number)) for number in range(count)]
    halves = [_draw_half(columns, len(frame), fit.groups, rng) for rng in rngs]
    families = [make_families(members, half.columns, fit.training, half.seed, half.groups) for half in halves]
    new_mechanisms = _train_together(families)
    coupling_families = [
        make_coupling_families(chains, mechanisms, half.columns, fit.training, half.seed, half.groups)
        for mechanisms, half in zip(new_mechanisms, halves, strict=True)
    ]
    new_couplings = _train_together(coupling_families)
    return [
        Fit(description, fit.training, fit.seed, old_mechanisms | mechanisms, {**fit.couplings, **couplings})
        for mechanisms, couplings in zip(new_mechanisms, new_couplings, strict=True)
    ]


def compute_variance_share(fit: Fit, rows: int) -> float:
    """Return the fit's error variance, as a share of the mean square by which the refits differ from the fit.

    If a share f of the n rows is trained on, the error variance goes as 1/fn. In mean square, a refit lies 2/fn - 1/n
    from what the whole table would give, and the fit 1/fn - 1/n, so the share is 1 / (3 - 2f). A flow's training also
    leaves a bias, so a flow gets no such reduction.
    """
    trained_share = len(split_rows(rows, fit.training.held_out, seed=0).training) / rows
    return 1 / (3 - 2 * trained_share) if fit.training.form == "linear" else 1.0


def _draw_half(columns: Mapping[str, Column], rows: int, groups: np.ndarray | None, rng: np.random.Generator) -> _Half:
    if groups is None:
        chosen_rows = rng.permutation(rows)[: rows // 2]
    else:
        group_count = groups.max() + 1
        chosen_rows = np.flatnonzero(rng.permutation(group_count)[groups] < group_count // 2)
        groups = number_groups(groups[chosen_rows])
    halved = {name: Column(column.variable, column.values[chosen_rows]) for name, column in columns.items()}
    return _Half(halved, int(rng.integers(2**62)), groups)


def _train_together(families_by_half: Sequence[Mapping[str, Family]]) -> list[dict[str, FittedMechanism]]:
    """Train the families of all halves in one call, so that they share stacks, and return each half's mechanisms."""
    try:
        with display_progress("Refitting"):
            mechanisms = train_families([family for families in families_by_half for family in families.values()])
    except InputError as error:
        raise InputError(f"Half of the table is too small: {error}") from None
    for fitted in mechanisms:
        if fitted.diverged:
            raise Diverged(f"On half of the rows the fit of {fitted.child.name!r} diverged.")
    remaining = iter(mechanisms)
    return [{name: next(remaining) for name in families} for families in families_by_half]
