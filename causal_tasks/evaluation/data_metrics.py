"""The metrics that a spec asks for by name. They need the data, so a worker computes them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.results.checks import checked_metrics
from causal_tasks.discovery.results.result import Result
from causal_tasks.errors import InputError, shortened, suggestion
from causal_tasks.evaluation.metrics import Scores
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.plug_ins.loading import hash_source, import_function
from causal_tasks.randomness import shuffled
from causal_tasks.runtime.global_generators import seed_global_generators

_MOST_PAIRS = 100
_CHECK = ("check_score", "check_violations", "check_unsupported", "check_consistent")
_EFFECTS = ("effect_error", "effect_coverage", "effect_width", "effect_identified")


@dataclass(frozen=True)
class Case:
    """A method's result, with what it is judged by."""

    result: Result
    dataset: Dataset
    truth: Graph | None
    true_effects: Callable[[], Mapping[Pair, float] | None]
    seed: int = 0


def _check(case: Case) -> Scores:
    from causal_tasks.effects.checks.checking import CheckSettings, check_in

    found = check_in(case.dataset, case.result.graph, CheckSettings(permutations=0), 0)
    values = found.score, len(found.violations), len(found.unsupported), float(found.consistent)
    return Scores(dict(zip(_CHECK, values, strict=True)))


def _effects(case: Case) -> Scores:
    """In standard deviations of the outcome for one of the cause. The graph is taken to be right."""
    from causal_tasks.effects.answers import answer_from_experiment, answer_under_graph
    from causal_tasks.effects.questions.table_question import Question, Target
    from causal_tasks.effects.settings import EffectSettings

    if not (true := {pair: value for pair, value in (case.true_effects() or {}).items() if value}):
        raise InputError("true effects are known only for a linear simulation with edges, without lags, skew or levels")
    spreads, rows = dict(zip(case.dataset.names, case.dataset.values.std(axis=0), strict=True)), []
    for x, y in (pairs := shuffled(true, 0, "pairs of effects")[:_MOST_PAIRS]):
        # The true effects are linear. The graph is what is scored, so an experiment is only the last resort.
        question = Question(case.dataset, Target(x, y), EffectSettings(estimator="linear"))
        found = answer_under_graph(question, case.result.graph)
        if found.estimate is None:
            found = answer_from_experiment(question) or found
        if found.estimate is not None and found.low is not None and found.high is not None:
            scale = spreads[x] / spreads[y]
            rows.append(
                (
                    scale * abs(found.estimate - true[x, y]),
                    found.low <= true[x, y] <= found.high,
                    scale * (found.high - found.low),
                )
            )
    scores = Scores({"effect_identified": len(rows) / len(pairs)})
    if rows:
        scores.values |= zip(_EFFECTS, np.mean(rows, axis=0).tolist(), strict=False)
    else:
        scores.leave_out(_EFFECTS[:3], "the graph identifies no effect")
    return scores


# With a number to raise when its values change, and its columns.
_BUILT_IN = {"check": (_check, 3, _CHECK), "effects": (_effects, 3, _EFFECTS)}


def metric_label(name: str, folder: str) -> str:
    """The name and the version that an outcome records. A user's own changes with its source.

    Raises:
        InputError: For one that is unknown or cannot be imported.
    """
    if name in _BUILT_IN:
        return f"{name} {_BUILT_IN[name][1]}"
    if ":" not in name:
        raise InputError(f"Unknown metric {name!r}. {suggestion(name, _BUILT_IN)} Your own is `module:name`.")
    import_function(name, "metric", folder)
    return f"{name} {hash_source(name)[:16]}"


def source_of(column: str) -> str | None:
    """The built-in metric that gives this column."""
    return next((name for name, (*_, columns) in _BUILT_IN.items() if column in columns), None)


def measured(label: str, case: Case, folder: str) -> Scores:
    """A metric that fails is undefined, with the reason: the method's result stands."""
    name = label.partition(" ")[0]
    own_name = name.rpartition(":")[2]
    try:
        if name in _BUILT_IN:
            return _BUILT_IN[name][0](case)
        function = import_function(name, "metric", folder)
        with seed_global_generators(case.seed, "own metric"):
            value = function(case.result, case.truth, case.dataset.to_frame())
        values = checked_metrics(value if isinstance(value, Mapping) else {own_name: value})
    except (Exception, SystemExit) as error:
        reason = str(error) if isinstance(error, InputError) else f"it failed: {type(error).__name__}: {error}"
        return Scores(
            {}, dict.fromkeys(_BUILT_IN[name][2] if name in _BUILT_IN else [own_name], shortened(reason, 300))
        )
    finite = {key: float(each) for key, each in values.items() if math.isfinite(each)}
    return Scores(finite, {key: "it was not finite" for key in values if key not in finite})
