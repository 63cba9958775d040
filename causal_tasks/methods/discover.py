"""This module is the entry point of discovery outside a sweep: one table, one method and one graph."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import describe_autocorrelation
from causal_tasks.data.loading.user_table import make_user_table
from causal_tasks.data.loading.variables import Variables
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.preparation import (
    PreparedRun,
    prepare_run,
)
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.running import execute_run, in_canonical_order
from causal_tasks.discovery.services import Services
from causal_tasks.discovery.shared_parameters import OnSeries
from causal_tasks.methods.default_method import choose_method
from causal_tasks.methods.registry import find_method, get_method_name
from causal_tasks.parameters import validate
from causal_tasks.priors.combination import TIERS_LABEL, build_tier_prior, combine_priors
from causal_tasks.priors.conversion import PriorLike, resolve_prior_sources
from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import check_seed
from causal_tasks.runtime.progress import display_progress
from causal_tasks.runtime.workers import make_local_workers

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
    table = make_user_table(
        frame, exclude=exclude, missing=missing, time=time, group=group, intervened=intervened, types=types, tiers=tiers
    )
    table, dataset = table.load_variables()
    sources = resolve_prior_sources(prior, dataset.variables, table.left_out)
    has_beliefs = any(not source.is_only_constraints for source in sources.values())
    return discover_in(
        dataset,
        method or choose_method(dataset, parameters, has_beliefs),
        sources,
        seed,
        parameters,
        build_tier_prior(table.variables.tiers, dataset.variables, table.left_out),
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
    """Do what `discover` does, for a table that is already loaded.

    Args:
        dataset: This is the table.
        chosen: This is the method or its name.
        prior: This is one prior, or several by the names that messages call them.
        seed: Everything random derives from it.
        parameters: These are the method's parameters, and any LLM options.
        tiers: These constraints join the prior. They do not keep a method from asking an LLM for its own prior.
        cpus: The run may use this many processes.
    """
    method = find_method(chosen)
    context = Context(in_canonical_order(dataset), check_seed(seed))
    parameters = dict(parameters)
    if "cpus" not in method.parameters.model_fields:
        cpus = parameters.pop("cpus", cpus)
    workers = make_local_workers(cpus)
    sources = {"the prior": prior} if isinstance(prior, Prior) else prior or {}
    known = combine_priors({**sources, TIERS_LABEL: tiers})
    if method.waits or (method.takes_expert and parameters.get("ask")):
        return _discover_with_questions(dataset, chosen, known, bool(sources), parameters, context)
    run = prepare_chosen_run(dataset, chosen, known, parameters)
    _warn_of_time(run, dataset)
    with display_progress() as progress:
        context.services = Services(workers=workers, progress=progress)
        return execute_run(run, known, context).result


def prepare_chosen_run(
    dataset: Dataset,
    chosen: str | Method,
    prior: Prior | None,
    parameters: Mapping[str, Any],
    expects_beliefs: bool = False,
) -> PreparedRun:
    """Look the method up, validate its parameters, and call `prepare_run`."""
    method = find_method(chosen)
    name = get_method_name(chosen)
    validated = validate(method.parameters, parameters, f"method {name!r}")
    return prepare_run(name, method, validated, dataset, prior, expects_beliefs)


def _discover_with_questions(
    dataset: Dataset,
    chosen: str | Method,
    known: Prior | None,
    has_prior: bool,
    parameters: Mapping[str, Any],
    context: Context,
) -> Result:
    """Run a method that may ask an LLM or an expert."""
    # Most runs ask nothing, and these modules take time to import.
    from causal_tasks.discovery.llm_options import Consulting, expert_among, with_asked
    from causal_tasks.llm.prompts.topic import build_topic

    method = find_method(chosen)
    option_names = set(Consulting.model_fields)
    if not method.takes_prompt:
        option_names.remove("prompt")
    given_options = {key: value for key, value in parameters.items() if key in option_names}
    own = {key: value for key, value in parameters.items() if key not in option_names}
    expert = None
    if method.takes_expert:
        own, expert = expert_among(own, dataset.variables)
    run = prepare_chosen_run(dataset, chosen, known, own)
    _warn_of_time(run, dataset)

    options = validate(Consulting, given_options, f"method {run.name!r}")
    described = Variables(domain=options.domain, descriptions=options.descriptions or {})
    topic = build_topic(dataset.variables, described, is_series=dataset.design.steps is not None)
    asked, topic = options.prior_for(run.name, method.get_llm_use(run.parameters), has_prior, topic, known)
    prior = combine_priors({"the LLM": asked.prior if asked else None, TIERS_LABEL: known})
    with options.services(topic, expert) as context.services:
        result = execute_run(run, prior, context).result
    if asked is None:
        return result
    transcript = [*asked.transcript, *result.transcript]
    return replace(result, metrics=with_asked(result.metrics, asked.metrics), transcript=transcript)


def _warn_of_time(run: PreparedRun, dataset: Dataset) -> None:
    """Warn of a table that looks like a time series, or is meant as one, but was not given as one."""
    if dataset.design.steps is None and isinstance(run.parameters, OnSeries) and run.parameters.max_lag:
        _logger.warning("`max_lag` has no effect on a table without `time`. Give `time` its column, or `time: rows`.")
    elif run.ignores_row_order and (warning := describe_autocorrelation(dataset)):
        _logger.warning("%s", warning)
