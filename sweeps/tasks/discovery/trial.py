"""This module runs one method on one data set."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from causal_tasks.data.design.checks import describe_autocorrelation
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.llm_options import merge_prior_metrics, sum_prior_metrics
from causal_tasks.discovery.method import Method, MethodParameters
from causal_tasks.discovery.preparation import PreparedRun
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.running import execute_run
from causal_tasks.discovery.services import Services as MethodServices
from causal_tasks.evaluation.data_metrics import MetricInputs
from causal_tasks.evaluation.registry import Prediction, add_missing_scores
from causal_tasks.graphs.graph import Graph
from causal_tasks.libraries import list_loaded_versions
from causal_tasks.llm.prompts.topic import Consultation
from causal_tasks.llm.settings import Model
from causal_tasks.methods.command.method import MEMORY_METRIC, ProgramTimeoutError
from causal_tasks.methods.command.parameters import CommandParameters, Launch
from causal_tasks.methods.registry import find_method
from causal_tasks.plug_ins.command_line import RUN_KEY
from causal_tasks.plug_ins.programs import Program
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.priors.prior import Prior
from causal_tasks.records import Outcome
from causal_tasks.runtime.loading import read_process_cpu_seconds
from cluster.processes.subprocesses import count_subprocess_seconds
from cluster.resources import Resources
from cluster.task import Failure, Services, TaskError
from sweeps.spec.recipes import PriorRecipe
from sweeps.tasks.data import TrialData
from sweeps.tasks.discovery.controls import MethodInputs, include_controls, separate_controls
from sweeps.tasks.discovery.scoring import (
    add_requested_metrics,
    report_iteration,
    score_held_out_rows,
    select_finite,
)
from sweeps.tasks.prior import PriorTask
from sweeps.tasks.trial import Trial

# For a method without a `prior_threshold`, the prior is scored on the edges that pass this probability.
_DEFAULT_PRIOR_THRESHOLD = 0.5


@dataclass(slots=True, eq=False, kw_only=True)
class DiscoveryTrial(Trial):
    """A `DiscoveryTrial` runs one method on one data set, and scores the graph that it finds.

    Attributes:
        prior: The prior that the method is given.
        expert: The prior that answers the method's questions, if its expert is not an LLM.
        consultation: The LLM that the method asks as it runs, and what that LLM is told.
        folder: The folder in which a user's own method or metric may lie.
        shared_work: The data's key, a space, and the name of the work that other trials can share. It may be empty.
        metrics: The labels of the spec's `metrics`.
        earlier_outcome: The outcome of an earlier run. If there is one, only `metrics` are left to compute.
        program: The files of the program that the method runs, if it runs one.
        secret_variables: The environment variables that the spec names as holding a credential, for that program.
    """

    kind = "discovery"
    prior: PriorRecipe | None = None
    expert: PriorRecipe | None = None
    consultation: Consultation | None = None
    folder: str = ""
    shared_work: str = ""
    metrics: Sequence[str] = ()
    earlier_outcome: Outcome | None = None
    program: Program | None = None
    secret_variables: tuple[str, ...] = ()

    @property
    def duration_class(self) -> Hashable:
        """Trials take about equally long if they have the same data source, rows, method, shared work and bootstrap."""
        rows = self.labels.parameters.get("simulate.rows")
        work_name = self.shared_work.partition(" ")[2]
        method = self.parameters[RUN_KEY] if self.program else self.method
        return self.labels.dataset, rows, method, work_name, self.parameters.get("bootstrap")

    @property
    def model(self) -> Model | None:
        """The method asks this LLM as it runs."""
        return self.consultation.model if self.consultation else None

    @property
    def runs_own_method(self) -> bool:
        """This says whether the method is the user's code: a plug-in or a program."""
        return ":" in self.method or self.program is not None

    @property
    def requested_metrics(self) -> Sequence[str]:
        """These are the labels of the spec's `metrics`."""
        return self.metrics

    def serialise(self) -> dict[str, Any]:
        """Return the fields that the ledger stores. Optional ones, other than the prior, are left out when unset."""
        fields = Trial.serialise(self)
        fields["folder"] = self.folder
        fields["prior"] = self.prior
        if self.expert:
            fields["expert"] = self.expert
        if self.consultation:
            fields["consultation"] = self.consultation.model_dump(mode="json")
        if self.metrics:
            fields["metrics"] = self.metrics
        if self.program:
            fields["program"] = self.program.serialise()
        return fields

    @classmethod
    def deserialise(cls, fields: Mapping[str, Any]) -> Self:
        """Rebuild a trial from its stored fields, with the tasks that ask for its prior."""
        arguments = dict(fields)
        prior = fields["prior"]
        elicitations = dict(prior.list_elicitations()) if prior else {}
        prior_tasks = tuple(PriorTask(key, elicitation) for key, elicitation in elicitations.items())
        if consultation := fields.get("consultation"):
            arguments["consultation"] = Consultation.model_validate(consultation)
        if program := fields.get("program"):
            arguments["program"] = Program(**program)
        return cls(**arguments, prior_tasks=prior_tasks)

    def attach_priors(self, find_prior: Callable[[str], ElicitedPrior | None]) -> Self | None:
        """Return the trial with its LLMs' priors, or None. It drops the questions, which may hold a whole library."""
        attached = Trial.attach_priors(self, find_prior)
        if attached and self.prior_tasks and self.prior:
            attached.prior = self.prior.without_questions
        return attached

    def resume_from(self, outcome: Outcome) -> Self:
        """Return a copy that only adds the missing metrics to this outcome, on a CPU and without an LLM."""
        resources = Resources(seconds=self.resources.seconds) if self.resources.io_bound else self.resources
        return replace(self, earlier_outcome=outcome, resources=resources, llms=(), prior_tasks=(), shared_work="")

    def handle_failure(self, failure: Outcome) -> Outcome:
        """Return the failure, or the earlier outcome with a note if only the added metrics failed."""
        if self.earlier_outcome is None:
            return failure
        undefined = {**self.earlier_outcome.undefined, "metrics": f"they failed: {failure.error}"}
        return replace(self.earlier_outcome, undefined=undefined)

    def add_peak_memory(self, outcome: Outcome, peak_gb: float) -> Outcome:
        """Return the outcome with its memory, unless the method ran earlier and only metrics were added now."""
        program_gb = outcome.metrics.get(MEMORY_METRIC, 0) if self.program else 0
        return outcome if self.earlier_outcome else Trial.add_peak_memory(self, outcome, peak_gb + program_gb)

    def list_methods_to_load(self) -> tuple[str, ...]:
        """Return the trial's method, unless the trial holds no worker."""
        return () if self.resources.io_bound else (self.method,)

    def complete_scores(self, outcome: Outcome) -> Outcome:
        """Return a stored outcome with the scores against the truth that it lacks."""
        truth = self.data.compute_truth()
        return self._score_against_truth(outcome, truth, self._draw_prior(truth))

    def compute_outcome(self, services: Services) -> Outcome:
        """Run the method, unless an earlier run did, and compute the spec's metrics."""
        data: TrialData = services.get_value(self.needs[0])
        outcome = self.earlier_outcome or self._run_method(services, data)
        missing_metrics = [label for label in self.metrics if label not in outcome.scored]
        if outcome.graph is None or not missing_metrics:
            return outcome
        # A metric sees only what is stored, so that it gives the same value now and later.
        result = Result(outcome.graph, outcome.index_probabilities())
        inputs = MetricInputs(result, data.dataset, data.truth, self.data.compute_true_effects, self.seed)
        return add_requested_metrics(outcome, missing_metrics, inputs, self.folder)

    def _run_method(self, services: Services, data: TrialData) -> Outcome:
        started = time.time()
        cpu_start = self._count_cpu_seconds(services)
        loading = _LoadingTimer(services.untimed)
        services = replace(services, untimed=loading.pause)
        # Any other trial's worker has loaded the method as it started.
        with services.untimed() if self.resources.io_bound else nullcontext():
            method = find_method(self.method, self.folder)
        prior = self._draw_prior(data.truth)
        parameters = self._read_parameters(method, started)
        method = parameters.adapt_method(method, data.dataset, has_prior=prior is not None)
        expert = self.expert.draw(data.truth, self.seed, {}) if self.expert else None
        truth = data.truth if method.oracle else None
        inputs = include_controls(MethodInputs(data.dataset, prior, expert, truth), data.controls)
        context = self._make_context(inputs, data, services, started)
        # The plan has checked this run already.
        run = PreparedRun(self.method, method, parameters, method.get_tags(parameters, inputs.dataset))
        try:
            result, seconds = execute_run(run, inputs.prior, context, services.untimed)
        except ProgramTimeoutError as error:
            timeout = Failure.timeout(self.resources.seconds or 0)
            raise TaskError(replace(timeout, traceback=Failure.from_error(error).traceback)) from None
        result, control_scores = separate_controls(result, data.controls)

        metrics = {name: float(value) for name, value in result.metrics.items()}
        metrics |= control_scores.values
        metrics |= score_held_out_rows(data, result.graph, services)
        metrics |= {**data.diagnostics, "rows": data.dataset.rows, "shared_work": int(context.used_shared_work)}
        metrics = merge_prior_metrics(metrics, sum_prior_metrics(list((self.elicited_priors or {}).values())))
        cpu_seconds = self._count_cpu_seconds(services) - cpu_start - loading.cpu_seconds
        metrics |= {"seconds": seconds, "cpu_seconds": cpu_seconds}
        not_finite = {name: "it was not finite" for name, value in metrics.items() if not math.isfinite(value)}
        outcome = Outcome(
            status="ok",
            # The steps of an I/O-bound trial have named its start already.
            started=started if self.resources.io_bound else started + loading.seconds,
            finished=time.time(),
            metrics=select_finite(metrics),
            undefined=control_scores.undefined | not_finite,
            graph=result.graph,
            probabilities=_list_probabilities(result),
            disagreements=[tuple(disagreement) for disagreement in result.disagreements],
            evidence=[(*pair, verdict) for pair, verdict in sorted(result.evidence.items())],
            steps=[select_finite(step) for step in context.steps],
            software=list_loaded_versions(),
            files=result.files,
            transcript=result.transcript,
            notes=[*self._list_warnings(data, run, services.shared), *map(str, result.notes)],
            scored=(),
        )
        return self._score_against_truth(outcome, data.truth, prior)

    def _read_parameters(self, method: Method, started: float) -> MethodParameters:
        """Return the method's parameters. Those of a program get its files, and the limits that it must keep."""
        parameters = method.parameters.model_validate(self.parameters)
        if not self.program or not isinstance(parameters, CommandParameters):
            return parameters
        deadline = started + self.resources.seconds if self.resources.seconds else None
        launch = Launch(self.folder, deadline, self.resources.memory_gb, self.secret_variables)
        return parameters.attach(self.program, launch)

    def _make_context(self, inputs: MethodInputs, data: TrialData, services: Services, started: float) -> Context:
        method_services = MethodServices(
            chat=next(iter(services.chats), None),
            topic=self.consultation.topic if self.consultation else None,
            trainer=services.train,
            on_iteration=partial(report_iteration, data, started, services.report),
            expert=inputs.expert,
            workers=services.workers,
        )
        shared_work = services.shared.setdefault("work", {})
        return Context(inputs.dataset, self.seed, shared_work, inputs.truth, method_services)

    def _count_cpu_seconds(self, services: Services) -> float:
        """Return what this process has spent, with its workers and any processes that a plug-in started."""
        subprocess_seconds = count_subprocess_seconds() if self.runs_own_method else 0
        return read_process_cpu_seconds() + services.workers.cpu_seconds + subprocess_seconds

    def _list_warnings(self, data: TrialData, run: PreparedRun, shared: dict[str, Any]) -> list[str]:
        """Return a warning if a real table looks like a time series, and the method takes its rows as independent."""
        if not self.data.table or not run.ignores_row_order:
            return []
        if "autocorrelation" not in shared:
            shared["autocorrelation"] = describe_autocorrelation(data.dataset)
        warning = shared["autocorrelation"]
        return [warning] if warning else []

    def _draw_prior(self, truth: Graph | None) -> Prior | None:
        return self.prior.draw(truth, self.seed, self.elicited_priors or {}) if self.prior else None

    def _score_against_truth(self, outcome: Outcome, truth: Graph | None, prior: Prior | None) -> Outcome:
        if not outcome.graph:
            return outcome
        probabilities = outcome.index_probabilities()
        stated_edges = None
        if prior:
            if self.labels.role == "prior_alone":
                # The prior alone is judged on all its beliefs, not only on those that pass its threshold.
                probabilities = prior.stated(0)
            is_only_tiers = prior.is_only_constraints and not self.labels.prior
            if not is_only_tiers:
                stated_edges = prior.stated(self.parameters.get("prior_threshold", _DEFAULT_PRIOR_THRESHOLD))
        return add_missing_scores(outcome, Prediction(outcome.graph, probabilities, stated_edges), truth)


class _LoadingTimer:
    """A `_LoadingTimer` counts the time of loading code, which falls to whichever trial is first in a worker."""

    def __init__(self, untimed: Callable[[], AbstractContextManager[object]]) -> None:
        self.seconds = 0.0
        self.cpu_seconds = 0.0
        self._untimed = untimed

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Count the time of the block, and keep it out of the worker's other measures too."""
        start = time.monotonic()
        cpu_start = read_process_cpu_seconds()
        with self._untimed():
            yield
        self.seconds += time.monotonic() - start
        self.cpu_seconds += read_process_cpu_seconds() - cpu_start


def _list_probabilities(result: Result) -> list[tuple[str, str, float]] | None:
    if result.probabilities is None:
        return None
    return [(*pair, float(probability)) for pair, probability in sorted(result.probabilities.items())]
