"""The verdicts of the data on a hybrid's edges, and on those that its prior states."""

from dataclasses import replace

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method, MethodParameters
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import OnSeries
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.verdicts import UNTESTED
from causal_tasks.independence.imputation import draw_informative_gaps
from causal_tasks.independence.pair_evidence.pairs import PairTests
from causal_tasks.priors.prior import Prior

_STATED = 0.5


def share_tests(parameters: MethodParameters, context: Context) -> PairTests:
    """Return the tests of the context's data, which all runs on them share.

    Raises:
        InputError: For a series that is too short for its lags.
    """
    dataset = context.dataset
    if dataset.design.steps is None:
        table = Dataset(dataset.names, dataset.values, dataset.levels, design=dataset.design)
        return context.shared("pair tests", lambda: PairTests(draw_informative_gaps(table)))
    if isinstance(parameters, OnSeries):
        return context.shared(f"pair tests of {parameters.series_label}", lambda: PairTests(parameters.series(context)))
    return context.shared("pair tests", lambda: PairTests(Series(dataset)))


def judge_edges(graph: Graph, prior: Prior | None, parameters: MethodParameters, context: Context) -> dict[Pair, str]:
    """Return the verdict on each edge of the graph, and on each edge that the prior states."""
    pairs = sorted({*(edge[:2] for edge in graph.edges), *(prior.stated(_STATED) if prior else ())})
    positions = {name: position for position, name in enumerate(context.dataset.names)}
    verdicts = dict.fromkeys(pairs, UNTESTED)
    # An image has no position among the columns.
    testable = [pair for pair in pairs if positions.keys() >= set(pair)]
    if not testable:
        return verdicts
    try:
        tests = share_tests(parameters, context)
    except InputError:
        return verdicts
    return verdicts | {(a, b): tests.test(positions[a], positions[b]).verdict for a, b in testable}


def add_evidence(
    result: Result, method: Method, prior: Prior | None, parameters: MethodParameters, context: Context
) -> Result:
    """Give a hybrid's result its `evidence`, unless the method gave its own.

    Any method counts as a hybrid if it takes a prior, or if it was made to keep required edges.

    Args:
        result: What the method found.
        method: The method.
        prior: The prior that it was given.
        parameters: Its settings, which say how a series is read.
        context: It must hold the data as they were given, with their groups.
    """
    is_hybrid = method.prior != "none" or bool(prior and prior.constrained("required"))
    if result.evidence or not is_hybrid:
        return result
    return replace(result, evidence=judge_edges(result.graph, prior, parameters, context))
