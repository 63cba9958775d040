"""From several opinions on each ordered pair to one belief."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from itertools import permutations
from typing import NamedTuple

from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.questions import Explanation
from causal_tasks.priors.prior import Belief, Prior, Reason
from causal_tasks.priors.reasons import first_of_each

# A vote for less is no statement of the edge, so its reason is none for it.
_LEAST_EXPLAINED = 0.2


class Vote(NamedTuple):
    pair: Pair
    share: float
    why: Explanation = Explanation()


def prior_from_votes(votes: Iterable[Vote], names: Iterable[str], origin: str) -> Prior:
    """An edge's probability is the mean of its votes. With none it is unknown, which is not the same as absent."""
    by_pair: dict[Pair, list[float]] = defaultdict(list)
    strongest_first = sorted(votes, key=lambda vote: -vote.share)
    for pair, share, _ in strongest_first:
        by_pair[pair].append(share)
    reasons = first_of_each(Reason(*pair, *why) for pair, share, why in strongest_first if share >= _LEAST_EXPLAINED)
    means = {pair: statistics.fmean(found) for pair, found in by_pair.items()}
    beliefs = (Belief(a, b, means.get((a, b))) for a, b in permutations(names, 2))
    return Prior(tuple(belief for belief in beliefs if belief.probability != 0), origin, reasons=reasons or None)
