"""This module answers one question: under a graph, over the graphs that discovery allows, or from an experiment."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.effects.estimators.sample import Estimate, UnsupportedError
from causal_tasks.effects.identification.adjustment import Adjustment
from causal_tasks.effects.questions.table_question import Question
from causal_tasks.effects.result import Effect
from causal_tasks.effects.uncertainty import compute_mixture_quantile
from causal_tasks.graphs.graph import Graph
from causal_tasks.runtime.progress import track

# If a larger share of the discovered graphs gives no estimate, the answer has none.
_MAX_UNIDENTIFIED_SHARE = 0.2
# A log ratio is capped here, just below where its exponential overflows.
_MAX_LOG_RATIO = 700


class _Interval(NamedTuple):
    """An `_Interval` holds an estimate and the ends of its interval."""

    estimate: float
    low: float
    high: float


def answer_from_experiment(question: Question) -> Effect | None:
    """Answer from the rows in which the cause was set, which nothing confounds. Return None if they are too few."""
    try:
        estimate = question.estimate_from_experiment()
    except UnsupportedError as error:
        return _make_empty_effect(question, str(error))
    if estimate is None:
        return None
    reason = f"It comes from the experiment on {question.target.cause!r}, and so does not rest on the graph."
    return _span_estimates(question, {(): estimate}, reason)


def answer_under_graph(question: Question, graph: Graph) -> Effect:
    """Answer under a graph that is taken to be right. If it allows several adjustments, the interval spans them all."""
    adjustments, reason = question.identify(graph)
    if not adjustments:
        return _make_empty_effect(question, reason)
    try:
        estimates = question.estimate_all(graph, adjustments)
    except UnsupportedError as error:
        return _make_empty_effect(question, str(error))
    return _span_estimates(question, dict(zip(adjustments, estimates, strict=True)), reason)


def answer_over_graphs(question: Question, graphs: Counter[Graph], origin: str) -> Effect:
    """Answer with the mixture of the graphs' estimates.

    A graph that allows several adjustments gives its lowest estimate to the lower end of the interval, and its highest
    to the upper end.

    Args:
        question: The question to answer.
        graphs: The number of times that each graph was drawn or found.
        origin: A phrase that says where the graphs come from, for messages.
    """
    low_tail, high_tail = _compute_tail_probabilities(question)
    weights = Counter[Adjustment]()
    estimates: dict[Adjustment, Estimate] = {}
    lowest = Counter[Estimate]()
    highest = Counter[Estimate]()
    failures = Counter[str]()
    for graph, count in track("Estimating under each graph", graphs.items()):
        adjustments, reason = question.identify(graph, trusts_paths=graph.ancestral_kind is not None)
        try:
            graph_estimates = question.estimate_all(graph, adjustments)
        except UnsupportedError as error:
            failures[str(error)] += count
            continue
        if not graph_estimates:
            failures[reason] += count
            continue
        estimates.update(zip(adjustments, graph_estimates, strict=True))
        weights.update(dict.fromkeys(adjustments, count / len(adjustments)))
        lowest[min(graph_estimates, key=lambda estimate: estimate.compute_quantile(low_tail))] += count
        highest[max(graph_estimates, key=lambda estimate: estimate.compute_quantile(high_tail))] += count

    failed_share = failures.total() / graphs.total()
    if failed_share > _MAX_UNIDENTIFIED_SHARE:
        commonest_reason, _ = failures.most_common(1)[0]
        return _make_empty_effect(question, f"In {failed_share:.0%} of {origin}: {commonest_reason}")
    if failed_share:
        question.add_note(f"{failed_share:.0%} of the graphs give no number, and the interval ignores those.")
    weighted_estimates = [estimates[adjustment] for adjustment in weights]
    interval = _Interval(
        estimate=compute_mixture_quantile(weighted_estimates, list(weights.values()), 0.5),
        low=compute_mixture_quantile(list(lowest), list(lowest.values()), low_tail),
        high=compute_mixture_quantile(list(highest), list(highest.values()), high_tail),
    )
    reason = f"The interval covers {origin}, each with an adjustment that blocks its back-door paths."
    return _make_effect(question, interval, reason, weights, estimates)


def _compute_tail_probabilities(question: Question) -> tuple[float, float]:
    """Return the probabilities whose quantiles are the ends of the interval."""
    level = question.settings.level
    return (1 - level) / 2, (1 + level) / 2


def _span_estimates(question: Question, estimates: Mapping[Adjustment, Estimate], reason: str) -> Effect:
    """Return the mean of the estimates, with an interval that spans all of theirs."""
    low_tail, high_tail = _compute_tail_probabilities(question)
    interval = _Interval(
        estimate=float(np.mean([estimate.value for estimate in estimates.values()])),
        low=min(estimate.compute_quantile(low_tail) for estimate in estimates.values()),
        high=max(estimate.compute_quantile(high_tail) for estimate in estimates.values()),
    )
    return _make_effect(question, interval, reason, dict.fromkeys(estimates, 1), estimates)


def _convert_to_scale(question: Question, value: float) -> float:
    """Return a value on the scale that the user asked for. Ratios are estimated as logarithms."""
    if question.settings.scale == "difference":
        return float(value)
    return math.exp(min(value, _MAX_LOG_RATIO))


def _tabulate_candidates(
    question: Question, weights: Mapping[Adjustment, float], estimates: Mapping[Adjustment, Estimate]
) -> pd.DataFrame:
    """Return a row for each adjustment, the one with most weight first."""
    probabilities = (0.5, *_compute_tail_probabilities(question))
    total_weight = sum(weights.values())
    rows = []
    for adjustment, weight in sorted(weights.items(), key=lambda item: -item[1]):
        quantiles = [estimates[adjustment].compute_quantile(probability) for probability in probabilities]
        rows.append((adjustment, weight / total_weight, *(_convert_to_scale(question, value) for value in quantiles)))
    return pd.DataFrame(rows, columns=["adjustment", "weight", "estimate", "low", "high"])


def _compute_mixture_error(weights: Mapping[Adjustment, float], estimates: Mapping[Adjustment, Estimate]) -> float:
    """Return a standard error that includes the differences between the adjustments."""
    values = np.array([estimates[adjustment].value for adjustment in weights])
    errors = np.array([estimates[adjustment].standard_error for adjustment in weights])
    shares = list(weights.values())
    mean = np.average(values, weights=shares)
    return math.sqrt(np.average(errors**2 + (values - mean) ** 2, weights=shares))


def _make_effect(
    question: Question,
    interval: _Interval,
    reason: str,
    weights: Mapping[Adjustment, float],
    estimates: Mapping[Adjustment, Estimate],
) -> Effect:
    """Return the answer. Its rows, robustness and notes are those of the adjustment with most weight."""
    candidates = _tabulate_candidates(question, weights, estimates)
    main_adjustment = candidates.adjustment[0]
    main_estimate = estimates[main_adjustment]
    shows_effect = main_adjustment is not None and (interval.low > 0 or interval.high < 0)
    return Effect(
        estimate=_convert_to_scale(question, interval.estimate),
        low=_convert_to_scale(question, interval.low),
        high=_convert_to_scale(question, interval.high),
        adjustment=main_adjustment or (),
        reason=reason,
        candidates=candidates,
        robustness=main_estimate.robustness if shows_effect else None,
        rows=main_estimate.rows,
        level=question.settings.level,
        notes=[*question.notes, *main_estimate.notes],
        standard_error=_compute_mixture_error(weights, estimates),
        scale=question.settings.scale,
    )


def _make_empty_effect(question: Question, reason: str) -> Effect:
    """Return an answer that has no estimate, and says why."""
    return Effect(
        estimate=None,
        low=None,
        high=None,
        adjustment=None,
        reason=reason,
        candidates=_tabulate_candidates(question, weights={}, estimates={}),
        level=question.settings.level,
        notes=list(question.notes),
        scale=question.settings.scale,
    )
