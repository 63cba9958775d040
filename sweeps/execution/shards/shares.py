"""This module decides which shard runs each trial, from the plan and the number of shards alone.

Nobody knows beforehand which methods or settings are dear. So the groups of trials are dealt as patients are in a
stratified study: every shard gets the same number from each stratum, give or take one. Within that rule, each group
goes to the shard that so far has least in common with it, which is Pocock and Simon's minimisation (1975). All
arithmetic is on whole numbers, so every machine finds the same shares.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from causal_tasks.errors import InputError
from sweeps.execution.shards.groups import Group, estimate_size, group_by_llm, group_by_shared_work
from sweeps.tasks.plan import Plan

MAX_SHARDS = 10_000
# Sizes and places in a list are scaled to at most these, so that their sums fit in 64 bits.
_MAX_WEIGHT = 1_000_000
_MAX_LEANING = 1_000_000


@dataclass(frozen=True)
class Shard:
    """A `Shard` is one of several disjoint shares of a sweep.

    Attributes:
        number: The number of the share, from 1.
        count: The number of shares.
        spreads_priors: Whether the LLMs' priors have been asked for already, so that any shard may run their trials.
    """

    number: int
    count: int
    spreads_priors: bool = False

    @classmethod
    def parse(cls, text: str, spreads_priors: bool = False) -> Self:
        """Return the shard that `K/N` stands for, or raise `InputError` if it stands for none."""
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if match is None:
            raise InputError(f"--shard takes K/N, such as 3/16 for the third of 16 shards, got {text!r}.")
        number, count = map(int, match.groups())
        if not 1 <= count <= MAX_SHARDS:
            raise InputError(f"--shard takes from 1 to {MAX_SHARDS:,} shards, got {text!r}.")
        if not 1 <= number <= count:
            raise InputError(f"--shard counts from 1, so K goes from 1 to {count}, got {text!r}.")
        return cls(number, count, spreads_priors)

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


def assign_shards(plan: Plan, shard_count: int, spreads_priors: bool = False) -> list[int]:
    """Return the number of the shard that runs each of a plan's trials, in the plan's order. Numbers count from 1.

    The trials of each LLM go to one shard, from the first on. Such a shard gets no other trials if those seem to fill
    it already.
    """
    numbers: dict[str, int] = {}
    llm_sizes: dict[int, int] = defaultdict(int)
    for position, trials in enumerate(group_by_llm(plan, spreads_priors)):
        number = position % shard_count + 1
        numbers.update((trial.key, number) for trial in trials)
        llm_sizes[number] += sum(estimate_size(trial, plan) for trial in trials)

    total_size = sum(estimate_size(trial, plan) for trial in plan.trials) if llm_sizes else 1
    all_numbers = range(1, shard_count + 1)
    open_numbers = [number for number in all_numbers if llm_sizes[number] * shard_count < total_size]
    open_numbers = open_numbers or list(all_numbers)
    other_trials = [trial for trial in plan.trials if trial.key not in numbers]
    groups = group_by_shared_work(other_trials, plan, len(open_numbers))
    for group, index in _deal(groups, len(open_numbers)).items():
        numbers.update((trial.key, open_numbers[index]) for trial in group.trials)
    return [numbers[trial.key] for trial in plan.trials]


def _deal(groups: Sequence[Group], shard_count: int) -> dict[Group, int]:
    """Return the index of each group's shard."""
    groups_by_kind: dict[Hashable, list[Group]] = defaultdict(list)
    for group in groups:
        groups_by_kind[group.kind].append(group)
    indices: dict[Group, int] = {}
    largest_size = max((group.size for group in groups), default=1)
    total_loads = np.zeros(shard_count, dtype=np.int64)
    for members in groups_by_kind.values():
        dealer = _Dealer(total_loads, largest_size)
        strata: dict[Hashable, list[Group]] = defaultdict(list)
        for group in members:
            strata[group.stratum].append(group)
        # The small groups come last, since they can even out what the large ones have left.
        for stratum in sorted(strata.values(), key=lambda stratum: -stratum[0].size):
            indices |= dealer.deal_stratum(stratum)
    return indices


class _Dealer:
    """A `_Dealer` deals the groups of one kind of work.

    Args:
        total_loads: The weight that each shard has of all kinds. It only breaks ties, and the dealer adds to it.
        largest_size: The size of the largest group of any kind.
    """

    def __init__(self, total_loads: NDArray[np.int64], largest_size: int) -> None:
        self._total_loads = total_loads
        self._largest_size = largest_size
        # These are the weights that each shard has of this kind, and of each value of a setting within the kind.
        self._kind_loads = np.zeros_like(total_loads)
        self._setting_loads: dict[Hashable, NDArray[np.int64]] = defaultdict(lambda: np.zeros_like(total_loads))
        # One seed's data can be hard under every setting. Seeds may be many, so only the loads that exist are kept.
        self._seed_loads: dict[Hashable, Counter[int]] = defaultdict(Counter)
        # Time often rises or falls along a list of values. This is how far each shard leans to the lists' beginnings.
        self._leanings = np.zeros_like(total_loads)

    def deal_stratum(self, groups: Sequence[Group]) -> dict[Group, int]:
        """Deal a stratum in rounds, in each of which a shard gets at most one group. Return each group's shard."""
        shard_count = len(self._total_loads)
        configurations = _group_by_settings(groups)
        indices: dict[Group, int] = {}
        # The incomplete round comes first, while every shard is still free to take part in it.
        extra_count = len(groups) % shard_count
        free = np.arange(shard_count)
        for position, (settings, members) in enumerate(configurations.items()):
            leaning = _MAX_LEANING * (len(configurations) - 1 - 2 * position) // len(configurations)
            seed_counts = np.zeros_like(self._total_loads)
            for group in members:
                like_loads = self._sum_like_loads(group, settings)
                index = self._choose_shard(free, seed_counts, like_loads, is_extra=len(indices) < extra_count)
                indices[group] = index
                seed_counts[index] += 1
                self._add_load(index, group, settings, leaning)
                is_round_over = len(indices) % shard_count == extra_count
                free = np.arange(shard_count) if is_round_over else free[free != index]
        return indices

    def _sum_like_loads(self, group: Group, settings: Iterable[Hashable]) -> NDArray[np.int64]:
        """Return the weight that each shard has of a group's settings and of its seed."""
        loads = np.zeros_like(self._total_loads)
        for setting in settings:
            loads += self._setting_loads[setting]
        for label in _label_seed(group):
            for index, weight in self._seed_loads[label].items():
                loads[index] += weight
        return loads

    def _choose_shard(
        self, free: NDArray[np.int64], seed_counts: NDArray[np.int64], like_loads: NDArray[np.int64], is_extra: bool
    ) -> int:
        """Return the best of the free shards for a group. Each criterion decides only what those before it leave open.

        Args:
            free: The shards that have had no group in this round.
            seed_counts: The number of groups of the same configuration that each shard has.
            like_loads: The weight that each shard has of the group's settings and seed.
            is_extra: Whether the round is incomplete. Only then does the choice change how much work a shard has.
        """
        if is_extra:
            criteria = (seed_counts, like_loads + self._kind_loads, self._total_loads)
        else:
            criteria = (seed_counts, like_loads, self._leanings)
        for loads in criteria:
            free = free[loads[free] == loads[free].min()]
        return int(free[0])

    def _add_load(self, index: int, group: Group, settings: Iterable[Hashable], leaning: int) -> None:
        weight = 1 + group.size * _MAX_WEIGHT // self._largest_size
        self._total_loads[index] += weight
        self._kind_loads[index] += weight
        self._leanings[index] += weight * leaning
        for setting in settings:
            self._setting_loads[setting][index] += weight
        for label in _label_seed(group):
            self._seed_loads[label][index] += weight


def _label_seed(group: Group) -> tuple[Hashable, Hashable]:
    """Return a label for the group's very data, and one for its seed, which other data sets of that graph share."""
    trial = group.trials[0]
    return trial.data.key, (trial.labels.dataset, trial.seed)


def _group_by_settings(groups: Sequence[Group]) -> dict[tuple[Hashable, ...], list[Group]]:
    """Return a stratum's groups by the settings that vary within it. Groups that differ only in seed go together."""
    columns = [group.trials[0].labels.get_configuration() for group in groups]
    names = dict.fromkeys(name for values in columns for name in values)
    varying_names = [name for name in names if any(values.get(name) != columns[0].get(name) for values in columns)]
    configurations: dict[tuple[Hashable, ...], list[Group]] = defaultdict(list)
    for group, values in zip(groups, columns, strict=True):
        configurations[tuple((name, repr(values.get(name))) for name in varying_names)].append(group)
    return configurations
