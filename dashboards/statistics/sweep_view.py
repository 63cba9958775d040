"""A sweep as a report sees it."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from causal_tasks.evaluation.metric_ranges import SIGNS
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.prior import Prior
from causal_tasks.records import METHOD_LABEL_COLUMN, Labels, TrialRecord
from dashboards.statistics.summary import Summary, is_about_data, short_name, summarise, telling_columns

COMPETITOR, CONTROL, ORACLE = "", "Controls", "Oracles, which see the truth"


@dataclass(frozen=True, eq=False)
class Cell(Summary):
    """One configuration, with names for its data and for its method that are each unique in the sweep."""

    data: str
    name: str
    # What the report goes by, where the trials have it.
    measure: str = "f1"

    @property
    def labels(self) -> Labels:
        """These are the labels of its first trial. Those of the others differ only in their seed."""
        return self.trials[0].labels

    @property
    def is_prior_alone(self) -> bool:
        """This says whether the method returns its prior without looking at the data."""
        return self.labels.role == "prior_alone"

    @property
    def baseline(self) -> str:
        """This is the name of the method that does the same without a prior."""
        return self.labels.baseline or self.method

    @property
    def method(self) -> str:
        return self.trials[0].labels.method

    @property
    def role(self) -> str:
        is_oracle = self.trials[0].labels.parameters.get("method.oracle")
        return ORACLE if is_oracle else CONTROL if self.labels.role in ("control", "variance_control") else COMPETITOR

    @property
    def has_prior(self) -> bool:
        labels = self.trials[0].labels
        return bool(labels.prior) or any(
            name.startswith(("prior.", "llm.", "method.ask.")) for name in labels.parameters
        )

    @property
    def is_hybrid(self) -> bool:
        return self.has_prior and not self.is_prior_alone

    @property
    def is_real(self) -> bool:
        return "simulate.rows" not in self.configuration

    @property
    def is_seed_free(self) -> bool:
        """A deterministic method on a real table, which runs once and stands for every seed."""
        return self.is_real and len(self.trials) == 1 and "table.held_out" not in self.configuration

    def by_seed(self, metric: str) -> dict[int, float]:
        return {
            each.labels.seed: each.outcome.metrics[metric] for each in self.trials if metric in each.outcome.metrics
        }

    def mean(self, metric: str) -> float:
        """Minus infinity where no trial defines it, so that it ranks last."""
        return found.mean if (found := self.of(metric)) else -float("inf")

    def merit(self, metric: str) -> float:
        """The mean, negated where lower is better."""
        return sign_of(metric) * found.mean if (found := self.of(metric)) else -float("inf")


class SearchStep(Protocol):
    """This is what a report reads of one Optuna trial of a search."""

    @property
    def name(self) -> str: ...

    @property
    def parameters(self) -> Mapping[str, Any]: ...

    @property
    def metrics(self) -> Sequence[tuple[str, float, int]]: ...

    @property
    def tags(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class Sweep:
    """`truth`, `file`, `prior` and `constraints` take a trial's key; the last gives the hard part of its prior.

    `details` are what the sweep was registered with. `tables` has the content hash of each real data set.
    For a search, `records` are those of its final test.
    """

    name: str
    records: Sequence[TrialRecord]
    truth: Callable[[str], Graph | None] = lambda key: None
    file: Callable[[str, str], bytes | None] = lambda key, name: None
    spec_text: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, str] = field(default_factory=dict)
    tuning_runs: Sequence[SearchStep] = ()
    is_search: bool = False
    is_running: bool = False
    constraints: Callable[[str], Prior | None] = lambda key: None
    prior: Callable[[str], Prior | None] = lambda key: None
    metric: str = "f1"

    @cached_property
    def cells(self) -> list[Cell]:
        """Of the discovery trials."""
        return cells_of((each for each in self.records if not each.is_fit and not each.is_memorisation), self.metric)

    @cached_property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(cell.name for cell in self.cells))

    @cached_property
    def by_data(self) -> dict[str, list[Cell]]:
        return grouped(self.cells, lambda cell: cell.data)


def cells_of(records: Iterable[TrialRecord], measure: str = "f1") -> list[Cell]:
    summaries = summarise(records)
    rows = [summary.configuration for summary in summaries]
    data = unique_names([{name: value for name, value in row.items() if is_about_data(name)} for row in rows])
    methods = unique_names([{name: value for name, value in row.items() if not is_about_data(name)} for row in rows])
    return [Cell(each.key, each.trials, a, b, measure) for each, a, b in zip(summaries, data, methods, strict=True)]


def unique_names(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """A short name for each row of settings, the same for equal rows and for no others."""
    keys = [json.dumps(row, sort_keys=True) for row in rows]
    distinct = dict(zip(keys, rows, strict=True))
    by_label: dict[object, list[Mapping[str, Any]]] = defaultdict(list)
    for row in distinct.values():
        by_label[row.get(METHOD_LABEL_COLUMN)].append(row)
    columns, names, taken = {label: _naming_columns(own) for label, own in by_label.items()}, {}, Counter[str]()
    for key, row in distinct.items():
        taken[name := short_name(row, columns[row.get(METHOD_LABEL_COLUMN)])] += 1
        names[key] = name if taken[name] == 1 else f"{name} #{taken[name]}"
    return [names[key] for key in keys]


def _naming_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """A label is followed only by what varies among the settings that have it."""
    is_prior_told = METHOD_LABEL_COLUMN not in rows[0] or len({row.get("prior") for row in rows}) > 1
    return [name for name in telling_columns(rows) if is_prior_told or name != "prior"]


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Any]) -> dict[Any, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return dict(groups)


def best(cells: Iterable[Cell], metric: str = "f1") -> Cell | None:
    """Among the competitors."""
    scored = (cell for cell in cells if cell.role == COMPETITOR and cell.of(metric))
    return max(scored, key=lambda cell: cell.merit(metric), default=None)


def main_metric(cells: Sequence[Cell]) -> str:
    wanted = (*(cell.measure for cell in cells[:1]), "f1", "held_out_likelihood")
    return next((name for name in wanted if any(cell.of(name) for cell in cells)), "predicted_edges")


def is_ranked_by(cells: Sequence[Cell], metric: str) -> bool:
    """The number of edges is shown where there is nothing better, but is no merit unless it was asked for."""
    return metric != "predicted_edges" or cells[0].measure == metric


def sign_of(metric: str) -> int:
    """1 if higher is better, as it is taken to be for a metric of the user's own."""
    return SIGNS.get(metric, 1)


def alone_by_seed(hybrid: Cell, others: Iterable[Cell], metric: str) -> dict[int, float]:
    """The score of its prior alone: from its own trials, or else from `prior_only` among those on the same data."""
    if own := hybrid.by_seed(f"prior_{metric}"):
        return own
    for cell in others:
        if cell.is_prior_alone and cell.data == hybrid.data and _prior_of(cell) == _prior_of(hybrid):
            found = cell.by_seed(metric)
            return dict.fromkeys(hybrid.by_seed(metric), *found.values()) if cell.is_seed_free and found else found
    return {}


def _prior_of(cell: Cell) -> dict[str, Any]:
    return {name: value for name, value in cell.configuration.items() if name.partition(".")[0] in ("prior", "llm")}
