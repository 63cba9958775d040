"""This module decides the order in which trials start. No result depends on it."""

import math

import numpy as np

from sweeps.execution.forecast.grid import TrialGrid
from sweeps.execution.forecast.model import CostModel

# A shorter group stays beside the others on its data set, so that a worker makes those data once for them all.
_LONG_GROUP_SECONDS = 0.5
# A long group starts while this many times its own length is still left for every worker, since it may overrun.
_TAIL_MARGIN = 2
# Where the first seed alone is a large part of the sweep, a sample of each method's groups, the scouts, goes early.
_MIN_GROUPS_FOR_SCOUTS = 12
_MIN_FIRST_SEED_SHARE = 0.05
# Their number grows with the square root of the method's groups.
_SCOUTS_PER_ROOT = 0.8
_SCOUT_NOISE = 0.2
_MAX_SCOUTS = 100


def order_trials(model: CostModel, numbers: np.ndarray, workers: int, scouts: np.ndarray) -> np.ndarray:
    """Return these pending trials in the order in which they should start.

    Trials that share work stay together and keep their order, so the rules apply to such groups:

    1. The first seed of every configuration comes first, and the later seeds follow one by one.
    2. Within a seed, the longest groups come first.
    3. A group of a later seed moves forward if it would otherwise still be running when all else is done.
    4. The scouts follow the very longest groups, so that the model soon knows the cheap ones too.

    Args:
        model: A model of the trials' times, which has been refitted.
        numbers: The trials' numbers in the model's grid.
        workers: The number of trials that can run at once.
        scouts: Whether each group of the grid is a scout.
    """
    if len(numbers) < 2:
        return numbers
    grid = model.grid
    numbers = np.sort(numbers)
    _, first_places, places = np.unique(grid.group[numbers], return_index=True, return_inverse=True)
    leaders = numbers[first_places]
    seconds = np.bincount(places, model.predict_trials()[numbers])
    seed_ranks = np.full(len(leaders), len(grid.trials))
    np.minimum.at(seed_ranks, places, grid.seed_rank[numbers])

    order = _sort_by_seed_and_length(seed_ranks, seconds, grid.data[leaders])
    first = order[seed_ranks[order] == 0]
    later = order[seed_ranks[order] > 0]
    is_scout = scouts[grid.group[leaders[first]]]
    # Once there is evidence, the very longest groups have had their turn.
    head = 0 if model.evidence_count else workers
    scouts_first = np.argsort(~is_scout[head:], kind="stable")
    first[head:] = first[head:][scouts_first]
    order = np.concatenate([first, _advance_long_groups(later, seconds[later], workers)])
    return numbers[np.argsort(np.argsort(order)[places], kind="stable")]


def _sort_by_seed_and_length(seed_ranks: np.ndarray, seconds: np.ndarray, data: np.ndarray) -> np.ndarray:
    is_long = seconds >= _LONG_GROUP_SECONDS
    longest_short_group = np.zeros(data.max() + 1)
    np.maximum.at(longest_short_group, data[~is_long], seconds[~is_long])
    priorities = np.where(is_long, seconds, longest_short_group[data])
    return np.lexsort((-seconds, data, -priorities, seed_ranks))


def _advance_long_groups(groups: np.ndarray, seconds: np.ndarray, workers: int) -> np.ndarray:
    """Return the groups with those moved forward that would leave the other workers idle at the end."""
    if workers <= 1:
        return groups
    # Both of these count the work that has started before the group does.
    planned_starts = np.cumsum(seconds) - seconds
    latest_starts = seconds.sum() - _TAIL_MARGIN * workers * seconds
    return groups[np.argsort(np.minimum(planned_starts, latest_starts), kind="stable")]


def choose_scouts(grid: TrialGrid) -> np.ndarray:
    """Return whether each group is a scout. Each method's scouts are spread evenly, from its cheapest guess upwards."""
    is_scout = np.zeros(grid.group.max() + 1, dtype=bool)
    first_groups = grid.group[grid.seed_rank == 0]
    if len(np.unique(first_groups)) < max(_MIN_GROUPS_FOR_SCOUTS, _MIN_FIRST_SEED_SHARE * len(is_scout)):
        return is_scout
    rng = np.random.default_rng(0)
    for family in grid.families:
        groups, rows = np.unique(first_groups[family.configurations], return_index=True)
        # The noise keeps even steps through a regular grid from meeting the same value of a setting every time.
        guesses = family.features.guess[rows] + rng.normal(0, _SCOUT_NOISE, len(rows))
        count = min(math.ceil(_SCOUTS_PER_ROOT * math.sqrt(len(groups))), _MAX_SCOUTS)
        is_scout[groups[np.argsort(guesses)[np.arange(count) * len(groups) // count]]] = True
    return is_scout
