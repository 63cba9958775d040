"""This section shows the history of a search, and the settings that its final test ran."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from dashboards.blocks import Block, Figure, Table, Text
from dashboards.plots.figures import MAX_PANELS, Plot
from dashboards.report.wording import keep_first
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.sweep_view import SearchStep, Sweep, group_by
from dashboards.statistics.tuning.final_test import list_finalists

_PANEL_SIZE = (4.2, 2.7)


def report_tuning(sweep: Sweep) -> Iterator[Block]:
    """Yield a figure of each study's history, and a table of the tested settings with their importances."""
    if not sweep.is_search:
        return
    optuna_trials = [run for run in sweep.tuning_runs if "state" in run.tags]
    if not optuna_trials:
        yield Text("No Optuna trial is on record yet. If the search has ended, run 'tune' again to record its trials.")
        return
    yield _draw_history(optuna_trials, sweep.details["objectives"])
    if rows := _list_tested_settings(sweep):
        caption = (
            "The final test ran these settings. A parameter's importance is its share of the variance in the first "
            "objective, as estimated by fANOVA."
        )
        if not any(row[-1] for row in rows):
            caption += " This search gave too little to estimate it from."
        header = ["study", "settings", "method", "parameter", "value", "importance"]
        yield Table("tuned-settings", caption, header, {"": rows}, text_columns=4)


def _draw_history(optuna_trials: Sequence[SearchStep], objectives: Mapping[str, int]) -> Figure:
    """Draw a panel for each study and objective. `objectives` has 1 for one to maximise, and -1 for one to minimise."""
    studies = group_by(optuna_trials, lambda run: run.name.rpartition(" #")[0])
    subjects = keep_first(product(studies, objectives), MAX_PANELS)
    plot = Plot([study for study, _ in subjects], _PANEL_SIZE)
    for panel, (study, objective) in zip(plot.panels, subjects, strict=True):
        runs = sorted(studies[study], key=lambda run: run.parameters["tune.trial"])
        numbers, values = _list_last_values(runs, "complete", objective)
        panel.plot(numbers, values, **plot.add_series("complete", linestyle="none"))
        pruned_numbers, pruned_values = _list_last_values(runs, "pruned", f"running_{objective}")
        if pruned_numbers:
            style = plot.add_series("pruned, on fewer seeds", color="#999999", marker="x", linestyle="none")
            panel.plot(pruned_numbers, pruned_values, **style)
        sign = objectives[objective]
        best_so_far = sign * np.maximum.accumulate(sign * np.array(values))
        panel.step(numbers, best_so_far, where="post", **plot.add_series("the best so far", color="black"))
        panel.set(xlabel="Optuna trial", ylabel=format_metric_name(objective))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    states = Counter(run.tags["state"] for run in optuna_trials)
    caption = (
        f"The search has {states['complete']} complete, {states['pruned']} pruned and {states['fail']} failed Optuna "
        "trials. The best of many values is optimistic, so rely on the scores of the final test."
    )
    return plot.finish("tuning-history", caption)


def _list_last_values(runs: Sequence[SearchStep], state: str, metric: str) -> tuple[list[int], list[float]]:
    """Return the numbers of the Optuna trials in a state that logged the metric, and the last value of each."""
    last_values = {}
    for run in runs:
        metrics = {name: value for name, value, _ in run.metrics}
        if run.tags["state"] == state and metric in metrics:
            last_values[run.parameters["tune.trial"]] = metrics[metric]
    return list(last_values), list(last_values.values())


def _list_tested_settings(sweep: Sweep) -> list[list[str]]:
    """Return a row for each searched parameter of each set of settings in the final test."""
    importances = _read_importances(sweep)
    rows = []
    for finalist in list_finalists(sweep.configurations):
        settings = finalist.configurations[0].settings
        study = settings["tune.study"]
        settings_name = settings["tune.settings"]
        for parameter in sweep.details["searched"].get(study, ()):
            value = settings.get(parameter if parameter == "prior" else f"method.{parameter}")
            importance = "" if settings_name == "default" else importances.get((study, parameter), "")
            rows.append([study, settings_name, finalist.name, parameter, _format_value(value), importance])
    return rows


def _read_importances(sweep: Sweep) -> dict[tuple[str, str], str]:
    """Return each importance for the first objective as a percentage, by study and parameter."""
    first_objective = next(iter(sweep.details["objectives"]))
    prefix = f"importance.{first_objective}."
    importances = {}
    for run in sweep.tuning_runs:
        for name, value, _ in run.metrics:
            if name.startswith(prefix):
                importances[run.name.removesuffix(" study"), name.removeprefix(prefix)] = f"{value:.0%}"
    return importances


def _format_value(value: Any) -> str:
    if value is None:
        return "null"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
