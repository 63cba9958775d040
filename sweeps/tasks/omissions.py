"""This module decides which cells of a spec's grid get no trials.

A cell is left out if `exclude` names it, or if its method cannot take its data set. Both are settled after all trials
have their keys, so leaving a cell out changes no other trial.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from causal_tasks.errors import InputError
from causal_tasks.records import METHOD_LABEL_COLUMN
from sweeps.spec.checks import require_mapping
from sweeps.spec.document import Spec
from sweeps.tasks.column_filter import ColumnFilter, Row
from sweeps.tasks.trial import Trial

_TrialT = TypeVar("_TrialT", bound=Trial)


@dataclass(frozen=True)
class SkippedPair:
    """A `SkippedPair` is a method and a data set that it cannot take. A sweep's details store its fields.

    Attributes:
        method: The method's label, or else its name.
        dataset: The data set's name.
        reason: Why the method cannot take the data set.
        configurations: The number of the pair's configurations that are skipped for this reason.
        remaining: The number of the pair's configurations that run, since other settings of the two may fit.
        is_dataset_unused: Whether the data set is left without any trial.
    """

    method: str
    dataset: str
    reason: str
    configurations: int
    remaining: int
    is_dataset_unused: bool


@dataclass(frozen=True)
class Refusal:
    """A `Refusal` is a cell of the grid that could not be planned.

    Attributes:
        columns: The result columns that its trials would have had, apart from the seed.
        settings: A value that is equal for the cells that put one method, with the same settings, on any data set.
        message: The error to raise if the cell cannot be left out.
        mismatch: Why the method cannot take the data set. It is None if the fault lies in the spec or its files.
    """

    columns: Row
    settings: Hashable
    message: str
    mismatch: str | None


class Omissions:
    """`Omissions` gather the cells that planning refuses, and then apply the spec's `exclude` to them and the trials.

    Args:
        spec: The spec that is planned.
    """

    def __init__(self, spec: Spec) -> None:
        example = "{method: pc, dataset: asia}"
        self._rules = [require_mapping(rule, "exclude", example, spec.document) for rule in spec.settings.exclude]
        self._refusals: list[Refusal] = []
        self._planned_settings: set[Hashable] = set()

    def record_planned(self, settings: Hashable) -> None:
        """Note that a method with these settings can take some data set."""
        self._planned_settings.add(settings)

    def record_refusal(self, refusal: Refusal) -> None:
        """Note a cell that could not be planned. A fault raises `InputError` at once, unless a rule may exclude it."""
        if refusal.mismatch is None and not self._rules:
            raise InputError(refusal.message)
        self._refusals.append(refusal)

    def select_trials(self, trials: Sequence[_TrialT]) -> tuple[list[_TrialT], list[SkippedPair]]:
        """Return the trials that are not excluded, and the pairs that are skipped although they are not excluded.

        Raises:
            InputError: If a rule matches nothing, a cell that is not excluded has a fault, or a method fits no data.
        """
        filters = self._read_filters(trials)
        refusals = [refusal for refusal in self._refusals if not _is_matched(refusal.columns, filters)]
        for refusal in refusals:
            if refusal.mismatch is None:
                raise InputError(refusal.message)
        self._check_each_method_fits(refusals)
        kept = [trial for trial in trials if not filters or not _is_matched(trial.labels.get_columns(), filters)]
        return kept, list_skipped_pairs(refusals, kept)

    def _read_filters(self, trials: Sequence[Trial]) -> list[ColumnFilter]:
        if not self._rules:
            return []
        rows: list[Row] = [trial.labels.get_columns() for trial in trials]
        rows += [refusal.columns for refusal in self._refusals]
        columns = dict.fromkeys(column for row in rows for column in row)
        filters = [ColumnFilter(rule, columns) for rule in self._rules]
        for column_filter in filters:
            column_filter.check_matches(rows)
        return filters

    def _check_each_method_fits(self, refusals: Sequence[Refusal]) -> None:
        """Refuse a method that would never run, since the user has asked for it and is likely to have made a slip."""
        for refusal in refusals:
            if refusal.settings in self._planned_settings:
                continue
            if sum(other.settings == refusal.settings for other in refusals) == 1:
                raise InputError(refusal.message)
            raise InputError(f"{refusal.message}\nWith these settings, it can take none of its other data sets either.")


def _is_matched(row: Row, filters: Iterable[ColumnFilter]) -> bool:
    return any(column_filter.matches(row) for column_filter in filters)


def list_skipped_pairs(refusals: Sequence[Refusal], trials: Sequence[Trial]) -> list[SkippedPair]:
    """Return the mismatches by method, data set and reason. `trials` are those that run."""
    if not refusals:
        return []
    distinct_refusals = {repr(refusal.columns): refusal for refusal in refusals}.values()
    counts = Counter((*_name_pair(refusal.columns), str(refusal.mismatch)) for refusal in distinct_refusals)
    # The trials of one configuration share one mapping of parameters, so each configuration is looked at about once.
    labels = {id(trial.labels.parameters): trial.labels for trial in trials}.values()
    configurations = {label.make_configuration_key(): label.get_configuration() for label in labels}
    remaining = Counter(map(_name_pair, configurations.values()))
    used_datasets = {dataset for _, dataset in remaining}
    return [
        SkippedPair(method, dataset, reason, count, remaining[method, dataset], dataset not in used_datasets)
        for (method, dataset, reason), count in counts.items()
    ]


def _name_pair(columns: Mapping[str, Any]) -> tuple[str, str]:
    return columns.get(METHOD_LABEL_COLUMN, columns["method"]), columns["dataset"]
