"""`effect` estimates the total effect of one variable on another, with an interval."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from causal_tasks.data.loading.frames import tidy_column_names
from causal_tasks.data.loading.user_table import UserTable, make_user_table
from causal_tasks.discovery.method import Method
from causal_tasks.effects.answers import answer_from_experiment
from causal_tasks.effects.graph_sources import GraphSource, prepare_discovery, prepare_given_graph
from causal_tasks.effects.questions.study import Study, describe_coding
from causal_tasks.effects.questions.subgroups import Subgroup, select_rows, split_rows
from causal_tasks.effects.result import CONTRAST_COLUMNS, Effect
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.conversion import GraphLike
from causal_tasks.names import NameMatcher, tidy
from causal_tasks.parameters import validate
from causal_tasks.priors.conversion import PriorLike
from causal_tasks.randomness import check_seed
from causal_tasks.runtime.progress import display_progress, track

# A comparison names the reference level of the cause and another level. None stands for one unit more of a number.
_Comparison = tuple[str, str] | None


def effect(
    frame: pd.DataFrame,
    of: str,
    on: str,
    graph: GraphLike | None = None,
    *,
    method: str | Method | None = None,
    prior: PriorLike | None = None,
    seed: int = 0,
    estimator: str = "doubly_robust",
    reference: Any = None,
    scale: str = "difference",
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
    by: str | None = None,
    cluster: str | None = None,
    level: float = 0.95,
    resamples: int = 100,
    lag: int | None = None,
    exclude: str | Sequence[str] = (),
    missing: str = "error",
    types: Mapping[str, str] | None = None,
    tiers: Sequence[Sequence[str]] = (),
    time: str | None = None,
    group: str | None = None,
    intervened: str | None = None,
    **parameters: Any,
) -> Effect:
    """Estimate the total effect of one column on another, by adjustment.

    Args:
        frame: A table with one row for each observation. `exclude` and the keywords after it are as for `discover`.
        of: The name of the cause. It is a number, which is raised by one unit in every row, or a category.
        on: The name of the outcome. It is a number, or a category of two levels.
        graph: The causal graph, in any form that `read_graph` takes. It is taken to be right.
        method: A discovery method to use in place of a graph. The interval then includes the uncertainty of discovery.
        prior: The prior knowledge that the method is given.
        seed: The seed of every random draw.
        estimator: Either `doubly_robust`, which allows for curves and for effects that differ between rows, or
            `linear`.
        reference: The level of the cause that the others are compared with. By default it is the first of an ordered
            Categorical, or one such as `control`.
        scale: The scale on which the two mean outcomes are compared: `difference`, `ratio` or `odds_ratio`.
        where: The rows to use: a mapping from a column to a value or a list of values, or text such as `age >= 65`.
        by: A column that splits the rows into subgroups. The result's `contrasts` then give the effect in each.
        cluster: A column that marks rows whose errors may be related.
        level: The confidence level of the interval.
        resamples: The number of runs on resampled rows, for a method that gives no edge probabilities.
        lag: The number of steps from cause to outcome in a series. By default the effects at lags 0 to `max_lag` are
            summed.
        **parameters: The method's own parameters, and the `max_lag` of a series.

    Returns:
        An `Effect`. Its estimate and interval are None if the graph or the rows cannot give them.

    Raises:
        InputError: If the table, the graph or a setting cannot be used.

    Example:
        >>> result = causal_tasks.effect(frame, "x", "z", [("x", "y"), ("y", "z")])
        >>> result.low < 1 < result.high
        True
    """
    table = make_user_table(
        frame, types, tiers, exclude=exclude, missing=missing, time=time, group=group, intervened=intervened
    )
    keywords = {
        "estimator": estimator,
        "level": level,
        "resamples": resamples,
        "lag": lag,
        "reference": reference,
        "scale": scale,
        "where": where,
        "by": by,
        "cluster": cluster,
    }
    settings = validate(EffectSettings, keywords, "`effect`")
    return estimate_table_effect(table, of, on, graph, method, prior, settings, parameters, seed)


def estimate_table_effect(
    table: UserTable,
    of: str,
    on: str,
    graph: GraphLike | None,
    method: str | Method | None,
    prior: PriorLike | None,
    settings: EffectSettings,
    parameters: Mapping[str, Any],
    seed: int,
) -> Effect:
    """Estimate an effect as `effect` does, from a table and settings that are already validated."""
    frame = tidy_column_names(table.frame)
    variables = NameMatcher(table.get_columns())
    cause = variables.require(tidy(of), "`of`", "the table")
    outcome = variables.require(tidy(on), "`on`", "the table")
    if cause == outcome:
        raise InputError(f"`of` and `on` are both {cause!r}. Name two columns.")
    if (graph is None) == (method is None):
        raise InputError("Give either a `graph` or a `method` that discovers one.")
    if settings.lag is not None and table.options.time is None:
        raise InputError("`lag` is for a time series. Give `time` its column, or `time: rows`.")
    check_seed(seed)

    population = select_rows(frame, settings.where)
    subgroups = split_rows(frame, population, settings.by) if settings.by else []
    filter_columns = population.columns.union(*(subgroup.columns for subgroup in subgroups))
    if outcome in filter_columns or cause in filter_columns - population.columns:
        raise InputError(
            "`where` and `by` cannot name the outcome, nor `by` the cause. Name a column that precedes both."
        )
    if settings.cluster is not None:
        cluster = NameMatcher(frame.columns).require(settings.cluster, "`cluster`", "the table")
        settings = settings.model_copy(update={"cluster": cluster})

    if method is not None:
        source = prepare_discovery(table, cause, outcome, method, prior, settings, parameters, seed)
    else:
        _check_no_method_arguments(prior, parameters)
        source = prepare_given_graph(table, cause, outcome, graph, filter_columns, settings.cluster)
    study = Study(frame, source.loaded, cause, outcome, settings, parameters.get("max_lag"))
    selected = set(source.selected)
    if table.options.group and study.is_within_groups():
        selected.add(NameMatcher(frame.columns).require(table.options.group, "`group`", "the table"))

    # Threads reorder sums, and a result must not depend on the number of cores.
    with threadpool_limits(1), display_progress("Estimating the effect"):
        result = _answer_all(study, source, selected, population, subgroups)
    return replace(result, notes=list(dict.fromkeys([*study.notes, *result.notes, *source.notes])))


def _check_no_method_arguments(prior: PriorLike | None, parameters: Mapping[str, Any]) -> None:
    """Raise `InputError` if a call with a graph has arguments that only a method takes."""
    unused = [key for key in parameters if key != "max_lag"]
    if prior is not None:
        unused.append("prior")
    if unused:
        raise InputError(f"{quote_names(unused)} can go only with a `method`, not with a `graph`.")


def _answer_all(
    study: Study, source: GraphSource, selected: Collection[str], population: Subgroup, subgroups: Sequence[Subgroup]
) -> Effect:
    """Answer for all the rows that `where` keeps, and add a contrast for each further level and subgroup."""
    levels = study.list_levels(population)
    comparisons: list[_Comparison] = [None]
    if levels:
        comparisons = [(levels[0], level) for level in levels[1:]]
    has_many_levels = len(comparisons) > 1

    def answer(subgroup: Subgroup, comparison: _Comparison) -> Effect:
        question = study.make_question(subgroup, comparison, selected)
        if experimental := answer_from_experiment(question):
            return experimental
        result = source.answer(question)
        if result.estimate is not None and subgroup is population and question.settings.estimator == "linear":
            linearity_notes = question.check_linearity(result.candidates.adjustment[0])
            return replace(result, notes=[*result.notes, *linearity_notes])
        return result

    overall = [answer(population, comparison) for comparison in comparisons]
    contrasts = []
    if has_many_levels:
        contrasts = [_make_contrast_row(None, level, result) for level, result in zip(levels[1:], overall, strict=True)]
    for subgroup, comparison in track("Estimating in each subgroup", list(product(subgroups, comparisons))):
        level = comparison[1] if comparison and has_many_levels else None
        try:
            contrasts.append(_make_contrast_row(subgroup.label, level, answer(subgroup, comparison)))
        except InputError as error:
            contrasts.append((subgroup.label, level, math.nan, math.nan, math.nan, math.nan, 0, str(error)))

    result = replace(overall[0], contrasts=pd.DataFrame(contrasts, columns=CONTRAST_COLUMNS))
    if has_many_levels:
        return _drop_overall_estimate(result, study.cause, levels)
    if levels:
        return replace(result, notes=[describe_coding(study.cause, levels), *result.notes])
    return result


def _make_contrast_row(subgroup: str | None, level: str | None, result: Effect) -> tuple[Any, ...]:
    """Return the values of `CONTRAST_COLUMNS`, with NaN for each number that the result lacks."""
    numbers = (result.estimate, result.low, result.high, result.standard_error)
    cells = [math.nan if number is None else number for number in numbers]
    return subgroup, level, *cells, result.rows, result.reason


def _drop_overall_estimate(result: Effect, cause: str, levels: Sequence[str]) -> Effect:
    """Return a result whose only numbers are its contrasts, since a cause of many levels has no single effect."""
    return replace(
        result,
        estimate=None,
        low=None,
        high=None,
        standard_error=None,
        robustness=None,
        candidates=result.candidates[:0],
        reason=f"{cause!r} has {len(levels)} levels, so `contrasts` compares each with {levels[0]!r}. {result.reason}",
    )
