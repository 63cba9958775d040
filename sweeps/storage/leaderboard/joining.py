"""This module sets a sweep's scores beside the published ones, and says where the two are not quite comparable."""

from collections.abc import Iterator, Mapping

import pandas as pd

from dashboards.report.wording import format_names, introduce_names
from dashboards.statistics.standings import RANKED_METRICS, LeaderboardScores
from sweeps.storage.leaderboard.published import Published
from sweeps.storage.leaderboard.rows import ScoreRows
from sweeps.storage.leaderboard.versions import compute_fingerprint, describe_scoring

# The published results have this control on every data set.
_EMPTY_METHOD = "empty"
_ENTRY_COLUMNS = ["suite", "prior", "method"]
_RERUN_ADVICE = "To compare like with like, run the preset `leaderboard` whole, with your method added."


def join_scores(
    published: Published, own: ScoreRows | None = None, software: Mapping[str, str] | None = None
) -> LeaderboardScores:
    """Return the published scores together with a sweep's own, which replace those of the same method and prior.

    Only the data sets of the leaderboard count, and only the seeds that both have. A published row is marked as
    outdated if its method, its data, its prior or the metrics have another version now.

    Args:
        published: The results that come with the project.
        own: The scores of the user's sweep, if there is one.
        software: The versions with which that sweep ran.
    """
    scores = _add_data_columns(published.rows.frame, published).assign(is_own=False)
    empty_graphs = scores[(scores.method == _EMPTY_METHOD) & ~scores.has_controls]
    empty_scores = empty_graphs.groupby("dataset")[list(RANKED_METRICS)].mean()
    warnings: list[str] = []
    if own is not None:
        seeds = sorted(set(own.seeds) & set(published.rows.seeds))
        own_scores = _add_data_columns(own.frame, published).assign(is_own=True)
        if seeds:
            scores = _replace_entries(scores, own_scores)
            scores = scores[scores.seed.isna() | scores.seed.isin(seeds)]
        warnings += _describe_unlike_design(published, own, seeds)

    is_outdated = pd.Series(False, scores.index)
    for has_changed, change in _find_changes(scores, published, own):
        affected = has_changed & ~scores.is_own
        if affected.any():
            is_outdated |= affected
            warnings.append(f"Published scores that are marked † were measured with {change}. {_RERUN_ADVICE}")
    if own is not None and not scores.is_own.all():
        warnings += _describe_unlike_software(published.software, software or {})
    return LeaderboardScores(scores.assign(is_outdated=is_outdated), empty_scores, warnings)


def _add_data_columns(frame: pd.DataFrame, published: Published) -> pd.DataFrame:
    """Return the rows on the leaderboard's data sets, with the published name, family and suite of each."""
    facts = pd.DataFrame.from_dict({key: vars(each) for key, each in published.rows.datasets.items()}, orient="index")
    facts = facts.assign(dataset=facts["name"], suite=pd.Series(published.suites))
    return frame.join(facts[["dataset", "suite", "family", "has_controls"]], on="data", how="inner")


def _replace_entries(scores: pd.DataFrame, own_scores: pd.DataFrame) -> pd.DataFrame:
    own_entries = pd.MultiIndex.from_frame(own_scores[_ENTRY_COLUMNS])
    is_replaced = pd.MultiIndex.from_frame(scores[_ENTRY_COLUMNS]).isin(own_entries)
    frames = [frame for frame in (scores[~is_replaced], own_scores) if len(frame)]
    return pd.concat(frames, ignore_index=True)


def _describe_unlike_design(published: Published, own: ScoreRows, common_seeds: list[int]) -> Iterator[str]:
    """Yield a warning if the sweep has other seeds or other data sets than the leaderboard."""
    published_seeds = ", ".join(map(str, published.rows.seeds))
    if not common_seeds:
        yield f"The sweep is not ranked, because it has none of the leaderboard's seeds, which are {published_seeds}."
    elif len(common_seeds) < len(published.rows.seeds):
        yield (
            f"All scores here are limited to the seeds that the sweep shares with the leaderboard, which are "
            f"{', '.join(map(str, common_seeds))}. The leaderboard's seeds are {published_seeds}."
        )
    if unknown := [facts.name for key, facts in own.datasets.items() if key not in published.suites]:
        yield (
            f"The leaderboard has no scores for {introduce_names('data set', unknown)} with the sweep's rows, graph "
            "and settings, so the sweep's trials there are left out."
        )


def _find_changes(scores: pd.DataFrame, published: Published, own: ScoreRows | None) -> Iterator[tuple[pd.Series, str]]:
    """Yield a mask of the rows that each kind of change affects, with a phrase that names it."""
    shown = set(scores.method[~scores.is_own])
    changed_methods = [
        name
        for name, method in published.methods.items()
        if name in shown and compute_fingerprint(method) != published.fingerprints[method]
    ]
    if changed_methods:
        yield scores.method.isin(changed_methods), f"another version of {introduce_names('method', changed_methods)}"
    if published.scoring != describe_scoring():
        yield pd.Series(True, scores.index), "another version of the metrics"
    if own is None:
        return

    pairs = {key: (facts, own.datasets[key]) for key, facts in published.rows.datasets.items() if key in own.datasets}
    changed_data = {key: theirs.name for key, (theirs, ours) in pairs.items() if theirs.version != ours.version}
    if changed_data:
        names = introduce_names("data set", changed_data.values())
        yield scores.data.isin(list(changed_data)), f"another version of the code that draws {names}"
    changed_priors = [
        (key, prior)
        for key, (theirs, ours) in pairs.items()
        for prior in sorted(theirs.priors.keys() & ours.priors.keys())
        if theirs.priors[prior] != ours.priors[prior]
    ]
    if changed_priors:
        has_changed = pd.MultiIndex.from_frame(scores[["data", "prior"]]).isin(changed_priors)
        names = introduce_names("prior", (prior for _, prior in changed_priors))
        yield pd.Series(has_changed, scores.index), f"other content in {names} than the sweep has"


def _describe_unlike_software(published: Mapping[str, str], own: Mapping[str, str]) -> Iterator[str]:
    changes = [
        f"{name} {version} against the sweep's {own[name]}"
        for name, version in published.items()
        if own.get(name, version) != version
    ]
    if changes:
        yield f"The published scores were measured with other libraries: {format_names(changes)}."
