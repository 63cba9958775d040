"""Whether the fits to one data set differ: one-way ANOVA, and Tukey's HSD for each pair."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from causal_tasks.records import TrialRecord
from dashboards.statistics.summary import Summary, short_name, summarise, telling_columns

# Tukey's p-values are slow to compute, and a longer list is not read.
_MOST_COMPARED = 8


class Contrast(NamedTuple):
    """`difference` is the second's mean less the first's. Its 95% interval and `p` allow for all the pairs."""

    first: str
    second: str
    difference: float
    low: float
    high: float
    p: float


@dataclass(frozen=True)
class Anova:
    f: float
    degrees: tuple[int, int]
    p: float
    contrasts: Sequence[Contrast]


def anova(groups: Mapping[str, Sequence[float]]) -> Anova | None:
    """None unless two groups or more have two values or more, and some vary."""
    usable = {name: np.array(values) for name, values in groups.items() if len(values) > 1}
    if len(usable) < 2 or not any(map(np.ptp, usable.values())):
        return None
    from statsmodels.stats.multicomp import pairwise_tukeyhsd
    from statsmodels.stats.oneway import anova_oneway

    values = list(usable.values())
    test = anova_oneway(values, use_var="equal")
    tukey = pairwise_tukeyhsd(np.concatenate(values), np.repeat(range(len(values)), [*map(len, values)]))
    figures = np.column_stack([tukey.meandiffs, tukey.confint, tukey.pvalues]).tolist()
    contrasts = [Contrast(*pair, *row) for pair, row in zip(combinations(usable, 2), figures, strict=True)]
    return Anova(float(test.statistic), (int(test.df_num), int(test.df_denom)), float(test.pvalue), contrasts)


def fits_by_data(records: Iterable[TrialRecord]) -> dict[str, dict[str, Summary]]:
    summaries = summarise(records)
    columns = telling_columns([summary.configuration for summary in summaries])
    own = list(dict.fromkeys(["fit.graph", *(name for name in columns if name.startswith("fit."))]))
    by_data: dict[str, dict[str, Summary]] = defaultdict(dict)
    for summary in summaries:
        data = short_name(summary.configuration, [name for name in columns if name not in (*own, "method")])
        by_data[data][short_name(summary.configuration, own)] = summary
    return by_data


def fits_anova(fits: Mapping[str, Summary]) -> Anova | None:
    """Likelihoods of other nodes cannot be compared, and fits that differ only in `do` are the same fit."""
    nodes = {frozenset(name for name in fit.estimates if name.startswith("log_likelihood.")) for fit in fits.values()}
    distinct = {repr(sorted((fit.configuration | {"fit.do": ""}).items())): name for name, fit in fits.items()}
    if len(distinct) > _MOST_COMPARED or len(nodes - {frozenset()}) != 1:
        return None
    return anova({name: fits[name].values("log_likelihood") for name in distinct.values()})
