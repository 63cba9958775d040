"""The graphs behind an effect come from the user or from a discovery method. This module prepares either source."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from causal_tasks.data.checks import ColumnError
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.determinism import LoadedTable, get_determined_columns
from causal_tasks.data.loading.user_table import UserTable
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.running import run_method, sort_columns_canonically
from causal_tasks.effects.answers import answer_over_graphs, answer_under_graph
from causal_tasks.effects.matching import match_graph
from causal_tasks.effects.questions.table_question import Question
from causal_tasks.effects.result import Effect
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.effects.uncertainty import discover_in_resamples, draw_graphs, drop_half_of_beliefs
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.conversion import GraphLike, read_reference_graph
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.discover import prepare_chosen_run
from causal_tasks.methods.registry import find_method, get_method_name
from causal_tasks.names import NameMatcher
from causal_tasks.priors.combination import TIERS_LABEL, build_tier_prior, combine_priors
from causal_tasks.priors.conversion import PriorLike, resolve_prior_sources
from causal_tasks.priors.prior import Prior


class GraphSource(NamedTuple):
    """A `GraphSource` answers questions about a table under one graph or many.

    Args:
        loaded: The table's variables.
        answer: A function that answers a question about them.
        selected: The nodes on which the table's rows were chosen.
        notes: Sentences that hold for every answer.
    """

    loaded: LoadedTable
    answer: Callable[[Question], Effect]
    selected: Collection[str]
    notes: Sequence[str]


def prepare_given_graph(
    table: UserTable, cause: str, outcome: str, graph: GraphLike, filter_columns: Collection[str], cluster: str | None
) -> GraphSource:
    """Match the user's graph with the table, and load its variables.

    Args:
        table: The user's table.
        cause: The name of the cause.
        outcome: The name of the outcome.
        graph: The graph, which is taken to be right.
        filter_columns: The columns that `where` and `by` name. Those in the graph are loaded even if they are excluded.
        cluster: The column that marks clusters, if any. It is a variable only if the graph or the question names it.

    Raises:
        InputError: If the graph does not fit the table, or lacks the cause or the outcome.
    """
    reference = read_reference_graph(graph)
    nodes = NameMatcher(reference.graph.nodes)
    filters = NameMatcher(filter_columns)
    ends = (cause, outcome)
    excluded = tuple(name for name in table.options.exclude if not (filters.find(name) and nodes.find(name)))
    table = replace(table, options=table.options.model_copy(update={"exclude": excluded}))
    if cluster and cluster not in ends and not nodes.find(cluster) and cluster in table.get_columns():
        table = table.exclude([cluster])

    matched = match_graph(reference, table, extra_nodes=() if reference.lists_nodes else ends, needed=ends)
    if absent := [name for name in ends if name not in matched.observed]:
        raise InputError(f"The graph has no node {absent[0]!r}. Add it.")
    notes = list(matched.notes)
    if outside := sorted(set(filter_columns).difference(matched.graph.nodes)):
        notes.append(f"The rows are chosen by {quote_names(outside)}, which {cause!r} is taken not to affect.")
    if isinstance(graph, Result):
        notes.append("The interval takes this graph to be right. Give `method` instead, for one that does not.")
    loaded = _load_with_auxiliaries(table, matched.observed)
    return GraphSource(loaded, partial(answer_under_graph, graph=matched.graph), matched.selected, notes)


def _load_with_auxiliaries(table: UserTable, observed: Collection[str]) -> LoadedTable:
    """Load the graph's columns. If they have gaps, also load every other usable column, since it may decide those."""
    loaded = table.load_dataset(observed)
    if loaded.design.gaps is None or loaded.design.steps is not None:
        return loaded
    while True:
        try:
            return table.load_dataset()
        except ColumnError as error:
            if error.column in observed:
                return loaded
            table = table.exclude([error.column])
        except InputError:
            return loaded


def prepare_discovery(
    table: UserTable,
    cause: str,
    outcome: str,
    method: str | Method,
    prior: PriorLike | None,
    settings: EffectSettings,
    parameters: Mapping[str, Any],
    seed: int,
) -> GraphSource:
    """Load the table's variables and check the method. The method runs only once a question needs its graphs.

    Raises:
        InputError: If the table, the prior or the method cannot be used.
    """
    if settings.cluster in set(table.get_columns()) - {cause, outcome}:
        table = table.exclude([str(settings.cluster)])
    table, loaded = table.load_variables(needed=(cause, outcome))
    tier_prior = build_tier_prior(table.variables.tiers, loaded.variables, table.left_out)
    user_priors = resolve_prior_sources(prior, loaded.variables, table.left_out)
    combined_prior = combine_priors({**user_priors, TIERS_LABEL: tier_prior})
    find_graphs = cache(_make_graph_finder(loaded, method, combined_prior, parameters, settings.resamples, seed))

    def answer(question: Question) -> Effect:
        graphs, origin = find_graphs()
        return answer_over_graphs(question, graphs, origin)

    notes = []
    if determined := [column.name for column in get_determined_columns(loaded)]:
        notes.append(
            f"Other columns determine {quote_names(determined)}, which can hide edges from the method. The interval "
            "does not allow for that: `exclude` what is redundant, or give a `graph`."
        )
    return GraphSource(loaded, answer, selected=(), notes=notes)


def _make_graph_finder(
    dataset: Dataset,
    method_or_name: str | Method,
    prior: Prior | None,
    parameters: Mapping[str, Any],
    resamples: int,
    seed: int,
) -> Callable[[], tuple[Counter[Graph], str]]:
    """Check the method, and return a function that gives the graphs it leaves possible and where they come from."""
    method = find_method(method_or_name)
    name = get_method_name(method_or_name)
    if method.waits or parameters.get("ask"):
        raise InputError(
            f"{name!r} asks questions as it runs, so it is not run here. Give its result as the `graph`, or as the "
            "`prior` of 'calibrated'."
        )
    prepared = prepare_chosen_run(dataset, method_or_name, prior, parameters)
    is_series = dataset.design.steps is not None
    dataset = sort_columns_canonically(dataset)

    def run_on_resample(resample: Dataset, resample_seed: int) -> Result:
        resample_prior = drop_half_of_beliefs(prior, resample_seed) if prior else prior
        return run_method(method, resample_prior, prepared.parameters, Context(resample, resample_seed))

    def find_graphs() -> tuple[Counter[Graph], str]:
        result = run_method(method, prior, prepared.parameters, Context(dataset, seed))
        # Graphs that are drawn edge by edge have no hidden causes, so a method that allows for those is resampled.
        if result.probabilities is not None and not result.graph.ancestral_kind:
            graphs = draw_graphs(dataset.names, result.probabilities, is_series, seed)
            return graphs, f"graphs drawn from the edge probabilities of {name!r}"
        resampling = "blocks" if is_series else prepared.tags.resampling
        graphs = discover_in_resamples(run_on_resample, dataset, resampling, resamples, seed)
        return graphs, f"the graphs that {name!r} finds in {resamples:,} resamples"

    return find_graphs
