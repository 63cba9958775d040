"""One run of one method on one data set."""

import math
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from causal_tasks.data.design.checks import describe_autocorrelation
from causal_tasks.discovery import services as method_services
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.llm_options import with_asked
from causal_tasks.discovery.preparation import PreparedRun
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.running import execute_run
from causal_tasks.discovery.services import Iteration
from causal_tasks.evaluation.data_metrics import MetricInputs, compute_metric
from causal_tasks.evaluation.metrics import score
from causal_tasks.evaluation.registry import Prediction, add_missing_scores
from causal_tasks.graphs.graph import Graph
from causal_tasks.libraries import list_loaded_versions
from causal_tasks.llm.prompts.topic import Consultation
from causal_tasks.llm.settings import Model
from causal_tasks.methods.registry import find_method
from causal_tasks.plotting.svg import draw_svg
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.priors.prior import Prior
from causal_tasks.records import Outcome, Step
from cluster.processes.subprocesses import count_subprocess_seconds
from cluster.resources import Resources
from cluster.task import Services
from sweeps.spec.recipes import PriorRecipe
from sweeps.tasks.controls import MethodInputs, add_controls_to, separate_controls
from sweeps.tasks.data import TrialData
from sweeps.tasks.prior import PriorTask
from sweeps.tasks.trial import Trial

_STEP_SCORES = ("predicted_edges", "precision", "recall", "f1", "shd", "nhd", "bhd", "nhd_ratio")


@dataclass(slots=True, eq=False, kw_only=True)
class DiscoveryTrial(Trial):
    """`folder` is where a user's own method or metric may lie. With `earlier`, only its `metrics` are left to do."""

    kind = "discovery"
    prior: PriorRecipe | None = None
    expert: PriorRecipe | None = None
    consultation: Consultation | None = None
    folder: str = ""
    shared_work: str = ""
    metrics: Sequence[str] = ()
    earlier: Outcome | None = None

    @property
    def duration_class(self) -> Hashable:
        columns, work = self.labels.parameters, self.shared_work.partition(" ")[2]
        return self.labels.dataset, columns.get("simulate.rows"), self.method, work, self.parameters.get("bootstrap")

    @property
    def model(self) -> Model | None:
        return self.consultation.model if self.consultation else None

    def answered(self, asked: ElicitedPrior) -> Self:
        """Without what was asked, which may hold a user's whole library."""
        rest = {name: getattr(self.prior, name, None) for name in PriorRecipe.model_fields if name != "asked"}
        return replace(self, asking=None, asked=asked, prior=PriorRecipe(**rest))

    def stored(self) -> dict[str, Any]:
        consultation = {"consultation": self.consultation.model_dump(mode="json")} if self.consultation else {}
        metrics = {"metrics": self.metrics} if self.metrics else {}
        priors = {"prior": self.prior} | ({"expert": self.expert} if self.expert else {})
        return Trial.stored(self) | {"folder": self.folder} | priors | consultation | metrics

    def measures(self) -> Sequence[str]:
        return self.metrics

    def resumed(self, outcome: Outcome) -> Self:
        resources = Resources(seconds=self.resources.seconds) if self.resources.io_bound else self.resources
        return replace(self, earlier=outcome, resources=resources, llms=(), asking=None, shared_work="")

    def after_failure(self, failure: Outcome) -> Outcome:
        if self.earlier is None:
            return failure
        return replace(self.earlier, undefined={**self.earlier.undefined, "metrics": f"they failed: {failure.error}"})

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any]) -> Self:
        prior, consultation = fields["prior"], fields.get("consultation")
        asking = PriorTask(prior.asked_key, prior.asked) if prior and prior.asked else None
        return cls(
            **{**fields, "asking": asking, "consultation": consultation and Consultation.model_validate(consultation)}
        )

    def warm_up(self) -> tuple[str, ...]:
        return () if self.resources.io_bound else (self.method,)

    def outcome(self, services: Services) -> Outcome:
        data: TrialData = services.get_value(self.needs[0])
        return self._measured(self.earlier or self._discovered(services, data), data)

    def _measured(self, outcome: Outcome, data: TrialData) -> Outcome:
        """A metric sees what is stored, so that it gives the same now and later. It replaces no other's column."""
        if outcome.graph is None or not (lacking := [label for label in self.metrics if label not in outcome.scored]):
            return outcome
        chances = None if outcome.probabilities is None else {(a, b): p for a, b, p in outcome.probabilities}
        result = Result(outcome.graph, chances)
        case = MetricInputs(result, data.dataset, data.truth, self.data.true_effects, self.seed)
        values, undefined, scored = dict(outcome.metrics), dict(outcome.undefined), list(outcome.scored)
        undefined.pop("metrics", None)
        for label in lacking:
            # `scored` also names each of a metric's columns, so that a new version can replace them.
            name = label.partition(" ")[0]
            for line in [line for line in scored if line.startswith(f"{name} ")]:
                scored.remove(line)
                for columns in (values, undefined):
                    columns.pop(line.removeprefix(f"{name} gives "), None)
            found = compute_metric(label, case, self.folder)
            new = [
                column
                for column in (*found.values, *found.undefined)
                if column not in values and column not in undefined
            ]
            values |= {column: found.values[column] for column in new if column in found.values}
            undefined |= {column: found.undefined[column] for column in new if column in found.undefined}
            scored += [label, *(f"{name} gives {column}" for column in new)]
        return replace(outcome, metrics=values, undefined=undefined, scored=tuple(scored), finished=time.time())

    def _discovered(self, services: Services, data: TrialData) -> Outcome:
        started = time.time()
        cpu_start = self._count_cpu_seconds(services)
        with services.untimed():
            method = find_method(self.method, self.folder)
        prior = self._prior(data.truth)
        parameters = method.parameters.model_validate(self.parameters)
        topic, show = (
            self.consultation.topic if self.consultation else None,
            partial(_shown, data, started, services.report),
        )
        expert = self.expert.draw(data.truth, self.seed, None) if self.expert else None
        truth = data.truth if method.oracle else None
        given = add_controls_to(MethodInputs(data.dataset, prior, expert, truth), data.controls)
        chat, workers = next(iter(services.chats), None), services.workers
        offered = method_services.Services(chat, topic, services.train, show, given.expert, workers)
        context = Context(given.dataset, self.seed, services.shared.setdefault("work", {}), given.truth, offered)
        # The plan has checked this run already.
        run = PreparedRun(self.method, method, parameters, method.get_tags(parameters, given.dataset))
        result, seconds = execute_run(run, given.prior, context, services.untimed)
        result, control_scores = separate_controls(result, data.controls)
        metrics = {name: float(value) for name, value in result.metrics.items()} | control_scores.values
        metrics |= _held_out_scores(data, result.graph, services)
        metrics |= {**data.diagnostics, "rows": data.dataset.rows, "shared_work": int(context.used_shared_work)}
        metrics = with_asked(metrics, self.asked.metrics if self.asked else {})
        metrics |= {"seconds": seconds, "cpu_seconds": self._count_cpu_seconds(services) - cpu_start}
        chances = result.probabilities
        not_finite = {name: "it was not finite" for name, value in metrics.items() if not math.isfinite(value)}
        unscored = Outcome(
            status="ok",
            started=started,
            finished=time.time(),
            metrics=_finite(metrics),
            undefined=control_scores.undefined | not_finite,
            graph=result.graph,
            probabilities=None if chances is None else [(a, b, float(p)) for (a, b), p in sorted(chances.items())],
            disagreements=[tuple(each) for each in result.disagreements],
            evidence=[(*pair, verdict) for pair, verdict in sorted(result.evidence.items())],
            steps=[_finite(step) for step in context.steps],
            software=list_loaded_versions(),
            files=result.files,
            transcript=result.transcript,
            notes=[*self._warnings(data, run, services.shared), *map(str, result.notes)],
            scored=(),
        )
        return self._scored(unscored, data.truth, prior)

    def _count_cpu_seconds(self, services: Services) -> float:
        """Return what this process has spent, with its workers and any processes that a plug-in started."""
        subprocesses = count_subprocess_seconds() if ":" in self.method else 0
        return time.process_time() + services.workers.cpu_seconds + subprocesses

    def _warnings(self, data: TrialData, run: PreparedRun, shared: dict[str, Any]) -> list[str]:
        """Of a real table that looks like a series, for a method that takes its rows as independent."""
        if not self.data.table or not run.ignores_row_order:
            return []
        if "autocorrelation" not in shared:
            shared["autocorrelation"] = describe_autocorrelation(data.dataset)
        return [shared["autocorrelation"]] if shared["autocorrelation"] else []

    def scored(self, outcome: Outcome) -> Outcome:
        return self._scored(outcome, truth := self.data.truth(), self._prior(truth))

    def _prior(self, truth: Graph | None) -> Prior | None:
        return self.prior.draw(truth, self.seed, self.asked) if self.prior else None

    def _scored(self, outcome: Outcome, truth: Graph | None, prior: Prior | None) -> Outcome:
        chances = None if outcome.probabilities is None else {(a, b): p for a, b, p in outcome.probabilities}
        # The prior alone is judged on all its beliefs, not only on those that pass its threshold.
        chances = prior.stated(0) if prior and self.labels.role == "prior_alone" else chances
        is_only_tiers = prior and prior.is_only_constraints and not self.labels.prior
        stated = prior.stated(self.parameters.get("prior_threshold", 0.5)) if prior and not is_only_tiers else None
        return (
            add_missing_scores(outcome, Prediction(outcome.graph, chances, stated), truth) if outcome.graph else outcome
        )


def _shown(data: TrialData, started: float, report: Callable[[Step], None], iteration: Iteration) -> Iteration:
    truth = data.truth
    graph = data.controls.remove_from(iteration.graph) if data.controls else iteration.graph
    scores = score(graph, truth).values if truth else {"predicted_edges": len(graph.edges)}
    metrics = _finite({**iteration.metrics, **{name: scores[name] for name in _STEP_SCORES if name in scores}})
    picture = draw_svg(graph, truth, f"iteration {iteration.number}").encode(errors="replace")
    iteration = replace(iteration, metrics=metrics, files={**iteration.files, "graph.svg": picture})
    report(Step(started, iteration.number, metrics, iteration.paths()))
    return iteration


def _held_out_scores(data: TrialData, graph: Graph, services: Services) -> dict[str, float]:
    if data.held_out is None:
        return {}
    from causal_tasks.evaluation.held_out import HeldOutScorer, load_scoring_code

    shared = services.shared
    if "held out" not in shared:
        with services.untimed():
            load_scoring_code()
        shared["held out"] = HeldOutScorer(data.dataset, data.held_out)
    names = data.dataset.names
    return dict(shared["held out"].score_graph(graph.on_nodes(names, {name: name for name in names})))


def _finite(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if math.isfinite(value)}
