"""This module computes the mean in each cell of a table, and tests rival cells against the best."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from causal_tasks.records import PENDING
from dashboards.statistics.comparators import compare_configurations
from dashboards.statistics.differences import Difference, apply_holm_correction, estimate_difference
from dashboards.statistics.summary import ROUNDING_ERROR, Estimate, estimate_mean
from dashboards.statistics.sweep_view import COMPETITOR, Configuration, get_metric_sign, group_by, group_by_data

Verdict = Literal["", "best", "worse", "not told apart", "no test", "incomplete", "failed", "pending", "undefined"]


@dataclass(frozen=True)
class Cell:
    """A `Cell` holds one metric's mean over some configurations.

    Attributes:
        configurations: The configurations that the cell pools.
        scores: The values whose mean is shown. There is one for each data set, or for each seed of a single data set.
        unit: What the scores are by: "data sets", "seeds", or "" if they have no spread to show.
        verdict: How the cell compares with its rivals, or why it does not. It is "" if it has none.
    """

    configurations: Sequence[Configuration]
    scores: Mapping[Any, float]
    unit: str = ""
    verdict: Verdict = ""

    @property
    def estimate(self) -> Estimate:
        """This is the mean with its interval. The cell must have scores."""
        return estimate_mean(list(self.scores.values()))

    @property
    def standard_deviation(self) -> float | None:
        """This is the sample standard deviation of the scores, or None if there are fewer than two."""
        return statistics.stdev(self.scores.values()) if len(self.scores) > 1 else None


def compute_contest(
    rivals: Sequence[Sequence[Configuration]], metric: str, sources: Mapping[str, str], pools_methods: bool
) -> list[Cell]:
    """Return a cell for each group of configurations, with its verdict against the best of them.

    A cell is incomplete if one of its trials has no score, or if it lacks something that a rival's mean covers. Its
    mean may then be flattered, so it is neither the best nor tested. Neither are controls and oracles.

    Args:
        rivals: The configurations of each cell.
        metric: The metric.
        sources: For each data set, a name that it shares with those that are not independent of it.
        pools_methods: Whether a cell may pool several methods. It must then have all that its rivals have.
    """

    def list_covered(configurations: Sequence[Configuration]) -> set[tuple[str, str]]:
        scored = (member for member in configurations if member.has_metric(metric))
        return {(member.data, member.method if pools_methods else "") for member in scored}

    competing = [members for members in rivals if members[0].role == COMPETITOR]
    expected = set().union(*map(list_covered, competing))
    scored_data = {member.data for members in rivals for member in members if member.has_metric(metric)}
    cells = []
    for members in rivals:
        # A data set that gives no rival the metric, as for lack of a true graph, is no gap unless the trials failed.
        relevant = [member for member in members if member.data in scored_data or not member.statuses["ok"]]
        cell = _average(members, metric)
        has_gaps = any(member.dropped_after or len(member.values(metric)) < len(member.trials) for member in relevant)
        required = expected if members[0].role == COMPETITOR else {pair for pair in expected if not pools_methods}
        if cell.scores and (has_gaps or not required <= list_covered(members)):
            cell = replace(cell, verdict="incomplete")
        cells.append(cell)
    return _judge(cells, metric, sources) if len(competing) > 1 else cells


def _average(configurations: Sequence[Configuration], metric: str) -> Cell:
    """Return the cell in which each data set has the same weight, and so has each configuration on a data set."""
    scored = [member for member in configurations if member.has_metric(metric)]
    if not scored:
        statuses = sum((member.statuses for member in configurations), Counter())
        if statuses["ok"]:
            return Cell(configurations, {}, verdict="undefined")
        return Cell(configurations, {}, verdict="pending" if statuses[PENDING] == statuses.total() else "failed")
    means = {
        data: statistics.fmean(member.compute_mean(metric) for member in members)
        for data, members in group_by_data(scored).items()
    }
    if len(means) > 1:
        return Cell(scored, means, "data sets")
    first, *others = samples = [member.get_scores_by_seed(metric) for member in scored]
    if any(other.keys() != first.keys() for other in others):
        return Cell(scored, means)
    by_seed = {seed: statistics.fmean(sample[seed] for sample in samples) for seed in first}
    return Cell(scored, by_seed, "seeds")


def _judge(cells: Sequence[Cell], metric: str, sources: Mapping[str, str]) -> list[Cell]:
    """Return the cells, with a verdict on each complete one of a competitor."""
    sign = get_metric_sign(metric)
    signed_means = {
        position: sign * cell.estimate.mean
        for position, cell in enumerate(cells)
        if not cell.verdict and cell.configurations[0].role == COMPETITOR
    }
    judged = list(cells)
    if not signed_means:
        return judged
    best = max(signed_means, key=signed_means.__getitem__)
    others = [position for position, mean in signed_means.items() if mean < signed_means[best] - ROUNDING_ERROR]
    differences = apply_holm_correction(
        [_subtract(cells[position], cells[best], metric, sources) for position in others],
        # The best was picked on these same scores, so the correction covers all pairs.
        family_size=math.comb(len(signed_means), 2),
    )
    verdicts: dict[int, Verdict] = dict.fromkeys(signed_means, "best")
    for position, difference in zip(others, differences, strict=True):
        if difference is None or difference.p is None:
            verdicts[position] = "no test"
        else:
            verdicts[position] = "worse" if sign * difference.sign < 0 else "not told apart"
    return [replace(cell, verdict=verdicts.get(position, cell.verdict)) for position, cell in enumerate(cells)]


def _subtract(first: Cell, second: Cell, metric: str, sources: Mapping[str, str]) -> Difference | None:
    """Return the paired difference of two complete cells, or None if they have nothing to pair."""
    if len(first.configurations) == len(second.configurations) == 1:
        return compare_configurations(first.configurations[0], second.configurations[0], metric)
    if not first.unit or first.unit != second.unit:
        return None
    gaps = {key: score - second.scores[key] for key, score in first.scores.items() if key in second.scores}
    if first.unit == "seeds":
        return estimate_difference(list(gaps.values()), first.configurations[0].is_real) if gaps else None
    by_source = group_by(gaps, sources.__getitem__)
    return estimate_difference([statistics.fmean(gaps[data] for data in related) for related in by_source.values()])
