"""This module states a sweep's findings: what was compared, what won, how sure that is, and what to doubt."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from dashboards.report.leaderboards import Leaderboard
from dashboards.report.parts.caveats import list_brief_caveats
from dashboards.report.wording import describe_prior, format_count, format_estimate, introduce_names, quote
from dashboards.statistics.comparators import compare_configurations, compare_with_prior, find_baseline
from dashboards.statistics.differences import Difference
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.ranking import ALL_PRIORS
from dashboards.statistics.summary import Estimate, estimate_mean
from dashboards.statistics.sweep_view import Configuration, Sweep, get_metric_sign, group_by_data, is_defined

_MAX_CAVEATS = 4


def describe_findings(sweep: Sweep, leaderboards: Sequence[Leaderboard]) -> Iterator[str]:
    """Yield a paragraph for each leaderboard, or one that says why the sweep has no winner."""
    for position, leaderboard in enumerate(leaderboards):
        winner = _describe_winner(leaderboard, is_first=position == 0)
        yield " ".join([*winner, *_describe_value_of_prior(sweep, leaderboard)])
    if leaderboards:
        return
    if is_defined("f1", sweep.configurations):
        yield "No method has a score on every data set, so there is no overall winner."
    elif any(configuration.statuses["ok"] for configuration in sweep.configurations):
        yield (
            "The data have no true graph and no held-out rows, so the methods cannot be ranked. "
            "The report shows the edges that they found under Graphs."
        )


def summarise_caveats(sweep: Sweep) -> str:
    """Return a short paragraph with the main reasons to doubt the findings, or "" if there are none."""
    configurations = sweep.configurations
    statuses = Counter(record.outcome.status for record in sweep.records)
    caveats = []
    if lost_count := statuses["failed"] + statuses["timeout"]:
        caveats.append(f"The means leave out {format_count(lost_count, 'trial')} that failed or ran out of time.")
    if any(configuration.labels.contamination in ("possible", "unknown") for configuration in configurations):
        caveats.append("The language model behind a prior may have seen the true graphs.")
    if any(configuration.settings.get("prior.source") == "simulated_expert" for configuration in configurations):
        caveats.append("The simulated expert's prior is derived from the true graph.")
    if configurations and not any(configuration.is_real for configuration in configurations):
        caveats.append("All the data are simulated.")
    caveats += list_brief_caveats(sweep)
    if not caveats:
        return ""
    sentences = ["Read these results with care.", *caveats[:_MAX_CAVEATS]]
    if len(caveats) > _MAX_CAVEATS:
        sentences.append(f"The report lists {format_count(len(caveats) - _MAX_CAVEATS, 'more caveat')} under Warnings.")
    return " ".join(sentences)


def _describe_scope(leaderboard: Leaderboard) -> str:
    """Return a phrase that names the data sets and the priors."""
    if len(leaderboard.datasets) == 1:
        scope = introduce_names(f"{leaderboard.kind} data set", leaderboard.datasets)
    else:
        article = "the " if len(leaderboard.scores) == 1 else ""
        scope = f"{article}{len(leaderboard.datasets)} {leaderboard.kind} data sets"
    if not leaderboard.priors:
        return scope
    if ALL_PRIORS in leaderboard.priors:
        return f"{scope}, averaging over all priors"
    if len(leaderboard.priors) == 1:
        priors = describe_prior(leaderboard.priors[0])
    else:
        priors = introduce_names("prior", leaderboard.priors)
    if len(leaderboard.scores) == 1:
        return f"{scope}, with {priors}"
    return f"{scope}, with {priors} for those that take one"


def _describe_winner(leaderboard: Leaderboard, is_first: bool) -> Iterator[str]:
    """Yield sentences on what was compared, which method won, and whether its lead is significant."""
    winner, *others = leaderboard.scores
    mean = leaderboard.scores[winner].mean
    metric = format_metric_name(leaderboard.metric)
    scope = _describe_scope(leaderboard)
    if not others:
        yield f"Only the method {quote(winner)} has a score on {scope}."
        yield f"It has a mean {metric} of {mean:.2f}."
        return
    extreme = "highest" if get_metric_sign(leaderboard.metric) > 0 else "lowest"
    opening = "This sweep compares" if is_first else "The sweep also compares"
    yield f"{opening} {len(leaderboard.scores):,} methods on {scope}."
    yield f"The method {quote(winner)} has the {extreme} mean {metric}, {mean:.2f}."
    lead = leaderboard.lead
    if lead is None:
        return
    margin = f"It leads the runner-up, {quote(others[0])}, by {abs(lead.mean):.3f}"
    if lead.half_width is None:
        yield f"{margin}. That rests on one trial of each, so it has no interval."
        return
    interval = f"± {lead.half_width:.3f} (95% interval over {lead.count} {leaderboard.sampling_unit})"
    significance = "is statistically significant" if lead.sign else "is not statistically significant"
    yield f"{margin} {interval}, which {significance}."


def _describe_value_of_prior(sweep: Sweep, leaderboard: Leaderboard) -> Iterator[str]:
    """Yield sentences that compare a winning hybrid with its data-only baseline and with its prior alone."""
    hybrids = [configuration for configuration in leaderboard.leaders if configuration.is_hybrid]
    if not hybrids:
        return
    metric = leaderboard.metric
    baselines = [_find_scored_baseline(sweep, hybrid, metric) for hybrid in hybrids]
    over_baselines = [
        compare_configurations(hybrid, baseline, metric) if baseline else None
        for hybrid, baseline in zip(hybrids, baselines, strict=True)
    ]
    over_priors = [compare_with_prior(sweep, hybrid, metric) for hybrid in hybrids]
    clauses = []
    if gain := _pool_differences(hybrids, over_baselines):
        is_own_baseline = hybrids[0].baseline == hybrids[0].method
        baseline_name = "the same method" if is_own_baseline else f"the method {quote(hybrids[0].baseline)}"
        clauses.append(f"by {format_estimate(gain, '+.3f')} from that of {baseline_name} without the prior")
    if gain := _pool_differences(hybrids, over_priors):
        clauses.append(f"by {format_estimate(gain, '+.3f')} from that of the prior alone")
    if clauses:
        yield f"The winner's {format_metric_name(metric)} differs {', and '.join(clauses)}."
    if not all(baselines):
        yield "It was not run without the prior, so what the prior adds is unknown."


def _find_scored_baseline(sweep: Sweep, hybrid: Configuration, metric: str) -> Configuration | None:
    candidates = [other for other in sweep.by_data[hybrid.data] if not other.has_prior and other.has_metric(metric)]
    return find_baseline(hybrid, candidates)


def _pool_differences(hybrids: Sequence[Configuration], differences: Sequence[Difference | None]) -> Estimate | None:
    """Return the mean of the hybrids' differences, in which each data set counts once, or None if any is missing.

    The difference of a single hybrid keeps its interval over the seeds.
    """
    if len(hybrids) == 1:
        return differences[0]
    means = {hybrid: difference.mean for hybrid, difference in zip(hybrids, differences, strict=True) if difference}
    if len(means) < len(hybrids):
        return None
    return estimate_mean([fmean(means[hybrid] for hybrid in group) for group in group_by_data(hybrids).values()])
