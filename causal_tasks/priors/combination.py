"""This module combines several sources of knowledge into one prior, and turns tiers into constraints."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations, product

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.names import WILDCARD, NameMatcher
from causal_tasks.priors.prior import Belief, Opinion, Prior, match_columns
from causal_tasks.priors.reasons import select_first_reasons

# Errors call the user's tiers by this name.
TIERS_LABEL = "`tiers`"
# This is part of the key of every prior that is a mean of others. Raise it whenever they give another mean.
COMBINATION_VERSION = 2
# A mean is rounded, so that one of exactly 0.5 does not fall below a threshold by an error of rounding.
_MEAN_DECIMALS = 12


def combine_priors(sources: Mapping[str, Prior | None]) -> Prior | None:
    """Combine priors. Constraints win, priors of one kind are averaged, and the user's own add to an LLM's.

    The LLMs' priors are averaged by `average_priors`, and so are all the others. A file beside an LLM often holds only
    the few edges that its author knows. An edge that just one of those two means lists therefore keeps its probability.

    Args:
        sources: Priors over the same columns, each under the name that an error should call it by.

    Returns:
        The combined prior. A lone source is returned as it is, and None is returned if there is no source.

    Raises:
        InputError: If one source requires an edge that another forbids.
    """
    priors = {name: prior for name, prior in sources.items() if prior is not None}
    asked = average_priors({name: prior for name, prior in priors.items() if prior.is_asked})
    given = average_priors({name: prior for name, prior in priors.items() if not prior.is_asked})
    if asked is None or given is None:
        return asked or given
    constraints = _merge_constraints(priors)
    averages = _average_beliefs([given, asked], [1, 1], skipped_pairs=constraints, unlisted=None)
    return _build_combination(priors, [*constraints.values(), *averages], asked.opinions or given.opinions)


def average_priors(sources: Mapping[str, Prior | None], weights: Mapping[str, float] | None = None) -> Prior | None:
    """Return the mean of priors, with the constraints of them all.

    A prior that does not list an edge gives it 0, and one to which it is unknown is left out of that edge's mean. A
    prior that has only constraints, such as tiers, is left out of every mean.

    Args:
        sources: Priors over the same columns, each under the name that an error should call it by.
        weights: The weight of each source that counts in the mean. By default they are equal.

    Returns:
        The mean. A lone source is returned as it is, and None is returned if there is no source.

    Raises:
        InputError: If one source requires an edge that another forbids.
    """
    priors = {name: prior for name, prior in sources.items() if prior is not None}
    if len(priors) < 2:
        return next(iter(priors.values()), None)
    if weights is None:
        weights = {name: 1 for name, prior in priors.items() if not prior.is_only_constraints}
    averaged_priors = [priors[name] for name in weights]
    constraints = _merge_constraints(priors)
    averages = _average_beliefs(averaged_priors, list(weights.values()), skipped_pairs=constraints, unlisted=0)
    opinions = _average_opinions(averaged_priors, list(weights.values()))
    return _build_combination(priors, [*constraints.values(), *averages], opinions)


def _build_combination(
    priors: Mapping[str, Prior], beliefs: Sequence[Belief], opinions: tuple[Opinion, ...] | None
) -> Prior:
    """Return a prior of these beliefs and opinions, with the origins and the reasons of the priors behind them."""
    origins = dict.fromkeys(prior.origin for prior in priors.values() if prior.origin)
    reasons = [reason for prior in priors.values() for reason in prior.reasons or ()]
    return Prior(
        tuple(beliefs),
        origin=" + ".join(origins),
        opinions=opinions or None,
        reasons=select_first_reasons(reasons) or None,
        is_asked=any(prior.is_asked for prior in priors.values()),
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


def _average_beliefs(
    priors: Sequence[Prior], weights: Sequence[float], skipped_pairs: Collection[Pair], unlisted: float | None
) -> list[Belief]:
    """Return the mean probability of each pair that any prior lists. A prior that omits it gives it `unlisted`."""
    tables = [_index_probabilities(prior) for prior in priors]
    pairs = dict.fromkeys(pair for table in tables for pair in table if pair not in skipped_pairs)
    return [Belief(*pair, _compute_mean([table.get(pair, unlisted) for table in tables], weights)) for pair in pairs]


def _average_opinions(priors: Sequence[Prior], weights: Sequence[float]) -> tuple[Opinion, ...]:
    """Return the mean probabilities of keeping and of flipping each edge on which any prior has an opinion.

    A prior without one counts with its belief in the edge and in its reverse, as it does when an agent uses it alone.
    """
    opinion_tables = [{opinion[:2]: opinion for opinion in prior.opinions or ()} for prior in priors]
    pairs = dict.fromkeys(pair for table in opinion_tables for pair in table)
    probability_tables = [_index_probabilities(prior) for prior in priors] if pairs else []
    averages = []
    for cause, effect in pairs:
        opinions = [table.get((cause, effect)) for table in opinion_tables]
        keeps = []
        flips = []
        for opinion, probabilities in zip(opinions, probability_tables, strict=True):
            keeps.append(opinion.keep if opinion else probabilities.get((cause, effect), 0))
            flips.append(opinion.flip if opinion else probabilities.get((effect, cause), 0))
        given = [opinion for opinion in opinions if opinion]
        confounders = [name for opinion in given for name in opinion.confounders]
        keep = _compute_mean(keeps, weights)
        flip = _compute_mean(flips, weights)
        averages.append(given[0]._replace(keep=keep, flip=flip, confounders=confounders))
    return tuple(averages)


def _index_probabilities(prior: Prior) -> dict[Pair, float | None]:
    return {(belief.cause, belief.effect): belief.probability for belief in prior.beliefs}


def _compute_mean(probabilities: Sequence[float | None], weights: Sequence[float]) -> float | None:
    """Return the weighted mean of the probabilities that are known, or None if none is."""
    known = [(value, weight) for value, weight in zip(probabilities, weights, strict=True) if value is not None]
    if not known:
        return None
    if len({value for value, _ in known}) == 1:
        return float(known[0][0])
    weighted_sum = math.fsum(float(value) * weight for value, weight in known)
    return round(weighted_sum / math.fsum(weight for _, weight in known), _MEAN_DECIMALS)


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
