"""Fitting a model in this process."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from causal_tasks.data.checks import check_has_density
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.loading.frames import dataset_from_frame
from causal_tasks.dscm.family import Family, Fitted
from causal_tasks.dscm.fitting import Fitter
from causal_tasks.dscm.model import Model
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.description_files import Structure, description_of
from causal_tasks.dscm.training.devices import choose_device
from causal_tasks.dscm.training.families import train
from causal_tasks.errors import InputError
from causal_tasks.names import NameMatcher, tidy
from causal_tasks.randomness import check_seed


def fit(
    frame: pd.DataFrame,
    edges: Structure,
    seed: int = 0,
    *,
    undirected: str | None = None,
    exclude: str | Sequence[str] = (),
    missing: str = "error",
    types: Mapping[str, str] | None = None,
    device: str = "auto",
    **training: Any,
) -> Model:
    """Fit a deep structural causal model to the rows of `frame`.

    Args:
        frame: One row for each observation.
        edges: `(cause, effect)` or `(a, b, mark)`, and then every column is a node; or a `Graph`, a description or a
            file with either, and then only its own nodes are.
        seed: For the held-out rows and the starting weights.
        undirected: For edges of unknown direction, which are otherwise refused. `orient` guesses directions, and
            under `chain` neither end causes the other.
        exclude: As for `discover`.
        missing: As for `discover`.
        types: As for `discover`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        **training: `epochs`, `held_out` and the other settings.

    Returns:
        The fitted model.

    Raises:
        InputError: For a table, graph or setting that cannot be used.
        Diverged: If training blew up.

    Example:
        >>> causal_tasks.dscm.fit(frame, [("x", "y"), ("y", "z")], form="linear").graph.is_dag
        True
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"`frame` must be a pandas DataFrame, got {type(frame).__name__}.")
    settings = Training.of(training)
    description, lists_nodes = description_of(edges, undirected)
    left_out = [exclude] if isinstance(exclude, str) else list(exclude)
    dataset, description = modelled_data(frame, description, lists_nodes, left_out, missing, types or {})
    return fit_dataset(dataset, description, settings, seed, device)


def fit_dataset(dataset: Dataset, description: Description, training: Training, seed: int, device: str) -> Model:
    trainer = partial(train_here, choose_device(device))
    return Model(Fitter(dataset, training, check_seed(seed), trainer).fit(description))


def train_here(device: str, families: Sequence[Family]) -> list[tuple[Fitted, bool]]:
    return [(fitted, True) for fitted in train(families, device)]


def modelled_data(
    frame: pd.DataFrame,
    description: Description,
    lists_nodes: bool,
    exclude: Sequence[str],
    missing: str,
    types: Mapping[str, str],
) -> tuple[Dataset, Description]:
    """Columns that the model does not name may hold anything."""
    if missing not in ("error", "drop", "impute"):
        raise InputError(f"`missing` must be 'error', 'drop' or 'impute', got {missing!r}.")
    for name, kind in types.items():
        if kind not in ("continuous", "categorical"):
            raise InputError(f"The type of {name!r} must be 'continuous' or 'categorical', got {kind!r}.")
    columns = [tidy(name) for name in frame.columns]
    description, matcher = description.for_columns(columns), NameMatcher(columns)
    declared = {matcher.require(str(name), "`types`", "the table"): kind for name, kind in types.items()}
    declared |= description.table_types()
    left_out = {matcher.require(name, "`exclude`", "the table") for name in exclude}
    if lists_nodes:
        frame = frame.loc[:, [name in description.names or name in left_out for name in columns]]
        declared = {name: kind for name, kind in declared.items() if name in description.names}
    dataset = dataset_from_frame(frame, left_out, missing, declared, least_columns=1)
    check_has_density(dataset, dataset.names)
    return dataset, description.for_columns(dataset.variables).including(dataset.variables).typed(declared)
