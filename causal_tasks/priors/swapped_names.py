"""This module makes a control from a prior: the same beliefs, about the wrong variables.

An LLM sees names and descriptions, and no data. Dealing those to other columns therefore changes none of its prompts,
but only the columns that its answers are taken to be about. So the control is made from the real prior, at no cost.
"""

from collections.abc import Iterable

from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import shuffle_by_seed

# This is part of the key of every prior with swapped names. Raise it whenever a seed gives another swap.
SWAP_VERSION = 1


def draw_name_swap(names: Iterable[str], seed: int) -> dict[str, str]:
    """Return the column that gets each name. No column keeps its own, and the order of `names` makes no difference."""
    shuffled = shuffle_by_seed(names, seed, "swapped names")
    return dict(zip(shuffled, [*shuffled[1:], *shuffled[:1]], strict=True))


def swap_prior_names(prior: Prior, names: Iterable[str], seed: int) -> Prior:
    """Return the beliefs that a prior's source would have if the names were swapped among the columns.

    The result has no constraints, which are the user's own and stay with their columns. It has no reasons either,
    since they would speak of other variables.
    """
    columns = draw_name_swap(names, seed)
    beliefs = [
        belief._replace(cause=columns[belief.cause], effect=columns[belief.effect])
        for belief in prior.beliefs
        if not belief.constraint
    ]
    opinions = [
        opinion._replace(cause=columns[opinion.cause], effect=columns[opinion.effect], reason="", reason_with_edge="")
        for opinion in prior.opinions or ()
    ]
    origin = f"{prior.origin or 'a prior'}, with swapped names"
    return Prior(tuple(beliefs), origin, opinions=tuple(opinions) or None)
