"""Running any method on any data, with the checks and guarantees that they all share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import ThreadpoolController

from causal_tasks.data.checks import EXCLUDE_IT
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.frames import dataset_from_frame
from causal_tasks.data.tables import TableOptions
from causal_tasks.data.variables import Variables
from causal_tasks.discovery.bootstrap import bootstrap
from causal_tasks.discovery.method import Context, Method, MethodParameters, Result
from causal_tasks.discovery.registry import find_method
from causal_tasks.discovery.result_checks import checked_files, checked_result
from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.names import canonical_order
from causal_tasks.parameters import validate
from causal_tasks.priors.files import read_prior
from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import check_seed

PriorLike = Prior | str | os.PathLike[str] | Mapping[Pair, Any] | Iterable[Sequence[Any]]


def discover(
    frame: pd.DataFrame,
    method: str = "pc",
    prior: PriorLike | None = None,
    seed: int = 0,
    *,
    exclude: str | Sequence[str] = (),
    missing: str = "error",
    types: Mapping[str, str] | None = None,
    **parameters: Any,
) -> Result:
    """Find a causal graph among the columns of `frame`.

    Args:
        frame: One row for each observation.
        method: A built-in method's name, or `module:name` for your own.
        prior: A `Prior`, the path of a prior file, rows of `(cause, effect[, probability[, constraint]])`, or a
            mapping of `(cause, effect)` to probability.
        seed: For all that is random.
        exclude: Columns to leave out.
        missing: `error`, `drop` or `impute`.
        types: `continuous` or `categorical`, by column.
        **parameters: The method's own. `cma` also takes `llm`, `domain`, `descriptions`, `workspace` and `offline`,
            as `elicit` does, and `retrieval`.

    Returns:
        The graph, with whatever else the method gives.

    Raises:
        InputError: For a table or prior that cannot be used, or an unknown method or parameter.

    Example:
        >>> causal_tasks.discover(frame, "pc_prior", prior=[("x", "y")]).graph.arrows
        [('x', 'y'), ('y', 'z')]
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"`frame` must be a pandas DataFrame, got {type(frame).__name__}.")
    options = validate(TableOptions, {"exclude": exclude, "missing": missing}, "the table's options")
    declared = validate(Variables, {"types": {str(name): kind for name, kind in (types or {}).items()}}, "the table")
    dataset = dataset_from_frame(frame, options.exclude, options.missing, declared.types)
    fitted = None if prior is None else _as_prior(prior).for_columns(dataset.variables, options.exclude)
    return discover_in(dataset, method, fitted, seed, parameters)


def discover_in(dataset: Dataset, name: str, prior: Prior | None, seed: int, parameters: Mapping[str, Any]) -> Result:
    method, context = find_method(name), Context(in_canonical_order(dataset), check_seed(seed))
    if not method.waits:
        return run_method(method, prior, checked_settings(dataset, name, prior is not None, parameters), context)
    from causal_tasks.discovery.consulting import Consulting, with_asked
    from causal_tasks.llm.topic import topic_of

    keywords = {key: value for key, value in parameters.items() if key in Consulting.model_fields}
    own = {key: value for key, value in parameters.items() if key not in keywords}
    settings = checked_settings(dataset, name, prior is not None, own)
    consulting = validate(Consulting, keywords, f"method {name!r}")
    topic = topic_of(dataset.variables, Variables(domain=consulting.domain, descriptions=consulting.descriptions or {}))
    asked = consulting.prior_for(name, settings, prior is not None, topic)
    with consulting.services(topic) as context.services:
        result = run_method(method, asked.prior if asked else prior, settings, context)
    if asked is None:
        return result
    transcript = [*asked.transcript, *result.transcript]
    return replace(result, metrics=with_asked(result.metrics, asked.metrics), transcript=transcript)


def checked_settings(dataset: Dataset, name: str, has_prior: bool, parameters: Mapping[str, Any]) -> MethodParameters:
    method = find_method(name)
    settings = validate(method.parameters, parameters, f"method {name!r}")
    check_prior_use(name, method, has_prior)
    check_truth_use(name, method, None)
    check_data_use(name, method, settings, dataset)
    return settings


def check_data_use(name: str, method: Method, settings: MethodParameters, dataset: Dataset) -> None:
    if dataset.images and not method.takes_images:
        raise InputError(f"The data have images ({quoted(dataset.images)}), which {name!r} cannot use. {EXCLUDE_IT}")
    settings.check_data(dataset)


def check_prior_use(name: str, method: Method, has_prior: bool) -> None:
    if method.prior == "required" and not has_prior:
        raise InputError(f"The method {name!r} needs a prior. Give it one.")
    if method.prior == "none" and has_prior:
        raise InputError(f"The method {name!r} takes no prior. Leave it out, or use 'calibrated' or 'pc_prior'.")


def check_truth_use(name: str, method: Method, truth: Graph | None) -> None:
    if method.oracle and (truth is None or truth.is_partial or not truth.is_dag):
        raise InputError(f"The oracle {name!r} runs only in a sweep, on data whose whole true DAG is known.")


def in_canonical_order(dataset: Dataset) -> Dataset:
    """The data as every method sees it, so that none can depend on the order of the columns."""
    return dataset.select(canonical_order(dataset.names))


def run_method(method: Method, prior: Prior | None, parameters: MethodParameters, context: Context) -> Result:
    """Run on one thread: threads reorder sums, and a result must not depend on the number of cores."""
    with _thread_pools(method).limit(limits=1):
        if parameters.bootstrap:
            once = partial(_run_once, method, prior, parameters)
            return bootstrap(once, context, parameters.bootstrap, parameters.resampling())
        return _run_once(method, prior, parameters, context)


def _run_once(method: Method, prior: Prior | None, parameters: MethodParameters, context: Context) -> Result:
    result = method.run(context.dataset, prior, parameters, context)
    if not isinstance(result, Result):
        raise TypeError(f"A method must return a causal_tasks.Result, got {type(result).__name__}.")
    result = checked_result(result, context.dataset.variables)
    return replace(result, steps=tuple(context.steps), files=checked_files({**context.files, **result.files}))


@cache
def _thread_pools(method: Method) -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small trial, and only a new method loads more."""
    return ThreadpoolController()


def _as_prior(prior: PriorLike) -> Prior:
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, str | os.PathLike):
        return read_prior(Path(prior))
    beliefs: Any = prior
    return Prior(beliefs.to_dict() if isinstance(prior, pd.Series) else beliefs)
