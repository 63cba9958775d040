"""This module compares a configuration with another one, with its data-only baseline and with its prior alone."""

from collections.abc import Iterable, Sequence
from typing import Any

from causal_tasks.records import METHOD_LABEL_COLUMN
from dashboards.statistics.differences import Difference, compute_paired_difference
from dashboards.statistics.summary import is_about_prior
from dashboards.statistics.sweep_view import Configuration, Sweep


def compare_configurations(first: Configuration, second: Configuration, metric: str) -> Difference | None:
    """Return the first configuration's score minus the second's, paired by seed.

    The one score of a configuration that does not depend on the seed is paired with every seed of the other.
    """
    first_scores = first.get_scores_by_seed(metric)
    second_scores = second.get_scores_by_seed(metric)
    if first.is_seed_free and first_scores:
        (score,) = first_scores.values()
        first_scores = dict.fromkeys(second_scores, score)
    elif second.is_seed_free and second_scores:
        (score,) = second_scores.values()
        second_scores = dict.fromkeys(first_scores, score)
    return compute_paired_difference(first_scores, second_scores, is_one_table=first.is_real)


def find_baseline(hybrid: Configuration, candidates: Sequence[Configuration]) -> Configuration | None:
    """Return the candidate that runs the hybrid's baseline method with the same test and the nearest settings.

    No other method can stand in, since the difference from it would not show what the prior adds.

    Args:
        hybrid: A configuration that uses both a prior and the data.
        candidates: The configurations without a prior on the same data. Of two that are equally near, the first wins.
    """
    # Under these settings another value makes another method.
    defining_settings = {"method.test", "method.run", "method.files"}
    eligible = [
        candidate
        for candidate in candidates
        if candidate.method == hybrid.baseline
        and defining_settings.isdisjoint(_list_differing_parameters(candidate, hybrid))
    ]
    return min(eligible, key=lambda candidate: len(_list_differing_parameters(candidate, hybrid)), default=None)


def compare_with_prior(sweep: Sweep, hybrid: Configuration, metric: str) -> Difference | None:
    """Return the hybrid's score minus that of its prior alone, paired by seed."""
    prior_scores = find_prior_scores(hybrid, sweep.by_data[hybrid.data], metric)
    return compute_paired_difference(hybrid.get_scores_by_seed(metric), prior_scores, is_one_table=hybrid.is_real)


def find_prior_scores(hybrid: Configuration, candidates: Iterable[Configuration], metric: str) -> dict[int, float]:
    """Return the score of the hybrid's prior alone, by seed.

    The scores come from the hybrid's own trials if they recorded them, and otherwise from a candidate that returns
    the same prior on the same data. The result is empty if there is neither.
    """
    if recorded := hybrid.get_scores_by_seed(f"prior_{metric}"):
        return recorded
    for candidate in candidates:
        if not candidate.is_prior_alone or candidate.data != hybrid.data:
            continue
        if _get_prior_settings(candidate) != _get_prior_settings(hybrid):
            continue
        scores = candidate.get_scores_by_seed(metric)
        if candidate.is_seed_free and scores:
            (score,) = scores.values()
            return dict.fromkeys(hybrid.get_scores_by_seed(metric), score)
        return scores
    return {}


def _list_differing_parameters(candidate: Configuration, hybrid: Configuration) -> list[str]:
    """Return the parameters of the candidate's method that the hybrid lacks or sets differently."""
    hybrid_settings = hybrid.settings
    return [
        name
        for name, value in candidate.settings.items()
        if name.startswith("method.") and name != METHOD_LABEL_COLUMN and value != hybrid_settings.get(name)
    ]


def _get_prior_settings(configuration: Configuration) -> dict[str, Any]:
    return {name: value for name, value in configuration.settings.items() if is_about_prior(name)}
