"""The answer to one question: under a graph, over the graphs that discovery leaves possible, or from an experiment."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from causal_tasks.effects.estimators.sample import Estimate, UnsupportedError
from causal_tasks.effects.identification.adjustment import Adjustment
from causal_tasks.effects.questions.table_question import Question
from causal_tasks.effects.result import Effect
from causal_tasks.effects.uncertainty import mixture_quantile
from causal_tasks.graphs.graph import Graph

# With more of the discovered graphs than this giving no number, there is none.
_MAX_UNIDENTIFIED = 0.2


def answer_from_experiment(question: Question) -> Effect | None:
    """Use the rows in which the cause was set, which nothing confounds. Return None if they are too few."""
    try:
        found = question.estimate_from_experiment()
    except UnsupportedError as error:
        return give_no_number(question, str(error))
    if found is None:
        return None
    reason = f"It comes from the experiment on {question.target.x!r}, and so does not rest on the graph."
    return _span(question, {(): found}, reason)


def answer_under_graph(question: Question, graph: Graph) -> Effect:
    """Take the graph to be right. With undirected edges the interval spans those of all adjustments."""
    adjustments, reason = question.identify(graph)
    if not adjustments:
        return give_no_number(question, reason)
    try:
        estimates = question.estimate_all(graph, adjustments)
    except UnsupportedError as error:
        return give_no_number(question, str(error))
    return _span(question, dict(zip(adjustments, estimates, strict=True)), reason)


def answer_over_graphs(question: Question, graphs: Counter[Graph], source: str) -> Effect:
    """Mix the graphs' estimates. One that allows a range gives each end of the interval its own extreme.

    Args:
        question: What is asked.
        graphs: How often each was drawn or found.
        source: Where they come from, for messages.
    """
    level = question.settings.level
    weights = Counter[Adjustment]()
    by_set: dict[Adjustment, Estimate] = {}
    lowest = Counter[Estimate]()
    highest = Counter[Estimate]()
    failures = Counter[str]()
    for graph, count in graphs.items():
        adjustments, reason = question.identify(graph, trusts_paths=graph.ancestral_kind is not None)
        try:
            estimates = question.estimate_all(graph, adjustments)
        except UnsupportedError as error:
            estimates = []
            reason = str(error)
        if not estimates:
            failures[reason] += count
            continue
        by_set |= zip(adjustments, estimates, strict=True)
        weights.update(dict.fromkeys(adjustments, count / len(adjustments)))
        lowest[min(estimates, key=lambda each: each.quantile((1 - level) / 2))] += count
        highest[max(estimates, key=lambda each: each.quantile((1 + level) / 2))] += count
    share = failures.total() / graphs.total()
    if share > _MAX_UNIDENTIFIED:
        return give_no_number(question, f"In {share:.0%} of {source}: {failures.most_common(1)[0][0]}")
    if share:
        question.notes[f"{share:.0%} of the graphs give no number, and the interval ignores those."] = None
    ends = (
        mixture_quantile([by_set[each] for each in weights], list(weights.values()), 0.5),
        mixture_quantile(list(lowest), list(lowest.values()), (1 - level) / 2),
        mixture_quantile(list(highest), list(highest.values()), (1 + level) / 2),
    )
    reason = f"The interval covers {source}, each with an adjustment that blocks its back-door paths."
    return _make_effect(question, ends, reason, weights, by_set)


def give_no_number(question: Question, reason: str) -> Effect:
    """Return an answer that has only its reason."""
    settings = question.settings
    candidates = _list_candidates(question, {}, {})
    notes = list(question.notes)
    return Effect(None, None, None, None, reason, candidates, level=settings.level, notes=notes, scale=settings.scale)


def _span(question: Question, by_set: Mapping[Adjustment, Estimate], reason: str) -> Effect:
    level = question.settings.level
    ends = (
        float(np.mean([each.value for each in by_set.values()])),
        min(each.quantile((1 - level) / 2) for each in by_set.values()),
        max(each.quantile((1 + level) / 2) for each in by_set.values()),
    )
    return _make_effect(question, ends, reason, dict.fromkeys(by_set, 1), by_set)


def _show(question: Question, value: float) -> float:
    """Ratios are estimated as logarithms."""
    return float(value) if question.settings.scale == "difference" else math.exp(min(value, 700))


def _list_candidates(
    question: Question, weights: Mapping[Adjustment, float], by_set: Mapping[Adjustment, Estimate]
) -> pd.DataFrame:
    level = question.settings.level
    rows = []
    for given, weight in sorted(weights.items(), key=lambda item: -item[1]):
        ends = (by_set[given].quantile(share) for share in (0.5, (1 - level) / 2, (1 + level) / 2))
        rows.append((given, weight / sum(weights.values()), *(_show(question, end) for end in ends)))
    return pd.DataFrame(rows, columns=["adjustment", "weight", "estimate", "low", "high"])


def _make_effect(
    question: Question,
    ends: Sequence[float],
    reason: str,
    weights: Mapping[Adjustment, float],
    by_set: Mapping[Adjustment, Estimate],
) -> Effect:
    candidates = _list_candidates(question, weights, by_set)
    given = candidates.adjustment[0]
    likeliest = by_set[given]
    values, errors = np.array([by_set[each][:2] for each in weights]).T
    shares = list(weights.values())
    variance = np.average(errors**2 + (values - np.average(values, weights=shares)) ** 2, weights=shares)
    estimate, low, high = ends
    return Effect(
        _show(question, estimate),
        _show(question, low),
        _show(question, high),
        given or (),
        reason,
        candidates,
        robustness=likeliest.robustness if given is not None and (low > 0 or high < 0) else None,
        rows=likeliest.rows,
        level=question.settings.level,
        notes=[*question.notes, *likeliest.notes],
        standard_error=math.sqrt(variance),
        scale=question.settings.scale,
    )
