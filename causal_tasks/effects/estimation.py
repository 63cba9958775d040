"""The total effect of one variable on another, with an interval."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from causal_tasks.data.checks import ColumnError
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.determinism import LoadedTable, get_determined_columns
from causal_tasks.data.loading.frames import tidy_column_names
from causal_tasks.data.loading.user_table import UserTable, make_user_table
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.running import in_canonical_order, run_method
from causal_tasks.effects.answers import answer_from_experiment, answer_over_graphs, answer_under_graph
from causal_tasks.effects.matching import matched
from causal_tasks.effects.questions.study import Study, describe_coding
from causal_tasks.effects.questions.subgroups import Subgroup, select_rows, split_rows
from causal_tasks.effects.questions.table_question import Question
from causal_tasks.effects.result import CONTRAST_COLUMNS, Effect
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.effects.uncertainty import drawn_graphs, half_of, resampled_graphs
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.conversion import GraphLike, read_reference_graph
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.discover import prepare_chosen_run
from causal_tasks.methods.registry import find_method, get_method_name
from causal_tasks.names import NameMatcher, tidy
from causal_tasks.parameters import validate
from causal_tasks.priors.combination import TIERS_LABEL, build_tier_prior, combine_priors
from causal_tasks.priors.conversion import PriorLike, resolve_prior_sources
from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import check_seed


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
        frame: One row for each observation. `exclude` and the keywords after it are as for `discover`.
        of: The cause: a number, which is raised by one unit in every row, or a category.
        on: The outcome: a number, or a category of two levels.
        graph: In any form that `read_graph` takes. It is taken to be right.
        method: In place of a graph. The interval then includes the uncertainty of discovery.
        prior: For that method.
        seed: For all that is random.
        estimator: `doubly_robust`, which allows for curves and for effects that differ between rows, or `linear`.
        reference: The level of the cause that the others are compared with. By default it is the first of an ordered
            Categorical, or one such as `control`.
        scale: How the two mean outcomes are compared: `difference`, `ratio` or `odds_ratio`.
        where: The rows to use: a mapping from a column to a value or a list of values, or text such as `age >= 65`.
        by: A column. The result's `contrasts` then give the effect for each of its values.
        cluster: A column that marks rows whose errors may be related.
        level: Of the interval.
        resamples: Runs of a method that gives no edge probabilities.
        lag: In a series, the steps from cause to outcome. By default the effects over `max_lag` steps are summed.
        **parameters: The method's own, and `max_lag`.

    Returns:
        The estimate and its interval, which are None if the graph or the rows cannot give them.

    Raises:
        InputError: For a table, graph or setting that cannot be used.

    Example:
        >>> found = causal_tasks.effect(frame, "x", "z", [("x", "y"), ("y", "z")])
        >>> found.low < 1 < found.high
        True
    """
    keys = {"exclude": exclude, "missing": missing, "time": time, "group": group, "intervened": intervened}
    given = {"estimator": estimator, "level": level, "resamples": resamples, "lag": lag}
    given |= {"reference": reference, "scale": scale, "where": where, "by": by, "cluster": cluster}
    table, settings = make_user_table(frame, types, tiers, **keys), validate(EffectSettings, given, "`effect`")
    return effect_in_table(table, of, on, graph, method, prior, settings, parameters, seed)


def effect_in_table(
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
    """As `effect`, once its keywords are checked."""
    frame = tidy_column_names(table.frame)
    matcher = NameMatcher(table.columns())
    x, y = (matcher.require(tidy(name), f"`{key}`", "the table") for key, name in (("of", of), ("on", on)))
    if x == y:
        raise InputError(f"`of` and `on` are both {x!r}. Name two columns.")
    if (graph is None) == (method is None):
        raise InputError("Give either a `graph` or a `method` that discovers one.")
    if settings.lag is not None and table.options.time is None:
        raise InputError("`lag` is for a time series. Give `time` its column, or `time: rows`.")
    check_seed(seed)
    whole = select_rows(frame, settings.where)
    subgroups = split_rows(frame, whole, settings.by) if settings.by else []
    choosing = whole.columns.union(*(each.columns for each in subgroups))
    if y in choosing or (subgroups and x in choosing - whole.columns):
        raise InputError(
            "`where` and `by` cannot name the outcome, nor `by` the cause. Name a column that precedes both."
        )
    if settings.cluster is not None:
        cluster = NameMatcher(frame.columns).require(settings.cluster, "`cluster`", "the table")
        settings = settings.model_copy(update={"cluster": cluster})
    if method is not None:
        source = _plan_discovery(table, x, y, method, prior, settings, parameters, seed)
    elif unused := [*(key for key in parameters if key != "max_lag"), *(["prior"] if prior is not None else [])]:
        raise InputError(f"{quote_names(unused)} can go only with a `method`, not with a `graph`.")
    else:
        source = _plan_graph(table, x, y, graph, choosing, settings.cluster)
    study = Study(frame, source.loaded, x, y, settings, parameters.get("max_lag"))
    selected = set(source.selected)
    if table.options.group and study.compares_within_groups():
        selected.add(NameMatcher(frame.columns).require(table.options.group, "`group`", "the table"))
    # Threads reorder sums, and a result must not depend on the number of cores.
    with threadpool_limits(1):
        found = _answer_all(study, source, selected, whole, subgroups)
    return replace(found, notes=list(dict.fromkeys([*study.notes, *found.notes, *source.notes])))


class _Source(NamedTuple):
    """The variables, how a question about them is answered, and the nodes on which the table's rows were chosen."""

    loaded: LoadedTable
    answer: Callable[[Question], Effect]
    selected: Collection[str]
    notes: Sequence[str]


def _answer_all(
    study: Study, source: _Source, selected: Collection[str], whole: Subgroup, subgroups: Sequence[Subgroup]
) -> Effect:
    """Answer for all the chosen rows, and add a contrast for each further level and subgroup."""
    levels = study.list_levels(whole)
    comparisons: Sequence[tuple[str, str] | None] = [(levels[0], level) for level in levels[1:]] if levels else [None]

    def answer(subgroup: Subgroup, compared: tuple[str, str] | None) -> Effect:
        question = study.ask(subgroup, compared, selected)
        if found := answer_from_experiment(question):
            return found
        found = source.answer(question)
        if found.estimate is not None and subgroup is whole and question.settings.estimator == "linear":
            return replace(found, notes=[*found.notes, *question.compare_with_default(found.candidates.adjustment[0])])
        return found

    overall = [answer(whole, compared) for compared in comparisons]
    has_several = len(comparisons) > 1
    rows = [_describe_contrast(None, *each) for each in zip(comparisons, overall, strict=True) if has_several]
    for subgroup, compared in product(subgroups, comparisons):
        shown = compared if has_several else None
        try:
            rows.append(_describe_contrast(subgroup.label, shown, answer(subgroup, compared)))
        except InputError as error:
            rows.append((subgroup.label, shown and shown[1], *[math.nan] * 4, 0, str(error)))
    found = replace(overall[0], contrasts=pd.DataFrame(rows, columns=CONTRAST_COLUMNS))
    if not has_several:
        return replace(found, notes=[describe_coding(study.cause, levels), *found.notes]) if levels else found
    reason = (
        f"{study.cause!r} has {len(levels)} levels, so `contrasts` compares each with {levels[0]!r}. {found.reason}"
    )
    nothing = dict.fromkeys(("estimate", "low", "high", "standard_error", "robustness"))
    return replace(found, reason=reason, candidates=found.candidates[:0], **nothing)  # type: ignore[arg-type]


def _describe_contrast(subgroup: str | None, compared: tuple[str, str] | None, found: Effect) -> tuple[Any, ...]:
    numbers = (
        math.nan if each is None else each for each in (found.estimate, found.low, found.high, found.standard_error)
    )
    return subgroup, compared and compared[1], *numbers, found.rows, found.reason


def _plan_graph(
    table: UserTable, x: str, y: str, graph: GraphLike, choosing: Collection[str], cluster: str | None
) -> _Source:
    """`choosing` are the columns that `where` and `by` name. They count even if they are excluded."""
    reference = read_reference_graph(graph)
    nodes = NameMatcher(reference.graph.nodes)
    chosen_by = NameMatcher(choosing)
    kept = tuple(name for name in table.options.exclude if not (chosen_by.find(name) and nodes.find(name)))
    table = replace(table, options=table.options.model_copy(update={"exclude": kept}))
    if cluster and cluster not in (x, y) and not nodes.find(cluster) and cluster in table.columns():
        table = table.exclude([cluster])
    found = matched(reference, table, () if reference.lists_nodes else (x, y), needed=(x, y))
    for name in (name for name in (x, y) if name not in found.observed):
        raise InputError(f"The graph has no node {name!r}. Add it.")
    notes = list(found.notes)
    if outside := sorted(set(choosing).difference(found.graph.nodes)):
        notes.append(f"The rows are chosen by {quote_names(outside)}, which {x!r} is taken not to affect.")
    if isinstance(graph, Result):
        notes.append("The interval takes this graph to be right. Give `method` instead, for one that does not.")
    loaded = _load_with_auxiliaries(table, found.observed)
    return _Source(loaded, partial(answer_under_graph, graph=found.graph), found.selected, notes)


def _load_with_auxiliaries(table: UserTable, observed: Collection[str]) -> LoadedTable:
    """If the graph's columns have gaps, other columns may decide those, so all that can be are loaded."""
    loaded = table.dataset(observed)
    if loaded.design.gaps is None or loaded.design.steps is not None:
        return loaded
    while True:
        try:
            return table.dataset()
        except ColumnError as error:
            if error.column in observed:
                return loaded
            table = table.exclude([error.column])
        except InputError:
            return loaded


def _plan_discovery(
    table: UserTable,
    x: str,
    y: str,
    method: str | Method,
    prior: PriorLike | None,
    settings: EffectSettings,
    parameters: Mapping[str, Any],
    seed: int,
) -> _Source:
    if settings.cluster in set(table.columns()) - {x, y}:
        table = table.exclude([str(settings.cluster)])
    table, loaded = table.load_variables(needed=(x, y))
    tiers = build_tier_prior(table.variables.tiers, loaded.variables, table.left_out)
    known = combine_priors({**resolve_prior_sources(prior, loaded.variables, table.left_out), TIERS_LABEL: tiers})
    discover = cache(_prepare_discovery(loaded, method, known, parameters, settings.resamples, seed))
    notes = []
    if determined := [each.name for each in get_determined_columns(loaded)]:
        notes.append(
            f"Other columns determine {quote_names(determined)}, which can hide edges from the method. The interval "
            "does not allow for that: `exclude` what is redundant, or give a `graph`."
        )
    return _Source(loaded, lambda question: answer_over_graphs(question, *discover()), (), notes)


def _prepare_discovery(
    dataset: Dataset,
    chosen: str | Method,
    prior: Prior | None,
    parameters: Mapping[str, Any],
    resamples: int,
    seed: int,
) -> Callable[[], tuple[Counter[Graph], str]]:
    """Check the method, and return a function that gives the graphs it leaves possible and where they come from."""
    method = find_method(chosen)
    name = get_method_name(chosen)
    if method.waits or parameters.get("ask"):
        raise InputError(
            f"{name!r} asks questions as it runs, so it is not run here. Give its result as the `graph`, or as the "
            "`prior` of 'calibrated'."
        )
    prepared = prepare_chosen_run(dataset, chosen, prior, parameters)
    own = prepared.parameters
    is_series = dataset.design.steps is not None
    dataset = in_canonical_order(dataset)

    def run(rows: Dataset, seed: int) -> Result:
        return run_method(method, prior and half_of(prior, seed), own, Context(rows, seed))

    def discover() -> tuple[Counter[Graph], str]:
        found = run_method(method, prior, own, Context(dataset, seed))
        # Graphs that are drawn edge by edge have no hidden causes.
        if found.probabilities is not None and not found.graph.ancestral_kind:
            graphs = drawn_graphs(dataset.names, found.probabilities, is_series, seed)
            return graphs, f"graphs drawn from the edge probabilities of {name!r}"
        graphs = resampled_graphs(run, dataset, "blocks" if is_series else prepared.tags.resampling, resamples, seed)
        return graphs, f"the graphs that {name!r} finds in {resamples:,} resamples"

    return discover
