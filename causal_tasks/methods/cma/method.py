"""The agent's loop (Abdulaal et al., 2024, algorithm 1)."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import networkx as nx

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.dscm.family import DSCM_VERSION
from causal_tasks.dscm.fitting import Diverged
from causal_tasks.dscm.storage.serialisation import MODEL_FILE, serialise_model
from causal_tasks.graphs.graph import DIRECTED, Graph, Pair
from causal_tasks.llm.prompts.questions import Questioner, run_until_answered
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.methods.cma.action_tables import Tables
from causal_tasks.methods.cma.associations import SUPPORTED, Associations, Verdict
from causal_tasks.methods.cma.beliefs import Beliefs
from causal_tasks.methods.cma.draft import Change, Draft, SummaryDraft
from causal_tasks.methods.cma.global_phase import GlobalPhase, Wish, grant
from causal_tasks.methods.cma.local_phase import LocalPhase
from causal_tasks.methods.cma.parameters import CmaParameters, describe_llm_use, tag_cma
from causal_tasks.methods.cma.reports import iteration_files, table_files
from causal_tasks.methods.cma.scorers.images import ImageJudge
from causal_tasks.methods.cma.scorers.series import SeriesJudge, SeriesLags
from causal_tasks.methods.cma.scorers.table import Judge
from causal_tasks.methods.cma.verification import verified_pass
from causal_tasks.methods.cma.weighing import weighed_pass
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior, Reason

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
    verdicts: dict[Pair, Verdict] = field(default_factory=dict)


class _Agent:
    def __init__(
        self, dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context, attempts: int
    ) -> None:
        self._parameters, services = parameters, context.services
        is_series = dataset.design.steps is not None
        required, forbidden = (prior.constrained(kind) if prior else [] for kind in ("required", "forbidden"))
        weighs, has_fit = parameters.decide == "weigh", parameters.fit != "none"
        with_chains = parameters.chains != "none" and has_fit and not is_series
        self.draft = (SummaryDraft if is_series else Draft)(
            dataset.variables, required, forbidden, () if weighs else tuple(dataset.images)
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
            briefing = Briefing(topic, context.seed, False)
            self.critic = GlobalPhase(self.questioner, briefing, parameters.per_node, with_chains)
        if has_fit and self.lags:
            self.judge = SeriesJudge(self.lags, parameters, context)
        elif has_fit:
            self.judge = (ImageJudge if weighs and dataset.images else Judge)(
                dataset, parameters.dscm_settings(), parameters.folds, context.seed, services.trainer
            )
        self.beliefs, self.reasons = Beliefs(self.tables, prior, parameters, context), list[Reason]()
        self.associations = None
        if with_chains and self.judge:
            self.associations = Associations(
                self.tables, self.judge, lambda edge: (self.beliefs.stated(edge) or 0) >= 0.5
            )

    def amend(self, number: int, memory: str) -> list[Change]:
        """Edges first, so that a chain must beat the best that they can do."""
        draft, associations = self.draft, self.associations
        in_doubt = associations.in_doubt(draft) if associations else ()
        wishes = self.critic.wishes(draft, number, memory, in_doubt) if self.critic else []
        self.beliefs.hear(wishes, draft)
        self.reasons[:0] = [Reason(*wish.wanted, wish.reason, wish.reasoning) for wish in wishes if wish.wanted]
        changes = self._amend_edges(number, [wish for wish in wishes if not wish.is_association])
        if associations:
            associations.hear(wishes)
            changes += associations.amend(draft)
        return changes

    def _amend_edges(self, number: int, wishes: list[Wish]) -> list[Change]:
        """The first hypothesis is the global phase's, or else the local phase's, and the data have no say in it."""
        draft = self.draft
        if number and self._parameters.decide == "weigh":
            wished = {move: wish.reason for wish in wishes if (move := wish.move(draft))}
            return list(weighed_pass(draft, self.beliefs, self.judge, self._local, wished))
        if not (number and self._parameters.verify and self.judge):
            changes = grant(wishes, draft)
            return changes if self.critic and not number else [*changes, *self._local.amend(draft, number)]
        of_images = [pair for pair in combinations(draft.parents, 2) if set(pair) & set(draft.sinks)]
        changes = grant([wish for wish in wishes if set(wish.pair) & set(draft.sinks)], draft)
        changes += self._local.amend(draft, number, of_images)
        wished = {m: wish.reason for wish in wishes if (m := wish.move(draft)) and m.pair.isdisjoint(draft.sinks)}
        return [*changes, *verified_pass(draft, self.judge, self._local, wished, self._parameters.margin)]

    def assess(self, number: int) -> _Iteration:
        graph, parameters, draft = self.draft.graph(), self._parameters, self.draft
        if self.judge is None or (fit := self.judge.fit(graph)) is None:
            return _Iteration(number, graph)
        likelihoods = {name: fit.likelihoods()[name] for name in _TOTALS}
        score = (
            self.judge.cross_validated(draft.parents, draft.chains)
            if parameters.verify
            else likelihoods["log_likelihood"]
        )
        if parameters.verify and score is not None:
            likelihoods["cross_validated_log_likelihood"] = score
        return _Iteration(number, graph, score, likelihoods, self.associations.verdicts if self.associations else {})

    def costs(self) -> dict[str, float]:
        return (self.questioner.metrics() if self.questioner else {}) | (self.judge.metrics() if self.judge else {})


def cma(dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context) -> Result:
    """The Causal Modelling Agent: an LLM, or a prior, amends a graph, and deep SCMs judge its fit."""
    run = partial(_run, dataset, prior, parameters, context)
    return run_until_answered(run) if parameters.global_phase else run(1)[0]


def _run(
    dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context, attempts: int
) -> tuple[Result, Any]:
    """Also returns its questioner, if it had one."""
    context.steps.clear()
    context.files.clear()
    agent, memory, last_gain = _Agent(dataset, prior, parameters, context, attempts), "", 0
    history: list[_Iteration] = []
    weighs = parameters.decide == "weigh"
    # Nothing would be new after a pass that changed nothing.
    patience = 1 if weighs and not agent.critic else parameters.patience
    for number in range(parameters.max_iterations):
        changes, now = agent.amend(number, memory), agent.assess(number)
        if history and agent.critic and parameters.memory:
            memory = agent.critic.remember(history[-1].graph, now.graph, _verdict(history[-1], now))
        if history and (
            _is_better(now, _best(history)) if agent.judge and not weighs else now.graph != history[-1].graph
        ):
            last_gain = number
        history.append(now)
        made = sum(not change.obstacle for change in changes)
        figures = {**now.likelihoods, "changes": made, "refused_changes": len(changes) - made, **agent.costs()}
        context.report_iteration(now.graph, figures, iteration_files(now.graph, changes, memory))
        if number - last_gain >= patience:
            break
    return _result(agent, history, dataset, parameters), agent.questioner


def _result(agent: _Agent, history: list[_Iteration], dataset: Dataset, parameters: CmaParameters) -> Result:
    best, tables = _best(history) if agent.judge else history[-1], agent.tables
    if parameters.decide == "weigh":
        # Every change was for the better, whatever the likelihood did: by itself that favours the densest graph.
        best = next((each for each in reversed(history) if each.score is not None), history[-1])
    files = table_files(tables, dataset.variables, best.verdicts, best.graph)
    if agent.judge:
        if best.score is None:
            raise Diverged("The fit diverged in every iteration. Lower `training.learning_rate`, or look for outliers.")
        files[MODEL_FILE] = serialise_model(agent.judge.model(best.graph))
    pairs, confounders = tables.bidirectional(dataset.variables), tables.confounders()
    metrics = {**best.likelihoods, "iterations": len(history), "best_iteration": best.number, **agent.costs()}
    metrics |= {"bidirectional_pairs": len(pairs), "suggested_confounders": len(confounders)}
    if agent.associations:
        supported = {(a, b) for a, b, *_ in confounders if best.verdicts[a, b].verdict == SUPPORTED}
        metrics |= {"chains": len(best.graph.edges) - len(best.graph.arrows), "confounded_pairs": len(supported)}
    for a, b, shares in tables.rows(parameters.watched(dataset)):
        metrics |= {f"{action}.{a} to {b}": share for action, share in shares.items()}
    transcript = agent.questioner.transcript if agent.questioner else ()
    named = [each[:3] for each in confounders]
    lags = agent.lags.of(best.graph) if agent.lags else ()
    graph, notes = _with_feedback(best.graph, agent.beliefs.checked if not agent.lags else None)
    if (
        parameters.decide == "weigh"
        and agent.judge
        and len(history) > 1
        and parameters.robust
        and not agent.beliefs.checked
    ):
        notes.append("`calibrated` cannot take these data, so the fits alone were weighed against the tables.")
    result = Result(graph, None, metrics, (), pairs, named, files=files, transcript=transcript, notes=notes, lags=lags)
    return replace(result, reasons=agent.reasons)


def _with_feedback(graph: Graph, checked: Result | None) -> tuple[Graph, list[str]]:
    """On autocorrelated rows the check keeps cycles that the tables state, which no deep SCM of a table can hold."""
    if checked is None or not checked.graph.has_cycle:
        return graph, []
    edges, paths = list(graph.edges), nx.DiGraph(graph.arrows)
    paths.add_nodes_from(graph.nodes)
    chained = {frozenset(edge[:2]) for edge in edges if edge.mark != DIRECTED}
    loops = [(a, b) for a, b in checked.graph.arrows if nx.has_path(paths, b, a) and frozenset((a, b)) not in chained]
    note = (
        f"The rows are autocorrelated, so {len(loops)} stated edges that close a cycle were kept as feedback. "
        "The model lacks them: give `time` for one that has them."
    )
    return Graph(graph.nodes, [*edges, *loops]), [note] * bool(loops)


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
    role="agent",
    baseline="calibrated",
    tags=tag_cma,
    llm_use=describe_llm_use,
    handles=("time", "constraints", "determined"),
)
