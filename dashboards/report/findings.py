"""This module states a sweep's findings: what was compared, what won, how sure that is, and what to doubt."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from dashboards.report.leaderboards import Leaderboard
from dashboards.report.parts.caveats import list_brief_caveats
from dashboards.report.wording import (
    describe_doubt,
    describe_prior,
    format_count,
    format_estimate,
    format_gap,
    format_number,
    introduce_names,
    keep_first,
    quote,
)
from dashboards.statistics.comparators import compare_configurations, compare_with_prior, find_baseline
from dashboards.statistics.differences import SIGNIFICANCE_LEVEL, Difference, apply_holm_correction, estimate_difference
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.ranking import ALL_PRIORS
from dashboards.statistics.summary import ROUNDING_ERROR
from dashboards.statistics.sweep_view import (
    Configuration,
    Sweep,
    choose_main_metric,
    get_metric_sign,
    group_by_data,
    is_defined,
    list_names,
)
from dashboards.statistics.tuning.final_test import Finalist, list_finalists
from dashboards.statistics.tuning.folds import NOT_INDEPENDENT, describe_test

_MAX_CAVEATS = 4
_MAX_TUNED_SETTINGS = 4


def describe_findings(sweep: Sweep, leaderboards: Sequence[Leaderboard]) -> Iterator[str]:
    """Yield a paragraph on what any tuning gained, and one for each leaderboard or on why there is no winner."""
    if tuning := " ".join(_describe_tuning(sweep)):
        yield tuning
    for position, leaderboard in enumerate(leaderboards):
        winner = _describe_winner(leaderboard, is_first=position == 0)
        sentences = [*winner, *_describe_value_of_prior(sweep, leaderboard)]
        if leaderboard.unranked:
            names = introduce_names("method", leaderboard.unranked)
            sentences.append(f"The comparison leaves out {names}, for lack of a score on some data sets.")
        yield " ".join(sentences)
    if race := describe_race(sweep):
        yield race
    if leaderboards:
        return
    if is_defined("f1", sweep.configurations):
        yield "No method has a score on every data set, so there is no overall winner."
    elif any(configuration.statuses["ok"] for configuration in sweep.configurations):
        yield (
            "The data have no true graph and no held-out rows, so the methods cannot be ranked. "
            "The report shows the edges that they found under Graphs."
        )


def describe_race(sweep: Sweep) -> str:
    """Return a paragraph on the configurations that a race dropped, or "" if it dropped none."""
    dropped = [configuration for configuration in sweep.configurations if configuration.dropped_after]
    if not dropped:
        return ""
    fewest = min(configuration.dropped_after for configuration in dropped)
    most = max(configuration.dropped_after for configuration in dropped)
    seeds = f"{fewest}" if fewest == most else f"{fewest} to {most}"
    return (
        f"A race on {format_metric_name(dropped[0].labels.dropped_on)} dropped {len(dropped):,} of the "
        f"{len(sweep.configurations):,} configurations, after {seeds} seeds. "
        "They are tested and ranked by their gaps to the others on the seeds that they have in common."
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
    if any("simulated_expert" in configuration.labels.prior_sources for configuration in configurations):
        caveats.append("The simulated expert's prior is derived from the true graph.")
    if configurations and not any(configuration.is_real for configuration in configurations):
        caveats.append("All the data are simulated.")
    caveats += list_brief_caveats(sweep)
    if not caveats:
        return ""
    shown = keep_first(caveats, _MAX_CAVEATS)
    sentences = ["Read these results with care.", *shown]
    if len(caveats) > len(shown):
        sentences.append(f"The report lists {len(caveats) - len(shown)} more caveats under Warnings.")
    return " ".join(sentences)


def _describe_tuning(sweep: Sweep) -> Iterator[str]:
    """Yield sentences that compare each tuned setting with its method's defaults, on the search's first objective."""
    tuned = [finalist for finalist in list_finalists(sweep.configurations) if finalist.defaults]
    if not tuned:
        return
    metric = next(iter(sweep.details.get("objectives", ())), choose_main_metric(sweep.configurations))
    changes = apply_holm_correction(
        [None if finalist.repeats_defaults else finalist.compare_with_defaults(metric) for finalist in tuned]
    )
    tests = dict.fromkeys(finalist.test for finalist in tuned)
    if len(tests) == 1:
        yield from filter(None, map(describe_test, tests))
    shown = keep_first(zip(tuned, changes, strict=True), _MAX_TUNED_SETTINGS)
    for finalist, change in shown:
        yield _describe_finalist(finalist, change, metric)
    if len(tuned) > len(shown):
        yield f"The tables below have {len(tuned) - len(shown)} more tuned settings."


def _describe_finalist(finalist: Finalist, change: Difference | None, metric: str) -> str:
    assert finalist.defaults is not None
    tuned = quote(finalist.name)
    defaults = quote(finalist.defaults.name)
    if finalist.repeats_defaults:
        return finalist.describe_repeat()
    metric_name = format_metric_name(metric)
    if change is None:
        return f"The final test has no seed on which both {tuned} and {defaults} have a value of {metric_name}."
    if change.is_constant and change.mean == 0:
        where = "in every fold" if finalist.units == "folds" else "on every test seed"
        return f"Tuning chose other settings, but {tuned} has the same {metric_name} as {defaults} {where}."
    if finalist.test == NOT_INDEPENDENT:
        return (
            f"With no independent test, the {metric_name} of {tuned} differs from that of {defaults} by "
            f"{format_number(change.mean, '+.3f')}, which need not carry over to other data."
        )
    return (
        f"In the final test, the {metric_name} of {tuned} differs from that of {defaults} by "
        f"{_describe_gap(change, metric, finalist.units, '+.3f')}"
    )


def _describe_gap(gap: Difference, metric: str, units: str, number_format: str) -> str:
    """Return the end of a sentence: the size of a gap, how sure it is, and the reason if that could surprise."""
    size = format_number(gap.mean, number_format)
    if gap.is_constant:
        size += f" on each of the {gap.count} {units}"
    elif gap.half_width is None:
        return f"{size}. That rests on one trial of each, so it has no interval."
    elif gap.is_symmetric(metric, number_format):
        size = f"{format_estimate(gap, metric, number_format)} (95% interval over {gap.count} {units})"
    else:
        low, high = (format_number(end, number_format) for end in gap.compute_interval(metric))
        size += f" (95% interval over {gap.count} {units}: {low} to {high})"
    if gap.sign:
        return f"{size}, which is statistically significant."
    if gap.is_lost_to_correction:
        return f"{size}. That interval excludes zero, but the gap is {describe_doubt(gap)}."
    if gap.is_constant and gap.p is None:
        return f"{size}. The seeds change nothing here, so they cannot show how another sample would come out."
    if gap.is_constant and gap.p is not None and gap.p >= SIGNIFICANCE_LEVEL:
        return f"{size}. So few {units} cannot make a constant gap statistically significant."
    if gap.is_constant:
        return f"{size}, which is {describe_doubt(gap)}."
    return f"{size}, which is not statistically significant."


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
    return f"{scope}, with {priors} for those that have one"


def _describe_winner(leaderboard: Leaderboard, is_first: bool) -> Iterator[str]:
    """Yield sentences on what was compared, which method won, and whether its lead is significant."""
    winner, *others = leaderboard.scores
    mean = leaderboard.scores[winner].mean
    metric = format_metric_name(leaderboard.metric)
    scope = _describe_scope(leaderboard)
    if not others:
        yield f"The method {quote(winner)} has a mean {metric} of {format_number(mean)} on {scope}."
        yield "There is no other method to rank it against."
        return
    extreme = "highest" if get_metric_sign(leaderboard.metric) > 0 else "lowest"
    opening = "This sweep compares" if is_first else "The sweep also compares"
    yield f"{opening} {len(leaderboard.scores):,} methods on {scope}."
    yield f"The method {quote(winner)} has the {extreme} mean {metric}, {format_number(mean)}."
    lead = leaderboard.lead
    if lead is None:
        return
    runner_up = quote(others[0])
    units = leaderboard.sampling_unit
    if abs(lead.mean) < ROUNDING_ERROR:
        extent = f" on each of the {lead.count} {units}" if lead.is_constant else ""
        yield f"It ties with {runner_up}{extent}."
        return
    # A lead is positive, also where lower scores are better.
    lead = replace(lead, mean=get_metric_sign(leaderboard.metric) * lead.mean)
    yield f"It leads the runner-up, {runner_up}, by {_describe_gap(lead, leaderboard.metric, units, '.3f')}"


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
    unit = "seed" if len(leaderboard.datasets) == 1 else "data set"
    clauses = []
    if gain := _pool_differences(hybrids, over_baselines):
        names = introduce_names("method", list_names(filter(None, baselines)))
        clauses.append(f"by {format_gap(gain, metric, unit)} from that of {names} without the prior")
    if gain := _pool_differences(hybrids, over_priors):
        clauses.append(f"by {format_gap(gain, metric, unit)} from that of the prior alone")
    if clauses:
        yield f"The winner's {format_metric_name(metric)} differs {', and '.join(clauses)}."
    if not all(baselines):
        yield "It was not run without the prior, so what the prior adds is unknown."


def _find_scored_baseline(sweep: Sweep, hybrid: Configuration, metric: str) -> Configuration | None:
    candidates = [other for other in sweep.by_data[hybrid.data] if not other.has_prior and other.has_metric(metric)]
    return find_baseline(hybrid, candidates)


def _pool_differences(hybrids: Sequence[Configuration], differences: Sequence[Difference | None]) -> Difference | None:
    """Return the mean of the hybrids' differences, in which each data set counts once, or None if any is missing.

    The difference of a single hybrid keeps its interval over the seeds.
    """
    if len(hybrids) == 1:
        return differences[0]
    means = {hybrid: difference.mean for hybrid, difference in zip(hybrids, differences, strict=True) if difference}
    if len(means) < len(hybrids):
        return None
    by_data = group_by_data(hybrids)
    return estimate_difference([fmean(means[hybrid] for hybrid in group) for group in by_data.values()])
