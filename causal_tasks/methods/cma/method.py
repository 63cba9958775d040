"""This module runs the agent's loop (Abdulaal et al., 2024, algorithm 1), and builds its result."""

from functools import partial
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
from causal_tasks.llm.prompts.questions import run_until_answered
from causal_tasks.methods.cma.agent import Agent, ScoredDraft
from causal_tasks.methods.cma.associations import SUPPORTED
from causal_tasks.methods.cma.feedback.findings import count_findings
from causal_tasks.methods.cma.parameters import CmaParameters, describe_llm_use, tag_cma
from causal_tasks.methods.cma.reports import format_feedback_files, format_iteration_files, format_table_files
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.progress import track

# Raise this whenever prompts change, or the same replies and fits give another graph.
_AGENT_VERSION = 2


def cma(dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context) -> Result:
    """Run the Causal Modelling Agent: an LLM, or a prior, amends a graph, and deep SCMs score its fit.

    The docstring of this package gives the steps of the loop.

    Raises:
        Diverged: If the fit diverges in every iteration.
    """
    run_agent = partial(_run_agent, dataset, prior, parameters, context)
    if parameters.global_phase:
        return run_until_answered(run_agent)
    result, _ = run_agent(attempts=1)
    return result


def _run_agent(
    dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context, attempts: int
) -> tuple[Result, Any]:
    """Run the loop from the start, and return the result with the agent's questioner, which may be None."""
    # `run_until_answered` may call this again, and the steps of the abandoned run must not remain.
    context.steps.clear()
    context.files.clear()
    agent = Agent(dataset, prior, parameters, context, attempts)
    # Weighing without an LLM would find nothing new after a pass that changed nothing.
    has_llm = agent.global_phase or agent.interview
    patience = 1 if parameters.decide == "weigh" and not has_llm else parameters.patience

    history: list[ScoredDraft] = []
    memory = ""
    last_progress = 0
    for iteration in track("Revising the graph, which may stop early", range(parameters.max_iterations)):
        findings = history[-1].findings if history else None
        changes = agent.amend(iteration, memory, findings or ())
        current = agent.score_draft(iteration)
        if history:
            previous = history[-1]
            if agent.global_phase and parameters.memory:
                verdict = _format_verdict(previous, current)
                memory = agent.global_phase.ask_for_note(previous.graph, current.graph, verdict)
            if _is_progress(current, history, parameters):
                last_progress = iteration
        history.append(current)

        refused = sum(1 for change in changes if change.obstacle)
        counts = {"changes": len(changes) - refused, "refused_changes": refused}
        metrics = {**current.fit_metrics, **counts, **count_findings(current.findings), **agent.compute_costs()}
        files = format_iteration_files(current.graph, changes, memory)
        files |= format_feedback_files(current.findings, agent.asked_pairs)
        context.report_iteration(current.graph, metrics, files)
        if iteration - last_progress >= patience:
            break
    return _build_result(agent, history, dataset, parameters), agent.questioner


def _is_progress(current: ScoredDraft, history: list[ScoredDraft], parameters: CmaParameters) -> bool:
    """Return whether the draft has the best score so far. With weighing, or without a fit, any change is progress."""
    if parameters.fit == "none" or parameters.decide == "weigh":
        return current.graph != history[-1].graph
    return current.is_better_than(_find_best_score(history))


def _find_best_score(history: list[ScoredDraft]) -> ScoredDraft:
    """Return the draft with the highest score, or the earliest of them on a tie."""
    best = history[0]
    for draft in history:
        if draft.is_better_than(best):
            best = draft
    return best


def _format_verdict(before: ScoredDraft, after: ScoredDraft) -> str:
    """Return the sentence of the memory prompt that tells the LLM how its revision changed the fit."""
    if after.score is None or before.score is None:
        return "There is no fit to data to compare the two drafts by."
    change = round(after.score - before.score, 3)
    if change > 0:
        comparison = "better"
    elif change < 0:
        comparison = "worse"
    else:
        comparison = "just as well"
    return (
        f"Fitted to data, the new draft predicts unseen rows {comparison}: their mean log-likelihood went from "
        f"{before.score:.3f} to {after.score:.3f}."
    )


def _choose_final_draft(history: list[ScoredDraft], parameters: CmaParameters) -> ScoredDraft:
    """Return the draft with the best score. With weighing, return the last one whose fit did not diverge."""
    if parameters.fit == "none":
        return history[-1]
    if parameters.decide != "weigh":
        return _find_best_score(history)
    # Every weighed change was for the better, whatever the likelihood did. By itself that favours the densest graph.
    fitted = [draft for draft in history if draft.score is not None]
    return fitted[-1] if fitted else history[-1]


def _build_result(agent: Agent, history: list[ScoredDraft], dataset: Dataset, parameters: CmaParameters) -> Result:
    """Return the final draft with its deep SCM, the tables, and the LLM's reasons and transcript."""
    final = _choose_final_draft(history, parameters)
    files = format_table_files(agent.tables, dataset.variables, final.chain_tests, final.graph)
    if agent.scorer:
        if final.score is None:
            raise Diverged("The fit diverged in every iteration. Lower `training.learning_rate`, or look for outliers.")
        files[MODEL_FILE] = serialise_model(agent.scorer.fit_model(final.graph))

    graph = final.graph
    notes = []
    calibration = agent.beliefs.calibration
    if calibration and not agent.lags and calibration.graph.has_cycle:
        feedback = _find_feedback_edges(graph, calibration.graph)
        graph = Graph(graph.nodes, [*graph.edges, *feedback])
        if feedback:
            notes.append(
                f"The rows are autocorrelated, so {len(feedback)} stated edges that close a cycle were kept as "
                "feedback. The model lacks them: give `time` for one that has them."
            )
    has_weighed_fits = parameters.decide == "weigh" and agent.scorer is not None and len(history) > 1
    if has_weighed_fits and parameters.robust and calibration is None:
        notes.append("`calibrated` cannot take these data, so the fits alone were weighed against the tables.")
    if agent.interview and agent.interview.has_given_up:
        notes.append(
            "The LLM gave no usable answer to any of an iteration's direct questions, so it was asked no more of them. "
            "The transcript has its replies."
        )

    questioner = agent.merge_questioners()
    return Result(
        graph,
        metrics=_collect_metrics(agent, final, len(history), dataset, parameters),
        bidirectional=agent.tables.find_bidirectional_pairs(dataset.variables),
        confounders=[(confounder.a, confounder.b, confounder.name) for confounder in agent.tables.list_confounders()],
        files=files,
        transcript=questioner.transcript if questioner else (),
        notes=notes,
        lags=agent.lags.list_lagged_edges(final.graph) if agent.lags else (),
        reasons=agent.reasons,
    )


def _collect_metrics(
    agent: Agent, final: ScoredDraft, iterations: int, dataset: Dataset, parameters: CmaParameters
) -> dict[str, float]:
    confounders = agent.tables.list_confounders()
    metrics = {
        **final.fit_metrics,
        **count_findings(final.findings),
        "iterations": iterations,
        "best_iteration": final.iteration,
        **agent.compute_costs(),
        "bidirectional_pairs": len(agent.tables.find_bidirectional_pairs(dataset.variables)),
        "suggested_confounders": len(confounders),
    }
    if agent.chain_selector:
        suggested_pairs = {(confounder.a, confounder.b) for confounder in confounders}
        metrics["chains"] = len(final.graph.edges) - len(final.graph.arrows)
        metrics["confounded_pairs"] = sum(1 for pair in suggested_pairs if final.chain_tests[pair].verdict == SUPPORTED)
    for cause, effect, probabilities in agent.tables.iterate_rows(parameters.find_watched_nodes(dataset)):
        for action, probability in probabilities.items():
            metrics[f"{action}.{cause} to {effect}"] = probability
    return metrics


def _find_feedback_edges(graph: Graph, calibrated_graph: Graph) -> list[Pair]:
    """Return the arrows of `calibrated` that would close a cycle in the agent's graph.

    On autocorrelated rows, `calibrated` keeps the cycles that the tables state. No deep SCM of a table can hold them.
    """
    digraph = nx.DiGraph(graph.arrows)
    digraph.add_nodes_from(graph.nodes)
    chains = {frozenset(edge[:2]) for edge in graph.edges if edge.mark != DIRECTED}
    return [
        (cause, effect)
        for cause, effect in calibrated_graph.arrows
        if nx.has_path(digraph, effect, cause) and frozenset((cause, effect)) not in chains
    ]


CMA = Method(
    cma,
    CmaParameters,
    prior="optional",
    version=1000 * _AGENT_VERSION + DSCM_VERSION,
    takes_images=True,
    waits=True,
    role="agent",
    baseline="calibrated",
    tags=tag_cma,
    llm_use=describe_llm_use,
    handles=("time", "constraints", "determined"),
)
