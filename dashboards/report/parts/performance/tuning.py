"""How a search went."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from dashboards.blocks import Block, Table, Text
from dashboards.plots.figures import MAX_PANELS, Plot
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.sweep_view import SearchStep, Sweep


def tuning(sweep: Sweep) -> Iterator[Block]:
    if not sweep.is_search:
        return
    studies: dict[str, list[SearchStep]] = defaultdict(list)
    for run in (run for run in sweep.tuning_runs if "state" in run.tags):
        studies[run.name.rpartition(" #")[0]].append(run)
    if not studies:
        yield Text("No Optuna trial is on record yet. If the search has ended, tuning again records them.")
        return
    objectives: Mapping[str, int] = sweep.details["objectives"]
    pairs = [(study, objective) for study in studies for objective in objectives][:MAX_PANELS]
    plot = Plot([study for study, _ in pairs], (4.2, 2.7))
    for panel, (study, objective) in zip(plot.panels, pairs, strict=True):
        runs, sign = sorted(studies[study], key=lambda run: run.parameters["tune.trial"]), objectives[objective]
        numbers, values = _points(runs, "complete", objective)
        panel.plot(numbers, values, **plot.add_series("complete", linestyle="none"))
        pruned = _points(runs, "pruned", f"running_{objective}")
        if pruned[0]:
            panel.plot(
                *pruned, **plot.add_series("pruned, on fewer seeds", color="#999999", marker="x", linestyle="none")
            )
        leading = sign * np.maximum.accumulate(sign * np.array(values))
        panel.step(numbers, leading, where="post", **plot.add_series("the best so far", color="black"))
        panel.set(xlabel="Optuna trial", ylabel=metric_name(objective))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    states = Counter(run.tags["state"] for runs in studies.values() for run in runs)
    counts = f"{states['complete']} complete, {states['pruned']} pruned and {states['fail']} failed"
    yield plot.finish(
        "tuning-history", f"The search: {counts}. The best of many values is too high; see the final test."
    )
    if rows := list(_settings(sweep)):
        caption = "What the final test ran. Importances are fANOVA's shares, for the first objective."
        yield Table("tuned-settings", caption, ["study", "settings", "parameter", "value", "importance"], {"": rows}, 3)


def _points(runs: Sequence[SearchStep], state: str, metric: str) -> tuple[list[int], list[float]]:
    last = {
        run.parameters["tune.trial"]: {name: value for name, value, _ in run.metrics}
        for run in runs
        if run.tags["state"] == state
    }
    found = {number: values[metric] for number, values in last.items() if metric in values}
    return list(found), list(found.values())


def _settings(sweep: Sweep) -> Iterator[list[str]]:
    start = f"importance.{next(iter(sweep.details['objectives']))}."
    shares = {
        (run.name.removesuffix(" study"), name.removeprefix(start)): f"{value:.0%}"
        for run in sweep.tuning_runs
        for name, value, _ in run.metrics
        if name.startswith(start)
    }
    tested = {
        (each["tune.study"], each["tune.settings"]): each for each in (cell.configuration for cell in sweep.cells)
    }
    for (study, settings), configuration in tested.items():
        for name in sweep.details["searched"].get(study, ()):
            value = configuration.get(name if name == "prior" else f"method.{name}")
            shown = f"{value:.3g}" if isinstance(value, float) else "null" if value is None else str(value)
            yield [study, settings, name, shown, shares.get((study, name), "") if settings != "default" else ""]
