"""Several sources of knowledge as one prior."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations, product

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.names import WILDCARD, NameMatcher
from causal_tasks.priors.prior import Belief, Prior
from causal_tasks.priors.reasons import first_of_each

TIERS = "`tiers`"


def combined(sources: Mapping[str, Prior | None]) -> Prior | None:
    """Hard constraints win. Otherwise an edge has its mean probability among the sources that list it.

    Args:
        sources: Priors over the same columns, by what to call them in an error.

    Returns:
        None if there is no source, and a lone source as it is.

    Raises:
        InputError: If one source requires an edge that another forbids.
    """
    priors = {name: prior for name, prior in sources.items() if prior is not None}
    if len(priors) < 2:
        return next(iter(priors.values()), None)
    hard: dict[Pair, tuple[Belief, str]] = {}
    listed: dict[Pair, list[float | None]] = defaultdict(list)
    for name, prior in priors.items():
        for belief in prior.beliefs:
            if not belief.constraint:
                listed[belief[:2]].append(belief.probability)
            elif (first := hard.setdefault(belief[:2], (belief, name)))[0] != belief:
                raise InputError(
                    f"{belief.cause!r} --> {belief.effect!r} is {first[0].constraint} by {first[1]} but "
                    f"{belief.constraint} by {name}. Change one of them."
                )
    known = {pair: [each for each in found if each is not None] for pair, found in listed.items() if pair not in hard}
    soft = (Belief(*pair, statistics.fmean(found) if found else None) for pair, found in known.items())
    origin = " + ".join(dict.fromkeys(prior.origin for prior in priors.values() if prior.origin))
    opinions = next((prior.opinions for prior in priors.values() if prior.opinions), None)
    reasons = first_of_each(each for prior in priors.values() for each in prior.reasons or ())
    return Prior((*(belief for belief, _ in hard.values()), *soft), origin, opinions, reasons or None)


def against_tiers(tiers: Iterable[Iterable[str]]) -> list[Belief]:
    """Every edge into an earlier tier, forbidden."""
    pairs = (pair for earlier, later in combinations(tiers, 2) for pair in product(later, earlier))
    return [Belief(*pair, constraint="forbidden") for pair in pairs]


def prior_of_tiers(
    tiers: Sequence[Sequence[str]], names: Sequence[str], excluded: Collection[str] = ()
) -> Prior | None:
    """The constraints that tiers put on these columns; None if there are none. A column in no tier is free.

    A lone `*` stands for all the columns that no other name or pattern matches.

    Raises:
        InputError: For an unknown name, or one in two tiers.
    """
    matcher, left_out, tier_of = NameMatcher(names), NameMatcher(excluded), dict[str, int]()
    for number, tier in enumerate(tiers, 1):
        for pattern in (pattern for pattern in tier if pattern != WILDCARD):
            found = matcher.matching(pattern)
            for name in found if found or left_out.matching(pattern) else [matcher.require(pattern, TIERS, "the data")]:
                if tier_of.setdefault(name, number) != number:
                    raise InputError(f"{name!r} is in tiers {tier_of[name]} and {number}. Keep it in one.")
    for number in (number for number, tier in enumerate(tiers, 1) if WILDCARD in tier):
        tier_of |= {name: number for name in names if name not in tier_of}
    members = ([name for name in tier_of if tier_of[name] == number] for number in range(1, len(tiers) + 1))
    return Prior(tuple(beliefs)) if (beliefs := against_tiers(members)) else None
