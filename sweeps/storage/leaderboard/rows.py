"""This module reduces a sweep's trials to the rows of scores that a leaderboard is computed from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS
from causal_tasks.records import METHOD_LABEL_COLUMN, TrialRecord
from dashboards.statistics.standings import DEFAULT_SETTING, RANKED_METRICS
from dashboards.statistics.sweep_view import Configuration, build_configurations, group_by
from sweeps.spec.recipes import DataRecipe, compute_content_key
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.trial import Trial

# Published scores have this many decimals. A user's are rounded too, so that equal graphs tie.
_DECIMALS = 4
# A trial with any other status has yet to give its answer.
_ENDED_STATUSES = ("ok", "failed", "timeout")
_METRICS = (*RANKED_METRICS, *CONTROL_SIGNS)
COLUMNS = ("data", "seed", "prior", "method", "role", "setting", "status", *_METRICS)


@dataclass(frozen=True)
class DataFacts:
    """`DataFacts` describe one data set of a leaderboard.

    Attributes:
        name: The data set's name in its spec.
        family: A key that data sets share if they have the same true graph, and so are not independent.
        has_controls: Whether decoy and planted columns were added.
        version: The versions of the code that draws the rows and the controls.
        priors: A key for the content of each prior that was used on the data set, by the prior's name.
    """

    name: str
    family: str
    has_controls: bool
    version: str
    priors: Mapping[str, str]


@dataclass(frozen=True)
class ScoreRows:
    """`ScoreRows` hold the scores of a sweep's trials.

    Attributes:
        frame: A row for each trial, with the columns `COLUMNS`. `data` is a key of `datasets`. `seed`
            is missing if a trial stands for all seeds.
        datasets: The facts of each data set, under a key that depends on its settings but on no seed, name or version.
        seeds: The seeds of the sweep.
    """

    frame: pd.DataFrame
    datasets: Mapping[str, DataFacts]
    seeds: Sequence[int]


def build_score_rows(records: Sequence[TrialRecord], trials: Sequence[Trial]) -> ScoreRows:
    """Return the scores of a sweep's discovery trials.

    The configurations of one method under one prior are its settings, and the first of them counts as its default. A
    method with a label is a method of its own.

    Args:
        records: The trials with their outcomes, in the order of the spec.
        trials: The same trials as they were planned.
    """
    planned = {trial.key: trial for trial in trials if isinstance(trial, DiscoveryTrial)}
    configurations = build_configurations(record for record in records if record.key in planned)
    rows = []
    datasets = {}
    for on_data in group_by(configurations, lambda configuration: configuration.data).values():
        first_trials = [planned[configuration.trials[0].key] for configuration in on_data]
        recipe = first_trials[0].data
        data_key = compute_data_key(recipe)
        datasets[data_key] = _describe_data(first_trials)
        for (method, prior), entry in group_by(on_data, _identify_entry).items():
            for configuration, setting in zip(entry, _name_settings(entry), strict=True):
                # Settings are chosen by the plain tables, so controls are shown only at the defaults.
                if recipe.controls and setting != DEFAULT_SETTING:
                    continue
                columns = {"data": data_key, "prior": prior, "method": method, "setting": setting}
                rows += [columns | row for row in _list_trial_rows(configuration, recipe)]
    seeds = sorted({trial.seed for trial in planned.values()})
    return ScoreRows(pd.DataFrame(rows, columns=COLUMNS).astype({"seed": "Int64"}), datasets, seeds)


def compute_data_key(recipe: DataRecipe) -> str:
    """Return a key for a data set's graph, rows and settings, which is the same for every seed and version."""
    volatile: dict[str, Any] = {"seed": True, "version": True, "folder": True, "controls": {"version"}}
    return compute_content_key(recipe.model_dump(mode="json", exclude_none=True, exclude=volatile))[:8]


def _describe_data(trials: Sequence[DiscoveryTrial]) -> DataFacts:
    """Describe a data set, given one trial of each configuration on it."""
    recipe = trials[0].data
    graph = recipe.model_dump(mode="json", exclude_none=True, include={"graph", "random"})
    with_prior = [trial for trial in trials if trial.labels.prior and trial.prior]
    priors = {}
    for name, prior_trials in group_by(with_prior, lambda trial: trial.labels.prior).items():
        # A name may stand for several priors, such as the recorded runs that come with a table.
        priors[name] = compute_content_key(sorted({trial.prior.key for trial in prior_trials if trial.prior}))
    return DataFacts(
        name=trials[0].labels.dataset,
        family=compute_content_key(graph),
        has_controls=recipe.controls is not None,
        version=f"{recipe.version}.{recipe.controls.version}" if recipe.controls else str(recipe.version),
        priors=priors,
    )


def _identify_entry(configuration: Configuration) -> tuple[str, str]:
    """Return the names of the method and the prior. An LLM that the method asks counts as a prior."""
    parameters = configuration.labels.parameters
    prior = configuration.labels.prior or parameters.get("llm.name", "")
    if not prior and configuration.has_prior:
        prior = "an expert's answers"
    return parameters.get(METHOD_LABEL_COLUMN, configuration.method), prior


def _name_settings(entry: Sequence[Configuration]) -> list[str]:
    """Name each configuration of an entry by the parameters in which it differs from the first."""
    defaults = entry[0].labels.parameters
    names = []
    for configuration in entry:
        parameters = configuration.labels.parameters
        columns = sorted(column for column in {*defaults, *parameters} if column.startswith("method."))
        changed = [column for column in columns if parameters.get(column) != defaults.get(column)]
        words = [f"{column.removeprefix('method.')}={parameters.get(column)}" for column in changed]
        names.append(" ".join(words) or DEFAULT_SETTING)
    return names


def _list_trial_rows(configuration: Configuration, recipe: DataRecipe) -> list[dict[str, Any]]:
    is_seed_free = recipe.seed is None and len(configuration.trials) == 1
    rows = []
    for trial in configuration.trials:
        metrics = trial.outcome.metrics
        status = trial.outcome.status
        row = {
            "seed": None if is_seed_free else trial.labels.seed,
            "role": configuration.role,
            "status": status if status in _ENDED_STATUSES else "pending",
        }
        rows.append(row | {name: round(metrics[name], _DECIMALS) for name in _METRICS if name in metrics})
    return rows
