"""This section shows a search's history, its scores over the thresholds, and the settings of its final test."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from dashboards.blocks import Block, Figure, Table, Text
from dashboards.plots.figures import MAX_PANELS, Plot
from dashboards.plots.landscapes import draw_curves, draw_maps, list_thresholds
from dashboards.report.wording import format_count, keep_first, quote
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.sweep_view import SearchStep, Sweep, group_by
from dashboards.statistics.tuning import folds
from dashboards.statistics.tuning.final_test import Finalist, list_finalists
from dashboards.statistics.tuning.landscape import LANDSCAPE_FILE, Landscape

_PANEL_SIZE = (4.2, 2.7)


def report_tuning(sweep: Sweep) -> Iterator[Block]:
    """Yield each study's budget, history and scores over its thresholds, and the settings of the final test."""
    if not sweep.is_search:
        return
    optuna_trials = [run for run in sweep.tuning_runs if "state" in run.tags]
    if not optuna_trials:
        yield Text("No Optuna trial is on record yet. If the search has ended, run 'tune' again to record its trials.")
        return
    if "budget" in sweep.details:
        yield Text(_describe_budgets(optuna_trials, sweep.details["budget"]))
    yield _draw_history(optuna_trials, sweep.details["objectives"])
    texts = filter(None, (run.files().get(LANDSCAPE_FILE) for run in sweep.tuning_runs))
    yield from report_landscapes([Landscape.from_json(text) for text in texts])
    finalists = list_finalists(sweep.configurations)
    if rows := _list_tested_settings(sweep, finalists):
        caption = (
            "The final test ran these settings. A parameter's importance is its share of the variance in the first "
            "objective, as estimated by fANOVA."
        )
        if not any(row[-1] for row in rows):
            caption += " This search gave too little to estimate it from."
        header = ["study", "settings", "method", "parameter", "value", "importance"]
        yield Table("tuned-settings", caption, header, {"": rows}, text_columns=4)
    objective = next(iter(sweep.details["objectives"]))
    if rows := _list_folds(sweep, finalists, objective):
        caption = (
            "Each fold left out the data sets of one graph or table, and tested on them the settings that were chosen "
            "on the others. The change is from the defaults."
        )
        header = ["method", "left out", "chosen on the others", f"change in {format_metric_name(objective)}"]
        yield Table("tuning-folds", caption, header, {"": rows}, text_columns=3)


def _get_study(run: SearchStep) -> str:
    return run.name.rpartition(" #")[0]


def _describe_budgets(optuna_trials: Sequence[SearchStep], budget: int) -> str:
    """Return a paragraph on how many settings each method was given, and how many it used."""
    counts = Counter(map(_get_study, optuna_trials))
    subject = "The search had a" if len(counts) == 1 else "Every tuned method had the same"
    sentences = [f"{subject} budget of {format_count(budget, 'Optuna trial')}."]
    for study, count in counts.items():
        if count < budget:
            sentences.append(f"The study {quote(study)} used {count:,}, because its space or its run ended there.")
        elif count > budget:
            sentences.append(f"The study {quote(study)} has {count:,} from an earlier run with a larger budget.")
    if len(counts) > 1 and max(counts.values()) > budget:
        sentences[0] = f"The budget is now {format_count(budget, 'Optuna trial')} for each method."
    return " ".join(sentences)


def report_landscapes(landscapes: Sequence[Landscape]) -> Iterator[Block]:
    """Yield a paragraph on each study's optimum, and figures of the score over one and over two thresholds."""
    for landscape in keep_first(landscapes, MAX_PANELS):
        yield Text(" ".join(describe_plateau(landscape)))
    # Every study gets a panel for its most important threshold before any gets a second.
    ranked = [(rank, each, name) for each in landscapes for rank, name in enumerate(list_thresholds(each))]
    kept = sorted(range(len(ranked)), key=lambda position: ranked[position][0])[:MAX_PANELS]
    if subjects := [ranked[position][1:] for position in sorted(kept)]:
        caption = (
            "These are the search's own scores over each threshold, with a dot for each complete setting. The band is "
            "two standard errors of the line's gap to the best setting."
        )
        yield draw_curves(subjects, caption)
    if mapped := [landscape for landscape in landscapes if len(list_thresholds(landscape)) > 1]:
        caption = (
            "These are the search's own scores over the two most important thresholds. A cell has the colour of the "
            "best complete setting in it, and is blank if it has none."
        )
        yield draw_maps(keep_first(mapped, MAX_PANELS), caption)


def describe_plateau(landscape: Landscape) -> Iterator[str]:
    """Yield sentences on whether a study's optimum is a plateau or a peak, and on what was chosen."""
    best_mean = landscape.means[landscape.best_row]
    yield (
        f"In the search of {quote(landscape.study)}, the best mean {format_metric_name(landscape.objective)} is "
        f"{best_mean:.3f}, with {_format_settings(landscape.settings[landscape.best_row])}."
    )
    plateau = landscape.plateau_rows
    total = len(landscape.settings)
    units = format_count(landscape.unit_count, landscape.unit)
    noise = f"{landscape.noise:.3f}, which is two standard errors of a typical gap over {units}"
    if landscape.unit_count == 1:
        yield f"One {landscape.unit} cannot show which settings are within noise of it."
    elif len(plateau) > 1:
        spans = [_describe_span(landscape, name) for name in landscape.settings[0]]
        yield (
            f"The optimum is a plateau: {len(plateau):,} of the {total:,} complete settings are within noise of it "
            f"({noise}). They have {'; '.join(spans)}."
        )
        if landscape.default_row is not None:
            yield f"The defaults are {'' if landscape.default_row in plateau else 'not '}among them."
    elif total > 1:
        yield f"The optimum is a peak: no other complete setting is within noise of it ({noise})."
    if landscape.winner_row is None:
        return
    if landscape.winner_row == landscape.default_row:
        yield "The defaults were kept, because no setting beat them beyond selection noise."
    else:
        yield f"Tuning chose {_format_settings(landscape.settings[landscape.winner_row])}."


def _describe_span(landscape: Landscape, name: str) -> str:
    """Return a phrase with the values that one parameter has on the plateau."""
    values = list(dict.fromkeys(landscape.settings[row][name] for row in landscape.plateau_rows))
    numbers = [value for value in values if type(value) in (int, float)]
    words = [_format_value(value) for value in values]
    if len(numbers) > 1:
        words = [f"from {_format_value(min(numbers))} to {_format_value(max(numbers))}"]
        words += [_format_value(value) for value in values if value not in numbers]
    return f"{name} {' or '.join(words)}"


def _format_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_format_value(value)}" for name, value in settings.items())


def _draw_history(optuna_trials: Sequence[SearchStep], objectives: Mapping[str, int]) -> Figure:
    """Draw a panel for each study and objective. `objectives` has 1 for one to maximise, and -1 for one to minimise."""
    studies = group_by(optuna_trials, _get_study)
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
        "trials. The best of many values is optimistic."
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


def _list_tested_settings(sweep: Sweep, finalists: Sequence[Finalist]) -> list[list[str]]:
    """Return a row for each searched parameter of each finalist, with all the values that its folds gave it."""
    importances = _read_importances(sweep)
    rows = []
    for finalist in finalists:
        study = finalist.configurations[0].settings[folds.STUDY_COLUMN]
        settings_name = finalist.configurations[0].settings[folds.SETTINGS_COLUMN]
        fold_settings = [_read_searched_settings(sweep, part) for part in finalist.split_by_fold().values()]
        for parameter in fold_settings[0]:
            values = dict.fromkeys(_format_value(settings[parameter]) for settings in fold_settings)
            importance = "" if settings_name == "default" else importances.get((study, parameter), "")
            rows.append([study, settings_name, finalist.name, parameter, ", ".join(values), importance])
    return rows


def _list_folds(sweep: Sweep, finalists: Sequence[Finalist], objective: str) -> list[list[str]]:
    """Return a row for each tuned setting on each group of data sets that was left out."""
    return [
        [finalist.name, fold, _format_settings(_read_searched_settings(sweep, part)), part.describe_change(objective)]
        for finalist in finalists
        if finalist.defaults and finalist.test == folds.LEFT_OUT
        for fold, part in finalist.split_by_fold().items()
    ]


def _read_searched_settings(sweep: Sweep, finalist: Finalist) -> dict[str, Any]:
    """Return the values of the searched parameters in a finalist's first configuration."""
    settings = finalist.configurations[0].settings
    names = sweep.details["searched"].get(settings[folds.STUDY_COLUMN], ())
    return {name: settings.get(name if name == "prior" else f"method.{name}") for name in names}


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
