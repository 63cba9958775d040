"""This module tests whether the deep SCMs fitted to one data set differ, by one-way ANOVA and Tukey's HSD."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from causal_tasks.records import TrialRecord
from dashboards.statistics.summary import Summary, find_distinguishing_columns, format_short_name, summarise

# Tukey's p-values are slow to compute, and nobody would read the pairs of more fits than this.
_MAX_COMPARED_FITS = 8


class Contrast(NamedTuple):
    """A `Contrast` compares two groups by Tukey's HSD.

    `difference` is the second group's mean minus the first's. Its 95% interval, from `low` to `high`, and `p` are
    corrected for all the pairs of groups.
    """

    first: str
    second: str
    difference: float
    low: float
    high: float
    p: float


@dataclass(frozen=True)
class Anova:
    """An `Anova` holds the F statistic, its two degrees of freedom, its p-value, and a contrast for each pair."""

    f: float
    degrees: tuple[int, int]
    p: float
    contrasts: Sequence[Contrast]


def compute_anova(groups: Mapping[str, Sequence[float]]) -> Anova | None:
    """Return the one-way ANOVA of the groups that have at least two values.

    The result is None if there are fewer than two such groups, or if the values vary in none of them.
    """
    usable = {name: np.array(values) for name, values in groups.items() if len(values) > 1}
    if len(usable) < 2 or not any(map(np.ptp, usable.values())):
        return None
    from statsmodels.stats.multicomp import pairwise_tukeyhsd
    from statsmodels.stats.oneway import anova_oneway

    samples = list(usable.values())
    test = anova_oneway(samples, use_var="equal")
    group_numbers = np.repeat(range(len(samples)), [len(sample) for sample in samples])
    tukey = pairwise_tukeyhsd(np.concatenate(samples), group_numbers)
    rows = np.column_stack([tukey.meandiffs, tukey.confint, tukey.pvalues]).tolist()
    contrasts = [Contrast(*pair, *row) for pair, row in zip(combinations(usable, 2), rows, strict=True)]
    return Anova(float(test.statistic), (int(test.df_num), int(test.df_denom)), float(test.pvalue), contrasts)


def group_fits_by_data(records: Iterable[TrialRecord]) -> dict[str, dict[str, Summary]]:
    """Return the summaries of fit trials, by the name of the data set and then by the name of the fit."""
    summaries = summarise(records)
    columns = find_distinguishing_columns([summary.configuration for summary in summaries])
    fit_columns = ["fit.graph", *(name for name in columns if name.startswith("fit.") and name != "fit.graph")]
    data_columns = [name for name in columns if name not in fit_columns and name != "method"]
    by_data: dict[str, dict[str, Summary]] = defaultdict(dict)
    for summary in summaries:
        data = format_short_name(summary.configuration, data_columns)
        by_data[data][format_short_name(summary.configuration, fit_columns)] = summary
    return by_data


def compare_fits(fits: Mapping[str, Summary]) -> Anova | None:
    """Return the ANOVA of the held-out likelihoods of the fits to one data set.

    Fits that differ only in their intervention, `do`, are the same fit and count once. The result is None if there
    are too many fits, or if they model different nodes, since their likelihoods are then not comparable.
    """
    node_sets = set()
    distinct_fits = {}
    for name, fit in fits.items():
        if nodes := frozenset(metric for metric in fit.estimates if metric.startswith("log_likelihood.")):
            node_sets.add(nodes)
        settings = fit.configuration | {"fit.do": ""}
        distinct_fits[repr(sorted(settings.items()))] = name
    if len(distinct_fits) > _MAX_COMPARED_FITS or len(node_sets) != 1:
        return None
    return compute_anova({name: fits[name].values("log_likelihood") for name in distinct_fits.values()})
