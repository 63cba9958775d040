"""This module fits a model in the calling process."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from causal_tasks.data.checks import check_has_density
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.columns import DesignColumns
from causal_tasks.data.levels import format_level
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.dscm.fitting import Fitter
from causal_tasks.dscm.model import Model
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.description_files import Structure, read_description
from causal_tasks.dscm.training.devices import choose_device
from causal_tasks.dscm.training.families import train_families
from causal_tasks.errors import InputError
from causal_tasks.names import NameMatcher, tidy
from causal_tasks.randomness import check_seed
from causal_tasks.runtime.progress import display_progress

_logger = logging.getLogger(__name__)


def fit(
    frame: pd.DataFrame,
    edges: Structure,
    seed: int = 0,
    *,
    undirected: str | None = None,
    exclude: str | Sequence[str] = (),
    missing: str = "testwise",
    group: str | None = None,
    types: Mapping[str, str] | None = None,
    device: str = "auto",
    **training: Any,
) -> Model:
    """Fit a deep structural causal model to the rows of `frame`.

    Args:
        frame: A table with one row for each observation.
        edges: The model's structure. With a list of `(cause, effect)` or `(a, b, mark)`, every column is a node.
            With a `Graph`, a description or a file that holds either, only the nodes that it names are modelled.
        seed: The seed of the held-out rows and the starting weights.
        undirected: The rule for edges of unknown direction, which are otherwise refused. `orient` guesses
            directions, and under `chain` neither end causes the other.
        exclude: The columns to leave out.
        missing: The rule for missing cells. With `testwise`, each node is trained on the rows that are complete for
            it and its parents. `error`, `drop` and `impute` are as in `discover`.
        group: The column that marks rows that belong together, such as the visits of one patient. Whole groups
            are then held out, and standard errors are by group.
        types: The type, `continuous` or `categorical`, of each column that should not be read off its values.
        device: The device to train on, which is `auto`, `cpu`, `cuda` or `cuda:N`.
        **training: The training settings, such as `epochs` and `held_out`.

    Returns:
        The fitted model.

    Raises:
        InputError: If the table, the graph or a setting cannot be used.
        Diverged: If training diverges.

    Example:
        >>> causal_tasks.dscm.fit(frame, [("x", "y"), ("y", "z")], form="linear").graph.is_dag
        True
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"`frame` must be a pandas DataFrame, got {type(frame).__name__}.")
    settings = Training.from_mapping(training)
    description, lists_nodes = read_description(edges, undirected)
    excluded = [exclude] if isinstance(exclude, str) else list(exclude)
    dataset, description = prepare_model_data(frame, description, lists_nodes, excluded, missing, types or {}, group)
    return fit_dataset(dataset, description, settings, seed, device)


def fit_dataset(dataset: Dataset, description: Description, training: Training, seed: int, device: str) -> Model:
    """Fit a description to a data set whose columns have the names of its nodes."""
    trainer = partial(train_locally, choose_device(device))
    fitter = Fitter(dataset, training, check_seed(seed), trainer)
    with display_progress("Fitting"):
        fitted = fitter.fit(description)
    if note := fitted.describe_gaps():
        _logger.warning("%s", note)
    return Model(fitted)


def train_locally(device: str, families: Sequence[Family]) -> list[tuple[FittedMechanism, bool]]:
    """Train every family in this process. With `device` bound, this function is a `Trainer` that has no store."""
    return [(fitted, True) for fitted in train_families(families, device)]


def prepare_model_data(
    frame: pd.DataFrame,
    description: Description,
    lists_nodes: bool,
    exclude: Sequence[str],
    missing: str,
    types: Mapping[str, str],
    group: str | None = None,
) -> tuple[Dataset, Description]:
    """Return the data set to fit, and the description with one node for each of that data set's columns.

    If `lists_nodes` is true, columns that the description does not name are dropped, so they may hold anything.
    The other arguments are those of `fit`.
    """
    if missing not in ("testwise", "error", "drop", "impute"):
        raise InputError(f"`missing` must be 'testwise', 'error', 'drop' or 'impute', got {missing!r}.")
    for name, kind in types.items():
        if kind not in ("continuous", "categorical"):
            raise InputError(f"The type of {name!r} must be 'continuous' or 'categorical', got {kind!r}.")
    columns = [tidy(name) for name in frame.columns]
    description = description.for_columns(columns)
    matcher = NameMatcher(columns)
    declared_types = {matcher.require(str(name), "`types`", "the table"): kind for name, kind in types.items()}
    declared_types |= description.get_table_types()
    excluded = {matcher.require(name, "`exclude`", "the table") for name in exclude}
    if group is not None:
        group = matcher.require(tidy(group), "`group`", "the table")
        if group in description.names:
            raise InputError(f"{group!r} is the `group`, so it cannot be a node too. Take it out of the graph.")
    if lists_nodes:
        frame = frame.loc[:, [name in (*description.names, *excluded, group) for name in columns]]
        declared_types = {name: kind for name, kind in declared_types.items() if name in description.names}
    dataset = build_dataset(
        frame, excluded, missing, declared_types, min_columns=1, design_columns=DesignColumns(group=group)
    )
    check_has_density(dataset, dataset.names)
    description = description.for_columns(dataset.variables).add_missing_nodes(dataset.variables)
    orders = {name: levels for name, levels in _list_level_orders(frame).items() if name not in declared_types}
    return dataset, description.apply_table_types(declared_types).apply_level_orders(orders)


def _list_level_orders(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Return the levels of each column that pandas holds as ordered categories, if it has more than two."""
    return {
        tidy(name): [format_level(level) for level in dtype.categories]
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and len(dtype.categories) > 2
    }
