"""This module prints, on standard error, what `discover` has to say about the graph that it found."""

from collections.abc import Mapping
from typing import Any

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.results.result import Result
from causal_tasks.errors import count_shown, quote_names
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, UNDIRECTED
from causal_tasks.graphs.verdicts import CONTRADICTED, find_verdict, summarise_verdicts
from causal_tasks.priors.background import find_caused_background
from sweeps.cli.arguments.tables import format_tier_advice
from sweeps.cli.printing.advice import replace_keywords_with_flags
from sweeps.cli.printing.llm_tables import warn_of_unusable_answers
from sweeps.cli.printing.output import say
from sweeps.execution.llm_usage import format_dollars

_MAX_DISAGREEMENTS_SHOWN = 40
_MAX_CONFOUNDERS_SHOWN = 10
_MAX_EXPERIMENTS_SHOWN = 3


def report_result(result: Result, dataset: Dataset, suggest_experiments: bool) -> None:
    """Print the method's notes, how the graph stands to the prior and the data, and what the user might do next."""
    for note in result.notes:
        say(replace_keywords_with_flags(note))
    if caused := find_caused_background(result.graph):
        say(f"The graph allows causes of {quote_names(caused)}. {format_tier_advice(result.graph.nodes)}")
    _report_prior(result)
    _report_evidence(result)
    _report_questions_and_iterations(result.metrics)
    _report_feedback_and_confounders(result)
    if "llm_calls" in result.metrics:
        report_llm_replies("The graph", "the LLM", result.metrics)
    if suggest_experiments:
        _report_next_experiments(result, dataset)
    if approximated := result.metrics.get("approximate_tests"):
        say(f"warning: {approximated} kernel tests were approximated to fit in memory. Use fewer rows, or max_depth.")


def report_llm_replies(subject: str, llm_name: str, metrics: Mapping[str, Any]) -> None:
    """Print how many replies `subject` rests on and what they cost, and warn of unusable ones."""
    message = f"{subject} rests on {metrics.get('llm_calls')} replies, {metrics.get('llm_cache_hits')} of them cached"
    if usd := metrics.get("llm_usd"):
        message += f", worth {format_dollars(usd)}"
    say(f"{message}.")
    warn_of_unusable_answers(llm_name, [metrics])


def _report_prior(result: Result) -> None:
    precision = result.metrics.get("estimated_prior_precision")
    if precision is not None:
        say(
            f"About {precision:.0%} of the prior's edges are likely right. Where the data are silent, this estimate "
            "relies on the prior itself."
        )
    undirected = {edge[:2] for edge in result.graph.edges if edge.mark == UNDIRECTED}
    shown = count_shown(len(result.disagreements), _MAX_DISAGREEMENTS_SHOWN)
    for cause, effect, verdict, prior, posterior in result.disagreements[:shown]:
        details = f"prior {prior:.2f}, now {posterior:.2f}"
        if evidence := result.evidence.get((cause, effect)):
            details += f"; evidence: {evidence}"
        mark = UNDIRECTED if (cause, effect) in undirected else DIRECTED
        say(f"  {verdict}: {cause!r} {mark} {effect!r} ({details})")
    hidden = len(result.disagreements) - shown
    if hidden > 0:
        say(f"  and {hidden} more; `causal_tasks.discover(...).disagreements` has them all")


def _report_evidence(result: Result) -> None:
    if summary := summarise_verdicts(result.graph.edges, result.evidence):
        say(summary)
    contradicted = [edge for edge in result.graph.edges if find_verdict(edge, result.evidence) == CONTRADICTED]
    if contradicted:
        edges = quote_names(f"{source} {mark} {target}" for source, target, mark in contradicted)
        say(f"These edges are in the graph, although the data contradict them: {edges}.")


def _report_questions_and_iterations(metrics: Mapping[str, Any]) -> None:
    if "questions" in metrics:
        say(f"Questions asked: {metrics['questions']:,}. Unanswered: {metrics.get('unanswered_questions', 0):,}.")
    if "best_iteration" in metrics:
        say(f"This is iteration {metrics['best_iteration']} of the {metrics['iterations']} that ran, counted from 0.")


def _report_feedback_and_confounders(result: Result) -> None:
    for first, second in result.bidirectional:
        say(f"  perhaps both ways: {first!r} and {second!r}")
    modelled_pairs = {edge[:2] for edge in result.graph.edges if edge.mark == BIDIRECTED}
    modelled_first = sorted(result.confounders, key=lambda entry: entry[:2] not in modelled_pairs)
    shown = count_shown(len(modelled_first), _MAX_CONFOUNDERS_SHOWN)
    for first, second, confounder in modelled_first[:shown]:
        label = "modelled as confounded" if (first, second) in modelled_pairs else "perhaps confounded"
        say(f"  {label}: {first!r} and {second!r}, by {confounder!r}")
    hidden = len(result.confounders) - shown
    if hidden > 0:
        say(f"  and {hidden} more; --out writes them all, with their tests")


def _report_next_experiments(result: Result, dataset: Dataset) -> None:
    """Name the best variables to set in an experiment, preferring those that no experiment has set yet."""
    never_set = [
        name
        for column, name in enumerate(dataset.names)
        if dataset.design.find_usable_rows(dataset.rows, (), [column]).all()
    ]
    experiments = result.next_experiments(never_set) or result.next_experiments()
    if not experiments:
        say("No experiment would settle an uncertain edge.")
        return
    ranked = ", ".join(f"{name!r} ({edges:.1f})" for name, edges in experiments[:_MAX_EXPERIMENTS_SHOWN])
    say(f"Set one of these next. Each is shown with the number of uncertain edges that it should settle: {ranked}.")
