"""This module holds what a copier knows of its sweep, so that it reads each trial from the ledger only once."""

import sys
from dataclasses import replace
from functools import cached_property, lru_cache

from causal_tasks.evaluation.metric_ranges import SIGNS
from causal_tasks.graphs.graph import Graph
from causal_tasks.records import PENDING, SWAPPED_NAMES_COLUMN, Labels, Outcome, TrialRecord
from dashboards.mlflow.names import ConfigurationName, name_configurations
from dashboards.statistics.summary import Summary
from sweeps.spec.recipes import DataRecipe
from sweeps.storage.ledger import Ledger
from sweeps.tasks.prior import PriorTask
from sweeps.tasks.trial import Trial

_NO_OUTCOME = Outcome(PENDING)
_CACHED_TRUTHS = 10_000


class SweepState:
    """A `SweepState` holds a sweep's trials and the outcomes that have been read, grouped by configuration.

    Args:
        name: The name of the sweep.
        ledger: The ledger to read.

    Attributes:
        trials: The trials that have been read, by key.
        prior_labels: For the key of each LLM's prior, the labels of the first trial that needs it.
    """

    def __init__(self, name: str, ledger: Ledger) -> None:
        self._name = name
        self._ledger = ledger
        self.trials: dict[str, Trial] = {}
        self.prior_labels: dict[str, Labels] = {}
        # The records of each configuration are kept by their keys, in the order of the spec.
        self._records: dict[str, dict[str, TrialRecord]] = {}
        self._configuration_keys: dict[str, str] = {}
        self._changed_configurations: set[str] = set()
        self._names: dict[str, ConfigurationName] = {}
        self._recipes: dict[int, DataRecipe] = {}
        self._compute_truth = lru_cache(_CACHED_TRUTHS)(lambda recipe_id: self._recipes[recipe_id].compute_truth())

    @cached_property
    def is_search(self) -> bool:
        """This is true if the sweep is a search for the best settings. Ask only once the trials have been read."""
        _, details = self._ledger.read_spec(self._name)
        return "objectives" in details or any("tune.trial" in trial.labels.parameters for trial in self.trials.values())

    @cached_property
    def objective(self) -> str:
        """This is the first objective of the search whose final test the sweep is, and otherwise it is empty."""
        search_name = self._name.removesuffix("/held-out")
        if search_name == self._name or search_name not in self._ledger.list_sweep_names():
            return ""
        objectives = self._ledger.read_spec(search_name)[1].get("objectives", {})
        name, sign = next(iter(objectives.items()), ("", 0))
        # Rankings take a metric's direction from its name, and would put an objective of the opposite one upside down.
        return str(name) if sign == SIGNS.get(name, 1) else ""

    def read_new_trials(self) -> None:
        """Read the trials that the sweep has gained since the last call, without their outcomes."""
        for trial in self._ledger.read_trials(self._name, known_keys=self.trials):
            self.trials[trial.key] = trial
            # All the trials of a configuration share one copy of its key, which is long.
            configuration_key = sys.intern(trial.labels.make_configuration_key())
            self._configuration_keys[trial.key] = configuration_key
            records = self._records.setdefault(configuration_key, {})
            records[trial.key] = TrialRecord(trial.key, trial.labels, _NO_OUTCOME)
            for task in trial.prior_tasks:
                # The labels of a prior that is used by itself replace those of a nameless member of an ensemble.
                if task.key not in self.prior_labels or _is_nameless_member(self.prior_labels[task.key]):
                    self.prior_labels[task.key] = _label_prior(task, trial.labels)

    def read_outcome(self, key: str) -> bool:
        """Read a trial's outcome, and return whether it is another than before."""
        earlier = self.get_record(key).outcome
        record = self._ledger.read_record(key, self.trials[key].labels)
        if (record.outcome.status, record.outcome.finished) == (earlier.status, earlier.finished):
            return False
        self._records[self._configuration_keys[key]][key] = record
        self._changed_configurations.add(self._configuration_keys[key])
        return True

    def mark_dropped(self, key: str, seed_count: int, metric: str) -> None:
        """Note that a race has dropped a trial's configuration. A trial that has not been read needs no note."""
        if key in self.trials:
            trial = self.trials[key]
            trial.labels = replace(trial.labels, dropped_after=seed_count, dropped_on=metric)
            self._records[self._configuration_keys[key]][key] = replace(self.get_record(key), labels=trial.labels)
            self._changed_configurations.add(self._configuration_keys[key])

    def get_record(self, key: str) -> TrialRecord:
        """Return a trial's record, which is pending until its outcome has been read."""
        return self._records[self._configuration_keys[key]][key]

    def list_finished_keys(self) -> list[str]:
        """Return the keys of the trials whose outcomes have been read."""
        return [key for key in self.trials if self.get_record(key).outcome.status != PENDING]

    def list_configuration_keys(self) -> list[str]:
        """Return the key of each configuration."""
        return list(self._records)

    def take_changed_configurations(self) -> set[str]:
        """Return the keys of the configurations that have gained an outcome since the last call."""
        changed = self._changed_configurations
        self._changed_configurations = set()
        return changed

    def summarise(self) -> list[Summary]:
        """Return each configuration's trials as they are now."""
        return [Summary(key, list(records.values())) for key, records in self._records.items()]

    def name_configurations(self) -> dict[str, ConfigurationName]:
        """Return the name of each configuration, by its key."""
        if len(self._names) < len(self._records):
            examples = {key: next(iter(records.values())) for key, records in self._records.items()}
            self._names = name_configurations(examples)
        return self._names

    def name_trial(self, key: str) -> ConfigurationName:
        """Return the name of a trial's configuration."""
        return self.name_configurations()[self._configuration_keys[key]]

    def compute_truth(self, key: str) -> Graph | None:
        """Return a trial's true graph, if it has one. Trials that share their data share the work."""
        recipe = self.trials[key].data
        # Such trials share one recipe object, whose identity is far quicker to get than its key.
        self._recipes[id(recipe)] = recipe
        return self._compute_truth(id(recipe))


def _is_nameless_member(labels: Labels) -> bool:
    return "llm.name" not in labels.parameters


def _label_prior(task: PriorTask, labels: Labels) -> Labels:
    """Return the labels of an LLM's prior, given those of a trial that uses it, perhaps in an ensemble or a control."""
    if "ensemble" not in labels.prior_sources and SWAPPED_NAMES_COLUMN not in labels.parameters:
        return labels
    strategy = task.elicitation.strategy
    columns = {"prior.source": "llm", "prior.strategy": strategy.strategy, "prior.repeats": strategy.repeats}
    return replace(labels, prior="", parameters={**columns, "llm.model": task.elicitation.model.model})
