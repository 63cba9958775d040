"""This module combines several sources of knowledge into one prior, and turns tiers into constraints."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations, product

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.names import WILDCARD, NameMatcher
from causal_tasks.priors.prior import Belief, Prior, Reason, match_columns
from causal_tasks.priors.reasons import select_first_reasons

# Errors call the user's tiers by this name.
TIERS_LABEL = "`tiers`"


def combine_priors(sources: Mapping[str, Prior | None]) -> Prior | None:
    """Combine priors. Constraints win, and any other edge gets its mean probability among the sources that list it.

    Args:
        sources: Priors over the same columns, each under the name that an error should call it by.

    Returns:
        The combined prior. A lone source is returned as it is, and None is returned if there is no source.

    Raises:
        InputError: If one source requires an edge that another forbids.
    """
    priors = {name: prior for name, prior in sources.items() if prior is not None}
    if len(priors) < 2:
        return next(iter(priors.values()), None)
    constraints = _merge_constraints(priors)
    averages = _average_beliefs(priors.values(), skipped_pairs=constraints)
    origins = dict.fromkeys(prior.origin for prior in priors.values() if prior.origin)
    opinions = next((prior.opinions for prior in priors.values() if prior.opinions), None)
    reasons: list[Reason] = []
    for prior in priors.values():
        reasons += prior.reasons or ()
    return Prior(
        (*constraints.values(), *averages),
        origin=" + ".join(origins),
        opinions=opinions,
        reasons=select_first_reasons(reasons) or None,
    )


def _merge_constraints(priors: Mapping[str, Prior]) -> dict[Pair, Belief]:
    """Return the required and forbidden edges of all the priors, or raise `InputError` if two conflict."""
    constraints: dict[Pair, Belief] = {}
    first_sources: dict[Pair, str] = {}
    for source, prior in priors.items():
        for belief in prior.beliefs:
            if not belief.constraint:
                continue
            pair = (belief.cause, belief.effect)
            if pair not in constraints:
                constraints[pair] = belief
                first_sources[pair] = source
            elif constraints[pair] != belief:
                raise InputError(
                    f"{belief.cause!r} --> {belief.effect!r} is {constraints[pair].constraint} by "
                    f"{first_sources[pair]} but {belief.constraint} by {source}. Change one of them."
                )
    return constraints


def _average_beliefs(priors: Iterable[Prior], skipped_pairs: Collection[Pair]) -> list[Belief]:
    """Return the mean probability of each listed pair. A pair is unknown if no prior gives it a number."""
    probabilities_by_pair: dict[Pair, list[float | None]] = defaultdict(list)
    for prior in priors:
        for cause, effect, probability, _ in prior.beliefs:
            if (cause, effect) not in skipped_pairs:
                probabilities_by_pair[cause, effect].append(probability)
    averages = []
    for (cause, effect), probabilities in probabilities_by_pair.items():
        numbers = [probability for probability in probabilities if probability is not None]
        averages.append(Belief(cause, effect, statistics.fmean(numbers) if numbers else None))
    return averages


def forbid_edges_into_earlier_tiers(tiers: Iterable[Iterable[str]]) -> list[Belief]:
    """Return a constraint that forbids each edge from a later tier into an earlier one."""
    constraints = []
    for earlier, later in combinations(tiers, 2):
        constraints += [Belief(cause, effect, constraint="forbidden") for cause, effect in product(later, earlier)]
    return constraints


def build_tier_prior(
    tiers: Sequence[Sequence[str]], names: Sequence[str], excluded: Collection[str] = ()
) -> Prior | None:
    """Return the constraints that tiers put on the columns, or None if there are none.

    Args:
        tiers: The names or patterns in each tier, from the earliest to the latest. A lone `*` stands for all the
            columns that no other name or pattern matches. A column that is in no tier is free.
        names: The names of the columns.
        excluded: The columns that were left out of the data, which the tiers may still name.

    Raises:
        InputError: For an unknown name, or one that is in two tiers.
    """
    columns = NameMatcher(names)
    excluded_columns = NameMatcher(excluded)
    tier_numbers: dict[str, int] = {}
    for number, tier in enumerate(tiers, 1):
        for pattern in tier:
            if pattern == WILDCARD:
                continue
            for name in match_columns(pattern, columns, excluded_columns, source=TIERS_LABEL):
                first_number = tier_numbers.setdefault(name, number)
                if first_number != number:
                    raise InputError(f"{name!r} is in tiers {first_number} and {number}. Keep it in one.")
    for number, tier in enumerate(tiers, 1):
        if WILDCARD in tier:
            for name in names:
                tier_numbers.setdefault(name, number)

    members: list[list[str]] = [[] for _ in tiers]
    for name, number in tier_numbers.items():
        members[number - 1].append(name)
    constraints = forbid_edges_into_earlier_tiers(members)
    return Prior(tuple(constraints)) if constraints else None
