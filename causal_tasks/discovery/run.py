"""Running any method on any data, with the checks and guarantees that they all share."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd
from threadpoolctl import ThreadpoolController

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import autocorrelation_warning
from causal_tasks.data.design.groups import within_groups
from causal_tasks.data.given import given_table
from causal_tasks.data.variables import Variables
from causal_tasks.discovery.bootstrap import bootstrap
from causal_tasks.discovery.constraints import Constraints
from causal_tasks.discovery.default_method import choose_method
from causal_tasks.discovery.evidence.of_results import add_evidence
from causal_tasks.discovery.families import OnSeries
from causal_tasks.discovery.method import Context, Method, MethodParameters, Result
from causal_tasks.discovery.registry import find_method, method_name
from causal_tasks.discovery.result_checks import checked_files, checked_result
from causal_tasks.discovery.services import Services
from causal_tasks.discovery.suitability import (
    check_data_use,
    check_has_prior,
    check_prior_use,
    check_takes_beliefs,
    check_truth_use,
    takes_expert,
)
from causal_tasks.discovery.temporal.summary import LAGS_FILE, lags_csv
from causal_tasks.errors import InputError
from causal_tasks.global_generators import seed_global_generators
from causal_tasks.names import canonical_order
from causal_tasks.parameters import validate
from causal_tasks.priors.combination import TIERS, combined, prior_of_tiers
from causal_tasks.priors.given import PriorLike, sources_over
from causal_tasks.priors.prior import Prior, Reason
from causal_tasks.priors.reasons import REASONS_FILE, first_of_each, reasons_csv
from causal_tasks.progress import shown_progress
from causal_tasks.randomness import check_seed
from causal_tasks.workers import local_workers

_logger = logging.getLogger(__name__)


def discover(
    frame: pd.DataFrame,
    method: str | Method | None = None,
    prior: PriorLike | None = None,
    seed: int = 0,
    *,
    exclude: str | Sequence[str] = (),
    missing: str = "error",
    types: Mapping[str, str] | None = None,
    tiers: Sequence[Sequence[str]] = (),
    time: str | None = None,
    group: str | None = None,
    intervened: str | None = None,
    **parameters: Any,
) -> Result:
    """Find a causal graph among the columns of `frame`.

    Args:
        frame: One row for each observation.
        method: A built-in method's name, a `Method`, or `module:name` for your own. By default it is `calibrated`,
            or PC if only PC takes the settings or the table.
        prior: A `Prior`, the path of a prior file, rows of `(cause, effect[, probability[, constraint]])`, or a
            mapping of `(cause, effect)` to probability; or any form of a graph. A list of several is combined.
            A method that takes no prior takes one that has only required and forbidden edges.
        seed: For all that is random.
        exclude: Columns to leave out. IDs and constant columns are left out too, with a warning.
        missing: `error`, `drop`, `impute` or `testwise`.
        types: `continuous` or `categorical`, by column.
        tiers: Lists of columns. Nothing causes a column of an earlier tier. `*` stands for all other columns.
        time: The column that orders a time series, or `rows`. The graph is then its summary graph.
        group: The column that separates series, sites or batches.
        intervened: The column that names the variable set in each row; several are joined by `+`.
        **parameters: The method's own, and `cpus`: processes for a run's tests, resamples or restarts, which never
            change its result. `cma` also takes `llm`, `domain`, `descriptions`, `prompt`, `workspace` and `offline`, as
            `elicit` does, and `retrieval`. So does `calibrated` with `ask`, whose `expert` is `me`, `llm` or any form
            of a prior.

    Returns:
        The graph, with whatever else the method gives.

    Raises:
        InputError: For a table or prior that cannot be used, or an unknown method or parameter.

    Example:
        >>> causal_tasks.discover(frame, "pc_prior", prior=[("x", "y")]).graph.arrows
        [('x', 'y'), ('y', 'z')]
    """
    table = given_table(
        frame, exclude=exclude, missing=missing, time=time, group=group, intervened=intervened, types=types, tiers=tiers
    )
    table, dataset = table.load_variables()
    sources = sources_over(prior, dataset.variables, table.left_out)
    has_beliefs = any(not source.is_only_constraints for source in sources.values())
    return discover_in(
        dataset,
        method or choose_method(dataset, parameters, has_beliefs),
        sources,
        seed,
        parameters,
        prior_of_tiers(table.variables.tiers, dataset.variables, table.left_out),
    )


def discover_in(
    dataset: Dataset,
    chosen: str | Method,
    prior: Prior | Mapping[str, Prior] | None,
    seed: int,
    parameters: Mapping[str, Any],
    tiers: Prior | None = None,
    cpus: int = 1,
) -> Result:
    """`prior` may be several, by what to call them. `tiers` alone do not keep a method from asking for its own."""
    name = method_name(chosen)
    method, context = find_method(chosen), Context(in_canonical_order(dataset), check_seed(seed))
    if "cpus" in parameters and "cpus" not in method.parameters.model_fields:
        parameters, cpus = {key: value for key, value in parameters.items() if key != "cpus"}, parameters["cpus"]
    workers = local_workers(cpus)
    sources = {"the prior": prior} if isinstance(prior, Prior) else prior or {}
    known = combined({**sources, TIERS: tiers})
    if not method.waits and not (takes_expert(method) and parameters.get("ask")):
        settings = checked_settings(dataset, chosen, known, parameters)
        warn_of_time(dataset, settings)
        with shown_progress() as progress:
            context.services = Services(workers=workers, progress=progress)
            return _run_with_evidence(method, known, settings, context)
    from causal_tasks.discovery.consulting import Consulting, expert_among, takes_prompt, with_asked
    from causal_tasks.llm.topic import topic_of

    keywords = {key: value for key, value in parameters.items() if key in Consulting.model_fields}
    keywords = {key: value for key, value in keywords.items() if key != "prompt" or takes_prompt(method)}
    own = {key: value for key, value in parameters.items() if key not in keywords}
    own, expert = expert_among(own, dataset.variables) if takes_expert(method) else (own, None)
    settings = checked_settings(dataset, chosen, known, own)
    warn_of_time(dataset, settings)
    consulting = validate(Consulting, keywords, f"method {name!r}")
    described = Variables(domain=consulting.domain, descriptions=consulting.descriptions or {})
    topic = topic_of(dataset.variables, described, is_series=dataset.design.steps is not None)
    asked, topic = consulting.prior_for(name, settings, bool(sources), topic, known)
    with consulting.services(topic, expert) as context.services:
        result = _run_with_evidence(
            method, combined({"the LLM": asked.prior if asked else None, TIERS: known}), settings, context
        )
    if asked is None:
        return result
    transcript = [*asked.transcript, *result.transcript]
    return replace(result, metrics=with_asked(result.metrics, asked.metrics), transcript=transcript)


def _run_with_evidence(method: Method, prior: Prior | None, parameters: MethodParameters, context: Context) -> Result:
    given = replace(context)
    return judge_result(run_method(method, prior, parameters, context), method, prior, parameters, given)


def judge_result(
    result: Result, method: Method, prior: Prior | None, parameters: MethodParameters, context: Context
) -> Result:
    """Do what `add_evidence` does, on one thread. The `context` must have the data from before `run_method`."""
    with _thread_pools(method).limit(limits=1):
        return add_evidence(result, method, prior, parameters, context)


def checked_settings(
    dataset: Dataset, chosen: str | Method, prior: Prior | None, parameters: Mapping[str, Any], will_ask: bool = False
) -> MethodParameters:
    """`will_ask` says that an LLM's prior is yet to join `prior`."""
    method, name = find_method(chosen), method_name(chosen)
    settings = validate(method.parameters, parameters, f"method {name!r}").adapt_to(dataset)
    check_has_prior(name, method, will_ask or prior is not None)
    if will_ask:
        check_takes_beliefs(name, method)
    if prior is not None:
        check_prior_use(name, method, settings, prior, dataset)
    check_truth_use(name, method, None)
    check_data_use(name, method, settings, dataset)
    return settings


def warn_of_time(dataset: Dataset, settings: MethodParameters) -> None:
    """Warn of a table that looks like a time series, or is meant as one, but was not given as one."""
    if dataset.design.steps is None and isinstance(settings, OnSeries) and settings.max_lag:
        _logger.warning("`max_lag` has no effect on a table without `time`. Give `time` its column, or `time: rows`.")
    elif settings.resampling() != "blocks" and (warning := autocorrelation_warning(dataset)):
        _logger.warning("%s", warning)


def in_canonical_order(dataset: Dataset) -> Dataset:
    """The data as every method sees it, so that none can depend on the order of the columns."""
    return dataset.select(canonical_order(dataset.names))


def run_method(method: Method, prior: Prior | None, parameters: MethodParameters, context: Context) -> Result:
    """Run on one thread: threads reorder sums, and a result must not depend on the number of cores."""
    is_series = context.dataset.design.steps is not None
    if not is_series and "group" not in method.handles:
        context.dataset = within_groups(context.dataset)
    constraints = Constraints(prior, context.dataset.variables)
    with _thread_pools(method).limit(limits=1):
        if parameters.bootstrap:
            once, resampling = partial(_run_once, method, prior, parameters), parameters.resampling()
            result = bootstrap(once, context, parameters.bootstrap, "blocks" if is_series else resampling, constraints)
        else:
            result = _run_once(method, prior, parameters, context)
        notes = parameters.series(context).notes if is_series and isinstance(parameters, OnSeries) else []
    notes = [*notes, *result.notes, *_caveats(result, constraints)]
    files = {**result.files, LAGS_FILE: lags_csv(result.lags).encode()} if result.lags else result.files
    if reasons := first_of_each(
        Reason(*map(str, each)) for each in (*result.reasons, *((prior and prior.reasons) or ()))
    ):
        files = {**files, REASONS_FILE: reasons_csv(reasons, result.graph)}
    return replace(result, notes=notes or (), files=files, reasons=reasons)


def _caveats(result: Result, constraints: Constraints) -> Iterator[str]:
    if untested := result.metrics.get("untested"):
        yield f"{untested:,.0f} tests had too few complete rows and were not made, so some edges may stand untested."
    if constraints and (broken := constraints.broken_by(result.graph)):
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
