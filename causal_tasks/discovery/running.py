"""This module runs any method on any data, with the checks and guarantees that they all share."""

from collections.abc import Callable, Iterator, Sequence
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
from causal_tasks.discovery.results.checks import validate_files, validate_result
from causal_tasks.discovery.results.lagged_edges import LAGS_FILE, format_lags_csv
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import TimeSeriesParameters
from causal_tasks.errors import InputError
from causal_tasks.llm.chat import Chat
from causal_tasks.names import compute_canonical_order
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior, Reason
from causal_tasks.priors.reasons import REASONS_FILE, format_reasons_csv, select_first_reasons
from causal_tasks.runtime.global_generators import seed_global_generators
from causal_tasks.runtime.loading import count_imports, read_working_seconds


class TimedResult(NamedTuple):
    """A `TimedResult` holds a run's result, and the seconds that the method itself took, without loading any code."""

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
        run: The method with its parameters and tags, as `prepare_run` returns them.
        prior: The whole prior, including any beliefs that were elicited after the run was prepared.
        context: The data, the seed and the services of the run.
        untimed: A function that returns the context manager in which the warm-up runs, so that a caller can keep the
            warm-up out of a time limit.
    """
    if run.tags.warm_up:
        with untimed():
            run.tags.warm_up()
    # `run_method` may centre the data within their groups, but the evidence needs them as they were given.
    evidence_context = replace(context)
    with count_imports():
        start = read_working_seconds()
        if context.services.chat:
            result = _run_with_llm(run, prior, context, context.services.chat)
        else:
            result = run_method(run.method, prior, run.parameters, context)
        seconds = read_working_seconds() - start
    with _find_thread_pools(run.method).limit(limits=1):
        result = add_evidence(result, run.method, prior, run.parameters, evidence_context)
    return TimedResult(result, seconds)


def _run_with_llm(run: PreparedRun, prior: Prior | None, context: Context, chat: Chat) -> Result:
    """Run a method that has an LLM, and add the metrics and the transcript of its calls unless it gives its own.

    Raises:
        Blocked: If most of the prompts that it gave to `context.ask` got no usable answer.
    """
    # Most runs ask nothing, and these modules take time to import.
    from causal_tasks.llm.prompts.questions import Questioner, run_until_answered
    from causal_tasks.llm.prompts.recorded_chat import RecordedChat

    dataset = context.dataset

    def run_with_attempts(attempts: int) -> tuple[Result, Questioner]:
        recorded_chat = RecordedChat(chat, attempts)
        context.services = replace(context.services, chat=recorded_chat)
        context.dataset = dataset
        context.steps.clear()
        context.files.clear()
        result = run_method(run.method, prior, run.parameters, context)
        if recorded_chat.error:
            # The method has caught this error, as at a cap, so its graph rests on only some of the replies.
            raise recorded_chat.error
        questioner = recorded_chat.questioner
        if "llm_calls" not in result.metrics:
            result = replace(result, metrics={**result.metrics, **questioner.get_metrics()})
        return replace(result, transcript=result.transcript or tuple(questioner.transcript)), questioner

    return run_until_answered(run_with_attempts)


def sort_columns_canonically(dataset: Dataset) -> Dataset:
    """Return the data with the columns in the order that every method sees, so that none depends on the user's."""
    return dataset.select(compute_canonical_order(dataset.names))


def run_method(method: Method, prior: Prior | None, parameters: MethodParameters, context: Context) -> Result:
    """Run a method on the context's data, once or on resamples, and return its validated result.

    The method runs on one thread, because threads reorder sums and a result must not depend on the number of cores.
    If it does not handle `group`, the context's table is replaced by one that is centred within groups.
    """
    is_series = context.dataset.design.steps is not None
    if not is_series and "group" not in method.handles:
        context.dataset = remove_group_effects(context.dataset)
    constraints = Constraints(prior, context.dataset.variables)
    notes: list[str] = []
    with _find_thread_pools(method).limit(limits=1):
        if parameters.bootstrap:
            run_once = partial(_run_once, method, prior, parameters)
            tags = method.get_tags(parameters, context.dataset)
            resampling = "blocks" if is_series else tags.resampling
            result = bootstrap(run_once, context, parameters.bootstrap, resampling, constraints)
        else:
            result = _run_once(method, prior, parameters, context)
        if is_series and isinstance(parameters, TimeSeriesParameters):
            notes += parameters.share_series(context).notes
    notes += result.notes
    notes += _describe_caveats(result, constraints)

    reasons = _collect_reasons(result, prior)
    files = dict(result.files)
    if result.lags:
        files[LAGS_FILE] = format_lags_csv(result.lags).encode()
    if reasons:
        files[REASONS_FILE] = format_reasons_csv(reasons, result.graph)
    return replace(result, notes=notes or (), files=files, reasons=reasons)


def _collect_reasons(result: Result, prior: Prior | None) -> Sequence[Reason]:
    """Return one reason for each edge. The method's own reason comes before that of its prior."""
    reasons = list(result.reasons)
    if prior and prior.reasons:
        reasons += prior.reasons
    return select_first_reasons(Reason(*map(str, reason)) for reason in reasons)


def _describe_caveats(result: Result, constraints: Constraints) -> Iterator[str]:
    """Yield a note on tests that could not be made, and one on constraints that the graph breaks."""
    if untested := result.metrics.get("untested"):
        yield f"{untested:,.0f} tests had too few complete rows and were not made, so some edges may stand untested."
    violations = constraints.find_violations(result.graph) if constraints else []
    if violations:
        cause, effect = violations[0]
        yield f"The graph breaks {len(violations)} of the prior's constraints, first on {cause!r} --> {effect!r}."


def _run_once(method: Method, prior: Prior | None, parameters: MethodParameters, context: Context) -> Result:
    """Call the method with the global generators seeded, and add the steps and files that it reported."""
    try:
        with seed_global_generators(context.seed, "method"):
            result = method.run(context.dataset, prior, parameters, context)
    except SystemExit as error:
        raise InputError(f"The method called sys.exit({error.code!r}), and gave no result.") from error
    if not isinstance(result, Result):
        raise TypeError(f"A method must return a causal_tasks.Result, got {type(result).__name__}.")
    result = validate_result(result, context.dataset.variables)
    return replace(result, steps=tuple(context.steps), files=validate_files({**context.files, **result.files}))


@cache
def _find_thread_pools(method: Method) -> ThreadpoolController:
    """Return a controller of the loaded libraries' thread pools.

    Finding the libraries takes longer than a small trial. Only a new method loads more, so it is done once for each.
    """
    return ThreadpoolController()
