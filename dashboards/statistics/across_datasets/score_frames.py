"""This module turns a sweep's configurations into a table of scores whose rows are independent."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from statistics import fmean

import pandas as pd
from networkx.utils import UnionFind

from dashboards.statistics.ranking import NO_PRIOR, group_into_rows, name_methods, name_priors
from dashboards.statistics.sweep_view import Configuration, Sweep, get_metric_sign, group_by, group_by_data

# Unrelated tables of two columns have the same graph, so only a larger graph shows that data sets are related.
_MIN_IDENTIFYING_NODES = 3


def name_across_datasets(configurations: Sequence[Configuration]) -> dict[Configuration, str]:
    """Return the name under which each configuration is followed from one data set to the next, as in a ranking.

    That is its own name, unless its prior stands for other priors on each table.
    """
    method_names = name_methods(configurations)
    prior_names = name_priors(configurations)
    names: dict[Configuration, str] = {}
    for prior, group in group_by(configurations, lambda member: prior_names.get(member, NO_PRIOR)).items():
        for name, members in group_into_rows(group, prior, method_names).items():
            names |= dict.fromkeys(members, name)
    return {configuration: names[configuration] for configuration in configurations}


def find_sources(sweep: Sweep, configurations: Sequence[Configuration]) -> dict[str, str]:
    """Return, for each data set, the name of the first one that comes from the same table or the same graph.

    Such data sets are not independent. Random graphs with the same settings are the same graphs, seed by seed.
    """
    related = UnionFind()
    by_data = group_by_data(configurations)
    for data, (configuration, *_) in by_data.items():
        related.union(data, *_list_origins(sweep, configuration))
    first_names: dict[Hashable, str] = {}
    return {data: first_names.setdefault(related[data], data) for data in by_data}


def _list_origins(sweep: Sweep, configuration: Configuration) -> Iterator[Hashable]:
    """Yield values of which any two data sets share one only if they come from the same table or graph."""
    if configuration.has_random_graph:
        settings = configuration.settings
        yield "random", repr([(name, settings[name]) for name in sorted(settings) if name.startswith("graph.random.")])
        return
    dataset = configuration.labels.dataset
    yield "name", dataset
    if dataset in sweep.tables:
        yield "table", sweep.tables[dataset]
    truth = sweep.truth(configuration.trials[0].key)
    if truth is not None and len(truth.nodes) >= _MIN_IDENTIFYING_NODES and truth.edges:
        yield "graph", frozenset(truth.edges)


def build_score_frame(
    configurations: Sequence[Configuration], metric: str, sources: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Return the methods' mean scores, with a column for each method.

    A trial without a score counts as the worst trial on its data set, so that failing on hard cases does not pay. So
    does a data set that a method did not meet. A method that has no score at all in a row has a missing value there.

    Args:
        configurations: The configurations to compare. Data sets on which none has the metric are left out.
        metric: The metric.
        sources: The row of each data set, as `find_sources` gives it. A row is the mean over its data sets. By default
            each data set has a row of its own.
    """
    names = name_across_datasets(configurations)
    sign = get_metric_sign(metric)
    means = {}
    worst_scores = {}
    for data, group in group_by_data(configurations).items():
        if signed_values := [sign * value for member in group for value in member.values(metric)]:
            worst = sign * min(signed_values)
            by_name = group_by(group, names.__getitem__)
            means[data] = {name: _average(members, metric, worst) for name, members in by_name.items()}
            worst_scores[data] = worst
    frame = pd.DataFrame(means.values(), index=list(means), columns=list(dict.fromkeys(names.values())), dtype=float)
    rows = [sources[data] if sources else data for data in means]
    has_score = frame.notna().groupby(rows, sort=False).any()
    filled = frame.mask(frame.isna(), pd.Series(worst_scores, dtype=float), axis="index")
    return filled.groupby(rows, sort=False).mean().where(has_score)


def _average(configurations: Sequence[Configuration], metric: str, worst: float) -> float:
    """Return the mean over the trials and then over the configurations, or NaN if no trial has a score."""
    if not any(configuration.has_metric(metric) for configuration in configurations):
        return math.nan
    means = []
    for configuration in configurations:
        scores = [trial.outcome.metrics.get(metric, worst) for trial in configuration.trials]
        means.append(fmean(scores) + configuration.compute_seed_shift(metric))
    return fmean(means)
