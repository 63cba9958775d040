"""The agent's loop (Abdulaal et al., 2024, algorithm 1)."""

from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

from causal_tasks.agent.draft import Change, Draft, SummaryDraft
from causal_tasks.agent.global_phase import GlobalPhase, grant
from causal_tasks.agent.judge import Judge
from causal_tasks.agent.local_phase import LocalPhase
from causal_tasks.agent.reports import iteration_files, table_files
from causal_tasks.agent.series_judge import SeriesJudge, SeriesLags
from causal_tasks.agent.settings import CmaParameters
from causal_tasks.agent.tables import Tables
from causal_tasks.agent.verification import verified_pass
from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.constraints import Constraints
from causal_tasks.discovery.method import Context, Method, Result
from causal_tasks.dscm.family import DSCM_VERSION
from causal_tasks.dscm.fitting import Diverged
from causal_tasks.dscm.stored_forms import MODEL_FILE, model_bytes
from causal_tasks.graphs.graph import Graph
from causal_tasks.llm.questions import Questioner, answered
from causal_tasks.llm.topic import Briefing
from causal_tasks.priors.prior import Prior

# Raise it whenever prompts change, or the same replies and fits give another graph.
_AGENT_VERSION = 1
_TOTALS = ("log_likelihood", "training_log_likelihood")


@dataclass(frozen=True)
class _Iteration:
    """`score` is what iterations are compared by; None if nothing was fitted, or the fit diverged."""

    number: int
    graph: Graph
    score: float | None = None
    likelihoods: dict[str, float] = field(default_factory=dict)


class _Agent:
    def __init__(
        self, dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context, attempts: int
    ) -> None:
        self._parameters, services = parameters, context.services
        is_series = dataset.design.steps is not None
        required, forbidden = (prior.constrained(kind) if prior else [] for kind in ("required", "forbidden"))
        self._draft = (SummaryDraft if is_series else Draft)(
            dataset.variables, required, forbidden, tuple(dataset.images)
        )
        self.tables = Tables(prior if parameters.local_phase and prior and not prior.is_only_constraints else None)
        self._local = LocalPhase(self.tables, parameters, context.seed)
        self.questioner = self.critic = None
        self.judge: Judge | None = None
        self.lags = SeriesLags(parameters, Constraints(prior, dataset.names), context) if is_series else None
        if parameters.global_phase:
            chat, topic = services.llm()
            self.questioner = Questioner(chat, attempts)
            self.questioner.counts["llm_invented_names"] = 0
            self.critic = GlobalPhase(self.questioner, Briefing(topic, context.seed, False), parameters.per_node)
        if parameters.fit != "none" and self.lags:
            self.judge = SeriesJudge(self.lags, parameters, context)
        elif parameters.fit != "none":
            self.judge = Judge(dataset, parameters.dscm_settings(), parameters.folds, context.seed, services.trainer)

    def amend(self, number: int, memory: str) -> list[Change]:
        """The first hypothesis is the global phase's, or else the local phase's, and is never verified."""
        draft = self._draft
        wishes = self.critic.wishes(draft, number, memory) if self.critic else []
        if not (number and self._parameters.verify and self.judge):
            changes = grant(wishes, draft)
            return changes if self.critic and not number else [*changes, *self._local.amend(draft, number)]
        of_images = [pair for pair in combinations(draft.parents, 2) if set(pair) & set(draft.sinks)]
        changes = grant([wish for wish in wishes if set(wish.pair) & set(draft.sinks)], draft)
        changes += self._local.amend(draft, number, of_images)
        wished = {m: wish.reason for wish in wishes if (m := wish.move(draft)) and m.pair.isdisjoint(draft.sinks)}
        return [*changes, *verified_pass(draft, self.judge, self._local, wished, self._parameters.margin)]

    def assess(self, number: int) -> _Iteration:
        graph, parameters = self._draft.graph(), self._parameters
        if self.judge is None or (fit := self.judge.fit(graph)) is None:
            return _Iteration(number, graph)
        if parameters.chains == "auto":
            graph, fit = self.judge.with_chains(graph, fit, self.tables.bidirectional(graph.nodes))
        likelihoods = {name: fit.likelihoods()[name] for name in _TOTALS}
        score = self.judge.cross_validated(self._draft.parents) if parameters.verify else likelihoods["log_likelihood"]
        if parameters.verify and score is not None:
            likelihoods["cross_validated_log_likelihood"] = score
        return _Iteration(number, graph, score, likelihoods)

    def costs(self) -> dict[str, float]:
        return (self.questioner.metrics() if self.questioner else {}) | (self.judge.metrics() if self.judge else {})


def cma(dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context) -> Result:
    """The Causal Modelling Agent: an LLM, or a prior, amends a graph, and deep SCMs judge its fit."""
    run = partial(_run, dataset, prior, parameters, context)
    return answered(run) if parameters.global_phase else run(1)[0]


def _run(
    dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context, attempts: int
) -> tuple[Result, Any]:
    """Also returns its questioner, if it had one."""
    context.steps.clear()
    context.files.clear()
    agent, memory, last_gain = _Agent(dataset, prior, parameters, context, attempts), "", 0
    history: list[_Iteration] = []
    for number in range(parameters.max_iterations):
        changes, now = agent.amend(number, memory), agent.assess(number)
        if history and agent.critic and parameters.memory:
            memory = agent.critic.remember(history[-1].graph, now.graph, _verdict(history[-1], now))
        if history and (_is_better(now, _best(history)) if agent.judge else now.graph != history[-1].graph):
            last_gain = number
        history.append(now)
        made = sum(not change.obstacle for change in changes)
        figures = {**now.likelihoods, "changes": made, "refused_changes": len(changes) - made, **agent.costs()}
        context.report_iteration(now.graph, figures, iteration_files(now.graph, changes, memory))
        if number - last_gain >= parameters.patience:
            break
    return _result(agent, history, dataset, parameters), agent.questioner


def _result(agent: _Agent, history: list[_Iteration], dataset: Dataset, parameters: CmaParameters) -> Result:
    best, tables = _best(history) if agent.judge else history[-1], agent.tables
    files = table_files(tables, dataset.variables)
    if agent.judge:
        if best.score is None:
            raise Diverged("The fit diverged in every iteration. Lower `training.learning_rate`, or look for outliers.")
        files[MODEL_FILE] = model_bytes(agent.judge.model(best.graph))
    pairs, confounders = tables.bidirectional(dataset.variables), tables.confounders()
    metrics = {**best.likelihoods, "iterations": len(history), "best_iteration": best.number, **agent.costs()}
    metrics |= {"bidirectional_pairs": len(pairs), "suggested_confounders": len(confounders)}
    for a, b, shares in tables.rows(parameters.watched(dataset)):
        metrics |= {f"{action}.{a} to {b}": share for action, share in shares.items()}
    transcript = agent.questioner.transcript if agent.questioner else ()
    named = [each[:3] for each in confounders]
    lags = agent.lags.of(best.graph) if agent.lags else ()
    return Result(best.graph, None, metrics, (), pairs, named, files=files, transcript=transcript, lags=lags)


def _best(history: list[_Iteration]) -> _Iteration:
    """The first of equals."""
    best = history[0]
    for iteration in history:
        best = iteration if _is_better(iteration, best) else best
    return best


def _is_better(iteration: _Iteration, other: _Iteration) -> bool:
    return iteration.score is not None and (other.score is None or iteration.score > other.score)


def _verdict(before: _Iteration, after: _Iteration) -> str:
    if after.score is None or before.score is None:
        return "There is no fit to data to compare the two drafts by."
    change = round(after.score - before.score, 3)
    word = "better" if change > 0 else "worse" if change < 0 else "just as well"
    return (
        f"Fitted to data, the new draft predicts unseen rows {word}: their mean log-likelihood went from "
        f"{before.score:.3f} to {after.score:.3f}."
    )


CMA = Method(
    cma,
    CmaParameters,
    "optional",
    1000 * _AGENT_VERSION + DSCM_VERSION,
    takes_images=True,
    waits=True,
    handles=("time", "constraints"),
)
