"""The same model fitted again to halves of its table, which shows how much of an effect is the fit's own error."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from causal_tasks.dscm.cells import numbers_in
from causal_tasks.dscm.family import Family, Fitted, split_rows
from causal_tasks.dscm.fitting import Diverged, Fit, coupling_families
from causal_tasks.dscm.mechanisms.columns import mechanism_of
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.variables import Column
from causal_tasks.dscm.training.families import train
from causal_tasks.errors import InputError
from causal_tasks.randomness import stream


def refits(fit: Fit, frame: pd.DataFrame, nodes: Collection[str], count: int, seed: int) -> list[Fit]:
    """Each has new mechanisms for those `nodes`, and no images.

    Halves, because a bootstrap's repeated rows would be on both sides of the split that stops the training.

    Raises:
        InputError: If `frame` is not the table that it was fitted to, half of it is too few rows, or a fit diverges.
    """
    if fit.image_parents():
        raise InputError("An image is a parent, and images are not fitted again.")
    description = Description(tuple(n for n in fit.description.nodes if not fit.mechanisms[n.name].child.shape))
    variables = {name: fit.mechanisms[name].child for name in description.names}
    values = {name: numbers_in(variable, frame[name], f"Column {name!r}") for name, variable in variables.items()}
    _check_is_its_table(fit, values)
    components = [chain for chain in description.components() if any(node.name in nodes for node in chain)]
    samples = []
    for rng in (stream(seed, "refits", str(number)) for number in range(count)):
        rows = rng.permutation(len(frame))[: len(frame) // 2]
        samples.append(({n: Column(v, values[n][rows]) for n, v in variables.items()}, int(rng.integers(2**62))))
    members = [node for chain in components for node in chain]
    mechanisms = _trained(
        [
            {n.name: Family(columns[n.name], tuple(columns[p] for p in n.parents), fit.training, own) for n in members}
            for columns, own in samples
        ]
    )
    pairs = zip(mechanisms, samples, strict=True)
    couplings = _trained(
        [coupling_families(components, new, columns, fit.training, own) for new, (columns, own) in pairs]
    )
    kept = {name: fit.mechanisms[name] for name in variables}
    return [
        replace(fit, description=description, mechanisms=kept | new, couplings={**fit.couplings, **coupled})
        for new, coupled in zip(mechanisms, couplings, strict=True)
    ]


def variance_share(fit: Fit, rows: int) -> float:
    """The fit's error variance, as a share of the mean square by which refits differ from it.

    With a share f of n rows trained on, the first goes as 1/fn. A refit lies 2/fn - 1/n from what the whole table
    would give, and the fit 1/fn - 1/n. A flow's training also leaves a bias, so it gets no such reduction.
    """
    trained = len(split_rows(rows, fit.training.held_out, 0).training) / rows
    return 1 / (3 - 2 * trained) if fit.training.form == "linear" else 1.0


def _check_is_its_table(fit: Fit, values: Mapping[str, np.ndarray]) -> None:
    """A model keeps no rows, but it does keep the likelihoods of those that it held out."""
    for name, fitted in ((name, fit.mechanisms[name]) for name in values):
        rows = split_rows(len(values[name]), fit.training.held_out, fit.seed).held_out
        child, *parents = (torch.tensor(values[each.name][rows]) for each in (fitted.child, *fitted.parents))
        scores = mechanism_of(fitted).log_prob(child, parents).numpy()
        if scores.shape != fitted.held_out.shape or not np.allclose(scores, fitted.held_out, 1e-3, 1e-3):
            raise InputError("These are not the rows that the model was fitted to, in their order.")


def _trained(families: Sequence[Mapping[str, Family]]) -> list[dict[str, Fitted]]:
    found = iter(trained := train([family for each in families for family in each.values()]))
    for fitted in (fitted for fitted in trained if fitted.diverged):
        raise Diverged(f"On half of the rows the fit of {fitted.child.name!r} diverged.")
    return [{name: next(found) for name in each} for each in families]
