"""A sweep's results as a table."""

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
_READERS = {name: attrgetter(f"labels.{name}") for name in _FIRST_COLUMNS[2:]} | {
    "trial": attrgetter("key"),
    "contamination": attrgetter("labels.contamination"),
    "status": attrgetter("outcome.status"),
    "error": attrgetter("outcome.error"),
}
# Present even when no trial defines them, so that scripts can count on them.
_FIRST_METRICS = ("precision", "recall", "f1", "shd", "seconds")
_PARAMETER_ORDER = ("graph", "table", "simulate", "method", "prior", "memorisation", "fit", "llm", "tune")


def load_results(name: str, workspace: WorkspaceLike = None, *, graphs: bool = False) -> pd.DataFrame:
    """One row per finished trial of the latest spec of that name. A metric that is undefined is missing.

    Args:
        name: The sweep's.
        workspace: As for `run_sweep`.
        graphs: Adds the columns `graph` and `truth`, of `Graph`s, and `probabilities`. Any may be None.

    Returns:
        `trial`, `status`, `dataset`, `seed`, `method` and `prior`; then parameters, metrics and `error`.

    Raises:
        InputError: If the workspace has no such sweep.

    Example:
        >>> list(sweeps.load_results("first").seed)
        [0, 1]
    """
    with Ledger(Workspace.at(workspace)) as ledger:
        frame = results_frame(records := ledger.records(name))
        if not graphs:
            return frame
        recipes = {trial.key: trial.data for trial in ledger.trials(name)}
    truths = {key: recipe.truth() for key, recipe in {each.key: each for each in recipes.values()}.items()}
    outcomes = {record.key: record.outcome for record in records}
    chances = (outcomes[key].probabilities for key in frame.trial)
    return frame.assign(
        graph=[outcomes[key].graph for key in frame.trial],
        truth=[truths[recipes[key].key] for key in frame.trial],
        probabilities=[None if each is None else {(a, b): p for a, b, p in each} for each in chances],
    )


def results_frame(records: Iterable[TrialRecord]) -> pd.DataFrame:
    finished = [record for record in records if record.outcome.status != PENDING]
    parameters = list(dict.fromkeys(name for record in finished for name in record.labels.parameters))
    parameters.sort(key=lambda name: _PARAMETER_ORDER.index(name.partition(".")[0]))
    parameters += ["contamination"] * any(record.labels.contamination for record in finished)
    metrics = [*_FIRST_METRICS, *dict.fromkeys(name for record in finished for name in record.outcome.metrics)]
    # Column by column, since a dictionary for each of 100,000 rows is most of the driver's memory.
    frame = pd.DataFrame(
        {name: _column(finished, name) for name in dict.fromkeys([*_FIRST_COLUMNS, *parameters, *metrics, "error"])}
    )
    return frame if finished else frame.astype(object)


def _column(records: Sequence[TrialRecord], name: str) -> Any:
    if name in _READERS:
        return list(map(_READERS[name], records))
    values = [record.labels.parameters.get(name, record.outcome.metrics.get(name, nan)) for record in records]
    has_gaps, is_parameter = nan in values, any(name in record.labels.parameters for record in records)
    # Gaps would turn 1000 rows into 1000.0.
    if has_gaps and is_parameter and all(type(value) is int or value is nan for value in values):
        return pd.Series(values, dtype=object).astype("Int64")
    return pd.Series(values)
