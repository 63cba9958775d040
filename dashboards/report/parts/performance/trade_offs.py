"""This section plots the score against the quality of the prior, the running time and the cost of the LLM."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from dashboards.blocks import Block, Figure
from dashboards.plots.figures import (
    MAX_PANELS,
    MAX_SERIES,
    PANEL_SIZE,
    Plot,
    draw_estimates,
    format_file_name,
    set_log_axis,
)
from dashboards.plots.point_labels import PointLabel, label_points
from dashboards.report.wording import keep_first
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import estimate_mean, find_distinguishing_columns, format_short_name
from dashboards.statistics.sweep_view import (
    Configuration,
    Sweep,
    find_best,
    group_by,
    group_by_data,
    list_names,
    name_group,
)
from dashboards.statistics.tuning.final_test import drop_repeated_defaults

_GREY = "#777777"
_F1_LIMITS = (-0.03, 1.03)
# An axis of costs is logarithmic if the largest is more than this many times the smallest.
_MIN_LOG_RATIO = 10
_PANEL_SIZE_WITH_NAMES = (3.3, 3.3)
# Costs that agree in this many significant figures share a label.
_COST_FIGURES = 3
# Labels leave out this start of a model's name, unless it is needed to tell two models apart.
_PROVIDER_PREFIX = re.compile(r"\S*/")

_ByData = Mapping[str, Sequence[Configuration]]


class _Cost(NamedTuple):
    """A `_Cost` is the mean cost of a trial. It is understated if other trials had done part of the work."""

    amount: float
    is_understated: bool = False


def report_trade_offs(sweep: Sweep) -> Iterator[Block]:
    """Yield figures of the score against the prior's own F1, a trial's time, and the LLM's cost."""
    competitors = drop_repeated_defaults(sweep.competitors)
    scored = group_by_data(competitor for competitor in competitors if competitor.has_metric(sweep.metric))
    by_data = dict(keep_first(scored.items(), MAX_PANELS))
    metric = format_metric_name(sweep.metric)
    if sweep.metric == "f1":
        yield from _draw_against_prior_quality(by_data)
    if any(len(configurations) > 1 for configurations in by_data.values()):
        caption = (
            f"The figure shows each method's {metric} against the mean time of a trial. The times leave out trials "
            "that reused the work of others. If all of a method's trials did so, its marker is hollow, and it would "
            "take longer on its own."
        )
        yield from _draw_against_cost(sweep, by_data, _compute_time, unit="seconds", name="time", caption=caption)
    llm_users = [configuration for configuration in sweep.configurations if configuration.has_metric("llm_calls")]
    is_priced = all(configuration.has_metric("llm_usd") for configuration in llm_users)
    caption = (
        f"The figure shows each method's {metric} against the cost of the LLM's replies that one trial uses. "
        "Seeds that share a prior pay for it only once. Points that have the same model and cost are joined by a "
        "line, and the highest bears the model's name."
    )
    compute_cost = _compute_dollars if is_priced else _compute_tokens
    unit = "US dollars" if is_priced else "tokens"
    yield from _draw_against_cost(
        sweep, by_data, compute_cost, unit=unit, name="llm-cost", caption=caption, names_models=True
    )


def _compute_time(configuration: Configuration) -> _Cost:
    """Return the mean seconds of the trials that reused no work, or of all the trials if there are none such."""
    all_metrics = (trial.outcome.metrics for trial in configuration.trials)
    unaided = [metrics["seconds"] for metrics in all_metrics if "seconds" in metrics and not metrics.get("shared_work")]
    if unaided:
        return _Cost(fmean(unaided))
    return _Cost(configuration.compute_mean("seconds"), is_understated=True)


def _compute_dollars(configuration: Configuration) -> _Cost:
    return _Cost(configuration.compute_mean("llm_usd"))


def _compute_tokens(configuration: Configuration) -> _Cost:
    return _Cost(configuration.compute_mean("llm_prompt_tokens") + configuration.compute_mean("llm_completion_tokens"))


def _draw_against_cost(
    sweep: Sweep,
    by_data: _ByData,
    compute_cost: Callable[[Configuration], _Cost],
    unit: str,
    name: str,
    caption: str,
    names_models: bool = False,
) -> Iterator[Figure]:
    """Yield a figure of the score against a cost, unless no configuration has a positive cost."""
    costs = {configuration: compute_cost(configuration) for group in by_data.values() for configuration in group}
    panels = group_by_data(configuration for configuration, cost in costs.items() if cost.amount > 0)
    if not panels:
        return

    drawn = [configuration for configurations in panels.values() for configuration in configurations]
    names = {configuration: configuration.name for configuration in drawn}
    if len(list_names(drawn)) > MAX_SERIES:
        names = _name_series(drawn, ["method"])

    def identify_series(configuration: Configuration) -> tuple[str, bool]:
        return names[configuration], costs[configuration].is_understated

    plot = Plot(list(panels), size=_PANEL_SIZE_WITH_NAMES if names_models else PANEL_SIZE, order=sweep.methods)
    for panel, configurations in zip(plot.panels, panels.values(), strict=True):
        for (series, is_understated), members in group_by(configurations, identify_series).items():
            style = plot.add_series(series, linestyle="none")
            if is_understated:
                style["markerfacecolor"] = "white"
            _draw_scores(panel, [costs[member].amount for member in members], members, sweep.metric, style)
        amounts = [costs[configuration].amount for configuration in configurations]
        if max(amounts) > _MIN_LOG_RATIO * min(amounts):
            set_log_axis(panel, amounts)
        panel.set(xlabel=unit, ylabel=format_metric_name(sweep.metric))

    def name_models() -> None:
        for panel, configurations in zip(plot.panels, panels.values(), strict=True):
            _name_models(panel, {member: costs[member].amount for member in configurations}, sweep.metric)

    yield plot.finish(format_file_name(sweep.metric, "by", name), caption, name_models if names_models else None)


def _name_models(panel: Axes, costs: Mapping[Configuration, float], metric: str) -> None:
    """Write the model beside the highest of the points that share a model and a cost, and join those points."""
    labels = []
    names = {member: _describe_models(member) for member in costs}
    short_names = {member: _PROVIDER_PREFIX.sub("", name) for member, name in names.items()}
    if len(set(short_names.values())) == len(set(names.values())):
        names = short_names
    groups = group_by(costs, lambda member: (names[member], f"{costs[member]:.{_COST_FIGURES}g}"))
    for (models, _), members in groups.items():
        points = sorted((member.compute_mean(metric), costs[member]) for member in members)
        scores, amounts = zip(*points, strict=True)
        panel.plot(amounts, scores, color=_GREY, linewidth=0.5, zorder=1)
        if models:
            labels.append(PointLabel(models, amounts[-1], scores[-1]))
    label_points(panel, labels, [(cost, member.compute_mean(metric)) for member, cost in costs.items()])


def _describe_models(configuration: Configuration) -> str:
    """Return the models that a configuration pays for: that of its prior, and any other that its method asks."""
    settings = configuration.settings
    return " + ".join(str(settings[column]) for column in ("llm.model", "method.llm") if settings.get(column))


def _draw_against_prior_quality(by_data: _ByData) -> Iterator[Figure]:
    """Yield a figure of the hybrids' F1 against that of their priors, for the data sets where the priors differ."""
    panels = {}
    for data, configurations in by_data.items():
        hybrids = [hybrid for hybrid in configurations if hybrid.is_hybrid and hybrid.has_metric("prior_f1")]
        if len(set(map(_compute_prior_f1, hybrids))) > 1:
            panels[data] = hybrids
    if not panels:
        return
    all_settings = [hybrid.settings for hybrids in panels.values() for hybrid in hybrids]
    columns = [column for column in find_distinguishing_columns(all_settings) if column.partition(".")[0] == "method"]
    overrides = {}
    if len({format_short_name(settings, columns) for settings in all_settings}) > MAX_SERIES:
        # Each series then holds all the settings of one method, which no line should join.
        columns = ["method"]
        overrides["linestyle"] = "none"
    names = _name_series([hybrid for hybrids in panels.values() for hybrid in hybrids], columns)
    plot = Plot(list(panels))
    for panel, (data, hybrids) in zip(plot.panels, panels.items(), strict=True):
        for series, members in group_by(hybrids, lambda hybrid: names[hybrid]).items():
            members.sort(key=_compute_prior_f1)
            style = plot.add_series(series, **overrides)
            _draw_scores(panel, list(map(_compute_prior_f1, members)), members, "f1", style)
        panel.plot([0, 1], [0, 1], **plot.add_series("the prior alone", color=_GREY, linestyle=":"))
        if baseline := find_best(configuration for configuration in by_data[data] if not configuration.has_prior):
            style = plot.add_series("the best method without a prior", color=_GREY, linestyle="--")
            panel.axhline(baseline.compute_mean("f1"), **style)
        panel.set(xlabel="the prior's own F1", ylabel="F1", xlim=_F1_LIMITS, ylim=_F1_LIMITS)
    caption = (
        "The figure shows each hybrid's F1 against the F1 of its prior. "
        "A hybrid above both grey lines does better than the prior alone and the data alone."
    )
    yield plot.finish("f1-by-prior", caption)


def _name_series(configurations: Sequence[Configuration], columns: Sequence[str]) -> dict[Configuration, str]:
    """Return the name of each configuration's series, which holds all those that agree in the columns."""
    names: dict[Configuration, str] = {}
    for stem, members in group_by(configurations, lambda member: format_short_name(member.settings, columns)).items():
        names |= dict.fromkeys(members, name_group(members, f"{stem}, {len(list_names(members))} variants"))
    return names


def _compute_prior_f1(hybrid: Configuration) -> float:
    return hybrid.compute_mean("prior_f1")


def _draw_scores(
    panel: Axes, places: Sequence[float], configurations: Sequence[Configuration], metric: str, style: Mapping[str, Any]
) -> None:
    scores = [estimate_mean(configuration.values(metric)) for configuration in configurations]
    draw_estimates(panel, places, scores, metric, style)
