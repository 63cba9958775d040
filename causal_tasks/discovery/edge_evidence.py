"""This module finds what the data alone say about a hybrid's edges, and about those that its prior states."""

from dataclasses import replace

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method, MethodParameters
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import TimeSeriesParameters
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.verdicts import UNTESTED
from causal_tasks.independence.imputation import draw_informative_gaps
from causal_tasks.independence.pair_evidence.pairs import PairTests
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.progress import track

# A prior states an edge if it gives it at least this probability.
_MIN_STATED_PROBABILITY = 0.5


def share_pair_tests(parameters: MethodParameters, context: Context) -> PairTests:
    """Return the tests of pairs of columns, which all runs on the context's data share. Images are left out.

    Raises:
        InputError: If the data are a series that is too short for its lags.
    """
    dataset = context.dataset
    if dataset.design.steps is None:
        table = Dataset(dataset.names, dataset.values, dataset.levels, design=dataset.design)
        return context.shared("pair tests", lambda: PairTests(draw_informative_gaps(table)))
    if isinstance(parameters, TimeSeriesParameters):
        return context.shared(
            f"pair tests of {parameters.series_label}", lambda: PairTests(parameters.share_series(context))
        )
    return context.shared("pair tests", lambda: PairTests(Series(dataset)))


def compute_edge_verdicts(
    graph: Graph, prior: Prior | None, parameters: MethodParameters, context: Context
) -> dict[Pair, str]:
    """Return the verdict on each edge of the graph, and on each edge that the prior states."""
    pairs = {edge[:2] for edge in graph.edges}
    if prior:
        pairs.update(prior.stated(_MIN_STATED_PROBABILITY))
    positions = {name: position for position, name in enumerate(context.dataset.names)}
    verdicts = dict.fromkeys(sorted(pairs), UNTESTED)
    # An image has no position among the columns.
    testable = [(source, target) for source, target in verdicts if source in positions and target in positions]
    if not testable:
        return verdicts
    try:
        tests = share_pair_tests(parameters, context)
    except InputError:
        return verdicts
    for source, target in track("Testing the graph's edges", testable):
        verdicts[source, target] = tests.test(positions[source], positions[target]).verdict
    return verdicts


def add_evidence(
    result: Result, method: Method, prior: Prior | None, parameters: MethodParameters, context: Context
) -> Result:
    """Give a hybrid's result its `evidence`, unless the method gave its own.

    Any method counts as a hybrid if it takes a prior, or if it was made to keep required edges.

    Args:
        result: The result that the method returned.
        method: The method, which says whether it takes a prior.
        prior: The prior that the method was given.
        parameters: The method's parameters, which say how a series is read.
        context: A context that holds the data as they were given, before any centring within groups.
    """
    is_hybrid = method.prior != "none" or bool(prior and prior.constrained("required"))
    if result.evidence or not is_hybrid:
        return result
    return replace(result, evidence=compute_edge_verdicts(result.graph, prior, parameters, context))
