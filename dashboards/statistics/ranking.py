"""Methods ranked over all the data sets of a sweep, under each prior."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import rankdata

from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS
from dashboards.statistics.summary import Estimate, estimate, is_about_data
from dashboards.statistics.sweep_view import COMPETITOR, Cell, alone_by_seed, grouped, sign_of, unique_names

ALL_PRIORS, NO_PRIOR = "all priors", "no prior"
# These differ from folder to folder, so they name no group of data sets.
_OF_ONE_TABLE = ("prior.path", "prior.run", "llm.model")
_OF_CONTROLS = "table.controls."

# By data set.
Scores = Mapping[str, float]


@dataclass(frozen=True)
class Standing:
    """One method's mean score on each data set. `mean_rank` is None unless it has a score on all of them.

    `over_prior` has its score less that of the prior alone, on each data set; it is empty without a prior.
    """

    method: str
    scores: Scores
    over_prior: Scores
    mean_rank: float | None

    @property
    def overall(self) -> Estimate:
        """With its interval over the data sets."""
        return estimate(list(self.scores.values()))


@dataclass(frozen=True)
class Ranking:
    """Under one prior, best first. Methods that take no prior stand in every ranking."""

    prior: str
    data: Sequence[str]
    standings: Sequence[Standing]
    metric: str
    # Those that have its prior.
    cells: Collection[Cell] = ()


def rankings(cells: Sequence[Cell], metric: str = "f1") -> list[Ranking]:
    """One for each prior that has two data sets or more, after one over all priors if there are several.

    Each data set counts once, whatever its number of seeds and priors. Control methods and oracles are left out.
    """
    if metric not in CONTROL_SIGNS:
        cells = _drop_controlled_copies(cells)
    scored = {cell.data for cell in cells if cell.of(metric)}
    cells = [cell for cell in cells if cell.role == COMPETITOR and cell.data in scored]
    by_data = grouped((cell for cell in cells if cell.is_prior_alone), lambda cell: cell.data)

    def own(cell: Cell) -> Mapping[int, float]:
        return cell.by_seed(metric)

    def of_its_prior(cell: Cell) -> Mapping[int, float]:
        return alone_by_seed(cell, by_data.get(cell.data, ()), metric)

    methods, priors = method_names(cells), _prior_names(cells)
    under = grouped((cell for cell in cells if cell.has_prior), priors.__getitem__)
    alone = _means([cell for cell in cells if not cell.has_prior], methods, own)
    scores = {prior: _means(found, methods, own) for prior, found in under.items()}
    of_priors = {prior: _means(found, methods, of_its_prior) for prior, found in under.items()}
    if len(under) > 1 and len({frozenset(map(methods.__getitem__, found)) for found in under.values()}) == 1:
        scores, of_priors = ({ALL_PRIORS: _pooled(list(each.values()))} | each for each in (scores, of_priors))
    found = [
        replace(_ranking(prior, guided, of_priors[prior], alone, metric), cells=under.get(prior, cells))
        for prior, guided in scores.items()
    ]
    found = found or [_ranking(NO_PRIOR, alone, {}, {}, metric)]
    return [each for each in found if len(each.data) > 1 and len(each.standings) > 1]


def _drop_controlled_copies(cells: Sequence[Cell]) -> Sequence[Cell]:
    """A table that was run both plain and with control columns counts once, and plain, if others are left to rank."""

    def name_table(cell: Cell) -> str:
        columns = [name for name in cell.configuration if is_about_data(name) and not name.startswith(_OF_CONTROLS)]
        return repr([(name, cell.configuration[name]) for name in sorted(columns)])

    def has_controls(cell: Cell) -> bool:
        return any(name.startswith(_OF_CONTROLS) for name in cell.configuration)

    plain = {name_table(cell) for cell in cells if not has_controls(cell)}
    kept = [cell for cell in cells if not has_controls(cell) or name_table(cell) not in plain]
    return kept if len({cell.data for cell in kept}) > 1 else cells


def method_names(cells: Sequence[Cell]) -> dict[Cell, str]:
    """Each cell's method and settings, whichever prior it has."""
    rows = [
        {k: v for k, v in cell.configuration.items() if not is_about_data(k) and not _is_of_prior(k)} for cell in cells
    ]
    names = dict(zip(cells, unique_names(rows), strict=True))
    guided = {name for cell, name in names.items() if cell.has_prior}
    return {
        cell: f"{name}, {NO_PRIOR}" if name in guided and not cell.has_prior else name for cell, name in names.items()
    }


def _is_of_prior(column: str) -> bool:
    return column.partition(".")[0] in ("prior", "llm")


def _prior_names(cells: Sequence[Cell]) -> dict[Cell, str]:
    def settings(configuration: Mapping[str, Any]) -> dict[str, Any]:
        left_out = _OF_ONE_TABLE if configuration.get("prior.source") == "folder" else ()
        return {name: value for name, value in configuration.items() if _is_of_prior(name) and name not in left_out}

    guided = [cell for cell in cells if cell.has_prior]
    names = unique_names([settings(cell.configuration) for cell in guided])
    return {
        cell: name or cell.configuration.get("method.ask.expert", "the method's own prior")
        for cell, name in zip(guided, names, strict=True)
    }


def _means(
    cells: Sequence[Cell], methods: Mapping[Cell, str], by_seed: Callable[[Cell], Mapping[int, float]]
) -> dict[str, Scores]:
    """By method. One that has no score under some prior of a data set has none on that data set."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for (method, data), own in grouped(cells, lambda cell: (methods[cell], cell.data)).items():
        if all(values := [by_seed(cell).values() for cell in own]):
            found[method][data] = fmean(map(fmean, values))
    return dict(found)


def _pooled(priors: Sequence[Mapping[str, Scores]]) -> dict[str, Scores]:
    """Each data set's mean over the priors that it has, for the methods that have a score under all of those."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for data in dict.fromkeys(data for each in priors for scores in each.values() for data in scores):
        own = [each for each in priors if any(data in scores for scores in each.values())]
        for method in own[0]:
            if all(data in each.get(method, ()) for each in own):
                found[method][data] = fmean(each[method][data] for each in own)
    return dict(found)


def _ranking(
    prior: str, guided: Mapping[str, Scores], of_prior: Mapping[str, Scores], alone: Mapping[str, Scores], metric: str
) -> Ranking:
    data = list(dict.fromkeys(name for scores in guided.values() for name in scores))
    every = {method: {name: own[name] for name in data if name in own} for method, own in {**guided, **alone}.items()}
    whole = [method for method, scores in every.items() if len(scores) == len(data)]
    table = np.array([[every[method][name] for name in data] for method in whole]).reshape(len(whole), len(data))
    ranks = (
        dict(zip(whole, rankdata(-sign_of(metric) * table.round(12), axis=0).mean(axis=1).tolist(), strict=True))
        if table.size
        else {}
    )
    standings = [
        Standing(method, scores, _less(scores, of_prior.get(method, {})), ranks.get(method))
        for method, scores in every.items()
        if scores
    ]
    standings.sort(key=lambda each: (each.mean_rank is None, -sign_of(metric) * each.overall.mean))
    return Ranking(prior, data, standings, metric)


def _less(first: Scores, second: Scores) -> Scores:
    return {name: value - second[name] for name, value in first.items() if name in second}
