"""This module gathers a plan's trials into the groups that go to one shard, and guesses how long each group takes."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sweeps.execution.executors import may_train
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial

# The columns that start with one of these describe the data.
_DATA_PREFIXES = ("graph.", "table.", "simulate.")
# Methods in these roles search nothing, and any other is taken to need this many times as long.
_QUICK_ROLES = ("control", "variance_control", "prior_alone")
_SEARCH_EFFORT = 100
# Each piece of a group that is cut repeats the shared work, so it has at least this many trials.
_MIN_PIECE_TRIALS = 5
# The ratio of these two is the golden one.
_CIRCLE = 2**32
_GOLDEN_STEP = 2_654_435_769


@dataclass(frozen=True, eq=False)
class Group:
    """A `Group` holds trials that go to the same shard.

    Attributes:
        trials: The trials.
        kind: The work that they share, or else their method. The times of two kinds cannot be compared.
        size: A rough guess at their time, in a unit that holds only within the kind.
    """

    trials: Sequence[Trial]
    kind: Hashable
    size: int

    @property
    def stratum(self) -> Hashable:
        """Groups of one stratum do one kind of work on like data, and differ only in their seeds and settings."""
        labels = self.trials[0].labels
        data_columns = [item for item in labels.parameters.items() if item[0].startswith(_DATA_PREFIXES)]
        return self.kind, labels.dataset, repr(data_columns), self.trials[0].parameters.get("bootstrap")


def group_by_llm(plan: Plan, spreads_priors: bool) -> list[list[Trial]]:
    """Return the trials that may ask an LLM, in lists of which no two have a model in common.

    A list that runs in one place keeps within its LLMs' caps and rate limits, and buys no reply twice, exactly as a
    whole run does. Two names for one model share their replies, so they count as one.

    Args:
        plan: The plan.
        spreads_priors: Whether the LLMs' priors are known already, so that a trial which only needs one asks nothing.
    """
    models = {name: llm.to_model().model_dump_json() for name, llm in plan.llms.items()}
    # Each model maps to the models that some trial asks together with it, directly or through others.
    linked = {model: frozenset([model]) for model in models.values()}
    asking_trials = []
    for trial in plan.trials:
        if names := list_llms(trial, spreads_priors):
            joined = frozenset().union(*(linked[models[name]] for name in names))
            linked.update(dict.fromkeys(joined, joined))
            asking_trials.append((trial, models[names[0]]))
    trials_by_models = defaultdict(list)
    for trial, model in asking_trials:
        trials_by_models[linked[model]].append(trial)
    return list(trials_by_models.values())


def list_llms(trial: Trial, spreads_priors: bool = False) -> tuple[str, ...]:
    """Return the names of the LLMs that a trial asks, with those of its prior unless that is known already."""
    if spreads_priors:
        return trial.llms
    return (*trial.llms, *(name for task in trial.prior_tasks for name in task.llms))


def group_by_shared_work(trials: Iterable[Trial], plan: Plan, shard_count: int) -> list[Group]:
    """Return the trials in groups, so that those which share work stay together.

    The one exception is for a few groups of many trials, as with a hundred thresholds on two data sets. Those that
    cannot be dealt evenly are cut, because some shards would otherwise have twice the work of others, or none.
    """
    members: dict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        members[_label_shared_work(trial)].append(trial)
    strata: dict[Hashable, list[Group]] = defaultdict(list)
    kind_sizes: dict[Hashable, int] = defaultdict(int)
    for each in members.values():
        group = _make_group(each, plan)
        strata[group.stratum].append(group)
        kind_sizes[group.kind] += group.size

    groups = []
    for stratum in strata.values():
        is_large = 2 * shard_count * stratum[0].size > kind_sizes[stratum[0].kind]
        whole_count = len(stratum) - len(stratum) % shard_count if is_large else len(stratum)
        groups += stratum[:whole_count]
        groups += _cut(stratum[whole_count:], shard_count, plan)
    return groups


def estimate_size(trial: Trial, plan: Plan) -> int:
    """Return a rough guess at a trial's time from the shape of its data. It is a whole number on every machine."""
    data = trial.data
    if data.table:
        table = plan.tables[data.table]
        nodes = len(table.names)
        rows = table.rows
    else:
        nodes = data.random.nodes if data.random else len(data.graph.nodes if data.graph else ())
        settings = data.simulation or data.scm
        rows = settings.rows if settings else 1
    resamples = trial.parameters.get("bootstrap") or 1
    effort = 1 if trial.labels.role in _QUICK_ROLES else _SEARCH_EFFORT
    # Most methods look at every pair of nodes. Some take time in proportion to the rows, and some hardly any more.
    return effort * max(nodes, 1) ** 2 * math.isqrt(rows) * int(resamples)


def _label_shared_work(trial: Trial) -> Hashable:
    if may_train(trial):
        # Models of different graphs have families in common, if their data and their seed are the same.
        return trial.data.key, trial.seed
    # Resamples have rows of their own, so a trial that draws them shares nothing.
    is_alone = not trial.shared_work or trial.parameters.get("bootstrap")
    return trial.key if is_alone else trial.shared_work


def _make_group(trials: Sequence[Trial], plan: Plan) -> Group:
    first = trials[0]
    work_name = first.shared_work.partition(" ")[2]
    kind = (work_name, frozenset(trial.method for trial in trials))
    return Group(trials, kind, sum(estimate_size(trial, plan) for trial in trials))


def _cut(groups: list[Group], shard_count: int, plan: Plan) -> list[Group]:
    """Lay groups end to end, and cut them into an equal piece for each shard, or as many as they have trials for."""
    trials = [trial for group in groups for trial in _interleave(group.trials)]
    piece_count = min(shard_count, len(trials) // _MIN_PIECE_TRIALS)
    if piece_count <= len(groups):
        return groups
    bounds = [len(trials) * number // piece_count for number in range(piece_count + 1)]
    pieces = [trials[start:end] for start, end in pairwise(bounds)]
    return [Group(piece, groups[0].kind, sum(estimate_size(trial, plan) for trial in piece)) for piece in pieces]


def _interleave(trials: Sequence[Trial]) -> list[Trial]:
    """Return trials in an order of which every stretch is spread evenly over the grid, as in Fibonacci hashing."""
    positions = sorted(range(len(trials)), key=lambda position: position * _GOLDEN_STEP % _CIRCLE)
    return [trials[position] for position in positions]
