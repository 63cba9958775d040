"""This module turns several votes on each ordered pair into one belief."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from itertools import permutations
from typing import NamedTuple

from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.questions import Explanation
from causal_tasks.priors.prior import Belief, Prior, Reason
from causal_tasks.priors.reasons import select_first_reasons

# A vote for less than this does not state the edge, so its explanation is no reason for the edge.
_MIN_SHARE_FOR_REASON = 0.2


class Vote(NamedTuple):
    """A `Vote` gives the `share`, from 0 to 1, that one answer puts on the edge `pair`."""

    pair: Pair
    share: float
    explanation: Explanation = Explanation()


def aggregate_votes(votes: Iterable[Vote], names: Iterable[str], origin: str) -> Prior:
    """Return a prior over `names` in which the probability of an edge is the mean of its votes.

    An edge without votes is unknown, which is not the same as absent. An edge's reason comes from its strongest vote
    that has one.
    """
    shares: dict[Pair, list[float]] = defaultdict(list)
    reasons = []
    for pair, share, explanation in sorted(votes, key=lambda vote: -vote.share):
        shares[pair].append(share)
        if share >= _MIN_SHARE_FOR_REASON:
            reasons.append(Reason(*pair, explanation.reason, explanation.reasoning))
    beliefs = []
    for cause, effect in permutations(names, 2):
        probability = statistics.fmean(shares[cause, effect]) if (cause, effect) in shares else None
        if probability != 0:
            beliefs.append(Belief(cause, effect, probability))
    return Prior(tuple(beliefs), origin, reasons=select_first_reasons(reasons) or None)
