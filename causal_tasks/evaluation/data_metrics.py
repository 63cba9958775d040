"""This module holds the metrics that a spec asks for by name. They need the data, so a worker computes them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.results.checks import validate_metrics
from causal_tasks.discovery.results.result import Result
from causal_tasks.errors import InputError, shorten_text, suggest_name
from causal_tasks.evaluation.metrics import Scores
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.plug_ins.loading import hash_source, import_function
from causal_tasks.randomness import shuffle_by_seed
from causal_tasks.runtime.global_generators import seed_global_generators

_MAX_EFFECT_PAIRS = 100
_MAX_REASON_LENGTH = 300
_SOURCE_HASH_LENGTH = 16
_CHECK_COLUMNS = ("check_score", "check_violations", "check_unsupported", "check_consistent")
_ESTIMATE_COLUMNS = ("effect_error", "effect_coverage", "effect_width")


@dataclass(frozen=True)
class MetricInputs:
    """This class holds a method's result, with the data and the truth that a metric compares it with.

    Attributes:
        result: The method's result.
        dataset: The data that the method saw.
        truth: The true graph, if it is known.
        true_effects: A function that returns the true effect of each (cause, outcome), or None if they are unknown.
        seed: The seed of the global generators while a user's own metric runs.
    """

    result: Result
    dataset: Dataset
    truth: Graph | None
    true_effects: Callable[[], Mapping[Pair, float] | None]
    seed: int = 0


def _score_check(case: MetricInputs) -> Scores:
    """Score how well the data agree with the result's graph."""
    from causal_tasks.effects.checks.checking import CheckSettings, check_dataset

    report = check_dataset(case.dataset, case.result.graph, CheckSettings(permutations=0), 0)
    values = (report.score, len(report.violations), len(report.unsupported), float(report.consistent))
    return Scores(dict(zip(_CHECK_COLUMNS, values, strict=True)))


def _score_effects(case: MetricInputs) -> Scores:
    """Score the effects that are estimated under the result's graph, which is taken to be right.

    Errors and widths are in standard deviations of the outcome for one standard deviation of the cause.
    """
    from causal_tasks.effects.answers import answer_from_experiment, answer_under_graph
    from causal_tasks.effects.questions.table_question import Question, Target
    from causal_tasks.effects.settings import EffectSettings

    all_effects = case.true_effects() or {}
    true_effects = {pair: value for pair, value in all_effects.items() if value}
    if not true_effects:
        raise InputError("true effects are known only for a linear simulation with edges, without lags, skew or levels")
    spreads = dict(zip(case.dataset.names, case.dataset.values.std(axis=0), strict=True))
    pairs = shuffle_by_seed(true_effects, 0, "pairs of effects")[:_MAX_EFFECT_PAIRS]
    rows = []
    for cause, outcome in pairs:
        # The true effects are linear. The graph is what is scored, so an experiment is only the last resort.
        question = Question(case.dataset, Target(cause, outcome), EffectSettings(estimator="linear"))
        answer = answer_under_graph(question, case.result.graph)
        if answer.estimate is None:
            answer = answer_from_experiment(question) or answer
        if answer.estimate is None or answer.low is None or answer.high is None:
            continue
        true_effect = true_effects[cause, outcome]
        scale = spreads[cause] / spreads[outcome]
        error = scale * abs(answer.estimate - true_effect)
        is_covered = answer.low <= true_effect <= answer.high
        width = scale * (answer.high - answer.low)
        rows.append((error, is_covered, width))
    scores = Scores({"effect_identified": len(rows) / len(pairs)})
    if rows:
        scores.values.update(zip(_ESTIMATE_COLUMNS, np.mean(rows, axis=0).tolist(), strict=True))
    else:
        scores.leave_out(_ESTIMATE_COLUMNS, "the graph identifies no effect")
    return scores


class _BuiltInMetric(NamedTuple):
    """A built-in metric gives several `columns`. Raise its `version` when their values change."""

    compute: Callable[[MetricInputs], Scores]
    version: int
    columns: tuple[str, ...]


_BUILT_IN_METRICS = {
    "check": _BuiltInMetric(_score_check, version=3, columns=_CHECK_COLUMNS),
    "effects": _BuiltInMetric(_score_effects, version=3, columns=(*_ESTIMATE_COLUMNS, "effect_identified")),
}


def make_metric_label(name: str, folder: str) -> str:
    """Return the name and version that an outcome records for a metric. A user's own is versioned by its source.

    Args:
        name: The name of a built-in metric, or `module:name` for a user's own.
        folder: The folder in which to look for a user's module.

    Raises:
        InputError: If the metric is unknown or cannot be imported.
    """
    if name in _BUILT_IN_METRICS:
        return f"{name} {_BUILT_IN_METRICS[name].version}"
    if ":" not in name:
        raise InputError(f"Unknown metric {name!r}. {suggest_name(name, _BUILT_IN_METRICS)} Your own is `module:name`.")
    import_function(name, "metric", folder)
    return f"{name} {hash_source(name)[:_SOURCE_HASH_LENGTH]}"


def find_source_metric(column: str) -> str | None:
    """Return the name of the built-in metric that gives this column, if one does."""
    return next((name for name, metric in _BUILT_IN_METRICS.items() if column in metric.columns), None)


def compute_metric(label: str, case: MetricInputs, folder: str) -> Scores:
    """Compute the metric with that label. If it fails, it is undefined with the reason, and the result still stands."""
    name = label.partition(" ")[0]
    function_name = name.rpartition(":")[2]
    built_in = _BUILT_IN_METRICS.get(name)
    try:
        if built_in:
            return built_in.compute(case)
        function = import_function(name, "metric", folder)
        with seed_global_generators(case.seed, "own metric"):
            returned = function(case.result, case.truth, case.dataset.to_frame())
        values = validate_metrics(returned if isinstance(returned, Mapping) else {function_name: returned})
    except (Exception, SystemExit) as error:
        reason = str(error) if isinstance(error, InputError) else f"it failed: {type(error).__name__}: {error}"
        columns = built_in.columns if built_in else (function_name,)
        return Scores(undefined=dict.fromkeys(columns, shorten_text(reason, _MAX_REASON_LENGTH)))
    finite = {column: float(value) for column, value in values.items() if math.isfinite(value)}
    return Scores(finite, undefined={column: "it was not finite" for column in values if column not in finite})
