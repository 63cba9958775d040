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
from causal_tasks.discovery.preparation import PreparedRun, prepare_run
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.running import execute_run, sort_columns_canonically
from causal_tasks.discovery.services import Services
from causal_tasks.discovery.shared_parameters import TimeSeriesParameters
from causal_tasks.methods.default_method import choose_method
from causal_tasks.methods.registry import find_method, get_method_name
from causal_tasks.parameters import validate
from causal_tasks.priors.combination import TIERS_LABEL, build_tier_prior, combine_priors
from causal_tasks.priors.conversion import PriorLike, resolve_prior_sources
from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import check_seed
from causal_tasks.runtime.progress import display_progress, pause_progress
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
    """Find a causal graph among the columns of a table.

    The table is the only argument that is needed. Give `prior` or `tiers` for what you already know about the graph,
    and `time`, `group` or `intervened` if the rows are not independent observations of one system.

    Args:
        frame: The data, with a row for each observation and a column for each variable.
        method: The name of a built-in method, a `Method`, or `module:name` for a method of your own. The default is
            `calibrated`, or PC if only PC takes the given parameters or the table.
        prior: What you believe about the edges. This can be a `Prior`, the path of a prior file, rows of
            `(cause, effect[, probability[, constraint]])`, a mapping from `(cause, effect)` to a probability, or a
            graph in any form. A list of several priors is combined. A method that takes no prior still takes one
            that has only required and forbidden edges.
        seed: The seed from which every random choice derives.
        exclude: The columns to leave out. Columns of IDs and constant columns are left out too, with a warning.
        missing: What to do about missing values: refuse the table (`error`), `drop` the incomplete rows, `impute` the
            values, or let each test use the rows that are complete for it (`testwise`).
        types: The type of each column whose type should not be inferred: `continuous` or `categorical`.
        tiers: Lists of columns in causal order, so that nothing causes a column of an earlier tier. `*` stands for
            all columns that are not listed.
        time: The column that orders a time series, or `rows` if the rows are in order already. The result is then
            the summary graph, in which an edge stands for an effect at any lag.
        group: The column that separates series, sites or batches.
        intervened: The column that names the variable that was set in each row. Several names are joined by `+`.
        **parameters: The method's own parameters, such as `alpha` for PC. Every method also takes `cpus`, the number
            of processes for its tests, resamples or restarts, which never changes the result. `cma` takes `llm`,
            `domain`, `descriptions`, `prompt`, `workspace` and `offline`, as `elicit` does, and `retrieval`. So does
            `calibrated` with `ask`, whose `expert` is `me`, `llm` or a prior in any form.

    Returns:
        A `Result`, which holds the graph and whatever else the method gives, such as edge probabilities.

    Raises:
        InputError: If the table or the prior cannot be used, or if the method or a parameter is unknown.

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
    chosen = method or choose_method(dataset, parameters, has_beliefs)
    tier_prior = build_tier_prior(table.variables.tiers, dataset.variables, table.left_out)
    return discover_from_dataset(dataset, chosen, sources, seed, parameters, tier_prior)


def discover_from_dataset(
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
        dataset: The loaded table, with its columns in any order.
        chosen: A `Method`, the name of a built-in method, or `module:name`.
        prior: One prior, or several by the names that messages call them.
        seed: The seed from which every random choice derives.
        parameters: The method's parameters, not yet validated, with any options for its LLM.
        tiers: The constraints of the tiers, which join the prior. Unlike `prior`, they do not keep a method from
            asking an LLM for a prior of its own.
        cpus: The number of processes that the run may use, unless `parameters` gives another.
    """
    method = find_method(chosen)
    context = Context(sort_columns_canonically(dataset), check_seed(seed))
    parameters = dict(parameters)
    if "cpus" not in method.parameters.model_fields:
        cpus = parameters.pop("cpus", cpus)
    workers = make_local_workers(cpus)
    sources = {"the prior": prior} if isinstance(prior, Prior) else prior or {}
    combined_prior = combine_priors({**sources, TIERS_LABEL: tiers})
    work = f"Running {get_method_name(chosen)}"
    asks_expert = method.takes_expert and parameters.get("ask")
    if method.waits or asks_expert:
        # An expert may be the user, whose questions need the screen.
        with pause_progress() if asks_expert else display_progress(work):
            return _discover_with_questions(dataset, chosen, combined_prior, parameters, context, bool(sources))
    run = prepare_chosen_run(dataset, chosen, combined_prior, parameters)
    _warn_about_time(run, dataset)
    with display_progress(work) as progress:
        if workers.count > 1 and method.warm_up:
            # Code is compiled here, where the user can be told of it, and the workers then find it in the cache.
            method.warm_up()
        context.services = Services(workers=workers, progress=progress)
        return execute_run(run, combined_prior, context).result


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
    prior: Prior | None,
    parameters: Mapping[str, Any],
    context: Context,
    has_prior: bool,
) -> Result:
    """Run a method that may ask an LLM or an expert. `has_prior` says whether `prior` holds more than the tiers."""
    # Most runs ask nothing, and these modules take time to import.
    from causal_tasks.discovery.llm_options import LlmOptions, extract_expert_prior, merge_prior_metrics
    from causal_tasks.llm.prompts.topic import build_topic

    method = find_method(chosen)
    option_names = set(LlmOptions.model_fields)
    if not method.takes_prompt:
        option_names.remove("prompt")
    option_values = {key: value for key, value in parameters.items() if key in option_names}
    method_parameters = {key: value for key, value in parameters.items() if key not in option_names}
    expert = None
    if method.takes_expert:
        method_parameters, expert = extract_expert_prior(method_parameters, dataset.variables)
    run = prepare_chosen_run(dataset, chosen, prior, method_parameters)
    _warn_about_time(run, dataset)

    options = validate(LlmOptions, option_values, f"method {run.name!r}")
    variables = Variables(domain=options.domain, descriptions=options.descriptions or {})
    topic = build_topic(dataset.variables, variables, is_series=dataset.design.steps is not None)
    elicited, topic = options.elicit_own_prior(run.name, method.get_llm_use(run.parameters), has_prior, topic, prior)
    whole_prior = combine_priors({"the LLM": elicited.prior if elicited else None, TIERS_LABEL: prior})
    with options.open_services(topic, expert) as services:
        context.services = services
        result = execute_run(run, whole_prior, context).result
    if elicited is None:
        return result
    transcript = [*elicited.transcript, *result.transcript]
    return replace(result, metrics=merge_prior_metrics(result.metrics, elicited.metrics), transcript=transcript)


def _warn_about_time(run: PreparedRun, dataset: Dataset) -> None:
    """Warn of a table that looks like a time series, or is meant as one, but was not given as one."""
    if dataset.design.steps is None and isinstance(run.parameters, TimeSeriesParameters) and run.parameters.max_lag:
        _logger.warning("`max_lag` has no effect on a table without `time`. Give `time` its column, or `time: rows`.")
    elif run.ignores_row_order and (warning := describe_autocorrelation(dataset)):
        _logger.warning("%s", warning)
