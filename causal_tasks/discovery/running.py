"""Running any method on any data, with the checks and guarantees that they all share."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import remove_group_effects
from causal_tasks.discovery.bootstrap import bootstrap
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.edge_evidence import add_evidence
from causal_tasks.discovery.method import Method, MethodParameters
from causal_tasks.discovery.preparation import PreparedRun
from causal_tasks.discovery.results.checks import checked_files, checked_result
from causal_tasks.discovery.results.lagged_edges import LAGS_FILE, lags_csv
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import OnSeries
from causal_tasks.errors import InputError
from causal_tasks.names import compute_canonical_order
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior, Reason
from causal_tasks.priors.reasons import REASONS_FILE, format_reasons_csv, select_first_reasons
from causal_tasks.runtime.global_generators import seed_global_generators


class TimedResult(NamedTuple):
    """This is a run's result, with the seconds that the method itself took."""

    result: Result
    seconds: float


def execute_run(
    run: PreparedRun,
    prior: Prior | None,
    context: Context,
    untimed: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> TimedResult:
    """Warm the run up, run its method, and add what the data say about each edge of a hybrid.

    Args:
        run: This comes from `prepare_run`.
        prior: This is the whole prior.
        context: It holds the data and the seed.
        untimed: The warm-up runs in this context manager, so that a caller can keep it out of a time limit.
    """
    if run.tags.warm_up:
        with untimed():
            run.tags.warm_up()
    # `run_method` may centre the data within their groups, but the evidence needs them as they were given.
    evidence_context = replace(context)
    start = time.perf_counter()
    result = run_method(run.method, prior, run.parameters, context)
    seconds = time.perf_counter() - start
    with _thread_pools(run.method).limit(limits=1):
        return TimedResult(add_evidence(result, run.method, prior, run.parameters, evidence_context), seconds)


def in_canonical_order(dataset: Dataset) -> Dataset:
    """The data as every method sees it, so that none can depend on the order of the columns."""
    return dataset.select(compute_canonical_order(dataset.names))


def run_method(method: Method, prior: Prior | None, parameters: MethodParameters, context: Context) -> Result:
    """Run on one thread: threads reorder sums, and a result must not depend on the number of cores."""
    is_series = context.dataset.design.steps is not None
    if not is_series and "group" not in method.handles:
        context.dataset = remove_group_effects(context.dataset)
    constraints = Constraints(prior, context.dataset.variables)
    with _thread_pools(method).limit(limits=1):
        if parameters.bootstrap:
            once = partial(_run_once, method, prior, parameters)
            resampling = method.get_tags(parameters, context.dataset).resampling
            result = bootstrap(once, context, parameters.bootstrap, "blocks" if is_series else resampling, constraints)
        else:
            result = _run_once(method, prior, parameters, context)
        notes = parameters.series(context).notes if is_series and isinstance(parameters, OnSeries) else []
    notes = [*notes, *result.notes, *_caveats(result, constraints)]
    files = {**result.files, LAGS_FILE: lags_csv(result.lags).encode()} if result.lags else result.files
    if reasons := select_first_reasons(
        Reason(*map(str, each)) for each in (*result.reasons, *((prior and prior.reasons) or ()))
    ):
        files = {**files, REASONS_FILE: format_reasons_csv(reasons, result.graph)}
    return replace(result, notes=notes or (), files=files, reasons=reasons)


def _caveats(result: Result, constraints: Constraints) -> Iterator[str]:
    if untested := result.metrics.get("untested"):
        yield f"{untested:,.0f} tests had too few complete rows and were not made, so some edges may stand untested."
    if constraints and (broken := constraints.find_violations(result.graph)):
        cause, effect = broken[0]
        yield f"The graph breaks {len(broken)} of the prior's constraints, first on {cause!r} --> {effect!r}."


def _run_once(method: Method, prior: Prior | None, parameters: MethodParameters, context: Context) -> Result:
    try:
        with seed_global_generators(context.seed, "method"):
            result = method.run(context.dataset, prior, parameters, context)
    except SystemExit as error:
        raise InputError(f"The method called sys.exit({error.code!r}), and gave no result.") from error
    if not isinstance(result, Result):
        raise TypeError(f"A method must return a causal_tasks.Result, got {type(result).__name__}.")
    result = checked_result(result, context.dataset.variables)
    return replace(result, steps=tuple(context.steps), files=checked_files({**context.files, **result.files}))


@cache
def _thread_pools(method: Method) -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small trial, and only a new method loads more."""
    return ThreadpoolController()
