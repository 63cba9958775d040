"""This module indexes trials by configuration, by method and by the work that they share."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_tasks.data.dataset import Dataset
from sweeps.execution.forecast.features import DATASET, DEGREE, NODES, ROWS, Features, build_features
from sweeps.spec.recipes import DataRecipe
from sweeps.tasks.trial import Trial

# These columns repeat the size of the data, or only name a configuration.
_IGNORED_COLUMNS = ("simulate.rows", "graph.random.nodes", "graph.random.edges", "graph.random.degree", "method.label")
_MAX_FAMILIES_OF_METHOD = 6
# Neighbours are sought among this many earlier trials of a group.
_MAX_NEIGHBOUR_DISTANCE = 200


@dataclass(frozen=True, eq=False)
class Family:
    """A `Family` holds the configurations of one method with one kind of shared work, such as PC with the KCI test.

    Attributes:
        name: The name of the method.
        configurations: The numbers of the configurations.
        features: Their features, in the same order.
        is_llm_only: Whether the trials only ask an LLM, and compute nothing.
    """

    name: str
    configurations: np.ndarray
    features: Features
    is_llm_only: bool


class TrialGrid:
    """A `TrialGrid` numbers trials, and holds what a model of their costs needs to know as arrays.

    Args:
        trials: The trials, in the order of their plan.
        tables: The real data, by content hash.

    Attributes:
        configuration: The number of each trial's configuration.
        seed_rank: The place of each trial among those of its configuration. It is 0 for the first seed.
        data: The number of each trial's data set under its seed.
        group: The number of each trial's group. A group holds trials that share work, or else one trial.
        previous: The trial before each one in its group, or -1 for the first.
        examples: The first trial of each configuration.
        families: The configurations, divided by method.
    """

    def __init__(self, trials: Sequence[Trial], tables: Mapping[str, Dataset]) -> None:
        self.trials = trials
        self._numbers = {trial.key: number for number, trial in enumerate(trials)}
        self.configuration = _number_values(_list_configuration_keys(trials))
        self.data = _number_values(trial.data.key for trial in trials)
        self.group = _number_values(_label_group(trial) for trial in trials)
        self.seed_rank = _count_earlier(self.configuration)
        self.examples = [trials[number] for number in np.flatnonzero(self.seed_rank == 0)]
        self.families = _divide_into_families(self.examples, tables)

        self._by_group = np.argsort(self.group, kind="stable")
        self._group_starts = np.concatenate([[0], np.cumsum(np.bincount(self.group))])
        self.previous = np.full(len(trials), -1)
        self.previous[self._by_group[1:]] = self._by_group[:-1]
        self.previous[self._by_group[self._group_starts[:-1]]] = -1

    def __contains__(self, key: str) -> bool:
        return key in self._numbers

    def find(self, keys: Iterable[str]) -> np.ndarray:
        """Return the numbers of the trials with these keys."""
        return np.array([self._numbers[key] for key in keys], dtype=int)

    def get_members(self, group: int) -> np.ndarray:
        """Return the trials of a group, in the order in which they run."""
        return self._by_group[self._group_starts[group] : self._group_starts[group + 1]]

    def find_neighbours(self, number: int) -> list[int]:
        """Return the earlier trials of a trial's group that do nearly all the shared work which it finds done.

        They are the trial before it and, for each setting, the nearest one that differs from it in that setting alone.
        """
        earlier = int(self.previous[number])
        neighbours = {"": earlier} if earlier >= 0 else {}
        columns = self.trials[number].labels.get_columns()
        for _ in range(_MAX_NEIGHBOUR_DISTANCE):
            if earlier < 0:
                break
            other_columns = self.trials[earlier].labels.get_columns()
            names = {name for name, _ in columns.items() ^ other_columns.items()}
            if len(names) == 1:
                neighbours.setdefault(names.pop(), earlier)
            earlier = int(self.previous[earlier])
        return list(neighbours.values())


def _list_configuration_keys(trials: Sequence[Trial]) -> list[Hashable]:
    # The trials of a configuration mostly hold the same mapping of parameters, which is then read only once.
    numbers_by_content: dict[Hashable, int] = {}
    numbers_by_identity: dict[int, int] = {}
    keys: list[Hashable] = []
    for trial in trials:
        labels = trial.labels
        identity = id(labels.parameters)
        if identity not in numbers_by_identity:
            content = (*labels.parameters, *labels.parameters.values())
            numbers_by_identity[identity] = numbers_by_content.setdefault(content, len(numbers_by_content))
        keys.append((labels.dataset, labels.method, labels.prior, numbers_by_identity[identity]))
    return keys


def _label_group(trial: Trial) -> Hashable:
    if trial.resources.io_bound and not trial.is_llm_only:
        # Fits and agents share the families that are trained on the same data under the same seed.
        return trial.data.key, trial.seed
    return trial.shared_work or trial.key


def _number_values(values: Iterable[Hashable]) -> np.ndarray:
    """Return a number for each value. Equal values have the same number, and numbers rise by first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], dtype=int)


def _count_earlier(numbers: np.ndarray) -> np.ndarray:
    """Return how many earlier entries are equal to each entry."""
    order = np.argsort(numbers, kind="stable")
    counts = np.empty_like(numbers)
    counts[order] = np.arange(len(numbers)) - np.searchsorted(numbers[order], numbers[order])
    return counts


def _divide_into_families(examples: Sequence[Trial], tables: Mapping[str, Dataset]) -> list[Family]:
    members = defaultdict(list)
    for number, trial in enumerate(examples):
        work_name = trial.shared_work.partition(" ")[2]
        members[trial.method, work_name, trial.resources.io_bound].append(number)
    sizes = {trial.data.key: trial.data for trial in examples}
    sizes_by_data = {key: _measure_data(recipe, tables) for key, recipe in sizes.items()}
    families = []
    for numbers in _pool_small_families(members):
        first = examples[numbers[0]]
        settings = [_list_settings(examples[number], sizes_by_data) for number in numbers]
        families.append(Family(first.method, np.array(numbers), build_features(settings), first.is_llm_only))
    return families


def _pool_small_families(members: Mapping[tuple[str, str, bool], list[int]]) -> list[list[int]]:
    """Join the families of a method that has many, as when the name of its shared work holds a swept parameter."""
    by_method = defaultdict(list)
    for (method, _, is_io_bound), numbers in members.items():
        by_method[method, is_io_bound].append(numbers)
    pooled = []
    for families in by_method.values():
        if len(families) <= _MAX_FAMILIES_OF_METHOD:
            pooled += families
        else:
            pooled.append([number for numbers in families for number in numbers])
    return pooled


def _list_settings(trial: Trial, sizes_by_data: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
    labels = trial.labels
    settings = {**labels.parameters, **sizes_by_data[trial.data.key], DATASET: labels.dataset, "prior": labels.prior}
    for column in _IGNORED_COLUMNS:
        settings.pop(column, None)
    return settings


def _measure_data(recipe: DataRecipe, tables: Mapping[str, Dataset]) -> dict[str, float]:
    """Return the rows and nodes of a data set, and 1 plus the mean degree of its graph, without making the data."""
    nodes = len(recipe.graph.nodes) if recipe.graph else 1
    edges = len(recipe.graph.edges) if recipe.graph else None
    rows = 1
    if recipe.random:
        nodes = recipe.random.nodes
        edges = recipe.random.edges
    if recipe.table in tables:
        table = tables[str(recipe.table)]
        rows = table.rows
        nodes = len(table.names)
    elif simulation := recipe.simulation or recipe.scm:
        rows = simulation.rows
    # A table without a true graph is taken to have about as many edges as nodes.
    edges_per_node = 1 if edges is None else edges / nodes
    return {ROWS: rows, NODES: nodes, DEGREE: 1 + 2 * edges_per_node}
