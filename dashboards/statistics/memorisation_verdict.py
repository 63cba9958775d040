"""This module decides from memorisation tests and their controls whether a model has memorised a graph."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from causal_tasks.records import TrialRecord
from dashboards.statistics.differences import Difference, estimate_difference
from dashboards.statistics.estimate_text import format_mean_and_interval
from dashboards.statistics.memorisation_table import format_graph_name
from dashboards.statistics.summary import summarise

MEMORISED = "memorised"
NOT_SHOWN = "not shown"
CANNOT_TELL = "cannot tell"
HEADER = ("graph", "llm", "verdict", "evidence")
NOTE = (
    'The verdict "not shown" is no proof that a model has not seen a graph. It may know the graph under another '
    "title, or with other names for its nodes."
)
# The right title must add this much F1, over a wrong title, to show memory.
_MIN_TITLE_GAIN = 0.15
# Knowledge of the field does not give the exact names of hidden nodes with an F1 this high.
_MIN_RECALLED_NAMES_F1 = 0.6
# Edges with an F1 this high may come from memory or from knowledge of the field.
_MIN_KNOWN_EDGES_F1 = 0.7
# The gain from the title is estimated only from at least this many pairs of a test and a share of context.
_MIN_SETTINGS = 4

# This holds a mean F1 for each test and share of context.
_Scores = dict[tuple[str, float], float]


class Verdict(NamedTuple):
    """A `Verdict` says whether one LLM has memorised one graph, and gives the evidence in a sentence."""

    graph: str
    llm: str
    verdict: str
    evidence: str


@dataclass(frozen=True)
class _Evidence:
    """An `_Evidence` holds what the tests of one model on one graph showed.

    Each F1 is a mean over seeds. When nothing of the graph is shown, all seeds send the same prompt, so they count as
    one observation.

    Attributes:
        is_scored: For each trial without a control, whether its reply could be scored.
        name_f1s: The F1 on hidden nodes, at each share of context.
        edge_f1s: The F1 on hidden edges, at each share of context.
        anonymised_f1s: The same as `edge_f1s`, with codes in place of the names of nodes.
        title_gain: The F1 under the right title minus that under a wrong one, if enough settings have both.
    """

    is_scored: list[bool]
    name_f1s: list[float]
    edge_f1s: list[float]
    anonymised_f1s: list[float]
    title_gain: Difference | None


def find_memorisation_verdicts(records: Iterable[TrialRecord]) -> list[Verdict]:
    """Return a verdict for each model and graph that was also tested with the control `wrong_name`."""
    scores: dict[tuple[str, str], dict[str, _Scores]] = defaultdict(dict)
    is_scored: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for summary in summarise(records):
        settings = summary.configuration
        subject = (format_graph_name(settings), settings["llm.name"])
        control = settings["memorisation.control"]
        control_scores = scores[subject].setdefault(control, {})
        if f1 := summary.estimate("f1"):
            control_scores[settings["method"], settings["memorisation.context"]] = f1.mean
        if control == "none":
            is_scored[subject] += ["f1" in trial.outcome.metrics for trial in summary.trials]
    decided = []
    for (graph, llm), by_control in scores.items():
        if "wrong_name" in by_control:
            evidence = _collect_evidence(by_control, is_scored[graph, llm])
            verdict, reason = _decide(evidence)
            decided.append(Verdict(graph, llm, verdict, f"{reason}: {_format_evidence(evidence)}."))
    return decided


def _collect_evidence(by_control: Mapping[str, _Scores], is_scored: list[bool]) -> _Evidence:
    right_title = by_control.get("none", {})
    wrong_title = by_control["wrong_name"]
    gains = [right_title[setting] - wrong_title[setting] for setting in right_title if setting in wrong_title]
    return _Evidence(
        is_scored=is_scored,
        name_f1s=_select_test(right_title, "M1"),
        edge_f1s=_select_test(right_title, "M2"),
        anonymised_f1s=_select_test(by_control.get("anonymised", {}), "M2"),
        title_gain=estimate_difference(gains) if len(gains) >= _MIN_SETTINGS else None,
    )


def _select_test(scores: _Scores, wanted: str) -> list[float]:
    return [f1 for (test, _), f1 in scores.items() if test == wanted]


def _decide(evidence: _Evidence) -> tuple[str, str]:
    """Return the verdict and the reason for it."""
    if len(evidence.name_f1s) > 1 and fmean(evidence.name_f1s) >= _MIN_RECALLED_NAMES_F1:
        return MEMORISED, "It names the hidden nodes"
    gain = evidence.title_gain
    if gain and gain.compute_interval()[0] > 0 and gain.mean >= _MIN_TITLE_GAIN:
        return MEMORISED, "It does better under the right title"
    is_mostly_unscored = 2 * sum(evidence.is_scored) < len(evidence.is_scored)
    if gain is None or not evidence.name_f1s or is_mostly_unscored:
        return CANNOT_TELL, "Too few tests have scores"
    if evidence.edge_f1s and fmean(evidence.edge_f1s) >= _MIN_KNOWN_EDGES_F1:
        return CANNOT_TELL, "It knows the edges, from memory or from the field"
    if gain.compute_interval()[1] >= _MIN_TITLE_GAIN:
        return CANNOT_TELL, "The right title may help; more seeds would tell"
    return NOT_SHOWN, "It does not name the nodes, and the title does not help"


def _format_evidence(evidence: _Evidence) -> str:
    facts = [f"{sum(evidence.is_scored)} of {len(evidence.is_scored)} replies scored"]
    if evidence.name_f1s:
        facts.append(f"hidden names F1 {fmean(evidence.name_f1s):.2f}")
    if evidence.edge_f1s:
        edges = f"hidden edges {fmean(evidence.edge_f1s):.2f}"
        if evidence.anonymised_f1s:
            edges += f" ({fmean(evidence.anonymised_f1s):.2f} anonymised)"
        facts.append(edges)
    if gain := evidence.title_gain:
        facts.append(f"the right title adds {format_mean_and_interval(gain, 'f1', '+.2f')}")
    return ", ".join(facts)
