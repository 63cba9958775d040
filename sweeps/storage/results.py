"""This module gives a sweep's results as a table."""

from collections.abc import Iterable, Sequence
from math import nan
from operator import attrgetter
from typing import Any

import pandas as pd

from causal_tasks.io.workspace_folder import WorkspaceLike
from causal_tasks.records import PENDING, TrialRecord
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace

_FIRST_COLUMNS = ("trial", "status", "dataset", "seed", "method", "prior")
# These columns are attributes of a record. Every other column is a parameter or a metric.
_COLUMN_GETTERS = {
    "trial": attrgetter("key"),
    "status": attrgetter("outcome.status"),
    "dataset": attrgetter("labels.dataset"),
    "seed": attrgetter("labels.seed"),
    "method": attrgetter("labels.method"),
    "prior": attrgetter("labels.prior"),
    "contamination": attrgetter("labels.contamination"),
    "error": attrgetter("outcome.error"),
}
_DROPPED_COLUMN = "dropped_after"
# These columns are present even when no trial defines them, so that scripts can count on them.
_FIRST_METRICS = ("precision", "recall", "f1", "shd", "seconds")
_PARAMETER_ORDER = ("graph", "table", "simulate", "method", "prior", "memorisation", "fit", "llm", "tune", "fold")


def load_results(name: str, workspace: WorkspaceLike = None, *, graphs: bool = False) -> pd.DataFrame:
    """Return one row for each finished trial of a sweep's latest spec. A metric that is undefined is a missing value.

    Args:
        name: The name of the sweep.
        workspace: The folder of the results. The default is `$CAUSAL_SWEEPS_WORKSPACE`, else `./.causal-sweeps`.
        graphs: Whether to add the columns `graph` and `truth`, which hold `Graph`s, and `probabilities`, which holds
            the probability of each (cause, effect). Any of their values may be None.

    Returns:
        A table with the columns `trial`, `status`, `dataset`, `seed`, `method` and `prior`, followed by the
        parameters, the metrics and `error`.

    Raises:
        InputError: If the workspace has no such sweep.

    Example:
        >>> list(sweeps.load_results("first").seed)
        [0, 1]
    """
    with Ledger(Workspace.from_folder(workspace)) as ledger:
        records = ledger.read_records(name)
        frame = build_results_frame(records)
        if not graphs:
            return frame
        recipes = {trial.key: trial.data for trial in ledger.read_trials(name)}
    # Many trials share their data, so each true graph is computed once.
    distinct_recipes = {recipe.key: recipe for recipe in recipes.values()}
    truths = {key: recipe.compute_truth() for key, recipe in distinct_recipes.items()}
    outcomes = {record.key: record.outcome for record in records}
    return frame.assign(
        graph=[outcomes[key].graph for key in frame.trial],
        truth=[truths[recipes[key].key] for key in frame.trial],
        probabilities=[outcomes[key].index_probabilities() for key in frame.trial],
    )


def build_results_frame(records: Iterable[TrialRecord]) -> pd.DataFrame:
    """Return the table that `load_results` describes, with a row for each record that is not pending."""
    finished = [record for record in records if record.outcome.status != PENDING]
    parameters = list(dict.fromkeys(name for record in finished for name in record.labels.parameters))
    parameters.sort(key=lambda name: _PARAMETER_ORDER.index(name.partition(".")[0]))
    if any(record.labels.contamination for record in finished):
        parameters.append("contamination")
    if any(record.labels.dropped_after for record in finished):
        parameters.append(_DROPPED_COLUMN)
    metrics = dict.fromkeys(name for record in finished for name in record.outcome.metrics)
    columns = dict.fromkeys([*_FIRST_COLUMNS, *parameters, *_FIRST_METRICS, *metrics, "error"])
    # The table is built by columns, since a dictionary for each of 100,000 rows would be most of the driver's memory.
    frame = pd.DataFrame({name: _build_column(finished, name) for name in columns})
    return frame if finished else frame.astype(object)


def _build_column(records: Sequence[TrialRecord], name: str) -> Any:
    if name == _DROPPED_COLUMN:
        return pd.Series([record.labels.dropped_after or None for record in records], dtype="Int64")
    if name in _COLUMN_GETTERS:
        return list(map(_COLUMN_GETTERS[name], records))
    values = [record.labels.parameters.get(name, record.outcome.metrics.get(name, nan)) for record in records]
    has_gaps = nan in values
    is_parameter = any(name in record.labels.parameters for record in records)
    # Without a nullable type, gaps would turn a parameter of 1000 into 1000.0.
    if has_gaps and is_parameter and all(type(value) is int or value is nan for value in values):
        return pd.Series(values, dtype=object).astype("Int64")
    return pd.Series(values)
